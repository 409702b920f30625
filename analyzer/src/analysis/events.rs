//! The stream of transitions and notes as events under Go's names, handed on one by one.

use std::io;

use super::stacks::Stacks;
use crate::Nanos;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, GoId, Name, Note, Proc, ProcState,
    ProcTransition, Sched, Slot, StackId, State, Thread, Transition, World,
};
use crate::view::{Detail, EventRow};

/// Calls `write` for each event until that fails. Statuses appear only where they tell something new.
pub struct Events<W> {
    write: W,
    with_stacks: bool,
    stacks: Stacks,
    outcome: io::Result<()>,
}

/// An event's time and place.
#[derive(Clone, Copy)]
struct Head {
    at: Nanos,
    thread: Option<Thread>,
    proc: Option<Proc>,
    g: Option<Slot>,
    stack: Option<StackId>,
}

macro_rules! details {
    ($($name:ident = $value:expr),*) => { &[$((stringify!($name), Detail::from($value))),*] };
}

impl<W: FnMut(&EventRow) -> io::Result<()>> Events<W> {
    /// `with_stacks` gives whole stacks as well as their sites.
    pub fn new(with_stacks: bool, write: W) -> Self {
        Self { write, with_stacks, stacks: Stacks::default(), outcome: Ok(()) }
    }

    /// The first failure to write.
    pub fn finish(self) -> io::Result<()> {
        self.outcome
    }

