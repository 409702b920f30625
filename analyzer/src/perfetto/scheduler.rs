//! Steals as arrows from victim to thief, and preemptions as marks, on a row for each P.

use super::canvas::{Canvas, Group};
use super::format::{Arg, Arrow, Label, Table, Track};
use super::plan::Plan;
use crate::Nanos;
use crate::analysis::preemptions::Stop;
use crate::analysis::steals::Steal;
use crate::dense::Dense;
use crate::timeline::{GoId, Name, Proc, Slot, World};
use crate::view::Cell;

/// More goroutines than one steal takes.
const RING: u64 = 256;

/// An even sample of at most so many things, from a stream of unknown length.
struct Sample<T> {
    most: u64,
    one_in: u64,
    seen: u64,
    kept: Vec<T>,
}

impl<T> Sample<T> {
    fn new(most: u64) -> Self {
        Self { most, one_in: 1, seen: 0, kept: Vec::new() }
    }

    fn offer(&mut self, item: T) {
        if self.seen.is_multiple_of(self.one_in) {
            self.kept.push(item);
        }
        self.seen += 1;
        if self.kept.len() as u64 > self.most {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.one_in *= 2;
        }
    }

    fn loss(&self, plural: &str) -> Option<String> {
        let [one_in, seen] = [self.one_in, self.seen].map(Cell::from);
        (self.one_in > 1).then(|| format!("all but 1 in {one_in} of the {seen} {plural}"))
    }
}

/// A goroutine, as it can be named after it has ended.
type Who = (GoId, Option<Name>);

pub struct Scheduler {
    steals: Sample<(Steal, Who)>,
    preemptions: Sample<(Stop, Who)>,
    /// Without a limit there is no sample to hold back.
    is_unlimited: bool,
    group: Option<Track>,
    procs: Dense<Proc, Option<Track>>,
    /// By whether it is the thief's end, and the P at the other.
    steal_labels: foldhash::HashMap<(bool, Option<Proc>), Label>,
    arrows: u64,
}

fn who(g: Slot, world: &World) -> Who {
    (world.goroutine(g).id, world.goroutine(g).function)
}

impl Scheduler {
    pub fn new(plan: &Plan) -> Self {
        let most = plan.most_marks.unwrap_or(u64::MAX);
        Self {
            steals: Sample::new(most),
            preemptions: Sample::new(most),
            is_unlimited: plan.most_marks.is_none(),
            group: None,
            procs: Dense::default(),
            steal_labels: <_>::default(),
            arrows: 0,
        }
    }

    pub fn steal(&mut self, canvas: &mut Canvas, steal: Steal, world: &World) {
        match (steal, who(steal.g, world)) {
            steal if self.is_unlimited => self.draw_steal(canvas, steal, world),
            steal => self.steals.offer(steal),
        }
    }

    pub fn preemption(&mut self, canvas: &mut Canvas, stop: Stop, world: &World) {
        match (stop, who(stop.g, world)) {
            stop if self.is_unlimited => self.draw_preemption(canvas, stop, world),
            stop => self.preemptions.offer(stop),
        }
    }

    /// Draws the samples, and says what they leave out.
    pub fn finish(mut self, canvas: &mut Canvas, world: &World) -> Vec<String> {
        for steal in std::mem::take(&mut self.steals.kept) {
            self.draw_steal(canvas, steal, world);
        }
        for stop in std::mem::take(&mut self.preemptions.kept) {
            self.draw_preemption(canvas, stop, world);
        }
        self.steals.loss("steals").into_iter().chain(self.preemptions.loss("preemptions")).collect()
    }

    /// The arrow runs from the steal, or else from when the goroutine was queued, to its start.
    fn draw_steal(&mut self, canvas: &mut Canvas, (steal, who): (Steal, Who), world: &World) {
        self.arrows += 1;
        let Steal { thief, victim, .. } = steal;
        if victim.is_some() {
            let track = self.track(canvas, victim, world);
            let label = self.steal_label(canvas, false, Some(thief), world);
            // Marks in one nanosecond would pile up into a tall row, so those of a batch are spread.
            let spread = Nanos((self.arrows - 1) % RING);
            let at = (steal.taken.unwrap_or(steal.since) + spread).min(steal.at);
            canvas.out.mark(track, at.0, label, Some(Arrow::Tail(self.arrows)), &[]);
        }
        let track = self.track(canvas, Some(thief), world);
        let label = self.steal_label(canvas, true, victim, world);
        let (arrow, args) =
            (victim.map(|_| Arrow::Head(self.arrows)), canvas.who(who, &world.symbols));
        canvas.out.mark(track, steal.at.0, label, arrow, &args);
    }

    fn steal_label(
        &mut self,
        canvas: &mut Canvas,
        is_thief: bool,
        other: Option<Proc>,
        world: &World,
    ) -> Label {
        *self.steal_labels.entry((is_thief, other)).or_insert_with(|| {
            let (category, words) =
                if is_thief { ("steal", "steal from") } else { ("stolen", "stolen by") };
            let other = other.map_or("another P".into(), |p| format!("P{}", world.proc(p).id));
            canvas.label(category, &format!("{words} {other}{}", inferred(!world.ours)))
        })
    }

    fn draw_preemption(&mut self, canvas: &mut Canvas, (stop, who): (Stop, Who), world: &World) {
        let track = self.track(canvas, stop.proc, world);
        let name =
            format!("preempted: {}{}", stop.kind.name().replace('_', " "), inferred(stop.inferred));
        let label = canvas.label("preemption", &name);
        let [ran, delay] = [("ran_ns", stop.ran), ("delay_ns", stop.delay)].map(|(key, time)| {
            time.map_or(Arg::None, |time| Arg::Number(canvas.out.intern(Table::Key, key), time.0))
        });
        let ([goroutine, function], stack) =
            (canvas.who(who, &world.symbols), canvas.stack(stop.stack, &world.symbols));
        canvas.out.mark(track, stop.at.0, label, None, &[goroutine, function, ran, delay, stack]);
    }

    fn track(&mut self, canvas: &mut Canvas, p: Option<Proc>, world: &World) -> Track {
        let group = *self.group.get_or_insert_with(|| canvas.group(Group::Scheduler, None));
        let Some(p) = p else { return group };
        *self.procs.entry(p).get_or_insert_with(|| canvas.numbered(group, 'P', world.proc(p).id))
    }
}

fn inferred(is_inferred: bool) -> &'static str {
    if is_inferred { " (inferred)" } else { "" }
}
