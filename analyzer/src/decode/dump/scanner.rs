//! Sends each line of a text, unwrapped, to the dump or profile that it belongs to.

use super::counts::Counts;
use super::grammar::{self, Header};
use super::stacks::Stacks;
use super::{Dump, DumpError, Frames, within, wrapping};
use crate::limits::DUMP_GOROUTINES;

/// A JSON log inside Docker's JSON log is two deep, and decoration adds one.
const MAX_NESTING: u8 = 4;

/// What both readers add to.
#[derive(Default)]
pub struct Found {
    pub dumps: Vec<Dump>,
    pub frames: Frames,
    pub goroutines: u64,
    /// Where the current line starts.
    pub offset: u64,
}

#[derive(Default)]
pub struct Scanner {
    found: Found,
    stacks: Stacks,
    counts: Option<Counts>,
    /// What stood before the last header, and the name of the log field that held it.
    prefix: Vec<u8>,
    field: Vec<u8>,
    /// Whether the line being read is the last and has no line end.
    unterminated: bool,
}

/// Where a line was found.
#[derive(Clone, Copy)]
struct Origin<'a> {
    log_line: &'a [u8],
    field: &'a [u8],
    depth: u8,
}

impl Scanner {
    pub fn line(&mut self, line: &[u8]) {
        self.read(line, Origin { log_line: line, field: b"", depth: 0 });
        self.found.offset += line.len() as u64 + 1;
    }

    pub fn check_limits(&self) -> Result<(), DumpError> {
        within(self.found.goroutines, DUMP_GOROUTINES, "goroutines")?;
        self.found.frames.check_limit()
    }

    pub fn finish(mut self, last_line: &[u8]) -> Result<Vec<Dump>, DumpError> {
        self.unterminated = true;
        self.read(last_line, Origin { log_line: last_line, field: b"", depth: 0 });
        self.found.offset += last_line.len() as u64;
        self.stacks.end_inside(last_line.trim_ascii(), self.found.offset);
        self.close();
        self.check_limits()?;
        let mut dumps = self.found.dumps;
        // A log also has the lone stacks of recovered panics, which say nothing about the rest.
        if dumps.iter().any(Dump::lists_everyone) {
            dumps.retain(Dump::lists_everyone);
        }
        if dumps.is_empty() { Err(DumpError::NoDump) } else { Ok(dumps) }
    }

    fn close(&mut self) {
        self.stacks.close(&mut self.found);
        if let Some(counts) = self.counts.take() {
            counts.close(&mut self.found);
        }
    }

    fn read(&mut self, line: &[u8], origin: Origin<'_>) {
        let line = line.trim_ascii_end();
        if line.is_empty() {
            return;
        }
        if origin.depth < MAX_NESTING
            && let Some(plain) = wrapping::undecorated(line)
        {
            return self.read(&plain, Origin { depth: origin.depth + 1, ..origin });
        }
        let wrapped = origin.depth < MAX_NESTING && wrapping::is_wrapped(line);
        // Labels put quotes in a header, but only a whole dump in one line has an escaped line end.
        let header = grammar::header(line).filter(|header| {
            !wrapped || memchr::memmem::find(&line[header.prefix.len()..], b":\\n").is_none()
        });
        if let Some(header) = header {
            self.header(&header, origin);
        } else if wrapped {
            wrapping::unwrap(line, |piece, field| {
                let field = if field.is_empty() { origin.field } else { field };
                self.read(piece, Origin { field, depth: origin.depth + 1, ..origin });
            });
        } else if let Some((form, total)) = grammar::profile_header(line) {
            self.close();
            self.counts = Some(Counts::new(form, total, wrapping::timestamp(origin.log_line)));
        } else {
            self.body(line, origin);
        }
    }

    fn header(&mut self, header: &Header<'_>, origin: Origin<'_>) {
        if let Some(counts) = self.counts.take() {
            counts.close(&mut self.found);
        }
        self.prefix.clear();
        self.prefix.extend_from_slice(header.prefix.trim_ascii());
        self.field.clear();
        self.field.extend_from_slice(origin.field);
        self.stacks.header(header, || wrapping::timestamp(origin.log_line), &mut self.found);
    }

    fn body(&mut self, line: &[u8], origin: Origin<'_>) {
        if let Some(counts) = &mut self.counts
            && counts.line(line, self.unterminated, &mut self.found)
        {
            return;
        }
        // A log's other fields can look like part of a dump: `"caller": "log.go:51"`.
        let in_place = origin.field.is_empty() || origin.field == self.field;
        let parsed = if !in_place {
            None
        } else if self.prefix.is_empty() {
            grammar::bare(line)
        } else {
            wrapping::strip_like(&self.prefix, line.trim_ascii_start())
                .and_then(grammar::bare)
                .or_else(|| grammar::prefixed(line))
        };
        match parsed {
            Some(parsed) => {
                let may_be_cut =
                    self.unterminated && origin.log_line.trim_ascii_end().ends_with(line);
                self.stacks.line(parsed, may_be_cut, &self.found);
            }
            None => self.stacks.remark(line, &mut self.found),
        }
    }
}
