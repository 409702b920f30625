//! A counting semaphore that serves its queue strictly in order.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;
use std::sync::Arc;

use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicUsize, const_fn};
use crate::wait::scheduler::{Site, WaitReason};
use crate::wait::{Attempt, End, Operation, Queue, SpinLock, Wait, Wakes, map};

/// Somebody waits: permits are only taken under the queue's lock, which also sets and clears this.
const QUEUED: usize = 1;
const PERMIT: usize = 2;

/// Bounds how many goroutines do something at once. A large request is not overtaken by small ones.
///
/// ```
/// use std::sync::Arc;
/// use gmpscope_rt::{block_on, go, sync::Semaphore};
///
/// block_on(async {
///     let slots = Arc::new(Semaphore::new(2));
///     for _ in 0..10 {
///         let slot = slots.acquire_owned().await;
///         go(async move { drop(slot) });
///     }
///     let _all_done = slots.acquire_many(2).await;
/// });
/// ```
pub struct Semaphore {
    /// Free permits and `QUEUED`. Taking permits is Acquire, and adding them Release.
    word: AtomicUsize,
    /// Each parcel is how many permits are wanted.
    queue: SpinLock<Queue<usize>>,
}

impl Semaphore {
    /// The most permits that a semaphore can have.
    pub const MAX_PERMITS: usize = usize::MAX >> 3;

    const_fn! {
        /// A semaphore with so many free permits.
        ///
        /// # Panics
        ///
        /// Here and in every other call, if a count exceeds [`MAX_PERMITS`](Self::MAX_PERMITS).
        pub fn new(permits: usize) -> Self {
            Self { word: AtomicUsize::new(scaled(permits)), queue: SpinLock::new(Queue::new()) }
        }
    }

    /// Waits for one permit. A cancelled wait passes its turn on.
    #[track_caller]
    pub fn acquire(&self) -> impl Future<Output = Permit<&Self>> {
        self.acquire_many(1)
    }

    /// Waits for `count` permits at once.
    #[track_caller]
    pub fn acquire_many(&self, count: usize) -> impl Future<Output = Permit<&Self>> {
        self.acquire_as(count, WaitReason::Semaphore, Location::caller())
    }

    /// Waits for one permit that can move into a new goroutine.
    #[track_caller]
    pub fn acquire_owned(self: &Arc<Self>) -> impl Future<Output = Permit<Arc<Self>>> {
        let wait = self.wait(1, WaitReason::Semaphore, Location::caller());
        map(wait, |()| Permit { semaphore: self.clone(), count: 1 })
    }

    pub(super) fn acquire_as(
        &self,
        count: usize,
        reason: WaitReason,
        site: Site,
    ) -> impl Future<Output = Permit<&Self>> {
        map(self.wait(count, reason, site), move |()| Permit { semaphore: self, count })
    }

    fn wait(&self, count: usize, reason: WaitReason, site: Site) -> Wait<Take<'_>> {
        Wait::new(Take { semaphore: self, reason }, scaled(count), site)
    }

    /// Takes one permit if it is free and nobody waits.
    pub fn try_acquire(&self) -> Option<Permit<&Self>> {
        self.try_acquire_many(1)
    }

    /// Takes `count` permits if they are free and nobody waits.
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit<&Self>> {
        self.take_unless_queued(scaled(count)).then(|| Permit { semaphore: self, count })
    }

    /// How many permits are free.
    pub fn available_permits(&self) -> usize {
        self.word.load(Relaxed) / PERMIT
    }

    /// Adds permits, as dropping a [`Permit`] does.
    #[track_caller]
    pub fn add_permits(&self, count: usize) {
        scaled(self.available_permits().saturating_add(count));
        self.release(scaled(count), Some(Location::caller()));
    }

    #[inline]
    fn take_unless_queued(&self, wanted: usize) -> bool {
        let take = |word: usize| word.checked_sub(wanted).filter(|_| word & QUEUED == 0);
        self.word.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    #[inline]
    fn release(&self, permits: usize, site: Option<Site>) {
        if self.word.fetch_add(permits, Release) & QUEUED != 0 {
            let mut wakes = Wakes::default();
            self.grant(&mut self.queue.lock(), &mut wakes);
            wakes.deliver(site);
        }
    }

    /// Serves the waits at the front that there are permits for.
    fn grant(&self, queue: &mut Queue<usize>, wakes: &mut Wakes) {
        while let Some(&wanted) = queue.first() {
            // A release that this misses has seen `QUEUED`, and grants in its turn.
            if self.word.fetch_update(Acquire, Relaxed, |word| word.checked_sub(wanted)).is_err() {
                return;
            }
            queue.serve(wakes, |_| ());
        }
        self.word.fetch_and(!QUEUED, Relaxed);
    }
}

#[track_caller]
const fn scaled(permits: usize) -> usize {
    assert!(permits <= Semaphore::MAX_PERMITS, "more permits than Semaphore::MAX_PERMITS");
    permits * PERMIT
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available_permits", &self.available_permits()).finish()
    }
}

/// Permits taken from a [`Semaphore`]. Dropping it gives them back.
#[derive(Debug)]
#[must_use = "the permits are given back at once if this is not kept"]
pub struct Permit<S: Deref<Target = Semaphore>> {
    semaphore: S,
    count: usize,
}

impl<S: Deref<Target = Semaphore>> Permit<S> {
    /// Keeps the permits from the semaphore for good.
    pub fn forget(mut self) {
        self.count = 0;
    }
}

impl<S: Deref<Target = Semaphore>> Drop for Permit<S> {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.release(self.count * PERMIT, None);
    }
}

struct Take<'a> {
    semaphore: &'a Semaphore,
    reason: WaitReason,
}

// SAFETY: always this semaphore's queue.
unsafe impl Operation for Take<'_> {
    type State = Queue<usize>;
    type Parcel = usize;
    type Output = ();

    fn reason(&self) -> WaitReason {
        self.reason
    }

    fn lock(&self) -> &SpinLock<Queue<usize>> {
        &self.semaphore.queue
    }

    fn queue(queue: &mut Queue<usize>) -> &mut Queue<usize> {
        queue
    }

    #[inline]
    fn shortcut(&self, wanted: &mut usize) -> Option<()> {
        self.semaphore.take_unless_queued(*wanted).then_some(())
    }

    fn attempt(&self, _: &mut Queue<usize>, wanted: &mut usize, _: &mut Wakes) -> Attempt<()> {
        let after = |word: usize| word.checked_sub(*wanted).filter(|_| word & QUEUED == 0);
        let step = |word| Some(after(word).unwrap_or(word | QUEUED));
        let (Ok(before) | Err(before)) = self.semaphore.word.fetch_update(Acquire, Relaxed, step);
        after(before).map_or(Attempt::Blocked(End::Back), |_| Attempt::Done(()))
    }

    fn resume(&self, _: &mut usize) -> Option<()> {
        Some(())
    }

    fn undo(&self, wanted: &mut usize) {
        self.semaphore.release(*wanted, None);
    }

    fn left(&self, queue: &mut Queue<usize>, wakes: &mut Wakes) {
        self.semaphore.grant(queue, wakes);
    }
}
