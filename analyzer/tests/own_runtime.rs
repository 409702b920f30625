//! What the analyses find in our runtime's traces, against that runtime's own counters and `SCHED` lines.
#![cfg(feature = "demo")]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gmpscope::analysis::preemptions::Preemptions;
use gmpscope::analysis::schedtrace::{Sample, Schedtrace, log};
use gmpscope::analysis::steals::Steals;
use gmpscope::{Input, Nanos, Scope, Trace};
use gmpscope_rt::{Runtime, Stats, blocking, checkpoint, go};

/// Waits until every P is idle and `is_ready` holds.
fn settle(runtime: &Runtime, is_ready: impl Fn(&Stats) -> bool) -> Stats {
    loop {
        let stats = runtime.stats();
        if stats.idle_procs() == stats.procs.len() && is_ready(&stats) {
            return stats;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn record<T>(runtime: &Runtime, program: impl FnOnce() -> T) -> (Trace, T) {
    let file = tempfile::tempfile().unwrap();
    let recording = runtime.trace_to(file.try_clone().unwrap()).unwrap();
    let result = program();
    recording.stop().unwrap();
    (Trace::open(Input::from_file(file).unwrap()).unwrap(), result)
}

async fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        checkpoint().await;
    }
}

/// Bursts that fit in a local queue and bursts that overflow it, then a goroutine that uses up its slice.
async fn uneven_work() {
    for size in [40, 200, 900].repeat(3) {
        let burst: Vec<_> = (0..size).map(|_| go(compute(Duration::from_micros(20)))).collect();
        for goroutine in burst {
            goroutine.await.unwrap();
        }
    }
    compute(Duration::from_millis(30)).await;
}

#[test]
fn steals_and_preemptions_equal_the_counters() {
    let runtime = Runtime::builder().procs(4).build().unwrap();
    let (trace, counters) = record(&runtime, || {
        loop {
            runtime.block_on(uneven_work());
            let counters = settle(&runtime, |stats| stats.goroutines == 0).counters;
            if counters.steals > 0 && counters.preemptions > 0 {
                return counters;
            }
        }
    });
    let mut analyses = (Steals::default(), Preemptions::default());
    let world = trace.run(&Scope::everything(), &mut analyses).unwrap();
    let recorded = analyses.0.finish(&world);
    let operations = recorded.operations.unwrap();
    assert_eq!(
        (operations.succeeded, operations.goroutines),
        (counters.steals, counters.goroutines_stolen)
    );
    assert!((1..=operations.goroutines).contains(&recorded.stolen.estimate));
    let preemptions = analyses.1.finish(&world);
    assert_eq!((preemptions.exact, preemptions.all.total), (true, counters.preemptions));
}

#[test]
fn rebuilt_lines_agree_with_live_ones() {
    let runtime = Runtime::builder().procs(3).build().unwrap();
    let over = Arc::new(AtomicBool::new(false));
    let (trace, live) = record(&runtime, || {
        for _ in 0..5 {
            let over = over.clone();
            let wait = move || {
                while !over.load(Relaxed) {
                    std::thread::sleep(Duration::from_millis(1));
                }
            };
            runtime.go(async { blocking(wait).await });
            runtime.go(gmpscope_rt::time::sleep(Duration::from_secs(3600)));
        }
        settle(&runtime, |stats| {
            let on_threads = stats.threads.iter().filter(|thread| thread.goroutine.is_some());
            let is_queued =
                stats.global_queue > 0 || stats.procs.iter().any(|proc| proc.queued > 0);
            !is_queued && on_threads.map(|thread| thread.in_syscall).eq([true; 5])
        });
        let live = runtime.schedtrace(true);
        // A trace ends with its last event, so something must happen after the quiet stretch.
        std::thread::sleep(Duration::from_millis(5));
        runtime.block_on(async {});
        live
    });
    over.store(true, Relaxed);

    let mut lines = Schedtrace::new(Some(Nanos::millis(1)), false);
    let world = trace.run(&Scope::default(), &mut lines).unwrap();
    let exact =
        |sample: &Sample| (sample.gomaxprocs, sample.idleprocs, sample.runnable, sample.goroutines);
    let live = log::read(live.as_bytes()).unwrap().samples.remove(0);
    let rebuilt = lines.finish(&world).unwrap().samples;
    let same = rebuilt.iter().find(|sample| exact(sample) == exact(&live));
    let same = same.unwrap_or_else(|| panic!("{live:?} is not in {rebuilt:#?}"));
    assert!((6..=live.threads).contains(&same.threads), "{same:?} against {live:?}");
}
