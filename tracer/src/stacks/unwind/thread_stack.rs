//! Asks the system where the calling thread's stack lies.

use std::cell::OnceCell;
use std::ops::Range;

/// The addresses reserved for this thread's stack; empty if the system does not say.
pub(super) fn bounds() -> Range<usize> {
    thread_local! {
        static BOUNDS: OnceCell<(usize, usize)> = const { OnceCell::new() };
    }
    let (low, high) = BOUNDS.with(|bounds| *bounds.get_or_init(ask));
    low..high
}

#[cfg(target_os = "linux")]
fn ask() -> (usize, usize) {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after the first call has filled them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (low.addr(), low.addr() + size)
}

#[cfg(target_os = "macos")]
fn ask() -> (usize, usize) {
    // SAFETY: both calls only need a live thread, and this is the calling one.
    let (high, size) = unsafe {
        let thread = libc::pthread_self();
        (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
    };
    (high - size, high)
}
