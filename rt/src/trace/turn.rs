//! The scheduler's part in turning a generation over: handing in buffers, and saying who is where.

use std::sync::atomic::Ordering::Relaxed;

use gmpscope_tracer::{Epoch, GoStatus, GoroutineStatus, Scheduler, Turn, stacks};

use super::events::wait_stack;
use crate::atomics::lock;
use crate::machine::{Local, OUTSIDERS};
use crate::runtime::Handle;
use crate::sched::Shared;
use crate::state::{GoState, ProcState};
use crate::time::nanos;

/// Generations can be much shorter than this, and proofs scan every goroutine.
const NANOS_BETWEEN_PROOFS: u64 = 900_000_000;

impl Scheduler for Shared {
    fn turn(&self, turn: &mut Turn<'_>) {
        let (tracing, now) = (&self.tracing, nanos());
        if tracing.is_on()
            && (turn.is_last_for_someone()
                || now - tracing.last_proofs.load(Relaxed) >= NANOS_BETWEEN_PROOFS)
        {
            tracing.last_proofs.store(now, Relaxed);
            crate::deadlock::on_generation(&Handle { shared: self.arc() });
        }
        self.freeze(|locals| {
            let mut pools = lock(&self.pools);
            // A reader takes the last event for the end, so mark the time even if all is idle.
            locals[OUTSIDERS as usize].write_running(|_| {});
            locals.iter_mut().for_each(|local| local.end_generation(turn));
            pools
                .resting
                .iter_mut()
                .flatten()
                .for_each(|proc| turn.collect(&mut proc.trace.buffer));

            turn.begin(locals.iter_mut().map(|local| &mut local.trace.stream));
            tracing.epoch.store(turn.next().map_or(0, Epoch::get), Relaxed);
            locals.iter_mut().for_each(|local| local.begin_generation(self, turn));
            let alive = pools
                .resting
                .iter_mut()
                .flatten()
                .filter(|proc| proc.public.state.get() != ProcState::Dead);
            alive.for_each(|proc| turn.idle_proc(&mut proc.trace.mark));
        });
    }

    fn census(&self, epoch: Epoch) -> Vec<GoroutineStatus> {
        let statuses = self.pool.cells().filter_map(|goroutine| {
            // All is read before the claim, which fails if the goroutine has moved in this epoch.
            let (status, stack) = match goroutine.state.get() {
                GoState::Runnable => (GoStatus::Runnable, stacks::start(goroutine.entry())),
                GoState::Waiting => (GoStatus::Waiting, wait_stack(goroutine)),
                _ => return None,
            };
            let status = GoroutineStatus { id: goroutine.id().0, status, stack: Some(stack) };
            goroutine.mark.claim(epoch).then_some(status)
        });
        statuses.collect()
    }
}

impl Local {
    fn end_generation(&mut self, turn: &mut Turn<'_>) {
        // Each generation must be readable alone, so a pause is recorded in parts.
        if self.trace.stops_the_world() {
            self.write_running(|writer| writer.stop_end());
        }
        turn.collect(&mut self.trace.spare.buffer);
        if let Some(proc) = &mut self.proc {
            turn.collect(&mut proc.trace.buffer);
        }
    }

    fn begin_generation(&mut self, shared: &Shared, turn: &mut Turn<'_>) {
        self.trace.epoch = turn.next();
        let Some(epoch) = turn.next() else { return };
        let running = self.goroutine.is_some() && !self.in_syscall;
        let goroutine = self.goroutine.map(|goroutine| {
            goroutine.mark.reset(epoch);
            let status = if running { GoStatus::Running } else { GoStatus::Syscall };
            GoroutineStatus {
                id: goroutine.id().0,
                status,
                stack: Some(stacks::start(goroutine.entry())),
            }
        });
        let spare = running.then_some(&mut self.trace.spare.mark);
        turn.thread(
            &self.trace.stream,
            self.proc.as_mut().map(|proc| &mut proc.trace.mark).or(spare),
            goroutine,
        );
        self.trace.owes_procs = !running;
        if running {
            self.trace_procs_change(shared.gomaxprocs(), None);
        }
        if let Some(reason) = self.trace.world_stop.clone() {
            self.trace_stop_begin(&reason, None);
        }
    }
}
