//! Applies ordered events to the world, and reports each change of a goroutine or P.
//!
//! The frequent events are compiled together with the analysis; the rest reach it through `dyn`.
//! A fault never stops the run: the world is reconciled or the event passed over, and it is reported.

use gmpscope_wire::GoStatus;

use super::activities::Activities;
use super::remap::Remap;
use super::{
    Analysis, Cause, Fact, Machine, Note, Proc, ProcState, ProcTransition, Processor, Reason, Slot,
    Span, State, Thread, World,
};
use crate::Nanos;
use crate::dense::{Dense, IdMap};
use crate::order::{Event, LocalG, LocalP, LocalThread, What};

/// With fewer goroutines than this, cache misses cost less than a pass to fetch them.
const CROWD: usize = 1 << 16;
const FETCHED_TOGETHER: usize = 256;

/// An event that contradicts what came before it.
pub type Fault = &'static str;

/// `Option::ok_or`, with the fault kept off the hot path.
#[inline(always)]
pub fn need<T>(value: Option<T>, otherwise: Fault) -> Result<T, Fault> {
    value.ok_or_else(|| {
        std::hint::cold_path();
        otherwise
    })
}

/// Where an event happened.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub at: Nanos,
    pub thread: Option<Thread>,
    pub proc: Option<Proc>,
    pub g: Option<Slot>,
}

impl Place {
    #[inline(always)]
    pub fn g(self) -> Result<Slot, Fault> {
        need(self.g, "an event needs a goroutine, but its thread has none")
    }

    #[inline(always)]
    pub fn span(self, state: State, cause: Cause) -> Span {
        Span { proc: self.proc, thread: self.thread, ..Span::bare(self.at, state, cause) }
    }

    #[inline(always)]
    pub fn note(self, fact: Fact) -> Note {
        Note { at: self.at, g: self.g, proc: self.proc, thread: self.thread, fact }
    }
}

/// One unit's handles as the run's.
#[derive(Default)]
pub struct Locals {
    pub symbols: Remap,
    pub gs: Dense<LocalG, Option<Slot>>,
    /// A spare P is `None`.
    pub ps: Dense<LocalP, Option<Proc>>,
    pub threads: Dense<Option<LocalThread>, Option<Thread>>,
}

impl Locals {
    #[inline(always)]
    pub fn g(&self, g: LocalG) -> Result<Slot, Fault> {
        need(self.gs.get(g).copied().flatten(), "an event names an unknown goroutine")
    }
}

pub struct Stitcher {
    pub world: World,
    pub locals: Locals,
    pub activities: Activities,
    /// When the present unit starts, if nothing is known from before it.
    pub opening: Option<Nanos>,
    /// When the trace starts, or resumes after the last gap.
    pub known_since: Nanos,
    /// Whether the present unit has said that it lacks events, so that faults in it are no news.
    pub is_lossy: bool,
    /// The first fault in the present unit.
    pub fault: Option<(Nanos, Fault)>,
    /// The goroutines that a status can name: those alive when the unit began.
    pub by_id: IdMap<Slot>,
    pub free: Vec<Slot>,
    /// How the last unit of an outline ended: see [`Mend::OffThread`].
    pub off_thread: u64,
    pub proc_ids: IdMap<Proc>,
    pub thread_ids: IdMap<Thread>,
}

impl Stitcher {
    pub fn new(world: World) -> Self {
        Self {
            world,
            locals: Locals::default(),
            activities: Activities::default(),
            opening: None,
            known_since: Nanos::ZERO,
            is_lossy: false,
            fault: None,
            by_id: IdMap::default(),
            free: Vec::new(),
            off_thread: 0,
            proc_ids: IdMap::default(),
            thread_ids: IdMap::default(),
        }
    }

    pub fn apply_all<A: Analysis>(&mut self, events: &[Event], analysis: &mut A) {
        self.world.events += events.len() as u64;
        let is_crowded = self.world.goroutines.len() > CROWD;
        for events in events.chunks(if is_crowded { FETCHED_TOGETHER } else { usize::MAX }) {
            if is_crowded {
                self.prefetch(analysis, events);
            }
            for event in events {
                match self.place(event) {
                    place @ Place { thread: Some(_), .. } => self.apply(analysis, place, event),
                    _ => self.apply_off_thread(analysis, event),
                }
            }
        }
    }

