//! Assembles `debug=2` lines into goroutines, and goroutines into dumps.

use std::mem;
use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};

use super::grammar::{Header, Line};
use super::scanner::Found;
use super::{Dump, Frames, Goroutine, Pile, cut};
use crate::Damage;

/// Go prints 100 frames of a stack, and our runtime 128.
const MAX_DEPTH: usize = 4096;
/// How many addresses tell processes apart, and how many goroutines are searched for them.
const ADDRESSES: usize = 64;

/// Which line can come next.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expect {
    #[default]
    Header,
    Call,
    CallLocation,
    CreatorLocation,
}

/// The goroutine being read.
#[derive(Default)]
struct Record {
    goroutine: Goroutine,
    /// What goroutines of one pile share, as lines: the state, then each frame's function, file and
    /// line. One lookup of these bytes replaces one for each frame.
    key: Vec<u8>,
    /// Where in `key` the call starts that still lacks its location.
    call: usize,
    depth: usize,
    running: bool,
    has_creator: bool,
    has_ancestors: bool,
    /// Whether Go would print a creator: not for `main`, nor for a thread that C started.
    needs_creator: bool,
    broken: bool,
    offset: u64,
    taken: Option<i64>,
    addresses: Vec<u64>,
}

#[derive(Default)]
pub struct Stacks {
    expect: Expect,
    record: Option<Record>,
    dump: Dump,
    piles: HashMap<Box<[u8]>, u32>,
    /// The ids in `dump`, but for running goroutines, which may be a recovered panic's.
    ids: HashSet<u64>,
    any_whole: bool,
    any_creator: bool,
    /// What was seen before the next dump's first header.
    deadlock_ahead: bool,
    cut_ahead: Option<Damage>,
}

impl Stacks {
    pub fn header(
        &mut self,
        header: &Header<'_>,
        taken: impl Fn() -> Option<i64>,
        found: &mut Found,
    ) {
        let running = header.state == b"running";
        let mut record = self.record.take();
        let first = self.dump.goroutines.first().or(record.as_ref().map(|r| &r.goroutine));
        let repeats = first.is_some_and(|first| running && first.id == header.id)
            || if running { self.ids.contains(&header.id) } else { !self.ids.insert(header.id) };
        // Goroutine 0 is a thread's scheduler stack, and appears once for each thread.
        if header.id != 0 && repeats {
            // Go writes the goroutine that asked for the dump first, and its id is often new.
            let opens = !running
                && self.dump.piles.first().is_some_and(|p| p.state.as_deref() == Some("running"))
                && record.as_ref().is_some_and(|record| record.running);
            if !opens {
                self.record = record.take();
            }
            self.close(found);
            self.ids.extend((!running).then_some(header.id));
        }
        let mut key = Vec::new();
        if let Some(mut record) = record {
            self.commit(&mut record, found);
            key = record.key;
        }
        self.expect = Expect::Header;
        if header.id == 0 {
            return;
        }
        key.clear();
        key.push(u8::from(header.leaked));
        key.extend_from_slice(header.state);
        key.push(b'\n');
        self.expect = Expect::Call;
        self.record = Some(Record {
            goroutine: Goroutine { id: header.id, minutes: header.minutes, ..Default::default() },
            key,
            running,
            needs_creator: header.id != 1 && !header.locked_to_thread,
            offset: found.offset,
            taken: (running || self.dump.goroutines.is_empty()).then(taken).flatten(),
            ..Default::default()
        });
    }

