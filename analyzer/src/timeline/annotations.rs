//! The program's own tasks, regions and logs. A request has several, so they are compiled with the analysis.

use super::stitcher::{Fault, Place, Stitcher};
use super::{Activity, ActivityKind as Kind, Analysis, Fact, Name, Slot, TaskId};
use crate::decode::{LocalStack, LocalString};
use crate::order::{Event, Wide};

fn task_id(id: Wide) -> Option<TaskId> {
    (id.0 != 0).then_some(TaskId(id.0))
}

impl Stitcher {
    #[inline(never)]
    pub fn begin_region(
        &mut self,
        analysis: &mut impl Analysis,
        event: &Event,
        task: Wide,
        name: Option<LocalString>,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let place = self.place(event);
        let (g, name, stack) = (place.g()?, self.text(name), self.own_stack(place.g, stack).0);
        let region =
            Activity { task: task_id(task), ..self.activity(Kind::Region, place, name, stack) };
        self.activities.of_goroutine.entry(g).push(region);
        self.begin(analysis, place, region);
        Ok(())
    }

    #[inline(never)]
    pub fn end_region(
        &mut self,
        analysis: &mut impl Analysis,
        event: &Event,
        task: Wide,
        name: Option<LocalString>,
    ) -> Result<(), Fault> {
        let place = self.place(event);
        let (g, task, name) = (place.g()?, task_id(task), self.text(name));
        let innermost =
            self.activities.of_goroutine.entry(g).pop_if(|open| open.kind == Kind::Region);
        let region = innermost.unwrap_or_else(|| self.region_ended(analysis, event, g, task, name));
        let nests = (region.task, region.name) == (task, name);
        self.end(analysis, place, &Activity { kind: Kind::Region, ..region }, nests);
        if nests { Ok(()) } else { Err("a region ends while one inside it is open") }
    }

    /// The region that ends although it is not the last thing that `g` began.
    #[cold]
    fn region_ended(
        &mut self,
        analysis: &mut dyn Analysis,
        event: &Event,
        g: Slot,
        task: Option<TaskId>,
        name: Option<Name>,
    ) -> Activity {
        let place = self.place(event);
        match self.innermost(g, Kind::Region) {
            Some(index) => self.activities.of_goroutine[g].remove(index),
            None => {
                let region = Activity { task, ..self.earlier(Kind::Region, place, name) };
                self.begin(analysis, place, region)
            }
        }
    }

    #[inline(never)]
    pub fn begin_task(
        &mut self,
        analysis: &mut impl Analysis,
        event: &Event,
        [task, parent]: [Wide; 2],
        name: Option<LocalString>,
        stack: Option<LocalStack>,
    ) -> Result<(), Fault> {
        let place = self.place(event);
        let (name, stack) = (self.text(name), self.own_stack(place.g, stack).0);
        let (id, parent) = (TaskId(task.0), task_id(parent));
        let task =
            Activity { task: Some(id), parent, ..self.activity(Kind::Task, place, name, stack) };
        let old = self.activities.tasks.insert(id, task);
        let outcome = self.displace(analysis, place, old);
        self.begin(analysis, place, task);
        outcome
    }

    #[inline(never)]
    pub fn end_task(&mut self, analysis: &mut impl Analysis, event: &Event, task: Wide) {
        let place = self.place(event);
        let id = TaskId(task.0);
        let task = self.activities.tasks.remove(&id).unwrap_or_else(|| {
            let nowhere = Place::default();
            let task = Activity { task: Some(id), ..self.earlier(Kind::Task, nowhere, None) };
            self.begin(analysis as &mut dyn Analysis, nowhere, task)
        });
        self.end(analysis, place, &Activity { kind: Kind::Task, ..task }, true);
    }

    #[inline(never)]
    pub fn log(
        &mut self,
        analysis: &mut impl Analysis,
        event: &Event,
        task: Wide,
        [key, value]: [Option<LocalString>; 2],
        stack: Option<LocalStack>,
    ) {
        let place = self.place(event);
        let stack = self.own_stack(place.g, stack).0;
        let tables = &self.locals.symbols.tables;
        let (key, value) = (tables.bytes(key), tables.bytes(value));
        analysis
            .note(&place.note(Fact::Log { task: task_id(task), key, value, stack }), &self.world);
    }
}
