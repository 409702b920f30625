//! Writes one generation as Go's batches. It knows nothing of where they go, or of gaps.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::SystemTime;

use gmpscope_wire::batch::{Header, MAX_PAYLOAD};
use gmpscope_wire::extension::{self, RecordKind};
use gmpscope_wire::{EventKind, GoStatus, NO_THREAD, ProcStatus, table, varint};

use crate::clock::{FREQUENCY, Ticks};
use crate::generation::{Generation, GoroutineStatus, Roster, Sample};
use crate::lane::Batch;
use crate::stacks::{self, StackId};
use crate::{Buffer, Reason};

/// More than any one event or table entry takes.
const LONGEST_ENTRY: usize = 8 << 10;
/// As many as always fit, each with its type, id and length. A reader pays a system call for each batch.
const CHUNKS_PER_BATCH: usize = (MAX_PAYLOAD - 1) / (1 + 2 * varint::MAX_LEN + table::MAX_STRING);

/// Writes the batches of generation `number`.
pub(super) struct Encoder<'a> {
    out: &'a mut dyn Write,
    number: u64,
    /// The base time of batches that hold no times of their own.
    start: Ticks,
    next_string: u64,
    strings: HashMap<&'a str, u64>,
    stacks: BTreeSet<u32>,
    scratch: Vec<u8>,
}

/// Appends a timed event.
pub(super) fn push_event(out: &mut Vec<u8>, kind: EventKind, delta: u64, args: &[u64]) {
    debug_assert_eq!(kind.spec().args.map(<[_]>::len), Some(args.len()));
    out.push(kind as u8);
    varint::push(out, delta);
    args.iter().for_each(|&arg| varint::push(out, arg));
}

/// Writes a whole generation.
pub(super) fn write_generation(
    out: &mut dyn Write,
    number: u64,
    from: &Generation,
) -> io::Result<()> {
    let mut encoder = Encoder::open(out, number, &from.roster, from.first_free_string, None)?;
    for batch in in_order(from.buffers.iter().flat_map(|buffer| buffer.events.batches())) {
        encoder.batch(batch.id.thread(), batch.times.start, batch.payload)?;
    }
    let chunks = in_order(from.buffers.iter().flat_map(|buffer| buffer.records.batches()));
    let runs_on =
        |a: &Batch, b: &Batch| (a.id.thread(), a.times.end) == (b.id.thread(), b.times.start);
    for joined in chunks.chunk_by(runs_on).flat_map(|run| run.chunks(CHUNKS_PER_BATCH)) {
        let records = joined.iter().map(|chunk| chunk.payload);
        encoder.records(joined[0].id.thread(), joined[0].times.start, records)?;
    }
    encoder.samples(&from.samples)?;
    encoder.finish(&from.buffers)
}

fn in_order<'a>(batches: impl Iterator<Item = Batch<'a>>) -> Vec<Batch<'a>> {
    let mut batches: Vec<_> = batches.collect();
    batches.sort_by_key(|batch| batch.id);
    batches
}

impl<'a> Encoder<'a> {
    /// Writes what every generation starts with: the frequency, the wall clock and the statuses.
    /// A `marker` joins the wall clock in the first extension batch, where readers look for it.
    pub fn open(
        out: &'a mut dyn Write,
        number: u64,
        roster: &Roster,
        next_string: u64,
        marker: Option<RecordKind>,
    ) -> io::Result<Self> {
        let (strings, stacks, scratch) = Default::default();
        let mut encoder =
            Self { out, number, start: roster.time, next_string, strings, stacks, scratch };
        let mut payload = vec![EventKind::Frequency as u8];
        varint::push(&mut payload, FREQUENCY);
        encoder.batch(NO_THREAD, roster.time, &payload)?;

        let wall = roster.wall_clock.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        payload.clear();
        extension::push_record(
            &mut payload,
            RecordKind::Clock,
            0,
            &[wall.as_secs(), wall.subsec_nanos().into()],
        );
        marker.into_iter().for_each(|kind| extension::push_record(&mut payload, kind, 0, &[]));
        encoder.records(NO_THREAD, roster.time, [&*payload])?;
        encoder.statuses(roster)?;
        Ok(encoder)
    }

    pub fn batch(&mut self, thread: u64, time: Ticks, payload: &[u8]) -> io::Result<()> {
        self.scratch.clear();
        Header::new(self.number, thread, time, payload.len()).push(&mut self.scratch);
        self.out.write_all(&self.scratch)?;
        self.out.write_all(payload)
    }

