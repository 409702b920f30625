//! A lock for many readers or one writer.
//!
//! Writers take turns on a mutex, whose holder the deadlock search can see. The one whose turn it is
//! queues for all the permits of a semaphore, of which a reader needs one.

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use super::hold::{Held, Lockable};
use super::raw_mutex::RawMutex;
use super::{Permit, Semaphore};
use crate::atomics::const_fn;
use crate::wait::map;
use crate::wait::scheduler::WaitReason;

const ALL: usize = Semaphore::MAX_PERMITS;

/// Go's `sync.RWMutex`, around the data that it protects.
///
/// A waiting writer holds back new readers, and they go before the next writer, so neither side
/// starves. As in Go, a goroutine must therefore not read-lock it twice.
pub struct RwLock<T: ?Sized> {
    writers: RawMutex,
    access: Semaphore,
    value: UnsafeCell<T>,
}

// SAFETY: readers share `&T` between threads, and a writer may move the value to its own.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    const_fn! {
        /// An unlocked lock.
        pub fn new(value: T) -> Self {
            Self { writers: RawMutex::new(), access: Semaphore::new(ALL), value: UnsafeCell::new(value) }
        }
    }

    /// The value, since nobody else can hold the lock.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> impl Future<Output = RwLockReadGuard<'_, T>> {
        let access = self.access.acquire_as(1, WaitReason::RwLockRead, Location::caller());
        map(access, |permit| RwLockReadGuard { lock: self, _permit: permit })
    }

    /// Waits for sole access.
    #[track_caller]
    pub fn write(&self) -> impl Future<Output = RwLockWriteGuard<'_, T>> {
        let site = Location::caller();
        async move {
            let turn = self.writers.hold(WaitReason::RwLockWrite, false, site).await;
            let permits = self.access.acquire_as(ALL, WaitReason::RwLockWrite, site).await;
            RwLockWriteGuard { lock: self, _permits: permits, _turn: turn }
        }
    }

    /// Takes shared access if no writer holds or awaits the lock.
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        Some(RwLockReadGuard { lock: self, _permit: self.access.try_acquire()? })
    }

    /// Takes sole access if the lock is free.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        let turn = self.writers.try_hold(false)?;
        Some(RwLockWriteGuard {
            lock: self,
            _permits: self.access.try_acquire_many(ALL)?,
            _turn: turn,
        })
    }

    /// The value, since nobody else can hold the lock.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_read() {
            Some(guard) => f.debug_tuple("RwLock").field(&&*guard).finish(),
            None => f.write_str("RwLock(<locked>)"),
        }
    }
}

/// Shared access to an [`RwLock`]'s value. Dropping it unlocks.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
    _permit: Permit<&'a Semaphore>,
}

/// Sole access to an [`RwLock`]'s value. Dropping it unlocks.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
    // Dropped before the turn, so that waiting readers go before the next writer.
    _permits: Permit<&'a Semaphore>,
    _turn: Held<'a, RawMutex>,
}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: a writer needs the permit that we hold.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we hold every permit.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold every permit.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockWriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
