//! Who waits for which mutex, and who holds it. Only mutexes that were ever contended are known.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::sync::Contention;
use crate::wait::scheduler::Waiter;
use crate::wait::{SpinLock, push_weak};

static WATCHED: Mutex<Vec<Weak<SpinLock<Contention>>>> = Mutex::new(Vec::new());

pub(crate) fn watch(mutex: &Arc<SpinLock<Contention>>) {
    push_weak(&mut WATCHED.lock().unwrap_or_else(PoisonError::into_inner), mutex);
}

/// One queued wait, true at one instant. Goroutines are named by their cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct LockWait {
    pub(super) waiter: usize,
    pub(super) holder: usize,
    /// Whether only the holder can unlock.
    pub(super) confined: bool,
}

/// The waits of the whole process, for mutexes that will not move on unless their holder unlocks.
pub(super) fn waits() -> Vec<LockWait> {
    let watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let mut waits = Vec::new();
    for mutex in watched.iter().filter_map(Weak::upgrade) {
        let mut contention = mutex.lock();
        let Some(held) = contention.holder else { continue };
        let (holder, confined) = (held.cell(), held.is_confined());
        let waiters = contention.queue.waiters().map(Waiter::cell);
        waits.extend(waiters.map(|waiter| LockWait { waiter, holder, confined }));
    }
    waits
}
