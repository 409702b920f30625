//! Go's `sync` package. A goroutine that waits here frees its thread, and the trace shows why it
//! waited, where, and for which lock.

mod cond;
mod hold;
mod mutex;
mod once;
mod raw_mutex;
mod rwlock;
mod semaphore;
mod wait_group;

pub use cond::Cond;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub(crate) use raw_mutex::Contention;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub use wait_group::{Member, WaitGroup};
