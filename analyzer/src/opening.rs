//! Finds the trace in an input, picks a unit for each piece of it, and words what is lost.

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;

use gmpscope_wire::Version;

use crate::decode::legacy::LegacyIndex;
use crate::decode::{self, Breakage, Index, Stray};
use crate::diagnosis::{self, Cause};
use crate::limits::{FAULTS, HEADER_SEARCH};
use crate::order::{LegacyUnit, Plan, SalvageUnit, WholeUnit};
use crate::source::{excerpt, find_trace_header};
use crate::{Damage, Error, Input, Trace};

const HEADER: u64 = Version::HEADER_LEN as u64;
const OLDEST: Version = Version(11);

/// A trace being opened.
struct Opening {
    trace: Trace,
    input: Input,
    has_strays: bool,
    is_end_reported: bool,
}

pub fn open(input: Input, part: Option<NonZeroUsize>) -> Result<Trace, Error> {
    let mut buffer = Vec::new();
    let mut head = input.read_range(0..64 << 10, &mut buffer)?;
    if find_trace_header(head).is_none() {
        head = input.read_range(0..HEADER_SEARCH, &mut buffer)?;
    }
    let first = find_trace_header(head).filter(|&at| at == 0 || !diagnosis::is_tar(head));
    let first = first.ok_or_else(|| Error::NotATrace(diagnosis::identify(head)))?;
    let (preamble, rest) = head.split_at(first);
    let first = first as u64;

    // Other traces in the file are looked for only if this one has bytes that make no sense.
    let mut opening = match part {
        None => Some(Opening::read(&input, first..input.len())?),
        Some(_) => None,
    };
    let is_sound = opening
        .as_ref()
        .is_some_and(|opening| !opening.has_strays && opening.trace.damage.is_empty());
    if !is_sound && diagnosis::passed_through_terminal(rest) {
        let restored = input.without_carriage_returns()?;
        // Twice through a terminal is possible; more is not worth a copy each.
        if !rest.windows(4).any(|bytes| bytes == b"\r\r\r\n") {
            let mut trace = open(restored, part)?;
            trace
                .warnings
                .push("the trace passed through a terminal, whose changes were undone".into());
            return Ok(trace);
        }
    }
    if opening.as_ref().is_none_or(|opening| opening.has_strays) {
        let starts = decode::trace_starts(&input, first)?;
        let index = part.map_or(0, |part| part.get() - 1);
        let start = *starts.get(index).ok_or(Error::NoSuchPart(starts.len()))?;
        let end = starts.get(index + 1).copied().unwrap_or(input.len());
        opening = opening.filter(|_| starts.len() == 1);
        if opening.is_none() {
            let chosen = opening.insert(Opening::read(&input, start..end)?);
            if part.is_none() {
                chosen.report(&Cause::Concatenated(starts.len(), end), "", end, input.len() - end);
            }
        }
    }
    let mut opening = opening.expect("one of the two ways was taken");
    // What `curl -i` saves is as good as the trace alone.
    if part.is_none() && !preamble.is_empty() && !preamble.starts_with(b"HTTP/") {
        opening.report(&Cause::Preamble(excerpt(preamble)), "", 0, first);
    }
    let Opening { trace, .. } = opening;
    match Damage::combined(&trace.damage) {
        Some(damage) if trace.units.is_empty() => Err(Error::NoEvents(damage, trace.advice[0])),
        _ => Ok(trace),
    }
}

impl Opening {
    /// Reads the trace whose header starts `bytes`.
    fn read(input: &Input, bytes: Range<u64>) -> Result<Self, Error> {
        let version =
            Version::from_header(input.read_at(bytes.start, &mut [0; Version::HEADER_LEN])?);
        let version =
            version.ok_or_else(|| io::Error::other("the file changed while it was read"))?;
        let trace = Trace::of_units(version, input.len(), Vec::new());
        let mut opening =
            Self { trace, input: input.clone(), has_strays: false, is_end_reported: false };
        let body = bytes.start + HEADER..bytes.end;
        match version {
            _ if version < OLDEST => return Err(Error::Unsupported(version)),
            _ if body.is_empty() => opening.report(&Cause::HeaderOnly, "", body.start, 0),
            _ if version < Version::GO_1_22 => opening.read_legacy(body.clone())?,
            _ => opening.read_generations(body.clone())?,
        }
        let is_unexplained = opening.trace.units.is_empty() && opening.trace.damage.is_empty();
        if is_unexplained
            || (input.cut().is_some() && bytes.end == input.len() && !opening.is_end_reported)
        {
            opening.report(&Cause::CutShort, "", bytes.end, 0);
        }
        if version > Version::NEWEST {
            opening.trace.warnings.push(format!("{}: it is read as that", Cause::Newer(version)));
        }
        Ok(opening)
    }

