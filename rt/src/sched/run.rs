//! An M's main loop: start a goroutine, poll it, and put it where it belongs afterwards.

use std::sync::atomic::Ordering::Relaxed;

use super::Shared;
use super::find_work::{Found, Search};
use crate::atomics::lock;
use crate::machine::{Local, Order, Thread, Yield};
use crate::park::WaitReason;
use crate::state::GoState;
use crate::task::{Declared, Goroutine};
use crate::trace::{Boundary, PreemptCause, StackId};

impl Thread {
    /// Runs goroutines until shutdown, or until one that is locked to this thread ends.
    pub(super) fn work(&self, first: Order) {
        self.boundary.set(Boundary::here());
        let shared = &*self.shared;
        let mut search =
            Search { shared, local: self.enter(), ready: Vec::new(), batch: Vec::new(), naps: 0 };
        let mut next = if search.obey(first) { search.find_first() } else { None };
        while let Some(Found { goroutine, inherits }) = next {
            let locked_to = goroutine.locked_to.load(Relaxed);
            if locked_to != 0 && locked_to != self.machine.id {
                search.local.lend_proc(shared, locked_to);
                next = search.find();
                continue;
            }
            if !inherits {
                self.begin_slice(&mut search.local);
            }
            search.local.start(shared, goroutine);
            self.set_goroutine(Some(goroutine));
            // SAFETY: the goroutine came from a queue, which gives it to one M, and is not done.
            let done = search.local.outside(|| unsafe { goroutine.run() });
            self.set_goroutine(None);
            let done = done || (shared.is_closed() && drop_at_shutdown(&mut search, goroutine));
            self.finish(&mut search.local, goroutine, done);
            next = if search.local.locked.is_none() {
                search.find()
            } else {
                search.wait_for_locked(done)
            };
        }
        search.local.outside(|| drop(search.ready));
    }

    #[inline(always)]
    fn begin_slice(&self, local: &mut Local) {
        if let Some(proc) = &mut local.proc {
            proc.public.progress.slices.bump();
            proc.global_turn = proc.global_turn.saturating_sub(1);
        }
        self.machine.set_preemption(None);
        self.refusals.set(0);
    }

    #[inline(always)]
    fn finish(&self, local: &mut Local, goroutine: Goroutine, done: bool) {
        let shared = &*self.shared;
        let (yielded, foreign_stack) = (self.yielded.take(), self.foreign_stack.take());
        if local.in_syscall {
            if !done {
                return local.requeue_after_syscall(shared, goroutine);
            }
            local.resume_without_proc(goroutine);
        }
        if done {
            local.destroy(goroutine);
        } else if let Some((how, stack)) = yielded {
            local.requeue(shared, goroutine, how, stack);
        } else {
            local.block(shared, goroutine, foreign_stack);
        }
        local.goroutine = None;
        if local.proc.is_none() {
            local.trace_spare_stop();
        }
    }
}

/// The sweep at shutdown leaves a goroutine that is being polled to its M. Always true.
#[cold]
fn drop_at_shutdown(search: &mut Search<'_>, goroutine: Goroutine) -> bool {
    goroutine.signal.abort();
    // SAFETY: this M is still the one that runs it, and it is not done.
    search.local.outside(|| unsafe { goroutine.run() })
}

impl Search<'_> {
    /// Gives the P away, and sleeps until this M's one goroutine is to run. `None` ends the thread.
    #[cold]
    fn wait_for_locked(&mut self, done: bool) -> Option<Found> {
        lock(&self.shared.pools).idle_locked += 1;
        match self.local.proc {
            Some(_) => self.local.hand_off_proc(self.shared),
            None => self.shared.fence_and_wake_proc(),
        }
        // As in Go, a thread whose goroutine ends while locked is not reused: its state may be anything.
        if done {
            lock(&self.shared.pools).idle_locked -= 1;
            self.local.locked = None;
            return None;
        }
        let (goroutine, machine) = (self.local.locked?, self.local.machine.clone());
        let order = self.local.outside(|| machine.receive());
        lock(&self.shared.pools).idle_locked -= 1;
        if self.obey(order) {
            return Some(Found { goroutine, inherits: false });
        }
        self.local.locked = None;
        // SAFETY: no other M runs a locked goroutine, and the sweep passes it over.
        self.local.outside(|| unsafe { goroutine.cancel(goroutine.state.get()) });
        None
    }
}

impl Local {
    /// Passes the P to the M that a runnable goroutine is locked to.
    #[cold]
    fn lend_proc(&mut self, shared: &Shared, to: u32) {
        let (pools, proc) = self.drop_proc(shared);
        drop(pools);
        let machine = lock(&shared.pools).machines[to as usize].machine.clone();
        machine.send(Order::RunLocked { proc });
    }

    #[inline(always)]
    fn start(&mut self, shared: &Shared, goroutine: Goroutine) {
        if let Some(proc) = &self.proc {
            proc.public.progress.polls.bump();
        }
        self.trace_start(shared, goroutine);
        goroutine.state.change(GoState::Runnable, GoState::Running);
        goroutine.forget_waits();
        self.goroutine = Some(goroutine);
    }

    #[inline(always)]
    fn destroy(&mut self, goroutine: Goroutine) {
        self.trace_destroy(goroutine);
        goroutine.state.change(GoState::Running, GoState::Dead);
        self.counters.goroutines_ended += 1;
        goroutine.release_dead();
    }

    #[inline(always)]
    fn requeue(
        &mut self,
        shared: &Shared,
        goroutine: Goroutine,
        how: Yield,
        stack: Option<StackId>,
    ) {
        let cause = (how == Yield::Preempted)
            .then(|| self.machine.preemption().unwrap_or(PreemptCause::TimeSlice));
        self.counters.preemptions += u64::from(cause.is_some());
        self.trace_stop(cause, stack);
        goroutine.state.change(GoState::Running, GoState::Runnable);
        if how == Yield::Local {
            return self.push_local(shared, goroutine);
        }
        self.yield_to_global(shared, goroutine);
    }

    #[inline(always)]
    fn block(&mut self, shared: &Shared, goroutine: Goroutine, foreign_stack: Option<StackId>) {
        if goroutine.waits() == 0 {
            let seen = goroutine.signal.load();
            if seen.is_notified() {
                // Another executor's way to yield: wake yourself, and return `Pending`.
                return self.requeue(shared, goroutine, Yield::Local, foreign_stack);
            }
            let reason = if goroutine.wakers(seen) == 0 {
                WaitReason::Forever
            } else {
                WaitReason::External
            };
            goroutine.describe_wait(Declared {
                reason,
                site: None,
                object: 0,
                stack: foreign_stack,
            });
        }
        goroutine.parked_at.store(shared.coarse_clock.get(), Relaxed);
        // The block is recorded before anyone can wake the goroutine and record that.
        self.trace_block(goroutine);
        goroutine.state.change(GoState::Running, GoState::Waiting);
        if !goroutine.park() {
            self.trace_unblock(goroutine, None);
            goroutine.state.change(GoState::Waiting, GoState::Runnable);
            self.push_local(shared, goroutine);
        }
    }
}
