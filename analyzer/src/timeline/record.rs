//! What the stitcher tells an analysis.

use gmpscope_wire::extension::{self, ObjectKind, PreemptCause, Proof, Queue, RecordKind};
use gmpscope_wire::{EventKind, GoStatus};
use serde::Serialize;

use super::{GoId, Name, Proc, Reason, Slot, StackId, Thread};
use crate::Nanos;

/// A goroutine's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// On a thread.
    Running,
    /// Waiting for a P.
    Runnable,
    /// Blocked.
    Waiting,
    /// In a system call, or in C.
    Syscall,
    /// Ended, or not yet created.
    Dead,
    /// Outside what was recorded: before the start, in a gap, or after the end.
    Unknown,
}

impl State {
    /// How many states there are, for arrays indexed by `state as usize`.
    pub const COUNT: usize = 6;
    /// The states that a goroutine spends time in. They are the first four.
    pub const LIVE: [Self; 4] = [Self::Running, Self::Runnable, Self::Waiting, Self::Syscall];

    /// Whether it is one of [`LIVE`](Self::LIVE).
    #[inline(always)]
    pub fn is_live(self) -> bool {
        self < Self::Dead
    }

    /// Its name in output.
    pub fn label(self) -> &'static str {
        ["running", "runnable", "waiting", "syscall", "dead", "unknown"][self as usize]
    }
}

impl From<GoStatus> for State {
    #[inline(always)]
    fn from(status: GoStatus) -> Self {
        match status {
            GoStatus::Running => Self::Running,
            GoStatus::Runnable => Self::Runnable,
            GoStatus::Waiting => Self::Waiting,
            GoStatus::Syscall => Self::Syscall,
        }
    }
}

/// The event that changed a goroutine's state, by Go's name less its `Go`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// It was found in this state, at the start or after a gap.
    Status,
    /// It was created: runnable, or waiting if a coroutine, or in a syscall if a callback from C.
    Create,
    /// Runnable to running.
    Start,
    /// Running to runnable: preempted, or yielding.
    Stop,
    /// Running to waiting.
    Block,
    /// Waiting to runnable.
    Unblock,
    /// Waiting to runnable by a coroutine switch. It starts at once, without passing through a queue.
    Switch,
    /// Running to syscall.
    SyscallBegin,
    /// Syscall to running, with the same P.
    SyscallEnd,
    /// Syscall to runnable, having lost its P.
    SyscallEndBlocked,
    /// It ended.
    Destroy,
    /// A gap begins.
    Gap,
    /// The trace or the window ends.
    End,
}

/// A stretch of one state, described by the event that opened it.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// When it opened.
    pub start: Nanos,
    /// The state.
    pub state: State,
    /// What opened it.
    pub cause: Cause,
    /// Why it blocked or stopped. If `cause` is `Status`, this is inferred from the stack, or unknown.
    pub reason: Reason,
    /// Whether it really opened before `start`, where the trace, the window or a gap cuts it.
    pub cut: bool,
    /// The event's stack: the waker's after `Unblock`, the creator's after `Create`, else its own.
    pub stack: Option<StackId>,
    /// The P that the event happened on: for a running span, the one that it started on.
    pub proc: Option<Proc>,
    /// The thread that the event happened on.
    pub thread: Option<Thread>,
    /// The goroutine that woke or created it. The netpoller and timers are no goroutine.
    pub waker: Option<GoId>,
}

impl Span {
    /// A span of which only this much is known.
    #[inline(always)]
    pub(crate) fn bare(start: Nanos, state: State, cause: Cause) -> Self {
        let cut = cause == Cause::Status;
        Self {
            start,
            state,
            cause,
            reason: Reason::NONE,
            cut,
            stack: None,
            proc: None,
            thread: None,
            waker: None,
        }
    }
}

/// One span of a goroutine closes and the next opens.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// The goroutine.
    pub g: Slot,
    /// When.
    pub at: Nanos,
    /// Why.
    pub cause: Cause,
    /// The span that ends. It is `Dead` before a `Create` and `Unknown` before a `Status`.
    pub closed: Span,
    /// The span that begins. It is `Dead` after a `Destroy` and `Unknown` after a `Gap` or `End`.
    pub opened: Span,
    /// The other goroutine that caused it: the waker or creator.
    pub by: Option<Slot>,
}

impl Transition {
    /// How long the closed span lasted.
    #[inline(always)]
    pub fn duration(&self) -> Nanos {
        // No span closes before it opens.
        Nanos(self.at.0.wrapping_sub(self.closed.start.0))
    }

    /// Whether the closed span is open at either end, so that it really lasted longer.
    #[inline(always)]
    pub fn is_unfinished(&self) -> bool {
        self.closed.cut || self.opened.state == State::Unknown
    }
}

