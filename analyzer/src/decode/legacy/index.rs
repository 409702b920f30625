//! Scans a legacy trace from end to end, since its batches do not state their length.

use std::ops::Range;
use std::{io, thread};

use gmpscope_wire::{table, varint};
use indexmap::IndexMap;

use super::entry::{Entry, Kind, MAX_LEN};
use super::runs::{self, Run};
use crate::Input;
use crate::decode::stray::{self, Stray};
use crate::decode::{LocalFrame, LocalString, TableIds, Tables};
use crate::limits::PROCS;

/// Where one batch's entries lie.
#[derive(Clone, Debug)]
pub struct LegacyBatch {
    /// Its entries, without the one that opens it.
    pub bytes: Range<u64>,
    /// The time that its first delta counts from.
    pub ticks: u64,
    /// The place of its first log message in [`LegacyIndex::logs`].
    pub first_log: usize,
    /// Whether events may be missing between it and the P's next batch.
    pub is_torn: bool,
}

/// The true end of a blocking system call. It is written later, once the goroutine has a P again.
#[derive(Clone, Copy, Debug)]
pub struct SyscallExit {
    /// When the call returned.
    pub ticks: u64,
    /// The goroutine's id.
    pub g: u64,
    /// Its sequence number.
    pub seq: u64,
}

/// Everything about a legacy trace but its events.
#[derive(Default)]
pub struct LegacyIndex {
    /// Each P's batches, in order. Events without a P are under `u64::MAX`.
    pub procs: IndexMap<u64, Vec<LegacyBatch>, foldhash::fast::RandomState>,
    /// Ticks per second. It is written after the last event.
    pub frequency: Option<u64>,
    /// The time of the earliest event.
    pub origin: Option<u64>,
    /// Strings, stacks and log messages.
    pub tables: Tables,
    /// The file's ids for strings and stacks.
    pub ids: TableIds,
    /// Log messages in file order.
    pub logs: Vec<LocalString>,
    /// By time. They have no thread.
    pub samples: Vec<table::Sample>,
    /// By time.
    pub exits: Vec<SyscallExit>,
    /// Stretches that are not part of the trace.
    pub strays: Vec<Stray>,
    /// The entry that the input ends inside.
    pub cut: Option<Range<u64>>,
    /// Whether events refer to stacks beyond those in the table.
    pub lacks_stacks: bool,
}

/// How much is read at a time.
const WINDOW: usize = 1 << 20;
/// The longest entry, with its framing.
const AHEAD: usize = 2 * MAX_LEN + 64;

/// Less than this is not worth a thread.
const SMALLEST_SHARE: u64 = 256 << 10;

#[derive(Default)]
struct Scan {
    index: LegacyIndex,
    /// The batch being read and its P.
    open: Option<(u64, LegacyBatch)>,
    ticks: u64,
    stacks: u64,
    highest_stack: u64,
}

impl LegacyIndex {
    /// Scans `bytes`, which follow a header.
    pub fn read(input: &Input, bytes: Range<u64>) -> io::Result<Self> {
        let threads = crate::Trace::default_workers().get() as u64;
        let share = (bytes.end - bytes.start).div_ceil(threads).max(SMALLEST_SHARE);
        thread::scope(|scope| {
            let shares = (bytes.start + share..bytes.end).step_by(share as usize);
            let helpers: Vec<_> = shares
                .map(|start| {
                    (
                        start,
                        scope.spawn(move || runs::find(input, start..bytes.end.min(start + share))),
                    )
                })
                .collect();
            let (mut scan, mut offset, mut runs) = (Scan::default(), bytes.start, Vec::new());
            for (start, helper) in helpers {
                offset = scan.read(input, offset..start, &bytes, &runs)?;
                runs = helper.join().expect("scanning does not panic");
            }
            scan.read(input, offset..bytes.end, &bytes, &runs)?;
            Ok(scan.finish())
        })
    }
}

