//! Counts the threads that only serve recordings, so that a deadlock search can tell them from threads
//! that might wake a goroutine.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static HELPERS: AtomicUsize = AtomicUsize::new(0);

/// How many threads of this process are inside [`as_helper`].
pub fn helper_threads() -> usize {
    HELPERS.load(SeqCst)
}

/// Runs a thread's work, which must never start or wake a goroutine.
pub fn as_helper<R>(work: impl FnOnce() -> R) -> R {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            HELPERS.fetch_sub(1, SeqCst);
        }
    }
    HELPERS.fetch_add(1, SeqCst);
    let _counted = Counted;
    work()
}
