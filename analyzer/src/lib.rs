//! Explains Go execution traces and goroutine dumps: latency, steals, leaks.
