//! What is known of one socket: whether a call might succeed, and who waits until it might.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Context;
use std::time::Instant;

use slab::Slab;

use super::rounds::Rounds;
use crate::atomics::lock;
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

/// Both directions of a socket, behind one lock since one event usually concerns both.
#[derive(Default)]
pub(super) struct Descriptor {
    rounds: [Rounds; 2],
    /// Once set, calls take the lock to look at the deadline.
    has_had_deadline: AtomicBool,
    waiting: Mutex<[Waiting; 2]>,
}

#[derive(Default)]
struct Waiting {
    deadline: Option<Instant>,
    waiters: Slab<Waiter>,
}

impl Descriptor {
    #[inline]
    pub fn rounds(&self, direction: Direction) -> &Rounds {
        &self.rounds[direction as usize]
    }

    /// The round in which a call may be tried at once, if that can be told without the lock.
    #[inline]
    pub fn clear_to_try(&self, direction: Direction) -> Option<u64> {
        self.rounds(direction).worth_trying().filter(|_| !self.has_had_deadline.load(Relaxed))
    }

    #[inline]
    pub fn with_both<T>(&self, f: impl FnOnce([Readiness<'_>; 2]) -> T) -> T {
        let ([read, write], [reads, writes]) = (&mut *lock(&self.waiting), &self.rounds);
        f([
            Readiness { rounds: reads, waiting: read },
            Readiness { rounds: writes, waiting: write },
        ])
    }

    #[inline]
    pub fn with<T>(&self, direction: Direction, f: impl FnOnce(Readiness<'_>) -> T) -> T {
        let waiting = &mut lock(&self.waiting)[direction as usize];
        f(Readiness { rounds: self.rounds(direction), waiting })
    }

    /// Sets a deadline, and hands over those who wait without knowing of it.
    pub fn set_deadline(
        &self,
        direction: Direction,
        deadline: Option<Instant>,
        ready: &mut Vec<Waiter>,
        total: &AtomicUsize,
    ) {
        self.has_had_deadline.store(true, Relaxed);
        self.with(direction, |mut readiness| {
            readiness.waiting.deadline = deadline;
            if !readiness.waiting.waiters.is_empty() {
                readiness.signal(false, ready, total);
            }
        });
    }
}

/// One direction of a socket, locked. Every change to its waiters also adjusts the poller's total.
pub(super) struct Readiness<'a> {
    pub rounds: &'a Rounds,
    waiting: &'a mut Waiting,
}

impl Readiness<'_> {
    /// Starts a round in which calls are worth trying, and hands over those who waited for it.
    #[inline]
    pub fn signal(&mut self, closes: bool, ready: &mut Vec<Waiter>, total: &AtomicUsize) {
        self.rounds.start(closes);
        if let count @ 1.. = self.waiting.waiters.len() {
            total.fetch_sub(count, SeqCst);
            ready.extend(self.waiting.waiters.drain());
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.deadline
    }

    /// Whether the ticket's holder is waiting with the waker of `cx`.
    #[inline]
    pub fn holds(&self, ticket: Option<Ticket>, cx: &Context<'_>) -> bool {
        let current = ticket.filter(|ticket| ticket.round == self.rounds.current());
        current.is_some_and(|ticket| self.waiting.waiters[ticket.place].will_wake(cx))
    }

    #[inline]
    pub fn enlist(&mut self, waiter: Waiter, total: &AtomicUsize) -> Ticket {
        total.fetch_add(1, SeqCst);
        Ticket { round: self.rounds.current(), place: self.waiting.waiters.insert(waiter) }
    }

    /// Returns the waiter, if it has not been woken, for the caller to drop outside the lock.
    #[must_use]
    #[inline]
    pub fn withdraw(&mut self, ticket: Ticket, total: &AtomicUsize) -> Option<Waiter> {
        (ticket.round == self.rounds.current()).then(|| {
            total.fetch_sub(1, SeqCst);
            self.waiting.waiters.remove(ticket.place)
        })
    }
}
