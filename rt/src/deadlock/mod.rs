//! Goroutines that cannot go on: some of them while the rest runs, or all of them at once.

mod locks;
mod proof;

use std::collections::HashMap;

use gmpscope_tracer::helper_threads;
#[cfg(not(loom))]
pub(crate) use locks::watch;
pub use proof::{Cause, Stuck};

use crate::trace::Proof;
use crate::{GoroutineInfo, Handle, WaitReason};

/// Called by sysmon while nothing runs and nothing of the runtime's could change that.
pub(crate) fn on_idle(runtime: &Handle) {
    let (epoch, mains) = (runtime.idle_epoch(), runtime.main_goroutines());
    if epoch.is_none() || mains.is_empty() || may_have_foreign_threads(runtime, mains.len()) {
        return;
    }
    // A caller whose goroutine has ended is about to go on, and a thread that woke a goroutine and
    // then ended has changed the epoch.
    let goroutines = runtime.goroutines();
    let waits = |main| goroutines.binary_search_by_key(main, |goroutine| goroutine.id).is_ok();
    if mains.iter().all(waits) && runtime.idle_epoch() == epoch {
        goroutines.iter().for_each(|goroutine| runtime.trace_stuck(goroutine.id, Proof::Deadlock));
        runtime.fail(report(runtime, "all goroutines are asleep - deadlock!", &goroutines));
    }
}

/// Called about once a second while tracing, before a generation ends, and before the last does.
pub(crate) fn on_generation(runtime: &Handle) {
    for stuck in runtime.stuck().iter().filter(|stuck| stuck.is_proven()) {
        let proof = match stuck.cause {
            Cause::NoWaker => Proof::NoWaker,
            Cause::Lock { .. } => Proof::LockCycle,
        };
        runtime.trace_stuck(stuck.goroutine.id, proof);
    }
}

/// Whether the process has, or for all we know has, a thread that could wake or start a goroutine.
fn may_have_foreign_threads(runtime: &Handle, callers: usize) -> bool {
    let known = || runtime.own_threads() + callers + helper_threads();
    // Threads come and go while they are counted.
    let (before, all, after) = (known(), threads_of_process(), known());
    before != after || all != Some(before)
}

fn threads_of_process() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("Threads:"))?.trim().parse().ok()
}

/// A headline, which of `goroutines` wait for one another, and their stacks.
pub(crate) fn report(runtime: &Handle, headline: &str, goroutines: &[GoroutineInfo]) -> String {
    let by_cell: HashMap<_, _> =
        goroutines.iter().map(|goroutine| (goroutine.cell, goroutine.id)).collect();
    let ids =
        |wait: locks::LockWait| Some((by_cell.get(&wait.waiter)?, by_cell.get(&wait.holder)?));
    let mut waits: Vec<_> = locks::waits().into_iter().filter_map(ids).collect();
    waits.sort_unstable();
    let locks = waits.iter().map(|(waiter, holder)| {
        format!("goroutine {waiter} waits for a lock that goroutine {holder} took\n")
    });
    let joins = goroutines.iter().filter_map(|goroutine| {
        let joined = goroutine.wait.filter(|wait| wait.reason == WaitReason::Join)?.object;
        Some(format!("goroutine {} waits for goroutine {joined} to end\n", goroutine.id))
    });
    format!(
        "{headline}\n{}\n{}",
        locks.chain(joins).collect::<String>(),
        runtime.dump_of(goroutines)
    )
}
