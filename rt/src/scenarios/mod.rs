//! Small programs that each show one thing about the scheduler. The demo, the tests and the benchmarks
//! all run these. Each checks its own result, and takes about a second or less.

mod hog;
mod leak;
pub mod mutex;
mod net;
pub mod pingpong;
pub mod select;
mod steal;
mod stop_the_world;
mod syscall;

use std::hint::black_box;
use std::io;

use std::time::{Duration, Instant};

use crate::sync::WaitGroup;
use crate::time::sleep;
use crate::{Runtime, Stats, go};

/// Every scenario has this many Ps, whatever the machine has.
pub const PROCS: usize = 4;

/// One program.
#[derive(Debug)]
pub struct Scenario {
    /// What `gmpscope demo` calls it.
    pub name: &'static str,
    /// One line on what its trace shows.
    pub description: &'static str,
    run: fn(&Runtime) -> io::Result<()>,
}

macro_rules! scenarios {
    ($($name:literal $module:ident $description:literal,)*) => {
        /// Every scenario, the default first.
        pub const ALL: &[Scenario] = &[$(Scenario {
            name: $name,
            description: $description,
            run: |runtime| runtime.block_on($module::main()),
        }),*];
    };
}

scenarios! {
    "steal" steal "Uneven photo and video uploads; idle Ps steal from the busy one",
    "pingpong" pingpong "Two goroutines pass a value back and forth over unbuffered channels",
    "hog" hog "Long computations are preempted, or lose their P, while requests wait",
    "syscall" syscall "Blocking calls hand their Ps to other threads",
    "mutex" mutex "A hundred goroutines queue for a lock that another holds while it sleeps",
    "select" select "One receiver selects over four busy channels",
    "net" net "Clients talk to an echo server on loopback, through the netpoller",
    "stop-the-world" stop_the_world "Snapshots pause every goroutine, and GOMAXPROCS changes",
    "leak" leak "Requests strand goroutines, and two transfers deadlock, beside a healthy pool",
}

/// The scenario of that name.
pub fn find(name: &str) -> Option<&'static Scenario> {
    ALL.iter().find(|scenario| scenario.name == name)
}

impl Scenario {
    /// Runs it on a runtime of its own, traced to `out`, and gives that runtime's counters.
    pub fn record(&self, out: impl io::Write + Send + 'static) -> io::Result<Stats> {
        let runtime = Runtime::builder().procs(PROCS).build()?;
        let recording = runtime.trace_to(out)?;
        (self.run)(&runtime)?;
        let stats = runtime.stats();
        recording.stop()?;
        Ok(stats)
    }
}

/// Computes for that long without awaiting. It goes by the clock, so that a scenario looks the same
/// on any machine and in any build.
#[inline(always)]
fn compute(time: Duration) {
    let (start, mut hash) = (Instant::now(), 1_u64);
    while start.elapsed() < time {
        for _ in 0..200 {
            hash = black_box(scramble(hash));
        }
    }
}

/// A fixed stand-in for chance, so that every run gets the same jobs.
fn scramble(seed: u64) -> u64 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Short requests at a steady rate, for that long: the bystanders whose delays a scenario shows.
async fn serve_requests(time: Duration) {
    let (end, clients) = (Instant::now() + time, WaitGroup::new());
    for client in 0..8 {
        clients.go(serve_client(client, end));
    }
    clients.wait().await;
}

async fn serve_client(client: u64, end: Instant) {
    while Instant::now() < end {
        sleep(micros(4_000 + 500 * client)).await;
        go(handle_request()).await.expect("the request is served");
    }
}

async fn handle_request() {
    let _request = crate::trace::Task::begin("request");
    compute(micros(100));
}
