//! The rows that belong to no one goroutine: the collector, tasks and threads.

use super::canvas::{Canvas, Group, Lanes};
use super::format::{Arg, Track, TrackSpec};
use super::goroutines::Goroutines;
use super::happening::{Class, Happening, What};
use super::plan::{Plan, Sieve};
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{Activity, ActivityKind, Thread, World};

/// Tracks are declared when first drawn on, so that there is no empty one.
pub struct Events {
    sieves: [Sieve; Class::PLURALS.len()],
    groups: [Option<Track>; Group::Threads as usize + 1],
    rows: [Option<Lanes>; ActivityKind::Region as usize + 1],
    logs: Option<Track>,

    threads: Dense<Thread, Option<Track>>,
}

impl Events {
    pub fn new(plan: &Plan) -> Self {
        Self {
            sieves: plan.sieves,
            groups: <_>::default(),
            rows: <_>::default(),
            logs: None,

            threads: Dense::default(),
        }
    }

    #[inline]
    pub fn draw(
        &mut self,
        canvas: &mut Canvas,
        goroutines: &mut Goroutines,
        happening: Happening,
        world: &World,
    ) {
        if self.sieves[happening.class() as usize].passes(happening.end - happening.start) {
            self.draw_kept(canvas, goroutines, happening, world);
        }
    }

    fn draw_kept(
        &mut self,
        canvas: &mut Canvas,
        goroutines: &mut Goroutines,
        happening: Happening,
        world: &World,
    ) {
        let (Happening { start, end, g, what }, symbols) = (happening, &world.symbols);
        let goroutine = g
            .map_or(Arg::None, |g| Arg::Number(canvas.keys.goroutine, world.goroutine(g).id.get()));
        match what {
            What::Activity { activity, finished } => {
                self.activity(canvas, activity, end, finished, world)
            }
            What::Holding(thread, p) => {
                let track = self.thread(canvas, thread, world);
                let label = canvas.label("thread", &format!("holds P{}", world.proc(p).id));
                canvas.out.slice(track, start.0, end.0, label, &[]);
            }
            What::Blocked(thread, stack) => {
                let track = self.thread(canvas, thread, world);
                let (label, stack) = (
                    canvas.label("thread", "in syscall, without a P"),
                    canvas.stack(stack, symbols),
                );
                canvas.out.slice(track, start.0, end.0, label, &[goroutine, stack]);
            }
            What::Log { key, value, stack } => {
                let parent = Some(self.group(canvas, Group::Work));
                let spec = TrackSpec {
                    name: "Logs of other goroutines",
                    parent,
                    rank: i32::MAX,
                    ..<_>::default()
                };
                let track = *self.logs.get_or_insert_with(|| canvas.out.track(spec));
                let stack = canvas.stack(stack, symbols);
                canvas.log(track, start, key, value, [stack, goroutine]);
            }
            What::Sample(None) => {}
            What::Sample(Some(stack)) => {
                let stack = canvas.callstack(stack, symbols);
                goroutines.sample(canvas, g, start, stack, world);
            }
        }
    }

    fn activity(
        &mut self,
        canvas: &mut Canvas,
        activity: &Activity,
        end: Nanos,
        finished: bool,
        world: &World,
    ) {
        let (group, name) = match activity.kind {
            ActivityKind::Gc => (Group::Collector, None),
            ActivityKind::StopTheWorld => (Group::Collector, Some("Stop the world")),
            ActivityKind::Sweep => (Group::Collector, Some("Sweeping")),
            ActivityKind::MarkAssist => (Group::Collector, Some("Assists by other goroutines")),
            ActivityKind::Task => (Group::Work, Some("Tasks")),
            ActivityKind::Region => (Group::Work, Some("Other regions")),
        };
        let (parent, rank) = (self.group(canvas, group), activity.kind as usize);
        let track = name.map_or(parent, |name| {
            let spec =
                TrackSpec { name, parent: Some(parent), rank: rank as i32, ..<_>::default() };
            self.rows[rank].get_or_insert_with(|| Lanes::new(spec)).take(
                canvas,
                activity.start,
                end,
            )
        });
        let number =
            |key, value: Option<u64>| value.map_or(Arg::None, |value| Arg::Number(key, value));
        let args = [
            number(canvas.keys.task, activity.task.map(|task| task.0)),
            number(canvas.keys.parent, activity.parent.map(|task| task.0)),
            number(canvas.keys.goroutine, activity.goroutine.map(u64::from)),
            canvas.stack(activity.stack, &world.symbols),
            canvas.unfinished(activity.cut || !finished),
        ];
        let label = canvas.activity(activity, &world.symbols);
        canvas.out.slice(track, activity.start.0, end.0, label, &args);
    }

    fn group(&mut self, canvas: &mut Canvas, group: Group) -> Track {
        *self.groups[group as usize].get_or_insert_with(|| canvas.group(group, None))
    }

    fn thread(&mut self, canvas: &mut Canvas, thread: Thread, world: &World) -> Track {
        let parent = self.group(canvas, Group::Threads);
        *self
            .threads
            .entry(thread)
            .get_or_insert_with(|| canvas.numbered(parent, 'M', world.thread(thread).id))
    }
}
