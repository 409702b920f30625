//! Folds over the timeline, each ending in a view. None prints, and none keeps every span.

pub mod goroutines;
pub mod histogram;
pub mod leaks;
pub mod select;
pub mod snapshot;
