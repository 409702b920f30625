//! Waiting for a goroutine's result, and aborting it.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use super::cell::{discard, take_output};
use super::header::{GoId, Goroutine};
use super::waker::wake_goroutine;
use crate::atomics::lock;
use crate::park::{self, WaitReason, Waiter};

/// A goroutine's result, as a future. Dropping the handle lets the goroutine run on.
pub struct JoinHandle<T> {
    goroutine: Goroutine,
    /// The output has been taken.
    joined: bool,
    output: PhantomData<Mutex<T>>,
}

impl<T> Unpin for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// # Safety
    /// The goroutine's output is `T`, and this is its one handle, for which a reference is counted.
    pub(super) unsafe fn new(goroutine: Goroutine) -> Self {
        Self { goroutine, joined: false, output: PhantomData }
    }

    /// The goroutine's id.
    pub fn id(&self) -> GoId {
        self.goroutine.id()
    }

    /// Whether the goroutine has returned, panicked or been dropped.
    pub fn is_finished(&self) -> bool {
        self.goroutine.signal.load().is_done()
    }

    /// Drops the goroutine's future at the `.await` where it waits, or will next wait.
    /// The handle then yields a [`JoinError`], unless the goroutine finished first.
    #[track_caller]
    pub fn abort(&self) {
        self.goroutine.signal.abort();
        wake_goroutine(self.goroutine, false, Some(std::panic::Location::caller()));
    }

    /// Stores `joiner` in the goroutine, or clears the slot. False if the goroutine is done.
    fn set_joiner(&mut self, joiner: Option<Waiter>) -> bool {
        let (signal, slot) = (&self.goroutine.signal, self.goroutine.joiner.get());
        let seen = signal.load();
        if seen.is_done() || (seen.has_joiner() && !signal.withdraw_joiner()) {
            return false;
        }
        let offers = joiner.is_some();
        // SAFETY: while the `JOINER` flag is clear, the slot is the handle's.
        let _previous = unsafe { slot.replace(joiner) };
        if offers && !signal.offer_joiner() {
            // SAFETY: the flag is still clear.
            drop(unsafe { slot.replace(None) });
            return false;
        }
        true
    }

    pub(crate) fn poll_result(&mut self, cx: &Context<'_>) -> Poll<Result<T, JoinError>> {
        assert!(!self.joined, "a `JoinHandle` was polled after it gave its result");
        if !self.is_finished() && self.set_joiner(Some(Waiter::new(cx))) {
            return Poll::Pending;
        }
        self.joined = true;
        // SAFETY: the goroutine is done, and the output was still the handle's.
        Poll::Ready(unsafe { take_output(self.goroutine) })
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    // `.await` calls this where it stands, so the location is the user's.
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let site = std::panic::Location::caller();
        ready!(park::poll_preempt(cx, site));
        let result = self.poll_result(cx);
        if result.is_pending() {
            park::waiting(WaitReason::Join, site, self.id().0);
        }
        result
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        struct Release(Goroutine);
        impl Drop for Release {
            fn drop(&mut self) {
                self.0.release();
            }
        }
        if self.goroutine.signal.load().has_joiner() {
            self.set_joiner(None);
        }
        if !self.goroutine.signal.detach() {
            let _release = Release(self.goroutine);
            if !self.joined {
                // SAFETY: the goroutine is done, and the output was still the handle's.
                unsafe { discard::<T>(self.goroutine) };
            }
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle")
            .field("id", &self.id())
            .field("finished", &self.is_finished())
            .finish()
    }
}

type Payload = Box<dyn Any + Send>;

/// Why a goroutine gave no value: it panicked, or it was aborted or dropped at shutdown.
pub struct JoinError {
    id: GoId,
    /// The mutex only makes the error `Sync`.
    panic: Option<Box<Mutex<Payload>>>,
}

impl JoinError {
    pub(super) fn cancelled(id: GoId) -> Self {
        Self { id, panic: None }
    }

    pub(super) fn panicked(id: GoId, payload: Payload) -> Self {
        Self { id, panic: Some(Box::new(Mutex::new(payload))) }
    }

    /// The goroutine's id.
    pub fn id(&self) -> GoId {
        self.id
    }

    /// Whether the goroutine panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// Whether it was aborted, or dropped at shutdown.
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// The panic's payload, for [`std::panic::resume_unwind`].
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        self.panic.map(|payload| payload.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(payload) = &self.panic else {
            return write!(f, "goroutine {} was cancelled", self.id);
        };
        let payload = lock(payload);
        match payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied())
        {
            Some(message) => write!(f, "goroutine {} panicked: {message}", self.id),
            None => write!(f, "goroutine {} panicked", self.id),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl std::error::Error for JoinError {}
