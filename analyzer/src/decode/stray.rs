//! Bytes that are not part of the trace around them: finding their end, and what they say.

use std::io;
use std::ops::Range;

use gmpscope_wire::Version;

use super::{Batch, BatchKind};
use crate::Input;
use crate::source::excerpt;

/// A stretch that is not part of the trace.
#[derive(Clone, Debug)]
pub struct Stray {
    /// Where it lies.
    pub bytes: Range<u64>,
    /// Whether it is text and nothing else, so that it took the place of no trace data.
    pub is_text: bool,
    /// The text that it starts with, made safe to show.
    pub text: Option<String>,
}

/// How much of a stray stretch is looked at.
const SAMPLE: u64 = 64 << 10;
/// Trace data has shorter runs of printable bytes by chance.
const SHORTEST_TEXT: usize = 8;

impl Stray {
    pub(crate) fn read(input: &Input, bytes: Range<u64>) -> io::Result<Self> {
        let mut buffer = Vec::new();
        let sample =
            input.read_range(bytes.start..bytes.end.min(bytes.start + SAMPLE), &mut buffer)?;
        let text = leading_text(sample);
        let is_text = text.len() == sample.len() || text.len() as u64 > SAMPLE - 4;
        let text = (is_text || text.len() >= SHORTEST_TEXT).then(|| excerpt(text));
        Ok(Self { bytes, is_text, text })
    }

    /// Whether it is only white space, as an editor or `echo` leaves at the end of a file.
    pub fn is_blank(&self) -> bool {
        self.is_text && self.text.as_deref() == Some("")
    }

    /// The line of text inside `batch` that pushed the batch's last bytes out into `spilled`.
    pub(crate) fn inside(
        input: &Input,
        batch: &Batch,
        spilled: &Range<u64>,
    ) -> io::Result<Option<Self>> {
        const LONGEST_LINE: u64 = 4096;
        let len = spilled.end - spilled.start;
        if len > LONGEST_LINE || batch.payload + batch.header.len as u64 != spilled.start {
            return Ok(None);
        }
        let (len, mut buffer) = (len as usize, Vec::new());
        let bytes = input.read_range(batch.payload..spilled.end, &mut buffer)?;
        let is_line =
            |&end: &usize| (len..bytes.len()).contains(&end) && is_text(&bytes[end - len..end]);
        let end =
            memchr::memchr_iter(b'\n', bytes).map(|newline| newline + 1).take(4096).find(is_line);
        // A string table is full of text, so an innocent line after it must not be sought inside it.
        let end =
            end.filter(|_| !is_text(&bytes[batch.header.len..]) || batch.kind == BatchKind::Events);
        end.map(|end| batch.payload + end as u64)
            .map(|end| Self::read(input, end - len as u64..end))
            .transpose()
    }
}

fn is_printable(c: char) -> bool {
    !c.is_control() || matches!(c, '\n' | '\r' | '\t' | '\x1b')
}

fn leading_text(bytes: &[u8]) -> &[u8] {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    &bytes[..valid.find(|c| !is_printable(c)).unwrap_or(valid.len())]
}

/// Whether `bytes` are a line or more of text.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    bytes.len() >= SHORTEST_TEXT && leading_text(bytes).len() == bytes.len()
}

/// Where in `before` the text starts that runs on past its end; its end if there is no such text.
pub(super) fn text_start(input: &Input, before: Range<u64>, limit: u64) -> io::Result<u64> {
    let from = before.start.max(before.end.saturating_sub(256));
    let mut buffer = Vec::new();
    let bytes = input.read_range(from..limit.min(before.end + 256), &mut buffer)?;
    let (left, right) = bytes.split_at((before.end - from) as usize);
    let back = left.iter().rev().take_while(|byte| matches!(byte, b' '..=b'~')).count();
    let is_long = back + leading_text(right).len() >= SHORTEST_TEXT;
    Ok(before.end - if is_long { back as u64 } else { 0 })
}

/// The first offset in `bytes` that has one of `openers` and passes `accept`, or the end of `bytes`.
/// `accept` is given the offset and some hundred bytes from there.
pub(super) fn search(
    input: &Input,
    bytes: Range<u64>,
    openers: [u8; 2],
    mut accept: impl FnMut(u64, &[u8]) -> io::Result<bool>,
) -> io::Result<u64> {
    const OVERLAP: u64 = 256;
    let (mut offset, mut step, mut buffer) = (bytes.start, OVERLAP, Vec::new());
    while offset < bytes.end {
        let window =
            input.read_range(offset..bytes.end.min(offset + step + OVERLAP), &mut buffer)?;
        let starts = &window[..window.len().min(step as usize)];
        for at in memchr::memchr2_iter(openers[0], openers[1], starts) {
            if accept(offset + at as u64, &window[at..window.len().min(at + OVERLAP as usize)])? {
                return Ok(offset + at as u64);
            }
        }
        offset += step;
        // Most strays are short, and a file may have very many.
        step = (step * 4).min(1 << 20);
    }
    Ok(bytes.end)
}

/// The offset of every trace header from `start` on.
pub(crate) fn trace_starts(input: &Input, mut start: u64) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    loop {
        start = search(input, start..input.len(), [b'g'; 2], |_, rest| {
            Ok(Version::from_header(rest).is_some())
        })?;
        if start == input.len() {
            return Ok(starts);
        }
        starts.push(start);
        start += Version::HEADER_LEN as u64;
    }
}
