//! The scheduler's figures, and Go's `SCHED` lines made from them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::atomics::lock;
use crate::machine::OUTSIDERS;
use crate::runtime::Handle;
use crate::state::ProcState;
use crate::task::GoId;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What has happened since the runtime started.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters { $($(#[$doc])* pub $name: u64,)* }

        impl Counters {
            fn plus(self, other: &Self) -> Self {
                Self { $($name: self.$name + other.$name,)* }
            }
        }
    };
}

counters! {
    /// Goroutines started.
    goroutines_started,
    /// Goroutines that returned, panicked or were aborted.
    goroutines_ended,
    /// Times that a P took goroutines from another.
    steals,
    /// The goroutines that those steals took.
    goroutines_stolen,
    /// Searches of all four rounds that found nothing.
    failed_searches,
    /// Times that a goroutine yielded at a safepoint because it was asked to.
    preemptions,
    /// Times that a goroutine lost its P because it reached no safepoint.
    retakes,
    /// Calls of [`blocking`](crate::blocking).
    syscalls,
    /// Those that lost their P.
    syscall_handoffs,
    /// Times that a full local queue spilled half into the global queue.
    overflows,
}

/// The scheduler at one moment. It prints as Go's `SCHED` line; with `{:#}`, as under `scheddetail=1`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Time since the runtime started.
    pub uptime: Duration,
    /// Live goroutines.
    pub goroutines: u64,
    /// The length of the global queue.
    pub global_queue: usize,
    /// Whether the world is stopped, or being stopped.
    pub stopping: bool,
    /// Each P. There are GOMAXPROCS of them.
    pub procs: Vec<ProcStats>,
    /// Each thread, sysmon included.
    pub threads: Vec<ThreadStats>,
    /// Totals so far.
    pub counters: Counters,
    sysmon_asleep: bool,
}

/// One P.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ProcStats {
    /// Its state.
    pub state: ProcState,
    /// The M that holds it.
    pub thread: Option<u32>,
    /// The length of its queue, without runnext.
    pub queued: usize,
    /// Time slices begun.
    pub slices: u64,
    /// Blocking calls begun.
    pub syscalls: u64,
    /// Pending timers.
    pub timers: usize,
}

/// One thread (M).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ThreadStats {
    /// The id that traces show. The thread is named `gmp-m` and this number.
    pub id: u32,
    /// The P that it holds.
    pub proc: Option<u32>,
    /// The goroutine that it is polling.
    pub goroutine: Option<GoId>,
    /// Whether that goroutine is inside [`blocking`](crate::blocking).
    pub in_syscall: bool,
    /// Whether it is searching for work.
    pub spinning: bool,
    /// Whether it sleeps until it is needed.
    pub idle: bool,
    /// The goroutine that is locked to it.
    pub locked: Option<GoId>,
}

impl Stats {
    /// Ps that no thread holds.
    pub fn idle_procs(&self) -> usize {
        self.procs.iter().filter(|proc| proc.state == ProcState::Idle).count()
    }

    /// Goroutines running beyond GOMAXPROCS, because they lost their P and have not yielded since.
    pub fn extra_threads(&self) -> usize {
        self.count(|thread| {
            thread.goroutine.is_some() && thread.proc.is_none() && !thread.in_syscall
        })
    }

    fn count(&self, wanted: impl Fn(&ThreadStats) -> bool) -> usize {
        self.threads.iter().filter(|thread| wanted(thread)).count()
    }
}

