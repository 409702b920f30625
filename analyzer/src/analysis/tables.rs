//! A trace as relational tables, row by row. `docs/export.md` describes the columns.

use super::goroutines::Ledger;
use super::leaks::LeaksView;
use super::preemptions::Classifier;
use super::spans::ClosedSpan;
use super::steals::Detector;
use crate::Damage;
use crate::dense::Handle;
use crate::timeline::{
    ActivityKind, Analysis, Fact, Frame, Name, Note, Proc, ProcTransition, Slot, StackId, State,
    Text, Transition, World,
};
use crate::view::{Column, Datum, Rows, Schema};

macro_rules! tables {
    ($($table:ident { $($column:ident: $type:ident),* })*) => {
        /// The tables of one source, each written to an `R`.
        pub struct Tables<R> {
            $($table: R,)*
        }

        impl<R> Tables<R> {
            /// Opens every table.
            pub fn open<E>(mut open: impl FnMut(&'static Schema) -> Result<R, E>) -> Result<Self, E> {
                Ok(Self {
                    $($table: open(&Schema {
                        name: stringify!($table),
                        columns: &[$((stringify!($column), Column::$type)),*],
                    })?,)*
                })
            }

            /// Hands every table back, to be closed.
            pub fn into_parts(self) -> impl Iterator<Item = R> {
                [$(self.$table),*].into_iter()
            }
        }
    };
}

tables! {
    sources { kind: Text, started_unix_ns: Int, start_ns: Int, duration_ns: Int, gomaxprocs: Int, conclusive: Bool,
        damage: Text, bytes_lost: Int }
    goroutines { goroutine: Int, function: Text, created_ns: Int, ended_ns: Int, creator: Int, creation_stack: Int,
        end_state: Text, running_ns: Int, runnable_ns: Int, waiting_ns: Int, syscall_ns: Int, runs: Int }
    spans { goroutine: Int, state: Text, start_ns: Int, duration_ns: Int, unfinished: Bool, reason: Text,
        reason_inferred: Bool, p: Int, m: Int, waker: Int, stack: Int, waker_stack: Int }
    stacks { stack: Int, depth: Int, function: Text, file: Text, line: Int }
    steals { goroutine: Int, time_ns: Int, thief: Int, victim: Int, delay_ns: Int, inferred: Bool }
    preemptions { goroutine: Int, time_ns: Int, p: Int, cause: Text, inferred: Bool, ran_ns: Int, delay_ns: Int,
        stack: Int }
    regions { goroutine: Int, name: Text, task: Int, start_ns: Int, duration_ns: Int, unfinished: Bool, stack: Int }
    tasks { task: Int, name: Text, parent: Int, goroutine: Int, start_ns: Int, duration_ns: Int, unfinished: Bool,
        stack: Int }
    leak_groups { verdict: Text, count: Int, function: Text, reason: Text, blocked_at: Text, created_at: Text,
        age_ns: Int, growth_per_second: Real, evidence: Text }
}

macro_rules! row {
    ($($value:expr),*) => { &[$(Datum::from($value)),*] };
}

fn number(stack: Option<StackId>) -> Option<usize> {
    stack.map(Handle::index)
}

fn text(name: Option<Name>, world: &World) -> Option<&Text> {
    name.map(|name| world.symbols.name(name))
}

impl<R: Rows> Tables<R> {
    /// The analysis that fills the tables of a trace's events.
    pub fn of_trace(&mut self) -> impl Analysis {
        Filling {
            tables: self,
            ledger: Ledger::default(),
            steals: Detector::default(),
            stops: Classifier::default(),
        }
    }

    /// Adds what is known only at the end. A dump has no `world`.
    pub fn conclude(&mut self, world: Option<&World>, leaks: &LeaksView, damage: &[Damage]) {
        let damage = Damage::combined(damage);
        self.sources.push(row![
            if world.is_some() { "trace" } else { "dump" },
            world.and_then(|world| i64::try_from(world.started?.as_nanosecond()).ok()),
            world.map(|world| world.start),
            world.map(World::duration),
            world.and_then(|world| world.gomaxprocs),
            leaks.conclusive,
            damage.as_ref().map(|damage| &*damage.reason),
            damage.as_ref().map(|damage| damage.bytes_lost)
        ]);
        for group in &leaks.groups {
            let [blocked_at, created_at] = [&group.blocked_at, &group.created_at]
                .map(|at| at.as_ref().map(Frame::file_and_line));
            self.leak_groups.push(row![
                group.verdict.name(),
                group.count,
                group.function.as_ref(),
                group.reason.as_ref(),
                blocked_at.as_deref(),
                created_at.as_deref(),
                group.age_ns,
                group.growth_per_second,
                &*group.evidence.join("; ")
            ]);
        }
        let Some(symbols) = world.map(|world| &world.symbols) else { return };
        for stack in symbols.stacks().map(Some) {
            for (depth, Frame { function, file, line }) in symbols.frames(stack).enumerate() {
                let (file, line) = (
                    Some(file).filter(|file| !file.is_empty()),
                    Some(*line).filter(|&line| line > 0),
                );
                self.stacks.push(row![number(stack), depth, function, file, line]);
            }
        }
    }
}

struct Filling<'a, R> {
    tables: &'a mut Tables<R>,
    ledger: Ledger,
    steals: Detector,
    stops: Classifier,
}

