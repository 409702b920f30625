//! Explains Go execution traces and goroutine dumps. This is the library behind the `gmpscope` command.
//!
//! Open a [`Trace`], run one or more [analyses](analysis) over it in a single pass, and take their
//! [views](view), which serialise as the command's JSON.
//!
//! ```no_run
//! use gmpscope::analysis::goroutines::ByFunction;
//! use gmpscope::{Input, Scope, Trace};
//!
//! let trace = Trace::open(Input::open("service.trace".as_ref())?)?;
//! let mut totals = ByFunction::default();
//! let world = trace.run(&Scope::default(), &mut totals)?;
//! for row in totals.finish(&world).functions {
//!     println!("{:?} ran for {}", row.function, row.times.running_ns);
//! }
//! # Ok::<(), gmpscope::Error>(())
//! ```
//!
//! To write an analysis of your own, implement [`timeline::Analysis`].
#![forbid(unsafe_code)]

pub mod analysis;
pub mod cut;
mod damage;
pub mod decode;
pub mod dense;
pub mod diagnosis;
mod error;
mod input;
pub mod limits;
mod opening;
pub mod order;
pub mod perfetto;
pub mod pprof;
pub mod render;
pub mod report;
pub mod source;
mod time;
pub mod timeline;
mod trace;
pub mod view;

pub use damage::Damage;
pub use error::Error;
pub use input::Input;
pub use time::Nanos;
pub use timeline::Scope;
pub use trace::Trace;
