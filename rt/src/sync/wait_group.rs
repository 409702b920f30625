//! Waiting for a number of goroutines.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::atomics::AtomicUsize;
use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::wait::scheduler::{Site, WaitReason};
use crate::wait::{Condition, Signal, Until};

/// Go's `sync.WaitGroup`. Clones share one counter.
///
/// ```
/// use gmpscope_rt::{block_on, sync::WaitGroup};
///
/// block_on(async {
///     let workers = WaitGroup::new();
///     for shard in 0..4 {
///         workers.go(async move { println!("shard {shard}") });
///     }
///     workers.wait().await;
/// });
/// ```
#[derive(Clone)]
pub struct WaitGroup(Arc<Counter>);

struct Counter {
    /// `done` is Release and `holds` Acquire, so a wait that ends sees all the work.
    left: AtomicUsize,
    zero: Signal,
}

impl Condition for Counter {
    const REASON: WaitReason = WaitReason::WaitGroup;

    fn signal(&self) -> &Signal {
        &self.zero
    }

    fn holds(&self) -> bool {
        self.left.load(Acquire) == 0
    }
}

impl Counter {
    #[inline]
    #[track_caller]
    fn done(&self, site: Option<Site>) {
        match self.left.fetch_sub(1, Release) {
            0 => {
                self.left.fetch_add(1, Relaxed);
                panic!("WaitGroup::done was called more often than add allowed for");
            }
            // A new round may have begun, whose waits must not end yet.
            1 => self.zero.notify_all_if(|| self.holds(), site),
            _ => {}
        }
    }
}

impl WaitGroup {
    /// A group with nothing to wait for.
    pub fn new() -> Self {
        Self(Arc::new(Counter { left: AtomicUsize::new(0), zero: Signal::new() }))
    }

    /// Expects `count` more calls of [`done`](Self::done).
    #[inline]
    pub fn add(&self, count: usize) {
        self.0.left.fetch_add(count, Relaxed);
    }

    /// Counts one as finished.
    ///
    /// # Panics
    ///
    /// If none was left.
    #[inline]
    #[track_caller]
    pub fn done(&self) {
        self.0.done(Some(Location::caller()));
    }

    /// Waits until none is left.
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = ()> {
        Until::wait(&*self.0, Location::caller())
    }

    /// Adds one, which is done when the result is dropped.
    #[inline]
    pub fn member(&self) -> Member {
        self.add(1);
        Member(self.0.clone())
    }

    /// Starts a goroutine that counts until it returns, panics or is aborted.
    #[inline]
    #[track_caller]
    pub fn go<F>(&self, future: F) -> crate::JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let member = self.member();
        // The closure lives, and is dropped, with the future.
        let counted = crate::wait::map(future, move |output| {
            let _counted = &member;
            output
        });
        crate::task::go_as::<F, _>(counted, Location::caller())
    }
}

impl Default for WaitGroup {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup").field("left", &self.0.left.load(Relaxed)).finish()
    }
}

/// One that a [`WaitGroup`] waits for, until it is dropped.
#[must_use = "it is done at once if it is not kept"]
pub struct Member(Arc<Counter>);

impl Drop for Member {
    #[inline]
    fn drop(&mut self) {
        self.0.done(None);
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").finish_non_exhaustive()
    }
}
