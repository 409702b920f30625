//! What is left of a broken generation, as a unit: each thread's events as far as they can be read.

use std::ops::Range;
use std::sync::Arc;
use std::{io, mem, slice};

use gmpscope_wire::table::{self, Sample};
use gmpscope_wire::{EventKind, GoStatus, MAX_ARGS, ProcStatus};
use indexmap::IndexMap;

use super::mend::{Act, Cue, Lane, On, Plan, Script};
use super::{Sender, Unit, What, Wide};
use crate::decode::{
    Batch, BatchKind, Batches, DecodeError, EventCursor, Generation, Piece, Stray, TableIds,
    Tables, Vocabulary,
};
use crate::{Damage, Nanos};

/// A generation that lacks some of its batches.
pub struct SalvageUnit {
    generation: Generation,
    resumes: Option<Nanos>,
    plan: Plan,
    /// Whether any stack has its names.
    pub has_names: bool,
    unread: u64,
}

/// The batches that are there.
#[derive(Default)]
struct Remains {
    /// Each thread's batches, with `None` wherever some may be missing.
    threads: IndexMap<u64, Vec<Option<Batch>>, foldhash::fast::RandomState>,
    tables: Tables,
    ids: TableIds,
    samples: Vec<Sample>,
    is_lossy: bool,
    unread: u64,
}

impl SalvageUnit {
    /// Reads it once, to learn what is missing.
    pub fn new(generation: Generation) -> io::Result<Self> {
        Self::read(generation, None)
    }

    /// The rest of a generation whose events have been sent up to the time `reached`.
    pub fn resuming(generation: Generation, reached: Nanos) -> io::Result<Self> {
        Self::read(generation, Some(reached))
    }

    fn read(generation: Generation, resumes: Option<Nanos>) -> io::Result<Self> {
        let remains = Remains::read(&generation)?;
        let plan =
            remains.script(&generation, &Vocabulary::of(generation.version), resumes).rehearse()?;
        Ok(Self {
            generation,
            resumes,
            plan,
            has_names: remains.ids.stacks.get(1).is_some(),
            unread: remains.unread,
        })
    }

    /// What can be placed.
    pub fn salvaged(&self) -> &Plan {
        &self.plan
    }

    /// How many of its bytes are of no use.
    pub fn bytes_lost(&self) -> u64 {
        let whole = self.generation.bytes.end - self.generation.bytes.start;
        if self.plan.events == 0 { whole } else { whole.min(self.unread + self.plan.bytes_lost) }
    }
}

impl Unit for SalvageUnit {
    fn start(&self) -> Nanos {
        self.generation.start
    }

    fn follows_gap(&self) -> bool {
        self.generation.follows_gap
    }

    fn bytes(&self) -> Range<u64> {
        self.generation.bytes.clone()
    }

    fn order(&self, out: &mut Sender) -> Result<(), Damage> {
        let mut perform = || {
            let mut remains = Remains::read(&self.generation)?;
            out.tables(Arc::new(mem::take(&mut remains.tables)));
            remains
                .script(&self.generation, &Vocabulary::of(self.generation.version), self.resumes)
                .perform(&self.plan, out)
        };
        let Range { start, end } = self.bytes();
        perform().map(drop).map_err(|error| Damage {
            reason: error.to_string(),
            offset: start,
            bytes_lost: end - start,
        })
    }
}

