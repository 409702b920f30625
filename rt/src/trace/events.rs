//! What each step of the scheduler writes. With tracing off, each is one test of a word the M owns.
//!
//! Go's reader wants a P for most events. An M that runs a goroutine without one, and a thread
//! that spawns from outside, hold a spare P that exists only in the trace.

use std::hint::cold_path;
use std::sync::Arc;

use gmpscope_tracer::extension::{
    FIRST_SPARE_PROC, ObjectKind, PreemptCause, Proof, Queue, RecordKind,
};
use gmpscope_tracer::stacks::{self, StackId};
use gmpscope_tracer::{Buffer, Epoch, GoStatus, ProcMark, Reason, Stream, Writer};

use crate::machine::{Local, MachineId};
use crate::park::WaitReason;
use crate::processor::ProcId;
use crate::sched::Shared;
use crate::task::{GoId, Goroutine};

pub(crate) struct ProcTrace {
    pub(super) mark: ProcMark,
    pub(super) buffer: Buffer,
}

impl ProcTrace {
    pub(super) fn new(id: ProcId, buffer: Buffer) -> Self {
        Self { mark: ProcMark::new(id.into()), buffer }
    }
}

pub(crate) struct ThreadTrace {
    /// `None` while nothing is recorded.
    pub(super) epoch: Option<Epoch>,
    pub(super) stream: Stream,
    /// The last event stopped a goroutine, and nothing slow has happened since.
    just_stopped: bool,
    /// GOMAXPROCS is yet to be stated in this generation, which takes a running goroutine.
    pub(super) owes_procs: bool,
    pub(super) spare: ProcTrace,
    /// Why this M has stopped the world, recorded or not.
    pub(super) world_stop: Option<Arc<str>>,
}

impl ThreadTrace {
    pub(super) fn new(id: MachineId, epoch: Option<Epoch>, buffer: Buffer) -> Self {
        let spare = ProcTrace { mark: ProcMark::new(FIRST_SPARE_PROC + u64::from(id)), buffer };
        Self {
            epoch,
            stream: Stream::new(id),
            just_stopped: false,
            owes_procs: true,
            spare,
            world_stop: None,
        }
    }

    pub fn stops_the_world(&self) -> bool {
        self.world_stop.is_some()
    }
}

fn describe(reason: WaitReason) -> (Reason, Option<ObjectKind>) {
    match reason {
        WaitReason::ChanSend => (Reason::ChanSend, Some(ObjectKind::Channel)),
        WaitReason::ChanReceive => (Reason::ChanReceive, Some(ObjectKind::Channel)),
        WaitReason::Select => (Reason::Select, Some(ObjectKind::Channel)),
        WaitReason::Forever => (Reason::Forever, None),
        WaitReason::Mutex => (Reason::Sync, Some(ObjectKind::Mutex)),
        WaitReason::RwLockRead | WaitReason::RwLockWrite => {
            (Reason::Sync, Some(ObjectKind::RwLock))
        }
        WaitReason::WaitGroup => (Reason::Sync, Some(ObjectKind::WaitGroup)),
        WaitReason::Cond => (Reason::Cond, Some(ObjectKind::Cond)),
        WaitReason::Once => (Reason::Sync, Some(ObjectKind::Once)),
        WaitReason::Semaphore => (Reason::Sync, Some(ObjectKind::Semaphore)),
        WaitReason::Context => (Reason::ChanReceive, Some(ObjectKind::Context)),
        WaitReason::Sleep => (Reason::Sleep, None),
        WaitReason::Network => (Reason::Network, None),
        WaitReason::Join => (Reason::Sync, Some(ObjectKind::Goroutine)),
        WaitReason::External => (Reason::External, None),
    }
}

/// Where a goroutine waits: its stack if that was captured, or else its location alone.
#[inline]
pub(super) fn wait_stack(goroutine: Goroutine) -> StackId {
    let wait = goroutine.wait();
    wait.stack.unwrap_or_else(|| match wait.site {
        Some(site) => stacks::located(site, goroutine.entry()),
        None => stacks::start(goroutine.entry()),
    })
}

