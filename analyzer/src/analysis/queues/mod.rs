//! Where runnable goroutines wait, which a Go trace does not record.
//!
//! This file knows where each event puts a goroutine; `replay` follows it from there, and `bounds` says
//! what is certain. The rules are those of `runtime/proc.go`, which gmpscope's runtime mostly shares.

mod bounds;
mod lists;
mod replay;

use gmpscope_wire::Version;
use gmpscope_wire::extension::Queue;

pub use bounds::Stolen;
use bounds::{Bounds, Put};
use replay::Replay;
pub use replay::Route;

use crate::analysis::preemptions::Leaves;
use crate::dense::{Dense, Handle};
use crate::timeline::{
    ActivityKind, Cause, Fact, Note, Proc, ProcState, ProcTransition, Reason, Slot, State,
    Transition, World,
};

/// How a goroutine came to the P that starts it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The likeliest way.
    pub route: Route,
    /// What the trace proves.
    pub stolen: Stolen,
}

/// A model of the run queues. Give it every record.
#[derive(Default)]
pub struct Queues {
    replay: Replay,
    bounds: Bounds,
    leaves: Leaves,
    /// The goroutine that each P's scheduler last woke, and may start without a queue.
    in_hand: Dense<Proc, Option<Slot>>,
    gomaxprocs: u32,
    /// Ps that are idle in the trace, but for which a thread has been woken.
    claimed: u32,
    stops: u32,
}

impl Queues {
    /// The length of a P's ring, which leaves out runnext.
    pub fn ring_len(&self, p: Proc) -> usize {
        self.replay.ring_len(p.index())
    }

    /// Whether a P has a goroutine in runnext.
    pub fn has_runnext(&self, p: Proc) -> bool {
        self.replay.has_runnext(p.index())
    }

    /// Follows a transition, and explains it if it is a start.
    #[inline(always)]
    pub fn goroutine(&mut self, transition: &Transition, world: &World) -> Option<Arrival> {
        let Transition { g, closed, opened, .. } = transition;
        let mut arrival = None;
        if closed.state == State::Runnable {
            let is_start = transition.cause == Cause::Start;
            match opened.proc.filter(|_| is_start) {
                Some(p) if self.in_hand.take(p) != Some(*g) => {
                    let route = self.replay.start(g.index(), p.index());
                    return Some(Arrival {
                        route,
                        stolen: self.bounds.start(g.index(), p.index() as u32),
                    });
                }
                _ => self.remove(*g),
            }
            arrival = is_start.then_some(Arrival { route: Route::Unqueued, stolen: Stolen::No });
        }
        if opened.state == State::Runnable {
            match (transition.cause, opened.proc) {
                (Cause::Create, Some(p)) => self.ready(*g, p, world),
                (Cause::Unblock, Some(p)) if closed.reason.is_sync() => self.ready(*g, p, world),
                _ => self.place(transition, world),
            }
        }
        arrival
    }

    #[inline(never)]
    fn remove(&mut self, g: Slot) {
        self.bounds.remove(g.index());
        if self.replay.remove(g.index()) == Route::Global {
            self.claimed = self.claimed.saturating_sub(1);
        }
    }

    #[inline(always)]
    fn idle(&self, world: &World) -> u32 {
        self.gomaxprocs.saturating_sub(
            world.count_procs(ProcState::Running) + world.count_procs(ProcState::Syscall),
        )
    }

    /// The usual way: into runnext, waking an idle P unless one is looking for work already.
    #[inline(always)]
    fn ready(&mut self, g: Slot, p: Proc, world: &World) {
        self.replay.put_runnext(g.index(), p.index());
        self.bounds.put(g.index(), Put::Runnext(p.index() as u32));
        if self.claimed == 0
            && self.idle(world) > 0
            && world.count_procs(ProcState::Running) <= world.count(State::Running)
        {
            self.claimed = 1;
        }
    }

    /// Sends `g` to the global queue, and wakes an idle P for it.
    fn inject(&mut self, g: Slot, world: &World) {
        self.replay.put_global(g.index());
        self.claimed = (self.claimed + 1).min(self.idle(world));
    }