impl Remains {
    fn read(generation: &Generation) -> io::Result<Self> {
        let input = &generation.input;
        let mut remains = Self::default();
        // Each batch, and how many holes come before it.
        let (mut batches, mut holes) = (Vec::<(Batch, usize)>::new(), 0);
        for piece in Batches::new(input, generation.version, generation.bytes.clone()) {
            match piece? {
                (_, Piece::Batch(batch) | Piece::Cut(Some(batch))) => batches.push((batch, holes)),
                (start, Piece::Stray(end)) => {
                    remains.unread += end - start;
                    if let Some((last, _)) = batches.last_mut()
                        && let Some(line) = Stray::inside(input, last, &(start..end))?
                    {
                        let kept = (line.bytes.start - last.payload) as usize;
                        remains.unread += (mem::replace(&mut last.header.len, kept) - kept) as u64;
                        holes += 1;
                    } else {
                        holes += usize::from(!Stray::read(input, start..end)?.is_text);
                    }
                }
                (start, Piece::Cut(None)) => remains.unread += generation.bytes.end - start,
                (_, Piece::EndOfGeneration) => {}
            }
        }
        // Go writes its stacks once every thread has flushed. A gap before it may reach into it.
        let has = |kind| batches.iter().any(|(batch, _)| batch.kind == kind);
        remains.is_lossy =
            holes > 0 || generation.follows_gap || !has(BatchKind::Sync) || !has(BatchKind::Stacks);
        // Frames name strings, which come later in the file.
        batches.sort_by_key(|(batch, _)| batch.kind == BatchKind::Stacks);
        let (mut holes_seen, mut buffer) = (Vec::new(), Vec::new());
        for (batch, holes) in batches.into_iter().filter(|(batch, _)| batch.header.len > 0) {
            let Self { threads, tables, ids, samples, unread, .. } = &mut remains;
            let is_read = match batch.kind {
                BatchKind::Events => {
                    let thread = threads.entry(batch.header.thread);
                    holes_seen.resize(holes_seen.len().max(thread.index() + 1), holes);
                    let follows_hole = mem::replace(&mut holes_seen[thread.index()], holes) < holes;
                    thread
                        .or_default()
                        .extend(follows_hole.then_some(None).into_iter().chain([Some(batch)]));
                    true
                }
                BatchKind::Strings => {
                    ids.read_strings(batch.read(input, &mut buffer)?, tables).is_ok()
                }
                BatchKind::Stacks => {
                    ids.read_stacks(batch.read(input, &mut buffer)?, tables).is_ok()
                }
                BatchKind::Samples => {
                    let (payload, mut at) = (batch.read(input, &mut buffer)?, 1);
                    samples.extend(std::iter::from_fn(|| table::read_sample(payload, &mut at)));
                    true
                }
                // Its records would name goroutines that are lost.
                BatchKind::Extension => false,
                BatchKind::Sync | BatchKind::Opaque => true,
            };
            *unread += if is_read { 0 } else { batch.header.len as u64 };
        }
        remains.samples.sort_by_key(|sample| sample.time);
        Ok(remains)
    }

    fn script<'a>(
        &'a self,
        generation: &'a Generation,
        vocabulary: &'a Vocabulary,
        resumes: Option<Nanos>,
    ) -> Script<ThreadLane<'a>> {
        let lane = |thread, batches: &'a [_], samples: &'a [_]| {
            let (cursor, samples) = (EventCursor::new(&generation.input, &[]), samples.iter());
            ThreadLane {
                generation,
                vocabulary,
                ids: &self.ids,
                thread,
                batches,
                cursor,
                at: 0,
                ticks: 0,
                samples,
            }
        };
        let threads = self.threads.iter().map(|(&thread, batches)| lane(thread, batches, &[]));
        let lanes = threads.chain([lane(0, &[], &self.samples)]).collect();
        Script {
            lanes,
            clock: generation.clock,
            start: generation.start,
            is_lossy: self.is_lossy || resumes.is_some(),
            resumes,
        }
    }
}

/// One thread's events, or the CPU samples.
struct ThreadLane<'a> {
    generation: &'a Generation,
    vocabulary: &'a Vocabulary,
    ids: &'a TableIds,
    thread: u64,
    batches: &'a [Option<Batch>],
    /// It reads one batch, so that a fault costs only the rest of that one.
    cursor: EventCursor<'a>,
    at: usize,
    ticks: u64,
    samples: slice::Iter<'a, Sample>,
}

impl Lane for ThreadLane<'_> {
    fn next(&mut self, _: impl FnMut(&Cue) -> bool) -> io::Result<Option<Cue>> {
        let (input, on) = (&self.generation.input, On::Thread(self.thread));
        loop {
            let len = match self.read() {
                Ok(Some(cue)) => return Ok(Some(cue)),
                Err(DecodeError::Io(error)) => return Err(error),
                Err(_) => self.cursor.bytes_left() as u32 + 1,
                Ok(None) => match self.batches.split_off_first() {
                    Some(Some(batch)) => {
                        (self.cursor, self.at) =
                            (EventCursor::new(input, slice::from_ref(batch)), 0);
                        continue;
                    }
                    Some(None) => 0,
                    None => {
                        return Ok(self
                            .samples
                            .next()
                            .map(|s| Cue::sample(s, self.ids.stacks.get(s.stack))));
                    }
                },
            };
            self.cursor = EventCursor::new(input, &[]);
            return Ok(Some(Cue { ticks: self.ticks, on, act: Act::Break, len }));
        }
    }
}

