//! Sleeping, timeouts and tickers. Only lower bounds on time are asserted: a loaded machine may add any delay.

mod support;

use std::future::pending;
use std::time::{Duration, Instant};

use gmpscope_rt::time::{Elapsed, Ticker, sleep, sleep_until, timeout};
use gmpscope_rt::{Handle, go, set_gomaxprocs, yield_now};
use support::{PATIENCE, hold_until, runtime};

const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn no_timer_fires_early() {
    runtime(2).block_on(async {
        let sleepers = (0..2000).map(|n| {
            go(async move {
                let deadline = Instant::now() + Duration::from_micros(n * 37 % 20_000);
                sleep_until(deadline).await;
                Instant::now() >= deadline
            })
        });
        for sleeper in sleepers.collect::<Vec<_>>() {
            assert!(sleeper.await.unwrap());
        }
    });
}

#[test]
fn a_short_timer_cuts_the_wait_for_a_long_one() {
    let runtime = runtime(2);
    let long = runtime.go(sleep(10 * PATIENCE));
    hold_until(|| runtime.stats().procs.iter().any(|proc| proc.timers == 1));
    runtime.block_on(sleep(MILLISECOND));
    assert!(!long.is_finished());
}

#[test]
fn a_timeout_gives_the_value_or_the_error_and_leaves_no_timer() {
    runtime(1).block_on(async {
        assert_eq!(timeout(MILLISECOND, pending::<()>()).await, Err(Elapsed));
        assert_eq!(timeout(Duration::ZERO, async { 1 }).await, Ok(1));
        assert_eq!(timeout(Duration::MAX, sleep(MILLISECOND)).await, Ok(()));
        assert_eq!(Handle::current().stats().procs[0].timers, 0);
    });
}

#[test]
fn timers_fire_while_their_proc_is_stuck() {
    runtime(1).block_on(async {
        let sleeper = go(sleep(5 * MILLISECOND));
        yield_now().await;
        hold_until(|| sleeper.is_finished());
    });
}

#[test]
fn timers_fire_while_their_proc_is_busy_or_gone() {
    runtime(4).block_on(async {
        let sleepers = [(); 64].map(|()| go(sleep(20 * MILLISECOND)));
        sleep(MILLISECOND).await;
        set_gomaxprocs(1).await;
        while !sleepers.iter().all(|sleeper| sleeper.is_finished()) {
            yield_now().await;
        }
    });
}

#[test]
fn a_ticker_keeps_its_beat_and_drops_missed_ticks() {
    runtime(1).block_on(async {
        let mut ticker = Ticker::new(2 * MILLISECOND);
        let first = ticker.tick().await;
        sleep(9 * MILLISECOND).await;
        let (_overdue, after) = (ticker.tick().await, ticker.tick().await);
        assert!(after - first >= 10 * MILLISECOND && (after - first).as_nanos() % 2_000_000 == 0);
    });
}

#[test]
fn a_sleep_outlives_the_runtime_that_first_polled_it() {
    let began = Instant::now();
    let mut nap = sleep(30 * MILLISECOND);
    let _ = runtime(1).block_on(async { timeout(MILLISECOND, &mut nap).await });
    runtime(1).block_on(nap);
    assert!(began.elapsed() >= 30 * MILLISECOND);
}
