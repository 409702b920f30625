//! Walks the batch headers of a trace, skipping the payloads.

use std::io;
use std::ops::Range;

use gmpscope_wire::batch::{self, Header, HeaderError};
use gmpscope_wire::{EventKind, Version, extension};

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
    /// A batch that the range ends inside, with its header if that is whole.
    Cut(Option<Header>),
    /// Bytes that open no batch.
    Stray,
}

/// Yields the pieces in a range with their offsets. It ends after one that is cut or stray.
pub struct Batches<'a> {
    input: &'a Input,
    version: Version,
    left: Range<u64>,
    /// Small batches share one read.
    window: Box<[u8]>,
    held: Range<u64>,
}

/// A header, and enough of the payload to tell its kind.
const PEEK: u64 = batch::MAX_HEADER as u64 + 32;

impl<'a> Batches<'a> {
    /// Starts at the beginning of `range`, which is a piece's offset.
    pub fn new(input: &'a Input, version: Version, range: Range<u64>) -> Self {
        Self { input, version, left: range, window: vec![0; 4096].into(), held: 0..0 }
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
        if bytes[0] == EventKind::EndOfGeneration as u8 && self.version >= Version::GO_1_26 {
            self.left.start = start + 1;
            return Ok((start, Piece::EndOfGeneration));
        }
        let piece = match Header::parse(bytes) {
            Err(HeaderError::Cut) => Piece::Cut(None),
            Err(HeaderError::Malformed) => Piece::Stray,
            Ok((header, len)) if start + (len + header.len) as u64 > end => {
                Piece::Cut(Some(header))
            }
            Ok((header, len)) => {
                let peeked = &bytes[len..bytes.len().min(len + header.len)];
                let kind = BatchKind::of(&header, peeked, self.version);
                self.left.start = start + (len + header.len) as u64;
                Piece::Batch(Batch { header, kind, payload: start + len as u64 })
            }
        };
        Ok((start, piece))
    }
}

impl Iterator for Batches<'_> {
    type Item = io::Result<(u64, Piece)>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.left.is_empty()).then(|| self.piece())
    }
}
