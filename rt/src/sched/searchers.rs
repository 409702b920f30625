//! The counts that let a producer skip waking an M without ever stranding its work.
//!
//! A producer publishes work, fences, and reads the counts. An M that stops searching changes the
//! counts, fences, and looks for work. So either the producer sees that it must wake an M, or that
//! M sees the work.

use crate::atomics::Ordering::{Relaxed, SeqCst};
use crate::atomics::{AtomicUsize, fence};

pub(crate) struct Searchers {
    spinning: AtomicUsize,
    /// Written under the lock of the idle list.
    idle_procs: AtomicUsize,
}

impl Searchers {
    pub fn new() -> Self {
        Self { spinning: AtomicUsize::new(0), idle_procs: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn spinning(&self) -> usize {
        self.spinning.load(Relaxed)
    }

    #[inline]
    pub fn idle_procs(&self) -> usize {
        self.idle_procs.load(Relaxed)
    }

    pub fn set_idle_procs(&self, count: usize) {
        self.idle_procs.store(count, Relaxed);
    }

    /// For a producer that has published work and fenced: whether it must start a spinning M, which
    /// is counted from now.
    #[inline(always)]
    pub fn must_wake(&self) -> bool {
        self.idle_procs() != 0
            && self.spinning() == 0
            && self.spinning.compare_exchange(0, 1, SeqCst, Relaxed).is_ok()
    }

    /// Takes `must_wake` back. Call it under the lock that found no idle P, so that the next M to
    /// give one up does not count on a spinner that never came.
    pub fn nobody_woken(&self) {
        self.spinning.fetch_sub(1, SeqCst);
    }

    pub fn start_spinning(&self) {
        self.spinning.fetch_add(1, SeqCst);
    }

    /// For an M that has found work, or has given up its P: whether work is left that producers
    /// trusted it to see.
    pub fn stop_searching(
        &self,
        was_spinning: bool,
        work_is_queued: impl FnOnce() -> bool,
    ) -> bool {
        if was_spinning {
            self.spinning.fetch_sub(1, SeqCst);
        }
        fence(SeqCst);
        // The last spinner to stop answers for all.
        self.spinning() == 0 && work_is_queued()
    }
}
