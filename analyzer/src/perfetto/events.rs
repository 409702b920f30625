//! The rows that belong to no one goroutine: steals and preemptions, the collector, tasks and threads.

use super::canvas::{Canvas, Group, Lanes};
use super::format::{Arg, Arrow, Table, Track, TrackSpec};
use super::goroutines::Goroutines;
use super::happening::{Class, Happening, What};
use super::plan::{Plan, Sieve};
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{Activity, ActivityKind, Proc, Thread, World};

/// Tracks are declared when first drawn on, so that there is no empty one.
pub struct Events {
    sieves: [Sieve; Class::PLURALS.len()],
    groups: [Option<Track>; Group::Threads as usize + 1],
    rows: [Option<Lanes>; ActivityKind::Region as usize + 1],
    logs: Option<Track>,
    procs: Dense<Proc, Option<Track>>,
    threads: Dense<Thread, Option<Track>>,
    arrows: u64,
}

impl Events {
    pub fn new(plan: &Plan) -> Self {
        Self {
            sieves: plan.sieves,
            groups: <_>::default(),
            rows: <_>::default(),
            logs: None,
            procs: Dense::default(),
            threads: Dense::default(),
            arrows: 0,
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
            What::Steal { thief, victim, is_inferred } => {
                self.arrows += 1;
                let inferred = if is_inferred { " (inferred)" } else { "" };
                let name = |p: Option<Proc>| {
                    p.map_or("another P".into(), |p| format!("P{}", world.proc(p).id))
                };
                if let Some(victim) = victim {
                    let track = self.proc(canvas, victim, world);
                    let label = canvas
                        .label("stolen", &format!("stolen by {}{inferred}", name(Some(thief))));
                    canvas.out.mark(
                        track,
                        start.0,
                        label,
                        Some(Arrow::Tail(self.arrows)),
                        &[goroutine],
                    );
                }
                let track = self.proc(canvas, thief, world);
                let label =
                    canvas.label("steal", &format!("steal from {}{inferred}", name(victim)));
                canvas.out.mark(
                    track,
                    end.0,
                    label,
                    victim.map(|_| Arrow::Head(self.arrows)),
                    &[goroutine],
                );
            }
            What::Preemption { p, cause, stack } => {
                let track = match p {
                    Some(p) => self.proc(canvas, p, world),
                    None => self.group(canvas, Group::Scheduler),
                };
                let label = canvas.label("preemption", &format!("preempted: {cause}"));
                let function = g.and_then(|g| world.function(g)).map_or(Arg::None, |function| {
                    Arg::Interned(
                        canvas.out.intern(Table::Key, "function"),
                        canvas.out.intern(Table::Value, &function),
                    )
                });
                let stack = canvas.stack(stack, symbols);
                canvas.out.mark(track, start.0, label, None, &[goroutine, function, stack]);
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

    fn proc(&mut self, canvas: &mut Canvas, p: Proc, world: &World) -> Track {
        let parent = self.group(canvas, Group::Scheduler);
        *self.procs.entry(p).get_or_insert_with(|| numbered(canvas, parent, 'P', world.proc(p).id))
    }

    fn thread(&mut self, canvas: &mut Canvas, thread: Thread, world: &World) -> Track {
        let parent = self.group(canvas, Group::Threads);
        *self
            .threads
            .entry(thread)
            .get_or_insert_with(|| numbered(canvas, parent, 'M', world.thread(thread).id))
    }
}

fn numbered(canvas: &mut Canvas, parent: Track, letter: char, id: u64) -> Track {
    let (name, rank) = (format!("{letter}{id}"), id.try_into().unwrap_or(i32::MAX));
    canvas.out.track(TrackSpec { name: &name, parent: Some(parent), rank, ..<_>::default() })
}
