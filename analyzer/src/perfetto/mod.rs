//! A trace for the Perfetto UI: Ps as CPUs, goroutines as threads, and functions as processes.
//!
//! A first pass measures the trace and plans what fits in the UI; a second streams it out.
//!
//! ```no_run
//! use gmpscope::perfetto::{self, Limits};
//! use gmpscope::{Input, Scope, Trace};
//!
//! let trace = Trace::open(Input::open("service.trace".as_ref())?)?;
//! let mut file = std::fs::File::create("service.pftrace")?;
//! let exported = perfetto::export(&trace, &Scope::default(), Limits::default(), &mut file)?;
//! println!("left out: {:?}", exported.left_out);
//! # Ok::<(), gmpscope::Error>(())
//! ```

mod canvas;
mod counters;
mod events;
mod format;
mod goroutines;
mod happening;
mod notices;
mod plan;
mod processors;
mod scheduler;
mod serve;
mod survey;

use std::io::Write;

use serde::Serialize;

pub use plan::Limits;
pub use serve::{Server, UI_PORT, Ui};

use self::canvas::Canvas;
use self::counters::Counters;
use self::events::Events;
use self::goroutines::Goroutines;
use self::happening::Happenings;
use self::scheduler::Scheduler;
use self::survey::Survey;
use crate::analysis::preemptions::Classifier;
use crate::analysis::steals::Detector;
use crate::analysis::summary::Summary;

use crate::timeline::{Analysis, Note, ProcTransition, Slot, State, Transition, World};
use crate::view::{Page, Tone, View};
use crate::{Damage, Error, Nanos, Scope, Trace, cells};

/// What an export holds.
#[derive(Debug, Serialize)]
pub struct Exported {
    /// Where it starts.
    pub start_ns: Nanos,
    /// Where it ends.
    pub end_ns: Nanos,
    /// How many goroutines there are.
    pub goroutines: u64,
    /// How many of them have a track of their own.
    pub goroutines_drawn: u64,
    /// What did not fit, and then how to get it; empty if everything did.
    pub left_out: Vec<String>,
    /// What was lost from the input.
    #[serde(skip)]
    pub damage: Vec<Damage>,
}

impl View for Exported {
    fn page(&self, _rows: usize) -> Page {
        let mut page = Page::default();
        let figures = cells![self.end_ns - self.start_ns, self.goroutines_drawn];
        page.facts(["Time", "Goroutine tracks"].into_iter().zip(figures));
        for line in &self.left_out {
            page.toned(Tone::Warning, line);
        }
        page
    }
}

/// Writes the part of `trace` in `scope` to `out`, leaving out what would take it past `limits`.
///
/// The runtime's own goroutines are always there, since they occupy Ps. A selection gives tracks to
/// the selected goroutines only, and narrows the window to the time in which they are selected.
pub fn export(
    trace: &Trace,
    scope: &Scope,
    limits: Limits,
    out: &mut dyn Write,
) -> Result<Exported, Error> {
    let scope = framed(scope);
    let (mut survey, mut summary) = (Survey::new(limits), Summary::default());
    let world = trace.run(&scope, &mut (&mut survey, &mut summary))?;
    let (plan, findings) = (survey.plan(&world), summary.finish(&world).findings);

    let mut canvas = Canvas::new(out);

    let mut drawing = Drawing {
        counters: Counters::new(&mut canvas, &plan, &world),
        goroutines: Goroutines::new(&mut canvas, &plan, &world),
        events: Events::new(&plan),
        happenings: Happenings::default(),
        scheduler: Scheduler::new(&plan),
        detector: Detector::default(),
        classifier: Classifier::default(),
        canvas,
    };
    let world = trace.run(&scope, &mut drawing)?;
    let Drawing { mut canvas, mut goroutines, mut counters, scheduler, .. } = drawing;
    let first_spare = goroutines.finish(&mut canvas);
    counters.finish(&mut canvas);
    let left_out = plan.left_out(scheduler.finish(&mut canvas, &world));
    notices::draw(&mut canvas, &left_out, first_spare, &findings, &world);
    canvas.out.finish()?;
    Ok(Exported {
        start_ns: world.start,
        end_ns: world.now,
        goroutines: plan.goroutines,
        goroutines_drawn: plan.drawn.len() as u64,
        left_out,
        damage: world.damage,
    })
}

fn framed(scope: &Scope) -> Scope {
    let times = || scope.work.iter().flat_map(|work| work.values().flatten());
    Scope {
        from: times().map(|time| time.start).min().filter(|&at| at > Nanos::ZERO).or(scope.from),
        to: times().map(|time| time.end).max().or(scope.to),
        ..scope.clone()
    }
}

/// The second pass.
struct Drawing<'a> {
    canvas: Canvas<'a>,
    goroutines: Goroutines<'a>,
    counters: Counters,
    happenings: Happenings,
    events: Events,
    detector: Detector,
    classifier: Classifier,
    scheduler: Scheduler,
}

impl Analysis for Drawing<'_> {
    #[inline(never)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Self { canvas, goroutines, counters, happenings, events, .. } = self;
        goroutines.transition(canvas, transition, world);
        counters.transition(canvas, transition, world);
        happenings.of_goroutine(transition, |happening| {
            events.draw(canvas, goroutines, happening, world)
        });

        let stop = self.classifier.goroutine(transition, world);
        if let Some(stop) = stop.filter(|stop| stop.kind.is_preemption()) {
            self.scheduler.preemption(canvas, stop, world);
        }
        let steal = self.detector.goroutine(transition, world);
        if let Some(steal) = steal {
            self.scheduler.steal(canvas, steal, world);
        }
        if !world.ours
            && [transition.closed.state, transition.opened.state].contains(&State::Runnable)
        {
            let queues = self.detector.queues();
            for p in
                [transition.opened.proc, steal.and_then(|steal| steal.victim)].into_iter().flatten()
            {
                counters.queue(canvas, transition.at, p, queues.ring_len(p) as u64, world);
            }
        }
    }

    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        self.detector.proc(transition);
        let Self { canvas, goroutines, happenings, events, .. } = self;
        happenings.of_proc(transition, world, |happening| {
            events.draw(canvas, goroutines, happening, world);
        });
    }

    fn note(&mut self, note: &Note, world: &World) {
        self.detector.note(note, world);
        self.classifier.note(note);
        let Self { canvas, goroutines, counters, happenings, events, .. } = self;
        counters.note(canvas, note, world);
        let is_drawn = goroutines.note(canvas, note, world);
        happenings.of_note(note, |happening| {
            if !is_drawn {
                events.draw(canvas, goroutines, happening, world);
            }
        });
    }

    fn retire(&mut self, g: Slot, _: &World) {
        self.goroutines.retire(g);
    }

    fn has_given_up(&self) -> bool {
        self.canvas.out.has_failed()
    }
}
