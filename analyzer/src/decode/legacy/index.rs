//! Scans a legacy trace from end to end, since its batches do not state their length.

use std::io;
use std::ops::Range;

use gmpscope_wire::{table, varint};
use indexmap::IndexMap;

use super::entry::{Entry, Kind, MAX_LEN};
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
        let (mut scan, mut buffer) = (Scan::default(), Vec::new());
        let mut offset = bytes.start;
        while offset < bytes.end {
            let window =
                input.read_range(offset..bytes.end.min(offset + WINDOW as u64), &mut buffer)?;
            let is_last = offset + window.len() as u64 == bytes.end;
            let stop = if is_last { window.len() } else { WINDOW - AHEAD };
            let mut at = 0;
            let fault = loop {
                let start = at;
                if at >= stop {
                    break None;
                }
                match Entry::read(window, &mut at) {
                    Some(entry) if scan.add(&entry, offset + start as u64..offset + at as u64) => {}
                    None if is_last && at >= window.len() && !stray::is_text(&window[start..]) => {
                        scan.index.cut = Some(offset + start as u64..bytes.end);
                        break None;
                    }
                    _ => break Some(offset + start as u64),
                }
            };
            offset = match fault {
                Some(fault) => scan.skip_stray(input, fault, bytes.clone())?,
                None => offset + at as u64,
            };
        }
        Ok(scan.finish())
    }
}

impl Scan {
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
        let Some((_, batch)) = &mut self.open else { return false };
        if bytes.end - batch.bytes.start > WINDOW as u64 {
            return false;
        }
        batch.bytes.end = bytes.end;
        let index = &mut self.index;
        if entry.kind.is_timed() && entry.kind != Kind::CPUSample {
            self.ticks = self.ticks.wrapping_add(a);
            index.origin = Some(index.origin.unwrap_or(u64::MAX).min(self.ticks));
        }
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
