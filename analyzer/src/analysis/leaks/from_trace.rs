//! Takes the census of the goroutines that a trace, or a stretch of one, leaves behind.

use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};
use gmpscope_wire::extension::ObjectKind;

use super::census::{Census, Kind, Member, Population, Proof, Site};
use super::history::{Finished, History, Survivor};
use super::wait::Wait;
use super::watch::{Leaks, Spot, is_imposed};
use super::{MAX_CREATORS, SHORTEST_TRACE};
use crate::Nanos;
use crate::timeline::{Name, Reason, Slot, Span, StackId, State, World, naming};

/// A goroutine that is left, and its last span.
struct Left {
    g: Slot,
    state: State,
    spot: Spot,
    since: Nanos,
}

/// What survivors share before their stacks are looked into.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    function: Option<Name>,
    creation: Option<StackId>,
    state: State,
    spot: Spot,
    object: Option<ObjectKind>,
    stuck: Option<&'static str>,
    is_main: bool,
}

impl Leaks {
    pub(super) fn take_census(
        &self,
        lost: Option<(Slot, Span)>,
        end: Nanos,
        world: &World,
    ) -> Census {
        let start = self.start(world);
        let spans = world.goroutines().map(|(g, goroutine)| (g, goroutine.span)).chain(lost);
        let left = spans.map(|(g, Span { state, reason, start, .. })| Left {
            g,
            state,
            spot: Spot { stack: world.goroutine(g).stack, reason },
            since: start,
        });
        let mut left: Vec<_> = left.collect();
        let shows_none = left.is_empty();
        // Creators are usually far fewer than those that they leave behind.
        let goroutines = || left.iter().map(|left| world.goroutine(left.g));
        let mut gone: HashSet<_> = goroutines().filter_map(|goroutine| goroutine.creator).collect();
        if !gone.is_empty() {
            goroutines().for_each(|goroutine| _ = gone.remove(&goroutine.id));
        }
        // One that never showed a stack can still give itself away as the runtime's by its wait.
        let is_hidden = |left: &Left| left.spot.reason == Reason::SYSTEM_WAIT && !world.scope.all;
        left.retain(|left| world.shows(left.g) && !is_hidden(left));
        let (mut populations, functions, homes) = self.populations(&left, world);

        homes.iter().for_each(|&home| populations[home as usize].count += 1);
        let mut survivors: Vec<_> =
            populations.iter().map(|p| Vec::with_capacity(p.count as usize)).collect();
        let mut members = Vec::with_capacity(if self.is_alone { 0 } else { left.len() });
        for (left, population) in left.iter().zip(homes) {
            let (goroutine, life) = (world.goroutine(left.g), self.life(left.g));
            let is_parked = left.is_parked();
            survivors[population as usize].push(Survivor {
                born: goroutine.created.filter(|&at| at >= start).map(|at| at - start),
                occasion: goroutine.creator.map(|creator| (creator, life.round)),
                creator_ended: goroutine.creator.is_some_and(|creator| gone.contains(&creator)),
                since: if is_parked { left.since - start } else { end - start },
                wakes: life
                    .wakes
                    .max(u32::from(left.state == State::Syscall && left.since > start)),
                last_served: (life.last_served > Nanos::ZERO).then(|| life.last_served - start),
                longest_wait: life.longest_wait,
            });
            if !self.is_alone {
                let parent = goroutine.creator.and_then(|creator| NonZeroU64::new(creator.get()));
                members.push(Member { id: goroutine.id.get(), parent, population });
            }
        }
        members.sort_unstable_by_key(|member| member.id);

        let (span, none) = (end - start, Finished::default());
        for ((population, function), mut survivors) in
            populations.iter_mut().zip(functions).zip(survivors)
        {
            let finished = function.and_then(|name| self.finished.get(name)).unwrap_or(&none);
            population.waited = survivors.iter().map(|survivor| span - survivor.since).max();
            population.history = Some(History::new(&mut survivors, finished, span));
        }
        let waits =
            populations.iter().any(|p| p.count > 0 && !p.is_main && p.site.wait != Wait::Running);
        let ended = self.finished.iter().filter(|(_, finished)| !finished.lifetimes.is_empty());
        let ended = ended
            .map(|(name, finished)| (world.symbols.name(name).clone(), finished.lifetimes.count()));
        let ended: HashMap<_, _> =
            ended.filter(|(function, _)| !naming::is_system(function)).collect();
        // However quick a test was, it has not leaked if it did something and nothing waits.
        let is_brief = span < SHORTEST_TRACE && (waits || ended.is_empty());
        let started = world.started.and_then(|started| i64::try_from(started.as_nanosecond()).ok());
        Census {
            name: String::new(),
            kind: Kind::Trace,
            taken: started.map(|started| started.saturating_add_unsigned(end.0)),
            saved: None,
            damage: None,
            too_short: match () {
                _ if shows_none && ended.is_empty() => Some("it shows no goroutine".into()),
                _ => is_brief.then(|| format!("it lasts only {span}")),
            },
            populations,
            members,
            addresses: Vec::new(),
            ended,
        }
    }

    /// The populations, still empty; the function of each; and which one each survivor belongs to.
    fn populations(
        &self,
        left: &[Left],
        world: &World,
    ) -> (Vec<Population>, Vec<Option<Name>>, Vec<u32>) {
        let (mut populations, mut functions) = (Vec::<Population>::new(), Vec::new());
        let mut by_shape = HashMap::<Shape, u32>::default();
        let mut by_site = HashMap::<(Site, Option<Proof>, bool), u32>::default();
        let (mut homes, mut last) = (vec![0; left.len()], None::<(Shape, u32)>);
        // The parked come first: one that is between two waits joins those in its last.
        for parked in [true, false] {
            let lefts = left.iter().zip(&mut homes).filter(|(left, _)| left.is_parked() == parked);
            for (left, home) in lefts {
                let (goroutine, life) = (world.goroutine(left.g), self.life(left.g));
                let spot = if parked { left.spot } else { life.last_wait };
                let shape = Shape {
                    function: goroutine.function,
                    creation: goroutine.creation_stack,
                    state: if parked { left.state } else { State::Running },
                    spot,
                    object: life.object.filter(|_| spot.reason == Reason::SYNC),
                    stuck: life.stuck.filter(|_| parked).map(|proof| proof.label()),
                    is_main: goroutine.id.get() == 1,
                };
                if let Some((_, same)) = last.filter(|(last, _)| *last == shape) {
                    *home = same;
                    continue;
                }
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
                last = Some((shape, *home));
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
        // Go's one reason for all locks is told apart by the stack; our runtime says what it is.
        population.site.wait = match (shape.spot.reason, shape.object) {
            (Reason::SYNC, Some(ObjectKind::Mutex)) => Wait::Mutex,
            (Reason::SYNC, Some(ObjectKind::RwLock)) => Wait::EitherLock,
            (Reason::SYNC, Some(ObjectKind::WaitGroup)) => Wait::Group,
            _ => population.site.wait,
        };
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
