//! A queue of waits for a condition that lives elsewhere: a count at zero, a flag, a notification.

use super::scheduler::{Site, WaitReason};
use super::{Attempt, End, Gate, Operation, Queue, Selectable, SpinLock, Wakes};
use crate::atomics::const_fn;

pub(crate) struct Signal {
    /// A parcel says whether its wait was the only one notified.
    queue: SpinLock<Queue<bool>>,
}

impl Signal {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { queue: SpinLock::new(Queue::new()) }
        }
    }

    /// Ends the first wait, or the next if that one is cancelled before it resumes.
    pub(crate) fn notify_one(&self, site: Option<Site>) {
        let mut wakes = Wakes::default();
        self.queue.lock().serve(&mut wakes, |alone| *alone = true);
        wakes.deliver(site);
    }

    /// Ends every wait, if `holds` says so under the lock.
    pub(crate) fn notify_all_if(&self, holds: impl FnOnce() -> bool, site: Option<Site>) {
        let mut wakes = Wakes::default();
        let mut queue = self.queue.lock();
        if holds() {
            queue.serve_all(&mut wakes);
        }
        drop(queue);
        wakes.deliver(site);
    }
}

/// Something with a [`Signal`]. Whoever makes `holds` true notifies afterwards; since a wait checks
/// under the signal's lock, it sees the one or the other.
pub(crate) trait Condition {
    const REASON: WaitReason;

    fn signal(&self) -> &Signal;

    fn holds(&self) -> bool;
}

/// Waits until a condition holds or is notified. Its parcel starts as false.
pub(crate) struct Until<'a, C> {
    condition: &'a C,
    signal: &'a Signal,
}

impl<'a, C: Condition> Until<'a, C> {
    pub(crate) fn wait(condition: &'a C, site: Site) -> super::Wait<Self> {
        super::Wait::new(Self { condition, signal: condition.signal() }, false, site)
    }
}

// SAFETY: always the queue of the signal that it was made with.
unsafe impl<C: Condition> Operation for Until<'_, C> {
    type State = Queue<bool>;
    type Parcel = bool;
    type Output = ();

    fn reason(&self) -> WaitReason {
        C::REASON
    }

    fn lock(&self) -> &SpinLock<Queue<bool>> {
        &self.signal.queue
    }

    fn queue(queue: &mut Queue<bool>) -> &mut Queue<bool> {
        queue
    }

    #[inline]
    fn shortcut(&self, _: &mut bool) -> Option<()> {
        self.condition.holds().then_some(())
    }

    fn attempt(&self, _: &mut Queue<bool>, _: &mut bool, _: &mut Wakes) -> Attempt<()> {
        if self.condition.holds() { Attempt::Done(()) } else { Attempt::Blocked(End::Back) }
    }

    fn resume(&self, _: &mut bool) -> Option<()> {
        Some(())
    }

    fn undo(&self, alone: &mut bool) {
        if *alone {
            self.signal.notify_one(None);
        }
    }
}

impl<C: Condition> Selectable for Until<'_, C> {
    fn is_ready(&self, _: &mut Queue<bool>, _: &Gate) -> bool {
        self.condition.holds()
    }
}
