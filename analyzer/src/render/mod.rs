//! Views to bytes. Knows nothing of traces.

pub mod events;
pub mod flame;
pub mod json;
pub mod parquet;
pub mod pprof;
pub mod text;
