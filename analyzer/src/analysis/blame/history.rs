//! The recent long spans of every goroutine, linked backwards, and the walk along their wake chains.

use std::collections::VecDeque;

use super::charge::{Charge, Doing, Part, Parts, Spot, scaled};
use super::holders::Holders;
use crate::Nanos;
use crate::timeline::{GoId, Goroutine, StackId, World};

/// How many entries are remembered. Time before the oldest counts as the goroutine's own work.
const ENTRIES: u64 = 1 << 16;
const MOST_PAUSES: usize = 256;
/// How many parts of an explanation are kept for those who wait behind it.
const PARTS_KEPT: usize = 4;

/// The newest entry of a chain; the default is an empty chain.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Link(u64);

/// A goroutine at a moment: its chain until then, and where it is.
#[derive(Clone, Copy)]
pub struct Actor {
    pub past: Link,
    pub who: Option<GoId>,
    pub spot: Spot,
}

impl Actor {
    #[inline]
    pub fn new(past: Link, goroutine: &Goroutine, stack: Option<StackId>) -> Self {
        Self { past, who: Some(goroutine.id), spot: Spot::of(stack, goroutine) }
    }
}

/// What a goroutine did in a span.
#[derive(Clone, Copy)]
pub enum Step {
    /// Something that needs no further explanation.
    Own(Doing),
    /// It waited for a P.
    Runnable,
    /// It waited for the goroutine with this past, which the entry names in place of its own.
    Woken(Link),
    /// One part of a wait that was explained, so that a convoy is never walked twice.
    Explained(Doing, Nanos),
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub start: Nanos,
    pub end: Nanos,
    pub step: Step,
    /// Who and where; its `past` is the entry before, which ends no later.
    pub actor: Actor,
}

pub struct History {
    ring: Vec<Entry>,
    written: u64,
    /// Stops of the world and silences, oldest first. They take the blame from whatever they overlap.
    pauses: VecDeque<Part>,
    most_steps: u32,
    steps_left: u32,
    pub holders: Holders,
}

impl History {
    pub fn new(holders: Holders, most_steps: u32) -> Self {
        let (ring, pauses) = Default::default();
        Self { ring, written: 0, pauses, most_steps, steps_left: 0, holders }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> Link {
        match self.ring.get_mut((self.written % ENTRIES) as usize) {
            Some(oldest) => *oldest = entry,
            None => self.ring.push(entry),
        }
        self.written += 1;
        Link(self.written)
    }

    #[inline]
    fn get(&self, link: Link) -> Option<Entry> {
        let index = link.0.checked_sub(1).filter(|index| self.written - index <= ENTRIES)?;
        Some(self.ring[(index % ENTRIES) as usize])
    }

    pub fn pause(&mut self, pause: Part) {
        if self.pauses.len() == MOST_PAUSES {
            self.pauses.pop_front();
        }
        self.pauses.push_back(pause);
    }

    /// Continues the chain `past` with the largest parts of an explanation.
    pub fn keep(&mut self, mut past: Link, parts: &mut Parts) -> Link {
        let parts = &mut parts.0;
        if parts.len() > PARTS_KEPT {
            parts.sort_unstable_by_key(|part| std::cmp::Reverse(part.amount));
            let dropped: Nanos = parts.drain(PARTS_KEPT..).map(|part| part.amount).sum();
            let kept = parts.iter().map(|part| part.amount).sum();
            parts.iter_mut().for_each(|part| part.amount += scaled(dropped, part.amount, kept));
        }
        parts.sort_unstable_by_key(|part| part.end);
        for &Part { charge: Charge { doing, spot }, who, start, end, amount } in &*parts {
            let step = Step::Explained(doing, amount);
            past = self.push(Entry { start, end, step, actor: Actor { past, who, spot } });
        }
        past
    }

    /// Replaces `parts` with what `actor` was doing or waiting for from `start` to `end`.
    pub fn explain(
        &mut self,
        actor: Actor,
        start: Nanos,
        end: Nanos,
        world: &World,
        parts: &mut Parts,
    ) {
        parts.0.clear();
        let mut until = end;
        for index in (0..self.pauses.len()).rev() {
            let pause = self.pauses[index];
            let (from, to) = (pause.start.max(start), pause.end.min(until));
            if to <= start {
                break;
            } else if from < to {
                self.steps_left = self.most_steps;
                self.walk(actor, to, until, world, parts);
                parts.add(Part::whole(pause.charge, pause.who, from, to));
                until = from;
            }
        }
        self.steps_left = self.most_steps;
        self.walk(actor, start, until, world, parts);
        parts.scale_to(end - start);
    }

    /// Out of steps, it leaves the earlier time unexplained, and the later stands for it.
    fn walk(&mut self, actor: Actor, start: Nanos, end: Nanos, world: &World, parts: &mut Parts) {
        let working = Charge { doing: Doing::Running, spot: actor.spot };
        let (mut link, mut unexplained) = (actor.past, end);
        while let Some(entry) = self.get(link).filter(|entry| entry.end > start) {
            link = entry.actor.past;
            let (from, to) = (entry.start.max(start), entry.end.min(end));
            if self.steps_left == 0 && !parts.0.is_empty() {
                return;
            }
            self.steps_left = self.steps_left.saturating_sub(1);
            if from >= to {
                continue;
            }
            parts.add(Part::whole(working, actor.who, to, unexplained));
            unexplained = unexplained.min(from);
            let Actor { who, spot, .. } = entry.actor;
            let own = |doing| Part::whole(Charge { doing, spot }, who, from, to);
            match entry.step {
                Step::Own(doing) => parts.add(own(doing)),
                Step::Runnable if self.holders.blame(from, to, world, parts) => {}
                Step::Woken(past) if self.steps_left > 0 => {
                    self.walk(Actor { past, who, spot }, from, to, world, parts);
                }
                Step::Runnable | Step::Woken(_) => parts.add(own(Doing::Blocked)),
                Step::Explained(Doing::StoppingTheWorld | Doing::Silence, _) => {}
                Step::Explained(doing, amount) => {
                    let amount = scaled(amount, to - from, entry.end - entry.start);
                    parts.add(Part { amount, ..own(doing) });
                }
            }
        }
        parts.add(Part::whole(working, actor.who, start, unexplained));
    }
}
