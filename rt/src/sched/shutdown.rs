//! Ending a runtime: stop scheduling, let the threads go, and drop every goroutine.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Shared;
use crate::atomics::lock;
use crate::machine::Order;
use crate::state::GoState;
use crate::task::contain;
use crate::trace::PreemptCause;

/// How long shutdown waits for polls and blocking calls in progress. One that takes longer is left
/// behind, and its goroutine is dropped when it returns.
const GRACE: Duration = Duration::from_secs(1);

impl Shared {
    /// Tells every thread to end. sysmon then calls [`sweep`](Self::sweep).
    pub fn close(&self) {
        self.freeze(|locals| {
            let mut pools = lock(&self.pools);
            self.closed.store(true, Relaxed);
            self.begin_stopping(&mut pools);
            for local in locals {
                local.machine.set_preemption(Some(PreemptCause::RuntimeRequest));
                local.machine.send(Order::Exit);
            }
        });
        self.events.interrupt();
        self.sysmon_alarm.notify_one();
    }

    pub fn sweep(&self) {
        let waited = self
            .sysmon_alarm
            .wait_timeout_while(lock(&self.pools), GRACE, |pools| pools.threads > 0);
        let (mut pools, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let all_ended = pools.threads == 0;
        let threads: Vec<_> =
            pools.machines.iter_mut().filter_map(|slot| slot.thread.take()).collect();
        drop(pools);
        if all_ended {
            // A worker's panic aborts the process, so there is none to pass on.
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }

        for goroutine in self.pool.cells() {
            let state = goroutine.state.get();
            if matches!(state, GoState::Runnable | GoState::Waiting)
                && goroutine.locked_to.load(Relaxed) == 0
            {
                // SAFETY: since `close`, no M starts a goroutine, and none enters or leaves these states.
                unsafe { goroutine.cancel(state) };
            }
        }

        // What still waits belongs to other executors, and must learn that we are gone.
        let mut waiters = Vec::new();
        self.events.shut_down(&mut waiters);
        self.all_procs().for_each(|proc| proc.timers.close(&mut waiters));
        waiters.into_iter().for_each(|waiter| contain(|| waiter.wake()));
    }
}
