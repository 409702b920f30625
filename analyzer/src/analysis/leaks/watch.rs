//! The fold that follows a trace's goroutines, and takes a census of those that it leaves behind.

use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};

use super::census::{Census, Kind, Member, Population, Proof, Site};
use super::history::{Finished, History, Survivor};
use super::wait::Wait;
use super::{Assume, Bundle, LeaksView, MAX_CREATORS, Options, SHORTEST_TRACE};
use crate::dense::Dense;
use crate::timeline::{
    Analysis, Cause, Fact, Name, Note, Reason, Sched, Slot, StackId, State, Transition, World,
    naming,
};
use crate::{Damage, Nanos};

/// Finds the leaks in a trace. Its memory follows the live goroutines and the functions.
#[derive(Default)]
pub struct Leaks {
    lives: Dense<Slot, Life>,
    finished: Dense<Name, Finished>,
    /// For a `go` statement's stack, that of a goroutine that ran it.
    lineage: Dense<StackId, Option<StackId>>,
    /// Those whose spans the end, or a gap, has just closed.
    left: Vec<Left>,
    /// Where the present stretch without a gap starts; `None` for the first.
    resumed: Option<Nanos>,
    /// No verdict rests on a gap, so only the longest stretch is judged.
    longest: Option<(Nanos, Census)>,
}

#[derive(Clone, Copy, Default)]
struct Life {
    longest_wait: Nanos,
    /// Zero for never.
    last_served: Nanos,
    wakes: u32,
    /// How often its creator had woken when it was created.
    round: u32,
    last_wait: Spot,
    stuck: Option<gmpscope_wire::extension::Proof>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Spot {
    stack: Option<StackId>,
    reason: Reason,
}

struct Left {
    g: Slot,
    state: State,
    spot: Spot,
    since: Nanos,
    at: Nanos,
}

/// Whether the runtime, not the program, made a goroutine wait.
#[inline(always)]
fn is_imposed(reason: Reason) -> bool {
    matches!(reason, Reason::PREEMPTED | Reason::GC_ASSIST_WAIT | Reason::UNTIL_GC_ENDS)
}

impl Analysis for Leaks {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, closed, .. } = *transition;
        match transition.cause {
            Cause::Unblock | Cause::Switch if !is_imposed(closed.reason) => {
                let life = self.lives.entry(g);
                life.wakes = life.wakes.wrapping_add(1);
                life.longest_wait = life.longest_wait.max(at - closed.start);
                life.last_wait = Spot { stack: closed.stack, reason: closed.reason };
                if transition.by.is_some() || closed.reason == Reason::NETWORK {
                    life.last_served = at;
                }
            }
            Cause::Create => self.create(g, transition.by, transition.opened.stack, world),
            Cause::Destroy => self.destroy(g, at, world),
            Cause::Status => *self.lives.entry(g) = Life::default(),
            Cause::Gap | Cause::End => {
                let spot = Spot { stack: world.goroutine(g).stack, reason: closed.reason };
                self.left.push(Left { g, state: closed.state, spot, since: closed.start, at });
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, _: &World) {
        if let Fact::Sched(Sched::Stuck { g, proof }) = note.fact {
            self.lives.entry(g).stuck = Some(proof);
        }
    }

    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {
        self.close_stretch(start, world);
        self.resumed = Some(end);
    }
}

/// What survivors share before their stacks are looked into.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    function: Option<Name>,
    creation: Option<StackId>,
    state: State,
    spot: Spot,
    stuck: Option<&'static str>,
    is_main: bool,
}

impl Leaks {
    #[inline]
    fn create(&mut self, g: Slot, by: Option<Slot>, stack: Option<StackId>, world: &World) {
        let round = by.and_then(|by| self.lives.get(by)).map_or(0, |life| life.wakes);
        *self.lives.entry(g) = Life { round, ..Life::default() };
        if let Some((stack, by)) = stack.zip(by) {
            *self.lineage.entry(stack) = world.goroutine(by).creation_stack;
        }
    }

    #[inline]
    fn destroy(&mut self, g: Slot, at: Nanos, world: &World) {
        let goroutine = world.goroutine(g);
        if let Some(function) = goroutine.function {
            let born = goroutine.created.unwrap_or_default().max(self.start(world));
            let finished = self.finished.entry(function);
            finished.lifetimes.record((at - born).0);
            finished.last_end = at - self.resumed.unwrap_or(world.start);
        }
    }

