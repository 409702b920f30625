//! The scheduler at one moment, whether rebuilt or read from a log, and its lines in Go's layout.

use std::fmt::Display;

use serde::Serialize;

use crate::Nanos;
use crate::timeline::{GoId, State, Text};

/// One `SCHED` line. The fields have Go's names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sample {
    /// From the start of the trace; in a log, from the start of the program.
    pub time_ns: Nanos,
    /// The number of Ps.
    pub gomaxprocs: Option<u64>,
    /// Ps that no thread holds.
    pub idleprocs: Option<u64>,
    /// Threads.
    pub threads: u64,
    /// Threads that are looking for work.
    pub spinningthreads: Option<u64>,
    /// Whether one more should be.
    pub needspinning: Option<u64>,
    /// Threads that sleep until they are needed.
    pub idlethreads: u64,
    /// The length of the global queue.
    pub runqueue: u64,
    /// The length of each P's queue, without runnext.
    pub local_queues: Vec<u64>,
    /// The time slices that each P has begun; if rebuilt, since the start of the trace.
    pub schedticks: Option<Vec<u64>>,
    /// Goroutines waiting for a P. A log without detail misses those in runnext.
    pub runnable: u64,
    /// Goroutines by state.
    pub goroutines: Option<GoroutineCounts>,
    /// Each P, thread and goroutine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<Detail>>,
}

/// Goroutines by state, the runtime's own included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GoroutineCounts {
    /// On a thread.
    pub running: u64,
    /// Waiting for a P.
    pub runnable: u64,
    /// Blocked.
    pub waiting: u64,
    /// In system calls.
    pub syscall: u64,
}

/// What `scheddetail=1` adds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Detail {
    /// Whether the world is stopped, or being stopped.
    pub gcwaiting: bool,
    /// In order of id.
    pub procs: Vec<ProcDetail>,
    /// In order of id.
    pub threads: Vec<ThreadDetail>,
    /// In order of id.
    pub goroutines: Vec<GoroutineDetail>,
}

/// A P line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ProcDetail {
    /// Its number.
    pub id: u64,
    /// As in Go: 0 idle, 1 running, 2 in a system call.
    pub status: u8,
    /// System calls since the start of the trace.
    pub syscalltick: u64,
    /// The thread that holds it.
    pub thread: Option<u64>,
}

/// An M line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ThreadDetail {
    /// Its id in the trace; for Go, the system's.
    pub id: u64,
    /// The P that it holds.
    pub proc: Option<u64>,
    /// The goroutine on it.
    pub goroutine: Option<GoId>,
}

/// A G line.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GoroutineDetail {
    /// Its id.
    pub id: GoId,
    /// Its state.
    pub state: State,
    /// What it waits for.
    pub reason: Option<Text>,
    /// The thread that it is on.
    pub thread: Option<u64>,
    /// Its function, if that is known yet.
    pub function: Option<Text>,
}

fn or(value: Option<impl Display>, absent: &str) -> String {
    value.map_or_else(|| absent.into(), |value| value.to_string())
}

fn list(values: &[u64]) -> String {
    values.iter().fold("[ ".into(), |list: String, value| list + &value.to_string() + " ") + "]"
}

impl Sample {
    /// Its `SCHED` line with the counts of goroutines at the end, then any P, M and G lines.
    pub fn lines(&self) -> Vec<String> {
        let Self { threads, idlethreads, runqueue, .. } = self;
        let [procs, idle, spinning, needed] =
            [self.gomaxprocs, self.idleprocs, self.spinningthreads, self.needspinning]
                .map(|value| or(value, "?"));
        let rest = match (&self.detail, &self.schedticks) {
            (Some(detail), _) => format!("gcwaiting={}", detail.gcwaiting),
            (None, Some(ticks)) => {
                format!("{} schedticks={}", list(&self.local_queues), list(ticks))
            }
            (None, None) => list(&self.local_queues),
        };
        let counts = self.goroutines.map_or(
            String::new(),
            |GoroutineCounts { running, runnable, waiting, syscall }| {
                format!(
                    " running={running} runnable={runnable} waiting={waiting} syscall={syscall}"
                )
            },
        );
        let mut lines = vec![format!(
            "SCHED {}ms: gomaxprocs={procs} idleprocs={idle} threads={threads} spinningthreads={spinning} \
             needspinning={needed} idlethreads={idlethreads} runqueue={runqueue} {rest}{counts}",
            self.time_ns.0 as f64 / 1e6,
        )];
        let Some(detail) = &self.detail else { return lines };
        let ticks = self.schedticks.iter().flatten();
        lines.extend(detail.procs.iter().zip(&self.local_queues).zip(ticks).map(|((proc, queue), ticks)| {
            let (ProcDetail { id, status, syscalltick, .. }, thread) = (proc, or(proc.thread, "nil"));
            format!("  P{id}: status={status} schedtick={ticks} syscalltick={syscalltick} m={thread} runqsize={queue}")
        }));
        lines.extend(detail.threads.iter().map(|&ThreadDetail { id, proc, goroutine }| {
            let (spinning, blocked) =
                (proc.is_some() && goroutine.is_none(), proc.is_none() && goroutine.is_none());
            let (proc, goroutine) = (or(proc, "nil"), or(goroutine.map(GoId::get), "nil"));
            format!("  M{id}: p={proc} curg={goroutine} spinning={spinning} blocked={blocked}")
        }));
        lines.extend(detail.goroutines.iter().map(|goroutine| {
            let status = match goroutine.state {
                State::Runnable => 1,
                State::Running => 2,
                State::Syscall => 3,
                _ => 4,
            };
            let reason = or(goroutine.reason.as_ref(), if status == 4 { "?" } else { "" });
            let (thread, function) =
                (or(goroutine.thread, "nil"), or(goroutine.function.as_ref(), "?"));
            format!("  {}: status={status}({reason}) m={thread} function={function}", goroutine.id)
        }));
        lines
    }
}
