//! Finds a generation's statuses ahead of its other events.
//!
//! A status tells how things stood when the generation began, but is written only when its goroutine
//! or P is first touched, which can be seconds later.

use std::ops::RangeInclusive;
use std::sync::Mutex;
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

/// The statuses in `batches` by time, without those of goroutines that the generation also creates.
/// Other threads make a start on them while this one runs `meanwhile`.
pub fn scan<T, F: FnOnce() -> T>(
    generation: &Generation,
    mut batches: Vec<Batch>,
    vocabulary: &Vocabulary,
    meanwhile: F,
) -> (T, impl Iterator<Item = Status> + use<T, F>) {
    batches.sort_by_key(|batch| batch.header.time);
    let mut found: Vec<Found> = batches.iter().map(|_| Found::default()).collect();
    let (skimmer, left) = (Skimmer::new(vocabulary), Mutex::new(batches.iter().zip(&mut found)));
    let scan_left = || {
        let (next, mut buffer) = (|| left.lock().ok()?.next(), Vec::new());
        while let Some((batch, found)) = next() {
            let payload = batch.read(&generation.input, &mut buffer).unwrap_or_default();
            found.scan(batch, payload, &skimmer, vocabulary);
        }
    };
    let result = thread::scope(|scope| {
        if let wanted @ 1.. = batches.len() / BATCHES_PER_THREAD {
            let helpers = wanted.min(crate::Trace::default_workers().get() - 1);
            (0..helpers).for_each(|_| _ = scope.spawn(scan_left));
        }
        let result = meanwhile();
        scan_left();
        result
    });
    let mut created: Vec<_> = found.iter_mut().flat_map(|found| found.created.drain(..)).collect();
    created.sort_unstable_by_key(|run| *run.start());
    let statuses = found.into_iter().flat_map(|found| found.statuses);
    let statuses = statuses.filter(move |&Status { kind, args: [id, ..], .. }| {
        let before = &created[..created.partition_point(|run| *run.start() <= id)];
        kind == EventKind::ProcStatus || !before.last().is_some_and(|run| run.contains(&id))
    });
    (result, statuses)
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
