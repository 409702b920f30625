//! Folds over the timeline, each ending in a view. None prints, and none keeps every span.

pub mod goroutines;
pub mod select;
