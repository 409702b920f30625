//! Merges a generation's threads: always the earliest event whose prerequisites have happened.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;

use gmpscope_wire::table::Sample;

use super::rules::{Breach, OrderError, Rules, Step};
use super::{LocalThread, Order, Sender, Unit, roster};
use crate::decode::{
    Contents, DecodeError, EventCursor, Generation, Record, RecordCursor, Vocabulary,
};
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
        let unreadable = |error: DecodeError| damage(error.into(), start, end - start);
        let (vocabulary, order) = (Vocabulary::of(generation.version), out.order());
        let layout = generation.layout().map_err(unreadable)?;
        let mut unscanned = Vec::new();
        if out.is_opening() && order < Order::Causal {
            unscanned.extend(layout.threads.values().flat_map(|batches| &batches.events));
        }
        let (contents, statuses) =
            roster::scan(generation, unscanned, &vocabulary, || generation.read(layout));
        let Contents { threads, tables, ids, samples } = contents.map_err(unreadable)?;
        out.tables(tables);

        let mut rules = Rules::new(generation, ids, out);
        let lanes = threads.iter().map(|(&id, batches)| Lane {
            thread: rules.thread(id),
            events: EventCursor::new(&generation.input, &batches.events),
            records: RecordCursor::new(&generation.input, &batches.records),
            record: None,
            record_ticks: NEVER,
        });
        let lanes = lanes.collect();
        statuses.into_iter().for_each(|status| rules.announce(&status));
        let heads = Heads { earliest: Heads::NONE, later: BinaryHeap::new() };
        let slack = generation.clock.ticks_in(order.slack());
        let mut merge = Merge { lanes, samples: &samples, rules, vocabulary, heads, slack };
        merge.run().map_err(|(index, error)| {
            let lost = merge.lanes.iter().map(|lane| lane.events.bytes_left()).sum();
            let offset = merge.lanes.get(index).map_or(start, |lane| lane.events.offset());
            damage(error, offset.max(start), lost)
        })?;
        merge.rules.finish(merge.lanes.iter().map(|lane| lane.records.unwanted).sum());
        Ok(())
    }
}

/// One thread's events and records.
struct Lane<'a> {
    thread: Option<LocalThread>,
    events: EventCursor<'a>,
    records: RecordCursor<'a>,
    record: Option<Record>,
    /// The time of `record`, or [`NEVER`].
    record_ticks: u64,
}

const NEVER: u64 = u64::MAX;

impl Lane<'_> {
    /// The time of whatever is next in it.
    #[inline(always)]
    fn head(&self) -> u64 {
        self.events.ticks.min(self.record_ticks)
    }

    /// Applies what is next, and what follows up to the time `until`. Past `others`, the time of the
    /// earliest other lane, only what may run ahead is applied. It is early if it stops at what cannot be.
    #[inline(always)]
    fn run(
        &mut self,
        rules: &mut Rules,
        vocabulary: &Vocabulary,
        others: u64,
        until: u64,
    ) -> Result<Step, OrderError> {
        rules.turn_to(self.thread);
        loop {
            let goes_on = if self.events.kind.is_some() && self.events.ticks <= self.record_ticks {
                self.events.run(
                    vocabulary,
                    until.min(self.record_ticks),
                    #[inline(always)]
                    |ticks, kind, args| {
                        rules
                            .apply(ticks, kind, args, ticks > others)
                            .map(|step| step == Step::Applied)
                    },
                )?
            } else {
                // A record may name a goroutine that another lane has yet to create or wake.
                let waits = self.record_ticks > others
                    && self.record.is_some_and(|(_, kind, _)| kind.names_goroutine());
                !waits && self.pass_record(rules).map(|()| true)?
            };
            if !goes_on {
                return Ok(Step::Early);
            }
            if self.record_ticks == NEVER || self.head() >= until {
                return Ok(Step::Applied);
            }
        }
    }

    #[inline(never)]
    fn pass_record(&mut self, rules: &mut Rules) -> Result<(), OrderError> {
        self.record.iter().for_each(|record| rules.record(record));
        let order = rules.order();
        self.record = self.records.next(|kind, first| order.wants(kind, first))?;
        self.record_ticks = self.record.map_or(NEVER, |(ticks, ..)| ticks);
        Ok(())
    }
}

