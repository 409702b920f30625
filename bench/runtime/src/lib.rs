//! What the Rust sides of the benchmark share: the sizes of cases, arguments and the report.
//!
//! Every side is run as `PROGRAM CASE N [TRACE]`, with `GOMAXPROCS` set, and prints one line of JSON.

use std::time::Duration;

/// Goroutines in `yield` and `mutex`, and connections in `echo`.
pub const CROWD: u64 = 100;
/// Channels in `select`.
pub const SOURCES: u64 = 4;
/// Goroutines in each of `pipeline`'s three stages.
pub const STAGE: u64 = 8;
/// The capacity of `pipeline`'s channels.
pub const BUFFER: usize = 128;
/// Bytes in each message of `echo`.
pub const MESSAGE: usize = 64;

/// The command line.
pub struct Arguments {
    pub case: String,
    pub n: u64,
    pub trace: Option<String>,
}

impl Arguments {
    pub fn parse() -> Self {
        let mut words = std::env::args().skip(1);
        let usage = "usage: PROGRAM CASE N [TRACE]";
        let case = words.next().expect(usage);
        let n = words.next().and_then(|n| n.parse().ok()).expect(usage);
        Self { case, n, trace: words.next() }
    }
}

/// The number of worker threads that tokio is to use.
pub fn procs() -> usize {
    std::env::var("GOMAXPROCS").ok().and_then(|n| n.parse().ok()).expect("GOMAXPROCS is set")
}

/// What a case measured besides its time.
#[derive(Default)]
pub struct Extra {
    p99_ns: u128,
    bytes: u64,
}

impl Extra {
    pub fn latencies(mut latencies: Vec<Duration>) -> Self {
        let rank = latencies.len() * 99 / 100;
        Self { p99_ns: latencies.select_nth_unstable(rank).1.as_nanos(), bytes: 0 }
    }

    pub fn memory_since(resident_before: u64) -> Self {
        Self { p99_ns: 0, bytes: resident_bytes() - resident_before }
    }

    pub fn report(&self, wall: Duration) {
        let Self { p99_ns, bytes } = self;
        println!(r#"{{"wall_ns": {}, "p99_ns": {p99_ns}, "bytes": {bytes}}}"#, wall.as_nanos());
    }
}

pub fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kilobytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.expect("the status has a resident size") * 1024
}

/// How long goroutine `i` of `timers` sleeps, and then waits in vain.
pub fn pause(i: u64) -> Duration {
    Duration::from_millis(1 + i % 100)
}

/// 0 + 1 + ... + (n - 1).
pub fn sum_below(n: u64) -> u64 {
    n * (n - 1) / 2
}
