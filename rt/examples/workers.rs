//! Keeps a few goroutines busy, to try `GMPSCOPE_TRACE` and `GMPSCOPE_DEBUG` on.
//!
//! ```text
//! GMPSCOPE_DEBUG=schedtrace=500 cargo run --release -p gmpscope-rt --example workers -- SECONDS
//! ```

use std::time::{Duration, Instant};

use gmpscope_rt::time::sleep;
use gmpscope_rt::trace::Task;
use gmpscope_rt::{block_on, blocking, go};

async fn worker(until: Instant) -> u64 {
    let mut jobs = 0;
    while Instant::now() < until {
        let job = Task::begin("job");
        let reading = job.region("read");
        blocking(|| std::thread::sleep(Duration::from_micros(200))).await;
        drop(reading);
        go(sleep(Duration::from_millis(1))).await.expect("a sleep does not panic");
        jobs += 1;
    }
    jobs
}

fn main() {
    let seconds =
        std::env::args().nth(1).map_or(2.0, |text| text.parse().expect("a number of seconds"));
    let until = Instant::now() + Duration::from_secs_f64(seconds);
    let jobs = block_on(async {
        let mut jobs = 0;
        for worker in [(); 8].map(|()| go(worker(until))) {
            jobs += worker.await.expect("a worker does not panic");
        }
        jobs
    });
    println!("{jobs} jobs");
}
