//! An opened trace: its units, ready to be run any number of times.

use std::num::NonZeroUsize;

use gmpscope_wire::Version;

use crate::order::{GenerationUnit, Unit};
use crate::timeline::{self, Analysis, Scope, World};
use crate::{Damage, Error, Input, decode};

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
    /// The pieces that are ordered apart, by time.
    pub units: Vec<Box<dyn Unit>>,
    /// How many threads order units. Results do not depend on it.
    pub workers: NonZeroUsize,
}

impl Trace {
    /// Indexes a trace.
    pub fn open(input: Input) -> Result<Self, Error> {
        let version = Version::from_header(input.read_at(0, &mut [0; Version::HEADER_LEN])?)
            .ok_or(Error::NotATrace)?;
        if !(Version::GO_1_22..=Version::NEWEST).contains(&version) {
            return Err(Error::Unsupported(version));
        }
        let index = decode::Index::read(&input, version)?;
        if index.generations.is_empty() {
            return Err(Error::NoEvents(Damage::combined(&index.damage)));
        }
        Ok(Self {
            version,
            ours: index.generations.iter().any(|generation| generation.extended),
            started: index.started,
            bytes: input.len(),
            damage: index.damage,
            units: (index.generations.into_iter())
                .map(|generation| Box::new(GenerationUnit(generation)) as _)
                .collect(),
            workers: Self::default_workers(),
        })
    }

    /// One worker per core, up to the few that it takes to keep the stitcher busy.
    pub fn default_workers() -> NonZeroUsize {
        const MOST: NonZeroUsize = NonZeroUsize::new(4).unwrap();
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).min(MOST)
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
