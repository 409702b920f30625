//! Finds goroutines that will not run again, while the rest of the program does.
//!
//! Any thread may hold a sender or a guard, so a channel wait proves nothing. What is known exactly is
//! how many wakers of a goroutine exist. It is stuck if there is none, or if each of them is queued
//! for a mutex whose holder is stuck too.

use std::collections::{HashMap, HashSet};

use super::locks::{self, LockWait};
use crate::{GoId, GoState, GoroutineInfo, Handle};

/// A goroutine that will not run again, or probably not.
#[derive(Clone, Debug)]
pub struct Stuck {
    /// Who it is, and where it waits.
    pub goroutine: GoroutineInfo,
    /// Why it is stuck.
    pub cause: Cause,
    proven: bool,
}

/// Why a goroutine is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It left no waker behind: it awaits `pending()`, an empty `select!` or the like.
    NoWaker,
    /// It waits, with no timeout, for a mutex whose holder is stuck too.
    Lock {
        /// The goroutine that locked it.
        holder: GoId,
    },
}

impl Stuck {
    /// Whether it certainly never runs again. Otherwise it only does if a `JoinHandle` aborts one of
    /// the goroutines involved, or if a guard was sent to a goroutine that still runs.
    pub fn is_proven(&self) -> bool {
        self.proven
    }
}

impl Handle {
    /// The goroutines that wait for something that cannot happen, by id. Nothing is paused.
    pub fn stuck(&self) -> Vec<Stuck> {
        let parked = || self.live().filter(|goroutine| goroutine.state == GoState::Waiting);
        let moment = |goroutine: &GoroutineInfo| (goroutine.cell, goroutine.id, goroutine.epoch);
        // Waits are read between two scans. A goroutine that both show parked in the same epoch did not
        // run meanwhile, so it has neither left a queue nor unlocked anything.
        let involved: HashSet<_> =
            locks::waits().iter().flat_map(|wait| [wait.waiter, wait.holder]).collect();
        let (mut before, mut waits) = (HashSet::new(), Vec::new());
        if !involved.is_empty() {
            before.extend(parked().filter(|g| involved.contains(&g.cell)).map(|g| moment(&g)));
            waits = locks::waits();
        }
        let unmoved = |goroutine: &GoroutineInfo| before.contains(&moment(goroutine));
        let candidates: Candidates =
            parked().filter(|g| g.wakers == 0 || unmoved(g)).map(|g| (g.cell, g)).collect();
        waits.retain(|wait| {
            [wait.waiter, wait.holder].iter().all(|cell| candidates.get(cell).is_some_and(unmoved))
        });
        let mut stuck = judge(&candidates, &waits);
        stuck.sort_unstable_by_key(|stuck| stuck.goroutine.id);
        stuck
    }
}

/// Parked goroutines by their cells.
type Candidates = HashMap<usize, GoroutineInfo>;

fn judge(candidates: &Candidates, waits: &[LockWait]) -> Vec<Stuck> {
    let mut waits_of: HashMap<usize, Vec<&LockWait>> = HashMap::new();
    let mut waiters_for: HashMap<usize, Vec<usize>> = HashMap::new();
    for wait in waits {
        waits_of.entry(wait.waiter).or_default().push(wait);
        waiters_for.entry(wait.holder).or_default().push(wait.waiter);
    }
    let own_waits =
        |goroutine: &GoroutineInfo| waits_of.get(&goroutine.cell).map_or(&[][..], Vec::as_slice);
    // Whoever may run frees those who wait for it, and so on.
    let may_run = |has_way_out: &dyn Fn(&GoroutineInfo) -> bool| {
        let mut pending: Vec<_> =
            candidates.values().filter(|g| has_way_out(g)).map(|g| g.cell).collect();
        let mut free: HashSet<_> = pending.iter().copied().collect();
        while let Some(holder) = pending.pop() {
            pending.extend(
                waiters_for
                    .get(&holder)
                    .into_iter()
                    .flatten()
                    .filter(|&&waiter| free.insert(waiter)),
            );
        }
        free
    };
    let has_other_waker = |g: &GoroutineInfo| g.wakers as usize != own_waits(g).len();
    let live = may_run(&has_other_waker);
    let unproven = may_run(&|g| {
        has_other_waker(g) || g.joinable || own_waits(g).iter().any(|wait| !wait.confined)
    });
    let verdict = |goroutine: &GoroutineInfo| {
        let holder = own_waits(goroutine).first().map(|wait| candidates[&wait.holder].id);
        Stuck {
            goroutine: goroutine.clone(),
            cause: holder.map_or(Cause::NoWaker, |holder| Cause::Lock { holder }),
            proven: !unproven.contains(&goroutine.cell),
        }
    };
    candidates.values().filter(|goroutine| !live.contains(&goroutine.cell)).map(verdict).collect()
}
