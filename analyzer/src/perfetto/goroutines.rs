//! Goroutines as threads: their states and wakers, and under those their regions, waits and logs.

use foldhash::HashMap;

use super::canvas::Canvas;
use super::format::{Arg, Iid, Leaves, Thread, Track};
use super::plan::{Drawn, DrawnId, Plan};
use super::processors::{Cohort, Processors, RUNTIME, UNKNOWN};
use crate::Nanos;
use crate::dense::{Dense, handle};
use crate::timeline::{
    ActivityKind, Cause, Fact, GoId, Note, Reason, Slot, Span, State, Symbols, Transition, World,
};

handle! {
    /// A goroutine whose track is declared.
    OwnId
}

struct Own {
    thread: Thread,
    track: Track,
    /// Nothing on the track is later.
    written_until: Nanos,
    /// The activities that are open on the track, innermost last.
    open: Vec<(ActivityKind, Nanos)>,
    /// Whether Perfetto takes it to be runnable or in a syscall, although that has ended.
    lingers: bool,
}

#[derive(Clone, Copy, Default)]
struct Live {
    own: Option<OwnId>,
    /// Where it runs.
    cpu: Option<u16>,
}

pub struct Goroutines<'a> {
    plan: &'a Plan,
    /// The first pass's, since the second may not yet have met a goroutine's function.
    symbols: &'a Symbols,
    processors: Processors,
    slots: Dense<Slot, Live>,
    /// In the order in which they first appear.
    owns: Dense<OwnId, Own>,
    enrolled: Dense<DrawnId, Option<OwnId>>,
    lingering: Vec<(OwnId, Leaves)>,
    /// Wakers that are no goroutine.
    agents: HashMap<&'static str, Thread>,
}

impl<'a> Goroutines<'a> {
    pub fn new(canvas: &mut Canvas, plan: &'a Plan, world: &'a World) -> Self {
        Self {
            plan,
            symbols: &world.symbols,
            processors: Processors::new(canvas, plan, world.start),
            slots: Dense::default(),
            owns: Dense::default(),
            enrolled: Dense::default(),

            lingering: Vec::new(),
            agents: HashMap::default(),
        }
    }

    #[inline]
    pub fn transition(&mut self, canvas: &mut Canvas, change: &Transition, world: &World) {
        let &Transition { g, at, ref closed, ref opened, .. } = change;
        if !closed.state.is_live() {
            self.slots.entry(g).own = self.enrol(canvas, world.goroutine(g).id);
        }
        let Live { own, cpu } = self.slots[g];
        if let Some(cpu) = cpu.map(usize::from) {
            self.slots[g].cpu = None;
            self.processors.release(cpu);
            match own {
                Some(own) => stop(canvas, cpu, &mut self.owns[own].thread, opened, world),
                None => {
                    let cohort = Cohort::of(world.goroutine(g));
                    self.processors.pool(canvas, cpu, cohort, (closed.start, at), &world.symbols);
                }
            }
        }
        if let Some(own) = own {
            self.off_cpu(canvas, own, change, world);
        }
        if !self.lingering.is_empty() {
            self.settle(canvas, at);
        }
        if opened.state == State::Running {
            let cpu = self.processors.claim(canvas, opened.proc.map(|p| world.proc(p).id));
            self.slots[g].cpu = cpu.map(|cpu| cpu as u16);
            if let (Some(own), Some(cpu)) = (own, cpu) {
                self.processors.drain(canvas, cpu);
                canvas.out.run(cpu, at.0, &mut self.owns[own].thread);
            }
        }
    }

    fn enrol(&mut self, canvas: &mut Canvas, id: GoId) -> Option<OwnId> {
        let drawn = self.plan.drawn_by_id.get(id.get())?;
        Some(*self.enrolled.entry(drawn).get_or_insert_with(|| {
            let Drawn { function, is_system, .. } = self.plan.drawn[drawn];
            let function = function.map_or(UNKNOWN, |function| self.symbols.name(function));
            let (group, name) = match function.rsplit_once("::") {
                _ if is_system => (RUNTIME, function),
                // The UI shows only the start of a long path, which many functions share.
                Some((_, last)) => (function, &*format!("{last}, goroutine")),
                None => (function, "goroutine"),
            };
            let thread = self.processors.roster.goroutine(canvas, group, name, id);
            let track = canvas.out.thread_track(&thread);
            self.owns.push(Own {
                thread,
                track,
                written_until: Nanos::ZERO,
                open: Vec::new(),
                lingers: false,
            })
        }))
    }

    /// Draws the wait or syscall that ends, and the waking that may end it.
    #[inline]
    fn off_cpu(&mut self, canvas: &mut Canvas, id: OwnId, change: &Transition, world: &World) {
        let (closed, opened, symbols) = (&change.closed, &change.opened, &world.symbols);
        let own = &mut self.owns[id];
        let label = match closed.state {
            State::Waiting => Some(canvas.wait(closed.reason, symbols).0),
            State::Syscall => Some(canvas.syscall(closed.stack, symbols)),
            _ => None,
        };
        if let Some(label) = label {
            let args =
                [canvas.stack(closed.stack, symbols), canvas.unfinished(change.is_unfinished())];
            canvas.out.slice(
                own.track,
                closed.start.max(own.written_until).0,
                change.at.0,
                label,
                &args,
            );
            own.written_until = own.written_until.max(change.at);
        }
        own.lingers = matches!(closed.state, State::Runnable | State::Syscall)
            && !opened.state.is_live()
            && change.cause != Cause::End;
        if own.lingers {
            self.lingering.push((id, leaves(opened)));
        }
        if opened.state == State::Runnable
            && !matches!(closed.state, State::Running | State::Runnable)
        {
            self.wake(canvas, id, change, world);
        }
    }

