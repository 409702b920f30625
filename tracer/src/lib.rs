//! Records scheduler events into per-P lock-free buffers, in Go's trace format.

pub mod stacks;
