//! What is known of one socket: whether a call might succeed, and who waits until it might.
//!
//! The poller is edge-triggered, so an event must never be forgotten. Each one starts a new
//! round, and a call that would block clears readiness only if its round is still current.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Context;
use std::time::Instant;

use slab::Slab;

use crate::park::Waiter;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Read,
    Write,
}

/// A waiter's place, valid until the round ends.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    round: u64,
    place: usize,
}

/// One direction of a socket. Every change to `waiters` also adjusts the poller's total.
#[derive(Default)]
pub(super) struct Readiness {
    /// A call would block. False at first, so that a new socket is tried without waiting.
    pub exhausted: bool,
    /// The peer hung up or the socket failed: no further event will come.
    pub closed: bool,
    pub round: u64,
    pub deadline: Option<Instant>,
    waiters: Slab<Waiter>,
}

impl Readiness {
    /// Starts a round in which calls are worth trying, and hands over those who waited for it.
    pub fn signal(&mut self, ready: &mut Vec<Waiter>, total: &AtomicUsize) {
        self.exhausted = false;
        self.round += 1;
        if self.has_waiters() {
            total.fetch_sub(self.waiters.len(), SeqCst);
            ready.extend(self.waiters.drain());
        }
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether the ticket's holder is waiting with the waker of `cx`.
    pub fn holds(&self, ticket: Option<Ticket>, cx: &Context<'_>) -> bool {
        ticket.is_some_and(|t| t.round == self.round && self.waiters[t.place].will_wake(cx))
    }

    pub fn enlist(&mut self, waiter: Waiter, total: &AtomicUsize) -> Ticket {
        total.fetch_add(1, SeqCst);
        Ticket { round: self.round, place: self.waiters.insert(waiter) }
    }

    /// Returns the waiter, if it has not been woken, for the caller to drop outside the lock.
    #[must_use]
    pub fn withdraw(&mut self, ticket: Ticket, total: &AtomicUsize) -> Option<Waiter> {
        (ticket.round == self.round).then(|| {
            total.fetch_sub(1, SeqCst);
            self.waiters.remove(ticket.place)
        })
    }
}
