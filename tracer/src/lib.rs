//! Records scheduler events into per-P lock-free buffers, in Go's trace format.
//!
//! Programs use this crate through `gmpscope-rt`. A scheduler gives each P a [`Buffer`] and each
//! thread a [`Stream`], writes events with a [`Writer`], and implements [`Scheduler`] so that the
//! [`Recorder`] can end a generation. A [`Recording`] or a [`FlightRecorder`] takes it from there.

mod buffer;
pub mod clock;
mod generation;
mod helpers;
mod lane;
mod mark;
mod output;
mod reason;
mod recorder;
pub mod stacks;
mod supply;
mod writer;

pub use buffer::Buffer;
pub use generation::{GoroutineStatus, Sample, Turn};
pub use gmpscope_wire::{GoStatus, extension};
pub use helpers::{as_helper, helper_threads};
pub use mark::{Epoch, GoMark, ProcMark};
pub use output::{FlightLimits, FlightRecorder, Recording, Summary};
pub use reason::Reason;
pub use recorder::{Recorder, Scheduler};
pub use writer::{RegionName, Stream, Writer};
