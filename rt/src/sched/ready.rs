//! Making goroutines runnable, and choosing their queue.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::Shared;
use super::local_queue::CAPACITY;
use crate::atomics::fence_after_swap;
use crate::claim::Entered;
use crate::machine::Local;
use crate::park::Waiter;
use crate::processor::Processor;
use crate::state::GoState;
use crate::task::signal::Woke;
use crate::task::{GoId, Goroutine, contain};
use crate::trace::{Queue, StackId};

const ID_BLOCK: u64 = 16;

impl Local {
    /// The P whose queue this M may use. One whose M is in a system call would only delay work.
    #[inline(always)]
    fn own_proc(&self) -> Option<&Processor> {
        self.proc.as_deref().filter(|_| !self.in_syscall)
    }

    /// Gives a new goroutine its id and queues it. False after shutdown.
    #[inline]
    pub fn launch(
        &mut self,
        shared: &Shared,
        goroutine: Goroutine,
        stack: Option<StackId>,
    ) -> bool {
        if self.ids.is_empty() {
            // Ids in strict order read better, and cost little until spawning is frequent.
            let count = (self.counters.goroutines_started / ID_BLOCK).clamp(1, ID_BLOCK * ID_BLOCK);
            let first = shared.next_id.fetch_add(count, Relaxed);
            self.ids = first..first + count;
        }
        goroutine.set_id(GoId(self.ids.start));
        self.ids.start += 1;
        if shared.is_closed() {
            return false;
        }
        if self.proc.is_none() {
            self.regain_proc(shared);
        }
        self.counters.goroutines_started += 1;
        self.trace_create(goroutine, stack);
        goroutine.state.change(GoState::Idle, GoState::Runnable);
        self.push_next(shared, goroutine, false);
        true
    }

    /// Wakes a goroutine into runnext, giving up a reference to it if `release` is set.
    #[inline(always)]
    pub fn wake(
        &mut self,
        shared: &Shared,
        goroutine: Goroutine,
        release: bool,
        stack: Option<StackId>,
    ) {
        // The wake's own read-modify-write then stands between showing work and looking for idle Ps.
        self.own_proc().inspect(|proc| proc.queue.announce(true));
        if self.unblock(shared, goroutine, release, stack) {
            self.push_next(shared, goroutine, true);
        }
        self.own_proc().inspect(|proc| proc.queue.announce(false));
    }

    /// Whether the goroutine was parked, and is now runnable and the caller's to queue.
    #[inline(always)]
    fn unblock(
        &mut self,
        shared: &Shared,
        goroutine: Goroutine,
        release: bool,
        stack: Option<StackId>,
    ) -> bool {
        if shared.is_closed() {
            if release {
                goroutine.release();
            }
            return false;
        }
        match goroutine.signal.wake(release) {
            Woke::Parked => {
                if release {
                    goroutine.leave_spare();
                }
                self.trace_unblock(goroutine, stack);
                goroutine.state.change(GoState::Waiting, GoState::Runnable);
                return true;
            }
            Woke::LastReference => goroutine.free(),
            Woke::Nothing => {}
        }
        false
    }

    /// `announced` says that the queue was shown as filling before the last read-modify-write.
    #[inline(always)]
    fn push_next(&mut self, shared: &Shared, goroutine: Goroutine, announced: bool) {
        let Some(proc) = self.own_proc() else {
            self.push_global(shared, &[goroutine]);
            return shared.fence_and_wake_proc();
        };
        // An M that goes idle while the displaced goroutine is in neither place sees the new one.
        let displaced = proc.queue.replace_next(goroutine);
        if announced || displaced.is_some() {
            fence_after_swap();
        } else {
            fence(SeqCst);
        }
        if let Some(displaced) = displaced
            && !proc.queue.push(displaced)
        {
            self.overflow(shared, displaced);
        }
        shared.wake_proc();
    }

    /// Puts the goroutine that has just stopped at the back of the global queue.
    #[inline(always)]
    pub fn yield_to_global(&mut self, shared: &Shared, goroutine: Goroutine) {
        self.trace_placed(goroutine.id(), Queue::Global);
        match &mut self.proc {
            Some(proc) => shared.global.push_through(&mut proc.intake, goroutine),
            None => shared.global.push(None, &[goroutine]),
        }
        // With one P, which this M holds, there is nobody to wake.
        if self.proc.is_none() || shared.gomaxprocs() > 1 {
            shared.fence_and_wake_proc();
        }
    }

    /// Appends to the P's ring, or to the global queue for lack of a P. Wakes nobody for the ring.
    #[inline(always)]
    pub fn push_local(&mut self, shared: &Shared, goroutine: Goroutine) {
        let id = goroutine.id();
        match self.own_proc() {
            Some(proc) if proc.queue.push(goroutine) => self.trace_placed(id, Queue::Local),
            _ => self.overflow(shared, goroutine),
        }
    }

    /// Moves half the ring, and `goroutine` after it, to the global queue.
    #[cold]
    fn overflow(&mut self, shared: &Shared, goroutine: Goroutine) {
        let mut batch = Vec::with_capacity(CAPACITY / 2 + 1);
        if let Some(proc) = self.own_proc() {
            batch.extend(std::iter::from_fn(|| proc.queue.pop()).take(CAPACITY / 2));
            self.counters.overflows += 1;
        }
        batch.push(goroutine);
        self.push_global(shared, &batch);
        self.trace_queue_lengths(shared);
        shared.fence_and_wake_proc();
    }

    /// The caller sees to waking an M.
    #[inline]
    pub fn push_global(&mut self, shared: &Shared, goroutines: &[Goroutine]) {
        goroutines.iter().for_each(|goroutine| self.trace_placed(goroutine.id(), Queue::Global));
        shared.global.push(self.proc.as_ref().map(|proc| &***proc.intake.intake()), goroutines);
    }
}

impl Entered<'_, Local> {
    /// Wakes a batch from timers or sockets, in order. The M may lose its P while foreign wakers run.
    pub fn inject(&mut self, shared: &Shared, waiters: &mut Vec<Waiter>) {
        let (mut foreign, mut for_global) = (Vec::new(), Vec::new());
        for waiter in waiters.drain(..) {
            match waiter.into_goroutine(|goroutine| goroutine.belongs_to(shared)) {
                Ok(goroutine) if !self.unblock(shared, goroutine, true, None) => {}
                Ok(goroutine) if self.own_proc().is_some() => self.push_local(shared, goroutine),
                Ok(goroutine) => for_global.push(goroutine),
                Err(waiter) => foreign.push(waiter),
            }
        }
        if !for_global.is_empty() {
            self.push_global(shared, &for_global);
            shared.fence_and_wake_proc();
        } else if self.own_proc().is_some_and(|proc| proc.queue.len() > 1) {
            shared.fence_and_wake_proc();
        }
        if !foreign.is_empty() {
            self.outside(|| foreign.into_iter().for_each(|waiter| contain(|| waiter.wake())));
        }
    }
}
