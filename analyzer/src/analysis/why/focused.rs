//! Explains all the time of chosen work: a goroutine, or each task, region or request.

use super::Focus;
use super::http::{Edge, Http};
use crate::Nanos;
use crate::analysis::blame::{
    Account, Blame, Case, Charge, Class, Doing, Ledger, Part, Parts, Site, Spot, Worst, magnitude,
};
use crate::analysis::histogram::Histogram;
use crate::analysis::select::TaskChoice;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, Goroutine, Note, ProcTransition, Reason, Slot,
    Span, StackId, State, TaskId, Transition, World,
};

/// Past this many parts, an instance no longer tells its culprits' stacks apart.
const MOST_PARTS: usize = 256;

/// The goroutine that ended a span, if one did, and its stack.
type Waker = (Option<Slot>, Option<StackId>);

/// A task, region or request under way on a goroutine.
#[derive(Default)]
struct Instance {
    /// How many of the same name it is inside; zero if none is under way.
    depth: u32,
    start: Nanos,
    task: Option<TaskId>,
    stack: Option<StackId>,
    parts: Vec<(Site, Part)>,
}

impl Instance {
    #[inline]
    fn add(&mut self, site: Site, mut new: Part) {
        if self.parts.len() >= MOST_PARTS {
            new.charge.spot = Spot::Unknown;
        }
        match self
            .parts
            .iter_mut()
            .find(|(known, part)| part.charge == new.charge && *known == site)
        {
            Some((_, part)) => part.amount += new.amount,
            None => self.parts.push((site, new)),
        }
    }
}

pub struct Focused<'a> {
    focus: &'a Focus,
    slower_than: Option<Nanos>,
    blame: Blame,
    http: Http,
    instances: Dense<Slot, Instance>,
    ledger: Ledger,
    worst: Worst,
    lengths: Histogram,
    /// How many instances the ledger has of each magnitude.
    counts: [u64; 256],
}

/// The time of the slow instances.
pub struct Explained {
    pub accounts: Vec<(Site, Account)>,
    pub worst: Worst,
    pub lengths: Histogram,
    pub slow: u64,
}

impl<'a> Focused<'a> {
    pub fn new(focus: &'a Focus, slower_than: Option<Nanos>) -> Self {
        let (http, instances, ledger, worst, lengths) = Default::default();
        Self {
            focus,
            slower_than,
            blame: Blame::on_request(),
            http,
            instances,
            ledger,
            worst,
            lengths,
            counts: [0; 256],
        }
    }

    fn is_chosen(&self, activity: &Activity, world: &World) -> bool {
        let is_named = |name: &str| {
            !activity.cut && activity.name.is_some_and(|own| **world.symbols.name(own) == *name)
        };
        match (self.focus, activity.kind) {
            (Focus::Task(TaskChoice::Id(id)), ActivityKind::Task) => activity.task == Some(*id),
            (Focus::Task(TaskChoice::Name(name)), ActivityKind::Task) => is_named(name),
            (Focus::Region(name), ActivityKind::Region) => is_named(name),
            _ => false,
        }
    }

    fn begin(&mut self, g: Slot, start: Nanos, task: Option<TaskId>, stack: Option<StackId>) {
        let instance = self.instances.entry(g);
        instance.parts.clear();
        (instance.depth, instance.start, instance.task, instance.stack) = (1, start, task, stack);
    }

    /// Explains the part of a span that lies in the instance on `g`. `ending` closes it, if anything has.
    fn add(&mut self, g: Slot, span: &Span, end: Nanos, ending: Option<Waker>, world: &World) {
        let instance = &mut self.instances[g];
        let (start, goroutine) = (span.start.max(instance.start), world.goroutine(g));
        if start >= end {
            return;
        }
        let site = self.blame.site(g, span, world);
        let own = instance.stack.or(goroutine.stack);
        let whole = |doing, who: &Goroutine, stack| {
            Part::whole(Charge { doing, spot: Spot::of(stack, who) }, Some(who.id), start, end)
        };
        if ending.is_none() && span.state != State::Running {
            instance.add(site, whole(Doing::Blocked, goroutine, goroutine.stack));
        } else if !self.blame.passes_over(end - start) {
            self.blame
                .explain(g, own, start, end, world)
                .0
                .iter()
                .for_each(|&part| instance.add(site, part));
        } else if let Some((Some(waker), stack)) = ending {
            instance.add(site, whole(Doing::Running, world.goroutine(waker), stack));
        } else if span.state == State::Syscall {
            instance.add(site, whole(Doing::Syscall, goroutine, span.stack));
        } else {
            instance.add(site, whole(Doing::Running, goroutine, own));
        }
    }

