//! What a Go trace proves about each start, whatever [the replay](super::replay) makes of it.
//!
//! A goroutine was certainly stolen if it was put on one P and started on another, and no local queue can
//! have emptied into the global one meanwhile. It was certainly not stolen if it kept its turn on its own
//! P, or crossed a global queue so short that every P took one goroutine at a time.

use super::replay::RING;

/// Whether the last move before a start was a steal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stolen {
    /// The trace rules it out.
    No,
    /// The trace does not say.
    Maybe,
    /// The trace leaves no other way.
    Yes,
}

/// Where a goroutine is known to have been put.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Put {
    /// In no queue: it is about to be started.
    #[default]
    Nowhere,
    /// In the runnext of this P.
    Runnext(u32),
    /// In the ring of this P.
    Ring(u32),
    /// In the ring of this P, or in the global queue.
    RingOrGlobal(u32),
    /// In the global queue.
    Global,
    /// In any queue.
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Waiter {
    put: Put,
    /// Its turn in its P's ring.
    turn: u64,
    /// `Bounds::clock` when it was put there.
    since: u64,
}

#[derive(Clone, Copy, Default)]
struct Proc {
    runnext: Option<usize>,
    /// Goroutines put here that have not started anywhere.
    outstanding: usize,
    turns: u64,
    /// The latest turn that has started anywhere.
    started_turn: u64,
    may_drain: bool,
}

/// The evidence on every runnable goroutine.
#[derive(Default)]
pub struct Bounds {
    waiters: Vec<Waiter>,
    procs: Vec<Proc>,
    gomaxprocs: usize,
    queued: usize,
    unknown: usize,
    maybe_global: usize,
    /// Counts puts.
    clock: u64,
    /// When a local queue may last have emptied into the global one.
    spilled: u64,
    /// When a P may last have taken several goroutines from the global queue.
    crowded: u64,
}

impl Bounds {
    /// Ps that go away leave their goroutines to the global queue.
    pub fn set_gomaxprocs(&mut self, gomaxprocs: usize) {
        if gomaxprocs < self.gomaxprocs {
            self.spill();
        }
        self.gomaxprocs = gomaxprocs;
    }

    /// Notes that the goroutine now running on `p` is a dedicated GC worker.
    pub fn dedicate(&mut self, p: usize) {
        self.proc(p as u32).may_drain = true;
        self.spill();
    }

    fn spill(&mut self) {
        self.spilled = self.clock;
        self.crowded = self.clock;
    }

    #[inline]
    fn proc(&mut self, p: u32) -> &mut Proc {
        if p as usize >= self.procs.len() {
            self.procs.resize(p as usize + 1, Proc::default());
        }
        &mut self.procs[p as usize]
    }

    /// Notes where `g` was put.
    #[inline(always)]
    pub fn put(&mut self, g: usize, put: Put) {
        if g >= self.waiters.len() {
            self.waiters.resize(g + 1, Waiter::default());
        }
        self.clock += 1;
        self.waiters[g] = Waiter { put, turn: 0, since: self.clock };
        self.queued += usize::from(put != Put::Nowhere);
        self.unknown += usize::from(put == Put::Unknown);
        if let Put::RingOrGlobal(_) | Put::Global | Put::Unknown = put {
            self.maybe_global += 1;
            if self.maybe_global >= self.gomaxprocs {
                self.crowded = self.clock;
            }
        }
        let (Put::Runnext(p) | Put::Ring(p) | Put::RingOrGlobal(p)) = put else { return };
        let proc = self.proc(p);
        proc.outstanding += 1;
        let joins_ring = if put == Put::Runnext(p) { proc.runnext.replace(g) } else { Some(g) };
        proc.turns += 1;
        let Proc { turns, outstanding, may_drain, .. } = *proc;
        if let Some(g) = joins_ring {
            self.waiters[g].turn = turns;
        }
        // Beside its own, a ring holds at most half a ring that the P stole or took from the global queue.
        if may_drain || self.queued > RING && outstanding + self.unknown > RING / 2 {
            self.spill();
        }
    }

    /// Takes `g` out, and tells whether it was stolen, should it now start on `p`.
    #[inline(always)]
    pub fn start(&mut self, g: usize, p: u32) -> Stolen {
        self.proc(p).may_drain = false;
        self.take(g, Some(p))
    }

    /// Takes `g` out, other than by a start from its queue.
    pub fn remove(&mut self, g: usize) {
        self.take(g, None);
    }

    #[inline(always)]
    fn take(&mut self, g: usize, p: Option<u32>) -> Stolen {
        let Waiter { put, turn, since } =
            self.waiters.get_mut(g).map(std::mem::take).unwrap_or_default();
        self.queued -= usize::from(put != Put::Nowhere);
        self.unknown -= usize::from(put == Put::Unknown);
        self.maybe_global -=
            usize::from(matches!(put, Put::RingOrGlobal(_) | Put::Global | Put::Unknown));
        let maybe_if = |possible| if possible { Stolen::Maybe } else { Stolen::No };
        let home = match put {
            Put::Nowhere => return Stolen::No,
            Put::Unknown => return Stolen::Maybe,
            Put::Global => return maybe_if(self.gomaxprocs > 1 && self.crowded >= since),
            Put::Runnext(home) | Put::Ring(home) | Put::RingOrGlobal(home) => home,
        };
        let proc = &mut self.procs[home as usize];
        proc.outstanding -= 1;
        // To be stolen and stolen back, it must have been overtaken: a thief starts the last that it took.
        let overtaken =
            proc.runnext.take_if(|&mut next| next == g).is_none() && proc.started_turn > turn;
        if p.is_some() {
            proc.started_turn = proc.started_turn.max(turn);
        }
        if p == Some(home) {
            maybe_if(overtaken && self.gomaxprocs > 1)
        } else if self.spilled >= since || put == Put::RingOrGlobal(home) {
            Stolen::Maybe
        } else {
            Stolen::Yes
        }
    }
}