    /// Writes chunks of extension records as a batch.
    pub fn records<'r>(
        &mut self,
        thread: u64,
        time: Ticks,
        chunks: impl IntoIterator<Item = &'r [u8]>,
    ) -> io::Result<()> {
        let mut payload = Vec::with_capacity(MAX_PAYLOAD);
        payload.push(EventKind::Strings as u8);
        for records in chunks {
            extension::push_chunk(&mut payload, self.next_string, records);
            self.next_string += 1;
        }
        self.batch(thread, time, &payload)
    }

    /// Writes `items` in as many threadless batches as they need, each starting with `lead`.
    fn list<T>(
        &mut self,
        lead: &[u8],
        items: impl IntoIterator<Item = T>,
        mut push: impl FnMut(&mut Self, &mut Vec<u8>, T),
    ) -> io::Result<()> {
        let (mut items, mut payload) = (items.into_iter().peekable(), lead.to_vec());
        while let Some(item) = items.next() {
            push(self, &mut payload, item);
            if items.peek().is_none() || payload.len() > MAX_PAYLOAD - LONGEST_ENTRY {
                self.batch(NO_THREAD, self.start, &payload)?;
                payload.truncate(lead.len());
            }
        }
        Ok(())
    }

    /// The id of `text` in this generation's table.
    pub fn string(&mut self, text: &'a str) -> u64 {
        *self.strings.entry(text).or_insert_with(|| {
            self.next_string += 1;
            self.next_string - 1
        })
    }

    pub fn stack(&mut self, stack: Option<StackId>) -> u64 {
        let id = stack.map_or(0, StackId::get);
        self.stacks.insert(id);
        id.into()
    }

    /// Only a status in a system call is read for its thread; the others spend one byte on it.
    fn go_status(&mut self, out: &mut Vec<u8>, thread: u64, goroutine: &GoroutineStatus) {
        let args = [goroutine.id, thread, goroutine.status as u64, self.stack(goroutine.stack)];
        match goroutine.stack {
            Some(_) => push_event(out, EventKind::GoStatusStack, 0, &args),
            None => push_event(out, EventKind::GoStatus, 0, &args[..3]),
        }
    }

    fn statuses(&mut self, roster: &Roster) -> io::Result<()> {
        for thread in &roster.threads {
            let mut payload = Vec::new();
            if let Some(proc) = thread.proc {
                let status =
                    if thread.in_syscall() { ProcStatus::Syscall } else { ProcStatus::Running };
                push_event(&mut payload, EventKind::ProcStatus, 0, &[proc, status as u64]);
            }
            if let Some(goroutine) = &thread.goroutine {
                debug_assert!(thread.proc.is_some() || goroutine.status == GoStatus::Syscall);
                self.go_status(&mut payload, thread.id, goroutine);
            }
            self.batch(thread.id, roster.time, &payload)?;
        }
        self.list(&[], &roster.idle_procs, |_, out, &proc| {
            push_event(out, EventKind::ProcStatus, 0, &[proc, ProcStatus::Idle as u64]);
        })?;
        self.list(&[], &roster.goroutines, |encoder, out, goroutine| {
            encoder.go_status(out, 0, goroutine)
        })
    }

    fn samples(&mut self, samples: &[Sample]) -> io::Result<()> {
        let start = self.start;
        let samples = samples.iter().filter(|sample| sample.time >= start);
        self.list(&[EventKind::CPUSamples as u8], samples, |encoder, out, sample| {
            let sample = table::Sample {
                time: sample.time,
                thread: sample.thread,
                proc: sample.proc.unwrap_or(u64::MAX),
                goroutine: sample.goroutine.unwrap_or(0),
                stack: encoder.stack(Some(sample.stack)),
            };
            table::push_sample(out, &sample);
        })
    }

    /// Writes the stacks and strings that this encoder or any of `buffers` referred to.
    pub fn finish(mut self, buffers: &[Buffer]) -> io::Result<()> {
        self.stacks.extend(buffers.iter().flat_map(Buffer::stacks).map(StackId::get));
        let used = std::mem::take(&mut self.stacks).into_iter().filter_map(StackId::from_raw);
        self.list(&[EventKind::Stacks as u8], used, |encoder, out, stack| {
            let frames = stacks::frames(stack).iter().map(|frame| table::Frame {
                pc: frame.pc,
                function: encoder.string(frame.function),
                file: encoder.string(frame.file),
                line: frame.line.into(),
            });
            table::push_stack(out, stack.get().into(), &frames.collect::<Vec<_>>());
        })?;
        let reasons = Reason::ALL.iter().map(|&(reason, text)| (reason.id(), text));
        let own = std::mem::take(&mut self.strings).into_iter().map(|(text, id)| (id, text));
        let mut strings: Vec<_> = reasons.chain(own).collect();
        strings.extend(buffers.iter().flat_map(Buffer::strings));
        self.list(&[EventKind::Strings as u8], strings, |_, out, (id, text)| {
            table::push_string(out, id, text.as_bytes())
        })
    }
}