    /// Moves the instance on `g`, whose spans have all been added, into the ledger.
    fn end(&mut self, g: Slot, end: Nanos, world: &World) {
        let instance = &mut self.instances[g];
        instance.depth = 0;
        let (start, length) = (instance.start, end - instance.start);
        if world.share(g, start, end).is_none() {
            return;
        }
        self.lengths.record(length.0);
        if self.slower_than.is_some_and(|least| length <= least) {
            return;
        }
        let magnitude = magnitude(length);
        self.counts[usize::from(magnitude)] += 1;
        for &(site, part) in &instance.parts {
            self.ledger.add(Site { magnitude, ..site }, 0, part.amount, &[part]);
        }
        // Of one goroutine's spans, only those in which it got nowhere are stalls.
        let is_span = matches!(self.focus, Focus::Goroutine(_));
        if self.worst.admits(length)
            && let Some(&(site, _)) = instance.parts.iter().max_by_key(|(_, part)| part.amount)
            && !(is_span && site.state == State::Running)
        {
            let mut parts = Parts::default();
            instance.parts.iter().for_each(|&(_, part)| parts.add(part));
            self.worst.offer(Case {
                goroutine: world.goroutine(g).id,
                start,
                end,
                site,
                parts: parts.0,
            });
        }
    }

    fn end_activity(&mut self, g: Slot, activity: &Activity, end: Nanos, world: &World) {
        let task = activity.task.filter(|_| activity.kind == ActivityKind::Task);
        let instance = self.instances.entry(g);
        if instance.depth > 1 {
            instance.depth -= 1;
        } else if instance.depth == 1 && instance.task == task {
            self.add(g, &world.goroutine(g).span, end, None, world);
            self.end(g, end, world);
        } else {
            // A task that was handed on: its time is that of the wake chain that led here.
            let other = std::mem::take(instance);
            self.begin(g, activity.start, task, None);
            let goroutine = world.goroutine(g);
            let site = Site {
                class: Class::Request,
                state: State::Unknown,
                reason: Reason::NONE,
                stack: None,
                function: goroutine.function,
                magnitude: 0,
            };
            let parts = self.blame.explain(g, goroutine.stack, activity.start, end, world);
            parts.0.iter().for_each(|&part| self.instances[g].add(site, part));
            self.end(g, end, world);
            self.instances[g] = other;
        }
    }

    /// The slow instances are those of twice the median or more; if there are none, all.
    pub fn finish(self) -> Explained {
        let is_relative = self.slower_than.is_none() && !matches!(self.focus, Focus::Goroutine(_));
        let from = |least: u8| self.counts[usize::from(least)..].iter().sum::<u64>();
        let median = self.lengths.quantile(0.5).filter(|_| is_relative);
        let twice = median.map(|median| magnitude(Nanos(median)).saturating_add(4));
        let least = twice.filter(|&least| from(least) > 0).unwrap_or(0);
        let slow = from(least);
        let mut accounts = self.ledger.close();
        accounts.retain(|(site, _)| site.magnitude >= least);
        let mut worst = self.worst;
        worst.0.retain(|case| magnitude(case.length()) >= least);
        Explained { accounts, worst, lengths: self.lengths, slow }
    }
}

impl Analysis for Focused<'_> {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, ref closed, .. } = *transition;
        let (span, waker) = (
            || Span { thread: None, waker: None, ..*closed },
            (transition.by, transition.opened.stack),
        );
        self.blame.goroutine(transition, world);
        if matches!(transition.cause, Cause::Create | Cause::Status) {
            self.instances.entry(g).depth = 0;
        } else if matches!(*self.focus, Focus::Goroutine(id) if id == world.goroutine(g).id) {
            self.begin(g, closed.start, None, None);
            self.add(g, &span(), at, Some(waker), world);
            self.end(g, at, world);
        } else if self.instances.get(g).is_some_and(|instance| instance.depth > 0) {
            self.add(g, &span(), at, Some(waker), world);
        }
        if let Focus::Requests = self.focus {
            match self.http.follow(transition, world) {
                Some(Edge::Begin) => self.begin(g, at, None, None),
                Some(Edge::Cancel) => self.instances[g].depth = 0,
                Some(Edge::End(_)) => self.end(g, at, world),
                None => {}
            }
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        self.blame.proc(transition, world);
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        self.blame.note(note, world);
        match (note.fact, note.g) {
            (Fact::Begin(activity), Some(g)) if self.is_chosen(activity, world) => {
                let instance = self.instances.entry(g);
                match activity.kind {
                    ActivityKind::Region if instance.depth > 0 => instance.depth += 1,
                    ActivityKind::Region => self.begin(g, note.at, None, activity.stack),
                    _ => self.begin(g, note.at, activity.task, activity.stack),
                }
            }
            (Fact::End { activity, .. }, g) if self.is_chosen(activity, world) => {
                let owner = || {
                    world
                        .goroutines()
                        .find(|(_, goroutine)| Some(goroutine.id) == activity.goroutine)
                };
                // Of tasks that outlast the trace, only one asked for by id is worth the search.
                let is_asked = matches!(self.focus, Focus::Task(TaskChoice::Id(_)));
                if let Some(g) = g.or_else(|| Some(is_asked.then(owner)??.0)) {
                    self.end_activity(g, activity, note.at, world);
                }
            }
            _ => {}
        }
    }

    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {
        self.blame.gap(start, end, world);
    }
}
