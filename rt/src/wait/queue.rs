//! The first-in, first-out list of waits that every channel and lock keeps.
//!
//! A [`Record`] lives inside its waiting future, so waiting allocates nothing. The queue knows
//! nothing of what is waited for: that travels in each record's parcel.

use std::marker::PhantomPinned;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::scheduler::Waiter;
use super::wakes::Wakes;
use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicBool, AtomicU8, UnsafeCell};

/// Where a record is in its life, which decides who may touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// In no queue: its future's alone.
    Idle,
    /// In a queue: whoever holds that queue's lock may use it.
    Queued,
    /// Taken off the queue and woken: its future's alone again.
    Served,
    /// Its future has returned or was cancelled.
    Finished,
}

/// Shared by the records of one `select!`. Whoever shuts it serves one of them; the rest are void.
pub struct Gate {
    /// Relaxed: it only picks a winner. The records' locks and phases order everything else.
    shut: AtomicBool,
    /// The select's while none of its records is queued; otherwise for whoever shuts the gate.
    waiter: UnsafeCell<Option<Waiter>>,
}

// SAFETY: the waiter belongs to one thread at a time, as stated above.
unsafe impl Sync for Gate {}

impl Gate {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { shut: AtomicBool::new(false), waiter: UnsafeCell::new(None) }
    }

    /// # Safety
    ///
    /// No queued record may refer to the gate.
    #[inline]
    pub(crate) unsafe fn open(&self, waiter: Waiter) {
        // SAFETY: so nobody else can reach it.
        self.waiter.with_mut(|slot| unsafe { *slot = Some(waiter) });
        self.shut.store(false, Relaxed);
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !self.shut.load(Relaxed)
    }

    /// The waiter, for the first to come. Call it for a record that is still `Queued`.
    #[inline]
    fn shut(&self) -> Option<Waiter> {
        let first = !self.shut.swap(true, Relaxed);
        // SAFETY: we shut the gate, and the select waits for our record before it opens it again.
        first.then(|| self.waiter.with_mut(|waiter| unsafe { (*waiter).take() }))?
    }
}

type Link<P> = Option<NonNull<Record<P>>>;

pub(super) struct Record<P> {
    phase: AtomicU8,
    parcel: UnsafeCell<P>,
    /// Initialised exactly while linked. Most operations never wait, and moving a future with these
    /// words freshly written costs more than its atomic operation.
    place: UnsafeCell<MaybeUninit<Place<P>>>,
    /// Queues point at it.
    _pinned: PhantomPinned,
}

struct Place<P> {
    previous: Link<P>,
    next: Link<P>,
    owner: Owner,
}

/// Who is woken when a record is served.
pub(super) enum Owner {
    Alone(Waiter),
    Select(NonNull<Gate>),
}

// SAFETY: the phase gives the cells to one thread at a time, and the links are only followed under
// the queue's lock.
unsafe impl<P: Send> Send for Record<P> {}
// SAFETY: as above.
unsafe impl<P: Send> Sync for Record<P> {}

impl<P> Record<P> {
    #[inline(always)]
    pub(super) fn new(parcel: P) -> Self {
        Self {
            phase: AtomicU8::new(Phase::Idle as u8),
            parcel: UnsafeCell::new(parcel),
            place: UnsafeCell::new(MaybeUninit::uninit()),
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        // Pairs with the Release in `set_phase`; weaker would expose half a parcel.
        match self.phase.load(Acquire) {
            0 => Phase::Idle,
            1 => Phase::Queued,
            2 => Phase::Served,
            _ => Phase::Finished,
        }
    }

    #[inline]
    pub(super) fn set_phase(&self, phase: Phase) {
        self.phase.store(phase as u8, Release);
    }

    /// # Safety
    ///
    /// The [`Phase`] must give the caller the record, and no other borrow of the parcel may be alive.
    #[inline]
    #[expect(clippy::mut_from_ref)]
    pub(super) unsafe fn parcel(&self) -> &mut P {
        // SAFETY: the caller's promise.
        self.parcel.with_mut(|parcel| unsafe { &mut *parcel })
    }
}

/// Which end of a queue a wait joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Back,
    /// For a wait that was woken in vain, and keeps its turn.
    Front,
}

/// Invariant: each linked record is `Queued`, and it and its gate stay alive and in place until it is
/// unlinked. So `&mut Queue`, which takes the lock, gives the right to all their cells.
pub(crate) struct Queue<P> {
    front: Link<P>,
    back: Link<P>,
}

// SAFETY: it only lends out parcels, and records are `Send + Sync` when those are `Send`.
unsafe impl<P: Send> Send for Queue<P> {}

/// # Safety
///
/// The record is linked into a queue that the caller holds, and its place is not borrowed.
#[inline]
unsafe fn place<'a, P>(record: NonNull<Record<P>>) -> &'a mut Place<P> {
    // SAFETY: the queue's invariant.
    unsafe { record.as_ref().place.with_mut(|place| (*place).assume_init_mut()) }
}

