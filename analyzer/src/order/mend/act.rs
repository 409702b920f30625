//! Events of either format in one vocabulary, still under the file's ids.

use std::io;

use gmpscope_wire::{GoStatus, ProcStatus};

use crate::decode::{LocalStack, LocalString};
use crate::order::What;

/// Events in the order in which they happened: one thread's, one P's, or the CPU samples.
pub trait Lane {
    /// The next cue. The lane may first offer `shortcut` cues of the kinds that may run ahead of other
    /// lanes, and pass those that it takes.
    fn next(&mut self, shortcut: impl FnMut(&Cue) -> bool) -> io::Result<Option<Cue>>;
}

/// An act, and when and where it happened.
#[derive(Clone, Copy, Debug)]
pub struct Cue {
    pub ticks: u64,
    pub on: On,
    pub act: Act,
    /// Its size in the input.
    pub len: u32,
}

impl Cue {
    pub const IDLE: Self = Self { ticks: 0, on: On::Nothing, act: Act::Break, len: 0 };
}

/// What an event belongs to, by id.
#[derive(Clone, Copy, Debug)]
pub enum On {
    Thread(u64),
    /// Whichever thread holds this P.
    Proc(u64),
    Nothing,
}

/// A sequence number. `None` is whichever comes next.
pub type Seq = Option<u64>;

/// What an event does.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// `stack` is where it stands, `start_stack` where it began. A syscall status names its thread.
    GoStatus {
        id: u64,
        status: GoStatus,
        seq: u32,
        stack: Option<LocalStack>,
        start_stack: Option<LocalStack>,
    },
    GoCreate {
        id: u64,
        status: GoStatus,
        seq: u32,
        start_stack: Option<LocalStack>,
        stack: Option<LocalStack>,
    },
    GoStart {
        id: u64,
        seq: Seq,
    },
    GoUnblock {
        id: u64,
        seq: Seq,
        stack: Option<LocalStack>,
    },
    GoSwitch {
        id: u64,
        seq: Seq,
        destroy: bool,
    },
    GoStop {
        reason: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    GoBlock {
        reason: Option<LocalString>,
        stack: Option<LocalStack>,
    },
    GoDestroy,
    GoSyscallBegin {
        p_seq: Seq,
        stack: Option<LocalStack>,
    },
    GoSyscallEnd,
    GoSyscallEndBlocked,
    /// Legacy: a call that kept its P. When it returned is not recorded.
    GoSyscall {
        stack: Option<LocalStack>,
    },
    /// Legacy: the moment at which a blocking call returned.
    GoReturned {
        id: u64,
        seq: u64,
    },
    /// Legacy: the goroutine's thread has a P again after a blocking call.
    GoSysExit {
        id: u64,
        seq: Seq,
    },
    ProcStatus {
        id: u64,
        status: ProcStatus,
    },
    ProcStart {
        id: u64,
        seq: Seq,
    },
    ProcStop,
    ProcSteal {
        id: u64,
        seq: Seq,
    },
    /// Legacy: sets GOMAXPROCS, and the Ps not met so far are idle.
    Gomaxprocs {
        procs: u32,
    },
    Sample {
        id: u64,
        stack: Option<LocalStack>,
    },
    /// Changes the state of no goroutine or P. The collector's sequence numbers are ignored.
    Note(What),
    /// Events of this lane may be missing here.
    Break,
}

impl Cue {
    pub fn sample(sample: &gmpscope_wire::table::Sample, stack: Option<LocalStack>) -> Self {
        let act = Act::Sample { id: sample.goroutine, stack };
        Self { ticks: sample.time, on: On::Thread(sample.thread), act, len: 0 }
    }
}