    fn emit(
        &mut self,
        head: Head,
        event: &'static str,
        details: &[(&'static str, Detail)],
        world: &World,
    ) {
        let Head { at, thread, proc, g, stack } = head;
        let is_shown = g.map_or(world.scope.work.is_none(), |g| world.share(g, at, at).is_some());
        if !is_shown || self.outcome.is_err() {
            return;
        }
        let shown = self.stacks.get(stack, &world.symbols);
        self.outcome = (self.write)(&EventRow {
            at,
            event,
            m: thread.map(|thread| world.thread(thread).id),
            p: proc.map(|p| world.proc(p).id),
            goroutine: g.map(|g| world.goroutine(g).id),
            details,
            site: shown.site.as_ref(),
            stack: if self.with_stacks { &shown.frames } else { &[] },
        });
    }

    fn activity(&mut self, head: Head, activity: &Activity, begins: bool, world: &World) {
        let [begin, end, active] = match activity.kind {
            ActivityKind::Gc => ["GCBegin", "GCEnd", "GCActive"],
            ActivityKind::StopTheWorld => ["STWBegin", "STWEnd", "STWActive"],
            ActivityKind::Sweep => ["GCSweepBegin", "GCSweepEnd", "GCSweepActive"],
            ActivityKind::MarkAssist => {
                ["GCMarkAssistBegin", "GCMarkAssistEnd", "GCMarkAssistActive"]
            }
            ActivityKind::Task => ["UserTaskBegin", "UserTaskEnd", "UserTaskActive"],
            ActivityKind::Region => ["UserRegionBegin", "UserRegionEnd", "UserRegionActive"],
        };
        let event = match (begins, activity.cut) {
            (false, _) => end,
            (true, false) => begin,
            // One that is dated back would be out of order, and its end follows at once.
            (true, true) if head.at < world.now => return,
            (true, true) => active,
        };
        let [task, parent] = [activity.task, activity.parent].map(|task| task.map(|task| task.0));
        let head = Head { stack: activity.stack.filter(|_| begins), ..head };
        self.emit(
            head,
            event,
            details![name = text(activity.name, world), task = task, parent = parent],
            world,
        );
    }

    fn sched(&mut self, head: Head, sched: Sched, world: &World) {
        let id = |p: Proc| world.proc(p).id;
        let mut emit =
            |g, event, details: &[_]| self.emit(Head { g, ..head }, event, details, world);
        match sched {
            Sched::Steal { thief, victim, count } => {
                emit(
                    None,
                    "Steal",
                    details![thief = id(thief), victim = id(victim), count = count],
                );
            }
            Sched::Stolen { g } => emit(Some(g), "Stolen", &[]),
            Sched::StealFailed { thief, attempts } => {
                emit(None, "StealFailed", details![thief = id(thief), attempts = attempts])
            }
            Sched::Placed { g, queue, p } => {
                emit(Some(g), "Placed", details![queue = queue.label(), of_p = p.map(id)])
            }
            Sched::QueueLengths { p, local, global } => {
                emit(None, "QueueLengths", details![of_p = id(p), local = local, global = global]);
            }
            Sched::Spinning(on) => emit(None, "Spinning", details![on = u64::from(on)]),
            Sched::Preempted { g, cause } => {
                emit(Some(g), "Preempted", details![cause = cause.label()])
            }
            Sched::WaitsOn { g, kind, object } => {
                emit(Some(g), "WaitsOn", details![kind = kind.label(), object = object])
            }
            Sched::Retaken { g, p } => emit(Some(g), "Retaken", details![of_p = id(p)]),
            Sched::Straggler { g } => emit(Some(g), "Straggler", &[]),
            Sched::Stuck { g, proof } => emit(Some(g), "Stuck", details![proof = proof.label()]),
            Sched::Other { kind, g, args } => {
                let named = kind.args().iter().copied().zip(args.map(Detail::Number));
                emit(g, kind.name(), &named.filter(|&(name, _)| name != "g").collect::<Vec<_>>());
            }
        }
    }
}

fn text(name: Option<Name>, world: &World) -> Option<&str> {
    name.map(|name| &**world.symbols.name(name))
}

impl<W: FnMut(&EventRow) -> io::Result<()>> Analysis for Events<W> {
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, cause, closed, opened, .. } = *transition;
        let event = match (cause, closed.state, opened.state) {
            (Cause::Gap | Cause::End, ..) => return,
            (Cause::Status, ..) => "GoStatus",
            (Cause::Create, _, State::Waiting) => "GoCreateBlocked",
            (Cause::Create, _, State::Syscall) => "GoCreateSyscall",
            (Cause::Create, ..) => "GoCreate",
            (Cause::Start, ..) => "GoStart",
            (Cause::Stop, ..) => "GoStop",
            (Cause::Block, ..) => "GoBlock",
            (Cause::Unblock, ..) => "GoUnblock",
            (Cause::Switch, ..) => "GoSwitch",
            (Cause::SyscallBegin, ..) => "GoSyscallBegin",
            (Cause::SyscallEnd, ..) => "GoSyscallEnd",
            (Cause::SyscallEndBlocked, ..) => "GoSyscallEndBlocked",
            (Cause::Destroy, State::Syscall, _) => "GoDestroySyscall",
            (Cause::Destroy, ..) => "GoDestroy",
        };
        let is_status = cause == Cause::Status;
        let function = text(world.goroutine(g).function.filter(|_| !closed.state.is_live()), world);
        let reason = world.symbols.reason_text(opened.reason).filter(|_| !is_status);
        let (state, by) = (is_status.then(|| opened.state.label()), opened.waker.map(GoId::get));
        let head =
            Head { at, thread: opened.thread, proc: opened.proc, g: Some(g), stack: opened.stack };
        self.emit(
            head,
            event,
            details![
                state = state,
                function = function,
                reason = reason.map(|text| &**text),
                by = by
            ],
            world,
        );
    }

    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        let ProcTransition { p, at, from, to, held_by, retaken, .. } = *transition;
        let (event, state) = match (from, to) {
            (ProcState::Unknown, ProcState::Running) => ("ProcStatus", Some("running")),
            (ProcState::Unknown, ProcState::Syscall) => ("ProcStatus", Some("syscall")),
            (ProcState::Unknown, _) => ("ProcStatus", Some("idle")),
            (_, ProcState::Idle) => (if retaken { "ProcSteal" } else { "ProcStop" }, None),
            (ProcState::Idle, ProcState::Running) => ("ProcStart", None),
            _ => return,
        };
        let head = Head {
            at,
            thread: world.proc(p).thread.or(held_by),
            proc: Some(p),
            g: None,
            stack: None,
        };
        self.emit(head, event, details![state = state], world);
    }

    fn note(&mut self, note: &Note, world: &World) {
        let head =
            Head { at: note.at, thread: note.thread, proc: note.proc, g: note.g, stack: None };
        // These are facts about the whole program, whichever goroutine states them.
        let global = Head { g: None, ..head };
        let scoped = |activity: &Activity| match activity.kind {
            ActivityKind::Gc | ActivityKind::StopTheWorld => global,
            _ => head,
        };
        match note.fact {
            Fact::Begin(activity) => self.activity(scoped(activity), activity, true, world),
            Fact::End { activity, finished: true } => {
                self.activity(scoped(activity), activity, false, world)
            }
            Fact::End { .. } => {}
            Fact::Log { task, key, value, stack } => {
                let [key, value] =
                    [key, value].map(|bytes| Detail::Text(String::from_utf8_lossy(bytes)));
                let details = details![task = task.map(|task| task.0), key = key, value = value];
                self.emit(Head { stack, ..head }, "UserLog", details, world);
            }
            Fact::Label(label) => {
                self.emit(head, "GoLabel", details![label = text(Some(label), world)], world)
            }
            Fact::Sample(stack) => self.emit(Head { stack, ..head }, "CPUSample", &[], world),
            Fact::Gomaxprocs(procs) => {
                self.emit(global, "ProcsChange", details![procs = u64::from(procs)], world)
            }
            Fact::HeapAlloc(bytes) => {
                self.emit(global, "HeapAlloc", details![bytes = bytes], world)
            }
            Fact::HeapGoal(bytes) => self.emit(global, "HeapGoal", details![bytes = bytes], world),
            Fact::Sched(sched) => self.sched(head, sched, world),
            Fact::Experiment(kind, args) => {
                let names = kind.spec().args.unwrap_or_default().iter().map(|&(name, _)| name);
                self.emit(
                    head,
                    kind.spec().name,
                    &names.zip(args.map(Detail::Number)).collect::<Vec<_>>(),
                    world,
                );
            }
        }
    }

    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {
        let head = Head { at: start, thread: None, proc: None, g: None, stack: None };
        self.emit(head, "Gap", details![end_ns = end.0], world);
    }

    fn has_given_up(&self) -> bool {
        self.outcome.is_err()
    }
}