impl<P> Queue<P> {
    pub(crate) const fn new() -> Self {
        Self { front: None, back: None }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.front.is_none()
    }

    pub(crate) fn has_several(&self) -> bool {
        self.front != self.back
    }

    /// # Safety
    ///
    /// The record is `Idle`. It and any gate must stay in place until it is no longer `Queued`.
    #[inline]
    pub(super) unsafe fn link(&mut self, record: &Record<P>, end: End, owner: Owner) {
        let link = Some(NonNull::from(record));
        let (previous, next) = match end {
            End::Back => (self.back, None),
            End::Front => (None, self.front),
        };
        // SAFETY: an idle record is its caller's, and the neighbours are ours.
        unsafe {
            record.place.with_mut(|place| _ = (*place).write(Place { previous, next, owner }));
            self.point(previous, link, next, link);
        }
        record.set_phase(Phase::Queued);
    }

    /// Takes a record out. The caller then sets its phase.
    ///
    /// # Safety
    ///
    /// The record is linked into this queue.
    #[inline]
    pub(super) unsafe fn unlink(&mut self, record: NonNull<Record<P>>) -> Owner {
        // SAFETY: it and its neighbours are ours, and its place counts as empty from here on.
        unsafe {
            let Place { previous, next, owner } = std::ptr::read(place(record));
            self.point(previous, next, next, previous);
            owner
        }
    }

    /// Gives a record another owner, and returns the one it had.
    ///
    /// # Safety
    ///
    /// The record is linked into this queue.
    pub(super) unsafe fn hand_to(&mut self, record: &Record<P>, waiter: Waiter) -> Owner {
        // SAFETY: the caller's promise.
        std::mem::replace(unsafe { &mut place(record.into()).owner }, Owner::Alone(waiter))
    }

    /// Makes `after` follow `left`, and `before` precede `right`, where `None` is the queue's end.
    #[inline]
    unsafe fn point(&mut self, left: Link<P>, after: Link<P>, right: Link<P>, before: Link<P>) {
        // SAFETY: the callers pass linked records.
        unsafe {
            *left.map_or(&mut self.front, |left| &mut place(left).next) = after;
            *right.map_or(&mut self.back, |right| &mut place(right).previous) = before;
        }
    }

    /// Serves the first wait that is not void: lets `fill` use its parcel, and has it woken.
    #[inline(always)]
    pub(crate) fn serve<R>(
        &mut self,
        wakes: &mut Wakes,
        fill: impl FnOnce(&mut P) -> R,
    ) -> Option<R> {
        loop {
            let record = self.front?;
            // SAFETY: it is linked. It stays ours until its phase changes, which we do last, as its
            // future may then free it.
            unsafe {
                let waiter = match self.unlink(record) {
                    Owner::Alone(waiter) => Some(waiter),
                    Owner::Select(gate) => gate.as_ref().shut(),
                };
                let phase = &(*record.as_ptr()).phase;
                if let Some(waiter) = waiter {
                    let result = fill(record.as_ref().parcel());
                    phase.store(Phase::Served as u8, Release);
                    wakes.push(waiter);
                    return Some(result);
                }
                phase.store(Phase::Idle as u8, Release);
            }
        }
    }

    /// Serves every wait, leaving the parcels as they are.
    pub(crate) fn serve_all(&mut self, wakes: &mut Wakes) {
        while self.serve(wakes, |_| ()).is_some() {}
    }

    /// The parcel of the wait that has the next turn.
    #[inline]
    pub(crate) fn first(&mut self) -> Option<&P> {
        // SAFETY: it is linked, and stays so while we are borrowed.
        self.front.map(|record| unsafe { &*record.as_ref().parcel() })
    }

    #[inline]
    fn owners(&mut self) -> impl Iterator<Item = &Owner> {
        // SAFETY: all are linked, and stay so while we are borrowed.
        let place = |link: Link<P>| link.map(|record| unsafe { &*place(record) });
        std::iter::successors(place(self.front), move |previous| place(previous.next))
            .map(|place| &place.owner)
    }

    /// Whether a wait could be served that is not one of the `select!` behind `own`.
    #[inline]
    pub(crate) fn has_peer(&mut self, own: &Gate) -> bool {
        self.owners().any(|owner| match *owner {
            Owner::Alone(_) => true,
            // SAFETY: a linked record's gate is alive.
            Owner::Select(gate) => gate != own.into() && unsafe { gate.as_ref() }.is_open(),
        })
    }

    /// Who waits for this queue alone, in order.
    pub(crate) fn waiters(&mut self) -> impl Iterator<Item = &Waiter> {
        self.owners().filter_map(|owner| match owner {
            Owner::Alone(waiter) => Some(waiter),
            Owner::Select(_) => None,
        })
    }
}