impl Local {
    /// Runs `write` if tracing is on, with the mark of the M's P or of its spare.
    #[inline(always)]
    pub(super) fn write(&mut self, write: impl FnOnce(&mut Writer<'_>, &mut ProcMark)) {
        if let Some(epoch) = self.trace.epoch {
            // So that a runtime that is not traced pays for nothing but the test.
            cold_path();
            let ProcTrace { mark, buffer } =
                self.proc.as_mut().map_or(&mut self.trace.spare, |proc| &mut proc.trace);
            write(&mut Writer::new(epoch, &mut self.trace.stream, buffer), mark);
        }
    }

    /// Like `write`, for events that need a P, and a running goroutine if there is one at all.
    /// A system call is interrupted for them.
    #[inline(always)]
    pub(super) fn write_running(&mut self, write: impl FnOnce(&mut Writer<'_>)) {
        let (goroutine, in_syscall, has_proc) =
            (self.goroutine, self.in_syscall, self.proc.is_some());
        self.write(|writer, proc| {
            let borrows_spare = !has_proc && (in_syscall || goroutine.is_none());
            if borrows_spare {
                writer.proc_start(proc);
            }
            match goroutine.filter(|_| in_syscall) {
                Some(_) if has_proc => writer.syscall_end(),
                Some(goroutine) => end_syscall_elsewhere(writer, goroutine),
                None => {}
            }
            write(writer);
            if in_syscall {
                writer.syscall_begin(proc, None);
            }
            match (borrows_spare, in_syscall) {
                (true, true) => writer.proc_steal(proc),
                (true, false) => writer.proc_stop(),
                (false, _) => {}
            }
        });
    }

    /// The next start must read the clock for itself.
    #[inline(always)]
    pub(crate) fn trace_time_passes(&mut self) {
        self.trace.just_stopped = false;
    }

    #[inline(always)]
    pub(crate) fn trace_create(&mut self, goroutine: Goroutine, stack: Option<StackId>) {
        self.write_running(|writer| {
            writer.go_create(
                goroutine.id().0,
                &goroutine.mark,
                stacks::start(goroutine.entry()),
                stack,
            );
        });
    }

    #[inline(always)]
    pub(crate) fn trace_start(&mut self, shared: &Shared, goroutine: Goroutine) {
        if self.trace.epoch.is_some() {
            cold_path();
            let at_once = std::mem::replace(&mut self.trace.just_stopped, true);
            let owes_procs = std::mem::take(&mut self.trace.owes_procs);
            self.write(|writer, _| {
                let id = goroutine.id().0;
                writer.introduce(id, &goroutine.mark, GoStatus::Runnable, || {
                    Some(stacks::start(goroutine.entry()))
                });
                writer.go_start(id, &goroutine.mark, at_once && !owes_procs);
                if owes_procs {
                    writer.procs_change(shared.gomaxprocs(), None);
                }
            });
        }
    }

    #[inline(always)]
    pub(crate) fn trace_stop(&mut self, preempted: Option<PreemptCause>, stack: Option<StackId>) {
        self.write(|writer, _| match preempted {
            Some(cause) => {
                writer.go_stop(Reason::Preempted, stack);
                writer.record(RecordKind::Preempted, [cause as u64]);
            }
            None => writer.go_stop(Reason::Gosched, stack),
        });
    }

    #[inline(always)]
    pub(crate) fn trace_block(&mut self, goroutine: Goroutine) {
        self.write(|writer, _| {
            let wait = goroutine.wait();
            // Readers take `forever` for a proof, but an abort or a sibling future may end such a wait.
            let can_end = || {
                let seen = goroutine.signal.load();
                goroutine.wakers(seen) > 0 || seen.is_joinable() || seen.is_notified()
            };
            let (reason, kind) = describe(match wait.reason {
                WaitReason::Forever if can_end() => WaitReason::Select,
                reason => reason,
            });
            writer.go_block(reason, Some(wait_stack(goroutine)));
            if let (Some(kind), 1..) = (kind, wait.object) {
                writer.record(RecordKind::WaitsOn, [kind as u64, wait.object]);
            }
        });
    }

    #[inline(always)]
    pub(crate) fn trace_unblock(&mut self, goroutine: Goroutine, stack: Option<StackId>) {
        self.write(|writer, _| {
            let id = goroutine.id().0;
            writer
                .introduce(id, &goroutine.mark, GoStatus::Waiting, || Some(wait_stack(goroutine)));
            writer.go_unblock(id, &goroutine.mark, stack);
        });
    }

    #[inline(always)]
    pub(crate) fn trace_destroy(&mut self, goroutine: Goroutine) {
        // SAFETY: this M is still the one that runs the goroutine.
        unsafe { &mut *goroutine.regions.get() }.end_all(self, goroutine.id());
        self.write(|writer, _| writer.go_destroy());
    }

    #[inline(always)]
    pub(crate) fn trace_placed(&mut self, goroutine: GoId, queue: Queue) {
        if self.trace.epoch.is_some() {
            cold_path();
            let proc = self.machine.proc().filter(|_| queue != Queue::Global).unwrap_or(0);
            self.write(|writer, _| {
                writer.record(RecordKind::Placed, [goroutine.0, queue as u64, proc.into()])
            });
        }
    }

    pub(crate) fn trace_queue_lengths(&mut self, shared: &Shared) {
        if let (Some(_), Some(proc)) = (self.trace.epoch, &self.proc) {
            let lengths =
                [proc.public.id.into(), proc.queue.len() as u64, shared.global_len() as u64];
            self.write(|writer, _| writer.record(RecordKind::QueueLengths, lengths));
        }
    }

    pub(crate) fn trace_spinning(&mut self, spinning: bool) {
        self.write(|writer, _| writer.record_now(RecordKind::Spinning, [spinning.into()]));
    }

    pub(crate) fn trace_steal(&mut self, thief: ProcId, victim: ProcId, stolen: &[Goroutine]) {
        self.write(|writer, _| {
            writer
                .record_now(RecordKind::Steal, [thief.into(), victim.into(), stolen.len() as u64]);
            stolen
                .iter()
                .for_each(|goroutine| writer.record(RecordKind::Stolen, [goroutine.id().0]));
        });
    }

    pub(crate) fn trace_steal_failed(&mut self, thief: ProcId, attempts: u64) {
        self.write(|writer, _| {
            writer.record_now(RecordKind::StealFailed, [thief.into(), attempts])
        });
    }

    pub(crate) fn trace_retaken(&mut self, goroutine: GoId, proc: ProcId) {
        self.write(|writer, _| writer.record_now(RecordKind::Retaken, [goroutine.0, proc.into()]));
    }

    pub(crate) fn trace_stuck(&mut self, goroutine: GoId, proof: Proof) {
        self.write(|writer, _| writer.record_now(RecordKind::Stuck, [goroutine.0, proof as u64]));
    }

    /// After taking a P.
    pub(crate) fn trace_proc_start(&mut self) {
        self.write(|writer, proc| writer.proc_start(proc));
    }

    /// Before giving one up.
    pub(crate) fn trace_proc_stop(&mut self) {
        let in_syscall = self.in_syscall;
        self.write(
            |writer, proc| if in_syscall { writer.proc_steal(proc) } else { writer.proc_stop() },
        );
    }

    /// After giving one up: a goroutine that runs on does so on the spare.
    pub(crate) fn trace_spare_start(&mut self) {
        if self.goroutine.is_some() && !self.in_syscall {
            self.trace_proc_start();
        }
    }

    /// After that goroutine has stopped.
    pub(crate) fn trace_spare_stop(&mut self) {
        self.write(|writer, _| writer.proc_stop());
    }

    pub(crate) fn trace_syscall_begin(&mut self, stack: Option<StackId>) {
        let on_spare = self.proc.is_none();
        self.write(|writer, proc| {
            writer.syscall_begin(proc, stack);
            if on_spare {
                writer.proc_steal(proc);
            }
        });
    }

    pub(crate) fn trace_syscall_end(&mut self) {
        self.write(|writer, _| writer.syscall_end());
    }

    pub(crate) fn trace_syscall_end_blocked(&mut self) {
        self.write(|writer, _| writer.syscall_end_blocked());
    }

    /// The goroutine goes on at once, with another P than it had.
    pub(crate) fn trace_syscall_end_elsewhere(&mut self, goroutine: Goroutine) {
        self.write(|writer, _| end_syscall_elsewhere(writer, goroutine));
    }

    pub(crate) fn trace_procs_change(&mut self, count: usize, stack: Option<StackId>) {
        self.write_running(|writer| writer.procs_change(count, stack));
    }

    pub(crate) fn trace_stop_begin(&mut self, reason: &str, stack: Option<StackId>) {
        self.trace.world_stop = Some(reason.into());
        self.write_running(|writer| writer.stop_begin(reason, stack));
    }

    pub(crate) fn trace_stragglers(&mut self, stragglers: &[GoId]) {
        self.write(|writer, _| {
            stragglers.iter().for_each(|id| writer.record_now(RecordKind::Straggler, [id.0]))
        });
    }

    pub(crate) fn trace_stop_end(&mut self) {
        self.trace.world_stop = None;
        self.write_running(|writer| writer.stop_end());
    }
}

fn end_syscall_elsewhere(writer: &mut Writer<'_>, goroutine: Goroutine) {
    writer.syscall_end_blocked();
    writer.go_start(goroutine.id().0, &goroutine.mark, true);
}