/// The time of a lane's head, and the lane's index. The index after the last stands for the samples.
type Head = (u64, usize);

/// The heads that wait their turn. Two threads mostly take turns, so the earliest is kept apart.
struct Heads {
    earliest: Head,
    later: BinaryHeap<Reverse<Head>>,
}

impl Heads {
    const NONE: Head = (NEVER, 0);

    /// Takes the earliest, and puts in one that is later.
    #[inline(always)]
    fn exchange(&mut self, head: Head) -> Head {
        let is_next = self.later.peek().is_none_or(|Reverse((ticks, _))| head.0 <= *ticks);
        let next = if is_next { head } else { self.sink(head) };
        mem::replace(&mut self.earliest, next)
    }

    #[inline(never)]
    fn sink(&mut self, head: Head) -> Head {
        self.later.peek_mut().map_or(head, |mut top| mem::replace(&mut top.0, head))
    }

    fn push(&mut self, head: Head) {
        let later =
            if head < self.earliest { mem::replace(&mut self.earliest, head) } else { head };
        self.later.extend((later.0 != NEVER).then_some(Reverse(later)));
    }

    fn pop(&mut self) -> Head {
        mem::replace(&mut self.earliest, self.later.pop().map_or(Self::NONE, |Reverse(head)| head))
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
    heads: Heads,
    /// How many ticks a lane may run ahead of the others.
    slack: u64,
}

/// A fault, and the index of the lane that it is in.
type Stop = (usize, OrderError);

impl Merge<'_> {
    fn run(&mut self) -> Result<(), Stop> {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.events.advance(0, &self.vocabulary).map_err(|error| (index, error.into()))?;
            lane.pass_record(&mut self.rules).map_err(|error| (index, error))?;
            self.heads.push((lane.head(), index));
        }
        self.heads
            .push((self.samples.first().map_or(NEVER, |sample| sample.time), self.lanes.len()));
        while self.rules.is_wanted() {
            self.run_on_time()?;
            if self.heads.earliest.0 == NEVER {
                break;
            }
            self.step_first_ready()?;
        }
        Ok(())
    }

    /// Applies events by time, until the earliest is early, a sample, or the end of a lane.
    #[inline(never)]
    fn run_on_time(&mut self) -> Result<(), Stop> {
        let Self { lanes, rules, vocabulary, heads, slack, .. } = self;
        let mut head = heads.pop();
        while let Some(lane) = lanes.get_mut(head.1).filter(|_| head.0 != NEVER) {
            let others = heads.earliest.0;
            let step = lane
                .run(rules, vocabulary, others, others.saturating_add(*slack))
                .map_err(|error| (head.1, error))?;
            head.0 = lane.head();
            if head.0 > others {
                head = heads.exchange(head);
            } else if step == Step::Early || !rules.is_wanted() {
                break;
            }
        }
        heads.push(head);
        Ok(())
    }

    /// Applies the earliest event or sample that is not early. Any may unblock those passed over.
    fn step_first_ready(&mut self) -> Result<(), Stop> {
        let mut early = Vec::new();
        let applied = loop {
            let (ticks, index) = self.heads.pop();
            if ticks == NEVER || early.len() == MAX_EARLY {
                let (_, index): Head = early[0];
                let kind = self.lanes[index].events.kind.expect("only events are early");
                return Err((index, Breach::NeverReady(kind).into()));
            }
            let Some(lane) = self.lanes.get_mut(index) else {
                let sample = self.samples.split_off_first().expect("it had a time");
                self.rules.sample(sample).map_err(|error| (index, error))?;
                break (self.samples.first().map_or(NEVER, |sample| sample.time), index);
            };
            let before = lane.events.offset();
            let step = lane
                .run(&mut self.rules, &self.vocabulary, NEVER, 0)
                .map_err(|error| (index, error))?;
            if step == Step::Applied || lane.events.offset() != before {
                break (lane.head(), index);
            }
            early.push((ticks, index));
        };
        early.into_iter().chain([applied]).for_each(|head| self.heads.push(head));
        Ok(())
    }
}
