//! The lock around a wait queue and the state that it goes with.
//!
//! Its holders run a few dozen instructions and no foreign code, so it spins, and unlocking is a
//! plain store. A thread that has it to itself for long is favoured, and then locks with one too.

use std::ops::{Deref, DerefMut};

use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use super::Backoff;
use super::bias::{self, Seat};
use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicBool, AtomicUsize, UnsafeCell, const_fn};

pub(crate) struct SpinLock<S> {
    locked: AtomicBool,
    /// How often it was taken, wrapping. Written by the holder; only a hint for `give_way`.
    uses: AtomicU32,
    /// The address of the favoured thread's seat, or 0. Written with `locked` held.
    favoured: AtomicUsize,
    /// Guarded by `locked` alone.
    streak: UnsafeCell<Streak>,
    /// What the trace calls the channel or lock; 0 until somebody waits for it.
    object: UnsafeCell<u64>,
    state: UnsafeCell<S>,
}

/// Who has taken `locked` last, and how often in a row.
struct Streak {
    thread: usize,
    length: u32,
}

// SAFETY: the cells are only reached through a `Locked`, of which there is one at a time.
unsafe impl<S: Send> Sync for SpinLock<S> {}

// No holder runs code that can leave the state half changed.
impl<S> std::panic::RefUnwindSafe for SpinLock<S> {}

impl<S> SpinLock<S> {
    const_fn! {
        pub(crate) fn new(state: S) -> Self {
            Self {
                locked: AtomicBool::new(false),
                uses: AtomicU32::new(0),
                favoured: AtomicUsize::new(0),
                streak: UnsafeCell::new(Streak { thread: 0, length: 0 }),
                object: UnsafeCell::new(0),
                state: UnsafeCell::new(state),
            }
        }
    }

    /// A thread must not hold two of these locks at once: it has only one seat.
    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_, S> {
        let flag = self.enter_as_favoured().unwrap_or_else(|| self.enter());
        Locked { lock: self, flag, not_shared: std::marker::PhantomData }
    }

    #[inline(always)]
    fn enter_as_favoured(&self) -> Option<&AtomicBool> {
        let is_favoured =
            |seat: &Seat| self.favoured.load(Acquire) == std::ptr::from_ref(seat).addr();
        let seat = bias::seat().filter(|seat| is_favoured(seat))?;
        debug_assert!(!seat.load(Relaxed), "two spin locks are held at once");
        seat.store(true, Relaxed);
        bias::light_fence();
        if is_favoured(seat) {
            return Some(seat);
        }
        seat.store(false, Release);
        None
    }

    #[inline]
    fn enter(&self) -> &AtomicBool {
        if !take(&self.locked) {
            contend(&self.locked, &self.uses);
        }
        self.uses.store(self.uses.load(Relaxed).wrapping_add(1), Relaxed);
        if self.favoured.load(Relaxed) != 0 {
            withdraw_favour(&self.favoured);
        }
        // SAFETY: we hold `locked`.
        let streak = self.streak.with_mut(|streak| unsafe { &mut *streak });
        let thread = bias::thread_key();
        *streak = Streak {
            thread,
            length: if streak.thread == thread { (streak.length + 1) % bias::STREAK } else { 1 },
        };
        if streak.length == 0 {
            favour_this_thread(&self.favoured);
        }
        &self.locked
    }

    #[cfg(all(test, loom))]
    pub(super) fn favour_this_thread(&self) {
        let _locked = self.lock();
        favour_this_thread(&self.favoured);
    }
}

#[cold]
fn favour_this_thread(favoured: &AtomicUsize) {
    if let Some(seat) = bias::may_favour().then(bias::take_seat).flatten() {
        favoured.store(std::ptr::from_ref(seat).expose_provenance(), Relaxed);
    }
}

#[cold]
fn withdraw_favour(favoured: &AtomicUsize) {
    let seat = std::ptr::with_exposed_provenance::<Seat>(favoured.load(Relaxed));
    favoured.store(0, Relaxed);
    bias::heavy_fence();
    let mut backoff = Backoff::default();
    // SAFETY: seats are never freed. Acquire pairs with the Release in `Locked::drop`.
    while unsafe { &*seat }.load(Acquire) {
        backoff.pause();
    }
}

#[inline]
fn take(locked: &AtomicBool) -> bool {
    // Pairs with the Release in `Locked::drop`.
    locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
}

#[cold]
fn contend(locked: &AtomicBool, uses: &AtomicU32) {
    give_way(uses);
    let mut backoff = Backoff::default();
    loop {
        backoff.pause();
        if !locked.load(Relaxed) && take(locked) {
            return;
        }
    }
}

/// Stays away for as long as another core takes the lock faster than the two could pass its cache line
/// back and forth: one core alone then gets more done than both.
fn give_way(uses: &AtomicU32) {
    const FIRST_LOOK: Duration = Duration::from_nanos(500);
    const LAST_LOOK: Duration = Duration::from_micros(32);
    const CACHE_MISS: Duration = Duration::from_nanos(150);
    let mut pause = FIRST_LOOK;
    while pause <= LAST_LOOK && cfg!(not(loom)) {
        let (start, before) = (Instant::now(), uses.load(Relaxed));
        while start.elapsed() < pause {
            std::hint::spin_loop();
        }
        if CACHE_MISS * uses.load(Relaxed).wrapping_sub(before) < pause {
            return;
        }
        pause *= 4;
    }
}

/// Sole access to the state, until dropped.
pub(crate) struct Locked<'a, S> {
    lock: &'a SpinLock<S>,
    /// The lock's own flag, or the favoured thread's seat.
    flag: &'a AtomicBool,
    not_shared: std::marker::PhantomData<&'a mut S>,
}

impl<S> Locked<'_, S> {
    /// The id of the channel or lock in traces and reports.
    #[inline]
    pub(crate) fn object(&mut self) -> u64 {
        // SAFETY: we hold the lock.
        let object = self.lock.object.with_mut(|object| unsafe { &mut *object });
        if *object == 0 {
            *object = super::scheduler::new_object_id();
        }
        *object
    }
}

impl<S> Deref for Locked<'_, S> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        // SAFETY: we hold the lock.
        self.lock.state.with_mut(|state| unsafe { &*state })
    }
}

impl<S> DerefMut for Locked<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        // SAFETY: we hold the lock.
        self.lock.state.with_mut(|state| unsafe { &mut *state })
    }
}

impl<S> Drop for Locked<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.flag.store(false, Release);
    }
}
