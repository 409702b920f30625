//! Waiting for a number of goroutines.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::atomics::AtomicUsize;
use crate::atomics::Ordering::{AcqRel, Acquire, Relaxed};
use crate::loan::{Lender, Loan};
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
pub struct WaitGroup(Arc<Lender<Counter>>);

/// The count is `added` less `finished`. They lie apart, so that a goroutine that starts members and
/// the cores that finish them do not fight over one cache line.
struct Counter {
    added: CachePadded<AtomicUsize>,
    /// AcqRel, so whoever reads it sees all the work that it counts, and the adds before that.
    finished: AtomicUsize,
    /// An earlier value of `added`: until `finished` gets there, the count is not zero.
    added_at_least: AtomicUsize,
    zero: Signal,
}

impl Condition for Counter {
    const REASON: WaitReason = WaitReason::WaitGroup;

    fn signal(&self) -> &Signal {
        &self.zero
    }

    fn holds(&self) -> bool {
        self.left() == 0
    }
}

impl Counter {
    fn left(&self) -> isize {
        let finished = self.finished.load(Acquire);
        self.added.load(Relaxed).wrapping_sub(finished).cast_signed()
    }

    #[inline]
    #[track_caller]
    fn done(&self, site: Option<Site>) {
        let finished = self.finished.fetch_add(1, AcqRel).wrapping_add(1);
        if self.added_at_least.load(Relaxed).wrapping_sub(finished).cast_signed() > 0 {
            return;
        }
        let added = self.added.load(Relaxed);
        self.added_at_least.store(added, Relaxed);
        match added.wrapping_sub(finished).cast_signed() {
            ..0 => {
                self.finished.fetch_sub(1, AcqRel);
                panic!("WaitGroup::done was called more often than add allowed for");
            }
            // A new round may have begun, whose waits must not end yet.
            0 => self.zero.notify_all_if(|| self.holds(), site),
            _ => {}
        }
    }
}

impl WaitGroup {
    /// A group with nothing to wait for.
    pub fn new() -> Self {
        let [added, finished, added_at_least] = [0; 3].map(AtomicUsize::new);
        Self(Arc::new(Lender::new(Counter {
            added: added.into(),
            finished,
            added_at_least,
            zero: Signal::new(),
        })))
    }

    /// Expects `count` more calls of [`done`](Self::done).
    #[inline]
    pub fn add(&self, count: usize) {
        self.0.added.fetch_add(count, Relaxed);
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
        Until::wait(&**self.0, Location::caller())
    }

    /// Adds one, which is done when the result is dropped.
    #[inline]
    pub fn member(&self) -> Member {
        self.add(1);
        Member(self.0.lend())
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
        f.debug_struct("WaitGroup").field("left", &self.0.left()).finish()
    }
}

/// One that a [`WaitGroup`] waits for, until it is dropped.
#[must_use = "it is done at once if it is not kept"]
pub struct Member(Loan<Counter>);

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
