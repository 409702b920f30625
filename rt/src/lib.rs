//! Go's GMP scheduler as a Rust async runtime that traces itself.
