//! A mutex whose guard may be held across an await.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use super::hold::{Held, Lockable};
use super::raw_mutex::RawMutex;
use crate::atomics::const_fn;
use crate::wait::scheduler::{self, Site, WaitReason};

/// Go's `sync.Mutex`, around the data that it protects.
///
/// A running goroutine may take it ahead of the queue, until the first in the queue has waited for a
/// millisecond; then it is handed over in order. A panic unlocks it, and does not poison it.
///
/// ```
/// use std::sync::Arc;
/// use gmpscope_rt::{block_on, go, sync::Mutex};
///
/// block_on(async {
///     let hits = Arc::new(Mutex::new(0));
///     let shared = hits.clone();
///     go(async move { *shared.lock().await += 1 }).await.unwrap();
///     assert_eq!(*hits.lock().await, 1);
/// });
/// ```
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: the value is only reached through a guard, of which there is one at a time.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    const_fn! {
        /// An unlocked mutex.
        pub fn new(value: T) -> Self {
            Self { raw: RawMutex::new(), value: UnsafeCell::new(value) }
        }
    }

    /// The value, since nobody else can hold the mutex.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the mutex. A cancelled wait passes its turn on.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = MutexGuard<'_, T>> {
        self.lock_as(WaitReason::Mutex, false, Location::caller())
    }

    #[inline]
    pub(super) fn lock_as(
        &self,
        reason: WaitReason,
        confined: bool,
        site: Site,
    ) -> impl Future<Output = MutexGuard<'_, T>> {
        crate::wait::map(self.hold(reason, confined, site), MutexGuard::new)
    }

    /// Takes the mutex if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.try_hold(false).map(MutexGuard::new)
    }

    /// Runs `section` with the mutex held.
    ///
    /// A guard from [`lock`](Self::lock) can be sent to another goroutine, so a cycle of those is only
    /// a likely deadlock. Here there is no guard to send, and the runtime can prove one.
    #[track_caller]
    pub fn with<R>(&self, section: impl AsyncFnOnce(&mut T) -> R) -> impl Future<Output = R> {
        self.with_as(WaitReason::Mutex, Location::caller(), section)
    }

    pub(super) async fn with_as<R>(
        &self,
        reason: WaitReason,
        site: Site,
        section: impl AsyncFnOnce(&mut T) -> R,
    ) -> R {
        // This future can still be boxed and sent away, unless it is pinned inside the goroutine.
        let mut guard: Option<MutexGuard<'_, T>> = None;
        let confined = scheduler::in_own_cell((&raw const guard).cast());
        let locked = self.lock_as(reason, confined, site).await;
        section(&mut **guard.insert(locked)).await
    }

    /// The value, since nobody else can hold the mutex.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

#[cfg(all(test, loom))]
impl<T> Mutex<T> {
    pub(crate) fn favour_holders(&self) {
        let _held = self.try_lock();
        self.raw.favour_holders();
    }
}

impl<T: ?Sized> Lockable for Mutex<T> {
    #[inline]
    fn raw(&self) -> &RawMutex {
        &self.raw
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_lock() {
            Some(guard) => f.debug_tuple("Mutex").field(&&*guard).finish(),
            None => f.write_str("Mutex(<locked>)"),
        }
    }
}

/// Sole access to a [`Mutex`]'s value. Dropping it unlocks.
#[must_use = "the mutex is unlocked at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) held: Held<'a, Mutex<T>>,
    /// Sharing the guard shares the value, which takes `T: Sync`.
    lends: PhantomData<&'a mut T>,
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline]
    fn new(held: Held<'a, Mutex<T>>) -> Self {
        Self { held, lends: PhantomData }
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: we hold the mutex.
        unsafe { &*self.held.owner.value.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the mutex.
        unsafe { &mut *self.held.owner.value.get() }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
