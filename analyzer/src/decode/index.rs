//! Finds the generations of a trace, their clocks and what is broken, without reading their events.

use std::io;
use std::ops::Range;

use gmpscope_wire::extension::RecordKind;
use gmpscope_wire::{EventKind, Version, varint};
use jiff::{SignedDuration, Timestamp};

use super::{Batch, BatchKind, Batches, Clock, Generation, Piece, RecordCursor, Stray};
use crate::diagnosis::Cause;
use crate::{Input, Nanos};

/// Go's tick rate on Linux and macOS, for a trace that has lost its own.
const USUAL_FREQUENCY: u64 = 15_625_000;
/// Go ends a generation after a second, unless something makes it flush sooner.
const FULL_GENERATION: Nanos = Nanos::millis(990);

/// The outline of a trace.
#[derive(Default)]
pub struct Index {
    /// Its generations in order, each with what breaks it, if anything.
    pub generations: Vec<(Generation, Option<Breakage>)>,
    /// Faults that break no generation.
    pub faults: Vec<(Cause, Range<u64>)>,
    /// The wall clock at its start.
    pub started: Option<Timestamp>,
    /// Whether some bytes belong to no batch.
    pub has_strays: bool,
    /// The earliest batch time of the first generation, in ticks.
    origin: Option<u64>,
    frequency: Option<u64>,
    /// Whether something is missing after the last of `generations`.
    gap: bool,
}

/// Why a generation cannot be read in full.
#[derive(Clone, Debug)]
pub struct Breakage {
    /// What happened to it.
    pub cause: Cause,
    /// Where that shows.
    pub offset: u64,
    /// The ticks per second assumed, if its own are gone.
    pub guessed_frequency: Option<u64>,
}

/// What has been seen of the generation being scanned.
struct Open {
    number: u64,
    bytes: Range<u64>,
    earliest: u64,
    frequency: Option<u64>,
    wall: Option<(u64, Timestamp)>,
    last: Batch,
    has_events: bool,
    has_strings: bool,
    has_end: bool,
    extended: bool,
    bridge: bool,
    broken: Option<(Cause, u64)>,
}

impl Index {
    /// Scans every batch header in `bytes`, which follow a header.
    pub fn read(input: &Input, version: Version, bytes: Range<u64>) -> io::Result<Self> {
        let mut index = Self::default();
        let mut open: Option<Open> = None;
        let mut cut = None;
        for piece in Batches::new(input, version, bytes.clone()) {
            let (offset, piece) = piece?;
            match piece {
                Piece::Batch(batch) | Piece::Cut(Some(batch)) => {
                    let number = batch.header.generation;
                    if let Some(last) = open.take_if(|open| open.number != number) {
                        let skips = version < Version::GO_1_26
                            && last.number.checked_add(1) != Some(number);
                        let is_misplaced = skips || number < last.number;
                        index.close(last, Cause::Missing, input, version);
                        if is_misplaced {
                            index.faults.push((Cause::Missing, offset..offset));
                            index.gap = true;
                        }
                    }
                    let open = open.get_or_insert_with(|| Open::new(batch, offset));
                    open.add(batch, input)?;
                    if matches!(piece, Piece::Cut(_)) {
                        open.broken.get_or_insert((Cause::CutShort, open.bytes.start));
                    }
                }
                Piece::EndOfGeneration => {
                    if let Some(open) = &mut open {
                        (open.has_end, open.bytes.end) = (true, offset + 1);
                    }
                }
                Piece::Cut(None) => cut = Some(offset),
                Piece::Stray(end) => index.stray(input, offset..end, open.as_mut(), version)?,
            }
        }
        match (open, cut) {
            (Some(open), None) if index.is_flush_before_panic(&open) => {}
            (Some(mut open), Some(_)) if !open.is_finished(version) => {
                open.bytes.end = bytes.end;
                index.close(open, Cause::CutShort, input, version);
            }
            (open, cut) => {
                if let Some(open) = open {
                    let is_bare = index.generations.is_empty() && !open.has_events;
                    index.close(
                        open,
                        if is_bare { Cause::NeverStopped } else { Cause::Killed },
                        input,
                        version,
                    );
                }
                index.faults.extend(cut.map(|cut| (Cause::CutShort, cut..bytes.end)));
            }
        }
        Ok(index)
    }

    /// Text between batches costs no events. Anything else took the place of some.
    fn stray(
        &mut self,
        input: &Input,
        bytes: Range<u64>,
        open: Option<&mut Open>,
        version: Version,
    ) -> io::Result<()> {
        self.has_strays = true;
        let stray = Stray::read(input, bytes.clone())?;
        let line = match &open {
            Some(open) => Stray::inside(input, &open.last, &bytes)?,
            None => None,
        };
        match (open, line) {
            (Some(open), Some(line)) => {
                _ = open.broken.get_or_insert((Cause::of_stray(&line), line.bytes.start))
            }
            (Some(open), None) if !stray.is_text && !open.is_finished(version) => {
                open.broken.get_or_insert((Cause::of_stray(&stray), bytes.start));
                open.bytes.end = bytes.end;
            }
            _ if stray.is_blank() => {}
            _ => {
                self.gap |= !stray.is_text;
                self.faults.push((Cause::of_stray(&stray), bytes));
            }
        }
        Ok(())
    }