    #[inline(always)]
    fn start(&self, world: &World) -> Nanos {
        self.resumed.unwrap_or(world.start)
    }

    /// The verdicts, from this trace alone.
    pub fn finish(self, world: &World) -> LeaksView {
        let censuses = vec![self.census(world, "the trace")];
        super::judge(vec![Bundle { censuses, assume: Assume::Same }], &Options::default())
    }

    /// What the trace shows, to be [judged](super::judge) together with other inputs.
    pub fn census(mut self, world: &World, name: &str) -> Census {
        self.close_stretch(world.now, world);
        let (_, census) = self.longest.expect("the first stretch is always kept");
        Census { name: name.into(), damage: Damage::combined(&world.damage), ..census }
    }

    fn close_stretch(&mut self, end: Nanos, world: &World) {
        let span = end - self.start(world);
        if self.longest.as_ref().is_none_or(|(longest, _)| span > *longest) {
            self.longest = Some((span, self.take_census(end, world)));
        }
        self.left.clear();
        self.finished.clear();
    }

    fn take_census(&mut self, end: Nanos, world: &World) -> Census {
        let start = self.start(world);
        self.left.retain(|left| left.at >= end);
        let alive: HashSet<_> = self.left.iter().map(|left| world.goroutine(left.g).id).collect();
        // One that never showed a stack can still give itself away as the runtime's by its wait.
        let is_hidden = |left: &Left| left.spot.reason == Reason::SYSTEM_WAIT && !world.scope.all;
        self.left.retain(|left| world.shows(left.g) && !is_hidden(left));
        let (mut populations, functions, homes) = self.populations(world);

        let mut survivors = vec![Vec::new(); populations.len()];
        let mut members = Vec::with_capacity(self.left.len());
        for (left, population) in self.left.iter().zip(homes) {
            let (goroutine, life) = (world.goroutine(left.g), self.lives[left.g]);
            let is_parked = left.is_parked();
            survivors[population as usize].push(Survivor {
                born: goroutine.created.filter(|&at| at >= start).map(|at| at - start),
                occasion: goroutine.creator.map(|creator| (creator.get(), life.round)),
                creator_ended: goroutine.creator.is_some_and(|creator| !alive.contains(&creator)),
                since: if is_parked { left.since - start } else { end - start },
                wakes: life
                    .wakes
                    .max(u32::from(left.state == State::Syscall && left.since > start)),
                last_served: (life.last_served > Nanos::ZERO).then(|| life.last_served - start),
                longest_wait: life.longest_wait,
            });
            let parent = goroutine.creator.and_then(|creator| NonZeroU64::new(creator.get()));
            members.push(Member { id: goroutine.id.get(), parent, population });
        }
        members.sort_unstable_by_key(|member| member.id);

        let (span, none) = (end - start, Finished::default());
        for ((population, function), mut survivors) in
            populations.iter_mut().zip(functions).zip(survivors)
        {
            let finished = function.and_then(|name| self.finished.get(name)).unwrap_or(&none);
            population.count = survivors.len() as u64;
            population.waited = survivors.iter().map(|survivor| span - survivor.since).max();
            population.history = Some(History::new(&mut survivors, finished, span));
        }
        let waits =
            populations.iter().any(|p| p.count > 0 && !p.is_main && p.site.wait != Wait::Running);
        let is_brief = span < if waits { SHORTEST_TRACE } else { Nanos(SHORTEST_TRACE.0 / 10) };
        let ended = world.started.and_then(|started| i64::try_from(started.as_nanosecond()).ok());
        Census {
            name: String::new(),
            kind: Kind::Trace,
            taken: ended.map(|started| started.saturating_add_unsigned(end.0)),
            saved: None,
            damage: None,
            too_short: match () {
                _ if members.is_empty() && alive.is_empty() => Some("it shows no goroutine".into()),
                _ => is_brief.then(|| format!("it lasts only {span}")),
            },
            populations,
            members,
            addresses: Vec::new(),
        }
    }