    fn read_generations(&mut self, bytes: Range<u64>) -> io::Result<()> {
        let index = Index::read(&self.input, self.trace.version, bytes)?;
        (self.trace.started, self.has_strays) = (index.started, index.has_strays);
        for (cause, bytes) in index.faults {
            self.report(&cause, "", bytes.start, bytes.end - bytes.start);
        }
        let mut is_dropped = false;
        for (mut generation, breakage) in index.generations {
            self.trace.ours |= generation.extended;
            generation.follows_gap |= std::mem::take(&mut is_dropped);
            let Some(Breakage { cause, offset, guessed_frequency }) = breakage else {
                self.trace.units.push(Box::new(WholeUnit::new(generation)));
                continue;
            };
            let start = generation.start;
            let unit = SalvageUnit::new(generation)?;
            let detail = match unit.salvaged() {
                Plan { events: 0, .. } if self.trace.units.is_empty() => String::new(),
                Plan { events: 0, .. } => format!("; the events from {start} on are lost"),
                plan => format!(
                    "; from {start} to {}, {}",
                    plan.end,
                    kept(plan, unit.has_names, guessed_frequency)
                ),
            };
            self.report(&cause, &detail, offset, unit.bytes_lost());
            is_dropped = unit.salvaged().events == 0;
            if !is_dropped {
                self.trace.units.push(Box::new(unit));
            }
        }
        Ok(())
    }

    fn read_legacy(&mut self, bytes: Range<u64>) -> io::Result<()> {
        let index = LegacyIndex::read(&self.input, bytes.clone())?;
        self.has_strays = !index.strays.is_empty();
        for Stray { bytes, text, .. } in index.strays.iter().filter(|stray| !stray.is_blank()) {
            self.report(
                &text.clone().map_or(Cause::Corrupt, Cause::LogLine),
                "",
                bytes.start,
                bytes.end - bytes.start,
            );
        }
        let guessed_frequency = index.frequency.is_none().then_some(LegacyUnit::USUAL_FREQUENCY);
        let has_names = index.ids.stacks.get(1).is_some();
        let is_whole = index.frequency.is_some() && !index.lacks_stacks;
        // A line feed after the last stack reads as the start of an event.
        let cut = index.cut.clone().filter(|cut| !is_whole || cut.end - cut.start > 2);
        // A killed program has written whole batches only, and Go fills them to the brim.
        let last = index.procs.values().flatten().max_by_key(|batch| batch.bytes.start);
        let is_brimful = last.is_some_and(|batch| batch.bytes.end - batch.bytes.start > 63 << 10);
        let cause = if cut.is_none() && is_brimful { Cause::Killed } else { Cause::CutShort };
        let has_events = index.origin.is_some();
        let unit = LegacyUnit::new(self.input.clone(), self.trace.version, bytes.clone(), index)?;
        let (offset, torn) =
            cut.as_ref().map_or((bytes.end, 0), |cut| (cut.start, cut.end - cut.start));
        let has_events = unit.salvaged().map_or(has_events, |plan| plan.events > 0);
        match unit.salvaged() {
            _ if !has_events => self.report(&cause, "", bytes.start, bytes.end - bytes.start),
            Some(plan) if !is_whole => {
                let detail = format!("; {}", kept(plan, has_names, guessed_frequency));
                self.report(&cause, &detail, offset, torn + plan.bytes_lost);
            }
            Some(plan) => self
                .trace
                .damage
                .iter_mut()
                .take(1)
                .for_each(|damage| damage.bytes_lost += plan.bytes_lost),
            None if is_whole && cut.is_none() => {}
            None => self.report(
                &cause,
                "; every event is there, but stacks and names are missing",
                offset,
                torn,
            ),
        }
        if has_events {
            self.trace.units.push(Box::new(unit));
        }
        Ok(())
    }

    fn report(&mut self, cause: &Cause, detail: &str, offset: u64, bytes_lost: u64) {
        let is_end = matches!(
            cause,
            Cause::Killed | Cause::CutShort | Cause::NeverStopped | Cause::HeaderOnly
        );
        self.is_end_reported |= is_end;
        let broke_off = self.input.cut().filter(|_| is_end).map(|why| Cause::BrokeOff(why.into()));
        let cause = broke_off.as_ref().unwrap_or(cause);
        let Trace { damage, advice, .. } = &mut self.trace;
        if !advice.contains(&cause.advice()) {
            advice.push(cause.advice());
        }
        match damage.get_mut(FAULTS) {
            Some(rest) => {
                (rest.reason, rest.bytes_lost) =
                    ("further faults".into(), rest.bytes_lost + bytes_lost)
            }
            None => damage.push(Damage { reason: format!("{cause}{detail}"), offset, bytes_lost }),
        }
    }
}

/// What a salvaged piece offers.
fn kept(plan: &Plan, has_names: bool, guessed_frequency: Option<u64>) -> String {
    let mut text = format!("{} events are kept", plan.events);
    text += if has_names { "" } else { " without names or stacks" };
    text += if plan.has_gaps() { ", with gaps where others are missing" } else { "" };
    if let Some(frequency) = guessed_frequency {
        text += &format!(
            "; the clock rate is gone, so times rest on a guess of {frequency} ticks a second"
        );
    }
    text
}
