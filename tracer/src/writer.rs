//! Go's events and the extension's records, as calls. The caller keeps to Go's rules of context.

use std::sync::Arc;

use gmpscope_wire::extension::RecordKind;
use gmpscope_wire::{EventKind, GoStatus, ProcStatus};

use crate::clock::{self, Ticks};
use crate::generation::{GoroutineStatus, OpenRegion};
use crate::lane::BatchId;
use crate::stacks::StackId;
use crate::{Buffer, Epoch, GoMark, ProcMark, Reason};

/// One thread's (M's) place in the trace, whichever buffers it writes to.
#[derive(Debug)]
pub struct Stream {
    /// Event times strictly increase, which is how records find their place among them.
    pub(crate) last: Ticks,
    events: BatchId,
    records: BatchId,
}

impl Stream {
    /// The stream of M `thread`.
    pub fn new(thread: u32) -> Self {
        Self { last: 0, events: BatchId::first_of(thread), records: BatchId::first_of(thread) }
    }

    pub(crate) fn thread(&self) -> u64 {
        self.events.thread()
    }
}

/// A region as its goroutine remembers it. Go wants the task and name repeated at its end.
#[derive(Clone, Debug)]
pub struct RegionName {
    /// Grows with each region that a goroutine begins.
    pub serial: u64,
    /// Its task, or 0.
    pub task: u64,
    /// Its name.
    pub name: Arc<str>,
}

/// Writes one thread's events into one buffer.
#[derive(Debug)]
pub struct Writer<'a> {
    epoch: Epoch,
    stream: &'a mut Stream,
    buffer: &'a mut Buffer,
}

impl<'a> Writer<'a> {
    /// A writer for the generation being recorded.
    #[inline(always)]
    pub fn new(epoch: Epoch, stream: &'a mut Stream, buffer: &'a mut Buffer) -> Self {
        Self { epoch, stream, buffer }
    }

    #[inline(always)]
    fn event_at<const N: usize>(&mut self, time: Ticks, kind: EventKind, args: [u64; N]) {
        debug_assert_eq!(kind.spec().args.map(<[_]>::len), Some(N));
        self.stream.last = time.max(self.stream.last + 1);
        self.buffer.events.push(
            &self.buffer.supply,
            &mut self.stream.events,
            kind as u8,
            self.stream.last,
            args,
        );
    }

    #[inline(always)]
    fn event<const N: usize>(&mut self, kind: EventKind, args: [u64; N]) {
        self.event_at(clock::now(), kind, args);
    }

    /// Adds a record about the thread's last event, at that event's time.
    #[inline(always)]
    pub fn record<const N: usize>(&mut self, kind: RecordKind, args: [u64; N]) {
        debug_assert_eq!(kind.args().len(), N);
        self.buffer.records.push(
            &self.buffer.supply,
            &mut self.stream.records,
            kind.tag(),
            self.stream.last,
            args,
        );
    }

    /// Adds a record at the present time.
    pub fn record_now<const N: usize>(&mut self, kind: RecordKind, args: [u64; N]) {
        self.stream.last = clock::now().max(self.stream.last);
        self.record(kind, args);
    }

    /// States the status of a goroutine that is about to leave it, unless that has been done.
    #[inline(always)]
    pub fn introduce(
        &mut self,
        id: u64,
        mark: &GoMark,
        status: GoStatus,
        stack: impl FnOnce() -> Option<StackId>,
    ) {
        if mark.claim(self.epoch) {
            self.buffer.statuses.push(GoroutineStatus { id, status, stack: stack() });
        }
    }

    /// `GoCreate`.
    #[inline]
    pub fn go_create(&mut self, id: u64, mark: &GoMark, start: StackId, stack: Option<StackId>) {
        mark.reset(self.epoch);
        let args = [id, self.buffer.stack(Some(start)), self.buffer.stack(stack)];
        self.event(EventKind::GoCreate, args);
    }

    /// `GoStart`. One that follows a stop `at_once` shares its reading of the clock.
    #[inline(always)]
    pub fn go_start(&mut self, id: u64, mark: &GoMark, at_once: bool) {
        let time = if at_once { 0 } else { clock::now() };
        self.event_at(time, EventKind::GoStart, [id, mark.next_sequence()]);
    }

    /// `GoStop`.
    #[inline]
    pub fn go_stop(&mut self, reason: Reason, stack: Option<StackId>) {
        let args = [reason.id(), self.buffer.stack(stack)];
        self.event(EventKind::GoStop, args);
    }