impl<R: Rows> Analysis for Filling<'_, R> {
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let (id, proc) = (world.goroutine(transition.g).id, |p: Proc| world.proc(p).id);
        self.ledger.add(transition, world);
        if let Some(closed @ ClosedSpan { span, .. }) = ClosedSpan::of(transition, world) {
            self.tables.spans.push(row![
                id,
                span.state.label(),
                span.start,
                closed.end - span.start,
                closed.unfinished,
                world.symbols.reason_text(span.reason),
                closed.is_reason_inferred(),
                span.proc.map(proc),
                span.thread.map(|thread| world.thread(thread).id),
                span.waker,
                number(span.stack),
                number(closed.waker_stack)
            ]);
        }
        if let Some(steal) = self.steals.goroutine(transition, world) {
            let (thief, victim, inferred) =
                (proc(steal.thief), steal.victim.map(proc), !self.steals.is_exact(world));
            self.tables.steals.push(row![
                id,
                steal.at,
                thief,
                victim,
                steal.at - steal.since,
                inferred
            ]);
        }
        if let Some(stop) =
            self.stops.goroutine(transition, world).filter(|stop| stop.kind.is_preemption())
        {
            let (p, cause, stack) = (stop.proc.map(proc), stop.kind.name(), number(stop.stack));
            self.tables.preemptions.push(row![
                id,
                stop.at,
                p,
                cause,
                stop.inferred,
                stop.ran,
                stop.delay,
                stack
            ]);
        }
    }

    fn proc(&mut self, transition: &ProcTransition, _: &World) {
        self.steals.proc(transition);
    }

    fn note(&mut self, note: &Note, world: &World) {
        self.steals.note(note, world);
        self.stops.note(note);
        let Fact::End { activity, finished } = note.fact else { return };
        if note.g.is_some_and(|g| world.share(g, activity.start, note.at).is_none()) {
            return;
        }
        let (name, stack, goroutine) =
            (text(activity.name, world), number(activity.stack), activity.goroutine);
        let (start, duration, unfinished) =
            (activity.start, note.at - activity.start, activity.cut || !finished);
        let [task, parent] = [activity.task, activity.parent].map(|task| task.map(|task| task.0));
        match activity.kind {
            ActivityKind::Region => self
                .tables
                .regions
                .push(row![goroutine, name, task, start, duration, unfinished, stack]),
            ActivityKind::Task => self
                .tables
                .tasks
                .push(row![task, name, parent, goroutine, start, duration, unfinished, stack]),
            _ => {}
        }
    }

    fn retire(&mut self, g: Slot, world: &World) {
        let (times, goroutine) = (self.ledger.take_times(g), world.goroutine(g));
        let (state, since) = (goroutine.span.state, goroutine.span.start);
        if world.shows(g) {
            self.tables.goroutines.push(row![
                goroutine.id,
                text(goroutine.function, world),
                goroutine.created,
                (state == State::Dead).then_some(since),
                goroutine.creator,
                number(goroutine.creation_stack),
                (state != State::Unknown).then(|| state.label()),
                times.running_ns,
                times.runnable_ns,
                times.waiting_ns,
                times.syscall_ns,
                times.runs
            ]);
        }
    }

    fn has_given_up(&self) -> bool {
        self.tables.spans.has_failed()
    }
}
