//! One generation: where it lies, its clock, and its batches sorted by what they hold.

use std::ops::Range;

use gmpscope_wire::{Version, table};
use indexmap::IndexMap;

use super::{Batch, BatchKind, Batches, DecodeError, Piece, TableIds, Tables};
use crate::{Input, Nanos};

/// Turns a generation's ticks into time since the start of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: u64,
    /// Nanoseconds per tick, times 2³².
    scale: u64,
    /// The ticks from the origin to [`LATEST`](Self::LATEST).
    most_ticks: u64,
}

impl Clock {
    /// No time is later than this (about 104 days), so sums and products of times have room.
    pub const LATEST: Nanos = Nanos(1 << 53);

    /// A clock that reads zero at `origin`, and ticks `frequency` times a second.
    pub fn new(origin: u64, frequency: u64) -> Self {
        let scale = (1_000_000_000u64 << 32).div_ceil(frequency.max(1));
        let clock = Self { origin, scale, most_ticks: 0 };
        Self { most_ticks: clock.ticks_in(Self::LATEST), ..clock }
    }

    /// How many whole ticks there are in `time`.
    pub fn ticks_in(self, time: Nanos) -> u64 {
        ((u128::from(time.0) << 32) / u128::from(self.scale)).try_into().unwrap_or(u64::MAX)
    }

    /// The time at `ticks`.
    #[inline(always)]
    pub fn nanos(self, ticks: u64) -> Nanos {
        let since = match ticks.checked_sub(self.origin) {
            Some(since) if since <= self.most_ticks => since,
            beyond => {
                // A branch that is never taken costs less than clamping every time.
                std::hint::cold_path();
                beyond.map_or(0, |_| self.most_ticks)
            }
        };
        Nanos(((u128::from(since) * u128::from(self.scale)) >> 32) as u64)
    }
}

/// A stretch of a trace that restates every goroutine and has its own tables, so it can be read alone.
#[derive(Clone, Debug)]
pub struct Generation {
    /// The trace that it is in.
    pub input: Input,
    /// That trace's format.
    pub version: Version,
    /// Its number in the trace.
    pub number: u64,
    /// Where its batches lie.
    pub bytes: Range<u64>,
    /// Its clock.
    pub clock: Clock,
    /// Its earliest batch time.
    pub start: Nanos,
    /// Whether something is missing between the generation before and this one.
    pub follows_gap: bool,
    /// Whether it has extension records.
    pub extended: bool,
}

/// One thread's batches, in its program order.
#[derive(Default)]
pub struct ThreadBatches {
    /// Standard events.
    pub events: Vec<Batch>,
    /// Extension records.
    pub records: Vec<Batch>,
}

/// A generation's tables, and where its events are.
#[derive(Default)]
pub struct Contents {
    /// By thread id, in order of first appearance.
    pub threads: IndexMap<u64, ThreadBatches, foldhash::fast::RandomState>,
    /// Strings and stacks.
    pub tables: Tables,
    /// The file's ids for them.
    pub ids: TableIds,
    /// CPU samples, by time.
    pub samples: Vec<table::Sample>,
}

/// Where a generation's batches are.
#[derive(Default)]
pub(crate) struct Layout {
    /// By thread id, in order of first appearance.
    pub threads: IndexMap<u64, ThreadBatches, foldhash::fast::RandomState>,
    /// Those of strings, stacks and samples.
    tables: Vec<Batch>,
}

impl Generation {
    /// Reads the tables and samples, and lists each thread's batches.
    pub fn contents(&self) -> Result<Contents, DecodeError> {
        self.read(self.layout()?)
    }

    pub(crate) fn layout(&self) -> Result<Layout, DecodeError> {
        let mut layout = Layout::default();
        for piece in Batches::new(&self.input, self.version, self.bytes.clone()) {
            let (_, Piece::Batch(batch)) = piece? else { continue };
            let thread = layout.threads.entry(batch.header.thread);
            match batch.kind {
                BatchKind::Events => thread.or_default().events.push(batch),
                BatchKind::Extension => thread.or_default().records.push(batch),
                BatchKind::Strings | BatchKind::Stacks | BatchKind::Samples => {
                    layout.tables.push(batch)
                }
                BatchKind::Sync | BatchKind::Opaque => {}
            }
        }
        // Frames name strings, which may come later in the file.
        layout.tables.sort_by_key(|batch| batch.kind == BatchKind::Stacks);
        Ok(layout)
    }

    pub(crate) fn read(&self, layout: Layout) -> Result<Contents, DecodeError> {
        let mut contents = Contents { threads: layout.threads, ..Contents::default() };
        let (Contents { tables, ids, samples, .. }, mut buffer) = (&mut contents, Vec::new());
        for batch in layout.tables {
            let (payload, mut at) = (batch.read(&self.input, &mut buffer)?, 1);
            match batch.kind {
                BatchKind::Strings => ids.read_strings(payload, tables)?,
                BatchKind::Stacks => ids.read_stacks(payload, tables)?,
                _ => {
                    while at < payload.len() {
                        let sample = table::read_sample(payload, &mut at);
                        samples.push(sample.ok_or(DecodeError::Malformed("CPU sample"))?);
                    }
                }
            }
        }
        samples.sort_by_key(|sample| sample.time);
        Ok(contents)
    }
}
