//! Finds a generation's statuses ahead of its other events.
//!
//! A status tells how things stood when the generation began, but is written only when its goroutine
//! or P is first touched, which can be seconds later.

use std::ops::RangeInclusive;
use std::thread;

use gmpscope_wire::{EventKind, MAX_ARGS, varint};

use crate::decode::{Batch, Generation, Vocabulary};

/// A status event, on the thread with this id.
pub struct Status {
    pub thread: u64,
    pub kind: EventKind,
    pub args: [u64; MAX_ARGS],
}

#[derive(Default)]
struct Found {
    statuses: Vec<Status>,
    /// Go hands out ids in runs, so this stays small.
    created: Vec<RangeInclusive<u64>>,
}

/// Below this many batches, a second thread costs more than it saves.
const BATCHES_PER_THREAD: usize = 16;

/// The statuses in the order of `batches`, without those of goroutines that the generation also creates.
pub fn scan(generation: &Generation, batches: &[Batch], vocabulary: &Vocabulary) -> Vec<Status> {
    let skimmer = &Skimmer::new(vocabulary);
    let scan_part = |part: &[Batch]| {
        let (mut found, mut buffer) = (Found::default(), Vec::new());
        for batch in part {
            let payload = batch.read(&generation.input, &mut buffer).unwrap_or_default();
            found.scan(batch, payload, skimmer, vocabulary);
        }
        found
    };
    let threads = crate::Trace::default_workers().get();
    let mut parts = batches.chunks(batches.len().div_ceil(threads).max(BATCHES_PER_THREAD));
    let Found { mut statuses, mut created } = thread::scope(|scope| {
        let own = parts.next().unwrap_or_default();
        let others: Vec<_> = parts.map(|part| scope.spawn(move || scan_part(part))).collect();
        let mut all = scan_part(own);
        for other in others {
            let found = other.join().expect("scanning does not panic");
            all.statuses.extend(found.statuses);
            all.created.extend(found.created);
        }
        all
    });
    created.sort_unstable_by_key(|run| *run.start());
    statuses.retain(|&Status { kind, args: [id, ..], .. }| {
        let before = &created[..created.partition_point(|run| *run.start() <= id)];
        kind == EventKind::ProcStatus || !before.last().is_some_and(|run| run.contains(&id))
    });

    statuses
}

/// A state machine over a batch's bytes that stops at statuses and creations, without a branch for
/// each event. A state is how many numbers the event still has, times 6. Each byte has a row that holds
/// its next state at the bit that the present state names.
struct Skimmer([u64; 256]);

impl Skimmer {
    /// The state after a type byte that is of interest, or unknown. It is never left.
    const STOP: u64 = 6 * 6;

    fn new(vocabulary: &Vocabulary) -> Self {
        Self(std::array::from_fn(|byte| {
            let kind =
                vocabulary.kind(byte as u8).filter(|&kind| !is_status(kind) && !is_creation(kind));
            let as_type = kind.map_or(Self::STOP, |kind| 6 * (1 + kind.arg_count() as u64));
            let as_number = |left: u64| (6 * (left - u64::from(byte < 0x80))) << (6 * left);
            (1..=1 + MAX_ARGS as u64)
                .map(as_number)
                .fold(as_type | Self::STOP << Self::STOP, |row, next| row | next)
        }))
    }

    /// The offset of the first such type byte in `events`.
    fn find(&self, events: &[u8]) -> Option<usize> {
        let step = |state: u64, &byte: &u8| self.0[usize::from(byte)] >> (state & 63);
        // Creations and statuses come in runs.
        if step(0, events.first()?) & 63 == Self::STOP {
            return Some(0);
        }
        let (mut state, mut passed) = (0, 0);
        for chunk in events.as_chunks::<16>().0 {
            let after = chunk.iter().fold(state, step);
            if after & 63 == Self::STOP {
                break;
            }
            (state, passed) = (after, passed + chunk.len());
        }
        let stops = |byte| {
            state = step(state, byte);
            state & 63 == Self::STOP
        };
        Some(passed + events[passed..].iter().position(stops)?)
    }
}

fn is_status(kind: EventKind) -> bool {
    matches!(kind, EventKind::ProcStatus | EventKind::GoStatus | EventKind::GoStatusStack)
}

fn is_creation(kind: EventKind) -> bool {
    matches!(kind, EventKind::GoCreate | EventKind::GoCreateBlocked | EventKind::GoCreateSyscall)
}

impl Found {
    /// `None` at a fault, which ordering meets later and reports in its place.
    fn scan(
        &mut self,
        batch: &Batch,
        payload: &[u8],
        skimmer: &Skimmer,
        vocabulary: &Vocabulary,
    ) -> Option<()> {
        let mut at = 0;
        loop {
            at += skimmer.find(&payload[at..])? + 1;
            let kind = vocabulary.kind(payload[at - 1])?;
            let (_delta, mut args) = (varint::read(payload, &mut at)?, [0; MAX_ARGS]);
            for arg in &mut args[..kind.arg_count()] {
                *arg = varint::read(payload, &mut at)?;
            }
            match self.created.last_mut() {
                _ if is_status(kind) => {
                    self.statuses.push(Status { thread: batch.header.thread, kind, args })
                }
                Some(run) if run.end().checked_add(1) == Some(args[0]) => {
                    *run = *run.start()..=args[0]
                }
                _ => self.created.push(args[0]..=args[0]),
            }
        }
    }
}
