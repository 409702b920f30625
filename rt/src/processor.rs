//! The processor (P): the right to run goroutines, with a run queue, timers and a trace buffer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

use crate::sched::global_queue::{Intake, Producer};
use crate::sched::local_queue::{LocalQueue, Stealable};
use crate::sched::steal::Pace;
use crate::state::{ProcState, StateCell};
use crate::task::Goroutine;
use crate::time::{Pacer, TimerStore};
use crate::trace::ProcTrace;

pub(crate) type ProcId = u32;

/// The most Ps that a runtime can have.
pub const MAX_PROCS: usize = 1024;

/// A count that only a P's holder raises, and others watch.
#[derive(Default)]
pub(crate) struct Progress(AtomicU64);

impl Progress {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn bump(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }
}

/// The side of a P that thieves and sysmon see.
pub(crate) struct Proc {
    pub id: ProcId,
    pub state: StateCell<ProcState>,
    /// The M that holds it, or 0.
    pub holder: AtomicU32,
    pub queue: Stealable,
    pub intake: Arc<CachePadded<Intake<Goroutine>>>,
    pub timers: Arc<TimerStore>,
    pub progress: CachePadded<Activity>,
    pub pace: CachePadded<Pace>,
}

#[derive(Default)]
pub(crate) struct Activity {
    pub polls: Progress,
    /// Go's schedtick. A goroutine from runnext continues the slice.
    pub slices: Progress,
    pub syscalls: Progress,
    /// When the last system call began.
    pub syscall_began: AtomicU64,
}

/// The side of a P that only its holder uses. Owning this is holding the P.
pub(crate) struct Processor {
    pub public: Arc<Proc>,
    pub queue: LocalQueue,
    pub intake: Producer<Goroutine>,
    pub pacer: Pacer,
    /// Slices until the global queue goes first.
    pub global_turn: u32,
    pub trace: ProcTrace,
}

impl Processor {
    pub fn new(id: ProcId, trace: ProcTrace) -> Box<Self> {
        let (queue, stealable) = LocalQueue::new();
        let intake = Producer::new();
        let public = Arc::new(Proc {
            id,
            state: StateCell::new(ProcState::Dead),
            holder: 0.into(),
            queue: stealable,
            intake: intake.intake().clone(),
            timers: Arc::default(),
            progress: CachePadded::default(),
            pace: CachePadded::default(),
        });
        Box::new(Self { public, queue, intake, pacer: Pacer::default(), global_turn: 0, trace })
    }
}
