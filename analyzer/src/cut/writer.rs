//! Packs events and tables into the batches of one generation. Knows no scheduling rule.

use std::io::{self, Write};

use gmpscope_wire::table::{self, Frame, Sample};
use gmpscope_wire::{EventKind, NO_THREAD, Version, batch, varint};

use crate::Nanos;
use crate::dense::Handle;
use crate::timeline::{StackId, Symbols};

/// Leaves room for the largest entry, a stack.
const FULL: usize = batch::MAX_PAYLOAD - (8 << 10);

/// A batch being filled.
#[derive(Default)]
pub struct Buffer {
    payload: Vec<u8>,
    first: u64,
    last: u64,
}

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    /// The first failure. Nothing is written after it.
    pub outcome: io::Result<()>,
    /// In nanoseconds. Each event gets a time of its own, so that Go finds the same order.
    now: u64,
    start: Option<u64>,
    strings: Buffer,
    string_count: u64,
    names: foldhash::HashMap<Box<[u8]>, u64>,
    samples: Buffer,
    stacks: Buffer,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        let outcome = out.write_all(&Version::WRITTEN.header());
        let (strings, names, samples, stacks) = <_>::default();
        Self { out, outcome, now: 0, start: None, strings, string_count: 0, names, samples, stacks }
    }

    /// The events that follow happen no earlier than this.
    pub fn reach(&mut self, at: Nanos) {
        self.now = self.now.max(at.0);
        self.start.get_or_insert(self.now + 1);
    }

    pub fn event(&mut self, thread: u64, buffer: &mut Buffer, kind: EventKind, args: &[u64]) {
        self.now += 1;
        if buffer.payload.is_empty() {
            (buffer.first, buffer.last) = (self.now, self.now);
        }
        buffer.payload.push(kind as u8);
        varint::push(&mut buffer.payload, self.now - std::mem::replace(&mut buffer.last, self.now));
        args.iter().for_each(|&arg| varint::push(&mut buffer.payload, arg));
        if buffer.payload.len() > FULL {
            self.flush(thread, buffer);
        }
    }

    pub fn flush(&mut self, thread: u64, buffer: &mut Buffer) {
        if self.outcome.is_ok() && !buffer.payload.is_empty() {
            let mut header = Vec::new();
            batch::Header::new(1, thread, buffer.first, buffer.payload.len()).push(&mut header);
            self.outcome =
                self.out.write_all(&header).and_then(|()| self.out.write_all(&buffer.payload));
        }
        buffer.payload.clear();
    }

    /// Adds an entry to the table whose batches start with `kind`.
    fn entry(
        &mut self,
        table: fn(&mut Self) -> &mut Buffer,
        kind: EventKind,
        push: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut buffer = std::mem::take(table(self));
        if buffer.payload.len() > FULL {
            self.flush(NO_THREAD, &mut buffer);
        }
        if buffer.payload.is_empty() {
            buffer.first = self.start.unwrap_or(1);
            buffer.payload.push(kind as u8);
        }
        push(&mut buffer.payload);
        *table(self) = buffer;
    }

    /// The id of a text that is unlikely to come again.
    pub fn text(&mut self, text: &[u8]) -> u64 {
        self.string_count += 1;
        let id = self.string_count;
        self.entry(
            |this| &mut this.strings,
            EventKind::Strings,
            |out| table::push_string(out, id, text),
        );
        id
    }

    /// The id of a text that comes often.
    pub fn name(&mut self, name: impl AsRef<[u8]>) -> u64 {
        let name = name.as_ref();
        self.names.get(name).copied().unwrap_or_else(|| {
            let id = self.text(name);
            self.names.insert(name.into(), id);
            id
        })
    }

    pub fn sample(&mut self, sample: Sample) {
        let sample = Sample { time: self.now + 1, ..sample };
        self.entry(
            |this| &mut this.samples,
            EventKind::CPUSamples,
            |out| table::push_sample(out, &sample),
        );
    }

    /// Writes the tables. The strings come last, which is how a whole generation is told.
    pub fn finish(mut self, symbols: &Symbols) -> io::Result<()> {
        for stack in symbols.stacks() {
            let frames = symbols.frame_ids(Some(stack)).iter().map(|&id| {
                let frame = symbols.frame(id);
                let (function, file) = (self.name(&*frame.function), self.name(&*frame.file));
                Frame { pc: id.index() as u64 + 1, function, file, line: frame.line.into() }
            });
            let (id, frames): (_, Vec<_>) = (stack_id(Some(stack)), frames.collect());
            self.entry(
                |this| &mut this.stacks,
                EventKind::Stacks,
                |out| table::push_stack(out, id, &frames),
            );
        }
        self.entry(|this| &mut this.strings, EventKind::Strings, |_| {});
        let mut clock = Buffer {
            payload: vec![EventKind::Frequency as u8],
            first: self.start.unwrap_or(1),
            last: 0,
        };
        varint::push(&mut clock.payload, 1_000_000_000);
        let tables = [&mut clock, &mut self.samples, &mut self.stacks, &mut self.strings]
            .map(std::mem::take);
        tables.into_iter().for_each(|mut buffer| self.flush(NO_THREAD, &mut buffer));
        self.outcome
    }
}

/// A stack's id in the new trace.
pub fn stack_id(stack: Option<StackId>) -> u64 {
    stack.map_or(0, |stack| stack.index() as u64 + 1)
}