impl ThreadLane<'_> {
    fn read(&mut self) -> Result<Option<Cue>, DecodeError> {
        loop {
            self.cursor.advance(self.at, self.vocabulary)?;
            let Some(kind) = self.cursor.kind else { return Ok(None) };
            let (args, end) = self.cursor.args(kind)?;
            let len = (end - mem::replace(&mut self.at, end)) as u32;
            self.ticks = self.cursor.ticks;
            if let Some(act) = translate(kind, args, self.ids) {
                let is_elsewhere = matches!(act, Act::GoStatus { status: GoStatus::Syscall, .. });
                let on = On::Thread(if is_elsewhere { args[1] } else { self.thread });
                return Ok(Some(Cue { ticks: self.ticks, on, act, len }));
            }
        }
    }
}

/// An id that the tables lack stands for nothing.
fn translate(kind: EventKind, [a, b, c, d]: [u64; MAX_ARGS], ids: &TableIds) -> Option<Act> {
    use EventKind as Kind;
    let (string, stack) = (|id| ids.strings.get(id), |id| ids.stacks.get(id));
    let (id, seq, task) = (a, Some(b), Wide(a));
    let create =
        |status| Act::GoCreate { id, status, seq: 0, start_stack: stack(b), stack: stack(c) };
    Some(match kind {
        Kind::GoStatus | Kind::GoStatusStack => Act::GoStatus {
            id,
            status: GoStatus::from_code(c)?,
            seq: 0,
            stack: stack(d),
            start_stack: None,
        },
        Kind::GoCreate => create(GoStatus::Runnable),
        Kind::GoCreateBlocked => create(GoStatus::Waiting),
        Kind::GoCreateSyscall => create(GoStatus::Syscall),
        Kind::GoStart => Act::GoStart { id, seq },
        Kind::GoUnblock => Act::GoUnblock { id, seq, stack: stack(c) },
        Kind::GoSwitch | Kind::GoSwitchDestroy => {
            Act::GoSwitch { id, seq, destroy: kind == Kind::GoSwitchDestroy }
        }
        Kind::GoStop => Act::GoStop { reason: string(a), stack: stack(b) },
        Kind::GoBlock => Act::GoBlock { reason: string(a), stack: stack(b) },
        Kind::GoDestroy | Kind::GoDestroySyscall => Act::GoDestroy,
        Kind::GoSyscallBegin => Act::GoSyscallBegin { p_seq: Some(a), stack: stack(b) },
        Kind::GoSyscallEnd => Act::GoSyscallEnd,
        Kind::GoSyscallEndBlocked => Act::GoSyscallEndBlocked,
        Kind::ProcStatus => Act::ProcStatus { id, status: ProcStatus::from_code(b)? },
        Kind::ProcStart => Act::ProcStart { id, seq },
        Kind::ProcStop => Act::ProcStop,
        Kind::ProcSteal => Act::ProcSteal { id, seq },
        Kind::GCActive => Act::Note(What::GCActive { seq: Wide(a) }),
        Kind::GCBegin => Act::Note(What::GCBegin { seq: Wide(a), stack: stack(b) }),
        Kind::GCEnd => Act::Note(What::GCEnd { seq: Wide(a) }),
        Kind::ProcsChange => Act::Note(What::ProcsChange { procs: a.try_into().ok()? }),
        Kind::HeapAlloc => Act::Note(What::HeapAlloc { bytes: Wide(a) }),
        Kind::HeapGoal => Act::Note(What::HeapGoal { bytes: Wide(a) }),
        Kind::GoLabel => Act::Note(What::GoLabel { label: Some(string(a)?) }),
        Kind::STWBegin => Act::Note(What::STWBegin { kind: string(a), stack: stack(b) }),
        Kind::STWEnd => Act::Note(What::STWEnd),
        Kind::GCSweepBegin => Act::Note(What::GCSweepBegin { stack: stack(a) }),
        Kind::GCSweepEnd => Act::Note(What::GCSweepEnd),
        Kind::GCMarkAssistBegin => Act::Note(What::GCMarkAssistBegin { stack: stack(a) }),
        Kind::GCMarkAssistEnd => Act::Note(What::GCMarkAssistEnd),
        Kind::UserTaskBegin => Act::Note(What::UserTaskBegin {
            task,
            parent: Wide(b),
            name: string(c),
            stack: stack(d),
        }),
        Kind::UserTaskEnd => Act::Note(What::UserTaskEnd { task }),
        Kind::UserRegionBegin => {
            Act::Note(What::UserRegionBegin { task, name: string(b), stack: stack(c) })
        }
        Kind::UserRegionEnd => Act::Note(What::UserRegionEnd { task, name: string(b) }),
        Kind::UserLog => {
            Act::Note(What::UserLog { task, key: string(b), value: string(c), stack: stack(d) })
        }
        _ => return None,
    })
}