    /// Fetches the goroutines that events are about to need, so that their cache misses overlap.
    #[inline(never)]
    fn prefetch(&self, analysis: &impl Analysis, events: &[Event]) {
        let (mut free, mut restated) = (self.free.iter().rev().copied(), None);
        for event in events {
            let g = match event.what {
                // A goroutine's status comes just before the unit's first event about it.
                What::GoUnblock { g, .. } | What::GoStart { g } => {
                    self.locals.g(g).ok().or(restated)
                }
                What::GoCreate { .. } => free.next(),
                What::GoStatus { id, .. } => {
                    restated = self.by_id.get(id.0).inspect(|&g| self.world.prefetch(g));
                    continue;
                }
                _ => None,
            };
            if let Some(g) = g {
                self.world.prefetch(g);
                analysis.prefetch(g);
            }
        }
    }

    /// Functions that are not inlined find this for themselves, so that it stays in registers here.
    #[inline(always)]
    pub fn place(&self, event: &Event) -> Place {
        let nowhere = Place { at: event.at, ..Place::default() };
        let Some(&Some(thread)) = self.locals.threads.get(event.thread) else { return nowhere };
        let Machine { proc, goroutine: g, .. } = self.world.threads[thread];
        Place { thread: Some(thread), proc, g, ..nowhere }
    }

    /// A second copy of [`apply`](Self::apply), so that the first may take its thread for granted.
    #[inline(never)]
    fn apply_off_thread(&mut self, mut analysis: &mut dyn Analysis, event: &Event) {
        self.apply(&mut analysis, self.place(event), event);
    }

    #[inline(always)]
    fn apply<A: Analysis>(&mut self, analysis: &mut A, place: Place, event: &Event) {
        let before = self.world.now;
        self.world.now = before.max(place.at);
        // Each step keeps its own fault, so that success costs no test where the arms meet.
        macro_rules! step {
            ($method:ident($($arg:expr),*)) => {
                if let Err(fault) = self.$method(analysis, $($arg),*) {
                    std::hint::cold_path();
                    self.fault.get_or_insert((event.at, fault));
                }
            };
        }
        match event.what {
            What::GoStart { g } => step!(start(place, g)),
            What::GoUnblock { g, stack } => step!(wake(place, g, Cause::Unblock, stack)),
            What::GoBlock { reason, stack } => {
                let reason = self.locals.symbols.reason(reason, &mut self.world.symbols);
                let span = Span { reason, ..place.span(State::Waiting, Cause::Block) };
                step!(leave(place, span, stack));
            }
            What::GoStop { reason, stack } => {
                let reason = self.locals.symbols.reason(reason, &mut self.world.symbols);
                let span = Span { reason, ..place.span(State::Runnable, Cause::Stop) };
                step!(leave(place, span, stack));
            }
            What::GoCreate { status: GoStatus::Runnable, g, id, start_stack, stack } => {
                self.create(analysis, place, State::Runnable, g, id, [start_stack, stack])
            }
            What::GoDestroy if self.is_running(place.g) => step!(destroy(place, State::Running)),
            What::GoSyscallBegin { stack } => step!(begin_syscall(place, stack)),
            What::GoSyscallEnd => step!(end_syscall(place)),
            What::HeapAlloc { bytes } => {
                analysis.note(&place.note(Fact::HeapAlloc(bytes.0)), &self.world)
            }
            What::UserRegionBegin { task, name, stack } => {
                step!(begin_region(event, task, name, stack))
            }
            What::UserRegionEnd { task, name } => step!(end_region(event, task, name)),
            What::UserTaskBegin { task, parent, name, stack } => {
                step!(begin_task(event, [task, parent], name, stack))
            }
            What::UserTaskEnd { task } => self.end_task(analysis, event, task),
            What::UserLog { task, key, value, stack } => {
                self.log(analysis, event, task, [key, value], stack)
            }
            What::Extension { kind, local, args } => {
                self.world.now = before;
                if let Some(sched) = self.resolve(place, kind, local, args.map(|arg| arg.0)) {
                    analysis.note(&place.note(Fact::Sched(sched)), &self.world);
                }
            }
            What::Thread { .. } | What::GoStatus { .. } | What::ProcStatus { .. } => {
                // These take no time: the trace ends with its last other event.
                self.world.now = before;
                step!(introduce(event));
            }
            _ => step!(apply_rare(event)),
        }
    }

