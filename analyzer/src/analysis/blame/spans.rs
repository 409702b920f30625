//! What becomes of a long span as it ends: it joins the history and, if it is a stall, the ledger.

use super::crowd::Crowd;
use super::history::{Actor, Entry, Step};
use super::places::Served;
use super::{Blame, Case, Class, Doing, SHORTEST_STALL, Site, Spot, magnitude};
use crate::Nanos;
use crate::timeline::{Cause, Proc, ProcState, Reason, Slot, Span, StackId, State, World};

/// How a span ended.
pub struct Ending {
    pub at: Nanos,
    /// The goroutine that ended it, and from where.
    pub waker: Option<(Slot, Option<StackId>)>,
    pub proc: Option<Proc>,
    pub cause: Cause,
}

impl Ending {
    /// False if only the trace ended, or lost sight of the goroutine.
    fn is_real(&self) -> bool {
        !matches!(self.cause, Cause::End | Cause::Gap)
    }
}

/// A long span that counts as lost time, or that others may be waiting behind.
struct Stall {
    entry: Entry,
    site: Site,
    stack: Option<StackId>,
    /// The wait that ended last at the same lock, if the waker did not queue for it.
    ahead: Option<Served>,
    is_shown: bool,
}

impl Blame {
    // Most long spans are of these two states, so each has a copy of the code that is rid of the others'.
    #[inline(never)]
    pub(super) fn cross_tick_queued(
        &mut self,
        g: Slot,
        span: &Span,
        ending: &Ending,
        world: &World,
    ) {
        let ending = Ending { waker: None, ..*ending };
        self.cross_tick(g, &Span { state: State::Runnable, ..*span }, &ending, world);
    }

    #[inline(never)]
    pub(super) fn cross_tick_waiting(
        &mut self,
        g: Slot,
        span: &Span,
        ending: &Ending,
        world: &World,
    ) {
        self.cross_tick(g, &Span { state: State::Waiting, ..*span }, ending, world);
    }

    #[inline(never)]
    pub(super) fn cross_tick_on_thread(
        &mut self,
        g: Slot,
        span: &Span,
        ending: &Ending,
        world: &World,
    ) {
        self.cross_tick(g, span, ending, world);
    }

    #[inline(always)]
    fn cross_tick(&mut self, g: Slot, span: &Span, ending: &Ending, world: &World) {
        let (goroutine, at) = (world.goroutine(g), ending.at);
        self.hear(at, span.state <= State::Runnable && !goroutine.is_system, world);
        if let Some(p) = span.proc.filter(|_| {
            span.state == State::Running
                || (span.state, ending.cause) == (State::Syscall, Cause::SyscallEnd)
        }) {
            let spot = Spot::of(goroutine.stack, goroutine);
            self.history.holders.held(p, span.start, at, goroutine.id, spot);
            if at - span.start >= SHORTEST_STALL {
                *self.long_runs.entry(p) = (span.start, at);
            }
        }
        if span.state.is_live() && !self.passes_over(at - span.start) {
            self.close(g, span, goroutine.stack, ending, world);
        }
    }

    /// Adds a span to its goroutine's chain, and charges it if it is a stall.
    #[inline(always)]
    pub(super) fn close(
        &mut self,
        g: Slot,
        span: &Span,
        stack: Option<StackId>,
        ending: &Ending,
        world: &World,
    ) {
        let trail = *self.trails.entry(g);
        let (start, end) = (span.start.max(trail.split), ending.at);
        let mut actor = Actor::new(trail.past, world.goroutine(g), stack);
        let step = match (span.state, span.reason, ending.waker) {
            (State::Runnable, ..) => Step::Runnable,
            _ if trail.is_assisting => Step::Own(Doing::Collecting),
            (State::Running, ..) => Step::Own(Doing::Running),
            (State::Syscall, ..) => Step::Own(Doing::Syscall),
            (_, Reason::NETWORK, _) => Step::Own(Doing::Network),
            (_, Reason::SLEEP, _) => {
                // A copy, so that the original need not be in memory.
                return self.close_sleep(g, &{ *span }, stack, ending, world);
            }
            (_, Reason::GC_ASSIST_WAIT | Reason::UNTIL_GC_ENDS | Reason::PREEMPTED, _) => {
                Step::Own(Doing::Collecting)
            }
            (.., Some((waker, stack))) => {
                actor = Actor::new(trail.past, world.goroutine(waker), stack);
                Step::Woken(self.trails.entry(waker).past)
            }
            (_, Reason::CHAN_RECEIVE | Reason::SELECT, None) if ending.is_real() => {
                Step::Own(Doing::Timer)
            }
            _ => Step::Own(Doing::Blocked),
        };
        self.trails[g].past = self.history.push(Entry { start, end, step, actor });
        if end - start >= SHORTEST_STALL && (span.state != State::Running || trail.is_assisting) {
            self.judge(g, span, Entry { start, end, step, actor }, ending, world);
        }
    }

