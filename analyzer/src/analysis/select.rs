//! The first pass of a selection: which goroutines match, and when they work for a task or in a region.

use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

use regex::Regex;

use crate::dense::Dense;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, GoId, Name, Note, Slot, StackId, TaskId,
    Transition, Work, World,
};
use crate::{Error, Nanos, Scope, Trace};

/// A task by its id, or every task of a name.
#[derive(Clone, Debug)]
pub enum TaskChoice {
    /// One task.
    Id(TaskId),
    /// All of this name.
    Name(String),
}

impl FromStr for TaskChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::Name(text.into()), |id| Self::Id(TaskId(id))))
    }
}

/// What to select. Where several parts are set, all must hold.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Goroutines with a function that matches in any of their stacks.
    pub matching: Option<Regex>,
    /// The work of this task and its children: the goroutine that began it until it ends, its
    /// regions, and the goroutines started from either, until it ends.
    pub task: Option<TaskChoice>,
    /// The time inside regions of this name.
    pub region: Option<String>,
}

impl Selection {
    /// Narrows `scope` to the selection, reading the trace once if anything is selected.
    pub fn narrow(&self, trace: &Trace, mut scope: Scope) -> Result<Scope, Error> {
        if self.matching.is_some() || self.task.is_some() || self.region.is_some() {
            let mut selector = Selector {
                selection: self,
                slots: Dense::default(),
                matching_stacks: Dense::default(),
                members: <_>::default(),
                work: Work::default(),
            };
            trace.run(&scope, &mut selector)?;
            scope.work = Some(Arc::new(selector.work));
        }
        Ok(scope)
    }
}

#[derive(Default)]
struct Candidate {
    matches: bool,
    /// The selected tasks that it works for, once for each reason that it does.
    tasks: Vec<TaskId>,
    /// How many selected regions it is in.
    regions: u32,
    since: Option<Nanos>,
    times: Vec<std::ops::Range<Nanos>>,
}

struct Selector<'a> {
    selection: &'a Selection,
    slots: Dense<Slot, Candidate>,
    matching_stacks: Dense<StackId, Option<bool>>,
    /// Each open selected task, and the goroutines that work for it until it ends.
    members: foldhash::HashMap<TaskId, Vec<(Slot, GoId)>>,
    work: Work,
}

impl Selector<'_> {
    #[inline]
    fn see(&mut self, g: Option<Slot>, stack: Option<StackId>, world: &World) {
        let (Some(pattern), Some(g), Some(stack)) = (&self.selection.matching, g, stack) else {
            return;
        };
        let matches =
            || world.symbols.frames(Some(stack)).any(|frame| pattern.is_match(&frame.function));
        self.slots.entry(g).matches |=
            *self.matching_stacks.entry(stack).get_or_insert_with(matches);
    }

    /// Changes what a goroutine works on, and notes when that starts or stops being selected.
    fn update(&mut self, g: Slot, at: Nanos, change: impl FnOnce(&mut Candidate)) {
        let candidate = self.slots.entry(g);
        change(candidate);
        let is_selected = (self.selection.task.is_none() || !candidate.tasks.is_empty())
            && (self.selection.region.is_none() || candidate.regions > 0);
        if is_selected {
            candidate.since.get_or_insert(at);
        } else if let Some(since) = candidate.since.take() {
            // A region whose beginning is dated back covers those that it held.
            candidate.times.truncate(candidate.times.partition_point(|time| time.start < since));
            candidate
                .times
                .push(since.max(candidate.times.last().map_or(since, |last| last.end))..at);
        }
    }

    fn join(&mut self, g: Slot, task: TaskId, at: Nanos, world: &World) {
        if let Some(members) = self.members.get_mut(&task) {
            members.push((g, world.goroutine(g).id));
            self.update(g, at, |candidate| candidate.tasks.push(task));
        }
    }

    fn leave(&mut self, g: Slot, task: TaskId, at: Nanos) {
        self.update(g, at, |candidate| {
            if let Some(index) = candidate.tasks.iter().position(|&held| held == task) {
                candidate.tasks.remove(index);
            }
        });
    }

    fn is_selected_task(&self, task: &Activity, world: &World) -> bool {
        let is_chosen = match &self.selection.task {
            None => false,
            Some(TaskChoice::Id(id)) => task.task == Some(*id),
            Some(TaskChoice::Name(name)) => is_named(task.name, name, world),
        };
        is_chosen || task.parent.is_some_and(|parent| self.members.contains_key(&parent))
    }

    fn region(&mut self, g: Slot, region: &Activity, begins: bool, at: Nanos, world: &World) {
        if self.selection.region.as_ref().is_some_and(|name| is_named(region.name, name, world)) {
            let step = if begins { 1 } else { -1 };
            self.update(g, at, |candidate| {
                candidate.regions = candidate.regions.saturating_add_signed(step)
            });
        }
        let is_chosen =
            |task| matches!(self.selection.task, Some(TaskChoice::Id(id)) if id == task);
        match region.task {
            Some(task) if !begins => self.leave(g, task, at),
            Some(task) if is_chosen(task) || self.members.contains_key(&task) => {
                self.update(g, at, |candidate| candidate.tasks.push(task));
            }
            _ => {}
        }
    }
}

fn is_named(name: Option<Name>, text: &str, world: &World) -> bool {
    name.is_some_and(|name| &**world.symbols.name(name) == text)
}

impl Analysis for Selector<'_> {
    #[inline]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let &Transition { g, at, by, cause, ref opened, .. } = transition;
        self.see(Some(g), world.goroutine(g).stack, world);
        self.see(by, opened.stack, world);
        if !transition.closed.state.is_live() {
            self.update(g, at, |_| {});
        }
        if let (Cause::Create, Some(creator)) = (cause, by)
            && let Some(&task) = self.slots.entry(creator).tasks.last()
        {
            self.join(g, task, at, world);
        }
    }

    fn note(&mut self, note: &Note, world: &World) {
        let (activity, begins) = match note.fact {
            Fact::Begin(activity) => (activity, true),
            Fact::End { activity, .. } => (activity, false),
            Fact::Sample(stack) | Fact::Log { stack, .. } => return self.see(note.g, stack, world),
            _ => return,
        };
        self.see(note.g.filter(|_| begins), activity.stack, world);
        match (activity.kind, activity.task, note.g) {
            (ActivityKind::Region, _, Some(g)) => self.region(g, activity, begins, note.at, world),
            (ActivityKind::Task, Some(task), g)
                if begins && self.is_selected_task(activity, world) =>
            {
                self.members.insert(task, Vec::new());
                // A task that is open when a window starts is announced on no goroutine.
                let beginner =
                    || world.goroutines().find(|(_, live)| Some(live.id) == activity.goroutine);
                if let Some(g) =
                    g.or_else(|| activity.goroutine.and_then(|_| beginner()).map(|(g, _)| g))
                {
                    self.join(g, task, note.at, world);
                }
            }
            (ActivityKind::Task, Some(task), _) if !begins => {
                for (g, id) in self.members.remove(&task).unwrap_or_default() {
                    if world.goroutine(g).id == id && world.goroutine(g).span.state.is_live() {
                        self.leave(g, task, note.at);
                    }
                }
            }
            _ => {}
        }
    }

    fn retire(&mut self, g: Slot, world: &World) {
        let Candidate { matches, since, mut times, .. } = self.slots.take(g);
        times.extend(since.map(|since| since..world.now));
        if (matches || self.selection.matching.is_none()) && !times.is_empty() {
            self.work.entry(world.goroutine(g).id).or_default().extend(times);
        }
    }
}
