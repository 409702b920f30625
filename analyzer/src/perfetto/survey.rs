//! The first pass: how much there is to draw, and which goroutines matter most.

use super::happening::{Class, Happening, Happenings};
use super::plan::{Limits, Plan};
use crate::Nanos;
use crate::analysis::histogram::Histogram;
use crate::analysis::top::Top;
use crate::dense::Dense;
use crate::timeline::{
    ActivityKind, Analysis, Fact, GoId, Name, Note, Order, ProcTransition, Slot, State, Transition,
    World,
};

/// The most goroutines of one function that get tracks when not all can.
const PER_FUNCTION: usize = 200;

/// A goroutine that could have a track.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub id: GoId,
    pub function: Option<Name>,
    pub is_system: bool,
    /// How many events its track would take.
    pub events: u64,
}

#[derive(Default)]
struct Life {
    events: u64,
    running: Nanos,
    /// Its longest region, wait for a P, or finished wait on a channel or lock.
    worst: Nanos,
}

/// What the first pass counted.
#[derive(Default)]
pub struct Measures {
    pub goroutines: u64,
    pub runs: u64,
    /// How many goroutines are selected, and the events of their tracks.
    pub selected: u64,
    pub selected_events: u64,
    /// The selected goroutines, up to the limit on tracks.
    pub everyone: Vec<Candidate>,
    /// The most tasks open at once.
    pub most_tasks: u64,
    pub durations: [Histogram; Class::PLURALS.len()],
    /// When the longest wait for a P began.
    pub worst_delay_at: Nanos,
}

pub struct Survey {
    limits: Limits,
    measures: Measures,
    lives: Dense<Slot, Life>,
    leaders: Dense<Name, Option<Top<Candidate>>>,
    unnamed_leaders: Option<Top<Candidate>>,
    happenings: Happenings,
    tasks: u64,
    worst_delay: Nanos,
}

impl Survey {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            measures: Measures::default(),
            lives: Dense::default(),
            leaders: Dense::default(),
            unnamed_leaders: None,
            happenings: Happenings::default(),
            tasks: 0,
            worst_delay: Nanos::ZERO,
        }
    }

    pub fn plan(self, world: &World) -> Plan {
        let leaders = self.leaders.into_entries().map(|(_, top)| top).chain([self.unnamed_leaders]);
        let leaders = leaders.flatten().map(Top::into_sorted).collect();
        Plan::new(self.measures, leaders, self.limits, world)
    }
}

impl Measures {
    #[inline]
    fn count(&mut self, happening: &Happening) {
        self.durations[happening.class() as usize].record((happening.end - happening.start).0);
    }
}

impl Analysis for Survey {
    fn order(&self) -> Order {
        Order::Causal
    }

    #[inline]
    fn goroutine(&mut self, transition: &Transition, _: &World) {
        let (life, closed, duration) =
            (self.lives.entry(transition.g), &transition.closed, transition.duration());
        life.events += 1;
        match closed.state {
            State::Running => {
                life.running += duration;
                self.measures.runs += 1;
            }
            State::Runnable => {
                life.worst = life.worst.max(duration);
                if duration > self.worst_delay {
                    (self.worst_delay, self.measures.worst_delay_at) = (duration, closed.start);
                }
            }
            State::Waiting if closed.reason.is_sync() && !transition.is_unfinished() => {
                life.worst = life.worst.max(duration);
            }
            _ => {}
        }
        self.happenings.of_goroutine(transition, |happening| self.measures.count(&happening));
    }

    #[inline]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        self.happenings.of_proc(transition, world, |happening| self.measures.count(&happening));
    }

    #[inline]
    fn note(&mut self, note: &Note, _: &World) {
        match (note.fact, note.g) {
            (Fact::Begin(task), _) if task.kind == ActivityKind::Task => {
                self.tasks += 1;
                self.measures.most_tasks = self.measures.most_tasks.max(self.tasks);
            }
            (Fact::End { activity, .. }, _) if activity.kind == ActivityKind::Task => {
                self.tasks -= 1
            }
            (Fact::End { activity, .. }, Some(g)) => {
                let life = self.lives.entry(g);
                life.events += 1;
                life.worst = life.worst.max(note.at - activity.start);
            }
            (Fact::Log { .. }, Some(g)) => self.lives.entry(g).events += 1,
            _ => {}
        }
        self.happenings.of_note(note, |happening| self.measures.count(&happening));
    }

    fn retire(&mut self, g: Slot, world: &World) {
        let Life { events, running, worst } = self.lives.take(g);
        self.measures.goroutines += 1;
        let goroutine = world.goroutine(g);
        if world.scope.work.as_ref().is_some_and(|work| !work.contains_key(&goroutine.id)) {
            return;
        }
        let (id, function, is_system) = (goroutine.id, goroutine.function, goroutine.is_system);
        let candidate = Candidate { id, function, is_system, events };
        self.measures.selected += 1;
        self.measures.selected_events += events;
        if self.measures.selected <= self.limits.tracks {
            self.measures.everyone.push(candidate);
        }
        if self.limits == Limits::NONE {
            return;
        }
        let leaders =
            function.map_or(&mut self.unnamed_leaders, |function| self.leaders.entry(function));
        leaders
            .get_or_insert_with(|| Top::new(PER_FUNCTION))
            .offer((running + worst).0, || candidate);
    }
}
