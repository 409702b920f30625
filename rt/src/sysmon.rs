//! The monitor thread: it ends time slices, takes Ps from stuck Ms, and covers for Ms too busy to
//! look at timers and sockets.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::atomics::lock;
use crate::machine::{Local, Thread};
use crate::park::Waiter;
use crate::processor::Proc;
use crate::runtime::Handle;
use crate::sched::Shared;
use crate::state::ProcState;
use crate::time::{NEVER, nanos};
use crate::trace::PreemptCause;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const TIME_SLICE: u64 = 10 * MILLISECOND;
/// How long a goroutine has to answer a preemption request before it may lose its P.
const ANSWER_TIME: u64 = MILLISECOND;
/// The pause between looks: short after a hand-off, since more tend to follow, and doubling from there.
const SHORTEST_PAUSE: u64 = 20 * MICROSECOND;
const LONGEST_PAUSE: u64 = 2 * MILLISECOND;
/// When an idle runtime is first, and then again, checked for deadlock.
const FIRST_IDLE_CHECK: u64 = 20 * MILLISECOND;
const IDLE_CHECKS: u64 = 250 * MILLISECOND;

/// A count, and since when it has not changed.
#[derive(Clone, Copy, Default)]
struct Unchanged {
    count: u64,
    since: u64,
}

impl Unchanged {
    fn age(&mut self, count: u64, now: u64) -> u64 {
        if count != self.count {
            *self = Self { count, since: now };
        }
        now - self.since
    }
}

#[derive(Clone, Copy, Default)]
struct Watch {
    slice: Unchanged,
    poll: Unchanged,
}

pub(crate) fn monitor(thread: &Thread) {
    let (shared, handle) = (&*thread.shared, Handle { shared: thread.shared.clone() });
    let (mut watches, mut ready, mut pause) = (Vec::new(), Vec::new(), LONGEST_PAUSE);
    while !shared.is_closed() {
        sleep_while_idle(&handle);
        let waited = shared.sysmon_alarm.wait_timeout_while(
            lock(&shared.pools),
            Duration::from_nanos(pause),
            |_| !shared.is_closed(),
        );
        drop(waited);
        shared.coarse_clock.advance();
        if shared.stopping.load(Relaxed) {
            pause = LONGEST_PAUSE;
            continue;
        }
        cover_for_busy_machines(thread, &mut ready);
        let now = nanos();
        watches.resize(shared.gomaxprocs(), Watch::default());
        let handed_off = shared
            .all_procs()
            .zip(&mut watches)
            .map(|(proc, watch)| check(shared, proc, watch, now));
        pause = if handed_off.filter(|&yes| yes).count() > 0 {
            SHORTEST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause + pause / 2)
        };
    }
    shared.sweep();
}

