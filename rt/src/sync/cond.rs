//! Waiting for a change to what a mutex protects.

use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::pin;

use super::MutexGuard;
use crate::atomics::const_fn;
use crate::wait::scheduler::{Site, WaitReason};
use crate::wait::{Condition, Signal, Until};

/// Go's `sync.Cond`. A wait only ends by a notification, and waits are notified in order.
///
/// ```
/// use gmpscope_rt::sync::{Cond, Mutex};
/// use gmpscope_rt::{block_on, go};
///
/// static READY: Mutex<bool> = Mutex::new(false);
/// static CHANGED: Cond = Cond::new();
///
/// block_on(async {
///     go(async {
///         *READY.lock().await = true;
///         CHANGED.notify_all();
///     });
///     let ready = CHANGED.wait_while(READY.lock().await, |ready| !*ready).await;
///     assert!(*ready);
/// });
/// ```
pub struct Cond(Signal);

impl Condition for Cond {
    const REASON: WaitReason = WaitReason::Cond;

    fn signal(&self) -> &Signal {
        &self.0
    }

    fn holds(&self) -> bool {
        false
    }
}

impl Cond {
    const_fn! {
        /// A condition that nobody waits for.
        pub fn new() -> Self {
            Self(Signal::new())
        }
    }

    /// Unlocks the mutex, waits to be notified, and locks it again. If it is cancelled after
    /// [`notify_one`](Self::notify_one) chose it, the next wait is notified instead.
    #[track_caller]
    pub fn wait<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
    ) -> impl Future<Output = MutexGuard<'a, T>> {
        self.wait_at(guard, Location::caller())
    }

    /// Waits for as long as `blocked` says so.
    #[track_caller]
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut blocked: impl FnMut(&mut T) -> bool,
    ) -> impl Future<Output = MutexGuard<'a, T>> {
        let site = Location::caller();
        async move {
            while blocked(&mut guard) {
                guard = self.wait_at(guard, site).await;
            }
            guard
        }
    }

    async fn wait_at<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        site: Site,
    ) -> MutexGuard<'a, T> {
        /// A notification that has not reached the caller yet.
        struct Undelivered<'a>(&'a Signal);
        impl Drop for Undelivered<'_> {
            fn drop(&mut self) {
                self.0.notify_one(None);
            }
        }

        let mutex = guard.held.owner;
        let mut guard = Some(guard);
        let mut notified = pin!(Until::wait(self, site));
        poll_fn(|cx| {
            // Queue first: a notification may follow the unlock at once.
            let notified = notified.as_mut().poll_now(cx);
            guard = None;
            notified
        })
        .await;
        let undelivered = (*notified.cancel()).then(|| Undelivered(&self.0));
        let guard = mutex.lock_as(WaitReason::Mutex, false, site).await;
        std::mem::forget(undelivered);
        guard
    }

    /// Ends the longest wait, if there is one: Go's `Signal`.
    #[track_caller]
    pub fn notify_one(&self) {
        self.0.notify_one(Some(Location::caller()));
    }

    /// Ends every wait: Go's `Broadcast`.
    #[track_caller]
    pub fn notify_all(&self) {
        self.0.notify_all_if(|| true, Some(Location::caller()));
    }
}

impl Default for Cond {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cond").finish_non_exhaustive()
    }
}
