//! Steps through one thread's events or extension records, holding one batch at a time.

use std::ops::Range;

use gmpscope_wire::extension::{self, RecordKind};
use gmpscope_wire::{EventKind, MAX_ARGS, Version, table, varint};

use super::{Batch, DecodeError};
use crate::Input;

/// Padding follows a payload, so that an event is read from a window of fixed size without bounds checks.
/// No event is longer than half of it.
const WINDOW: usize = 128;
/// It is no type byte and ends no number, so whatever runs past the payload fails by itself.
const PADDING: u8 = 0x80;

#[inline(always)]
fn window(padded: &[u8]) -> &[u8; WINDOW] {
    padded.first_chunk().expect("the payload is padded")
}

/// Reads a batch's payload into `buffer`, pads it, and returns its length.
fn read_padded(batch: &Batch, input: &Input, buffer: &mut Vec<u8>) -> std::io::Result<usize> {
    let len = batch.read(input, buffer)?.len();
    buffer.truncate(len);
    buffer.resize(len + WINDOW, PADDING);
    Ok(len)
}

/// An event's arguments, which the rule for its kind reads: that spares a second dispatch on the kind.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    window: &'a [u8; WINDOW],
    at: usize,
}

impl<'a> Args<'a> {
    /// The arguments at the start of what is left of a padded payload.
    #[inline(always)]
    fn new(rest: &'a [u8]) -> Self {
        Self { window: window(rest), at: 0 }
    }

    /// The next `N` arguments.
    #[inline(always)]
    pub fn take<const N: usize>(&mut self) -> Result<[u64; N], DecodeError> {
        match varint::read_array(self.window, &mut self.at) {
            Some(args) => Ok(args),
            None => Err(DecodeError::Malformed("event")),
        }
    }

    /// All the arguments of an event of this kind, then zeros.
    #[inline(always)]
    pub fn take_all(&mut self, kind: EventKind) -> Result<[u64; MAX_ARGS], DecodeError> {
        Ok(match kind.arg_count() {
            0 => [0; MAX_ARGS],
            1 => self.take().map(|[a]| [a, 0, 0, 0])?,
            2 => self.take().map(|[a, b]| [a, b, 0, 0])?,
            3 => self.take().map(|[a, b, c]| [a, b, c, 0])?,
            _ => self.take()?,
        })
    }

    /// The kind and time delta of the event that starts here, if it is known and whole.
    #[inline(always)]
    fn head(&mut self, vocabulary: &Vocabulary) -> Option<(EventKind, u64)> {
        self.at %= WINDOW / 2;
        let kind = vocabulary.kind(self.window[self.at])?;
        self.at += 1;
        Some((kind, varint::read(self.window, &mut self.at)?))
    }

    /// How many bytes have been taken.
    #[inline(always)]
    pub fn taken(self) -> usize {
        self.at
    }
}

/// Which type bytes a format version has among a thread's events.
pub struct Vocabulary([Option<EventKind>; 256]);

impl Vocabulary {
    pub fn of(version: Version) -> Self {
        Self(std::array::from_fn(|byte| {
            EventKind::from_byte(byte as u8).filter(|&kind| {
                let spec = kind.spec();
                spec.args.is_some() && spec.since <= version && kind != EventKind::ClockSnapshot
            })
        }))
    }

    /// The kind that a type byte stands for.
    #[inline(always)]
    pub fn kind(&self, byte: u8) -> Option<EventKind> {
        self.0[usize::from(byte)]
    }
}

/// The next event of one thread.
pub struct EventCursor<'a> {
    input: &'a Input,
    batches: &'a [Batch],
    payload: Vec<u8>,
    len: usize,
    offset: u64,
    args_at: usize,
    /// The event's kind; `None` once the thread has no more.
    pub kind: Option<EventKind>,
    /// The event's time.
    pub ticks: u64,
}

impl<'a> EventCursor<'a> {
    /// A cursor before the first event: [`advance`](Self::advance) from 0 reaches that.
    pub fn new(input: &'a Input, batches: &'a [Batch]) -> Self {
        Self {
            input,
            batches,
            payload: Vec::new(),
            len: 0,
            offset: 0,
            args_at: 0,
            kind: None,
            ticks: 0,
        }
    }

    /// The arguments of the event, which is of this kind, and where the next event starts.
    pub fn args(&self, kind: EventKind) -> Result<([u64; MAX_ARGS], usize), DecodeError> {
        let mut args = Args::new(&self.payload[self.args_at..]);
        Ok((args.take_all(kind)?, self.args_at + args.taken()))
    }

    /// Moves to the event that starts at `at`, which [`args`](Self::args) gave.
    #[inline(never)]
    pub fn advance(&mut self, mut at: usize, vocabulary: &Vocabulary) -> Result<(), DecodeError> {
        if at >= self.len {
            if !self.load()? {
                return Ok(());
            }
            at = 0;
        }
        let mut event = Args::new(&self.payload[at..]);
        let (byte, head) = (event.window[0], event.head(vocabulary));
        (self.args_at, self.kind) =
            ((at + event.taken().max(1)).min(self.len), head.map(|(kind, _)| kind));
        match (head, vocabulary.kind(byte)) {
            (Some((_, delta)), _) => self.ticks = self.ticks.wrapping_add(delta),
            (None, Some(_)) => return Err(DecodeError::Malformed("event")),
            (None, None) => return Err(DecodeError::UnknownEvent(byte)),
        }
        Ok(())
    }

