//! The framing of batches. What a payload holds is told by its first byte.

use crate::{EventKind, varint};

/// The most payload bytes in one batch.
pub const MAX_PAYLOAD: usize = 64 << 10;
/// The most bytes in a batch's header.
pub const MAX_HEADER: usize = 2 + 4 * varint::MAX_LEN;

/// What precedes a batch's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Set on an experimental batch, whose payload is opaque.
    pub experiment: Option<u8>,
    /// Never zero.
    pub generation: u64,
    /// The thread (M) whose stream this continues, or [`NO_THREAD`](crate::NO_THREAD).
    pub thread: u64,
    /// In ticks. The first event's time delta counts from here.
    pub time: u64,
    /// Bytes of payload.
    pub len: usize,
}

/// Why bytes are not a batch header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderError {
    /// The bytes end inside the header.
    Cut,
    /// The first byte does not open a batch, or a field is out of range.
    Malformed,
}

impl Header {
    /// The header of an ordinary batch.
    pub fn new(generation: u64, thread: u64, time: u64, len: usize) -> Self {
        Self { experiment: None, generation, thread, time, len }
    }

    /// Appends the header to `out`.
    pub fn push(&self, out: &mut Vec<u8>) {
        match self.experiment {
            None => out.push(EventKind::EventBatch as u8),
            Some(id) => out.extend([EventKind::ExperimentalBatch as u8, id]),
        }
        for field in [self.generation, self.thread, self.time, self.len as u64] {
            varint::push(out, field);
        }
    }

    /// Reads the header at the start of `bytes`, and returns it with its length.
    pub fn parse(bytes: &[u8]) -> Result<(Self, usize), HeaderError> {
        let kind = *bytes.first().ok_or(HeaderError::Cut)?;
        let (experiment, mut at) = match EventKind::from_byte(kind) {
            Some(EventKind::EventBatch) => (None, 1),
            Some(EventKind::ExperimentalBatch) => (Some(*bytes.get(1).ok_or(HeaderError::Cut)?), 2),
            _ => return Err(HeaderError::Malformed),
        };
        match varint::read_array(bytes, &mut at) {
            Some([generation @ (1..), thread, time, len]) if len <= MAX_PAYLOAD as u64 => {
                Ok((Self { experiment, generation, thread, time, len: len as usize }, at))
            }
            None if bytes.len() - at < varint::MAX_LEN => Err(HeaderError::Cut),
            _ => Err(HeaderError::Malformed),
        }
    }
}
