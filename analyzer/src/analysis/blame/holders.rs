//! Who held each P lately, at evenly spaced ticks, so that a wait for a P is blamed in constant time.

use super::charge::{Charge, Doing, Part, Parts, Spot};
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{GoId, Proc, State, World};

/// How many ticks are remembered.
const TICKS: u64 = 4096;
/// The Ps that stand for all, which bounds memory at 16 MB.
const MOST_PROCS: usize = 256;

#[derive(Clone, Copy, Default)]
struct Holder {
    /// The low bits of the tick, which tell a stale entry.
    tick: u32,
    spot: Spot,
    who: Option<GoId>,
}

pub struct Holders {
    /// Ticks are `1 << shift` nanoseconds apart.
    shift: u32,
    most_samples: u64,
    rings: Dense<Proc, Vec<Holder>>,
    procs: Vec<Proc>,
    /// The P to sample next. Taking them in turn keeps sums over many waits unbiased.
    turn: usize,
}

impl Holders {
    pub fn new(shift: u32, most_samples: u64) -> Self {
        Self { shift, most_samples, rings: Dense::default(), procs: Vec::new(), turn: 0 }
    }

    /// Takes note of the Ps that GOMAXPROCS allows now.
    #[cold]
    pub fn list_procs(&mut self, world: &World) {
        let allowed = world.gomaxprocs.map_or(u64::MAX, u64::from);
        let procs = world.procs().take(MOST_PROCS).filter(|(_, proc)| proc.id < allowed);
        self.procs = procs.map(|(p, _)| p).collect();
        for &p in &self.procs {
            self.rings.entry(p).resize(TICKS as usize, Holder::default());
        }
    }

    /// Records a run that has ended.
    #[inline]
    pub fn held(&mut self, p: Proc, start: Nanos, end: Nanos, who: GoId, spot: Spot) {
        let Some(ring) = self.rings.get_mut(p).filter(|ring| !ring.is_empty()) else { return };
        let last = end.0 >> self.shift;
        for tick in (start.0 >> self.shift).max(last.saturating_sub(TICKS)) + 1..last + 1 {
            ring[(tick % TICKS) as usize] = Holder { tick: tick as u32, spot, who: Some(who) };
        }
    }

    /// Shares a wait among those who held the Ps meanwhile. False if that is no longer known.
    pub fn blame(&mut self, start: Nanos, end: Nanos, world: &World, parts: &mut Parts) -> bool {
        let oldest = (world.now.0 >> self.shift).saturating_sub(TICKS - 1);
        let last = end.0 >> self.shift;
        if last < oldest || self.procs.is_empty() {
            return false;
        }
        let first = ((start.0 >> self.shift) + 1).clamp(oldest, last);
        let ticks = last - first + 1;
        let samples = ticks.div_ceil(2).min(self.most_samples);
        let amount = Nanos((end - start).0 / samples);
        for sample in 0..samples {
            self.turn = if self.turn + 1 < self.procs.len() { self.turn + 1 } else { 0 };
            let tick = first + ticks * (2 * sample + 1) / (2 * samples);
            let Holder { who, spot, .. } = self.holder(self.procs[self.turn], tick, world);
            let doing = if who.is_some() { Doing::HoldingProc } else { Doing::NoThread };
            parts.add(Part { charge: Charge { doing, spot }, who, start, end, amount });
        }
        true
    }

    #[inline]
    fn holder(&self, p: Proc, tick: u64, world: &World) -> Holder {
        let past = self.rings[p][(tick % TICKS) as usize];
        if past.tick == tick as u32 {
            return past;
        }
        let present = world.running_on(p).map(|g| world.goroutine(g)).filter(|goroutine| {
            matches!(goroutine.span.state, State::Running | State::Syscall)
                && goroutine.span.start.0 >> self.shift < tick
        });
        present.map_or_else(Holder::default, |goroutine| Holder {
            tick: tick as u32,
            spot: Spot::of(goroutine.stack, goroutine),
            who: Some(goroutine.id),
        })
    }
}