    pub fn line(&mut self, line: Line<'_>, may_be_cut: bool, found: &Found) {
        let Some(record) = self.record.as_mut().filter(|_| self.expect != Expect::Header) else {
            if matches!(line, Line::CreatedBy { .. }) {
                self.note_stray_creator(found);
            }
            return;
        };
        match (line, self.expect) {
            (Line::Call { .. }, Expect::CreatorLocation)
            | (Line::Location { .. }, Expect::Call) => {}
            // Only the runtime calls `main`, so this belongs to a goroutine whose header is lost.
            (Line::Call { function, .. }, Expect::Call)
                if record.key[record.call..].starts_with(b"main.main\n")
                    && !function.starts_with(b"runtime.") =>
            {
                self.expect = Expect::Header;
            }
            (Line::Call { function, args }, _) => {
                let young = record.running || self.dump.goroutines.len() < ADDRESSES;
                if young && record.depth < ADDRESSES && !function.starts_with(b"time.") {
                    record.addresses.extend(addresses(args));
                }
                record.push_call(function, self.expect);
                self.expect = Expect::CallLocation;
            }
            (Line::CreatedBy { function, parent }, _) => {
                record.push_call(function, self.expect);
                record.has_creator = true;
                record.goroutine.parent = parent.and_then(NonZeroU64::new);
                self.expect = Expect::CreatorLocation;
            }
            (Line::Location { file, line, has_offset }, _) => {
                // An inlined call is never a stack's last line.
                record.broken |= may_be_cut && !has_offset && file.ends_with(b".go");
                record.push_location(file, line);
                self.expect = if record.has_creator { Expect::Header } else { Expect::Call };
                if record.depth > MAX_DEPTH {
                    (record.broken, self.expect) = (true, Expect::Header);
                }
            }
        }
    }

    /// A `created by` outside any goroutine is an ancestor's, or the end of one whose header is lost.
    fn note_stray_creator(&mut self, found: &Found) {
        match &self.record {
            Some(record) if !record.has_ancestors => {
                let reason =
                    format!("the goroutine after {} has no readable header", record.goroutine.id);
                self.dump.damage.get_or_insert(cut(reason, found.offset, found.offset));
            }
            None if found.goroutines == 0 => {
                let reason = "the dump's beginning is missing".to_owned();
                self.cut_ahead.get_or_insert(cut(reason, 0, found.offset));
            }
            _ => {}
        }
    }

    /// Takes note of a line that is not part of a stack.
    pub fn remark(&mut self, line: &[u8], found: &mut Found) {
        if line.ends_with(b"all goroutines are asleep - deadlock!") {
            self.close(found);
            self.deadlock_ahead = true;
        } else if line.ends_with(b"stack unavailable")
            && let Some(record) = &mut self.record
        {
            record.depth += 1;
        } else if let Some(record) = &mut self.record {
            record.has_ancestors |=
                line.ends_with(b"]:") && memchr::memmem::find(line, b"[originating from").is_some();
        }
    }

    /// Notes a cut if the text ends inside a header.
    pub fn end_inside(&mut self, line: &[u8], end: u64) {
        let word =
            memchr::memmem::rfind(line, b"goroutine ").map(|at| (&line[..at], &line[at + 10..]));
        let is_header = word.is_some_and(|(before, rest)| {
            !before.ends_with(b" in ")
                && rest.first().is_some_and(u8::is_ascii_digit)
                && memchr::memmem::find(rest, b"]:").is_none()
        });
        if let Some(record) = &self.record
            && (is_header || !line.is_empty() && b"goroutine".starts_with(line))
        {
            let reason = format!("the dump is cut short after goroutine {}", record.goroutine.id);
            self.dump.damage.get_or_insert(cut(reason, end - line.len() as u64, end));
        }
    }

    /// Ends the dump being read, if any.
    pub fn close(&mut self, found: &mut Found) {
        if let Some(mut record) = self.record.take() {
            let lacks_creator = record.needs_creator && !record.has_creator && self.any_creator;
            let whole = record.is_whole(self.expect) && !lacks_creator;
            if !whole {
                let id = record.goroutine.id;
                let reason = format!("the dump is cut short inside goroutine {id}");
                self.dump.damage.get_or_insert(cut(reason, record.offset, found.offset));
            }
            // Half a goroutine would stand as a group of its own, unless halves are all there is.
            if whole || !self.any_whole {
                self.commit(&mut record, found);
            }
            self.expect = Expect::Header;
        }
        let dump = mem::take(&mut self.dump);
        if !dump.goroutines.is_empty() {
            found.dumps.push(dump);
        }
        (self.ids, self.piles) = Default::default();
        (self.any_whole, self.any_creator) = (false, false);
    }

