//! Introduces threads, Ps and goroutines, and holds their statuses against the generation before.

use gmpscope_wire::extension::FIRST_SPARE_PROC;
use gmpscope_wire::{GoStatus, ProcStatus};

use super::stitcher::{Fault, Place, Stitcher};
use super::{
    Analysis, Cause, GoId, Goroutine, Machine, Proc, ProcState, Processor, Reason, Slot, Span,
    State, Thread, World,
};
use crate::Nanos;
use crate::decode::LocalStack;
use crate::dense::Handle;
use crate::order::{Event, LocalG, LocalP, What};

impl Stitcher {
    /// Makes the goroutines created in the last unit findable by the statuses of the next.
    pub fn index_survivors(&mut self) {
        for (g, goroutine) in self.world.goroutines.iter_mut() {
            if !goroutine.is_indexed && goroutine.span.state.is_live() {
                // An id that was lost in a gap may have been given out again.
                self.by_id.remove(goroutine.id.get());
                goroutine.is_indexed = self.by_id.insert(goroutine.id.get(), g);
            }
        }
    }

    /// The P with this number, unless it is spare.
    pub fn proc(&mut self, id: u64) -> Option<Proc> {
        if self.world.ours && id >= FIRST_SPARE_PROC {
            return None;
        }
        if self.proc_ids.insert(id, Proc::at(self.world.procs.len())) {
            self.world.procs.push(Processor {
                id,
                state: ProcState::Unknown,
                since: Nanos::ZERO,
                thread: None,
            });
            self.world.proc_counts[ProcState::Unknown as usize].0 += 1;
        }
        self.proc_ids.get(id)
    }

    #[inline(never)]
    pub fn introduce(&mut self, analysis: &mut dyn Analysis, event: &Event) -> Result<(), Fault> {
        // A status holds from the start of an opening unit, whenever it was written.
        let place = Place { at: self.opening.unwrap_or(event.at), ..self.place(event) };
        match (event.what, event.thread) {
            (What::Thread { id }, Some(local)) => {
                if self.thread_ids.insert(id.0, Thread::at(self.world.threads.len())) {
                    self.world.threads.push(Machine {
                        id: id.0,
                        proc: None,
                        goroutine: None,
                        last: None,
                    });
                }
                *self.locals.threads.entry(Some(local)) = self.thread_ids.get(id.0);
                Ok(())
            }
            (What::ProcStatus { status, p, id }, _) => {
                self.restate_proc(analysis, place, p, id.0, status)
            }
            (What::GoStatus { status, g, id, stack }, _) => {
                self.restate(analysis, place, g, id.0, status, [stack, None])
            }
            _ => Ok(()),
        }
    }

    pub fn restate_proc(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        local: LocalP,
        id: u64,
        status: ProcStatus,
    ) -> Result<(), Fault> {
        let p = self.proc(id);
        *self.locals.ps.entry(local) = p;
        let Some(known) = p.map(|p| self.world.procs[p].state) else { return Ok(()) };
        let (state, thread) = match status {
            ProcStatus::Running => (ProcState::Running, place.thread),
            ProcStatus::Syscall => (ProcState::Syscall, place.thread),
            ProcStatus::Idle => (ProcState::Idle, None),
            // A callback from C that ends leaves its P in a syscall on no thread: as good as idle.
            ProcStatus::SyscallAbandoned if known == ProcState::Idle => return Ok(()),
            ProcStatus::SyscallAbandoned => (ProcState::Syscall, None),
        };
        if known == state {
            return Ok(());
        }
        self.enter_proc(analysis, p, place.at, state, thread, false);
        if known == ProcState::Unknown {
            Ok(())
        } else {
            Err("a P's status contradicts the generation before")
        }
    }

    pub fn restate(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        local: LocalG,
        id: u64,
        status: GoStatus,
        [stack, start_stack]: [Option<LocalStack>; 2],
    ) -> Result<(), Fault> {
        let (state, go_id) = (State::from(status), GoId::new(id));
        let is_this = |&g: &Slot| {
            self.world.goroutines[g].id == go_id && self.world.goroutines[g].span.state.is_live()
        };
        let found = self.by_id.get(id).or_else(|| self.locals.g(local).ok().filter(is_this));
        let g = found.unwrap_or_else(|| {
            let span = Span::bare(place.at, State::Unknown, Cause::Status);
            let g = self.add(Goroutine::new(go_id, span, &self.world.scope));
            self.world.goroutines[g].is_indexed = self.by_id.insert(id, g);
            g
        });
        *self.locals.gs.entry(local) = Some(g);
        // Most of a crowd waits on where it was, and has nothing new to tell.
        if let Goroutine { is_named: true, stack: Some(_), span, .. } = self.world.goroutines[g]
            && (span.state, state) == (State::Waiting, State::Waiting)
        {
            return Ok(());
        }
        let (start_stack, stack) = (self.stack(start_stack), self.stack(stack));
        let World { goroutines, symbols, scope, .. } = &mut self.world;
        let goroutine = &mut goroutines[g];
        goroutine.name(start_stack, symbols, scope);
        goroutine.name(stack, symbols, scope);
        let reason =
            if state == State::Waiting { symbols.implied_reason(stack) } else { Reason::NONE };
        let is_on_thread = matches!(state, State::Running | State::Syscall);
        let known = goroutine.span;
        if known.state == state && (!is_on_thread || place.g == Some(g)) {
            // A later generation may show where a goroutine of unknown whereabouts is parked.
            if state == State::Waiting && goroutine.stack.is_none() {
                (goroutine.stack, goroutine.span.stack) = (stack, stack);
                goroutine.span.reason =
                    if known.reason == Reason::NONE { reason } else { known.reason };
            }
            return Ok(());
        }
        goroutine.stack = stack;
        if let Some(thread) = known.thread {
            self.world.threads[thread].goroutine.take_if(|held| *held == g);
        }
        let mut span = Span { reason, stack, ..Span::bare(place.at, state, Cause::Status) };
        if is_on_thread {
            (span.proc, span.thread) = (place.proc, place.thread);
            self.bind(place.thread, g);
        }
        self.enter(analysis, g, span, None);
        match (known.state, self.opening) {
            (State::Unknown, Some(_)) => Ok(()),
            (State::Unknown, None) => Err("a goroutine appears without having been created"),
            _ => Err("a goroutine's status contradicts the generation before"),
        }
    }
}
