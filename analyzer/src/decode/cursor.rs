//! Steps through one thread's events or extension records, holding one batch at a time.

use std::ops::Range;

use gmpscope_wire::extension::{self, RecordKind};
use gmpscope_wire::{EventKind, MAX_ARGS, Version, table, varint};

use super::{Batch, DecodeError};
use crate::Input;

/// Zeros after a payload, so that an event is read from a window of fixed size without bounds checks.
/// No event is longer than half of it.
const WINDOW: usize = 128;

/// An event's arguments, which the rule for its kind reads: that spares a second dispatch on the kind.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    window: &'a [u8; WINDOW],
    /// Where in the payload the window starts, and how much of that is left there.
    start: usize,
    left: usize,
    at: usize,
}

impl<'a> Args<'a> {
    /// The arguments at `start` of a padded payload of `len` bytes.
    #[inline(always)]
    fn new(payload: &'a [u8], len: usize, start: usize) -> Self {
        let window = payload[start..].first_chunk().expect("the payload is padded");
        Self { window, start, left: len - start, at: 0 }
    }

    #[inline(always)]
    fn read(&mut self) -> Result<u64, DecodeError> {
        self.at %= WINDOW / 2;
        match varint::read(self.window, &mut self.at) {
            Some(value) => Ok(value),
            None => Err(DecodeError::Malformed("event")),
        }
    }

    /// The next `N` arguments.
    #[inline(always)]
    pub fn take<const N: usize>(&mut self) -> Result<[u64; N], DecodeError> {
        let mut args = [0; N];
        for arg in &mut args {
            *arg = self.read()?;
        }
        if self.at <= self.left { Ok(args) } else { Err(DecodeError::Malformed("event")) }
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
        let delta = varint::read(self.window, &mut self.at)?;
        (self.at <= self.left).then_some((kind, delta))
    }

    /// Where the next event starts, once every argument is taken.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.start + self.at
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

    #[inline(always)]
    pub fn args(&self) -> Args<'_> {
        Args::new(&self.payload, self.len, self.args_at)
    }

    /// Moves to the event that starts at `at`, which [`Args::end`] gave.
    #[inline]
    pub fn advance(&mut self, mut at: usize, vocabulary: &Vocabulary) -> Result<(), DecodeError> {
        if at >= self.len {
            if !self.load()? {
                return Ok(());
            }
            at = 0;
        }
        let mut event = Args::new(&self.payload, self.len, at);
        let (byte, head) = (event.window[0], event.head(vocabulary));
        (self.args_at, self.kind) =
            (event.end().clamp(at + 1, self.len), head.map(|(kind, _)| kind));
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
        let Self { kind: Some(mut kind), mut ticks, mut args_at, len, .. } = *self else {
            return Ok(true);
        };
        let payload = &self.payload[..];
        let outcome = loop {
            let mut args = Args::new(payload, len, args_at);
            match accept(ticks, kind, &mut args) {
                Ok(true) => {}
                declined => break declined,
            }
            let end = args.end();
            let Some((next, delta)) = args.head(vocabulary) else {
                self.ticks = ticks;
                self.advance(end, vocabulary)?;
                return Ok(true);
            };
            (kind, ticks, args_at) = (next, ticks.wrapping_add(delta), args.end());
            if ticks > until {
                break Ok(true);
            }
        };
        (self.kind, self.ticks, self.args_at) = (Some(kind), ticks, args_at);
        outcome
    }

    #[cold]
    fn load(&mut self) -> Result<bool, DecodeError> {
        let Some(batch) = self.batches.split_off_first() else {
            (self.kind, self.ticks, self.payload, self.len) = (None, u64::MAX, Vec::new(), 0);
            return Ok(false);
        };
        (self.offset, self.ticks, self.args_at) = (batch.payload, batch.header.time, 0);
        self.len = batch.read(self.input, &mut self.payload)?.len();
        self.payload.truncate(self.len);
        self.payload.resize(self.len + WINDOW, 0);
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
            while self.chunk.is_empty() {
                if !self.next_chunk()? {
                    return Ok(None);
                }
            }
            let Some(record) =
                extension::read_record(&self.payload[..self.chunk.end], &mut self.chunk.start)
            else {
                return Err(DecodeError::Malformed("extension record"));
            };
            self.ticks = self.ticks.saturating_add(record.delta);
            match record.kind {
                Some(kind) if wants(kind, record.args[0]) => {
                    return Ok(Some((self.ticks, kind, record.args)));
                }
                kind => self.unwanted += u64::from(kind.is_some()),
            }
        }
    }

    #[cold]
    fn next_chunk(&mut self) -> Result<bool, DecodeError> {
        let mut at = self.chunk.end;
        if at >= self.payload.len() {
            let Some(batch) = self.batches.split_off_first() else { return Ok(false) };
            batch.read(self.input, &mut self.payload)?;
            self.payload.truncate(batch.header.len);
            (at, self.ticks) = (1, batch.header.time);
        }
        let records = table::read_string(&self.payload, &mut at)
            .and_then(|(_, chunk)| chunk.strip_prefix(&extension::PREFIX))
            .ok_or(DecodeError::Malformed("extension chunk"))?;
        self.chunk = at - records.len()..at;
        Ok(true)
    }
}
