//! One sequence of encoded entries, cut into batches wherever the writing thread changes.
//!
//! Go wants each thread's batches in program order, while buffers belong to Ps. So a thread numbers
//! the batches it opens, and goes on with one only if it has opened no other since.

use std::mem;
use std::ops::Range;

use gmpscope_wire::varint;

use crate::clock::Ticks;
use crate::supply::{Block, Supply};

/// Room for the longest entry: a tag, a delta and four arguments.
const ENTRY: usize = 1 + 5 * varint::MAX_LEN;
/// A lane's first block in each generation is small, since most threads write little.
const FIRST_BLOCK: usize = 2 << 10;

/// A thread's id (high 24 bits) and the ordinal of one of its batches. Sorts in file order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId(u64);

impl BatchId {
    const ORDINAL_BITS: u32 = 40;

    pub fn first_of(thread: u32) -> Self {
        assert!(thread < 1 << (64 - Self::ORDINAL_BITS));
        Self(u64::from(thread) << Self::ORDINAL_BITS | 1)
    }

    pub fn thread(self) -> u64 {
        self.0 >> Self::ORDINAL_BITS
    }
}

#[derive(Debug)]
struct Span {
    id: BatchId,
    times: Range<Ticks>,
    block: usize,
    bytes: Range<usize>,
}

/// A finished batch.
pub(crate) struct Batch<'a> {
    pub id: BatchId,
    /// From the base of its first delta to its last entry.
    pub times: Range<Ticks>,
    pub payload: &'a [u8],
}

/// Holds batches of at most `LONGEST` bytes. If they are `JOINED`, the deltas of one that follows a full
/// one run on from it, so that the two can be written as one.
#[derive(Debug, Default)]
pub(crate) struct Lane<const LONGEST: usize, const JOINED: bool> {
    block: Block,
    at: usize,
    /// The open batch takes no entry that starts at or past this.
    limit: usize,
    open: BatchId,
    last: Ticks,
    filled: Vec<Block>,
    /// The last one is open: it ends at `at`.
    spans: Vec<Span>,
}

impl<const LONGEST: usize, const JOINED: bool> Lane<LONGEST, JOINED> {
    /// Appends an entry for the thread whose latest batch is `latest`. Its times never decrease.
    #[inline(always)]
    pub fn push<const N: usize>(
        &mut self,
        supply: &Supply,
        latest: &mut BatchId,
        tag: u8,
        time: Ticks,
        args: [u64; N],
    ) {
        if self.open != *latest || self.at >= self.limit {
            self.open_batch(supply, latest, time);
        }
        let out: &mut [u8; ENTRY] =
            self.block[self.at..].first_chunk_mut().expect("`limit` leaves room");
        out[0] = tag;
        let mut len = 1 + put(out, 1, time - self.last);
        for arg in args {
            len += put(out, len, arg);
        }
        self.at += len;
        self.last = time;
    }

    #[cold]
    fn open_batch(&mut self, supply: &Supply, latest: &mut BatchId, time: Ticks) {
        self.close_batch();
        if self.block.is_empty() {
            self.block = vec![0; FIRST_BLOCK].into();
        } else if self.at + 2 * ENTRY > self.block.len() {
            self.filled.push(mem::replace(&mut self.block, supply.take_block()));
            self.at = 0;
        }
        let time = if JOINED && self.open == *latest { self.last } else { time };
        latest.0 += 1;
        self.spans.push(Span {
            id: *latest,
            times: time..time,
            block: self.filled.len(),
            bytes: self.at..self.at,
        });
        self.limit = self.block.len().min(self.at + LONGEST) - ENTRY;
        (self.open, self.last) = (*latest, time);
    }

    pub fn close_batch(&mut self) {
        if let Some(span) = self.spans.last_mut() {
            (span.bytes.end, span.times.end) = (self.at, self.last);
        }
    }

    /// Every batch, once the last is closed.
    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        self.spans.iter().map(|span| {
            let block = self.filled.get(span.block).unwrap_or(&self.block);
            Batch { id: span.id, times: span.times.clone(), payload: &block[span.bytes.clone()] }
        })
    }

    pub fn bytes_held(&self) -> usize {
        let blocks: usize = self.filled.iter().map(|block| block.len()).sum();
        blocks + self.block.len() + self.spans.capacity() * size_of::<Span>()
    }

    pub fn recycle(self, supply: &Supply) {
        self.filled.into_iter().chain([self.block]).for_each(|block| supply.recycle(block));
    }
}

#[inline(always)]
fn put(out: &mut [u8; ENTRY], at: usize, value: u64) -> usize {
    varint::write(&mut out[at..], value)
}
