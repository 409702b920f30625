//! The run queue that all Ps share.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::atomics::lock;
use crate::task::Goroutine;

#[derive(Default)]
pub(crate) struct GlobalQueue {
    queue: Mutex<VecDeque<Goroutine>>,
    /// Written under the lock.
    len: AtomicUsize,
}

impl GlobalQueue {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&self, goroutines: &[Goroutine]) {
        let mut queue = lock(&self.queue);
        queue.extend(goroutines);
        self.len.store(queue.len(), Relaxed);
    }

    /// Moves the oldest goroutines to `to`: a fair share among `procs`, and at most `most`.
    #[inline]
    pub fn take(&self, procs: usize, most: usize, to: &mut Vec<Goroutine>) {
        let mut queue = lock(&self.queue);
        let count = (queue.len() / procs + 1).min(queue.len()).min(most);
        to.extend(queue.drain(..count));
        self.len.store(queue.len(), Relaxed);
    }
}
