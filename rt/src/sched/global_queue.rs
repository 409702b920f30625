//! The run queue that all Ps share.
//!
//! A lock that every yield took would pass from core to core, and the goroutines with it. So a P
//! appends to an intake of its own without the lock. Intakes are part of the queue: whoever holds
//! the lock may empty any of them.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use crossbeam_utils::CachePadded;

use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicUsize, Mutex, MutexGuard, UnsafeCell};

const INTAKE: usize = if cfg!(loom) { 2 } else { 128 };

/// A ring with one producer, the holder of [`Producer`], and one consumer, the holder of the lock.
pub(crate) struct Intake<T> {
    head: AtomicUsize,
    tail: AtomicUsize,
    slots: [UnsafeCell<Option<T>>; INTAKE],
}

// SAFETY: a slot is the producer's until `tail` passes it, and then the consumer's until `head` does.
unsafe impl<T: Send> Sync for Intake<T> {}

pub(crate) struct Producer<T>(Arc<CachePadded<Intake<T>>>);

impl<T> Intake<T> {
    #[inline]
    pub fn len(&self) -> usize {
        let head = self.head.load(Acquire);
        self.tail.load(Acquire).wrapping_sub(head)
    }

    /// Removes the oldest `most`.
    ///
    /// # Safety
    /// The caller holds the lock of the one queue that this intake belongs to.
    #[inline]
    unsafe fn drain(&self, most: usize, to: &mut impl Extend<T>) {
        let (head, count) = (self.head.load(Relaxed), self.len().min(most));
        if count > 0 {
            let slots =
                (0..count).map(|offset| self.slots[head.wrapping_add(offset) % INTAKE].get_mut());
            // SAFETY: these slots lie between `head` and `tail`, so they are filled and ours.
            to.extend(
                slots.map(|slot| slot.with(|slot| unsafe { (*slot).take().unwrap_unchecked() })),
            );
            self.head.store(head.wrapping_add(count), Release);
        }
    }
}

impl<T> Producer<T> {
    pub fn new() -> Self {
        let (head, tail) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let slots = std::array::from_fn(|_| UnsafeCell::new(None));
        Self(Arc::new(Intake { head, tail, slots }.into()))
    }

    pub fn intake(&self) -> &Arc<CachePadded<Intake<T>>> {
        &self.0
    }

    #[inline(always)]
    fn push(&mut self, item: T) -> Result<(), T> {
        let (intake, tail) = (&self.0, self.0.tail.load(Relaxed));
        if tail.wrapping_sub(intake.head.load(Acquire)) == INTAKE {
            return Err(item);
        }
        // SAFETY: the consumer is done with this slot, and does not see it again before the store below.
        intake.slots[tail % INTAKE].get_mut().with(|slot| unsafe { *slot = Some(item) });
        intake.tail.store(tail.wrapping_add(1), Release);
        Ok(())
    }
}

/// Every intake passed to a queue's methods must be used with that queue alone.
pub(crate) struct GlobalQueue<T> {
    queue: Mutex<VecDeque<T>>,
    /// Written under the lock. Without the intakes.
    len: AtomicUsize,
}

impl<T: Copy> GlobalQueue<T> {
    pub fn new() -> Self {
        Self { queue: Mutex::new(VecDeque::new()), len: AtomicUsize::new(0) }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The length without the intakes.
    #[inline]
    pub fn shared_len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// Appends `items`, after what the caller's `own` intake holds.
    pub fn push(&self, own: Option<&Intake<T>>, items: &[T]) {
        let mut queue = self.lock();
        self.gather(&mut queue, own);
        queue.extend(items);
        self.len.store(queue.len(), Release);
    }

    #[inline(always)]
    pub fn push_through(&self, own: &mut Producer<T>, item: T) {
        if let Err(item) = own.push(item) {
            self.push(Some(&own.0), &[item]);
        }
    }

    /// Moves what waits in `intakes` to the shared part.
    pub fn collect<'a>(&self, intakes: impl IntoIterator<Item = &'a Intake<T>>)
    where
        T: 'a,
    {
        self.gather(&mut self.lock(), intakes);
    }

    fn gather<'a>(&self, queue: &mut VecDeque<T>, intakes: impl IntoIterator<Item = &'a Intake<T>>)
    where
        T: 'a,
    {
        for intake in intakes {
            // Counted here before they leave the intake, so that nobody finds both empty.
            let count = intake.len();
            self.len.store(queue.len() + count, Release);
            // SAFETY: `queue` comes from the lock.
            unsafe { intake.drain(count, queue) };
        }
    }

    /// Moves at most `most` of the oldest to `to`: a fair share among `procs`, and as many again as
    /// the caller's `own` intake gives.
    pub fn take(&self, own: &Intake<T>, procs: usize, most: usize, to: &mut Vec<T>) {
        let mut queue = self.lock();
        if queue.is_empty() {
            // SAFETY: the lock is held.
            return unsafe { own.drain(most, to) };
        }
        let older = queue.len();
        self.gather(&mut queue, [own]);
        let count = (queue.len() - older + older / procs + 1).min(queue.len()).min(most);
        to.extend(queue.drain(..count));
        self.len.store(queue.len(), Release);
    }
}
