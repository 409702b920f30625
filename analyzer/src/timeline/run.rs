//! Drives the stitcher over a trace's units: the window, the gaps and the end.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use super::stitcher::{Locals, Place, Stitcher};
use super::{
    Analysis, Cause, Fact, Proc, ProcState, ProcTransition, Slot, Span, State, Transition, World,
};
use crate::dense::Handle;
use crate::order::{self, Event, Message, Order, Unit};
use crate::{Damage, Error, Nanos};

/// An analysis that can take a whole block of events in code compiled for it.
trait Fold: Analysis {
    fn fold(&mut self, stitcher: &mut Stitcher, events: &[Event]);
}

impl<A: Analysis> Fold for A {
    fn fold(&mut self, stitcher: &mut Stitcher, events: &[Event]) {
        stitcher.apply_all(events, self);
    }
}

pub fn stitch<A: Analysis>(
    units: &[Box<dyn Unit>],
    workers: NonZeroUsize,
    world: World,
    analysis: &mut A,
) -> Result<World, Error> {
    Run { stitcher: Stitcher::new(world), analysis, is_watching: false, is_broken: false }
        .all(units, workers)
}

struct Run<'a> {
    stitcher: Stitcher,
    analysis: &'a mut dyn Fold,
    /// Whether the window has begun. Until then the analysis is told nothing.
    is_watching: bool,
    /// Whether the last unit ended early.
    is_broken: bool,
}