impl Scan {
    /// Reads the entries that start in `part` of `trace`, or some more, and returns where the next does.
    fn read(
        &mut self,
        input: &Input,
        part: Range<u64>,
        trace: &Range<u64>,
        mut runs: &[Run],
    ) -> io::Result<u64> {
        let (mut offset, mut buffer) = (part.start, Vec::new());
        while offset < part.end {
            let window =
                input.read_range(offset..trace.end.min(offset + WINDOW as u64), &mut buffer)?;
            let is_last = offset + window.len() as u64 == trace.end;
            let stop = if is_last { window.len() } else { WINDOW - AHEAD };
            let stop = (part.end - offset).min(stop as u64) as usize;
            let mut at = 0;
            let fault = loop {
                let (start, here) = (at, offset + at as u64);
                if at >= stop {
                    break None;
                }
                if let Some(run) = runs.first().filter(|run| run.bytes.start <= here) {
                    runs = &runs[1..];
                    if run.bytes.start == here && self.add_run(run) {
                        at = (run.bytes.end - offset) as usize;
                    }
                    continue;
                }
                match Entry::read(window, &mut at) {
                    Some(entry) if self.add(&entry, here..offset + at as u64) => {}
                    None if is_last && at >= window.len() && !stray::is_text(&window[start..]) => {
                        self.index.cut = Some(here..trace.end);
                        break None;
                    }
                    _ => break Some(here),
                }
            };
            offset = match fault {
                Some(fault) => self.skip_stray(input, fault, trace.clone())?,
                None => offset + at as u64,
            };
        }
        Ok(offset)
    }

    /// Makes the open batch reach `end`. False if there is none, or it cannot be so long.
    #[inline(always)]
    fn reach(&mut self, end: u64) -> bool {
        let batch =
            self.open.as_mut().filter(|(_, batch)| end - batch.bytes.start <= WINDOW as u64);
        batch.map(|(_, batch)| batch.bytes.end = end).is_some()
    }

    #[inline(always)]
    fn pass_time(&mut self, first_delta: u64, ticks: u64) {
        let first = self.ticks.wrapping_add(first_delta);
        self.index.origin = Some(self.index.origin.unwrap_or(u64::MAX).min(first));
        self.ticks = self.ticks.wrapping_add(ticks);
    }

    fn add_run(&mut self, run: &Run) -> bool {
        self.reach(run.bytes.end) && {
            self.pass_time(run.first_delta, run.ticks);
            self.highest_stack = self.highest_stack.max(run.highest_stack);
            true
        }
    }

    /// False if the entry cannot stand here.
    #[inline(always)]
    fn add(&mut self, entry: &Entry, bytes: Range<u64>) -> bool {
        let [a, b, c, d, _] = entry.numbers;
        if entry.kind == Kind::Batch {
            if !is_proc(a) {
                return false;
            }
            self.close();
            let first_log = self.index.logs.len();
            let batch =
                LegacyBatch { bytes: bytes.end..bytes.end, ticks: b, first_log, is_torn: false };
            (self.open, self.ticks) = (Some((a, batch)), b);
            return true;
        }
        if !self.reach(bytes.end) {
            return false;
        }
        if entry.kind.is_timed() && entry.kind != Kind::CPUSample {
            self.pass_time(a, a);
        }
        let index = &mut self.index;
        self.highest_stack = self.highest_stack.max(entry.stack);
        match entry.kind {
            Kind::Frequency if a > 0 => index.frequency = Some(a),
            Kind::String => _ = index.ids.strings.insert(a, index.tables.add_string(entry.tail)),
            Kind::Stack => return self.add_stack(a, b, entry.tail).is_some(),
            Kind::UserLog => index.logs.push(index.tables.add_string(entry.tail)),
            Kind::GoSysExit if d != 0 => index.exits.push(SyscallExit { ticks: d, g: b, seq: c }),
            Kind::CPUSample => index.samples.push(table::Sample {
                time: b,
                thread: gmpscope_wire::NO_THREAD,
                proc: c,
                goroutine: d,
                stack: entry.stack,
            }),
            _ => {}
        }
        true
    }

    /// A stack's strings are written before it.
    #[inline(never)]
    fn add_stack(&mut self, id: u64, count: u64, encoded: &[u8]) -> Option<()> {
        let (mut frames, mut at) = (Vec::new(), 0);
        while at < encoded.len() {
            let [_pc, function, file, line] = varint::read_array(encoded, &mut at)?;
            let [function, file] = [function, file].map(|id| self.index.ids.strings.get(id));
            frames.push(LocalFrame { function, file, line: line.try_into().unwrap_or(0) });
        }
        if frames.len() as u64 != count {
            return None;
        }
        self.stacks += 1;
        if id != 0 && count > 0 {
            frames.truncate(table::MAX_FRAMES);
            self.index.ids.stacks.insert(id, self.index.tables.add_stack(frames));
        }
        Some(())
    }