    #[inline]
    fn wake(&mut self, canvas: &mut Canvas, id: OwnId, change: &Transition, world: &World) {
        let at = change.at.0;
        let waker = match change.by.map(|by| (by, *self.slots.entry(by))) {
            Some((_, Live { own: Some(_), cpu: Some(cpu) })) => {
                return canvas.out.wake_from(cpu.into(), at, &mut self.owns[id].thread);
            }
            Some((_, Live { own: Some(own), cpu: None })) => self.owns[own].thread.id(),
            Some((by, Live { own: None, cpu })) => {
                let (cpu, cohort) = (cpu.map_or(0, usize::from), Cohort::of(world.goroutine(by)));
                self.processors.stand_in(canvas, cpu, cohort, &world.symbols).id()
            }
            None => self.agent(canvas, agent_of(change)).id(),
        };
        canvas.out.wake_by(waker, at, &mut self.owns[id].thread);
    }

    fn agent(&mut self, canvas: &mut Canvas, name: &'static str) -> &Thread {
        self.agents
            .entry(name)
            .or_insert_with(|| self.processors.roster.thread(canvas, RUNTIME, name))
    }

    /// In Perfetto only a run ends a state, so these threads run for a nanosecond on an idle CPU.
    #[cold]
    fn settle(&mut self, canvas: &mut Canvas, at: Nanos) {
        let Some(cpu) = self.processors.idle() else { return };
        self.processors.drain(canvas, cpu);
        for (own, leaves) in self.lingering.drain(..) {
            let Own { thread, lingers, .. } = &mut self.owns[own];
            if std::mem::take(lingers) {
                canvas.out.run(cpu, at.0, thread);
                canvas.out.stop(cpu, at.0, thread, leaves);
            }
        }
    }

    /// Draws a note on its goroutine's track if that is its place, and says whether that is all.
    #[inline]
    pub fn note(&mut self, canvas: &mut Canvas, note: &Note, world: &World) -> bool {
        let Some(own) = note.g.and_then(|g| self.slots.get(g)?.own) else { return false };
        let (own, symbols) = (&mut self.owns[own], &world.symbols);
        let at = note.at.max(own.written_until);
        match note.fact {
            // One that is dated back to before what is drawn could not be nested around it.
            Fact::Begin(activity)
                if matches!(activity.kind, ActivityKind::Region | ActivityKind::MarkAssist)
                    && (!activity.cut || activity.start >= own.written_until) =>
            {
                let label = canvas.activity(activity, symbols);
                let task =
                    activity.task.map_or(Arg::None, |task| Arg::Number(canvas.keys.task, task.0));
                let args =
                    [canvas.stack(activity.stack, symbols), task, canvas.unfinished(activity.cut)];
                canvas.out.begin(own.track, at.0, label, &args);
                own.open.push((activity.kind, activity.start));
            }
            Fact::End { activity, .. } => {
                let this = (activity.kind, activity.start);
                let Some(depth) = own.open.iter().rposition(|&open| open == this) else {
                    return false;
                };
                own.open.remove(depth);
                canvas.out.end(own.track, at.0);
                // The wait that a gap or the end cuts off is still to be drawn, inside this.
                if world.goroutine(note.g.expect("it has a track")).span.state != State::Running {
                    return true;
                }
            }
            Fact::Log { key, value, stack, .. } => {
                let stack = canvas.stack(stack, symbols);
                canvas.log(own.track, at, key, value, [stack, Arg::None]);
            }
            _ => return false,
        }
        own.written_until = at;
        true
    }

    /// Records a CPU sample of a goroutine, or of a thread that runs none.
    pub fn sample(
        &mut self,
        canvas: &mut Canvas,
        g: Option<Slot>,
        at: Nanos,
        stack: Iid,
        world: &World,
    ) {
        let thread = match g.map(|g| (g, *self.slots.entry(g))) {
            Some((_, Live { own: Some(own), .. })) => &self.owns[own].thread,
            Some((g, Live { cpu, .. })) => {
                let (cpu, cohort) = (cpu.map_or(0, usize::from), Cohort::of(world.goroutine(g)));
                self.processors.stand_in(canvas, cpu, cohort, &world.symbols)
            }
            None => self.agent(canvas, "scheduler"),
        };
        canvas.out.sample(at.0, thread, stack);
    }

    pub fn retire(&mut self, g: Slot) {
        self.slots.take(g);
    }

    /// Returns the first CPU that is no P, if any was needed.
    pub fn finish(&mut self, canvas: &mut Canvas) -> Option<usize> {
        self.processors.finish(canvas)
    }
}

#[inline]
fn stop(canvas: &mut Canvas, cpu: usize, thread: &mut Thread, next: &Span, world: &World) {
    canvas.out.stop(cpu, next.start.0, thread, leaves(next));
    if next.state == State::Waiting {
        let (_, reason) = canvas.wait(next.reason, &world.symbols);
        canvas.out.explain(cpu, thread, reason);
    }
}

#[inline]
fn leaves(next: &Span) -> Leaves {
    match next.state {
        State::Runnable if next.reason == Reason::PREEMPTED => Leaves::Preempted,
        State::Runnable | State::Running => Leaves::Runnable,
        State::Waiting | State::Unknown => Leaves::Sleeping,
        State::Syscall => Leaves::Uninterruptible,
        State::Dead => Leaves::Dead,
    }
}

/// What made a goroutine runnable, if no goroutine did.
fn agent_of(change: &Transition) -> &'static str {
    match (change.closed.state, change.closed.reason) {
        (State::Unknown, _) => "not recorded",
        (State::Syscall, _) => "return from syscall",
        (_, Reason::NETWORK) => "network poller",
        (_, Reason::SLEEP) => "timer",
        _ => "scheduler",
    }
}
