//! CPUs and threads, written as the Linux scheduler's events, for which Perfetto draws CPU tracks,
//! thread states and waker arrows.
//!
//! Perfetto sorts by time alone, so two events of one thread in the same nanosecond would corrupt
//! its states. Each event here is moved to at least 1 ns after the last of its thread and its CPU.

use std::io::Write;
use std::mem;

use super::{Iid, Writer, proto};

/// Perfetto refuses a higher CPU number.
pub const MAX_CPUS: usize = 1024;
/// An ordinary thread's priority; 0 would be drawn as real-time.
const PRIORITY: u8 = 120;
const IDLE: u32 = 0;
const EVENTS_PER_BUNDLE: usize = 4096;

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

#[derive(Default)]
pub struct Cpu {
    bundle: proto::FtraceEventBundle,
    last: u64,
    /// Times in a bundle are deltas from these.
    last_switch: u64,
    last_waking: u64,
}

impl Cpu {
    #[inline]
    fn advance(&mut self, at: u64, thread: &mut Thread) -> u64 {
        let at = at.max(self.last.max(thread.last) + 1);
        (self.last, thread.last) = (at, at);
        at
    }

    #[inline]
    fn switch(&mut self, at: u64, leaves: Leaves, next: u32) {
        let compact = &mut self.bundle.compact_sched;
        compact.switch_timestamp.push(at - mem::replace(&mut self.last_switch, at));
        compact.switch_prev_state.push(leaves as u32);
        compact.switch_next_pid.push(next);
    }

    fn events(&self) -> usize {
        let compact = &self.bundle.compact_sched;
        compact.switch_next_pid.len() + compact.waking_pid.len() + self.bundle.event.len()
    }
}

impl<W: Write> Writer<W> {
    /// Declares a group of threads. `pid` must be no thread's id.
    pub fn process(&mut self, pid: u32, name: &str) {
        // Perfetto cuts a name at its first NUL.
        let process = Some(proto::Process { pid, ppid: 0, cmdline: name.replace('\0', " ") });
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
            let mut cpu = Cpu { last: since + 1, ..Cpu::default() };
            // Perfetto drops a CPU's first switch; the second gives it a track.
            cpu.switch(since, Leaves::Runnable, IDLE);
            cpu.switch(since + 1, Leaves::Runnable, IDLE);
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
        thread.last += 1;
        let why = proto::SchedBlockedReason { pid: thread.tid, caller: reason.0.into() };
        self.cpus[cpu].bundle.event.push(proto::FtraceEvent {
            timestamp: thread.last,
            pid: IDLE,
            sched_blocked_reason: Some(why),
            sched_waking: None,
        });
    }

    /// The thread that is running on `cpu` makes `thread` runnable.
    #[inline]
    pub fn wake_from(&mut self, cpu: usize, at: u64, thread: &mut Thread) {
        let on = &mut self.cpus[cpu];
        let at = on.advance(at, thread);
        let compact = &mut on.bundle.compact_sched;
        compact.waking_timestamp.push(at - mem::replace(&mut on.last_waking, at));
        compact.waking_pid.push(thread.tid);
        self.write_if_full(cpu);
    }

    /// The thread with the id `waker`, which need not be on any CPU, makes `thread` runnable.
    #[inline]
    pub fn wake_by(&mut self, waker: u32, at: u64, thread: &mut Thread) {
        thread.last = at.max(thread.last + 1);
        self.cpus[0].bundle.event.push(proto::FtraceEvent {
            timestamp: thread.last,
            pid: waker,
            sched_blocked_reason: None,
            sched_waking: Some(proto::SchedWaking { pid: thread.tid }),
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
        if self.cpus[cpu].events() >= EVENTS_PER_BUNDLE {
            self.write_bundle(cpu);
        }
    }

    pub(super) fn write_bundle(&mut self, cpu: usize) {
        let on = &mut self.cpus[cpu];
        (on.last_switch, on.last_waking) = (0, 0);
        let mut bundle = mem::take(&mut on.bundle);
        bundle.cpu = cpu as u32;
        // A packed number under 128 is one byte. Threads are named elsewhere, so every name here
        // is the table's one empty string.
        let compact = &mut bundle.compact_sched;
        let (switches, wakings) = (compact.switch_next_pid.len(), compact.waking_pid.len());
        compact.switch_next_prio = vec![PRIORITY; switches];
        compact.switch_next_comm_index = vec![0; switches];
        compact.waking_target_cpu = vec![cpu as u32; wakings];
        compact.waking_prio = vec![PRIORITY; wakings];
        compact.waking_comm_index = vec![0; wakings];
        self.packet(proto::Packet { ftrace_events: Some(bundle), ..Default::default() });
    }
}
