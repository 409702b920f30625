//! Finds the whole generations of a trace, and their clocks, without reading their events.

use std::io;
use std::ops::Range;

use gmpscope_wire::extension::RecordKind;
use gmpscope_wire::{EventKind, Version, varint};
use jiff::{SignedDuration, Timestamp};

use super::{Batch, BatchKind, Batches, Clock, Generation, Piece, RecordCursor};
use crate::{Damage, Input};

/// The outline of a trace.
#[derive(Default)]
pub struct Index {
    /// Its whole generations, in order.
    pub generations: Vec<Generation>,
    /// What is not in them.
    pub damage: Vec<Damage>,
    /// The wall clock at its start.
    pub started: Option<Timestamp>,
    /// The earliest batch time of the first generation, in ticks.
    origin: Option<u64>,
}

/// What has been seen of the generation being scanned.
struct Open {
    number: u64,
    offset: u64,
    earliest: u64,
    frequency: Option<u64>,
    wall: Option<(u64, Timestamp)>,
    has_strings: bool,
    extended: bool,
    bridge: bool,
}

impl Index {
    /// Scans every batch header.
    pub fn read(input: &Input, version: Version) -> io::Result<Self> {
        let mut index = Self::default();
        let mut open: Option<Open> = None;
        let mut fault = None;
        for piece in Batches::new(input, version, Version::HEADER_LEN as u64..input.len()) {
            let (offset, piece) = piece?;
            let next = match piece {
                Piece::Batch(Batch { header, .. }) | Piece::Cut(Some(header)) => {
                    Some(header.generation)
                }
                _ => None,
            };
            let ends = match (&open, next) {
                (Some(open), Some(next)) if next != open.number => {
                    if version >= Version::GO_1_26 || open.number.checked_add(1) != Some(next) {
                        fault = Some((offset, "generations are out of order"));
                        break;
                    }
                    true
                }
                _ => matches!(piece, Piece::EndOfGeneration),
            };
            if let Some(open) = open.take_if(|_| ends) {
                index.close(open, offset + u64::from(next.is_none()), input, version);
            }
            match piece {
                Piece::Batch(batch) => {
                    open.get_or_insert_with(|| Open::new(&batch, offset)).add(&batch, input)?;
                }
                Piece::EndOfGeneration => {}
                Piece::Cut(_) => fault = Some((offset, CUT)),
                Piece::Stray => fault = Some((offset, "bytes that are not part of a trace")),
            }
        }
        let (end, reason) = fault.unwrap_or((input.len(), CUT));
        // Before Go 1.26 nothing marks a generation's end, but its strings are written last.
        let is_whole = |open: &mut Open| {
            version < Version::GO_1_26
                && open.frequency.is_some()
                && (open.has_strings || fault.is_none())
        };
        if let Some(open) = open.take_if(is_whole) {
            index.close(open, end, input, version);
        }
        if fault.is_some() || open.is_some() {
            index.lose(open.map_or(end, |open| open.offset)..input.len(), reason);
        }
        Ok(index)
    }

    fn lose(&mut self, bytes: Range<u64>, reason: &str) {
        let (offset, bytes_lost) = (bytes.start, bytes.end - bytes.start);
        self.damage.push(Damage { reason: reason.into(), offset, bytes_lost });
    }

    fn close(&mut self, open: Open, end: u64, input: &Input, version: Version) {
        let Some(frequency) = open.frequency else {
            return self.lose(open.offset..end, "a generation has no clock frequency");
        };
        let clock = Clock::new(*self.origin.get_or_insert(open.earliest), frequency);
        if let (None, Some((ticks, wall))) = (self.started, open.wall) {
            let since_start = SignedDuration::from_nanos(clock.nanos(ticks).0 as i64);
            self.started = wall.checked_sub(since_start).ok();
        }
        if open.bridge {
            return;
        }
        let previous = self.generations.last();
        self.generations.push(Generation {
            input: input.clone(),
            version,
            number: open.number,
            bytes: open.offset..end,
            clock,
            start: clock.nanos(open.earliest),
            follows_gap: previous.is_some_and(|previous| previous.bytes.end != open.offset),
            extended: open.extended,
        });
    }
}

const CUT: &str = "the trace is cut short";

impl Open {
    fn new(batch: &Batch, offset: u64) -> Self {
        Self {
            number: batch.header.generation,
            offset,
            earliest: u64::MAX,
            frequency: None,
            wall: None,
            has_strings: false,
            extended: false,
            bridge: false,
        }
    }

    fn add(&mut self, batch: &Batch, input: &Input) -> io::Result<()> {
        self.earliest = self.earliest.min(batch.header.time);
        match batch.kind {
            BatchKind::Strings => self.has_strings = true,
            BatchKind::Sync => {
                _ = self.read_sync(batch.read(input, &mut Vec::new())?, batch.header.time)
            }
            // The generation's own facts stand in its first extension batch.
            BatchKind::Extension if !self.extended => {
                self.extended = true;
                let mut records = RecordCursor::new(input, std::slice::from_ref(batch));
                while let Ok(Some((ticks, kind, [seconds, nanos, _]))) = records.next() {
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
