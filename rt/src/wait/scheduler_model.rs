//! Stands in for the scheduler under loom: every waiter is a foreign waker, and nothing depends on
//! chance or the clock.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

pub(crate) use crate::park::{Site, WaitReason};
pub(crate) use crate::time::Timer;

// Loom runs all its threads on one real thread.
thread_local!(pub(crate) static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) });

pub(crate) struct Waiter(Waker);

impl Waiter {
    pub(crate) fn new(cx: &Context<'_>) -> Self {
        Self(cx.waker().clone())
    }

    pub(crate) fn cell(&self) -> usize {
        self.0.data().addr()
    }

    pub(crate) fn wake(self) {
        self.0.wake();
    }

    pub(crate) fn wake_at(self, _: Site) {
        self.wake();
    }
}

pub(crate) fn waiting(_: WaitReason, _: Site, _: u64) {}

pub(crate) fn poll_preempt(_: &mut Context<'_>, _: Site) -> Poll<()> {
    Poll::Ready(())
}

pub(crate) fn new_object_id() -> u64 {
    1
}

pub(crate) fn is_goroutine(_: &Context<'_>) -> bool {
    false
}

pub(crate) fn current_cell() -> usize {
    0
}

pub(crate) fn in_own_cell(_: *const u8) -> bool {
    false
}

pub(crate) fn can_spin() -> bool {
    false
}

pub(crate) fn random_below(_: u32) -> u32 {
    0
}

pub(crate) fn elapsed(_: Instant) -> Duration {
    WAITED.get()
}

pub(crate) fn wakes_cell(cx: &Context<'_>, cell: usize) -> bool {
    cx.waker().data().addr() == cell
}
