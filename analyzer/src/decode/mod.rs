//! Bytes to batches, tables and events. Knows nothing of the order between threads.

mod batches;
mod cursor;
pub mod dump;
mod generation;
mod index;
pub mod legacy;
mod stray;
mod tables;

pub use batches::{Batch, BatchKind, Batches, Piece};
pub(crate) use cursor::{Args, EventCursor, Record, RecordCursor, Vocabulary};
pub use generation::{Clock, Contents, Generation, ThreadBatches};
pub use index::{Breakage, Index};
pub use stray::Stray;
pub(crate) use stray::{is_text, trace_starts};
pub use tables::{LocalFrame, LocalStack, LocalString, Numbered, TableIds, Tables};

/// Text as people save it: UTF-8, or UTF-16 with a byte order mark.
pub fn text(input: impl std::io::Read) -> impl std::io::BufRead {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    std::io::BufReader::with_capacity(
        256 << 10,
        decoder.utf8_passthru(true).strip_bom(true).build(input),
    )
}

/// Why the bytes at some offset make no sense.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The thing named is cut short, or one of its fields is out of range.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// A type byte that this format version does not have among a thread's events.
    #[error("unknown event type {0}")]
    UnknownEvent(u8),
    /// An id that the generation's table lacks.
    #[error("{0} {1} is not in its table")]
    Undefined(&'static str, u64),
    /// An id that the generation's table has twice.
    #[error("{0} {1} is defined twice")]
    Redefined(&'static str, u64),
}
