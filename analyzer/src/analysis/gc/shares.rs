//! Which Ps the collector holds at each moment, and for what.

use serde::Serialize;

use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{Proc, World};

/// A way in which the collector takes time from the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// The collector's stops of the world
    Stw,
    /// Dedicated and fractional mark workers
    Background,
    /// Goroutines made to help with marking
    Assist,
    /// Sweeping on behalf of an allocation
    Sweep,
    /// Mark workers on Ps that had nothing else to do
    Idle,
}

const KINDS: usize = 5;

impl Work {
    fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Clone, Copy, Default)]
struct Held {
    /// A bit for each kind of work.
    by: u8,
    since: [Nanos; KINDS],
}

/// The collector's hold on the Ps.
pub struct Shares {
    /// A bit for each kind of work that counts against the program.
    counted: u8,
    procs: Dense<Proc, Held>,
    /// Ps held by work that counts.
    held: u32,
    /// The collector's open stops of the world.
    pub stops: u32,
    times: [Nanos; KINDS],
}

impl Shares {
    pub fn new(counted: &[Work]) -> Self {
        let counted = counted.iter().fold(0, |bits, work| bits | work.bit());
        Self { counted, procs: Dense::default(), held: 0, stops: 0, times: <_>::default() }
    }

    pub fn take(&mut self, p: Proc, work: Work, at: Nanos) {
        let held = self.procs.entry(p);
        self.held += u32::from(held.by & self.counted == 0 && work.bit() & self.counted != 0);
        held.by |= work.bit();
        held.since[work as usize] = at;
    }

    /// Returns how long the work had held the P.
    pub fn release(&mut self, p: Proc, work: Work, at: Nanos) -> Nanos {
        let held = self.procs.entry(p);
        if held.by & work.bit() == 0 {
            return Nanos::ZERO;
        }
        self.held -= u32::from(held.by & self.counted == work.bit());
        held.by &= !work.bit();
        let time = at - held.since[work as usize];
        self.times[work as usize] += time;
        time
    }

    /// The time that one kind of work has held Ps, summed over them.
    pub fn time(&self, work: Work) -> Nanos {
        self.times[work as usize]
    }

    /// The share of the Ps that the program cannot use now.
    pub fn share(&self, world: &World) -> f64 {
        if self.stops > 0 && self.counted & Work::Stw.bit() != 0 {
            return 1.0;
        }
        let procs = world.gomaxprocs.unwrap_or_else(|| world.procs().count() as u32);
        f64::from(self.held) / f64::from(procs.max(self.held).max(1))
    }
}