impl Run<'_> {
    fn all(mut self, all: &[Box<dyn Unit>], workers: NonZeroUsize) -> Result<World, Error> {
        let scope = &self.stitcher.world.scope;
        let (from, to) = (scope.from.unwrap_or(Nanos::ZERO), scope.to.unwrap_or(Nanos::MAX));
        let first = scope
            .from
            .and_then(|from| all.iter().rposition(|unit| unit.start() <= from))
            .unwrap_or(0);
        let units = &all[first..];
        let units = &units[..units
            .iter()
            .skip(1)
            .position(|unit| unit.start() > to)
            .map_or(units.len(), |n| n + 1)];
        let mut is_cut_off = first + units.len() < all.len();
        self.stitcher.world.start = units.first().map_or(from, |unit| unit.start().max(from));

        let mut begun = None;
        // The edges of a window are found by time.
        let is_whole = (from, to) == (Nanos::ZERO, Nanos::MAX);
        let order = if is_whole { self.analysis.order() } else { Order::Timed };
        order::order_all(units, workers, order, |index, message| {
            let unit = &*units[index];
            if begun.replace(index) != Some(index) {
                self.begin(unit, index == 0);
            }
            match message {
                Message::Tables(tables) => self.stitcher.locals.symbols.tables = tables,
                Message::Events(events) => {
                    let inside = if to == Nanos::MAX {
                        events.len()
                    } else {
                        events.partition_point(|e| e.at <= to)
                    };
                    self.apply(&events[..inside]);
                    if inside < events.len() {
                        is_cut_off = true;
                        self.end(unit, Ok(()));
                        return ControlFlow::Break(());
                    }
                }
                Message::End(outcome) => self.end(unit, outcome),
            }
            if self.analysis.has_given_up() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });

        if is_cut_off {
            self.watch();
            // What follows a broken unit is not known to be quiet.
            if !self.is_broken {
                self.stitcher.world.now = self.stitcher.world.now.max(to);
            }
        } else if !self.is_watching {
            return Err(Error::WindowPastEnd(self.stitcher.world.now));
        }
        self.finish();
        Ok(self.stitcher.world)
    }

    fn begin(&mut self, unit: &dyn Unit, is_first: bool) {
        let start = unit.start();
        let is_opening = is_first || self.is_broken || unit.follows_gap();
        self.stitcher.index_survivors();
        if is_opening {
            if !is_first {
                self.gap(start);
            }
            self.stitcher.known_since = start.max(self.stitcher.world.now);
            self.stitcher.world.now = self.stitcher.known_since;
            if start >= self.stitcher.world.start {
                self.watch();
            }
        }
        self.stitcher.opening = is_opening.then_some(self.stitcher.known_since);
        let mut gs = std::mem::take(&mut self.stitcher.locals.gs);
        gs.clear();
        self.stitcher.locals = Locals { gs, ..Locals::default() };
    }

    fn apply(&mut self, mut events: &[Event]) {
        if !self.is_watching {
            let from = self.stitcher.world.start;
            let before;
            (before, events) = events.split_at(events.partition_point(|event| event.at < from));
            ().fold(&mut self.stitcher, before);
            if !events.is_empty() {
                self.watch();
            }
        }
        self.analysis.fold(&mut self.stitcher, events);
    }

    fn end(&mut self, unit: &dyn Unit, outcome: Result<(), Damage>) {
        let Stitcher { world, fault, is_lossy, .. } = &mut self.stitcher;
        self.is_broken = outcome.is_err();
        let is_lossy = std::mem::take(is_lossy);
        let contradiction = fault.take().filter(|_| !is_lossy).map(|(at, fault)| Damage {
            reason: format!("at {at}, {fault}"),
            offset: unit.bytes().start,
            bytes_lost: 0,
        });
        world.damage.extend(contradiction.into_iter().chain(outcome.err()));
    }

    /// Opens the window: everything that exists is reported as if the trace started here.
    fn watch(&mut self) {
        if std::mem::replace(&mut self.is_watching, true) {
            return;
        }
        let Stitcher { world, activities, opening, .. } = &mut self.stitcher;
        let at = world.start;
        (world.now, world.events) = (world.now.max(at), 0);
        *opening = opening.map(|start| start.max(at));
        if let Some(procs) = world.gomaxprocs {
            self.analysis
                .note(&Place { at, ..Place::default() }.note(Fact::Gomaxprocs(procs)), world);
        }
        for p in (0..world.procs.len()).map(Proc::at) {
            world.procs[p].since = at;
            let (from, to) = (ProcState::Unknown, world.procs[p].state);
            if from != to {
                self.analysis.proc(
                    &ProcTransition { p, at, since: at, from, to, held_by: None, retaken: false },
                    world,
                );
            }
        }
        for g in (0..world.goroutines.len()).map(Slot::at) {
            let span = &mut world.goroutines[g].span;
            (span.start, span.cut) = (at, true);
            if span.state.is_live() {
                let (cause, opened) = (Cause::Status, *span);
                let closed = Span::bare(at, State::Unknown, cause);
                self.analysis
                    .goroutine(&Transition { g, at, cause, closed, opened, by: None }, world);
            }
        }
        for (place, activity) in activities.all() {
            (activity.start, activity.cut) = (at, true);
            self.analysis.note(&Place { at, ..place }.note(Fact::Begin(activity)), world);
        }
    }

    /// Forgets every state, from the last event until `end`.
    fn gap(&mut self, end: Nanos) {
        let Self { stitcher, is_watching, .. } = self;
        let analysis: &mut dyn Analysis = if *is_watching { self.analysis } else { &mut () };
        let start = stitcher.world.now;
        stitcher.abandon_activities(analysis, start);
        for g in (0..stitcher.world.goroutines.len()).map(Slot::at) {
            if stitcher.world.goroutines[g].span.state.is_live() {
                stitcher.enter(analysis, g, Span::bare(start, State::Unknown, Cause::Gap), None);
            }
        }
        forget_procs(stitcher, analysis);
        stitcher
            .world
            .threads
            .iter_mut()
            .for_each(|(_, machine)| (machine.goroutine, machine.last) = (None, None));
        let gap = start.max(stitcher.world.start)..end.max(start);
        if gap.end >= gap.start {
            stitcher.world.gaps.push(gap.clone());
            self.analysis.gap(gap.start, gap.end, &stitcher.world);
        }
    }

    fn finish(&mut self) {
        let (stitcher, analysis) = (&mut self.stitcher, &mut *self.analysis as &mut dyn Analysis);
        let at = stitcher.world.now;
        stitcher.abandon_activities(analysis, at);
        let world = &stitcher.world;
        for (g, goroutine) in world.goroutines.iter() {
            let closed = goroutine.span;
            if closed.state.is_live() {
                let opened = Span::bare(at.max(closed.start), State::Unknown, Cause::End);
                analysis.goroutine(
                    &Transition {
                        g,
                        at: opened.start,
                        cause: Cause::End,
                        closed,
                        opened,
                        by: None,
                    },
                    world,
                );
            }
        }
        for (g, _) in
            world.goroutines.iter().filter(|(_, goroutine)| goroutine.span.state != State::Dead)
        {
            analysis.retire(g, world);
        }
        forget_procs(stitcher, analysis);
    }
}

fn forget_procs(stitcher: &mut Stitcher, analysis: &mut dyn Analysis) {
    for p in (0..stitcher.world.procs.len()).map(Proc::at) {
        if stitcher.world.procs[p].state != ProcState::Unknown {
            stitcher.enter_proc(
                analysis,
                Some(p),
                stitcher.world.now,
                ProcState::Unknown,
                None,
                false,
            );
        }
    }
}
