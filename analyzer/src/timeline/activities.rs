//! Keeps the open activities, pairs the ends of the runtime's own, and passes on other notes.

use super::stitcher::{Fault, Place, Stitcher};
use super::{Activity, ActivityKind, Analysis, Fact, Name, Proc, Slot, StackId, TaskId};
use crate::Nanos;
use crate::dense::Dense;
use crate::order::What;

/// The activities that are open.
#[derive(Default)]
pub struct Activities {
    /// Regions, assists and stops of the world, innermost last.
    pub(super) of_goroutine: Dense<Slot, Vec<Activity>>,
    sweeps: Dense<Proc, Option<Activity>>,
    pub(super) tasks: foldhash::HashMap<TaskId, Activity>,
    gc: Option<Activity>,
    gc_seq: Option<u64>,
}

impl Activities {
    #[inline(always)]
    pub fn is_busy(&self, g: Slot) -> bool {
        self.of_goroutine.get(g).is_some_and(|open| !open.is_empty())
    }

    /// Every open activity and where it is, each goroutine's outermost first.
    pub fn all(&mut self) -> Vec<(Place, &mut Activity)> {
        let anywhere = Place::default();
        let mut all: Vec<_> = self.tasks.values_mut().map(|task| (anywhere, task)).collect();
        all.sort_unstable_by_key(|(_, task)| (task.start, task.task));
        all.extend(self.gc.iter_mut().map(|gc| (anywhere, gc)));
        for (p, sweep) in self.sweeps.iter_mut() {
            all.extend(sweep.iter_mut().map(|sweep| (Place { proc: Some(p), ..anywhere }, sweep)));
        }
        for (g, open) in self.of_goroutine.iter_mut() {
            all.extend(
                open.iter_mut().map(|activity| (Place { g: Some(g), ..anywhere }, activity)),
            );
        }
        all
    }
}

impl Stitcher {
    #[inline(always)]
    pub(super) fn activity(
        &self,
        kind: ActivityKind,
        place: Place,
        name: Option<Name>,
        stack: Option<StackId>,
    ) -> Activity {
        let goroutine = place.g.map(|g| self.world.goroutine(g).id);
        Activity {
            kind,
            name,
            start: place.at,
            cut: false,
            goroutine,
            stack,
            task: None,
            parent: None,
        }
    }

    /// An activity that began before anything was recorded.
    pub(super) fn earlier(&self, kind: ActivityKind, place: Place, name: Option<Name>) -> Activity {
        let created = place.g.and_then(|g| self.world.goroutine(g).created).unwrap_or_default();
        let start = self.known_since.max(self.world.start).max(created);
        Activity { start, cut: true, ..self.activity(kind, place, name, None) }
    }

    #[inline(always)]
    pub(super) fn begin(
        &self,
        analysis: &mut (impl Analysis + ?Sized),
        place: Place,
        activity: Activity,
    ) -> Activity {
        analysis
            .note(&Place { at: activity.start, ..place }.note(Fact::Begin(&activity)), &self.world);
        activity
    }

    #[inline(always)]
    pub(super) fn end(
        &self,
        analysis: &mut (impl Analysis + ?Sized),
        place: Place,
        activity: &Activity,
        finished: bool,
    ) {
        let place = Place { at: place.at.max(activity.start), ..place };
        analysis.note(&place.note(Fact::End { activity, finished }), &self.world);
    }

    /// Ends an activity that is displaced by another of its kind.
    pub(super) fn displace(
        &self,
        analysis: &mut dyn Analysis,
        place: Place,
        old: Option<Activity>,
    ) -> Result<(), Fault> {
        let Some(old) = old else { return Ok(()) };
        self.end(analysis, place, &old, false);
        Err("a task or a phase of the collector begins twice")
    }

    #[cold]
    pub fn abandon_activities_of(&mut self, analysis: &mut dyn Analysis, place: Place, g: Slot) {
        while let Some(activity) = self.activities.of_goroutine[g].pop() {
            self.end(analysis, place, &activity, false);
        }
    }

    pub fn abandon_activities(&mut self, analysis: &mut dyn Analysis, at: Nanos) {
        for (place, activity) in std::mem::take(&mut self.activities).all().into_iter().rev() {
            self.end(analysis, Place { at, ..place }, activity, false);
        }
    }