/// A P's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcState {
    /// A thread holds it, and runs a goroutine or looks for one.
    Running,
    /// No thread holds it.
    Idle,
    /// Its thread is in a system call.
    Syscall,
    /// Outside what was recorded.
    Unknown,
}

/// A P changes state.
#[derive(Clone, Copy, Debug)]
pub struct ProcTransition {
    /// The P.
    pub p: Proc,
    /// When.
    pub at: Nanos,
    /// Since when it was in the old state.
    pub since: Nanos,
    /// The old state.
    pub from: ProcState,
    /// The new state.
    pub to: ProcState,
    /// The thread that held it until now; the new holder is in the world.
    pub held_by: Option<Thread>,
    /// Whether it was taken from a thread in a system call (`ProcSteal`). That moves no goroutine.
    pub retaken: bool,
}

/// Something other than a change of state, and where it happened.
#[derive(Clone, Copy, Debug)]
pub struct Note<'a> {
    /// When. The beginning of an activity that has no event for it is dated back.
    pub at: Nanos,
    /// The goroutine that did it.
    pub g: Option<Slot>,
    /// The P that it happened on.
    pub proc: Option<Proc>,
    /// The thread that it happened on.
    pub thread: Option<Thread>,
    /// What happened.
    pub fact: Fact<'a>,
}

/// What a [`Note`] says.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant's line describes its fields")]
pub enum Fact<'a> {
    /// An activity begins. Each is followed by one `End`.
    Begin(&'a Activity),
    /// An activity ends: by its own event if `finished`, else with its goroutine, at a gap or at the end.
    End { activity: &'a Activity, finished: bool },
    /// A log message. Its bytes need not be UTF-8.
    Log { task: Option<TaskId>, key: &'a [u8], value: &'a [u8], stack: Option<StackId> },
    /// The goroutine is labelled for this run, as the collector's workers are.
    Label(Name),
    /// A CPU sample.
    Sample(Option<StackId>),
    /// GOMAXPROCS is set or restated.
    Gomaxprocs(u32),
    /// The live heap's size in bytes.
    HeapAlloc(u64),
    /// The heap's goal in bytes.
    HeapGoal(u64),
    /// What only gmpscope's runtime records.
    Sched(Sched),
    /// An event of Go's allocation experiment, with its arguments.
    Experiment(EventKind, [u64; 3]),
}

/// The id of a user task. Work outside any task has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TaskId(pub u64);

/// What an [`Activity`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ActivityKind {
    /// A collection's mark phase.
    Gc,
    /// A stop of the world, from the request to the restart. Its name is the purpose.
    StopTheWorld,
    /// A P sweeping.
    Sweep,
    /// A goroutine made to help the collector.
    MarkAssist,
    /// A user task, which may end on another goroutine.
    Task,
    /// A user region. Those of one goroutine nest.
    Region,
}

/// A range of time with a beginning and an end event.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// What it is.
    pub kind: ActivityKind,
    /// The name of a task, region or stop, if that was recorded.
    pub name: Option<Name>,
    /// When it began.
    pub start: Nanos,
    /// Whether it really began before `start`.
    pub cut: bool,
    /// The goroutine that began it.
    pub goroutine: Option<GoId>,
    /// Where it began.
    pub stack: Option<StackId>,
    /// A task's own id, or the task that a region belongs to.
    pub task: Option<TaskId>,
    /// A task's parent.
    pub parent: Option<TaskId>,
}

/// The extension's records, resolved; see [`RecordKind`]. A spare P is no [`Proc`].
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the extension's table describes them")]
pub enum Sched {
    Steal {
        thief: Proc,
        victim: Proc,
        count: u64,
    },
    Stolen {
        g: Slot,
    },
    StealFailed {
        thief: Proc,
        attempts: u64,
    },
    Placed {
        g: Slot,
        queue: Queue,
        p: Option<Proc>,
    },
    QueueLengths {
        p: Proc,
        local: u64,
        global: u64,
    },
    Spinning(bool),
    /// It follows that goroutine's `Stop` transition.
    Preempted {
        g: Slot,
        cause: PreemptCause,
    },
    /// It follows that goroutine's `Block` transition.
    WaitsOn {
        g: Slot,
        kind: ObjectKind,
        object: u64,
    },
    Retaken {
        g: Slot,
        p: Proc,
    },
    Straggler {
        g: Slot,
    },
    Stuck {
        g: Slot,
        proof: Proof,
    },
    /// Any other record, and the goroutine that its `g` argument names.
    Other {
        kind: RecordKind,
        g: Option<Slot>,
        args: [u64; extension::MAX_ARGS],
    },
}
