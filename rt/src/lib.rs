//! Go's GMP scheduler as a Rust async runtime that traces itself.
//!
//! ```
//! use gmpscope_rt::{block_on, go};
//!
//! let sum = block_on(async {
//!     let squares: Vec<_> = (1..=3).map(|n| go(async move { n * n })).collect();
//!     let mut sum = 0;
//!     for square in squares {
//!         sum += square.await.unwrap();
//!     }
//!     sum
//! });
//! assert_eq!(sum, 14);
//! ```
//!
//! Run any such program with `GMPSCOPE_TRACE=file`, and read the file with `gmpscope` or `go tool trace`.

mod atomics;
mod builder;
pub mod chan;
mod claim;
#[cfg(feature = "tokio")]
mod companion;
pub mod context;
mod cpu_samples;
mod deadlock;
pub mod debug;
mod dump;
pub mod fs;
#[cfg(feature = "hyper")]
pub mod http;
#[cfg(feature = "tracing")]
mod layer;
mod loan;
mod locked;
mod machine;
#[cfg(all(test, loom))]
mod models;
pub mod net;
mod os;
mod park;
mod processor;
mod runtime;
#[cfg(feature = "scenarios")]
pub mod scenarios;
mod sched;
#[doc(hidden)]
pub mod select;
pub mod signal;
mod state;
mod stats;
pub mod sync;
mod syscall;
mod sysmon;
mod task;
pub mod testing;
pub mod time;
pub mod trace;
mod wait;
mod world;
mod yielding;

pub use builder::Builder;
#[cfg(feature = "tokio")]
pub use companion::with_tokio;
pub use cpu_samples::CpuSampling;
pub use deadlock::{Cause, Stuck};
/// Options: `procs = N`, and `tokio` for a tokio context in every goroutine. The future must be `Send`.
///
/// ```
/// #[gmpscope_rt::main(procs = 2)]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     assert_eq!(gmpscope_rt::go(async { gmpscope_rt::gomaxprocs() }).await?, 2);
///     Ok(())
/// }
/// ```
#[cfg(feature = "macros")]
pub use gmpscope_macros::main;
/// Options: those of [`main`], and `ignore_leak = "function"`. See [`testing::Check`].
///
/// ```
/// #[gmpscope_rt::test]
/// async fn workers_end() {
///     gmpscope_rt::go(async {}).await.unwrap();
/// }
/// ```
#[cfg(feature = "macros")]
pub use gmpscope_macros::test;
#[cfg(feature = "tracing")]
pub use layer::TraceLayer;
pub use locked::{go_locked, lock_os_thread, unlock_os_thread};
pub use park::{WaitReason, current_id};
pub use processor::MAX_PROCS;
pub use runtime::{Handle, Runtime, block_on};
pub use state::{GoState, ProcState};
pub use stats::{Counters, ProcStats, Stats, ThreadStats};
pub use syscall::{Blocking, blocking};
pub use task::{GoId, GoroutineInfo, JoinError, JoinHandle, Memory, Wait, go};
pub use world::{Stopped, gomaxprocs, set_gomaxprocs, stop_the_world};
pub use yielding::{Pause, checkpoint, gosched, yield_now};

#[cfg(doctest)]
#[doc = include_str!("../../docs/synchronisation.md")]
struct SynchronisationGuide;
/// Runs the examples of the guides.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../docs/runtime.md"), include_str!("../../docs/tracing.md"))]
struct Guides;
