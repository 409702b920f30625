//! Views to bytes. Knows nothing of traces.

pub mod json;
pub mod text;
