//! Moves goroutines from span to span, from their creation to their end.
//!
//! Each step finds its goroutine once and makes all its changes through that reference: after any
//! write, the compiler would look it up anew.

use super::scope::Shown;
use super::stitcher::{Fault, Place, Stitcher, need};
use super::{
    Analysis, Cause, GoId, Goroutine, ProcState, Reason, Scope, Slot, Span, StackId, State,
    Symbols, Thread, Transition, World,
};
use crate::decode::LocalStack;
use crate::order::{LocalG, Wide};

impl Goroutine {
    /// One that is about to enter its first span.
    #[inline(always)]
    pub(super) fn new(id: GoId, span: Span, scope: &Scope) -> Self {
        Self {
            span,
            id,
            function: None,
            stack: None,
            created: None,
            creator: None,
            creation_stack: None,
            is_system: false,
            is_named: false,
            shown: scope.shows(id, false),
            is_indexed: false,
        }
    }

    /// Learns what it can of its function from one of its own stacks.
    #[inline(always)]
    pub(super) fn name(&mut self, stack: Option<StackId>, symbols: &Symbols, scope: &Scope) {
        let (false, Some(stack)) = (self.is_named, stack) else { return };
        let entry = symbols.entry(stack);
        if entry.is_final || self.function.is_none() {
            (self.function, self.is_named) = (entry.function, entry.is_final);
            self.is_system = entry.is_system;
            self.shown = match scope.shows(self.id, entry.is_system) {
                Shown::Always if entry.is_final => Shown::Settled,
                shown => shown,
            };
        }
    }

    #[inline(always)]
    fn expect(&mut self, state: State) -> Result<&mut Self, Fault> {
        need((self.span.state == state).then_some(self), "a goroutine is in the wrong state")
    }

    /// Closes its span and opens the next. Where `from` is a constant, no analysis branches on it.
    #[inline(always)]
    fn pass(&mut self, g: Slot, from: State, mut opened: Span, by: Option<Slot>) -> Transition {
        let closed = Span { state: from, ..self.span };
        // Generations overlap a little.
        opened.start = opened.start.max(closed.start);
        self.span = opened;
        Transition { g, at: opened.start, cause: opened.cause, closed, opened, by }
    }
}

impl Stitcher {
    #[inline(always)]
    fn report<A: Analysis + ?Sized>(&mut self, analysis: &mut A, transition: Transition) {
        let (from, to) = (transition.closed.state, transition.opened.state);
        self.world.counts[from as usize].0 -= u32::from(from.is_live());
        self.world.counts[to as usize].0 += u32::from(to.is_live());
        analysis.goroutine(&transition, &self.world);
    }