    /// A timer fires only when its P next schedules, so a sleep that ends just after a long run was late.
    #[inline(never)]
    fn close_sleep(
        &mut self,
        g: Slot,
        span: &Span,
        stack: Option<StackId>,
        ending: &Ending,
        world: &World,
    ) {
        let actor = Actor::new(self.trails[g].past, world.goroutine(g), stack);
        let (start, end) = (span.start, ending.at);
        let run = ending.proc.and_then(|p| self.long_runs.get(p)).filter(|(_, stop)| {
            end - *stop < Nanos::micros(100) && world.count_procs(ProcState::Idle) == 0
        });
        let run_start = run.map(|&(run_start, _)| run_start);
        let due = match (self.place(span.stack, world), run_start) {
            (Some(place), Some(run_start)) => {
                run_start.max(start + place.shortest_sleep.unwrap_or_default())
            }
            (Some(place), None) if ending.is_real() && !span.cut => {
                place.shortest_sleep =
                    Some(place.shortest_sleep.unwrap_or(Nanos::MAX).min(end - start));
                end
            }
            _ => end,
        };
        let asleep = Entry { start, end: due.min(end), step: Step::Own(Doing::Timer), actor };
        self.trails[g].past = self.history.push(asleep);
        if asleep.end - start >= SHORTEST_STALL {
            self.judge(g, span, asleep, ending, world);
        }
        if due < end {
            let late = Span { start: due, state: State::Runnable, ..*span };
            self.close(g, &late, span.stack, ending, world);
        }
    }

    /// Decides whether the long span just added to the chain of `g` is a stall, and if so explains it.
    #[inline(always)]
    fn judge(&mut self, g: Slot, span: &Span, entry: Entry, ending: &Ending, world: &World) {
        let Entry { start, end, .. } = entry;
        let mut site = self.site(g, span, world);
        let trail = self.trails[g];
        let mut is_in_request = trail.regions > 0 || (trail.tasks > 0 && !self.tasks_travel);
        let mut ahead = None;
        if let Some(stack) = site.stack {
            let place = &mut self.places[stack];
            is_in_request |= place.is_in_handler;
            place.long_waits += 1;
            if let (Step::Woken(_), Some((waker, _))) = (entry.step, ending.waker) {
                let is_peer = self.trails[waker].queued_at == site.stack;
                self.trails[g].queued_at = site.stack;
                place.turns_taken += u64::from(is_peer);
                if site.class == Class::Lock {
                    ahead = Some(place.last_served).filter(|_| !is_peer);
                } else if place.takes_turns() {
                    site.class = Class::Turns;
                }
            }
        }
        let is_shown = self.keeps_ledger && world.share(g, start, end).is_some();
        if site.class == Class::Request && !(is_in_request && is_shown) {
            return;
        }
        if !ending.is_real() && span.state == State::Waiting {
            if is_shown && (site.class == Class::Lock || is_in_request) {
                let stuck = self.stuck.entry(site).or_default();
                stuck.count += 1;
                stuck.total += end - start;
                stuck.longest = stuck.longest.max(end - start);
            }
            return;
        }
        let is_queued = is_shown && matches!(entry.step, Step::Runnable);
        let ticks = self.ticks_of(entry);
        if !(is_queued
            && self.crowd.as_mut().is_some_and(|crowd| crowd.admits(site, ticks, end - start)))
        {
            self.charge(g, Stall { entry, site, stack: span.stack, ahead, is_shown }, world);
        }
    }

    /// The ticks in which an entry starts and ends.
    #[inline(always)]
    fn ticks_of(&self, entry: Entry) -> (u64, u64) {
        (entry.start.0 >> self.shift, entry.end.0 >> self.shift)
    }

    #[inline(never)]
    fn charge(&mut self, g: Slot, stall: Stall, world: &World) {
        let Stall { entry, mut site, stack, ahead, is_shown } = stall;
        let Entry { start, end, actor: Actor { past: before, .. }, .. } = entry;
        if let Some(ahead) =
            ahead.filter(|ahead| ahead.start <= start && start < ahead.end && ahead.end < end)
        {
            // The waker took the lock without queueing, so it can have held it only since the waiter
            // ahead was served. Until then, both waited for the same thing.
            let actor = Actor { past: before, ..entry.actor };
            let past = self.history.push(Entry {
                start,
                end: ahead.end,
                step: Step::Woken(ahead.explanation),
                actor,
            });
            self.trails[g].past = self.history.push(Entry {
                start: ahead.end,
                actor: Actor { past, ..actor },
                ..entry
            });
        }
        if is_shown || matches!(entry.step, Step::Woken(_)) {
            self.explain(g, stack, start, end, world);
        }
        if is_shown {
            if site.class == Class::Request {
                site.magnitude = magnitude(end - start);
            }
            let worst = &mut self.ledger.add(site, 1, end - start, &self.parts.0).worst;
            if worst.admits(end - start) {
                let goroutine = world.goroutine(g).id;
                worst.offer(Case { goroutine, start, end, site, parts: self.parts.0.clone() });
            }
            if let Step::Runnable = entry.step {
                let longest = worst.0.first().map_or(Nanos::ZERO, Case::length);
                let room = self.crowd.take().map(|crowd| crowd.book(&mut self.ledger));
                let parts = std::mem::replace(&mut self.parts, room.unwrap_or_default());
                let ticks = self.ticks_of(entry);
                self.crowd = Some(Crowd { site, ticks, parts, longest, joined: (0, Nanos::ZERO) });
            }
        }
        if let Step::Woken(_) = entry.step {
            let explanation = self.history.keep(before, &mut self.parts);
            self.trails[g].past = explanation;
            if let Some(stack) = site.stack {
                self.places[stack].last_served = Served { start, end, explanation };
            }
        }
    }
}
