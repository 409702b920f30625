//! An opened trace: its units, ready to be run any number of times.

use std::num::NonZeroUsize;

use gmpscope_wire::Version;

use crate::order::{Order, Unit};
use crate::timeline::{self, Analysis, Scope, World};
use crate::{Damage, Error, Input, opening};

/// A trace that has been indexed but not yet read.
pub struct Trace {
    /// The format version in its header.
    pub version: Version,
    /// Whether gmpscope's runtime wrote it, so that it has the extension's exact facts.
    pub ours: bool,
    /// The wall clock at its start, if it records one.
    pub started: Option<jiff::Timestamp>,
    /// Its size in bytes.
    pub bytes: u64,
    /// What indexing found lost. A run may find more: see [`World::damage`].
    pub damage: Vec<Damage>,
    /// How to avoid that damage next time.
    pub advice: Vec<&'static str>,
    /// What the user should know about the input, although nothing was lost.
    pub warnings: Vec<String>,
    /// The pieces that are ordered apart, by time.
    pub units: Vec<Box<dyn Unit>>,
    /// How many threads order units. Results do not depend on it.
    pub workers: NonZeroUsize,
}

impl Trace {
    /// Indexes a trace, and salvages what it can of a damaged one. Of several in a file, the first.
    pub fn open(input: Input) -> Result<Self, Error> {
        opening::open(input, None)
    }

    /// Indexes one of several traces that were written to one file, counting from 1.
    pub fn open_part(input: Input, part: NonZeroUsize) -> Result<Self, Error> {
        opening::open(input, Some(part))
    }

    /// A trace of these units, about which nothing else is known.
    pub fn of_units(version: Version, bytes: u64, units: Vec<Box<dyn Unit>>) -> Self {
        let (damage, advice, warnings) = <_>::default();
        let workers = Self::default_workers();
        Self {
            version,
            ours: false,
            started: None,
            bytes,
            damage,
            advice,
            warnings,
            units,
            workers,
        }
    }

    /// One worker per core, up to the few that it takes to keep the stitcher busy.
    pub fn default_workers() -> NonZeroUsize {
        const MOST: NonZeroUsize = NonZeroUsize::new(4).unwrap();
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).min(MOST)
    }

    /// Holds the part of the trace in `scope` to Go's rules, faster than any analysis can. Of the world
    /// returned, only the damage, the times and the number of events are meant to be used.
    pub fn check(&self, scope: &Scope) -> Result<World, Error> {
        struct Outline;
        impl Analysis for Outline {
            fn order(&self) -> Order {
                Order::Outline
            }
        }
        // Damage takes every event to describe.
        let outlined = self.damage.is_empty().then(|| self.run(scope, &mut Outline)).transpose()?;
        outlined
            .filter(|world| world.damage.is_empty())
            .map_or_else(|| self.run(scope, &mut ()), Ok)
    }

    /// Streams the part of the trace in `scope` through `analysis`, and returns the final state.
    ///
    /// A tuple of analyses shares one pass.
    pub fn run<A: Analysis>(&self, scope: &Scope, analysis: &mut A) -> Result<World, Error> {
        let mut world = World::new(scope.clone(), self.damage.clone());
        (world.version, world.ours, world.started) = (self.version, self.ours, self.started);
        timeline::stitch(&self.units, self.workers, world, analysis)
    }
}
