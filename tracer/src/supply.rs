//! What all buffers of one recorder draw on, without a lock: empty blocks, string ids and a byte budget.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_queue::ArrayQueue;
use crossbeam_utils::sync::Unparker;
use gmpscope_wire::batch::MAX_PAYLOAD;

use crate::Reason;

/// Bytes in a block. No batch spans two, so none outgrows Go's limit.
pub(crate) const BLOCK: usize = MAX_PAYLOAD;
/// A generation ends early at this size, so that memory follows neither the event rate nor the disk.
pub(crate) const GENERATION_BYTES: usize = 4 << 20;

pub(crate) type Block = Box<[u8]>;

/// All counters are reset only while every writer is held still, which orders them.
#[derive(Debug)]
pub(crate) struct Supply {
    blocks: ArrayQueue<Block>,
    next_string: AtomicU64,
    spent: AtomicUsize,
    budget: AtomicUsize,
    flusher: Unparker,
}

impl Supply {
    pub fn new(flusher: Unparker) -> Self {
        Self {
            blocks: ArrayQueue::new(4 * GENERATION_BYTES / BLOCK),
            next_string: AtomicU64::new(Reason::FIRST_FREE_ID),
            spent: AtomicUsize::new(0),
            budget: AtomicUsize::new(GENERATION_BYTES),
            flusher,
        }
    }

    pub fn take_block(&self) -> Block {
        self.spend(BLOCK);
        self.blocks.pop().unwrap_or_else(|| vec![0; BLOCK].into())
    }

    pub fn recycle(&self, block: Block) {
        if block.len() == BLOCK {
            // A full pool frees the block instead.
            let _ = self.blocks.push(block);
        }
    }

    pub fn release_blocks(&self) {
        while self.blocks.pop().is_some() {}
    }

    pub fn new_string_id(&self) -> u64 {
        self.next_string.fetch_add(1, Relaxed)
    }

    /// Counts bytes against this generation, and calls the flusher once they pass the budget.
    pub fn spend(&self, bytes: usize) {
        if self.spent.fetch_add(bytes, Relaxed) + bytes >= self.budget.load(Relaxed) {
            self.call_flusher();
        }
    }

    pub fn call_flusher(&self) {
        self.flusher.unpark();
    }

    pub fn is_over_budget(&self) -> bool {
        self.spent.load(Relaxed) >= self.budget.load(Relaxed)
    }

    pub fn set_budget(&self, bytes: usize) {
        self.budget.store(bytes, Relaxed);
    }

    /// Starts a generation's counts, and returns the last one's first unused string id.
    pub fn restart(&self) -> u64 {
        self.spent.store(0, Relaxed);
        self.next_string.swap(Reason::FIRST_FREE_ID, Relaxed)
    }
}
