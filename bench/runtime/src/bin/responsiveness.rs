//! How soon work starts behind a goroutine that holds the only P, and what an idle runtime costs.
//!
//! `cargo run --release --bin responsiveness`, in this folder.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gmpscope_rt::time::{Ticker, sleep};
use gmpscope_rt::{Runtime, blocking, go};

const TRIALS: usize = 41;
const IDLE_TIME: Duration = Duration::from_secs(2);

static STARTED: AtomicBool = AtomicBool::new(false);

fn until_started(pass_time: fn()) {
    while !STARTED.load(Relaxed) {
        pass_time();
    }
}

fn nap() {
    std::thread::sleep(Duration::from_millis(1));
}

/// Queues a goroutine, holds the P with `hold`, and times the goroutine's start.
fn queued_behind<F: Future + Send>(runtime: &Runtime, name: &str, hold: impl Fn() -> F + Sync) {
    let mut delays = [(); TRIALS].map(|()| {
        runtime.block_on(async {
            STARTED.store(false, Relaxed);
            let queued = Instant::now();
            let work = go(async move {
                STARTED.store(true, Relaxed);
                queued.elapsed()
            });
            hold().await;
            work.await.unwrap()
        })
    });
    delays.sort();
    println!("behind {name}: median {:.1?}, worst {:.1?}", delays[TRIALS / 2], delays[TRIALS - 1]);
}

/// The process's CPU time, which Linux gives for each thread in nanoseconds.
fn cpu_time() -> Duration {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let stats = threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

fn idle_cost(runtime: &Runtime, name: &str) {
    let before = cpu_time();
    runtime.block_on(sleep(IDLE_TIME));
    println!("{name}: {:.3}% of a core", (cpu_time() - before).div_duration_f64(IDLE_TIME) * 100.0);
}

fn main() -> std::io::Result<()> {
    let runtime = Runtime::builder().procs(1).build()?;
    queued_behind(&runtime, "a busy loop", || async { until_started(spin_loop) });
    queued_behind(&runtime, "an undeclared blocking call", || async { until_started(nap) });
    queued_behind(&runtime, "a call in `blocking`", || blocking(|| until_started(nap)));
    drop(runtime);

    let runtime = Runtime::new()?;
    idle_cost(&runtime, "idle");
    let _flight = runtime.flight_recorder(Default::default())?;
    idle_cost(&runtime, "idle, with the flight recorder");
    runtime.go(async {
        let mut ticker = Ticker::new(Duration::from_millis(100));
        loop {
            ticker.tick().await;
        }
    });
    idle_cost(&runtime, "the same, with a 100 ms ticker");
    Ok(())
}
