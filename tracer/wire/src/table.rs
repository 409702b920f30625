//! Entries of a generation's string, stack and CPU sample batches.
//!
//! Such a batch's payload is one byte (`Strings`, `Stacks` or `CPUSamples`), then entries.

use crate::{EventKind, varint};

/// The most bytes in one string.
pub const MAX_STRING: usize = 1 << 10;
/// The most frames in one stack.
pub const MAX_FRAMES: usize = 128;

/// One frame of a stack. Go keys frames by `pc`, so each inlined frame needs its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Program counter; never zero.
    pub pc: u64,
    /// String id of the function's name.
    pub function: u64,
    /// String id of the file's path.
    pub file: u64,
    /// Line number.
    pub line: u64,
}

/// One CPU sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// In ticks, not a delta.
    pub time: u64,
    /// The thread that was interrupted.
    pub thread: u64,
    /// Its P, or `u64::MAX`.
    pub proc: u64,
    /// Its goroutine, or 0.
    pub goroutine: u64,
    /// Stack id.
    pub stack: u64,
}

fn push_entry(out: &mut Vec<u8>, kind: EventKind, fields: &[u64]) {
    out.push(kind as u8);
    fields.iter().for_each(|&field| varint::push(out, field));
}

fn read_entry<const N: usize>(bytes: &[u8], at: &mut usize, kind: EventKind) -> Option<[u64; N]> {
    (*bytes.get(*at)? == kind as u8).then(|| *at += 1)?;
    varint::read_array(bytes, at)
}

/// Appends a string entry, cut to [`MAX_STRING`] bytes.
pub fn push_string(out: &mut Vec<u8>, id: u64, text: &[u8]) {
    let text = &text[..text.len().min(MAX_STRING)];
    push_entry(out, EventKind::String, &[id, text.len() as u64]);
    out.extend_from_slice(text);
}

/// Reads the string entry at `*at`: its id and bytes.
#[inline]
pub fn read_string<'a>(bytes: &'a [u8], at: &mut usize) -> Option<(u64, &'a [u8])> {
    let [id, len] = read_entry(bytes, at, EventKind::String)?;
    let len = usize::try_from(len).ok().filter(|&len| len <= MAX_STRING)?;
    let text = bytes.get(*at..*at + len)?;
    *at += len;
    Some((id, text))
}

/// Appends a stack entry, leaf first, cut to [`MAX_FRAMES`] frames.
pub fn push_stack(out: &mut Vec<u8>, id: u64, frames: &[Frame]) {
    let frames = &frames[..frames.len().min(MAX_FRAMES)];
    push_entry(out, EventKind::Stack, &[id, frames.len() as u64]);
    for frame in frames {
        for field in [frame.pc, frame.function, frame.file, frame.line] {
            varint::push(out, field);
        }
    }
}

/// Reads the stack entry at `*at`, appends its frames to `frames`, and returns its id.
pub fn read_stack(bytes: &[u8], at: &mut usize, frames: &mut Vec<Frame>) -> Option<u64> {
    let [id, count] = read_entry(bytes, at, EventKind::Stack)?;
    for _ in 0..(count <= MAX_FRAMES as u64).then_some(count)? {
        let [pc, function, file, line] = varint::read_array(bytes, at)?;
        frames.push(Frame { pc, function, file, line });
    }
    Some(id)
}

/// Appends a CPU sample entry.
pub fn push_sample(out: &mut Vec<u8>, sample: &Sample) {
    let Sample { time, thread, proc, goroutine, stack } = *sample;
    push_entry(out, EventKind::CPUSample, &[time, thread, proc, goroutine, stack]);
}

/// Reads the CPU sample entry at `*at`.
pub fn read_sample(bytes: &[u8], at: &mut usize) -> Option<Sample> {
    let [time, thread, proc, goroutine, stack] = read_entry(bytes, at, EventKind::CPUSample)?;
    Some(Sample { time, thread, proc, goroutine, stack })
}