    /// `GoBlock`.
    #[inline(always)]
    pub fn go_block(&mut self, reason: Reason, stack: Option<StackId>) {
        let args = [reason.id(), self.buffer.stack(stack)];
        self.event(EventKind::GoBlock, args);
    }

    /// `GoUnblock`.
    #[inline(always)]
    pub fn go_unblock(&mut self, id: u64, mark: &GoMark, stack: Option<StackId>) {
        let args = [id, mark.next_sequence(), self.buffer.stack(stack)];
        self.event(EventKind::GoUnblock, args);
    }

    /// `GoDestroy`.
    #[inline]
    pub fn go_destroy(&mut self) {
        self.event(EventKind::GoDestroy, []);
    }

    /// `GoSyscallBegin`.
    pub fn syscall_begin(&mut self, proc: &mut ProcMark, stack: Option<StackId>) {
        let args = [proc.next_sequence(), self.buffer.stack(stack)];
        self.event(EventKind::GoSyscallBegin, args);
    }

    /// `GoSyscallEnd`.
    pub fn syscall_end(&mut self) {
        self.event(EventKind::GoSyscallEnd, []);
    }

    /// `GoSyscallEndBlocked`.
    pub fn syscall_end_blocked(&mut self) {
        self.event(EventKind::GoSyscallEndBlocked, []);
    }

    /// `ProcStart`, after the P's status if this generation has none.
    pub fn proc_start(&mut self, proc: &mut ProcMark) {
        if proc.epoch != Some(self.epoch) {
            self.event(EventKind::ProcStatus, [proc.reset(self.epoch), ProcStatus::Idle as u64]);
        }
        self.event(EventKind::ProcStart, [proc.id, proc.next_sequence()]);
    }

    /// `ProcStop`.
    pub fn proc_stop(&mut self) {
        self.event(EventKind::ProcStop, []);
    }

    /// `ProcSteal` of this thread's own P, during a system call.
    pub fn proc_steal(&mut self, proc: &mut ProcMark) {
        self.event(EventKind::ProcSteal, [proc.id, proc.next_sequence(), self.stream.thread()]);
    }

    /// `ProcsChange`.
    pub fn procs_change(&mut self, procs: usize, stack: Option<StackId>) {
        let args = [procs as u64, self.buffer.stack(stack)];
        self.event(EventKind::ProcsChange, args);
    }

    /// `STWBegin`.
    pub fn stop_begin(&mut self, reason: &str, stack: Option<StackId>) {
        let args = [self.buffer.name(reason), self.buffer.stack(stack)];
        self.event(EventKind::STWBegin, args);
    }

    /// `STWEnd`.
    pub fn stop_end(&mut self) {
        self.event(EventKind::STWEnd, []);
    }

    /// `UserTaskBegin`. A `parent` of 0 is none.
    pub fn task_begin(&mut self, task: u64, parent: u64, name: &str, stack: Option<StackId>) {
        let args = [task, parent, self.buffer.name(name), self.buffer.stack(stack)];
        self.event(EventKind::UserTaskBegin, args);
    }

    /// `UserTaskEnd`.
    pub fn task_end(&mut self, task: u64, stack: Option<StackId>) {
        let args = [task, self.buffer.stack(stack)];
        self.event(EventKind::UserTaskEnd, args);
    }

    /// `UserRegionBegin`.
    pub fn region_begin(&mut self, goroutine: u64, region: &RegionName, stack: Option<StackId>) {
        let args = [region.task, self.buffer.name(&region.name), self.buffer.stack(stack)];
        self.event(EventKind::UserRegionBegin, args);
        self.buffer.regions_begun.push(OpenRegion { goroutine, region: region.clone() });
    }

    /// `UserRegionEnd`, of the goroutine's innermost region.
    pub fn region_end(&mut self, goroutine: u64, region: &RegionName, stack: Option<StackId>) {
        let args = [region.task, self.buffer.name(&region.name), self.buffer.stack(stack)];
        self.event(EventKind::UserRegionEnd, args);
        let key = (goroutine, region.serial);
        if self.buffer.regions_begun.pop_if(|open| open.key() == key).is_none() {
            self.buffer.regions_ended.push(key);
        }
    }

    /// `UserLog`.
    pub fn log(&mut self, task: u64, category: &str, message: &str, stack: Option<StackId>) {
        let args =
            [task, self.buffer.name(category), self.buffer.text(message), self.buffer.stack(stack)];
        self.event(EventKind::UserLog, args);
    }
}
