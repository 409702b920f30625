//! Time or counts by stack: what a flame graph or a pprof file shows.

use serde::Serialize;

use crate::Nanos;
use crate::timeline::Frame;

/// Amounts by stack.
#[derive(Clone, Debug, Serialize)]
pub struct StackProfile {
    /// One word for what is measured, such as `sched`.
    pub kind: &'static str,
    /// The same for a heading.
    pub title: &'static str,
    /// What a sample's count counts, in the plural.
    pub counts: &'static str,
    /// Whether samples have a time, which then gives their width.
    pub is_timed: bool,
    /// The length of the trace or window; `None` for a dump.
    pub duration_ns: Option<Nanos>,
    /// One for each stack, the widest first.
    pub samples: Vec<StackSample>,
}

/// What one stack adds up to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StackSample {
    /// Leaf first. A name in square brackets is a state or a remark, and no function.
    pub stack: Vec<Frame>,
    /// How many spans, samples or goroutines.
    pub count: u64,
    /// Their total time, if the profile is timed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ns: Option<Nanos>,
    /// Whether they are spans that are open at either end, and so really lasted longer.
    pub unfinished: bool,
    /// Whether they are goroutines' waits for their first run, which Go's `sched` profile leaves out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub first_run: bool,
}

impl StackSample {
    /// Its width: its time if it has one, else its count.
    pub fn value(&self) -> u64 {
        self.time_ns.map_or(self.count, |time| time.0)
    }
}