    fn commit(&mut self, record: &mut Record, found: &mut Found) {
        let dump = &mut self.dump;
        if dump.goroutines.is_empty() {
            dump.taken = record.taken;
            dump.deadlock = mem::take(&mut self.deadlock_ahead);
            dump.damage = self.cut_ahead.take().or(dump.damage.take());
        }
        if record.is_whole(self.expect) {
            self.any_whole = true;
            self.any_creator |= record.has_creator;
        } else {
            let reason = format!("lines of goroutine {} are missing", record.goroutine.id);
            dump.damage.get_or_insert(cut(reason, record.offset, record.offset));
            if matches!(self.expect, Expect::CallLocation | Expect::CreatorLocation) {
                record.push_location(b"", 0);
            }
        }
        let room = ADDRESSES - dump.addresses.len();
        dump.addresses.extend(record.addresses.iter().take(room));
        record.key.push(u8::from(record.has_creator));
        let pile = self.piles.get(record.key.as_slice()).copied().unwrap_or_else(|| {
            let index = dump.piles.len() as u32;
            dump.piles.push(record.pile(&mut found.frames));
            self.piles.insert(record.key.as_slice().into(), index);
            index
        });
        dump.piles[pile as usize].count += 1;
        dump.goroutines.push(Goroutine { pile, ..record.goroutine });
        found.goroutines += 1;
    }
}

impl Record {
    fn push_call(&mut self, function: &[u8], expect: Expect) {
        // A call without a location was a log line that looked like one.
        if matches!(expect, Expect::CallLocation | Expect::CreatorLocation) {
            self.key.truncate(self.call);
        }
        self.call = self.key.len();
        self.key.extend_from_slice(function);
        self.key.push(b'\n');
    }

    fn push_location(&mut self, file: &[u8], line: u32) {
        self.key.extend_from_slice(file);
        self.key.push(b'\n');
        self.key.extend_from_slice(&line.to_le_bytes());
        self.depth += 1;
    }

    fn is_whole(&self, expect: Expect) -> bool {
        matches!(expect, Expect::Header | Expect::Call) && self.depth > 0 && !self.broken
    }

    fn pile(&self, made: &mut Frames) -> Pile {
        fn line(text: &[u8]) -> Option<(&[u8], &[u8])> {
            memchr::memchr(b'\n', text).map(|end| (&text[..end], &text[end + 1..]))
        }
        let (state, mut rest) = line(&self.key[1..]).unwrap_or_default();
        let mut frames = Vec::with_capacity(self.depth);
        while let Some((function, after)) = line(rest)
            && let Some((file, after)) = line(after)
            && let Some((number, after)) = after.split_first_chunk()
        {
            frames.push(made.frame(function, file, u32::from_le_bytes(*number)));
            rest = after;
        }
        let created_by = if self.has_creator { frames.pop() } else { None };
        Pile {
            count: 0,
            state: Some(made.text(state)),
            leaked: self.key[0] != 0,
            frames,
            created_by,
        }
    }
}

/// The arguments that are surely live and lie where systems randomise addresses.
fn addresses(args: &[u8]) -> impl Iterator<Item = u64> {
    args.split(|byte| b", {}".contains(byte))
        .filter_map(|arg| {
            u64::from_str_radix(str::from_utf8(arg.strip_prefix(b"0x")?).ok()?, 16).ok()
        })
        .filter(|address| (1 << 40..1 << 47).contains(address) && address % 8 == 0)
}
