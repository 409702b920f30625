//! A P's run queue: the runnext slot and a ring of 256. Only this file knows crossbeam-deque.

use std::sync::Arc;

use crossbeam_deque::{Steal, Stealer, Worker};

use super::runnext::Runnext;
use crate::task::{Goroutine, Header};

pub(crate) const CAPACITY: usize = 256;

/// Uses the runnext slot in a way that empties it, or finds it empty.
#[inline(always)]
fn out_of(
    next: &Runnext<Header>,
    empty: impl FnOnce(&Runnext<Header>) -> *mut Header,
) -> Option<Goroutine> {
    // SAFETY: only runnable goroutines go into the slot, and each comes out to one caller.
    unsafe { Goroutine::from_raw(empty(next)) }
}

/// The holder's end.
pub(crate) struct LocalQueue {
    next: Arc<Runnext<Header>>,
    ring: Worker<Goroutine>,
    /// Steals land here first, where they can be counted before anyone takes them again.
    loot: Worker<Goroutine>,
}

/// The thieves' end.
pub(crate) struct Stealable {
    next: Arc<Runnext<Header>>,
    ring: Stealer<Goroutine>,
}

impl LocalQueue {
    pub fn new() -> (Self, Stealable) {
        let queue = Self {
            next: Arc::new(Runnext::new()),
            ring: Worker::new_fifo(),
            loot: Worker::new_fifo(),
        };
        let stealable = Stealable { next: queue.next.clone(), ring: queue.ring.stealer() };
        (queue, stealable)
    }

    /// The length of the ring.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.ring.len()
    }

    /// Puts a goroutine in runnext, and returns the one that was there. If there was one,
    /// this was a read-modify-write.
    #[inline(always)]
    pub fn replace_next(&self, goroutine: Goroutine) -> Option<Goroutine> {
        out_of(&self.next, |next| next.replace(goroutine.as_raw()))
    }

    /// Makes the queue count as not empty, or ends that.
    #[inline(always)]
    pub fn announce(&self, filling: bool) {
        self.next.announce(filling);
    }

    #[inline(always)]
    pub fn take_next(&self) -> Option<Goroutine> {
        out_of(&self.next, Runnext::take)
    }

    /// Appends to the ring. False if it is full.
    #[inline(always)]
    #[must_use]
    pub fn push(&self, goroutine: Goroutine) -> bool {
        let fits = self.len() < CAPACITY;
        if fits {
            self.ring.push(goroutine);
        }
        fits
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<Goroutine> {
        self.ring.pop()
    }

    /// Takes the older half of `victim`'s ring, rounded up.
    pub fn steal_half(&self, victim: &Stealable, mut receive: impl FnMut(Goroutine)) {
        while !victim.ring.is_empty()
            && victim.ring.steal_batch_with_limit(&self.loot, CAPACITY / 2) == Steal::Retry
        {
        }
        std::iter::from_fn(|| self.loot.pop()).for_each(&mut receive);
    }
}

impl Stealable {
    /// The length of the ring.
    pub fn len(&self) -> usize {
        self.ring.len()
    }

    pub fn is_empty(&self) -> bool {
        // A displaced goroutine moves from the first to the second.
        !self.next.has_work() && self.ring.is_empty()
    }

    pub fn has_next(&self) -> bool {
        !self.next.is_empty()
    }

    pub fn steal_next(&self) -> Option<Goroutine> {
        out_of(&self.next, Runnext::take)
    }
}