    /// Takes the thread's P into a system call or out of one.
    #[inline(always)]
    pub fn keep_proc(
        &mut self,
        analysis: &mut impl Analysis,
        Place { at, thread, proc, .. }: Place,
        from: ProcState,
        to: ProcState,
    ) {
        // The usual case has a copy of its own, in which no analysis branches on the old state.
        let is_usual = |held: &Processor| held.state == from && held.thread == thread;
        if proc.is_some_and(|p| is_usual(&self.world.procs[p])) {
            self.enter_proc(analysis, proc, at, to, thread, false);
        } else {
            std::hint::cold_path();
            self.enter_proc(analysis as &mut dyn Analysis, proc, at, to, thread, false);
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, analysis: &mut dyn Analysis, event: &Event) -> Result<(), Fault> {
        let (place, what) = (self.place(event), &event.what);
        let Place { at, thread, proc, .. } = place;
        let local_p = |p| self.locals.ps.get(p).copied().flatten();
        match *what {
            What::GoCreate { status, g, id, start_stack, stack } => {
                self.create(analysis, place, status.into(), g, id, [start_stack, stack])
            }
            // A callback from C ends in its syscall, and leaves its P behind.
            What::GoDestroy => {
                self.destroy(analysis, place, State::Syscall)?;
                self.enter_proc(analysis, proc, at, ProcState::Idle, None, false);
            }
            What::GoSyscallEndBlocked => {
                let g = self.unbind(place)?;
                self.enter(
                    analysis,
                    g,
                    place.span(State::Runnable, Cause::SyscallEndBlocked),
                    None,
                );
            }
            What::GoSwitch { destroy, g } => {
                self.wake(analysis, place, g, Cause::Switch, None)?;
                if destroy {
                    self.destroy(analysis, place, State::Running)?;
                } else {
                    let span = Span {
                        reason: Reason::COROUTINE,
                        ..place.span(State::Waiting, Cause::Block)
                    };
                    self.leave(analysis, place, span, None)?;
                }
                self.start(analysis, Place { g: None, ..place }, g)?;
            }
            What::ProcStart { p } => {
                self.enter_proc(analysis, local_p(p), at, ProcState::Running, thread, false)
            }
            What::ProcStop => self.enter_proc(analysis, proc, at, ProcState::Idle, None, false),
            What::ProcSteal { p } => {
                self.enter_proc(analysis, local_p(p), at, ProcState::Idle, None, true)
            }
            What::PassedOver { events, end } => {
                self.world.events = (self.world.events - 1).wrapping_add(events.0);
                self.world.now = self.world.now.max(Nanos(end.0));
            }
            What::Mend(mend) => self.mend(analysis, place, mend)?,
            _ => self.annotate(analysis, place, what)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn enter_proc<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        p: Option<Proc>,
        at: Nanos,
        to: ProcState,
        thread: Option<Thread>,
        retaken: bool,
    ) {
        let Some(p) = p else { return };
        let Processor { id, state: from, since, thread: held_by } = self.world.procs[p];
        let at = at.max(since);
        self.world.procs[p] = Processor { id, state: to, since: at, thread };
        if held_by != thread {
            self.bind_proc(p, held_by, thread);
        }
        self.world.proc_counts[from as usize].0 -= 1;
        self.world.proc_counts[to as usize].0 += 1;
        analysis.proc(&ProcTransition { p, at, since, from, to, held_by, retaken }, &self.world);
    }

    fn bind_proc(&mut self, p: Proc, from: Option<Thread>, to: Option<Thread>) {
        if let Some(from) = from {
            self.world.threads[from].proc.take_if(|held| *held == p);
        }
        // A generation read alone can order a thread's next P ahead of the theft of its last.
        if let Some(lost) = to.and_then(|to| self.world.threads[to].proc.replace(p)) {
            self.world.procs[lost].thread = None;
        }
    }
}
