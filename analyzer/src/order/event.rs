//! The compact, ordered event that every input format is turned into.
//!
//! As on the wire, an event names only its thread; the thread's P and goroutine follow from earlier
//! events. Every handle is local to one unit, and is introduced by an event before it is used.

use gmpscope_wire::extension::RecordKind;
use gmpscope_wire::{EventKind, GoStatus, ProcStatus};

use crate::Nanos;
use crate::decode::{LocalStack, LocalString};
use crate::dense::handle;

handle! {
    /// A goroutine, from its `GoStatus` or `GoCreate`. It may be reused once that goroutine ends.
    LocalG
}
handle! {
    /// A P, from its `ProcStatus`.
    LocalP
}
handle! {
    /// A thread, from its `Thread`.
    LocalThread
}

/// A 64-bit argument that does not pad an event.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Wide(pub u64);

/// One ordered event.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// When it happened.
    pub at: Nanos,
    /// On which thread, if any.
    pub thread: Option<LocalThread>,
    /// What happened.
    pub what: What,
}

const _: () = assert!(size_of::<Event>() == 40);

/// Go's events of the same names, with sequence numbers checked and gone. See [`EventKind`].
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
#[expect(missing_docs, reason = "the wire's table describes them")]
pub enum What {
    /// Introduces the event's thread.
    Thread {
        id: Wide,
    },
    /// A running or syscall status binds to the event's thread. It may be repeated, to no effect.
    GoStatus {
        status: GoStatus,
        g: LocalG,
        id: Wide,
        stack: Option<LocalStack>,
    },
    /// A running or syscall status binds to the event's thread. It may be repeated, to no effect.
    ProcStatus {
        status: ProcStatus,
        p: LocalP,
        id: Wide,
    },
    /// Also `GoCreateBlocked` and `GoCreateSyscall`, told apart by `status`.
    GoCreate {
        status: GoStatus,
        g: LocalG,
        id: Wide,
        start_stack: Option<LocalStack>,
        stack: Option<LocalStack>,
    },
    GoStart {
        g: LocalG,
    },
    /// Also `GoDestroySyscall`.
    GoDestroy,
    GoStop {
        reason: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    GoBlock {
        reason: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    GoUnblock {
        g: LocalG,
        stack: Option<LocalStack>,
    },
    /// Also `GoSwitchDestroy`.
    GoSwitch {
        destroy: bool,
        g: LocalG,
    },
    GoSyscallBegin {
        stack: Option<LocalStack>,
    },
    GoSyscallEnd,
    GoSyscallEndBlocked,
    GoLabel {
        label: Option<LocalString>,
    },
    ProcStart {
        p: LocalP,
    },
    ProcStop,
    ProcSteal {
        p: LocalP,
    },
    ProcsChange {
        procs: u32,
    },
    STWBegin {
        kind: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    STWEnd,
    GCActive {
        seq: Wide,
    },
    GCBegin {
        seq: Wide,
        stack: Option<LocalStack>,
    },
    GCEnd {
        seq: Wide,
    },
    GCSweepActive {
        p: LocalP,
    },
    GCSweepBegin {
        stack: Option<LocalStack>,
    },
    GCSweepEnd,
    GCMarkAssistActive {
        g: LocalG,
    },
    GCMarkAssistBegin {
        stack: Option<LocalStack>,
    },
    GCMarkAssistEnd,
    HeapAlloc {
        bytes: Wide,
    },
    HeapGoal {
        bytes: Wide,
    },
    UserTaskBegin {
        task: Wide,
        parent: Wide,
        name: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    UserTaskEnd {
        task: Wide,
    },
    UserRegionBegin {
        task: Wide,
        name: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    UserRegionEnd {
        task: Wide,
        name: Option<LocalString>,
    },
    UserLog {
        task: Wide,
        key: Option<LocalString>,
        value: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    /// A CPU sample. `id` is its goroutine's, or 0; `g` is set if the unit has met that goroutine.
    Sample {
        g: Option<LocalG>,
        id: Wide,
        stack: Option<LocalStack>,
    },
    /// Ends a unit that was not sent whole: how many events that saved (wrapping), and the time of the latest.
    PassedOver {
        events: Wide,
        end: Wide,
    },
    /// What only legacy and salvaged units and outlines say.
    Mend(Mend),
    /// An event of the allocation experiment.
    Experiment {
        kind: EventKind,
        args: [Wide; 3],
    },
    /// An extension record. If `local`, its `g` argument is the index of a [`LocalG`] and not an id.
    Extension {
        kind: RecordKind,
        local: bool,
        args: [Wide; 3],
    },
}

/// What a unit says when its events do not follow Go's present rules.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant's line describes its fields")]
pub enum Mend {
    /// Whole threads may be missing from here on: every P is lost, and every goroutine not waiting.
    ThreadsMissing,
    /// The unit starts over from here: every P and goroutine is lost, and handles are given anew.
    Restart,
    /// A goroutine's state is unknown from here. `g` is set if the unit has met it.
    GoLost { g: Option<LocalG>, id: Wide },
    /// A P's state is unknown from here.
    ProcLost { p: LocalP },
    /// As a `GoStatus`, but it holds from its own time and overrules what was known.
    GoFound {
        status: GoStatus,
        g: LocalG,
        id: Wide,
        stack: Option<LocalStack>,
        start_stack: Option<LocalStack>,
    },
    /// As a `ProcStatus`, but it holds from its own time and overrules what was known.
    ProcFound { status: ProcStatus, p: LocalP, id: Wide },
    /// As a `GoSyscallEndBlocked`, for a goroutine whose thread may be unknown.
    SyscallReturn { g: LocalG },
    /// In an outline, sums of hashes of the runnable and waiting goroutines as the unit starts and ends.
    OffThread { at_start: Wide, at_end: Wide },
}