impl Handle {
    /// The scheduler's figures, all from one moment. Scheduling pauses for some microseconds.
    pub fn stats(&self) -> Stats {
        let shared = &*self.shared;
        shared.freeze(|locals| {
            let pools = lock(&shared.pools);
            let counters =
                locals.iter().fold(Counters::default(), |sum, local| sum.plus(&local.counters));
            let procs = shared.all_procs().take(shared.gomaxprocs()).map(|proc| ProcStats {
                state: proc.state.get(),
                thread: Some(proc.holder.load(Relaxed)).filter(|&id| id != OUTSIDERS),
                queued: proc.queue.len(),
                slices: proc.progress.slices.get(),
                syscalls: proc.progress.syscalls.get(),
                timers: proc.timers.len(),
            });
            let mut idle = vec![false; locals.len()];
            pools.idle_machines.iter().for_each(|&id| idle[id as usize] = true);
            let alive =
                locals.iter().zip(idle).filter(|(local, _)| pools.has_thread(local.machine.id));
            let threads = alive.map(|(local, idle)| ThreadStats {
                id: local.machine.id,
                proc: local.machine.proc(),
                goroutine: local.goroutine.map(|goroutine| goroutine.id()),
                in_syscall: local.in_syscall,
                spinning: local.spinning,
                idle,
                locked: local.locked.map(|goroutine| goroutine.id()),
            });
            Stats {
                uptime: shared.started.elapsed(),
                goroutines: counters.goroutines_started - counters.goroutines_ended,
                global_queue: shared.global_len(),
                stopping: shared.stopping.load(Relaxed),
                procs: procs.collect(),
                threads: threads.collect(),
                counters,
                sysmon_asleep: pools.sysmon_asleep,
            }
        })
    }

    /// What `GMPSCOPE_DEBUG=schedtrace` prints each time: with `detail`, a line for each P, M and G too.
    pub fn schedtrace(&self, detail: bool) -> String {
        let stats = self.stats();
        if !detail {
            return format!("{stats}\n");
        }
        let thread_where = |is: &dyn Fn(&ThreadStats) -> bool| {
            Nil(stats.threads.iter().find(|t| is(t)).map(|t| t.id))
        };
        let goroutines = self.goroutines().into_iter().map(|goroutine| {
            let (id, state) = (goroutine.id, goroutine.state as u8);
            let reason = goroutine.wait.map_or("", |wait| wait.reason.dump_text());
            let thread = thread_where(&|thread| thread.goroutine == Some(id));
            let locked = thread_where(&|thread| thread.locked == Some(id));
            format!("  G{id}: status={state}({reason}) m={thread} lockedm={locked}\n")
        });
        std::iter::once(format!("{stats:#}\n")).chain(goroutines).collect()
    }
}

struct Nil<T>(Option<T>);

impl<T: fmt::Display> fmt::Display for Nil<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("nil"),
        }
    }
}

impl fmt::Display for Stats {
    /// Go's fields that have no meaning here keep their place, with the value that they have at rest.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SCHED {}ms: gomaxprocs={} ", self.uptime.as_millis(), self.procs.len())?;
        write!(f, "idleprocs={} threads={} ", self.idle_procs(), self.threads.len())?;
        write!(f, "spinningthreads={} needspinning=0 ", self.count(|thread| thread.spinning))?;
        write!(
            f,
            "idlethreads={} runqueue={} ",
            self.count(|thread| thread.idle),
            self.global_queue
        )?;
        if !f.alternate() {
            let each = |value: fn(&ProcStats) -> u64| {
                self.procs.iter().map(|p| format!("{} ", value(p))).collect::<String>()
            };
            return write!(
                f,
                "[ {}] schedticks=[ {}]",
                each(|proc| proc.queued as u64),
                each(|proc| proc.slices)
            );
        }
        let idle_locked =
            self.count(|thread| thread.locked.is_some() && thread.goroutine.is_none());
        let to_stop = self
            .procs
            .iter()
            .filter(|proc| self.stopping && proc.state != ProcState::Stopped)
            .count();
        write!(f, "gcwaiting={} nmidlelocked={idle_locked} ", self.stopping)?;
        write!(f, "stopwait={} sysmonwait={}", to_stop.saturating_sub(1), self.sysmon_asleep)?;
        for (id, ProcStats { state, thread, queued, slices, syscalls, timers }) in
            self.procs.iter().enumerate()
        {
            write!(
                f,
                "\n  P{id}: status={} schedtick={slices} syscalltick={syscalls} ",
                *state as u8
            )?;
            write!(f, "m={} runqsize={queued} gfreecnt=0 timerslen={timers}", Nil(*thread))?;
        }
        for ThreadStats { id, proc, goroutine, spinning, idle, locked, .. } in
            self.threads.iter().rev()
        {
            write!(
                f,
                "\n  M{id}: p={} curg={} mallocing=0 throwing=0 preemptoff= ",
                Nil(*proc),
                Nil(*goroutine)
            )?;
            write!(
                f,
                "locks=0 dying=0 spinning={spinning} blocked={idle} lockedg={}",
                Nil(*locked)
            )?;
        }
        Ok(())
    }
}
