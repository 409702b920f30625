//! A trace from Go 1.11 to 1.21 as one unit: each P's events, put in today's terms.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::{io, mem, slice};

use gmpscope_wire::table::Sample;
use gmpscope_wire::{GoStatus, ProcStatus, Version};

use super::mend::{Act, Cue, Lane, On, Plan, Script};
use super::{Sender, Unit, What, Wide};
use crate::decode::legacy::{Entry, Kind, LegacyBatch, LegacyIndex, SyscallExit};
use crate::decode::{Clock, LocalString, Tables};
use crate::diagnosis::Cause;
use crate::{Damage, Input, Nanos};

/// The words that later releases record for what these record as a kind of event.
const REASONS: [(Kind, &str); 12] = [
    (Kind::GoStop, "forever"),
    (Kind::GoSched, "runtime.Gosched"),
    (Kind::GoPreempt, "preempted"),
    (Kind::GoSleep, "sleep"),
    (Kind::GoBlock, "unspecified"),
    (Kind::GoBlockSend, "chan send"),
    (Kind::GoBlockRecv, "chan receive"),
    (Kind::GoBlockSelect, "select"),
    (Kind::GoBlockSync, "sync"),
    (Kind::GoBlockCond, "sync.(*Cond).Wait"),
    (Kind::GoBlockNet, "network"),
    (Kind::GoBlockGC, "GC mark assist wait for work"),
];

/// Why the world stops, by Go 1.21's numbers. Earlier releases have the collector's two, from zero.
const STOPS: [&str; 12] = [
    "unknown",
    "GC mark termination",
    "GC sweep termination",
    "write heap dump",
    "goroutine profile",
    "goroutine profile cleanup",
    "all goroutines stack trace",
    "read mem stats",
    "AllThreadsSyscall",
    "GOMAXPROCS",
    "start trace",
    "stop trace",
];

/// A whole legacy trace, or what is left of one.
pub struct LegacyUnit {
    input: Input,
    bytes: Range<u64>,
    index: LegacyIndex,
    tables: Arc<Tables>,
    reasons: [Option<LocalString>; 64],
    stops: Vec<LocalString>,
    clock: Clock,
    is_lossy: bool,
    plan: Plan,
}

impl LegacyUnit {
    /// The tick rate of a 3 GHz x86 processor, for a trace that has lost its own.
    pub const USUAL_FREQUENCY: u64 = 3_000_000_000 / 64;

    /// A trace that may lack events is read once here, to learn what is missing.
    pub fn new(
        input: Input,
        version: Version,
        bytes: Range<u64>,
        mut index: LegacyIndex,
    ) -> io::Result<Self> {
        let mut tables = mem::take(&mut index.tables);
        let mut reasons = [None; 64];
        for (kind, reason) in REASONS {
            reasons[kind as usize] = Some(tables.add_string(reason.as_bytes()));
        }
        let stops = if version < Version(21) { &STOPS[1..3] } else { &STOPS[..] };
        let stops = stops.iter().map(|stop| tables.add_string(stop.as_bytes())).collect();
        let clock =
            Clock::new(index.origin.unwrap_or(0), index.frequency.unwrap_or(Self::USUAL_FREQUENCY));
        let is_lossy = index.frequency.is_none() || index.strays.iter().any(|stray| !stray.is_text);
        let (tables, plan) = (tables.into(), Plan::default());
        let mut unit = Self { input, bytes, index, tables, reasons, stops, clock, is_lossy, plan };
        if is_lossy {
            unit.plan = unit.script().rehearse()?;
        }
        Ok(unit)
    }

    /// What can be placed of a trace that lacks events.
    pub fn salvaged(&self) -> Option<&Plan> {
        self.is_lossy.then_some(&self.plan)
    }

    fn script(&self) -> Script<LegacyLane<'_>> {
        let procs = self
            .index
            .procs
            .iter()
            .map(|(&p, batches)| LegacyLane::Proc(Box::new(ProcLane::new(self, p, batches))));
        let others = [
            LegacyLane::Exits(self.index.exits.iter()),
            LegacyLane::Samples(self, self.index.samples.iter()),
        ];
        Script {
            lanes: procs.chain(others).collect(),
            clock: self.clock,
            start: Nanos::ZERO,
            is_lossy: self.is_lossy,
            resumes: None,
        }
    }
}

impl Unit for LegacyUnit {
    fn start(&self) -> Nanos {
        Nanos::ZERO
    }

    fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    fn order(&self, out: &mut Sender) -> Result<(), Damage> {
        let damage = |reason, bytes_lost| Damage { reason, offset: self.bytes.start, bytes_lost };
        out.tables(self.tables.clone());
        match self.script().perform(&self.plan, out) {
            Err(error) => Err(damage(error.to_string(), self.bytes.end - self.bytes.start)),
            Ok(found) if self.is_lossy || found.contradictions == 0 => Ok(()),
            Ok(found) => Err(damage(
                format!("{} in {} places", Cause::Inconsistent, found.contradictions),
                found.bytes_lost,
            )),
        }
    }
}

enum LegacyLane<'a> {
    Proc(Box<ProcLane<'a>>),
    Exits(slice::Iter<'a, SyscallExit>),
    Samples(&'a LegacyUnit, slice::Iter<'a, Sample>),
}

impl Lane for LegacyLane<'_> {
    #[inline(always)]
    fn next(&mut self, shortcut: impl FnMut(&Cue) -> bool) -> io::Result<Option<Cue>> {
        Ok(match self {
            Self::Proc(lane) => return lane.next(shortcut),
            Self::Exits(exits) => exits.next().map(|&SyscallExit { ticks, g, seq }| Cue {
                ticks,
                on: On::Nothing,
                act: Act::GoReturned { id: g, seq },
                len: 0,
            }),
            Self::Samples(unit, samples) => samples
                .next()
                .map(|sample| Cue::sample(sample, unit.index.ids.stacks.get(sample.stack))),
        })
    }
}

/// A timed entry, with its time in place of its delta.
#[derive(Clone, Copy)]
struct Timed {
    kind: Kind,
    numbers: [u64; 5],
    stack: u64,
    len: u32,
}

#[inline(always)]
fn is_event(kind: Kind) -> bool {
    kind.is_timed() && kind != Kind::CPUSample
}

/// One P's events.
struct ProcLane<'a> {
    unit: &'a LegacyUnit,
    p: u64,
    batches: &'a [LegacyBatch],
    payload: Vec<u8>,
    at: usize,
    ticks: u64,
    logs: usize,
    is_torn: bool,
    has_begun: bool,
    /// What some events mean depends on the one after.
    peeked: Option<Timed>,
    queued: VecDeque<Cue>,
}

impl<'a> ProcLane<'a> {
    fn new(unit: &'a LegacyUnit, p: u64, batches: &'a [LegacyBatch]) -> Self {
        let (payload, queued) = (Vec::new(), VecDeque::new());
        Self {
            unit,
            p,
            batches,
            payload,
            at: 0,
            ticks: 0,
            logs: 0,
            is_torn: false,
            has_begun: false,
            peeked: None,
            queued,
        }
    }

    /// Passes the next entry, which is of this kind, and returns it if it is an event. `None` if it is broken.
    #[inline(always)]
    fn read_as(&mut self, kind: Kind) -> Option<Option<Timed>> {
        let mut at = self.at;
        let Entry { mut numbers, stack, .. } = Entry::read_as(kind, &self.payload, &mut at)?;
        let len = (at - mem::replace(&mut self.at, at)) as u32;
        if kind.is_timed() {
            self.ticks = self.ticks.wrapping_add(numbers[0]);
            numbers[0] = self.ticks;
        }
        if kind == Kind::UserLog {
            numbers[4] = self.logs as u64;
            self.logs += 1;
        }
        Some(is_event(kind).then_some(Timed { kind, numbers, stack, len }))
    }

    #[inline(always)]
    fn next_kind(&self) -> Option<Kind> {
        Kind::of(*self.payload.get(self.at)?)
    }

