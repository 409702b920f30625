//! The first-in, first-out list of waits that every channel and lock keeps.
//!
//! A [`Record`] lives inside its waiting future, so waiting allocates nothing. The queue knows
//! nothing of what is waited for: that travels in each record's parcel.

use std::marker::PhantomPinned;
use std::ptr::NonNull;

use super::model::Ordering::{Acquire, Relaxed, Release};
use super::model::{AtomicBool, AtomicU8, UnsafeCell};
use super::scheduler::{Site, Waiter};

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
#[derive(Debug, Default)]
pub struct Gate {
    /// Relaxed: it only picks a winner. The parcel is published by the record's phase.
    shut: AtomicBool,
}

impl Gate {
    /// Call only while no queued record refers to the gate.
    #[inline]
    pub(crate) fn reopen(&self) {
        self.shut.store(false, Relaxed);
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !self.shut.load(Relaxed)
    }

    #[inline]
    fn shut(&self) -> bool {
        !self.shut.swap(true, Relaxed)
    }
}

type Link<P> = Option<NonNull<Record<P>>>;

pub(super) struct Record<P> {
    phase: AtomicU8,
    body: UnsafeCell<Body<P>>,
    /// Queues point at it.
    _pinned: PhantomPinned,
}

pub(super) struct Body<P> {
    previous: Link<P>,
    next: Link<P>,
    gate: Option<NonNull<Gate>>,
    pub(super) waiter: Option<Waiter>,
    pub(super) parcel: P,
}

// SAFETY: the phase gives the body to one thread at a time, and the links are only followed under
// the queue's lock.
unsafe impl<P: Send> Send for Record<P> {}
// SAFETY: as above.
unsafe impl<P: Send> Sync for Record<P> {}

impl<P> Record<P> {
    #[inline]
    pub(super) fn new(parcel: P) -> Self {
        let body = Body { previous: None, next: None, gate: None, waiter: None, parcel };
        Self {
            phase: AtomicU8::new(Phase::Idle as u8),
            body: UnsafeCell::new(body),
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
    /// The [`Phase`] must give the caller the record, and no other borrow of the body may be alive.
    #[inline]
    #[expect(clippy::mut_from_ref)]
    pub(super) unsafe fn body(&self) -> &mut Body<P> {
        // SAFETY: the caller's promise.
        self.body.with_mut(|body| unsafe { &mut *body })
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
/// unlinked. So `&mut Queue`, which takes the lock, gives the right to all their bodies.
pub(crate) struct Queue<P> {
    front: Link<P>,
    back: Link<P>,
}

// SAFETY: it only lends out parcels, and records are `Send + Sync` when those are `Send`.
unsafe impl<P: Send> Send for Queue<P> {}

/// # Safety
///
/// The record is linked into a queue that the caller holds, and no other borrow of its body is alive.
#[inline]
unsafe fn body<'a, P>(record: NonNull<Record<P>>) -> &'a mut Body<P> {
    // SAFETY: the queue's invariant.
    unsafe { record.as_ref().body() }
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
    /// The record is `Idle` and has a waiter. It and the gate must stay in place until it is no
    /// longer `Queued`.
    #[inline]
    pub(super) unsafe fn link(&mut self, record: &Record<P>, end: End, gate: Option<&Gate>) {
        let link = Some(NonNull::from(record));
        let (previous, next) = match end {
            End::Back => (self.back, None),
            End::Front => (None, self.front),
        };
        // SAFETY: an idle record is its caller's, and the neighbours are ours.
        unsafe {
            let body = record.body();
            (body.previous, body.next, body.gate) = (previous, next, gate.map(NonNull::from));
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
    pub(super) unsafe fn unlink(&mut self, record: NonNull<Record<P>>) {
        // SAFETY: it and its neighbours are ours.
        unsafe {
            let Body { previous, next, .. } = *body(record);
            self.point(previous, next, next, previous);
        }
    }

    /// Makes `after` follow `left`, and `before` precede `right`, where `None` is the queue's end.
    #[inline]
    unsafe fn point(&mut self, left: Link<P>, after: Link<P>, right: Link<P>, before: Link<P>) {
        // SAFETY: the callers pass linked records.
        unsafe {
            *left.map_or(&mut self.front, |left| &mut body(left).next) = after;
            *right.map_or(&mut self.back, |right| &mut body(right).previous) = before;
        }
    }

    /// Serves the first wait that is not void: lets `fill` use its parcel, and has it woken.
    #[inline]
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
                self.unlink(record);
                let body = body(record);
                let live = body.gate.is_none_or(|gate| gate.as_ref().shut());
                let phase = &(*record.as_ptr()).phase;
                if live {
                    let result = fill(&mut body.parcel);
                    wakes.push(body.waiter.take());
                    phase.store(Phase::Served as u8, Release);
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

    fn bodies(&mut self) -> impl Iterator<Item = &Body<P>> {
        // SAFETY: all are linked, and stay so while we are borrowed.
        let body = |link: Link<P>| link.map(|record| unsafe { &*body(record) });
        std::iter::successors(body(self.front), move |previous| body(previous.next))
    }

    /// The parcel of the wait that has the next turn.
    #[inline]
    pub(crate) fn first(&mut self) -> Option<&P> {
        self.bodies().next().map(|body| &body.parcel)
    }

    /// Whether a wait could be served that is not one of the `select!` behind `own`.
    #[inline]
    pub(crate) fn has_peer(&mut self, own: &Gate) -> bool {
        // SAFETY: a linked record's gate is alive.
        let mut gates = self.bodies().map(|body| body.gate.map(|gate| unsafe { gate.as_ref() }));
        gates.any(|gate| gate.is_none_or(|gate| !std::ptr::eq(gate, own) && gate.is_open()))
    }

    /// Who waits, in order.
    pub(crate) fn waiters(&mut self) -> impl Iterator<Item = &Waiter> {
        self.bodies().filter_map(|body| body.waiter.as_ref())
    }
}

/// Wakes that are owed once a lock is released, since a waker may run any code.
#[derive(Default)]
#[must_use = "served waits sleep for ever unless they are woken"]
pub(crate) struct Wakes {
    first: Option<Waiter>,
    #[expect(clippy::box_collection, reason = "keeps the usual single wake to three words")]
    rest: Option<Box<Vec<Waiter>>>,
}

impl Wakes {
    #[inline]
    fn push(&mut self, waiter: Option<Waiter>) {
        match self.first {
            None => self.first = waiter,
            Some(_) => self.push_more(waiter),
        }
    }

    #[cold]
    fn push_more(&mut self, waiter: Option<Waiter>) {
        self.rest.get_or_insert_default().extend(waiter);
    }

    /// `site` is the call that caused the wakes; a destructor has none.
    #[inline]
    pub(crate) fn deliver(self, site: Option<Site>) {
        let Some(first) = self.first else { return };
        wake(first, site);
        if let Some(rest) = self.rest {
            wake_all(*rest, site);
        }
    }
}

#[inline]
fn wake(waiter: Waiter, site: Option<Site>) {
    match site {
        Some(site) => waiter.wake_at(site),
        None => waiter.wake(),
    }
}

#[inline(never)]
fn wake_all(waiters: Vec<Waiter>, site: Option<Site>) {
    waiters.into_iter().for_each(|waiter| wake(waiter, site));
}
