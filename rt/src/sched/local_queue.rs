//! A P's run queue: the runnext slot and a ring of 256. Only this file knows crossbeam-deque.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crossbeam_deque::{Steal, Stealer, Worker};

use crate::task::{Goroutine, Header};

pub(crate) const CAPACITY: usize = 256;

#[derive(Default)]
#[repr(align(128))]
struct Runnext {
    /// Only the holder fills it; anyone may empty it.
    slot: AtomicPtr<Header>,
    /// The holder may be about to fill it, so an M must not go idle on finding it empty.
    announced: AtomicBool,
}

impl Runnext {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.slot.load(Relaxed).is_null()
    }

    #[inline(always)]
    fn replace(&self, goroutine: Option<Goroutine>) -> Option<Goroutine> {
        let previous = self.slot.swap(goroutine.map_or(ptr::null_mut(), Goroutine::as_raw), SeqCst);
        // SAFETY: the slot holds null or a runnable goroutine, which the swap made ours.
        unsafe { Goroutine::from_raw(previous) }
    }

    #[inline(always)]
    fn take(&self) -> Option<Goroutine> {
        if self.is_empty() { None } else { self.replace(None) }
    }
}

/// The holder's end.
pub(crate) struct LocalQueue {
    next: Arc<Runnext>,
    ring: Worker<Goroutine>,
    /// Steals land here first, where they can be counted before anyone takes them again.
    loot: Worker<Goroutine>,
}

/// The thieves' end.
pub(crate) struct Stealable {
    next: Arc<Runnext>,
    ring: Stealer<Goroutine>,
}

impl LocalQueue {
    pub fn new() -> (Self, Stealable) {
        let queue =
            Self { next: Arc::default(), ring: Worker::new_fifo(), loot: Worker::new_fifo() };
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
        if self.next.is_empty() {
            self.next.slot.store(goroutine.as_raw(), Release);
            return None;
        }
        self.next.replace(Some(goroutine))
    }

    /// Makes the queue count as not empty, or ends that.
    #[inline(always)]
    pub fn announce(&self, filling: bool) {
        self.next.announced.store(filling, Release);
    }

    #[inline(always)]
    pub fn take_next(&self) -> Option<Goroutine> {
        self.next.take()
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
        // In the order in which a goroutine moves, so that none is missed on its way.
        !self.next.announced.load(Acquire)
            && self.next.slot.load(Acquire).is_null()
            && self.ring.is_empty()
    }

    pub fn has_next(&self) -> bool {
        !self.next.is_empty()
    }

    pub fn steal_next(&self) -> Option<Goroutine> {
        self.next.take()
    }
}
