//! All that channels and locks need from the scheduler. Loom's models replace this file.

use std::task::Context;
use std::time::{Duration, Instant};

use crate::machine::Thread;
pub(crate) use crate::park::{
    Site, WaitReason, Waiter, can_spin, in_own_cell, new_object_id, poll_preempt, waiting,
};
pub(crate) use crate::time::Timer;

#[inline]
pub(crate) fn is_goroutine(cx: &Context<'_>) -> bool {
    Waiter::is_goroutine(cx)
}

/// The address of the running goroutine's cell, a multiple of 8; or 0. Unlike an id, it tells the
/// goroutines of different runtimes apart.
#[inline]
pub(crate) fn current_cell() -> usize {
    Thread::with_goroutine(|_, goroutine| goroutine.as_raw().addr()).unwrap_or(0)
}

#[inline]
pub(crate) fn random_below(bound: u32) -> u32 {
    ((u64::from(crate::park::random()) * u64::from(bound)) >> u32::BITS) as u32
}

pub(crate) fn elapsed(since: Instant) -> Duration {
    since.elapsed()
}

/// Whether `cx` is that of the goroutine in this cell.
#[inline]
pub(crate) fn wakes_cell(cx: &Context<'_>, cell: usize) -> bool {
    crate::task::waker::goroutine_of(cx.waker())
        .is_some_and(|goroutine| goroutine.as_raw().addr() == cell)
}
