//! Go's `findRunnable`: the order in which an M looks for a goroutine, and how it sleeps without one.

use std::sync::atomic::Ordering::Relaxed;

use super::Shared;
use super::local_queue::CAPACITY;
use crate::atomics::lock;
use crate::claim::Entered;
use crate::machine::{Local, Order};
use crate::park::Waiter;
use crate::task::Goroutine;
use crate::time::{NEVER, nanos};

/// The global queue goes first once in this many time slices, so that it cannot starve.
const GLOBAL_PERIOD: u32 = 61;

/// A goroutine to run.
pub(super) struct Found {
    pub goroutine: Goroutine,
    /// It came from runnext, and continues the time slice.
    pub inherits: bool,
}

/// An M's search for work. Only here, and around a poll, does an M step out of its claim.
pub(super) struct Search<'a> {
    pub shared: &'a Shared,
    pub local: Entered<'a, Local>,
    pub ready: Vec<Waiter>,
    pub batch: Vec<Goroutine>,
    /// Naps in a row, while other Ps were too brisk to rob.
    pub naps: u32,
}

impl Search<'_> {
    /// The next goroutine, with a P to run it on. `None` at shutdown.
    #[inline(always)]
    pub fn find(&mut self) -> Option<Found> {
        if !self.shared.stopping.load(Relaxed)
            && self.local.proc.as_mut().is_some_and(|proc| !proc.pacer.is_due(&proc.public.timers))
            && let Some(found) = self.take_local()
        {
            return Some(found);
        }
        self.find_slowly()
    }

    /// From the P's own queue, unless it is the global queue's turn.
    #[inline(always)]
    fn take_local(&mut self) -> Option<Found> {
        let slice_is_over = self.local.machine.preemption().is_some();
        let proc = self.local.proc.as_mut()?;
        if proc.global_turn == 0 {
            return None;
        }
        if let Some(goroutine) = proc.queue.take_next() {
            if !slice_is_over {
                return Some(Found { goroutine, inherits: true });
            }
            self.local.push_local(self.shared, goroutine);
        }
        Some(Found { goroutine: self.local.proc.as_ref()?.queue.pop()?, inherits: false })
    }

    #[inline(never)]
    fn find_slowly(&mut self) -> Option<Found> {
        self.local.trace_time_passes();
        loop {
            let Some(proc) = &mut self.local.proc else {
                self.wait_for_proc().then_some(())?;
                continue;
            };
            if self.shared.stopping.load(Relaxed) {
                self.go_idle();
                continue;
            }
            let timers = &proc.public.timers;
            if timers.earliest() != NEVER {
                timers.take_due(nanos(), &mut self.ready);
            }
            if self.inject() {
                continue;
            }
            if let Some(found) = self.take_queued().or_else(|| self.look_further()) {
                if self.stop_spinning(Shared::needs_a_searcher) {
                    self.shared.wake_proc();
                }
                self.naps = 0;
                return Some(found);
            }
        }
    }

    /// Wakes what timers and sockets gave. True if that cost the M its P, or the world is stopping.
    pub(super) fn inject(&mut self) -> bool {
        if self.ready.is_empty() {
            return false;
        }
        self.local.inject(self.shared, &mut self.ready);
        self.local.proc.is_none() || self.shared.stopping.load(Relaxed)
    }

    fn take_queued(&mut self) -> Option<Found> {
        let proc = self.local.proc.as_mut()?;
        if proc.global_turn == 0 {
            proc.global_turn = GLOBAL_PERIOD;
            self.local.trace_queue_lengths(self.shared);
            if let Some(found) = self.take_global(1) {
                return Some(found);
            }
        }
        self.take_local().or_else(|| self.take_global(CAPACITY / 2))
    }

    fn take_global(&mut self, most: usize) -> Option<Found> {
        let (global, own) = (&self.shared.global, self.local.proc.as_ref()?.intake.intake());
        if global.shared_len() + own.len() == 0 {
            return None;
        }
        global.take(own, self.shared.gomaxprocs(), most, &mut self.batch);
        self.keep_batch()
    }

    /// Queues all of `batch` but the first, which is to run now.
    pub(super) fn keep_batch(&mut self) -> Option<Found> {
        let mut batch = self.batch.drain(..);
        let goroutine = batch.next()?;
        if batch.len() > 0 {
            batch.for_each(|rest| self.local.push_local(self.shared, rest));
            // An M may have gone idle while these were in no queue.
            self.shared.fence_and_wake_proc();
        }
        Some(Found { goroutine, inherits: false })
    }

    /// Sockets, then other Ps. Without luck the M gives up its P. `None` means: start again.
    fn look_further(&mut self) -> Option<Found> {
        self.shared.events.poll_sockets(&mut self.ready);
        self.shared.collect_intakes();
        if !self.ready.is_empty() || self.shared.global.shared_len() > 0 {
            return None;
        }
        let searchers = &self.shared.searchers;
        // As in Go, at most half of the busy Ps spin.
        if !self.local.spinning
            && 2 * searchers.spinning() < self.shared.busy_procs()
            && self.shared.gomaxprocs() > 1
        {
            searchers.start_spinning();
            self.set_spinning(true);
        }
        match self.local.spinning.then(|| self.steal()) {
            Some(Stolen::Goroutine(found)) => return Some(found),
            Some(Stolen::LookAgain) => {}
            Some(Stolen::Nothing) | None => self.go_idle(),
        }
        None
    }

    fn set_spinning(&mut self, spinning: bool) {
        self.local.spinning = spinning;
        self.local.trace_spinning(spinning);
    }

    /// Whether this M was the last spinner, and `is_needed` says that there must be another.
    fn stop_spinning(&mut self, is_needed: fn(&Shared) -> bool) -> bool {
        self.local.spinning && {
            self.set_spinning(false);
            self.shared.searchers.stop_searching(true, || is_needed(self.shared))
        }
    }

    /// Gives up the P, and takes one back if work has come meanwhile.
    fn go_idle(&mut self) {
        let was_spinning = self.local.spinning;
        if was_spinning {
            self.set_spinning(false);
        }
        self.local.rest_proc(self.shared);
        let shared = self.shared;
        if shared.searchers.stop_searching(was_spinning, || shared.work_is_queued())
            && self.local.take_idle_proc(shared)
        {
            shared.searchers.start_spinning();
            self.set_spinning(true);
        }
    }

    /// Sleeps, watching timers and sockets if no other M does, until this M has a P. False at shutdown.
    fn wait_for_proc(&mut self) -> bool {
        let shared = self.shared;
        if self.stop_spinning(Shared::work_is_queued) {
            shared.wake_proc();
        }
        while !shared.is_closed() && shared.searchers.idle_procs() > 0 && self.watch_or_work() {
            if self.local.proc.is_some() {
                return true;
            }
        }
        if shared.is_closed() {
            return false;
        }
        let machine = self.local.machine.clone();
        lock(&shared.pools).idle_machines.push(machine.id);
        let order = self.local.outside(|| machine.receive());
        self.obey(order)
    }

    /// False if there is nothing for an M without a P to do but sleep.
    fn watch_or_work(&mut self) -> bool {
        let (shared, ready) = (self.shared, &mut self.ready);
        let unattended = || shared.searchers.spinning() == 0 && shared.work_is_queued();
        if !unattended() {
            self.local.watches += 1;
            let watched = shared.needs_a_watcher() && self.local.outside(|| shared.watch(ready));
            self.local.watches += 1;
            if !watched {
                return false;
            }
            if shared.next_timer() != NEVER {
                shared.take_due_timers(nanos(), ready);
            }
        }
        if !ready.is_empty() || unattended() {
            self.local.take_idle_proc(shared);
            self.inject();
        }
        true
    }

    /// False if the order is to exit.
    pub(super) fn obey(&mut self, order: Order) -> bool {
        let (proc, spinning) = match order {
            _ if self.shared.is_closed() => return false,
            Order::Work { proc, spinning } => (proc, spinning),
            Order::RunLocked { proc } => (proc, false),
            Order::Exit => return false,
        };
        self.local.fetch_proc(&mut lock(&self.shared.pools), proc);
        self.local.trace_time_passes();
        if spinning {
            self.set_spinning(true);
        }
        true
    }

    /// The first search of an M that may be spinning, which the fast path would not notice.
    pub(super) fn find_first(&mut self) -> Option<Found> {
        self.find_slowly()
    }
}

pub(super) enum Stolen {
    Goroutine(Found),
    /// Something turned up elsewhere, or may soon.
    LookAgain,
    Nothing,
}
