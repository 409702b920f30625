//! Turns transitions and notes back into events, as one generation.

use std::io::{self, Write};

use foldhash::HashSet;
use gmpscope_wire::table::Sample;
use gmpscope_wire::{EventKind as Kind, GoStatus, NO_THREAD};

use super::model::{Model, Whereabouts};
use super::writer::{Writer, stack_id};
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, Note, Proc, ProcState, ProcTransition, Slot,
    State, Thread, Transition, World,
};

/// The wait reason of a goroutine in a gap, since Go's format has no way to say that a state is unknown.
pub const LOST: &str = "unknown: events are missing";

pub struct Rewrite<'a> {
    model: Model<'a>,
    tasks: HashSet<u64>,
    sweeping: HashSet<u64>,
    /// Odd while the collector runs.
    gc_seq: u64,
    /// Go wants it said by a running goroutine.
    gomaxprocs: Option<u32>,
}

fn id_of(g: Option<Slot>, world: &World) -> Option<u64> {
    g.map(|g| world.goroutine(g).id.get())
}

fn whereabouts(thread: Option<Thread>, p: Option<Proc>, world: &World) -> Whereabouts {
    Whereabouts { m: thread.map(|thread| world.thread(thread).id), p: p.map(|p| world.proc(p).id) }
}

impl<'a> Rewrite<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        let (tasks, sweeping) = <_>::default();
        Self { model: Model::new(Writer::new(out)), tasks, sweeping, gc_seq: 0, gomaxprocs: None }
    }

    pub fn finish(mut self, world: &World) -> io::Result<()> {
        // A trace ends with its last event, and the window may end in a quiet stretch.
        self.model.writer.reach(world.now);
        let running = world
            .goroutines()
            .find(|(_, g)| g.span.state == State::Running)
            .map(|(_, g)| g.id.get());
        if world
            .gomaxprocs
            .and_then(|procs| self.on_goroutine(running, Kind::ProcsChange, &[procs.into(), 0]))
            .is_none()
        {
            self.model.mark_time();
        }
        self.model.into_writer().finish(&world.symbols)
    }

    /// Writes an activity's beginning or end on the running goroutine `g`, if Go would accept it there.
    fn activity(&mut self, activity: &Activity, begins: bool, g: u64, world: &World) -> Option<()> {
        let m = self.model.running(g)?;
        let name =
            self.model.writer.name(activity.name.map_or("", |name| world.symbols.name(name)));
        let (task, stack) = (activity.task.map_or(0, |task| task.0), stack_id(activity.stack));
        let parent = activity.parent.map_or(0, |parent| parent.0);
        let toggle =
            |set: &mut HashSet<u64>, key| if begins { set.insert(key) } else { set.remove(&key) };
        let (fits, seq) = match activity.kind {
            ActivityKind::Task => (toggle(&mut self.tasks, task) || !begins, 0),
            ActivityKind::Sweep => (toggle(&mut self.sweeping, self.model.proc_of(m)?), 0),
            ActivityKind::Gc => {
                let fits = begins == self.gc_seq.is_multiple_of(2);
                self.gc_seq += u64::from(fits);
                (fits, self.gc_seq)
            }
            kind => {
                let open = &mut self.model.gs.get_mut(&g)?.open;
                let is_region = kind == ActivityKind::Region;
                let fits = match (begins, open.iter().rposition(|&(other, ..)| other == kind)) {
                    (true, Some(_)) if !is_region => false,
                    (true, _) => {
                        open.push((kind, task, name));
                        true
                    }
                    (false, Some(at)) => {
                        open[at] == (kind, task, name) && open.remove(at).0 == kind
                    }
                    (false, None) => is_region,
                };
                (fits, 0)
            }
        };
        let (kind, args): (_, &[u64]) = match (activity.kind, begins) {
            (ActivityKind::Gc, true) => (Kind::GCBegin, &[seq, stack]),
            (ActivityKind::Gc, false) => (Kind::GCEnd, &[seq]),
            (ActivityKind::StopTheWorld, true) => (Kind::STWBegin, &[name, stack]),
            (ActivityKind::StopTheWorld, false) => (Kind::STWEnd, &[]),
            (ActivityKind::Sweep, true) => (Kind::GCSweepBegin, &[stack]),
            // The bytes swept and reclaimed are not kept by the reader.
            (ActivityKind::Sweep, false) => (Kind::GCSweepEnd, &[0, 0]),
            (ActivityKind::MarkAssist, true) => (Kind::GCMarkAssistBegin, &[stack]),
            (ActivityKind::MarkAssist, false) => (Kind::GCMarkAssistEnd, &[]),
            (ActivityKind::Task, true) => (Kind::UserTaskBegin, &[task, parent, name, stack]),
            (ActivityKind::Task, false) => (Kind::UserTaskEnd, &[task, 0]),
            (ActivityKind::Region, true) => (Kind::UserRegionBegin, &[task, name, stack]),
            (ActivityKind::Region, false) => (Kind::UserRegionEnd, &[task, name, 0]),
        };
        fits.then(|| self.model.emit(m, kind, args))
    }

    fn on_goroutine(&mut self, g: Option<u64>, kind: Kind, args: &[u64]) -> Option<()> {
        let m = self.model.running(g?)?;
        self.model.emit(m, kind, args);
        Some(())
    }
}

