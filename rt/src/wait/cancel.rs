//! Lets a timeout or a context cancel a send knowing that it did not happen.
//!
//! A queued send can be taken by a receiver at any instant, also between its last poll and its drop.
//! So a canceller marks its last poll, in which a send either completes or leaves the queue.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

#[cfg(loom)]
loom::thread_local!(static LAST_POLL: Cell<bool> = Cell::new(false));
#[cfg(not(loom))]
thread_local!(static LAST_POLL: Cell<bool> = const { Cell::new(false) });

/// Polls a future for the last time. If that gives nothing, none of its sends can still happen.
pub(crate) fn give_up<F: Future>(future: Pin<&mut F>, cx: &mut Context<'_>) -> Option<F::Output> {
    match with_mark(true, || future.poll(cx)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

pub(super) fn with_mark<R>(last: bool, work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            LAST_POLL.with(|mark| mark.set(self.0));
        }
    }
    let _restore = Restore(LAST_POLL.with(|mark| mark.replace(last)));
    work()
}

#[inline]
pub(crate) fn is_last_poll() -> bool {
    LAST_POLL.with(Cell::get)
}

/// Stays out of every queue. The future may only have been lent to the canceller, so it asks to be
/// polled again.
#[cold]
pub(crate) fn yield_to_canceller<T>(cx: &Context<'_>) -> Poll<T> {
    cx.waker().wake_by_ref();
    Poll::Pending
}
