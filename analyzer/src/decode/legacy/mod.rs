//! The trace format of Go 1.11 to 1.21: batches per P, one clock and one set of tables at the end.

mod entry;
mod index;
mod runs;

pub use entry::{Entry, Kind};
pub use index::{LegacyBatch, LegacyIndex, SyscallExit};
