//! Finds a generation's statuses ahead of its other events.
//!
//! A status tells how things stood when the generation began, but is written only when its goroutine
//! or P is first touched, which can be seconds later.

use std::ops::RangeInclusive;
use std::thread;

use gmpscope_wire::{EventKind, MAX_ARGS};

use crate::decode::{Batch, DecodeError, EventCursor, Generation, Vocabulary};

/// A status event, on the thread with this id.
pub struct Status {
    pub ticks: u64,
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

/// The statuses by time, without those of goroutines that the generation also creates.
pub fn scan(generation: &Generation, batches: &[Batch], vocabulary: &Vocabulary) -> Vec<Status> {
    let scan_part = |part: &[Batch]| {
        let mut found = Found::default();
        // Ordering meets the same fault later, and reports it in its place.
        part.iter().for_each(|batch| _ = found.scan(generation, batch, vocabulary));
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
    statuses.sort_by_key(|status| status.ticks);
    statuses
}

impl Found {
    fn scan(
        &mut self,
        generation: &Generation,
        batch: &Batch,
        vocabulary: &Vocabulary,
    ) -> Result<(), DecodeError> {
        let mut cursor = EventCursor::new(&generation.input, std::slice::from_ref(batch));
        cursor.advance(0, vocabulary)?;
        while let Some(kind) = cursor.kind {
            let mut rest = cursor.args();
            let [id, a, b, c] = rest.take_all(kind)?;
            match kind {
                EventKind::ProcStatus | EventKind::GoStatus | EventKind::GoStatusStack => {
                    self.statuses.push(Status {
                        ticks: cursor.ticks,
                        thread: batch.header.thread,
                        kind,
                        args: [id, a, b, c],
                    });
                }
                EventKind::GoCreate | EventKind::GoCreateBlocked | EventKind::GoCreateSyscall => {
                    match self.created.last_mut() {
                        Some(run) if run.end().checked_add(1) == Some(id) => {
                            *run = *run.start()..=id
                        }
                        _ => self.created.push(id..=id),
                    }
                }
                _ => {}
            }
            cursor.advance(rest.end(), vocabulary)?;
        }
        Ok(())
    }
}
