//! Walks the batch headers of a trace, skipping the payloads.

use std::io;
use std::ops::Range;

use gmpscope_wire::batch::{self, Header, HeaderError};
use gmpscope_wire::{EventKind, Version, extension};

use super::stray;
use crate::Input;

/// What a batch holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    /// One thread's events.
    Events,
    /// One thread's extension records.
    Extension,
    /// Part of the string table.
    Strings,
    /// Part of the stack table.
    Stacks,
    /// CPU samples.
    Samples,
    /// The clock's frequency, and from Go 1.25 the wall clock.
    Sync,
    /// Nothing that is read: an empty batch, an experiment's data or a later extension.
    Opaque,
}

impl BatchKind {
    fn of(header: &Header, payload: &[u8], version: Version) -> Self {
        let Some(&first) = payload.first().filter(|_| header.experiment.is_none()) else {
            return Self::Opaque;
        };
        match EventKind::from_byte(first) {
            Some(EventKind::Strings) => match extension::version_of(payload) {
                None => Self::Strings,
                Some(extension::VERSION) => Self::Extension,
                Some(_) => Self::Opaque,
            },
            Some(EventKind::Stacks) => Self::Stacks,
            Some(EventKind::CPUSamples) => Self::Samples,
            Some(EventKind::Frequency) if version < Version::GO_1_25 => Self::Sync,
            Some(EventKind::Sync) if version >= Version::GO_1_25 => Self::Sync,
            _ => Self::Events,
        }
    }
}

/// A whole batch, and where its payload lies.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// Its header.
    pub header: Header,
    /// What it holds.
    pub kind: BatchKind,
    /// The offset of its payload.
    pub payload: u64,
}

impl Batch {
    /// The payload, read into `buffer`.
    pub fn read<'a>(&self, input: &Input, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        if buffer.len() < self.header.len {
            buffer.resize(self.header.len, 0);
        }
        input.read_at(self.payload, &mut buffer[..self.header.len])
    }
}

/// What stands at an offset between batches.
#[derive(Clone, Copy, Debug)]
pub enum Piece {
    /// A whole batch.
    Batch(Batch),
    /// The byte that closes a generation, from Go 1.26.
    EndOfGeneration,
    /// A batch that the range ends inside: as much as there is of it, if its header is whole.
    Cut(Option<Batch>),
    /// Bytes that open no batch, up to this offset.
    Stray(u64),
}

/// Yields the pieces in a range with their offsets. After stray bytes it finds the next batch.
pub struct Batches<'a> {
    input: &'a Input,
    version: Version,
    left: Range<u64>,
    /// Small batches share one read.
    window: Box<[u8]>,
    held: Range<u64>,
    /// The generation of the last batch.
    generation: Option<u64>,
    /// The last generation that two batches in a row named, since one alone may be corrupt.
    confirmed: Option<u64>,
    /// Whether any generation may come next, rather than that one or the one after it.
    may_jump: bool,
}

/// A header, and enough of the payload to tell its kind.
const PEEK: u64 = batch::MAX_HEADER as u64 + 32;
const END: u8 = EventKind::EndOfGeneration as u8;

impl<'a> Batches<'a> {
    /// Starts at the beginning of `range`, which is a piece's offset.
    pub fn new(input: &'a Input, version: Version, range: Range<u64>) -> Self {
        let window = vec![0; 4096].into();
        Self {
            input,
            version,
            left: range,
            window,
            held: 0..0,
            generation: None,
            confirmed: None,
            may_jump: true,
        }
    }

    fn piece(&mut self) -> io::Result<(u64, Piece)> {
        let Range { start, end } = self.left;
        let peek_end = end.min(start + PEEK);
        self.left.start = end;
        if peek_end > self.held.end {
            self.held = start..start + self.input.read_at(start, &mut self.window)?.len() as u64;
        }
        let bytes =
            &self.window[(start - self.held.start) as usize..][..(peek_end - start) as usize];
        if bytes[0] == END && self.version >= Version::GO_1_26 {
            (self.left.start, self.may_jump) = (start + 1, true);
            return Ok((start, Piece::EndOfGeneration));
        }
        let piece = match Header::parse(bytes) {
            Err(HeaderError::Cut) if !stray::is_text(bytes) => Piece::Cut(None),
            // An experiment's batch opens with the digit 1, as text may.
            Ok((mut header, len))
                if self.follows(&header) || self.may_jump && header.experiment.is_none() =>
            {
                let (payload, declared) = (start + len as u64, header.len);
                header.len = declared.min((end - payload).try_into().unwrap_or(usize::MAX));
                let peeked = &bytes[len..bytes.len().min(len + header.len)];
                let batch =
                    Batch { header, kind: BatchKind::of(&header, peeked, self.version), payload };
                self.left.start = payload + header.len as u64;
                if self.generation.replace(header.generation) == Some(header.generation) {
                    self.confirmed = self.generation;
                }
                self.may_jump = batch.kind == BatchKind::Strings;
                if header.len == declared { Piece::Batch(batch) } else { Piece::Cut(Some(batch)) }
            }
            _ => {
                (self.left.start, self.may_jump) = (self.next_batch(start + 1..end)?, true);
                Piece::Stray(self.left.start)
            }
        };
        Ok((start, piece))
    }

    fn follows(&self, header: &Header) -> bool {
        let is_next = |last| header.generation.wrapping_sub(last) <= 1;
        self.generation.is_none_or(is_next) || self.confirmed.is_some_and(is_next)
    }

    /// Where reading goes on after stray bytes. Events often look like a header by chance, so one
    /// counts only if it has Go's padded length, or if more headers follow where it says they will.
    #[cold]
    fn next_batch(&self, bytes: Range<u64>) -> io::Result<u64> {
        const PADDING: &[u8] = &[0x80, 0x80, 0x80, 0x80, 0x80, 0];
        let has_end = self.version >= Version::GO_1_26;
        let openers = [EventKind::EventBatch as u8, END];
        stray::search(self.input, bytes.clone(), openers, |offset, rest| {
            let is_end = rest[0] == END;
            let (offset, rest) = (offset + u64::from(is_end), &rest[usize::from(is_end)..]);
            Ok(match Header::parse(rest) {
                _ if is_end && !has_end => false,
                _ if rest.is_empty() => true,
                Ok((header, _)) if header.experiment.is_some() => false,
                Ok((header, _)) if is_end && Some(header.generation) == self.generation => false,
                Ok((_, len)) if rest[..len].ends_with(PADDING) => true,
                Ok((header, _)) => {
                    self.follows(&header) && self.chains(offset..bytes.end, header.generation)?
                }
                Err(_) => false,
            })
        })
    }

    /// Whether `bytes` start with three batches in a row, or with fewer that fill them.
    fn chains(&self, mut bytes: Range<u64>, generation: u64) -> io::Result<bool> {
        for _ in 0..3 {
            let mut buffer = [0; batch::MAX_HEADER + 1];
            let rest = self.input.read_at(bytes.start, &mut buffer)?;
            let marker = usize::from(rest.first() == Some(&END));
            bytes.start += marker as u64;
            match Header::parse(&rest[marker..]) {
                _ if bytes.is_empty() => break,
                Ok((header, len)) if header.generation.wrapping_sub(generation) <= 1 => {
                    bytes.start += (len + header.len) as u64;
                }
                _ => return Ok(false),
            }
        }
        Ok(bytes.start <= bytes.end)
    }
}

impl Iterator for Batches<'_> {
    type Item = io::Result<(u64, Piece)>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.left.is_empty()).then(|| self.piece())
    }
}
