//! The one future behind every channel and lock operation: try, queue up, be served, or cancel.

use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

use super::queue::{End, Gate, Owner, Phase, Queue, Record};
use super::scheduler::{self, Site, WaitReason, Waiter};
use super::spin_lock::SpinLock;
use super::wakes::Wakes;
use super::{is_last_poll, yield_to_canceller};

/// What trying an [`Operation`] came to.
pub(crate) enum Attempt<T> {
    Done(T),
    Blocked(End),
}

/// Something that may have to wait its turn in a [`Queue`].
///
/// # Safety
///
/// `lock` and `queue` must name the same queue on every call, and that queue must never be
/// replaced while it has records.
pub(crate) unsafe trait Operation {
    /// What the lock protects.
    type State;
    /// What passes between the wait and whoever serves it.
    type Parcel;
    type Output;

    /// Whether being served has effects that [`undo`](Self::undo) cannot take back.
    const IRREVOCABLE: bool = false;

    fn reason(&self) -> WaitReason;

    fn lock(&self) -> &SpinLock<Self::State>;

    fn queue(state: &mut Self::State) -> &mut Queue<Self::Parcel>;

    /// A first try that takes no lock.
    #[inline]
    fn shortcut(&self, _parcel: &mut Self::Parcel) -> Option<Self::Output> {
        None
    }

    /// Tries under the lock. If blocked, the wait is queued before the lock is released.
    fn attempt(
        &self,
        state: &mut Self::State,
        parcel: &mut Self::Parcel,
        wakes: &mut Wakes,
    ) -> Attempt<Self::Output>;

    /// The result of a wait that was served; `None` to attempt again.
    fn resume(&self, parcel: &mut Self::Parcel) -> Option<Self::Output>;

    /// Passes on what a wait was served with, when it is cancelled before it could resume.
    fn undo(&self, _parcel: &mut Self::Parcel) {}

    /// Called when a cancelled wait has left the queue unserved.
    #[inline]
    fn left(&self, _state: &mut Self::State, _wakes: &mut Wakes) {}
}

/// An operation that `select!` can commit to, or not, together with others. It always resumes.
pub(crate) trait Selectable: Operation {
    /// False only if an attempt would fail. It takes no lock.
    #[inline]
    fn may_be_ready(&self) -> bool {
        true
    }

    /// Whether an attempt would succeed now, other than by pairing with the `select!` behind `own`.
    fn is_ready(&self, state: &mut Self::State, own: &Gate) -> bool;
}

/// Invariant: while the record is `Queued`, it is in the operation's queue and `self` is pinned.
/// `Drop` takes it out.
pub(crate) struct Wait<O: Operation> {
    operation: O,
    pub(super) site: Site,
    record: Record<O::Parcel>,
}

impl<O: Operation> Wait<O> {
    #[inline(always)]
    pub(crate) fn new(operation: O, parcel: O::Parcel, site: Site) -> Self {
        Self { operation, site, record: Record::new(parcel) }
    }

    /// A wait that has nothing to do, and must not be polled.
    pub(crate) fn finished(operation: O, parcel: O::Parcel, site: Site) -> Self {
        let wait = Self::new(operation, parcel, site);
        wait.record.set_phase(Phase::Finished);
        wait
    }

    /// Like `poll`, but never preempted: on `Pending`, the wait is in the queue.
    #[inline]
    pub(crate) fn poll_now(self: Pin<&mut Self>, cx: &Context<'_>) -> Poll<O::Output> {
        let this = self.into_ref().get_ref();
        let phase = this.record.phase();
        if let Some(output) = this.without_lock(phase) {
            return Poll::Ready(output);
        }
        this.with_lock(phase, cx)
    }

    /// What can be had without the lock: the shortcut, or what we were served.
    #[inline]
    fn without_lock(&self, phase: Phase) -> Option<O::Output> {
        let output = match phase {
            // SAFETY: an idle record is ours.
            Phase::Idle => self.operation.shortcut(unsafe { self.record.parcel() }),
            Phase::Served => {
                self.record.set_phase(Phase::Idle);
                // SAFETY: so is a served one.
                self.operation.resume(unsafe { self.record.parcel() })
            }
            Phase::Queued => None,
            Phase::Finished => finished(),
        }?;
        self.record.set_phase(Phase::Finished);
        Some(output)
    }

    /// `self` must be pinned.
    #[inline]
    fn with_lock(&self, phase: Phase, cx: &Context<'_>) -> Poll<O::Output> {
        if phase == Phase::Queued {
            return self.poll_queued(cx);
        }
        let foreign = foreign_waiter(cx);
        let mut wakes = Wakes::default();
        let mut state = self.operation.lock().lock();
        // SAFETY: the record is idle, so ours.
        let parcel = unsafe { self.record.parcel() };
        match self.operation.attempt(&mut state, parcel, &mut wakes) {
            Attempt::Done(output) => {
                drop(state);
                self.record.set_phase(Phase::Finished);
                wakes.deliver(Some(self.site));
                Poll::Ready(output)
            }
            Attempt::Blocked(_) if O::IRREVOCABLE && is_last_poll() => {
                drop(state);
                yield_to_canceller(cx)
            }
            Attempt::Blocked(end) => {
                let owner = Owner::Alone(foreign.unwrap_or_else(|| Waiter::new(cx)));
                // SAFETY: the record is idle and pinned, and `Drop` unlinks it.
                unsafe { O::queue(&mut state).link(&self.record, end, owner) };
                let object = state.object();
                drop(state);
                scheduler::waiting(self.operation.reason(), self.site, object);
                Poll::Pending
            }
        }
    }

