//! Waiting for timers and sockets. One idle M at a time does it, for the whole runtime.

use std::any::Any;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::Shared;
use crate::atomics::lock;
use crate::park::Waiter;
use crate::runtime::Handle;
use crate::time::{NEVER, nanos};

/// The source of I/O readiness.
pub(crate) trait Poller: Any + Send + Sync {
    /// Adds the waiters of ready sockets to `ready`. Only one thread at a time passes a timeout
    /// other than zero. With zero it must not block, and may find nothing if another thread is polling.
    fn poll(&self, timeout: Option<Duration>, ready: &mut Vec<Waiter>);

    /// Ends the blocking poll, or the next one if there is none.
    fn interrupt(&self);

    fn has_waiters(&self) -> bool;

    /// The runtime has ended: hands over every waiter.
    fn shut_down(&self, ready: &mut Vec<Waiter>);
}

const NOBODY: u64 = 0;

#[derive(Default)]
pub(crate) struct Events {
    network: OnceLock<Arc<dyn Poller>>,
    /// When the watching M will wake by itself, or `NOBODY`.
    watched_until: AtomicU64,
    /// Whether anyone has collected sockets since sysmon last asked.
    was_polled: AtomicBool,
    /// Stands in for the poller until there is one.
    interrupted: Mutex<bool>,
    alarm: Condvar,
}

impl Events {
    pub fn is_watched(&self) -> bool {
        self.watched_until.load(Relaxed) != NOBODY
    }

    pub fn has_socket_waiters(&self) -> bool {
        self.network.get().is_some_and(|network| network.has_waiters())
    }

    /// Collects ready sockets without blocking, unless an M is watching them anyway.
    pub fn poll_sockets(&self, ready: &mut Vec<Waiter>) {
        if let Some(network) =
            self.network.get().filter(|network| !self.is_watched() && network.has_waiters())
        {
            self.was_polled.store(true, Relaxed);
            network.poll(Some(Duration::ZERO), ready);
        }
    }

    /// As [`poll_sockets`](Self::poll_sockets), unless an M has polled since the last call. With every
    /// core busy the caller may lose its own for milliseconds, and the sockets that it holds would wait.
    pub fn poll_neglected_sockets(&self, ready: &mut Vec<Waiter>) {
        const MOST_POLLS: usize = 8;
        if !self.was_polled.load(Relaxed) {
            for _ in 0..MOST_POLLS {
                let before = ready.len();
                self.poll_sockets(ready);
                if ready.len() == before {
                    break;
                }
            }
        }
        self.was_polled.store(false, Relaxed);
    }

    pub fn interrupt(&self) {
        match self.network.get() {
            Some(network) => network.interrupt(),
            None => self.ring_alarm(),
        }
    }

    fn ring_alarm(&self) {
        *lock(&self.interrupted) = true;
        self.alarm.notify_one();
    }

    pub fn shut_down(&self, ready: &mut Vec<Waiter>) {
        if let Some(network) = self.network.get() {
            network.shut_down(ready);
        }
    }

    fn block(&self, timeout: Option<Duration>, ready: &mut Vec<Waiter>) {
        if let Some(network) = self.network.get() {
            return network.poll(timeout, ready);
        }
        let (timeout, quiet) =
            (timeout.unwrap_or(Duration::MAX), |interrupted: &mut bool| !*interrupted);
        let woken = self.alarm.wait_timeout_while(lock(&self.interrupted), timeout, quiet);
        *woken.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

impl Shared {
    pub fn next_timer(&self) -> u64 {
        self.all_procs().map(|proc| proc.timers.earliest()).min().unwrap_or(NEVER)
    }

    pub fn take_due_timers(&self, now: u64, ready: &mut Vec<Waiter>) {
        self.all_procs().for_each(|proc| proc.timers.take_due(now, ready));
    }

    /// Whether there are timers or sockets, and no M is waiting for them.
    pub fn needs_a_watcher(&self) -> bool {
        !self.events.is_watched()
            && (self.events.network.get().is_some() || self.next_timer() != NEVER)
    }

    pub fn needs_a_searcher(&self) -> bool {
        self.work_is_queued() || self.needs_a_watcher()
    }

    /// Blocks until a timer is due, a socket is ready or someone interrupts. False if another M is doing so.
    pub fn watch(&self, ready: &mut Vec<Waiter>) -> bool {
        let until = &self.events.watched_until;
        if until.compare_exchange(NOBODY, NEVER, SeqCst, Relaxed).is_err() {
            return false;
        }
        // Pairs with `timer_added`: we see the new timer, or its owner sees us and interrupts.
        fence(SeqCst);
        let next = self.next_timer();
        until.store(next.max(1), Relaxed);
        if !self.is_closed() {
            self.events.block(
                (next != NEVER).then(|| Duration::from_nanos(next.saturating_sub(nanos()))),
                ready,
            );
        }
        until.store(NOBODY, SeqCst);
        fence(SeqCst);
        true
    }

    /// Sees the present watch out, and tells whether it ended in good time. A watcher may hold waiters
    /// that their sockets no longer count; once its watch is over, it has woken them.
    pub fn outlast_watch(&self) -> bool {
        if self.events.network.get().is_none() {
            return true;
        }
        let watches =
            || self.freeze(|locals| locals.iter().map(|local| local.watches).collect::<Vec<_>>());
        let before = watches();
        self.events.interrupt();
        (0..50).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            before.iter().zip(watches()).all(|(&before, now)| before % 2 == 0 || before != now)
        })
    }

    /// A P has a new earliest timer. Without a watcher, an M that `holds_proc` will see to it itself.
    pub fn timer_added(&self, when: u64, holds_proc: bool) {
        fence(SeqCst);
        match self.events.watched_until.load(Relaxed) {
            NOBODY if holds_proc => {}
            NOBODY => self.as_outsider(|_| self.wake_proc()),
            until if when < until => self.events.interrupt(),
            _ => {}
        }
    }
}

impl Handle {
    /// The runtime's poller, made on first use.
    pub(crate) fn poller<T: Poller>(
        &self,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Arc<T>> {
        let (shared, events) = (&self.shared, &self.shared.events);
        if events.network.get().is_none() && events.network.set(Arc::new(make()?)).is_ok() {
            events.ring_alarm();
            shared.as_outsider(|_| shared.fence_and_wake_proc());
        }
        if shared.is_closed() {
            return Err(io::Error::other("the runtime has shut down"));
        }
        let network: Arc<dyn Any + Send + Sync> = events.network.get().expect("just set").clone();
        Ok(network.downcast().expect("a runtime has one kind of poller"))
    }
}
