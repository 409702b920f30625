//! Per-generation bookkeeping of goroutines and Ps: has its status been stated, and its sequence number.

use std::num::NonZeroU32;

#[cfg(loom)]
use loom::sync::atomic::{AtomicU64, Ordering};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU64, Ordering};

/// Names a generation while it is recorded. Files number their generations afresh.
pub type Epoch = NonZeroU32;

/// A goroutine's epoch (high half) and sequence number (low half).
///
/// Whoever first touches the goroutine in an epoch, a scheduler thread or the flusher, states its
/// status. After that only the thread that owns the goroutine's next transition writes here.
#[derive(Debug, Default)]
pub struct GoMark(AtomicU64);

impl GoMark {
    /// Marks a goroutine whose creation or status the caller records in `epoch`.
    #[inline]
    pub fn reset(&self, epoch: Epoch) {
        self.0.store(u64::from(epoch.get()) << 32, Ordering::Relaxed);
    }

    /// Whether the caller is the one to state the goroutine's status in `epoch`.
    ///
    /// Read that status (with Acquire) before this call, and change it (with Release) only after:
    /// then the winner has always read the status that held when the epoch began.
    #[inline]
    pub fn claim(&self, epoch: Epoch) -> bool {
        let fresh = u64::from(epoch.get()) << 32;
        let seen = self.0.load(Ordering::Relaxed);
        seen >> 32 != fresh >> 32
            && self.0.compare_exchange(seen, fresh, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn next_sequence(&self) -> u64 {
        let next = self.0.load(Ordering::Relaxed) + 1;
        self.0.store(next, Ordering::Relaxed);
        next & u64::from(u32::MAX)
    }
}

/// A P's id, epoch and sequence number. It travels with the P.
#[derive(Debug)]
pub struct ProcMark {
    pub(crate) id: u64,
    pub(crate) epoch: Option<Epoch>,
    sequence: u64,
}

impl ProcMark {
    /// The mark of P `id`.
    pub fn new(id: u64) -> Self {
        Self { id, epoch: None, sequence: 0 }
    }

    /// Marks a P whose status the caller records in `epoch`, and returns its id.
    pub fn reset(&mut self, epoch: Epoch) -> u64 {
        (self.epoch, self.sequence) = (Some(epoch), 0);
        self.id
    }

    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }
}
