//! A goroutine's `Waker`: a counted pointer to its cell.

use std::mem::ManuallyDrop;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::header::Goroutine;
use crate::machine::Thread;
use crate::park::{self, Site};

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// A waker that counts no reference, for use while the goroutine is polled.
#[inline(always)]
pub(super) fn borrowed(goroutine: Goroutine) -> ManuallyDrop<Waker> {
    // SAFETY: the functions of the table treat the data as a goroutine, from any thread.
    ManuallyDrop::new(unsafe { Waker::new(goroutine.as_raw().cast(), &VTABLE) })
}

/// The goroutine that `waker` wakes, if it is one of ours. It is valid while `waker` is.
#[inline(always)]
pub(crate) fn goroutine_of(waker: &Waker) -> Option<Goroutine> {
    // SAFETY: only goroutines are paired with this table.
    std::ptr::eq(waker.vtable(), &VTABLE).then(|| unsafe { from_data(waker.data()) })
}

/// Clones a waker for the runtime's own use: a goroutine does not count it as lent.
#[inline]
pub(crate) fn keep(waker: &Waker) -> Waker {
    match goroutine_of(waker) {
        Some(goroutine) => {
            let spare =
                Thread::with_goroutine(|_, current| current == goroutine && current.take_spare());
            if spare != Some(true) {
                goroutine.signal.retain();
            }
            ManuallyDrop::into_inner(borrowed(goroutine))
        }
        None => waker.clone(),
    }
}

/// Wakes, recording `site` as where the wake came from.
#[inline]
pub(crate) fn wake_from(waker: Waker, site: Option<Site>) {
    match goroutine_of(&waker) {
        Some(goroutine) => {
            std::mem::forget(waker);
            wake_goroutine(goroutine, true, site);
        }
        None => waker.wake(),
    }
}

/// Wakes a goroutine into the acting P's runnext, giving up a reference if `release` is set.
pub(super) fn wake_goroutine(goroutine: Goroutine, release: bool, site: Option<Site>) {
    Thread::with(|thread| match thread.filter(|thread| goroutine.belongs_to(&thread.shared)) {
        Some(thread) => {
            let stack = thread.capture(site);
            thread.enter().wake(&thread.shared, goroutine, release, stack);
        }
        None => wake_from_outside(goroutine, release),
    });
}

#[cold]
fn wake_from_outside(goroutine: Goroutine, release: bool) {
    let shared = goroutine.shared().arc();
    shared.as_outsider(|local| local.wake(&shared, goroutine, release, None));
}

/// # Safety
/// `data` is that of a live waker with our table, as in the four functions below.
#[inline(always)]
unsafe fn from_data(data: *const ()) -> Goroutine {
    // SAFETY: `borrowed` made it from a goroutine, and the waker keeps that alive.
    unsafe { Goroutine::from_raw(data.cast_mut().cast()).unwrap_unchecked() }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: called through the table.
    let goroutine = unsafe { from_data(data) };
    goroutine.signal.lend();
    park::waker_lent(goroutine);
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: called through the table.
    wake_goroutine(unsafe { from_data(data) }, true, None);
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: called through the table.
    wake_goroutine(unsafe { from_data(data) }, false, None);
}

unsafe fn release(data: *const ()) {
    // SAFETY: called through the table.
    unsafe { from_data(data) }.release();
}
