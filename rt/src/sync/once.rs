//! Initialisation that happens once, and may await.

use std::panic::Location;
use std::sync::OnceLock;

use super::Mutex;
use crate::atomics::const_fn;
use crate::wait::scheduler::WaitReason;

/// Go's `sync.Once` and `sync.OnceValue`.
///
/// ```
/// use gmpscope_rt::{block_on, sync::Once};
///
/// static PORT: Once<u16> = Once::new();
///
/// block_on(async {
///     assert_eq!(*PORT.call(async { 8080 }).await, 8080);
///     assert_eq!(*PORT.call(async { 9090 }).await, 8080);
/// });
/// ```
#[derive(Debug)]
pub struct Once<T = ()> {
    value: OnceLock<T>,
    initialising: Mutex<()>,
}

impl<T> Once<T> {
    const_fn! {
        /// One that has not been called.
        pub fn new() -> Self {
            Self { value: OnceLock::new(), initialising: Mutex::new(()) }
        }
    }

    /// The value, from `init` if no call has finished before. Calls that come meanwhile wait. If this
    /// one panics or is cancelled, the next runs its own `init`.
    #[track_caller]
    pub fn call(&self, init: impl Future<Output = T>) -> impl Future<Output = &T> {
        let site = Location::caller();
        async move {
            if let Some(value) = self.get() {
                return value;
            }
            let first = async |(): &mut ()| match self.get() {
                Some(value) => value,
                None => {
                    let value = init.await;
                    self.value.get_or_init(|| value)
                }
            };
            self.initialising.with_as(WaitReason::Once, site, first).await
        }
    }

    /// The value, if a call has finished.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}
