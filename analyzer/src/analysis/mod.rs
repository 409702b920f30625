//! Folds over the timeline, each ending in a view. None prints, and none keeps every span.

pub mod bins;
mod blame;
pub mod diff;
pub mod events;
pub mod findings;
pub mod gate;
pub mod gc;
pub mod goroutines;
pub mod histogram;
pub mod lanes;
pub mod latency;
pub mod leaks;
pub mod load;
pub mod preemptions;
pub mod profile;
pub mod queues;
pub mod requests;
pub mod schedtrace;
pub mod select;
pub mod snapshot;
pub mod spans;
mod stacks;
pub mod steals;
pub mod summary;
pub mod tables;
pub mod top;
pub mod why;