    /// The next event. Where events may be missing, it is a `Batch`.
    fn read(&mut self) -> io::Result<Option<Timed>> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        loop {
            match self.next_kind().and_then(|kind| self.read_as(kind)) {
                Some(Some(event)) => return Ok(Some(event)),
                Some(None) => {}
                None if mem::take(&mut self.is_torn) => {
                    self.at = usize::MAX;
                    return Ok(Some(Timed {
                        kind: Kind::Batch,
                        numbers: [self.ticks; 5],
                        stack: 0,
                        len: 0,
                    }));
                }
                None if self.load()? => {}
                None => return Ok(None),
            }
        }
    }

    #[cold]
    fn load(&mut self) -> io::Result<bool> {
        self.at = usize::MAX;
        let Some(batch) = self.batches.split_off_first() else { return Ok(false) };
        let len = self.unit.input.read_range(batch.bytes.clone(), &mut self.payload)?.len();
        self.payload.truncate(len);
        (self.at, self.ticks, self.logs, self.is_torn) =
            (0, batch.ticks, batch.first_log, batch.is_torn);
        Ok(true)
    }

    /// The next event, if it is of one of these kinds.
    #[inline(always)]
    fn read_if(&mut self, kinds: &[Kind]) -> io::Result<Option<Timed>> {
        // Its first byte is nearly always enough to say no.
        let is_other = |kind: Kind| is_event(kind) && !kinds.contains(&kind);
        if self.peeked.is_none() && self.next_kind().is_some_and(is_other) {
            Ok(None)
        } else {
            self.decode_if(kinds)
        }
    }

    #[inline(never)]
    fn decode_if(&mut self, kinds: &[Kind]) -> io::Result<Option<Timed>> {
        self.peeked = self.read()?;
        Ok(self.peeked.take_if(|next| kinds.contains(&next.kind)))
    }

    /// A new goroutine's state and sequence number, which the event after its creation may change.
    #[inline(always)]
    fn status_of_created(&mut self) -> io::Result<(GoStatus, u32)> {
        Ok(match self.read_if(&[Kind::GoWaiting, Kind::GoInSyscall])? {
            None => (GoStatus::Runnable, 0),
            Some(Timed { kind: Kind::GoWaiting, .. }) => (GoStatus::Waiting, 1),
            Some(_) => (GoStatus::Syscall, 1),
        })
    }

    /// Tracing starts on one P, by "creating" every goroutine, and starting that P and its own goroutine.
    #[cold]
    fn read_statuses(&mut self) -> io::Result<()> {
        let cue = |on, act| Cue { ticks: 0, on, act, len: 0 };
        while let Some(Timed { numbers: [_, id, start, ..], .. }) =
            self.read_if(&[Kind::GoCreate])?
        {
            let (status, seq) = self.status_of_created()?;
            let start_stack = self.unit.index.ids.stacks.get(start);
            self.queued.push_back(cue(
                On::Nothing,
                Act::GoStatus { id, status, seq, stack: None, start_stack },
            ));
        }
        if !self.queued.is_empty()
            && let Some(Timed { numbers: [_, thread, ..], .. }) =
                self.read_if(&[Kind::ProcStart])?
        {
            let on = On::Thread(thread);
            self.queued
                .push_front(cue(on, Act::ProcStatus { id: self.p, status: ProcStatus::Running }));
            let starter =
                self.read_if(&[Kind::GoStart, Kind::GoStartLocal])?.map(|start| start.numbers[1]);
            for cue in &mut self.queued {
                if let Act::GoStatus { id, status, seq, .. } = &mut cue.act
                    && Some(*id) == starter
                {
                    (*status, *seq, cue.on) = (GoStatus::Running, 1, on);
                }
            }
        }
        Ok(())
    }

    /// Each frequent kind is read, translated and offered by a copy of the code in which it is a
    /// constant, so that an event is dispatched on once and is never put in memory.
    #[inline(always)]
    fn next(&mut self, mut shortcut: impl FnMut(&Cue) -> bool) -> io::Result<Option<Cue>> {
        macro_rules! offer {
            ($($kind:ident)*) => {
                match self.next_kind() {
                    $(Some(Kind::$kind) => {
                        let Some(Some(event)) = self.read_as(Kind::$kind) else { break };
                        if let Some(cue) = self.cue(event)? && !shortcut(&cue) {
                            return Ok(Some(cue));
                        }
                    })*
                    _ => break,
                }
            };
        }
        if self.queued.is_empty() {
            while self.peeked.is_none() {
                offer!(
                    GoStart GoStartLocal GoUnblock GoUnblockLocal GoBlockSend GoBlockRecv GoBlockSelect
                    GoBlockSync GoBlockNet GoSysCall GoCreate GoEnd HeapAlloc UserRegion UserTaskCreate UserLog
                );
            }
        }
        self.next_of_any_kind()
    }

    #[inline(never)]
    fn next_of_any_kind(&mut self) -> io::Result<Option<Cue>> {
        if !mem::replace(&mut self.has_begun, true) && self.p != u64::MAX {
            self.read_statuses()?;
        }
        while self.queued.is_empty()
            && let Some(event) = self.read()?
        {
            let cue = self.cue(event)?;
            if self.queued.is_empty() && cue.is_some() {
                return Ok(cue);
            }
            self.queued.extend(cue);
        }
        Ok(self.queued.pop_front())
    }

    #[inline(always)]
    fn cue(&mut self, event: Timed) -> io::Result<Option<Cue>> {
        let (ticks, on) = (event.numbers[0], On::Proc(self.p));
        let mut cue = Cue { ticks, on, act: Act::Break, len: event.len };
        Ok(self.translate(event, &mut cue)?.map(|act| Cue { act, ..cue }))
    }

    #[inline(always)]
    fn translate(&mut self, event: Timed, cue: &mut Cue) -> io::Result<Option<Act>> {
        let LegacyUnit { index, reasons, stops, .. } = self.unit;
        let Timed { kind, numbers: [_, a, b, c, log], stack, .. } = event;
        let stack = if stack == 0 { None } else { index.ids.stacks.get(stack) };
        let (reason, string, task) =
            (reasons[kind as usize], |id| index.ids.strings.get(id), Wide(a));
        Ok(Some(match kind {
            Kind::GoStart => Act::GoStart { id: a, seq: Some(b) },
            Kind::GoStartLocal => Act::GoStart { id: a, seq: None },
            Kind::GoStartLabel => {
                self.queued.push_back(Cue { act: Act::GoStart { id: a, seq: Some(b) }, ..*cue });
                cue.len = 0;
                Act::Note(What::GoLabel { label: string(c) })
            }
            Kind::GoUnblock => Act::GoUnblock { id: a, seq: Some(b), stack },
            Kind::GoUnblockLocal => Act::GoUnblock { id: a, seq: None, stack },
            Kind::GoSched | Kind::GoPreempt => Act::GoStop { reason, stack },
            Kind::GoStop
            | Kind::GoSleep
            | Kind::GoBlock
            | Kind::GoBlockSend
            | Kind::GoBlockRecv
            | Kind::GoBlockSelect
            | Kind::GoBlockSync
            | Kind::GoBlockCond
            | Kind::GoBlockNet
            | Kind::GoBlockGC => Act::GoBlock { reason, stack },
            Kind::GoCreate => {
                let (status, seq) = self.status_of_created()?;
                // It is made ready for a callback from C, on a thread that does not exist yet.
                if status == GoStatus::Syscall {
                    cue.on = On::Nothing;
                }
                Act::GoCreate { id: a, status, seq, start_stack: index.ids.stacks.get(b), stack }
            }
            Kind::GoEnd => Act::GoDestroy,
            Kind::GoSysCall if self.read_if(&[Kind::GoSysBlock])?.is_none() => {
                Act::GoSyscall { stack }
            }
            Kind::GoSysCall | Kind::GoSysBlock => Act::GoSyscallBegin { p_seq: None, stack },
            Kind::GoSysExit => Act::GoSysExit { id: a, seq: Some(b) },
            Kind::GoSysExitLocal => Act::GoSysExit { id: a, seq: None },
            Kind::ProcStart => {
                cue.on = On::Thread(a);
                Act::ProcStart { id: self.p, seq: None }
            }
            Kind::ProcStop => Act::ProcStop,
            Kind::Gomaxprocs => Act::Gomaxprocs { procs: a.try_into().unwrap_or(u32::MAX) },
            Kind::Batch => Act::Break,
            Kind::HeapAlloc => Act::Note(What::HeapAlloc { bytes: Wide(a) }),
            Kind::HeapGoal => Act::Note(What::HeapGoal { bytes: Wide(a) }),
            Kind::GCStart => Act::Note(What::GCBegin { seq: Wide(0), stack }),
            Kind::GCDone => Act::Note(What::GCEnd { seq: Wide(0) }),
            Kind::STWStart => {
                Act::Note(What::STWBegin { kind: stops.get(a as usize).copied(), stack })
            }
            Kind::STWDone => Act::Note(What::STWEnd),
            Kind::GCSweepStart => Act::Note(What::GCSweepBegin { stack }),
            Kind::GCSweepDone => Act::Note(What::GCSweepEnd),
            Kind::GCMarkAssistStart => Act::Note(What::GCMarkAssistBegin { stack }),
            Kind::GCMarkAssistDone => Act::Note(What::GCMarkAssistEnd),
            Kind::UserTaskCreate => {
                Act::Note(What::UserTaskBegin { task, parent: Wide(b), name: string(c), stack })
            }
            Kind::UserTaskEnd => Act::Note(What::UserTaskEnd { task }),
            Kind::UserRegion if b == 0 => {
                Act::Note(What::UserRegionBegin { task, name: string(c), stack })
            }
            Kind::UserRegion => Act::Note(What::UserRegionEnd { task, name: string(c) }),
            Kind::UserLog => Act::Note(What::UserLog {
                task,
                key: string(b),
                value: index.logs.get(log as usize).copied(),
                stack,
            }),
            _ => return Ok(None),
        }))
    }
}