    #[inline(never)]
    fn place(&mut self, transition: &Transition, world: &World) {
        let Transition { g: slot, closed, opened, by, .. } = *transition;
        let (g, is_stopping) = (slot.index(), self.stops > 0);
        let put = match (transition.cause, opened.proc) {
            (Cause::Switch, _) | (Cause::SyscallEndBlocked, Some(_)) => Put::Nowhere,
            (Cause::Status, _) => Put::Unknown,
            // It takes an idle P if there is one.
            (Cause::SyscallEndBlocked, None) if !is_stopping && self.idle(world) > self.claimed => {
                Put::Global
            }
            (_, None) => {
                self.inject(slot, world);
                Put::Global
            }
            (Cause::Stop, Some(p)) if self.leaves.of(opened.stack, world).is_handoff => {
                self.replay.put_ring(g, p.index());
                Put::Ring(p.index() as u32)
            }
            (Cause::Stop, Some(p))
                if is_stopping
                    && opened.reason == Reason::PREEMPTED
                    && world.version >= Version::GO_1_26 =>
            {
                self.replay.put_runnext(g, p.index());
                Put::RingOrGlobal(p.index() as u32)
            }
            // Our runtime's usual yield stays on its P; the other is told from it only by the extension.
            (Cause::Stop, Some(p)) if world.ours && opened.reason == Reason::GOSCHED => {
                self.replay.put_ring(g, p.index());
                Put::RingOrGlobal(p.index() as u32)
            }
            (Cause::Stop, Some(_)) => {
                self.replay.put_global(g);
                Put::Global
            }
            (_, Some(p))
                if matches!(
                    closed.reason,
                    Reason::SLEEP | Reason::PREEMPTED | Reason::EXTERNAL
                ) =>
            {
                return self.ready(slot, p, world);
            }
            // The rest may be woken in a batch, of which one for each idle P goes to the global queue.
            (_, Some(p)) => {
                // Our runtime keeps the whole batch.
                let is_polled = by.is_none() && closed.reason == Reason::NETWORK && !world.ours;
                let is_batch =
                    matches!(closed.reason, Reason::GC_ASSIST_WAIT | Reason::UNTIL_GC_ENDS);
                if by.is_none() {
                    *self.in_hand.entry(p) = Some(slot);
                }
                if is_polled && !is_stopping && self.idle(world) > self.claimed {
                    self.inject(slot, world);
                } else if by.is_none() || is_batch || is_stopping {
                    self.replay.put_ring(g, p.index());
                } else {
                    self.replay.put_runnext(g, p.index());
                }
                Put::RingOrGlobal(p.index() as u32)
            }
        };
        self.bounds.put(g, put);
    }

    /// Follows a P.
    #[inline(always)]
    pub fn proc(&mut self, transition: &ProcTransition) {
        if transition.from == ProcState::Idle {
            self.claimed = self.claimed.saturating_sub(1);
        }
    }

    /// Follows the standard notes; those of the extension are for [`correct`](Self::correct).
    #[inline(always)]
    pub fn note(&mut self, note: &Note, world: &World) {
        match note.fact {
            Fact::Begin(activity) if activity.kind == ActivityKind::StopTheWorld => self.stops += 1,
            Fact::End { activity, .. } if activity.kind == ActivityKind::StopTheWorld => {
                self.stops = self.stops.saturating_sub(1);
            }
            Fact::Gomaxprocs(procs) => self.resize(procs, world),
            Fact::Label(label) => {
                if let Some(p) =
                    note.proc.filter(|_| &**world.symbols.name(label) == "GC (dedicated)")
                {
                    self.replay.dedicate(p.index());
                    self.bounds.dedicate(p.index());
                }
            }
            _ => {}
        }
    }

    #[cold]
    fn resize(&mut self, gomaxprocs: u32, world: &World) {
        self.gomaxprocs = gomaxprocs;
        self.replay.set_gomaxprocs(gomaxprocs as usize);
        self.bounds.set_gomaxprocs(gomaxprocs as usize);
        for (p, _) in world.procs().filter(|(_, proc)| proc.id >= gomaxprocs.into()) {
            self.replay.drain(p.index());
        }
    }

    /// Moves a runnable goroutine to where the extension says that it is.
    pub fn correct(&mut self, g: Slot, queue: Queue, p: Option<Proc>, world: &World) {
        if world.goroutine(g).span.state != State::Runnable {
            return;
        }
        self.replay.remove(g.index());
        match (queue, p) {
            (Queue::Runnext, Some(p)) => self.replay.put_runnext(g.index(), p.index()),
            (Queue::Local, Some(p)) => self.replay.put_ring(g.index(), p.index()),
            _ => self.replay.put_global(g.index()),
        }
    }
}
