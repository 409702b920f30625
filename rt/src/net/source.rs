//! A socket known to the netpoller, and the one loop that retries a call until it need not block.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use mio::Token;

use super::poller::Netpoller;
use super::readiness::{Descriptor, Direction, Ticket};
use crate::park::{self, Site, WaitReason, Waiter};
use crate::time::Timer;

pub(super) struct Source<S: mio::event::Source> {
    pub socket: S,
    descriptor: Arc<Descriptor>,
    token: Token,
    poller: Arc<Netpoller>,
}

/// What one call keeps between polls.
#[derive(Default)]
pub(super) struct Wait {
    ticket: Option<Ticket>,
    timer: Option<(Instant, Timer)>,
}

/// A call's result, and whether it proves that the next call would block.
pub(super) struct Outcome<T> {
    pub value: T,
    pub exhausted: bool,
}

impl<T> From<T> for Outcome<T> {
    fn from(value: T) -> Self {
        Self { value, exhausted: false }
    }
}

impl<S: mio::event::Source> Source<S> {
    pub fn new(mut socket: S) -> io::Result<Self> {
        let poller = Netpoller::current()?;
        let (token, descriptor) = poller.register(&mut socket)?;
        Ok(Self { socket, descriptor, token, poller })
    }

    pub fn set_deadline(&self, direction: Direction, deadline: Option<Instant>) {
        let mut waiting = Vec::new();
        self.descriptor.set_deadline(direction, deadline, &mut waiting, &self.poller.waiters);
        waiting.into_iter().for_each(Waiter::wake);
    }

    /// Repeats `call` until it does not report [`io::ErrorKind::WouldBlock`].
    pub fn perform<T>(
        &self,
        direction: Direction,
        site: Site,
        mut call: impl FnMut(&S) -> io::Result<T>,
    ) -> impl Future<Output = io::Result<T>> {
        self.perform_draining(direction, site, move |socket| call(socket).map(Outcome::from))
    }

    /// As [`perform`](Self::perform), for a call that can tell when it has drained the socket.
    pub fn perform_draining<T>(
        &self,
        direction: Direction,
        site: Site,
        mut call: impl FnMut(&S) -> io::Result<Outcome<T>>,
    ) -> impl Future<Output = io::Result<T>> {
        let mut pending = PendingCall { source: self, direction, wait: Wait::default() };
        poll_fn(move |cx| pending.poll(cx, site, &mut call))
    }

