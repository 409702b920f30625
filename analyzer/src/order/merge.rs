//! Merges a generation's threads: always the earliest event whose prerequisites have happened.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;

use gmpscope_wire::table::Sample;

use super::rules::{OrderError, Rules, Step};
use super::{LocalThread, Sender, Unit, roster};
use crate::decode::{Contents, EventCursor, Generation, Record, RecordCursor, Vocabulary};
use crate::{Damage, Nanos};

/// A generation of a trace from Go 1.22 on.
pub struct GenerationUnit(pub Generation);

impl Unit for GenerationUnit {
    fn start(&self) -> Nanos {
        self.0.start
    }

    fn follows_gap(&self) -> bool {
        self.0.follows_gap
    }

    fn bytes(&self) -> Range<u64> {
        self.0.bytes.clone()
    }

    fn order(&self, out: &mut Sender) -> Result<(), Damage> {
        let generation = &self.0;
        let damage = |error: OrderError, offset, bytes_lost| Damage {
            reason: format!("generation {}: {error}", generation.number),
            offset,
            bytes_lost,
        };
        let Range { start, end } = generation.bytes;
        let Contents { threads, tables, ids, samples } =
            generation.contents().map_err(|error| damage(error.into(), start, end - start))?;
        out.tables(tables);

        let vocabulary = Vocabulary::of(generation.version);
        let opening = out.is_opening();
        let mut rules = Rules::new(generation, ids, out);
        let lanes = threads.iter().map(|(&id, batches)| Lane {
            thread: rules.thread(id),
            events: EventCursor::new(&generation.input, &batches.events),
            records: RecordCursor::new(&generation.input, &batches.records),
            record: None,
        });
        let lanes = lanes.collect();
        if opening {
            let batches: Vec<_> =
                threads.values().flat_map(|batches| &batches.events).copied().collect();
            for status in roster::scan(generation, &batches, &vocabulary) {
                rules.announce(&status);
            }
        }
        let mut merge = Merge { lanes, samples: &samples, rules, vocabulary, current: 0 };
        merge.run().map_err(|error| {
            let lost = merge.lanes.iter().map(|lane| lane.events.bytes_left()).sum();
            let offset = merge.lanes.get(merge.current).map_or(start, |lane| lane.events.offset());
            damage(error, offset.max(start), lost)
        })
    }
}

/// One thread's events and records.
struct Lane<'a> {
    thread: Option<LocalThread>,
    events: EventCursor<'a>,
    records: RecordCursor<'a>,
    record: Option<Record>,
}

impl Lane<'_> {
    /// The time of whatever is next in it.
    #[inline(always)]
    fn head(&self) -> Option<u64> {
        match self.record {
            Some((ticks, ..)) => Some(ticks.min(self.events.ticks)),
            None => self.events.kind.map(|_| self.events.ticks),
        }
    }

    /// Applies what is next, unless it is early.
    #[inline(always)]
    fn step(&mut self, rules: &mut Rules, vocabulary: &Vocabulary) -> Result<Step, OrderError> {
        match (self.events.kind, &self.record) {
            (Some(kind), record) if record.is_none_or(|(ticks, ..)| self.events.ticks <= ticks) => {
                let mut args = self.events.args();
                if rules.apply(self.thread, self.events.ticks, kind, &mut args)? == Step::Early {
                    return Ok(Step::Early);
                }
                self.events.advance(args.end(), vocabulary)?;
            }
            (_, record) => {
                record.iter().for_each(|record| rules.record(self.thread, record));
                self.record = self.records.next()?;
            }
        }
        Ok(Step::Applied)
    }
}

/// The most threads whose next event may be early at once. Real traces have a few at worst, and
/// retrying more after every event would take quadratic time.
const MAX_EARLY: usize = 1024;

struct Merge<'a> {
    lanes: Vec<Lane<'a>>,
    samples: &'a [Sample],
    rules: Rules<'a>,
    vocabulary: Vocabulary,
    /// The lane last stepped, which a fault is reported in.
    current: usize,
}

impl Merge<'_> {
    fn run(&mut self) -> Result<(), OrderError> {
        let mut heads = BinaryHeap::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            self.current = index;
            lane.events.advance(0, &self.vocabulary)?;
            lane.record = lane.records.next()?;
            heads.extend(lane.head().map(|ticks| Reverse((ticks, index))));
        }
        // Lanes whose next event was tried and is early; any other event may unblock them.
        let mut early = Vec::new();
        let mut next = heads.pop();
        while let Some(Reverse((ticks, index))) = next {
            self.sample_until(ticks)?;
            self.current = index;
            let lane = &mut self.lanes[index];
            if lane.step(&mut self.rules, &self.vocabulary)? == Step::Early {
                early.push(Reverse((ticks, index)));
                next = heads.pop().filter(|_| early.len() < MAX_EARLY);
                continue;
            }
            if !early.is_empty() {
                heads.extend(early.drain(..));
            }
            next = match lane.head() {
                _ if !self.rules.is_wanted() => return Ok(()),
                None => heads.pop(),
                Some(ticks) => Some(match heads.peek_mut() {
                    Some(mut other) if other.0.0 < ticks => {
                        mem::replace(&mut *other, Reverse((ticks, index)))
                    }
                    _ => Reverse((ticks, index)),
                }),
            };
        }
        if let Some(&Reverse((_, index))) = early.first() {
            self.current = index;
            let kind = self.lanes[index].events.kind.expect("only events are early");
            return Err(OrderError::NeverReady(kind));
        }
        self.sample_until(u64::MAX)
    }

    #[inline(always)]
    fn sample_until(&mut self, ticks: u64) -> Result<(), OrderError> {
        while let Some((sample, rest)) =
            self.samples.split_first().filter(|(sample, _)| sample.time < ticks)
        {
            self.samples = rest;
            self.rules.sample(sample)?;
        }
        Ok(())
    }
}