impl Analysis for Rewrite<'_> {
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let (model, span, goroutine) =
            (&mut self.model, &transition.opened, world.goroutine(transition.g));
        let (g, stack, at) =
            (goroutine.id.get(), stack_id(span.stack), whereabouts(span.thread, span.proc, world));
        model.writer.reach(transition.at);
        let status = match span.state {
            _ if transition.cause == Cause::End => return,
            State::Running => Some(GoStatus::Running),
            State::Runnable => Some(GoStatus::Runnable),
            State::Syscall => Some(GoStatus::Syscall),
            State::Waiting | State::Unknown => Some(GoStatus::Waiting),
            State::Dead => None,
        };
        let known = model.gs.get(&g).map(|g| g.status);
        let mut reason = || match span.state {
            State::Unknown => model.writer.name(LOST),
            _ => model
                .writer
                .name(world.symbols.reason(span.reason).as_deref().unwrap_or("unspecified")),
        };
        match (known, status) {
            (None, None) => {}
            (None, Some(status)) if transition.cause == Cause::Create => {
                model.create(
                    g,
                    status,
                    [stack_id(goroutine.stack), stack],
                    id_of(transition.by, world),
                    at,
                );
            }
            (None, Some(status)) => model.restate(g, status, stack_id(goroutine.stack), at),
            (_, None) => model.leave(g, None, &[]),
            (_, Some(GoStatus::Running)) => _ = model.run(g, at),
            (Some(GoStatus::Syscall), Some(GoStatus::Syscall)) => {}
            (_, Some(GoStatus::Syscall)) => model.enter_syscall(g, stack, at),
            (Some(GoStatus::Waiting), Some(GoStatus::Waiting))
                if transition.cause == Cause::Status => {}
            (Some(GoStatus::Running), _) | (_, Some(GoStatus::Waiting)) => {
                let args = [reason(), stack];
                model.leave(g, status, &args);
            }
            (_, Some(GoStatus::Runnable)) => {
                let waker = id_of(transition.by, world).and_then(|waker| model.running(waker));
                model.ready(g, waker.or(at.m), stack);
            }
        }
        if let Some(procs) = self.gomaxprocs
            && self.on_goroutine(Some(g), Kind::ProcsChange, &[procs.into(), 0]).is_some()
        {
            self.gomaxprocs = None;
        }
    }

    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        let p = world.proc(transition.p);
        self.model.writer.reach(transition.at);
        match (transition.from, transition.to, p.thread) {
            (_, ProcState::Idle, _) => self.model.release(p.id),
            (ProcState::Idle | ProcState::Unknown, ProcState::Running, Some(thread)) => {
                self.model.acquire(world.thread(thread).id, Some(p.id));
            }
            _ => {}
        }
    }

    fn note(&mut self, note: &Note, world: &World) {
        self.model.writer.reach(note.at);
        let (g, at) = (id_of(note.g, world), whereabouts(note.thread, note.proc, world));
        let heap = at.m.filter(|&m| self.model.proc_of(m).is_some());
        _ = match note.fact {
            Fact::Begin(activity) if !activity.cut => {
                g.and_then(|g| self.activity(activity, true, g, world))
            }
            Fact::End { activity, finished: true } => {
                g.and_then(|g| self.activity(activity, false, g, world))
            }
            Fact::Log { task, key, value, stack } => {
                let (key, value) = (self.model.writer.name(key), self.model.writer.text(value));
                self.on_goroutine(
                    g,
                    Kind::UserLog,
                    &[task.map_or(0, |task| task.0), key, value, stack_id(stack)],
                )
            }
            Fact::Label(label) => {
                let label = self.model.writer.name(&**world.symbols.name(label));
                self.on_goroutine(g, Kind::GoLabel, &[label])
            }
            Fact::Gomaxprocs(procs) => {
                let said = self.on_goroutine(g, Kind::ProcsChange, &[procs.into(), 0]);
                self.gomaxprocs = said.is_none().then_some(procs);
                said
            }
            Fact::HeapAlloc(bytes) => heap.map(|m| self.model.emit(m, Kind::HeapAlloc, &[bytes])),
            Fact::HeapGoal(bytes) => heap.map(|m| self.model.emit(m, Kind::HeapGoal, &[bytes])),
            Fact::Sample(stack) => {
                let (thread, proc) = (at.m.unwrap_or(NO_THREAD), at.p.unwrap_or(u64::MAX));
                let sample = Sample {
                    time: 0,
                    thread,
                    proc,
                    goroutine: g.unwrap_or(0),
                    stack: stack_id(stack),
                };
                stack.map(|_| self.model.writer.sample(sample))
            }
            _ => None,
        };
    }

    fn has_given_up(&self) -> bool {
        self.model.writer.outcome.is_err()
    }
}
