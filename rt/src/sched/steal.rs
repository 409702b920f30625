//! Go's `stealWork`: four rounds over the other Ps, in random order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::find_work::{Search, Stolen};
use crate::park::random;
use crate::processor::{Proc, ProcId};
use crate::state::ProcState;
use crate::time::{NEVER, nanos};

const ROUNDS: u32 = 4;
/// Between rounds, while another P runs. Waking a sleeping M costs the waker more than all of these.
const PAUSE_NANOS: u64 = 1_000;
/// The goroutine in runnext is usually about to run where it is. A thief gives it this long to.
const RUNNEXT_GRACE_NANOS: u64 = 3_000;
/// While goroutines hand a P back and forth, each hand-over would wake a sleeping M in vain. One that
/// naps as a spinner is left alone. Naps in a row grow to `LONGEST_NAP` times this.
const NAP: Duration = Duration::from_micros(25);
const LONGEST_NAP: u32 = 8;
/// A queue that its own P empties in less time than this is not worth moving to another core.
const WORTH_STEALING_NANOS: u64 = 3_000;
const SHORT_QUEUE: usize = 8;

/// How long a P's polls have lately taken, as thieves have seen it. They may race to update it.
#[derive(Default)]
pub(crate) struct Pace {
    looked_at: AtomicU64,
    polls: AtomicU64,
    nanos_per_poll: AtomicU64,
}

/// Whether the victim is about to run all that it has queued.
fn is_about_to_drain(victim: &Proc) -> bool {
    let (pace, queued) = (&victim.pace, victim.queue.len() + 1);
    if queued > SHORT_QUEUE || victim.state.get() != ProcState::Running {
        return false;
    }
    let (now, polls) = (nanos(), victim.progress.polls.get());
    let elapsed = now.saturating_sub(pace.looked_at.load(Relaxed));
    if elapsed >= WORTH_STEALING_NANOS {
        let started = polls.saturating_sub(pace.polls.load(Relaxed));
        pace.nanos_per_poll.store(elapsed / started.max(1), Relaxed);
        pace.looked_at.store(now, Relaxed);
        pace.polls.store(polls, Relaxed);
    }
    pace.nanos_per_poll.load(Relaxed).saturating_mul(queued as u64) < WORTH_STEALING_NANOS
}

fn spin_for(duration: u64) {
    let until = nanos() + duration;
    while nanos() < until {
        std::hint::spin_loop();
    }
}

/// Every P once: a random start, and a random stride that shares no factor with their number.
fn random_order(count: u32) -> impl Iterator<Item = ProcId> {
    fn gcd(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let start = random() % count;
    let stride =
        (1 + random() % count..).find(|&stride| gcd(stride, count) == 1).expect("count + 1 is one");
    (0..count).map(move |step| (start + step * stride) % count)
}

impl Search<'_> {
    pub(super) fn steal(&mut self) -> Stolen {
        let shared = self.shared;
        let thief = self.local.machine.proc().expect("a spinning M holds a P");
        let (mut attempts, mut handing_over) = (0, false);
        for round in 1..=ROUNDS {
            let victims = random_order(shared.gomaxprocs() as u32).filter(|&id| id != thief);
            for victim in victims.map(|id| shared.proc(id)) {
                attempts += 1;
                if is_about_to_drain(victim) {
                    handing_over = true;
                    continue;
                }
                let queue = &self.local.proc.as_ref().expect("a spinning M holds a P").queue;
                queue.steal_half(&victim.queue, |goroutine| self.batch.push(goroutine));
                if round == ROUNDS && self.batch.is_empty() && victim.queue.has_next() {
                    match is_stuck_in_one_poll(victim) {
                        true => self.batch.extend(victim.queue.steal_next()),
                        false => handing_over = true,
                    }
                }
                if !self.batch.is_empty() {
                    self.local.counters.steals += 1;
                    self.local.counters.goroutines_stolen += self.batch.len() as u64;
                    self.local.trace_steal(thief, victim.id, &self.batch);
                    // The last runs first, as in Go, which lets a reader tell a steal from the order.
                    self.batch.rotate_right(1);
                    return self.keep_batch().map_or(Stolen::LookAgain, Stolen::Goroutine);
                }
            }
            if shared.global_len() > 0 || shared.stopping.load(Relaxed) {
                return Stolen::LookAgain;
            }
            if round < ROUNDS && !handing_over && shared.busy_procs() > shared.searchers.spinning()
            {
                spin_for(PAUSE_NANOS);
            }
        }
        self.local.counters.failed_searches += 1;
        self.local.trace_steal_failed(thief, attempts);
        if shared.next_timer() != NEVER {
            shared.take_due_timers(nanos(), &mut self.ready);
        }
        if handing_over && self.ready.is_empty() {
            self.naps = (self.naps + 1).min(LONGEST_NAP);
            self.local.outside(|| std::thread::sleep(NAP * self.naps));
        }
        if handing_over || !self.ready.is_empty() { Stolen::LookAgain } else { Stolen::Nothing }
    }
}

fn is_stuck_in_one_poll(victim: &Proc) -> bool {
    victim.state.get() != ProcState::Running || {
        let polls = victim.progress.polls.get();
        spin_for(RUNNEXT_GRACE_NANOS);
        victim.progress.polls.get() == polls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_visits_every_proc_once() {
        for count in (1..=64).chain([1024]) {
            let mut visited: Vec<_> = random_order(count).collect();
            visited.sort_unstable();
            assert!(visited.into_iter().eq(0..count));
        }
    }
}