    /// A panic ends the generation early, and leaves the next one's clock as the last batch. A
    /// quiet program that is killed leaves the same, but after a generation of full length.
    fn is_flush_before_panic(&self, open: &Open) -> bool {
        let Some(((last, None), earlier)) = self.generations.split_last() else { return false };
        let is_lone_clock =
            open.last.kind == BatchKind::Sync && !open.has_events && open.broken.is_none();
        is_lone_clock
            && last.version >= Version::GO_1_25
            && last.clock.nanos(open.earliest) - last.start < FULL_GENERATION
            && earlier.last().is_none_or(|(before, _)| last.start - before.start >= FULL_GENERATION)
    }

    /// `unfinished` is the cause to give if the generation lacks its end.
    fn close(&mut self, open: Open, unfinished: Cause, input: &Input, version: Version) {
        let guess =
            self.frequency.unwrap_or(if open.extended { 1_000_000_000 } else { USUAL_FREQUENCY });
        let frequency = *self.frequency.insert(open.frequency.unwrap_or(guess));
        let clock = Clock::new(*self.origin.get_or_insert(open.earliest), frequency);
        if let (None, Some((ticks, wall))) = (self.started, open.wall) {
            let since_start = SignedDuration::from_nanos(clock.nanos(ticks).0 as i64);
            self.started = wall.checked_sub(since_start).ok();
        }
        let is_whole = open.is_finished(version) && open.frequency.is_some();
        let broken = open.broken.or((!is_whole).then_some((unfinished, open.bytes.start)));
        if open.bridge && broken.is_none() {
            self.faults.push((Cause::Paused, open.bytes.start..open.bytes.start));
            self.gap = true;
            return;
        }
        let guessed_frequency = open.frequency.is_none().then_some(guess);
        let generation = Generation {
            input: input.clone(),
            version,
            number: open.number,
            bytes: open.bytes,
            clock,
            start: clock.nanos(open.earliest),
            follows_gap: std::mem::replace(&mut self.gap, broken.is_some())
                && !self.generations.is_empty(),
            extended: open.extended,
        };
        let breakage = broken.map(|(cause, offset)| Breakage { cause, offset, guessed_frequency });
        self.generations.push((generation, breakage));
    }
}

impl Open {
    fn new(first: Batch, offset: u64) -> Self {
        Self {
            number: first.header.generation,
            bytes: offset..offset,
            earliest: u64::MAX,
            frequency: None,
            wall: None,
            last: first,
            has_events: false,
            has_strings: false,
            has_end: false,
            extended: false,
            bridge: false,
            broken: None,
        }
    }

    /// Before Go 1.26 nothing marks a generation's end, but its strings are written last.
    fn is_finished(&self, version: Version) -> bool {
        if version >= Version::GO_1_26 { self.has_end } else { self.has_strings }
    }

    fn add(&mut self, batch: Batch, input: &Input) -> io::Result<()> {
        self.earliest = self.earliest.min(batch.header.time);
        // The end marker is the digit 4, with which a line of text may begin.
        (self.last, self.has_end, self.bytes.end) =
            (batch, false, batch.payload + batch.header.len as u64);
        match batch.kind {
            BatchKind::Events => self.has_events = true,
            BatchKind::Strings => self.has_strings = true,
            BatchKind::Sync => {
                _ = self.read_sync(batch.read(input, &mut Vec::new())?, batch.header.time)
            }
            // The generation's own facts stand in its first extension batch.
            BatchKind::Extension if !self.extended => {
                self.extended = true;
                let mut records = RecordCursor::new(input, std::slice::from_ref(&batch));
                while let Ok(Some((ticks, kind, [seconds, nanos, _]))) = records.next(|_, _| true) {
                    match kind {
                        RecordKind::Clock => self.set_wall(ticks, seconds, nanos),
                        RecordKind::Bridge => self.bridge = true,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_sync(&mut self, payload: &[u8], base: u64) -> Option<()> {
        let mut at = 0;
        loop {
            let kind = EventKind::from_byte(*payload.get(at)?)?;
            at += 1;
            match kind {
                EventKind::Sync => {}
                EventKind::Frequency => {
                    self.frequency = varint::read(payload, &mut at).filter(|&f| f > 0)
                }
                EventKind::ClockSnapshot => {
                    let [delta, _, seconds, nanos] = varint::read_array(payload, &mut at)?;
                    self.set_wall(base.saturating_add(delta), seconds, nanos);
                }
                _ => return None,
            }
        }
    }

    fn set_wall(&mut self, ticks: u64, seconds: u64, nanos: u64) {
        self.wall = Timestamp::new(seconds as i64, nanos as i32).ok().map(|wall| (ticks, wall));
    }
}
