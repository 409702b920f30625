//! CPUs and threads, written as the Linux scheduler's events, for which Perfetto draws CPU tracks,
//! thread states and waker arrows.
//!
//! Perfetto sorts by time alone, so two events of one thread in the same nanosecond would corrupt
//! its states. Each event here is moved to at least 1 ns after the last of its thread and its CPU.

use std::io::Write;
use std::mem;

use super::fields::Fields;
use super::proto::{
    self, compact_sched, ftrace_event, ftrace_event_bundle, packet, sched_blocked_reason,
    sched_waking,
};
use super::{Iid, Writer};

/// Perfetto refuses a higher CPU number.
pub const MAX_CPUS: usize = 1024;
/// An ordinary thread's priority; 0 would be drawn as real-time.
const PRIORITY: u64 = 120;
const IDLE: u32 = 0;
const BUNDLE_BYTES: usize = 16 << 10;

/// The state in which a thread leaves its CPU, by Linux's number.
#[derive(Clone, Copy)]
pub enum Leaves {
    Runnable = 0,
    Sleeping = 1,
    Uninterruptible = 2,
    Dead = 16,
    Preempted = 2048,
}

/// A declared thread.
pub struct Thread {
    pub(super) pid: u32,
    pub(super) tid: u32,
    last: u64,
}

impl Thread {
    pub fn id(&self) -> u32 {
        self.tid
    }
}

/// Events of one kind in compact form: a packed column for each field.
#[derive(Default)]
struct Columns {
    count: usize,
    /// Times are deltas from the one before in the bundle.
    last: u64,
    times: Vec<u8>,
    tids: Vec<u8>,
}

impl Columns {
    #[inline(always)]
    fn push(&mut self, at: u64, tid: u32) {
        self.count += 1;
        self.times.varint(at - mem::replace(&mut self.last, at));
        self.tids.varint(tid.into());
    }

    fn clear(&mut self) {
        (self.count, self.last) = (0, 0);
        self.times.clear();
        self.tids.clear();
    }
}

/// A CPU's events that are not yet written.
#[derive(Default)]
pub struct Cpu {
    last: u64,
    switches: Columns,
    states_left_in: Vec<u8>,
    wakings: Columns,
    /// Those that have no compact form.
    others: Vec<u8>,
}

impl Cpu {
    #[inline]
    fn advance(&mut self, at: u64, thread: &mut Thread) -> u64 {
        let at = at.max(self.last.max(thread.last).saturating_add(1));
        (self.last, thread.last) = (at, at);
        at
    }

    #[inline]
    fn switch(&mut self, at: u64, leaves: Leaves, next: u32) {
        self.switches.push(at, next);
        self.states_left_in.varint(leaves as u64);
    }

    #[inline(always)]
    fn other(&mut self, at: u64, by: u32, kind: u32, write: impl FnOnce(&mut Vec<u8>)) {
        self.others.message(ftrace_event_bundle::EVENT, |event| {
            event.number(ftrace_event::TIMESTAMP, at);
            event.number(ftrace_event::PID, by.into());
            event.message(kind, write);
        });
    }

    /// Appends the fields of a bundle of all these events, and forgets them.
    fn drain(&mut self, number: u64, bundle: &mut Vec<u8>) {
        let Self { switches, states_left_in, wakings, others, .. } = self;
        bundle.number(ftrace_event_bundle::CPU, number);
        bundle.append(others);
        bundle.message(ftrace_event_bundle::COMPACT_SCHED, |compact| {
            let mut repeat = |field, value, count| {
                let mut one = Vec::new();
                one.varint(value);
                compact.bytes(field, &one.repeat(count));
            };
            // Threads are named elsewhere, so every name here is the table's one empty string.
            repeat(compact_sched::SWITCH_NEXT_COMM_INDEX, 0, switches.count);
            repeat(compact_sched::SWITCH_NEXT_PRIO, PRIORITY, switches.count);
            repeat(compact_sched::WAKING_COMM_INDEX, 0, wakings.count);
            repeat(compact_sched::WAKING_PRIO, PRIORITY, wakings.count);
            repeat(compact_sched::WAKING_TARGET_CPU, number, wakings.count);
            compact.bytes(compact_sched::INTERN_TABLE, b"");
            compact.bytes(compact_sched::SWITCH_TIMESTAMP, &switches.times);
            compact.bytes(compact_sched::SWITCH_NEXT_PID, &switches.tids);
            compact.bytes(compact_sched::SWITCH_PREV_STATE, states_left_in);
            compact.bytes(compact_sched::WAKING_TIMESTAMP, &wakings.times);
            compact.bytes(compact_sched::WAKING_PID, &wakings.tids);
        });
        switches.clear();
        states_left_in.clear();
        wakings.clear();
    }
}

