//! The slot that a P runs next. Only its holder fills it; anyone may empty it.

use std::ptr;

use crate::atomics::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::atomics::{AtomicBool, AtomicPtr};

/// Holds a pointer or null. Each pointer that goes in comes out of exactly one call.
#[repr(align(128))]
pub(crate) struct Runnext<T> {
    slot: AtomicPtr<T>,
    /// The holder may be about to fill it, so an M must not go idle on finding it empty.
    announced: AtomicBool,
}

impl<T> Runnext<T> {
    pub fn new() -> Self {
        Self { slot: AtomicPtr::new(ptr::null_mut()), announced: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.slot.load(Relaxed).is_null()
    }

    /// For the holder: fills the slot, and returns what was there. Unless that is null, this was a
    /// read-modify-write.
    #[inline(always)]
    pub fn replace(&self, next: *mut T) -> *mut T {
        if self.is_empty() {
            self.slot.store(next, Release);
            return ptr::null_mut();
        }
        self.slot.swap(next, SeqCst)
    }

    #[inline(always)]
    pub fn take(&self) -> *mut T {
        if self.is_empty() { ptr::null_mut() } else { self.slot.swap(ptr::null_mut(), SeqCst) }
    }

    /// For the holder: makes the slot count as work, or ends that.
    #[inline(always)]
    pub fn announce(&self, filling: bool) {
        self.announced.store(filling, Release);
    }

    /// For an M about to go idle. It reads in the order in which a goroutine moves, so that none is
    /// missed on its way.
    pub fn has_work(&self) -> bool {
        self.announced.load(Acquire) || !self.slot.load(Acquire).is_null()
    }
}
