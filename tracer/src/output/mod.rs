//! From generations in memory to a trace that Go's tools read.

mod bridge;
mod encode;
mod flight;
mod recording;

pub use flight::{FlightLimits, FlightRecorder};
pub use recording::{Recording, Summary};