    /// Applies an event that changes the state of no goroutine or P.
    pub fn annotate(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        what: &What,
    ) -> Result<(), Fault> {
        use ActivityKind as Kind;
        let fact = match *what {
            What::STWBegin { kind, stack } => {
                let (name, stack) = (self.text(kind), self.own_stack(place.g, stack).0);
                return self.begin_on_goroutine(
                    analysis,
                    place,
                    self.activity(Kind::StopTheWorld, place, name, stack),
                );
            }
            What::STWEnd => return self.end_on_goroutine(analysis, place, Kind::StopTheWorld),
            What::GCMarkAssistBegin { stack } => {
                let stack = self.own_stack(place.g, stack).0;
                return self.begin_on_goroutine(
                    analysis,
                    place,
                    self.activity(Kind::MarkAssist, place, None, stack),
                );
            }
            What::GCMarkAssistEnd => {
                return self.end_on_goroutine(analysis, place, Kind::MarkAssist);
            }
            What::GCMarkAssistActive { g } => {
                let place = Place { g: Some(self.locals.g(g)?), proc: None, thread: None, ..place };
                if self.innermost(place.g()?, Kind::MarkAssist).is_some() {
                    return Ok(());
                }
                self.begin_on_goroutine(
                    analysis,
                    place,
                    self.earlier(Kind::MarkAssist, place, None),
                )?;
                return self.only_when_opening();
            }
            What::GCSweepBegin { .. } | What::GCSweepEnd | What::GCSweepActive { .. } => {
                return self.sweep(analysis, place, what);
            }
            What::GCBegin { seq, .. } | What::GCEnd { seq } | What::GCActive { seq } => {
                let is_next = self
                    .activities
                    .gc_seq
                    .replace(seq.0)
                    .is_none_or(|last| last.wrapping_add(1) == seq.0);
                self.collect(analysis, place, what)?;
                return if is_next {
                    Ok(())
                } else {
                    Err("the collector's events are out of sequence")
                };
            }
            What::Sample { g, id, stack } => {
                let g = g.and_then(|g| self.locals.g(g).ok()).or_else(|| self.by_id.get(id.0));
                let g = g.filter(|&g| id.0 != 0 && self.world.goroutine(g).span.state.is_live());
                // A sample may show the thread's own stack, so it names no goroutine.
                let stack = self.stack(stack);
                analysis.note(&Place { g, ..place }.note(Fact::Sample(stack)), &self.world);
                return Ok(());
            }
            What::ProcsChange { procs } if u64::from(procs) > crate::limits::PROCS => {
                return Err("GOMAXPROCS is past the limit of 16,384");
            }
            What::ProcsChange { procs } => Fact::Gomaxprocs(*self.world.gomaxprocs.insert(procs)),
            What::GoLabel { label } => {
                Fact::Label(self.locals.symbols.name(label, &mut self.world.symbols))
            }
            What::HeapGoal { bytes } => Fact::HeapGoal(bytes.0),
            What::Experiment { kind, args } => Fact::Experiment(kind, args.map(|arg| arg.0)),
            _ => unreachable!("the stitcher applies {what:?}"),
        };
        analysis.note(&place.note(fact), &self.world);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn text(&mut self, text: Option<crate::decode::LocalString>) -> Option<Name> {
        text.map(|text| self.locals.symbols.name(Some(text), &mut self.world.symbols))
    }

    fn only_when_opening(&self) -> Result<(), Fault> {
        self.opening.map(drop).ok_or("a phase of the collector is under way without having begun")
    }

    #[inline(always)]
    pub(super) fn innermost(&self, g: Slot, kind: ActivityKind) -> Option<usize> {
        self.activities.of_goroutine.get(g)?.iter().rposition(|open| open.kind == kind)
    }

    fn begin_on_goroutine(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        new: Activity,
    ) -> Result<(), Fault> {
        let g = place.g()?;
        let twin = self.innermost(g, new.kind);
        let old = twin.map(|index| self.activities.of_goroutine[g].remove(index));
        let outcome = self.displace(analysis, place, old);
        self.activities.of_goroutine.entry(g).push(new);
        self.begin(analysis, place, new);
        outcome
    }

    fn end_on_goroutine(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        kind: ActivityKind,
    ) -> Result<(), Fault> {
        let g = place.g()?;
        let Some(index) = self.innermost(g, kind) else {
            // Nothing restates a stop of the world, so a unit read without the one before may start in one.
            return self.only_when_opening();
        };
        let activity = self.activities.of_goroutine[g].remove(index);
        self.end(analysis, place, &activity, true);
        Ok(())
    }

    fn sweep(
        &mut self,
        analysis: &mut dyn Analysis,
        mut place: Place,
        what: &What,
    ) -> Result<(), Fault> {
        if let What::GCSweepActive { p } = *what {
            place = Place {
                at: place.at,
                proc: self.locals.ps.get(p).copied().flatten(),
                ..Place::default()
            };
        }
        let p = place.proc.ok_or("a sweep has no P")?;
        let open = self.activities.sweeps.take(p);
        let (open, outcome) = self.phase(analysis, place, ActivityKind::Sweep, open, what);
        *self.activities.sweeps.entry(p) = open;
        outcome
    }

    fn collect(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        what: &What,
    ) -> Result<(), Fault> {
        let (open, outcome) =
            self.phase(analysis, place, ActivityKind::Gc, self.activities.gc, what);
        self.activities.gc = open;
        outcome
    }

    /// Applies a begin, active or end event to a phase that is `open`, and returns what is open then.
    fn phase(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        kind: ActivityKind,
        open: Option<Activity>,
        what: &What,
    ) -> (Option<Activity>, Result<(), Fault>) {
        match (*what, open) {
            (What::GCBegin { stack, .. } | What::GCSweepBegin { stack }, _) => {
                let (outcome, stack) = (self.displace(analysis, place, open), self.stack(stack));
                (
                    Some(self.begin(analysis, place, self.activity(kind, place, None, stack))),
                    outcome,
                )
            }
            (What::GCEnd { .. } | What::GCSweepEnd, Some(open)) => {
                self.end(analysis, place, &open, true);
                (None, Ok(()))
            }
            (What::GCEnd { .. } | What::GCSweepEnd, None) => {
                (None, Err("a phase of the collector ends without having begun"))
            }
            (_, Some(open)) => (Some(open), Ok(())),
            (_, None) => {
                let place = Place { g: None, ..place };
                (
                    Some(self.begin(analysis, place, self.earlier(kind, place, None))),
                    self.only_when_opening(),
                )
            }
        }
    }
}