    /// The populations, still empty; the function of each; and which one each survivor belongs to.
    fn populations(&self, world: &World) -> (Vec<Population>, Vec<Option<Name>>, Vec<u32>) {
        let (mut populations, mut functions) = (Vec::<Population>::new(), Vec::new());
        let mut by_shape = HashMap::<Shape, u32>::default();
        let mut by_site = HashMap::<(Site, Option<Proof>, bool), u32>::default();
        let mut homes = vec![0; self.left.len()];
        // The parked come first: one that is between two waits joins those in its last.
        for parked in [true, false] {
            let lefts =
                self.left.iter().zip(&mut homes).filter(|(left, _)| left.is_parked() == parked);
            for (left, home) in lefts {
                let (goroutine, life) = (world.goroutine(left.g), self.lives[left.g]);
                let shape = Shape {
                    function: goroutine.function,
                    creation: goroutine.creation_stack,
                    state: if parked { left.state } else { State::Running },
                    spot: if parked { left.spot } else { life.last_wait },
                    stuck: life.stuck.filter(|_| parked).map(|proof| proof.label()),
                    is_main: goroutine.id.get() == 1,
                };
                *home = *by_shape.entry(shape).or_insert_with(|| {
                    let key = |p: &Population| (p.site.clone(), p.proof, p.is_main);
                    let mut population = self.population(shape, world);
                    if !parked && !by_site.contains_key(&key(&population)) {
                        (population.site.wait, population.site.blocked_at) = (Wait::Running, None);
                        population.stack = world.symbols.stack(goroutine.stack);
                    }
                    *by_site.entry(key(&population)).or_insert_with(|| {
                        populations.push(population);
                        functions.push(shape.function);
                        populations.len() as u32 - 1
                    })
                });
            }
        }
        let moves = merge_the_partly_known(&populations);
        homes.iter_mut().for_each(|home| *home = moves[*home as usize]);
        (populations, functions, homes)
    }

    fn population(&self, shape: Shape, world: &World) -> Population {
        let symbols = &world.symbols;
        let reason = symbols.reason(shape.spot.reason);
        let words = if shape.state == State::Syscall { Some("syscall") } else { reason.as_deref() };
        let stacks = std::iter::successors(shape.creation, |&stack| *self.lineage.get(stack)?);
        let statement = |stack| {
            // Look through what only starts goroutines for its caller, such as `WaitGroup.Go`.
            let mut frames = symbols.frames(Some(stack));
            let starts = |name: &str| {
                naming::is_runtime(name) || name.starts_with("iter.") || name.ends_with("Group).Go")
            };
            frames.clone().find(|frame| !starts(&frame.function)).or(frames.next()).cloned()
        };
        let mut creators: Vec<_> = stacks.take(MAX_CREATORS).filter_map(statement).collect();
        creators.dedup();
        // An iterator that has shown no stack yet is better known by what made it.
        let function = symbols.text(shape.function).map(|function| {
            match symbols.frames(shape.creation).next() {
                Some(maker) if &*function == "runtime.corostart" => maker.function.clone(),
                _ => function,
            }
        });
        let mut population =
            Population::new(function, words, symbols.stack(shape.spot.stack), creators);
        population.is_main = shape.is_main;
        population.proof = population.proof.or(shape.stuck.map(Proof::Stuck));
        population
    }
}

impl Left {
    fn is_parked(&self) -> bool {
        self.state == State::Syscall
            || self.state == State::Waiting && !is_imposed(self.spot.reason)
    }
}

/// For each population, the one that it is part of. A trace does not show who created what was there
/// before it, nor where a young coroutine waits: those join the only population that they could be in.
fn merge_the_partly_known(populations: &[Population]) -> Vec<u32> {
    let without_origin = |population: &Population| {
        let site = Site { created_at: None, ..population.site.clone() };
        (site, population.proof, population.is_main)
    };
    let without_stack = |population: &Population| {
        let site = Site { function: None, blocked_at: None, ..population.site.clone() };
        (site, population.proof, population.is_main)
    };
    let mut wholes = HashMap::default();
    for (index, population) in populations.iter().enumerate() {
        if population.site.created_at.is_some() && population.site.blocked_at.is_some() {
            for key in [without_origin(population), without_stack(population)] {
                wholes.entry(key).and_modify(|only| *only = None).or_insert(Some(index));
            }
        }
    }
    let homes = populations.iter().enumerate().map(|(index, population)| {
        let whole = match &population.site {
            Site { created_at: None, .. } => wholes.get(&without_origin(population)),
            Site { blocked_at: None, wait: Wait::Coroutine, .. } => {
                wholes.get(&without_stack(population))
            }
            _ => None,
        };
        whole.copied().flatten().unwrap_or(index) as u32
    });
    homes.collect()
}