    /// Offers `accept` the next event, and then those of its batch up to the time `until`, with their
    /// times. Returns false at one that it declines, which stays next.
    #[inline(always)]
    pub fn run<E: From<DecodeError>>(
        &mut self,
        vocabulary: &Vocabulary,
        until: u64,
        mut accept: impl FnMut(u64, EventKind, &mut Args) -> Result<bool, E>,
    ) -> Result<bool, E> {
        // Locals, so that the loop keeps them in registers.
        let Self { kind: Some(mut kind), mut ticks, .. } = *self else { return Ok(true) };
        let mut rest = &self.payload[self.args_at..];
        let outcome = loop {
            let mut args = Args::new(rest);
            match accept(ticks, kind, &mut args) {
                Ok(true) => {}
                declined => break declined,
            }
            let end = args.taken();
            let Some((next, delta)) = args.head(vocabulary) else {
                self.ticks = ticks;
                self.advance(self.payload.len() - rest.len() + end, vocabulary)?;
                return Ok(true);
            };
            (kind, ticks, rest) = (next, ticks.wrapping_add(delta), &rest[args.taken()..]);
            if ticks > until {
                break Ok(true);
            }
        };
        (self.kind, self.ticks, self.args_at) =
            (Some(kind), ticks, self.payload.len() - rest.len());
        outcome
    }

    #[cold]
    fn load(&mut self) -> Result<bool, DecodeError> {
        let Some(batch) = self.batches.split_off_first() else {
            (self.kind, self.ticks, self.payload, self.len) = (None, u64::MAX, Vec::new(), 0);
            return Ok(false);
        };
        (self.offset, self.ticks, self.args_at) = (batch.payload, batch.header.time, 0);
        self.len = read_padded(batch, self.input, &mut self.payload)?;
        Ok(true)
    }

    /// About where in the input the cursor stands.
    pub fn offset(&self) -> u64 {
        self.offset + self.args_at as u64
    }

    /// How many bytes of events it has not passed.
    pub fn bytes_left(&self) -> u64 {
        let unread: usize = self.batches.iter().map(|batch| batch.header.len).sum();
        (unread + self.len.saturating_sub(self.args_at)) as u64
    }
}

/// An extension record: its time in ticks, kind and arguments.
pub type Record = (u64, RecordKind, [u64; extension::MAX_ARGS]);

/// Yields one thread's extension records, passing over kinds that it does not know or want.
pub struct RecordCursor<'a> {
    input: &'a Input,
    batches: &'a [Batch],
    payload: Vec<u8>,
    /// The unread records of the current chunk.
    chunk: Range<usize>,
    ticks: u64,
    /// How many records were not wanted.
    pub unwanted: u64,
}

impl<'a> RecordCursor<'a> {
    pub fn new(input: &'a Input, batches: &'a [Batch]) -> Self {
        Self { input, batches, payload: Vec::new(), chunk: 0..0, ticks: 0, unwanted: 0 }
    }

    /// The next record that is wanted, by its kind and first argument.
    #[inline(always)]
    pub fn next(
        &mut self,
        wants: impl Fn(RecordKind, u64) -> bool,
    ) -> Result<Option<Record>, DecodeError> {
        loop {
            // Locals, so that the loop keeps them in registers.
            let (Range { start: mut at, end }, mut ticks, mut unwanted) =
                (self.chunk.clone(), self.ticks, self.unwanted);
            let mut found = None;
            while at < end {
                let window = window(&self.payload[at..]);
                macro_rules! step {
                    ($tag:expr) => {{
                        let mut len = 1;
                        let record = extension::read_tagged($tag, window, &mut len);
                        at += len;
                        let Some(record) = record.filter(|_| at <= end) else {
                            return Err(DecodeError::Malformed("extension record"));
                        };
                        ticks = ticks.saturating_add(record.delta);
                        match record.kind {
                            Some(kind) if wants(kind, record.args[0]) => {
                                found = Some((ticks, kind, record.args));
                                break;
                            }
                            kind => unwanted += u64::from(kind.is_some()),
                        }
                    }};
                }
                // Nearly all are of two kinds, which are read by code for them alone.
                const WAITS_ON: u8 = RecordKind::WaitsOn.tag();
                const PLACED: u8 = RecordKind::Placed.tag();
                match window[0] {
                    WAITS_ON => step!(WAITS_ON),
                    PLACED => step!(PLACED),
                    tag => step!(tag),
                }
            }
            (self.chunk.start, self.ticks, self.unwanted) = (at, ticks, unwanted);
            if found.is_some() || !self.next_chunk()? {
                return Ok(found);
            }
        }
    }

    #[cold]
    fn next_chunk(&mut self) -> Result<bool, DecodeError> {
        let mut at = self.chunk.end;
        if at + WINDOW >= self.payload.len() {
            let Some(batch) = self.batches.split_off_first() else { return Ok(false) };
            read_padded(batch, self.input, &mut self.payload)?;
            (at, self.ticks) = (1, batch.header.time);
        }
        let records = table::read_string(&self.payload[..self.payload.len() - WINDOW], &mut at)
            .and_then(|(_, chunk)| chunk.strip_prefix(&extension::PREFIX))
            .ok_or(DecodeError::Malformed("extension chunk"))?;
        self.chunk = at - records.len()..at;
        Ok(true)
    }
}