impl<W: Write> Writer<W> {
    /// Declares a group of threads. `pid` must be no thread's id.
    pub fn process(&mut self, pid: u32, name: &str) {
        // Perfetto would cut a lone argument at its first space.
        let cmdline = vec![name.replace('\0', " "), "(goroutines)".into()];
        let process = Some(proto::Process { pid, ppid: 0, cmdline });
        self.write_tree(proto::ProcessTree { process, thread: None });
    }

    /// Declares a thread of a declared process.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) -> Thread {
        let thread = Some(proto::Thread { tid, tgid: pid, name: name.to_owned() });
        self.write_tree(proto::ProcessTree { process: None, thread });
        Thread { pid, tid, last: 0 }
    }

    fn write_tree(&mut self, tree: proto::ProcessTree) {
        self.packet(proto::Packet { process_tree: Some(tree), ..Default::default() });
    }

    /// Makes sure that there are this many CPUs. New ones are idle from `since`.
    pub fn cpus(&mut self, count: usize, since: u64) {
        while self.cpus.len() < count {
            let mut cpu = Cpu { last: since.saturating_add(1), ..Cpu::default() };
            // Perfetto drops a CPU's first switch; the second gives it a track.
            cpu.switch(since, Leaves::Runnable, IDLE);
            cpu.switch(cpu.last, Leaves::Runnable, IDLE);
            self.cpus.push(cpu);
        }
    }

    /// Puts a thread on an idle CPU.
    #[inline]
    pub fn run(&mut self, cpu: usize, at: u64, thread: &mut Thread) {
        let on = &mut self.cpus[cpu];
        let at = on.advance(at, thread);
        on.switch(at, Leaves::Runnable, thread.tid);
    }

    /// Takes the running thread off its CPU.
    #[inline]
    pub fn stop(&mut self, cpu: usize, at: u64, thread: &mut Thread, leaves: Leaves) {
        let on = &mut self.cpus[cpu];
        let at = on.advance(at, thread);
        on.switch(at, leaves, IDLE);
        self.write_if_full(cpu);
    }

    /// Says why the thread that has just left `cpu` sleeps.
    #[inline]
    pub fn explain(&mut self, cpu: usize, thread: &mut Thread, reason: Iid) {
        thread.last = thread.last.saturating_add(1);
        self.cpus[cpu].other(thread.last, IDLE, ftrace_event::SCHED_BLOCKED_REASON, |why| {
            why.number(sched_blocked_reason::PID, thread.tid.into());
            why.number(sched_blocked_reason::CALLER, reason.0.into());
        });
    }

    /// The thread that is running on `cpu` makes `thread` runnable.
    #[inline]
    pub fn wake_from(&mut self, cpu: usize, at: u64, thread: &mut Thread) {
        let on = &mut self.cpus[cpu];
        let at = on.advance(at, thread);
        on.wakings.push(at, thread.tid);
        self.write_if_full(cpu);
    }

    /// The thread with the id `waker`, which need not be on any CPU, makes `thread` runnable.
    #[inline]
    pub fn wake_by(&mut self, waker: u32, at: u64, thread: &mut Thread) {
        thread.last = at.max(thread.last.saturating_add(1));
        self.cpus[0].other(thread.last, waker, ftrace_event::SCHED_WAKING, |waking| {
            waking.number(sched_waking::PID, thread.tid.into());
        });
        self.write_if_full(0);
    }

    /// Records a CPU sample.
    pub fn sample(&mut self, at: u64, thread: &Thread, callstack: Iid) {
        const USER_MODE: u32 = 2;
        let perf_sample = Some(proto::PerfSample {
            pid: thread.pid,
            tid: thread.tid,
            callstack_iid: callstack.0.into(),
            cpu_mode: USER_MODE,
        });
        self.packet(proto::Packet { timestamp: Some(at), perf_sample, ..Default::default() });
    }

    #[inline]
    fn write_if_full(&mut self, cpu: usize) {
        let Cpu { switches, wakings, others, .. } = &self.cpus[cpu];
        if switches.times.len() + wakings.times.len() + others.len() >= BUNDLE_BYTES {
            self.write_bundle(cpu);
        }
    }

    pub(super) fn write_bundle(&mut self, cpu: usize) {
        let mut events = mem::take(&mut self.cpus[cpu]);
        self.frequent_packet(|fields| {
            fields.message(packet::FTRACE_EVENTS, |bundle| events.drain(cpu as u64, bundle));
        });
        self.cpus[cpu] = events;
    }
}