    fn close(&mut self) {
        if let Some((p, batch)) = self.open.take() {
            self.index.procs.entry(p).or_default().push(batch);
        }
    }

    /// Records the stray bytes around `fault`, and returns where the next batch starts.
    #[cold]
    fn skip_stray(&mut self, input: &Input, fault: u64, trace: Range<u64>) -> io::Result<u64> {
        let floor = self.open.as_ref().map_or(fault, |(_, batch)| batch.bytes.start);
        let next = self.next_batch(input, fault + 1..trace.end)?;
        // The first few letters of a line of text may well have passed for events.
        let start = stray::text_start(input, floor..fault, next)?;
        let stray = Stray::read(input, start..next)?;
        if let Some((_, batch)) = &mut self.open {
            batch.bytes.end = batch.bytes.end.min(start);
            batch.is_torn = !stray.is_text;
        }
        self.close();
        self.index.strays.push(stray);
        Ok(next)
    }

    /// The first batch in `bytes` that starts near the time last seen, or the end of `bytes`.
    fn next_batch(&self, input: &Input, bytes: Range<u64>) -> io::Result<u64> {
        const OPENER: u8 = 1 << 6 | 1;
        /// Some hours; and more than three letters of text can spell.
        const NEAR: u64 = 1 << 40;
        const EARLIEST: u64 = 1 << 21;
        stray::search(input, bytes, [OPENER; 2], |_, rest| {
            let mut at = 0;
            let Some(Entry { numbers: [p, ticks, ..], .. }) = Entry::read(rest, &mut at) else {
                return Ok(false);
            };
            let is_near = self.ticks == 0 || ticks.abs_diff(self.ticks) < NEAR.min(self.ticks / 2);
            let mut reads_on = || Entry::read(rest, &mut at).is_some() || at >= rest.len();
            Ok(is_proc(p) && ticks >= EARLIEST && is_near && (0..4).all(|_| reads_on()))
        })
    }

    fn finish(mut self) -> LegacyIndex {
        self.close();
        // Stack ids count from 1, and the table has them all.
        self.index.lacks_stacks = self.highest_stack > self.stacks;
        self.index.samples.sort_by_key(|sample| sample.time);
        self.index.exits.sort_by_key(|exit| exit.ticks);
        self.index
    }
}

fn is_proc(id: u64) -> bool {
    id < PROCS || id == u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_indexed_in_parts_keeps_every_batch_and_log() {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new());
        let push = |bytes: &mut Vec<u8>, code: u8, numbers: &[u64]| {
            bytes.push(code | (numbers.len() as u8 - 1) << 6);
            numbers.iter().for_each(|&number| varint::push(bytes, number));
        };
        let (mut batches, mut logs) = (Vec::new(), 0);
        while (bytes.len() as u64) < 5 * SMALLEST_SHARE {
            // The last batch is the earliest, so that a helper's run holds the origin.
            push(&mut bytes, 1, &[0, (1 << 30) - batches.len() as u64 * 100]);
            let (start, first_log) = (bytes.len() as u64, logs);
            push(&mut bytes, 38, &[7, 1]);
            for _ in 0..random.usize(100..5000) {
                push(&mut bytes, 39, &[random.u64(..1 << 20), random.u64(..1 << 30), 0]);
                if random.u8(..100) == 0 {
                    // A log whose text could be taken for events.
                    bytes.extend([48 | 3 << 6, 4, 1, 1, 1, 0, 4, 15, 1, 15, 1]);
                    logs += 1;
                }
            }
            batches.push((start..bytes.len() as u64, first_log));
        }
        let whole = 0..bytes.len() as u64;
        let index = LegacyIndex::read(&Input::from_bytes(bytes), whole).unwrap();
        let found = index.procs[&0].iter().map(|batch| (batch.bytes.clone(), batch.first_log));
        assert_eq!(found.collect::<Vec<_>>(), batches);
        assert_eq!(index.origin, Some((1 << 30) - (batches.len() as u64 - 1) * 100 + 7));
        assert_eq!((index.logs.len(), index.strays.len(), index.cut), (logs, 0, None));
    }
}
