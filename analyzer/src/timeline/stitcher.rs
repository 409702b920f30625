//! Applies ordered events to the world, and reports each change of a goroutine or P.
//!
//! The frequent events are compiled together with the analysis; the rest reach it through `dyn`.
//! A fault never stops the run: the world is reconciled or the event passed over, and it is reported.

use gmpscope_wire::GoStatus;

use super::activities::Activities;
use super::remap::Remap;
use super::{
    Analysis, Cause, Fact, GoId, Goroutine, Note, Proc, ProcState, ProcTransition, Processor,
    Reason, Slot, Span, StackId, State, Thread, Transition, World,
};
use crate::Nanos;
use crate::decode::LocalStack;
use crate::dense::{Dense, IdMap};
use crate::order::{Event, LocalG, LocalP, LocalThread, What, Wide};

/// An event that contradicts what came before it.
pub type Fault = &'static str;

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
        self.g.ok_or("an event needs a goroutine, but its thread has none")
    }

    #[inline(always)]
    fn span(self, state: State, cause: Cause) -> Span {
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
    pub threads: Dense<LocalThread, Option<Thread>>,
}

impl Locals {
    #[inline(always)]
    pub fn g(&self, g: LocalG) -> Result<Slot, Fault> {
        self.gs.get(g).copied().flatten().ok_or("an event names an unknown goroutine")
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
    free: Vec<Slot>,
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
            proc_ids: IdMap::default(),
            thread_ids: IdMap::default(),
        }
    }

    pub fn apply_all<A: Analysis>(&mut self, events: &[Event], analysis: &mut A) {
        self.world.events += events.len() as u64;
        for event in events {
            if let Err(fault) = self.apply(event, analysis) {
                self.fault.get_or_insert((event.at, fault));
            }
        }
    }

    /// Functions that are not inlined find this for themselves, so that it stays in registers here.
    #[inline(always)]
    pub fn place(&self, event: &Event) -> Place {
        let thread = event.thread.and_then(|thread| *self.locals.threads.get(thread)?);
        let (proc, g) = thread.map_or((None, None), |thread| {
            let machine = &self.world.threads[thread];
            (machine.proc, machine.goroutine)
        });
        Place { at: event.at, thread, proc, g }
    }

    #[inline(always)]
    fn apply<A: Analysis>(&mut self, event: &Event, analysis: &mut A) -> Result<(), Fault> {
        let place @ Place { at, thread, proc, .. } = self.place(event);
        let before = self.world.now;
        self.world.now = before.max(at);
        match event.what {
            What::GoStart { g } => self.start(analysis, place, self.locals.g(g)?)?,
            What::GoUnblock { g, stack } => {
                self.wake(analysis, place, self.locals.g(g)?, Cause::Unblock, stack)?
            }
            What::GoBlock { reason, stack } => {
                let reason = self.locals.symbols.reason(reason, &mut self.world.symbols);
                let span = Span { reason, ..place.span(State::Waiting, Cause::Block) };
                self.leave(analysis, place, span, stack)?;
            }
            What::GoStop { reason, stack } => {
                let reason = self.locals.symbols.reason(reason, &mut self.world.symbols);
                let span = Span { reason, ..place.span(State::Runnable, Cause::Stop) };
                self.leave(analysis, place, span, stack)?;
            }
            What::GoCreate { status: GoStatus::Runnable, g, id, start_stack, stack } => {
                self.create(analysis, place, State::Runnable, g, id, [start_stack, stack])
            }
            What::GoDestroy if self.expect(place.g()?, State::Running).is_ok() => {
                self.destroy(analysis, place, State::Running)?
            }
            What::GoSyscallBegin { stack } => {
                let g = self.expect(place.g()?, State::Running)?;
                let stack = self.own_stack(Some(g), stack);
                self.world.goroutines[g].stack = stack;
                let span = Span { stack, ..place.span(State::Syscall, Cause::SyscallBegin) };
                self.pass(analysis, g, State::Running, span, None);
                self.enter_proc(analysis, proc, at, ProcState::Syscall, thread, false);
            }
            What::GoSyscallEnd => {
                let g = self.expect(place.g()?, State::Syscall)?;
                let span = place.span(State::Running, Cause::SyscallEnd);
                self.pass(analysis, g, State::Syscall, span, None);
                self.enter_proc(analysis, proc, at, ProcState::Running, thread, false);
            }
            What::HeapAlloc { bytes } => {
                analysis.note(&place.note(Fact::HeapAlloc(bytes.0)), &self.world)
            }
            What::UserRegionBegin { task, name, stack } => {
                self.begin_region(analysis, event, task, name, stack)?
            }
            What::UserRegionEnd { task, name } => self.end_region(analysis, event, task, name)?,
            What::UserTaskBegin { task, parent, name, stack } => {
                self.begin_task(analysis, event, [task, parent], name, stack)?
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
                self.introduce(analysis, event)?;
            }
            _ => self.apply_rare(analysis, event)?,
        }
        Ok(())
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
                self.expect(place.g()?, State::Syscall)?;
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
                let g = self.locals.g(g)?;
                self.wake(analysis, place, g, Cause::Switch, None)?;
                if destroy {
                    self.expect(place.g()?, State::Running)?;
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

    /// Closes a goroutine's span and opens the next.
    #[inline(always)]
    pub fn enter<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        g: Slot,
        opened: Span,
        by: Option<Slot>,
    ) {
        self.pass(analysis, g, self.world.goroutines[g].span.state, opened, by);
    }

    /// As [`enter`](Self::enter), from a state that is known, so that no analysis branches on it.
    #[inline(always)]
    fn pass<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        g: Slot,
        from: State,
        mut opened: Span,
        by: Option<Slot>,
    ) {
        let span = &mut self.world.goroutines[g].span;
        let closed = Span { state: from, ..*span };
        // Generations overlap a little.
        opened.start = opened.start.max(closed.start);
        *span = opened;
        let counts = &mut self.world.counts;
        counts[closed.state as usize] -= u32::from(closed.state.is_live());
        counts[opened.state as usize] += u32::from(opened.state.is_live());
        analysis.goroutine(
            &Transition { g, at: opened.start, cause: opened.cause, closed, opened, by },
            &self.world,
        );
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
        self.world.proc_counts[from as usize] -= 1;
        self.world.proc_counts[to as usize] += 1;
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

    /// A stack of the goroutine `g`, which may tell its function.
    #[inline(always)]
    pub fn own_stack(&mut self, g: Option<Slot>, stack: Option<LocalStack>) -> Option<StackId> {
        let stack = self.locals.symbols.stack(stack, &mut self.world.symbols)?;
        if let Some(g) = g.filter(|&g| !self.world.goroutines[g].is_named) {
            self.name(g, stack);
        }
        Some(stack)
    }

    #[inline]
    fn name(&mut self, g: Slot, stack: StackId) {
        let entry = self.world.symbols.entry(stack);
        let goroutine = &mut self.world.goroutines[g];
        if entry.is_final || goroutine.function.is_none() {
            (goroutine.function, goroutine.is_named) = (entry.function, entry.is_final);
            goroutine.is_system = entry.is_system;
            goroutine.is_shown = self.world.scope.shows(goroutine.id, entry.is_system);
        }
    }

    #[inline(always)]
    fn expect(&self, g: Slot, state: State) -> Result<Slot, Fault> {
        if self.world.goroutines[g].span.state == state {
            Ok(g)
        } else {
            Err("a goroutine is in the wrong state")
        }
    }

    #[inline(always)]
    pub fn bind(&mut self, thread: Option<Thread>, g: Slot) {
        if let Some(thread) = thread {
            self.world.threads[thread].goroutine = Some(g);
        }
    }

    /// Takes the thread's goroutine off it.
    #[inline(always)]
    fn unbind(&mut self, place: Place) -> Result<Slot, Fault> {
        if let Some(thread) = place.thread {
            let machine = &mut self.world.threads[thread];
            machine.last = machine.goroutine.take();
        }
        place.g()
    }

    #[inline(always)]
    fn start<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        g: Slot,
    ) -> Result<(), Fault> {
        self.expect(g, State::Runnable)?;
        self.bind(place.thread, g);
        self.pass(analysis, g, State::Runnable, place.span(State::Running, Cause::Start), None);
        Ok(())
    }

    #[inline(always)]
    fn wake<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        g: Slot,
        cause: Cause,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        self.expect(g, State::Waiting)?;
        let stack = self.own_stack(place.g, stack);
        let waker = place.g.map(|waker| self.world.goroutines[waker].id);
        let span = Span { stack, waker, ..place.span(State::Runnable, cause) };
        self.pass(analysis, g, State::Waiting, span, place.g);
        Ok(())
    }

    #[inline(always)]
    fn leave<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        span: Span,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let g = self.unbind(place)?;
        self.expect(g, State::Running)?;
        let stack = self.own_stack(Some(g), stack);
        self.world.goroutines[g].stack = stack;
        self.pass(analysis, g, State::Running, Span { stack, ..span }, None);
        Ok(())
    }

    /// A slot for a goroutine that is about to enter its first span.
    #[inline(always)]
    pub fn add(&mut self, id: GoId, span: Span) -> Slot {
        let goroutine = Goroutine {
            span,
            id,
            function: None,
            stack: None,
            created: None,
            creator: None,
            creation_stack: None,
            is_system: false,
            is_named: false,
            is_shown: self.world.scope.shows(id, false),
            is_indexed: false,
        };
        let Some(g) = self.free.pop() else { return self.world.goroutines.push(goroutine) };
        self.world.goroutines[g] = goroutine;
        g
    }

    #[inline(always)]
    fn create<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        state: State,
        local: LocalG,
        id: Wide,
        [start_stack, stack]: [Option<LocalStack>; 2],
    ) {
        let g = self.add(GoId::new(id.0), Span::bare(place.at, State::Dead, Cause::Create));
        *self.locals.gs.entry(local) = Some(g);
        let (start_stack, stack) =
            (self.own_stack(Some(g), start_stack), self.own_stack(place.g, stack));
        let waker = place.g.map(|creator| self.world.goroutines[creator].id);
        let goroutine = &mut self.world.goroutines[g];
        (goroutine.stack, goroutine.created) = (start_stack, Some(place.at));
        (goroutine.creator, goroutine.creation_stack) = (waker, stack);
        if state == State::Syscall {
            self.bind(place.thread, g);
        }
        let reason = if state == State::Waiting { Reason::COROUTINE } else { Reason::NONE };
        let span = Span { reason, stack, waker, ..place.span(state, Cause::Create) };
        self.pass(analysis, g, State::Dead, span, place.g);
    }

    #[inline(always)]
    fn destroy<A: Analysis + ?Sized>(
        &mut self,
        mut analysis: &mut A,
        place: Place,
        from: State,
    ) -> Result<(), Fault> {
        let g = place.g()?;
        if self.activities.is_busy(g) {
            self.abandon_activities_of(&mut analysis, place, g);
        }
        self.unbind(place)?;
        let Goroutine { id, is_indexed, .. } = self.world.goroutines[g];
        self.pass(analysis, g, from, place.span(State::Dead, Cause::Destroy), None);
        analysis.retire(g, &self.world);
        if is_indexed {
            self.by_id.remove(id.get());
        }
        self.free.push(g);
        Ok(())
    }
}