    /// A poll that this wait did not ask for.
    #[cold]
    fn poll_queued(&self, cx: &Context<'_>) -> Poll<O::Output> {
        if O::IRREVOCABLE && is_last_poll() {
            self.leave();
        } else if let Some(object) = self.rewake_by(cx) {
            scheduler::waiting(self.operation.reason(), self.site, object);
            return Poll::Pending;
        }
        let phase = self.record.phase();
        self.without_lock(phase).map_or_else(|| self.with_lock(phase, cx), Poll::Ready)
    }

    /// If still queued, has `cx` woken from now on, and gives the id of what is waited for.
    fn rewake_by(&self, cx: &Context<'_>) -> Option<u64> {
        let waiter = Waiter::new(cx);
        let mut state = self.operation.lock().lock();
        if self.record.phase() != Phase::Queued {
            return None;
        }
        // SAFETY: a queued record is in this queue.
        let replaced = unsafe { O::queue(&mut state).hand_to(&self.record, waiter) };
        let object = state.object();
        drop((state, replaced));
        Some(object)
    }

    /// Leaves the queue if still in it. The record is ours afterwards, and may have been served.
    #[inline]
    fn leave(&self) -> Phase {
        if self.record.phase() == Phase::Queued {
            let mut wakes = Wakes::default();
            let mut state = self.operation.lock().lock();
            let owner = (self.record.phase() == Phase::Queued).then(|| {
                // SAFETY: a queued record is in this queue.
                let owner = unsafe { O::queue(&mut state).unlink(NonNull::from(&self.record)) };
                self.record.set_phase(Phase::Idle);
                self.operation.left(&mut state, &mut wakes);
                owner
            });
            drop(state);
            drop(owner);
            wakes.deliver(None);
        }
        self.record.phase()
    }

    /// Ends the wait, and gives what is left in its parcel.
    pub(crate) fn cancel(self: Pin<&mut Self>) -> &mut O::Parcel {
        let this = self.into_ref().get_ref();
        this.abandon();
        // SAFETY: a finished record is ours, and the result borrows `self` mutably.
        unsafe { this.record.parcel() }
    }

    #[inline(never)]
    fn abandon(&self) {
        let phase = self.leave();
        self.record.set_phase(Phase::Finished);
        if phase == Phase::Served {
            // SAFETY: the record is no longer queued.
            self.operation.undo(unsafe { self.record.parcel() });
        }
    }
}

/// The steps of a `select!` case; `Case` describes them.
impl<O: Selectable> Wait<O> {
    #[inline]
    pub(crate) fn may_be_ready(&self) -> bool {
        self.operation.may_be_ready()
    }

    #[inline]
    pub(crate) fn attempt(self: Pin<&mut Self>) -> Poll<O::Output> {
        let phase = self.record.phase();
        assert!(phase != Phase::Queued, "a case is withdrawn before it is attempted");
        if let Some(output) = self.without_lock(phase) {
            return Poll::Ready(output);
        }
        // SAFETY: the record is idle, so ours.
        let parcel = unsafe { self.record.parcel() };
        let Some(output) = try_now(&self.operation, parcel, self.site) else {
            return Poll::Pending;
        };
        self.record.set_phase(Phase::Finished);
        Poll::Ready(output)
    }

    /// # Safety
    ///
    /// `gate` must stay in place until `withdraw` is called or `self` is dropped.
    #[inline]
    pub(crate) unsafe fn enlist(self: Pin<&mut Self>, gate: &Gate) -> bool {
        assert!(self.record.phase() == Phase::Idle, "a case is enlisted once");
        let mut state = self.operation.lock().lock();
        if self.operation.is_ready(&mut state, gate) {
            return false;
        }
        // SAFETY: the record is idle and pinned, `Drop` unlinks it, and the caller keeps the gate.
        unsafe { O::queue(&mut state).link(&self.record, End::Back, Owner::Select(gate.into())) };
        true
    }

    #[inline]
    pub(crate) fn withdraw(self: Pin<&mut Self>) -> bool {
        self.leave() == Phase::Served
    }
}

impl<O: Operation> Future for Wait<O> {
    type Output = O::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O::Output> {
        if self.record.phase() == Phase::Idle {
            ready!(scheduler::poll_preempt(cx, self.site));
        }
        self.poll_now(cx)
    }
}

impl<O: Operation> Drop for Wait<O> {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.record.phase(), Phase::Queued | Phase::Served) {
            self.abandon();
        }
    }
}

/// Attempts an operation without queueing.
#[inline]
pub(crate) fn try_now<O: Operation>(
    operation: &O,
    parcel: &mut O::Parcel,
    site: Site,
) -> Option<O::Output> {
    let mut wakes = Wakes::default();
    let attempt = operation.attempt(&mut operation.lock().lock(), parcel, &mut wakes);
    let Attempt::Done(output) = attempt else { return None };
    wakes.deliver(Some(site));
    Some(output)
}

/// Cloning a foreign waker runs foreign code, so it is done ahead of the lock. A goroutine's waiter
/// is made under the lock, and only if it must wait.
#[inline]
fn foreign_waiter(cx: &Context<'_>) -> Option<Waiter> {
    (!scheduler::is_goroutine(cx)).then(|| Waiter::new(cx))
}

#[cold]
fn finished() -> ! {
    panic!("a channel or lock operation was polled after it finished, or had no value to send")
}