    /// Closes a goroutine's span, whatever its state, and opens the next.
    #[inline(always)]
    pub fn enter<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        g: Slot,
        opened: Span,
        by: Option<Slot>,
    ) {
        let goroutine = &mut self.world.goroutines[g];
        let transition = goroutine.pass(g, goroutine.span.state, opened, by);
        self.report(analysis, transition);
    }

    #[inline(always)]
    pub fn stack(&mut self, stack: Option<LocalStack>) -> Option<StackId> {
        self.locals.symbols.stack(stack, &mut self.world.symbols)
    }

    /// A stack of the goroutine `g`, which may tell its function, and that goroutine's id.
    #[inline(always)]
    pub fn own_stack(
        &mut self,
        g: Option<Slot>,
        stack: Option<LocalStack>,
    ) -> (Option<StackId>, Option<GoId>) {
        let stack = self.stack(stack);
        let Some(g) = g else { return (stack, None) };
        let World { goroutines, symbols, scope, .. } = &mut self.world;
        let goroutine = &mut goroutines[g];
        goroutine.name(stack, symbols, scope);
        (stack, Some(goroutine.id))
    }

    #[inline(always)]
    pub fn bind(&mut self, thread: Option<Thread>, g: Slot) {
        if let Some(thread) = thread {
            self.world.threads[thread].goroutine = Some(g);
        }
    }

    /// Takes the thread's goroutine off it.
    #[inline(always)]
    pub fn unbind(&mut self, place: Place) -> Result<Slot, Fault> {
        if let Some(thread) = place.thread {
            let machine = &mut self.world.threads[thread];
            (machine.goroutine, machine.last) = (None, place.g);
        }
        place.g()
    }

    #[inline(always)]
    pub fn start<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        g: LocalG,
    ) -> Result<(), Fault> {
        let g = self.locals.g(g)?;
        let goroutine = self.world.goroutines[g].expect(State::Runnable)?;
        if let Some(thread) = place.thread {
            self.world.threads[thread].goroutine = Some(g);
        }
        let span = place.span(State::Running, Cause::Start);
        let transition = goroutine.pass(g, State::Runnable, span, None);
        self.report(analysis, transition);
        Ok(())
    }

    #[inline(always)]
    pub fn wake<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        g: LocalG,
        cause: Cause,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let g = self.locals.g(g)?;
        let (stack, waker) = self.own_stack(place.g, stack);
        let goroutine = self.world.goroutines[g].expect(State::Waiting)?;
        let span = Span { stack, waker, ..place.span(State::Runnable, cause) };
        let transition = goroutine.pass(g, State::Waiting, span, place.g);
        self.report(analysis, transition);
        Ok(())
    }

    #[inline(always)]
    pub fn is_running(&self, g: Option<Slot>) -> bool {
        g.is_some_and(|g| self.world.goroutines[g].span.state == State::Running)
    }

    /// Ends a run at `stack`, and takes the goroutine off its thread.
    #[inline(always)]
    pub fn leave<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        span: Span,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let g = self.unbind(place)?;
        self.pause(analysis, g, span, stack)
    }

    /// Ends a run at `stack`.
    #[inline(always)]
    fn pause<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        g: Slot,
        span: Span,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let stack = self.stack(stack);
        let World { goroutines, symbols, scope, .. } = &mut self.world;
        let goroutine = goroutines[g].expect(State::Running)?;
        goroutine.name(stack, symbols, scope);
        goroutine.stack = stack;
        let transition = goroutine.pass(g, State::Running, Span { stack, ..span }, None);
        self.report(analysis, transition);
        Ok(())
    }

    #[inline(always)]
    pub fn begin_syscall(
        &mut self,
        analysis: &mut impl Analysis,
        place: Place,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        self.pause(analysis, place.g()?, place.span(State::Syscall, Cause::SyscallBegin), stack)?;
        self.keep_proc(analysis, place, ProcState::Running, ProcState::Syscall);
        Ok(())
    }

    #[inline(always)]
    pub fn end_syscall(&mut self, analysis: &mut impl Analysis, place: Place) -> Result<(), Fault> {
        let (g, span) = (place.g()?, place.span(State::Running, Cause::SyscallEnd));
        let goroutine = self.world.goroutines[g].expect(State::Syscall)?;
        let transition = goroutine.pass(g, State::Syscall, span, None);
        self.report(analysis, transition);
        self.keep_proc(analysis, place, ProcState::Syscall, ProcState::Running);
        Ok(())
    }

    /// Gives a goroutine a slot.
    #[inline(always)]
    pub fn add(&mut self, goroutine: Goroutine) -> Slot {
        let Some(g) = self.free.pop() else { return self.world.goroutines.push(goroutine) };
        self.world.goroutines[g] = goroutine;
        g
    }

    #[inline(always)]
    pub fn create<A: Analysis + ?Sized>(
        &mut self,
        analysis: &mut A,
        place: Place,
        state: State,
        local: LocalG,
        id: Wide,
        [start_stack, stack]: [Option<LocalStack>; 2],
    ) {
        let (start_stack, (stack, waker)) =
            (self.stack(start_stack), self.own_stack(place.g, stack));
        let reason = if state == State::Waiting { Reason::COROUTINE } else { Reason::NONE };
        let opened = Span { reason, stack, waker, ..place.span(state, Cause::Create) };
        let mut goroutine = Goroutine {
            stack: start_stack,
            created: Some(place.at),
            creator: waker,
            creation_stack: stack,
            ..Goroutine::new(GoId::new(id.0), opened, &self.world.scope)
        };
        goroutine.name(start_stack, &self.world.symbols, &self.world.scope);
        let g = self.add(goroutine);
        *self.locals.gs.entry(local) = Some(g);
        if state == State::Syscall {
            self.bind(place.thread, g);
        }
        let (at, cause) = (place.at, Cause::Create);
        let closed = Span::bare(at, State::Dead, cause);
        self.report(analysis, Transition { g, at, cause, closed, opened, by: place.g });
    }

    #[inline(always)]
    pub fn destroy<A: Analysis + ?Sized>(
        &mut self,
        mut analysis: &mut A,
        place: Place,
        from: State,
    ) -> Result<(), Fault> {
        let g = place.g()?;
        self.world.goroutines[g].expect(from)?;
        if self.activities.is_busy(g) {
            self.abandon_activities_of(&mut analysis, Place { g: Some(g), ..place }, g);
        }
        self.unbind(place)?;
        let goroutine = &mut self.world.goroutines[g];
        if goroutine.is_indexed {
            self.by_id.remove(goroutine.id.get());
        }
        let transition = goroutine.pass(g, from, place.span(State::Dead, Cause::Destroy), None);
        self.report(analysis, transition);
        analysis.retire(g, &self.world);
        self.free.push(g);
        Ok(())
    }
}