    #[inline]
    pub fn poll_call<T>(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
        wait: &mut Wait,
        site: Site,
        mut call: impl FnMut(&S) -> io::Result<Outcome<T>>,
    ) -> Poll<io::Result<T>> {
        ready!(park::poll_preempt(cx, site));
        let rounds = self.descriptor.rounds(direction);
        loop {
            let round = match self.descriptor.clear_to_try(direction) {
                Some(round) => round,
                None => ready!(self.poll_ready(cx, direction, wait, site))?,
            };
            *wait = Wait::default();
            match call(&self.socket) {
                Ok(Outcome { value, exhausted }) => {
                    if exhausted {
                        rounds.drained(round);
                    }
                    return Poll::Ready(Ok(value));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => rounds.blocked(round),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }

    /// Waits until a call is worth trying, and returns the round in which it became so.
    fn poll_ready(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
        wait: &mut Wait,
        site: Site,
    ) -> Poll<io::Result<u64>> {
        let total = &self.poller.waiters;
        // Foreign wakers are cloned and dropped outside the lock.
        let mut waiter = None;
        let (round, deadline) = loop {
            let (settled, _replaced) = self.descriptor.with(direction, |mut readiness| {
                let (round, deadline) = (readiness.rounds.worth_trying(), readiness.deadline());
                if round.is_some() || readiness.holds(wait.ticket, cx) {
                    return (Some((round, deadline)), None);
                }
                let own = || Waiter::is_goroutine(cx).then(|| Waiter::new(cx));
                let Some(waiter) = waiter.take().or_else(own) else { return (None, None) };
                let earlier = wait.ticket.replace(readiness.enlist(waiter, total));
                (
                    Some((None, deadline)),
                    earlier.and_then(|ticket| readiness.withdraw(ticket, total)),
                )
            });
            match settled {
                Some(settled) => break settled,
                None => waiter = Some(Waiter::new(cx)),
            }
        };

        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Poll::Ready(Err(self.give_up(direction, wait, io::ErrorKind::TimedOut.into())));
        }
        if let Some(round) = round {
            return Poll::Ready(Ok(round));
        }
        // Read after enlisting: a shutdown that this misses will find the waiter.
        if self.poller.is_shut_down() {
            let error = io::Error::other("the runtime that made this socket has shut down");
            return Poll::Ready(Err(self.give_up(direction, wait, error)));
        }
        if wait.timer.as_ref().map(|(at, _)| *at) != deadline {
            wait.timer = deadline.map(|at| (at, Timer::at(at)));
        }
        if wait.timer.as_mut().is_some_and(|(_, timer)| timer.poll(cx).is_ready()) {
            return Poll::Ready(Err(self.give_up(direction, wait, io::ErrorKind::TimedOut.into())));
        }
        park::waiting(WaitReason::Network, site, 0);
        Poll::Pending
    }

    #[cold]
    fn give_up(&self, direction: Direction, wait: &mut Wait, error: io::Error) -> io::Error {
        self.withdraw(direction, wait);
        error
    }

    fn withdraw(&self, direction: Direction, wait: &mut Wait) {
        if let Some(ticket) = std::mem::take(wait).ticket {
            let total = &self.poller.waiters;
            drop(
                self.descriptor.with(direction, |mut readiness| readiness.withdraw(ticket, total)),
            );
        }
    }
}

impl<S: mio::event::Source> Drop for Source<S> {
    fn drop(&mut self) {
        self.poller.deregister(&mut self.socket, self.token);
    }
}

/// A call that stops waiting when its future is dropped.
struct PendingCall<'a, S: mio::event::Source> {
    source: &'a Source<S>,
    direction: Direction,
    wait: Wait,
}

impl<S: mio::event::Source> PendingCall<'_, S> {
    #[inline]
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        site: Site,
        call: impl FnMut(&S) -> io::Result<Outcome<T>>,
    ) -> Poll<io::Result<T>> {
        self.source.poll_call(cx, self.direction, &mut self.wait, site, call)
    }
}

impl<S: mio::event::Source> Drop for PendingCall<'_, S> {
    fn drop(&mut self) {
        self.source.withdraw(self.direction, &mut self.wait);
    }
}

/// Gives a socket type, whose `source` field is a [`Source`], what all sockets have.
macro_rules! socket_basics {
    ($socket:ty) => {
        impl $socket {
            /// Makes reads and accepts, waiting or to come, fail with
            /// [`TimedOut`](std::io::ErrorKind::TimedOut) from `deadline` on. `None` lifts it.
            pub fn set_read_deadline(&self, deadline: Option<std::time::Instant>) {
                self.source.set_deadline(Direction::Read, deadline);
            }

            /// As [`set_read_deadline`](Self::set_read_deadline), for writes.
            pub fn set_write_deadline(&self, deadline: Option<std::time::Instant>) {
                self.source.set_deadline(Direction::Write, deadline);
            }

            /// Sets both deadlines.
            pub fn set_deadline(&self, deadline: Option<std::time::Instant>) {
                self.set_read_deadline(deadline);
                self.set_write_deadline(deadline);
            }
        }

        impl std::os::fd::AsFd for $socket {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.source.socket.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $socket {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.source.socket.as_raw_fd()
            }
        }

        impl std::fmt::Debug for $socket {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.source.socket.fmt(f)
            }
        }
    };
}
pub(super) use socket_basics;