/// Sleeps for as long as every P is idle, waking only to look for a deadlock.
fn sleep_while_idle(handle: &Handle) {
    let (shared, mut timeout) = (&*handle.shared, FIRST_IDLE_CHECK);
    loop {
        let mut pools = lock(&shared.pools);
        if shared.is_closed() || shared.busy_procs() > 0 || shared.needs_a_searcher() {
            return;
        }
        pools.sysmon_asleep = true;
        let waited =
            shared.sysmon_alarm.wait_timeout_while(pools, Duration::from_nanos(timeout), |pools| {
                pools.sysmon_asleep && !shared.is_closed()
            });
        let (mut pools, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        pools.sysmon_asleep = false;
        drop(pools);
        if !waited.timed_out() {
            return;
        }
        if handle.idle_epoch().is_some() {
            crate::deadlock::on_idle(handle);
        }
        timeout = IDLE_CHECKS;
    }
}

fn cover_for_busy_machines(thread: &Thread, ready: &mut Vec<Waiter>) {
    let shared = &*thread.shared;
    // Otherwise a P that is stuck, or has more than its share, would keep them.
    shared.collect_intakes();
    shared.events.poll_neglected_sockets(ready);
    shared.take_due_timers(nanos().saturating_sub(MILLISECOND), ready);
    let mut local = thread.enter();
    local.inject(shared, ready);
    if shared.searchers.idle_procs() > 0 && shared.needs_a_searcher() {
        shared.wake_proc();
    }
}

/// Whether the P was taken from a system call.
fn check(shared: &Shared, proc: &Proc, watch: &mut Watch, now: u64) -> bool {
    let (progress, state) = (&proc.progress, proc.state.get());
    let (slice, poll) =
        (watch.slice.age(progress.slices.get(), now), watch.poll.age(progress.polls.get(), now));
    if slice >= TIME_SLICE && matches!(state, ProcState::Running | ProcState::Syscall) {
        shared.preempt(proc, PreemptCause::TimeSlice);
    }
    let has_work = !proc.queue.is_empty() || shared.global.shared_len() > 0;
    let others_can_take_it = shared.searchers.idle_procs() + shared.searchers.spinning() > 0;
    let starves =
        || has_work && !others_can_take_it && shared.can_start_machine(&lock(&shared.pools));
    match state {
        ProcState::Syscall => {
            let (calls, age) =
                (progress.syscalls.get(), now.saturating_sub(progress.syscall_began.load(Relaxed)));
            (age >= TIME_SLICE || (age >= SHORTEST_PAUSE && starves()))
                && shared.retake(proc, |local| local.in_syscall && progress.syscalls.get() == calls)
        }
        ProcState::Running => {
            if poll.min(slice) >= TIME_SLICE + ANSWER_TIME && starves() {
                shared.retake(proc, |local| {
                    local.goroutine.is_some() && progress.polls.get() == watch.poll.count
                });
            }
            false
        }
        _ => false,
    }
}

impl Shared {
    /// Asks the goroutine on `proc` to yield at its next safepoint.
    pub(crate) fn preempt(&self, proc: &Proc, cause: PreemptCause) {
        if let holder @ 1.. = proc.holder.load(Relaxed) {
            lock(&self.pools).machines[holder as usize].machine.set_preemption(Some(cause));
        }
    }

    /// Takes `proc` from its M and hands it on, if that M is outside the scheduler and is `still_stuck`.
    pub(crate) fn retake(&self, proc: &Proc, still_stuck: impl FnOnce(&Local) -> bool) -> bool {
        let claim = lock(&self.pools).machines[proc.holder.load(Relaxed) as usize].claim.clone();
        let retaken = claim.try_intrude(|local| {
            let holds_it = local.proc.as_ref().is_some_and(|held| held.public.id == proc.id);
            // The goroutine that has stopped the world keeps its P.
            if !holds_it || local.trace.stops_the_world() || !still_stuck(local) {
                return false;
            }
            if local.in_syscall {
                local.counters.syscall_handoffs += 1;
            } else if let Some(goroutine) = local.goroutine {
                local.counters.retakes += 1;
                local.machine.set_preemption(
                    local.machine.preemption().or(Some(PreemptCause::RuntimeRequest)),
                );
                local.trace_retaken(goroutine.id(), proc.id);
            }
            local.hand_off_proc(self);
            true
        });
        retaken == Some(true)
    }
}

impl Handle {
    /// `Some` while nothing runs and no timer, socket or blocking call could change that. Two equal
    /// values mean that no goroutine ran between them.
    pub(crate) fn idle_epoch(&self) -> Option<u64> {
        let shared = &*self.shared;
        let quiet = || {
            shared.busy_procs() == 0
                && shared.next_timer() == NEVER
                && !shared.events.has_socket_waiters()
        };
        (quiet() && shared.outlast_watch()).then_some(())?;
        shared.freeze(|locals| {
            let idle = quiet()
                && !shared.work_is_queued()
                && locals.iter().all(|local| local.goroutine.is_none());
            idle.then(|| shared.all_procs().map(|proc| proc.progress.polls.get()).sum())
        })
    }

    /// The threads that this runtime has started, those of its tracer aside.
    pub(crate) fn own_threads(&self) -> usize {
        lock(&self.shared.pools).threads + 1 + usize::from(self.shared.limits.reports)
    }
}
