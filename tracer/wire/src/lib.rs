//! Go's execution trace wire format, and gmpscope's extension to it.
