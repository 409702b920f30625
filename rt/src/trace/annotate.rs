//! Tasks, regions and logs, as in Go's `runtime/trace`. Outside a goroutine they record nothing.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gmpscope_tracer::stacks::StackId;
use gmpscope_tracer::{RegionName, Writer};

use crate::machine::{Local, Thread};
use crate::park::{Site, new_object_id};
use crate::task::{GoId, Goroutine};

/// Runs `write` if the current goroutine is being recorded.
#[inline]
fn annotate(site: Site, write: impl FnOnce(&mut Writer<'_>, Option<StackId>)) {
    Thread::with_goroutine(|thread, _| {
        if let stack @ Some(_) = thread.capture(Some(site)) {
            thread.enter().write_running(|writer| write(writer, stack));
        }
    });
}

/// Records a message that belongs to no task. Text past 1,024 bytes is cut.
#[track_caller]
pub fn log(category: &str, message: &str) {
    TaskId::BACKGROUND.log(category, message);
}

/// Names a [`Task`], for the goroutines that work on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId(u64);

impl TaskId {
    /// Stands for no task.
    pub const BACKGROUND: Self = Self(0);

    /// The number that traces show.
    pub fn get(self) -> u64 {
        self.0
    }

    /// Begins a task within this one.
    #[track_caller]
    pub fn child(self, name: &str) -> Task {
        let (id, site) = (Self(new_object_id()), Location::caller());
        annotate(site, |writer, stack| writer.task_begin(id.0, self.0, name, stack));
        Task { id, site }
    }

    /// Begins a region of this task on the current goroutine.
    #[track_caller]
    pub fn region(self, name: &str) -> Region {
        let site = Location::caller();
        let serial = Thread::with_goroutine(|thread, goroutine| {
            let stack = thread.capture(Some(site))?;
            let region = RegionName { serial: 0, task: self.0, name: name.into() };
            Some(regions_of(goroutine, |regions| {
                regions.begin(&mut thread.enter(), goroutine.id(), region, stack)
            }))
        });
        Region { serial: serial.flatten(), site }
    }

    /// Records a message that belongs to this task. Text past 1,024 bytes is cut.
    #[track_caller]
    pub fn log(self, category: &str, message: &str) {
        annotate(Location::caller(), |writer, stack| writer.log(self.0, category, message, stack));
    }
}

/// One logical operation, such as a request, over any number of goroutines. It ends when dropped.
///
/// ```
/// use gmpscope_rt::trace::Task;
/// # gmpscope_rt::block_on(async {
/// let request = Task::begin("request");
/// let lookup = request.region("lookup");
/// request.log("user", "ada");
/// drop(lookup);
/// # });
/// ```
#[derive(Debug)]
#[must_use = "the task ends when this is dropped"]
pub struct Task {
    id: TaskId,
    site: Site,
}

impl Task {
    /// Begins a task that has no parent.
    #[track_caller]
    pub fn begin(name: &str) -> Self {
        TaskId::BACKGROUND.child(name)
    }

    /// Its id, which other goroutines can copy.
    pub fn id(&self) -> TaskId {
        self.id
    }
}

impl std::ops::Deref for Task {
    type Target = TaskId;

    fn deref(&self) -> &TaskId {
        &self.id
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        annotate(self.site, |writer, stack| writer.task_end(self.id.0, stack));
    }
}

/// A stretch of one goroutine's time, awaits included. It ends when that goroutine drops it, or ends.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    /// `None` if its beginning was not recorded.
    serial: Option<u64>,
    site: Site,
}

impl Region {
    /// Begins a region that belongs to no task.
    #[track_caller]
    pub fn begin(name: &str) -> Self {
        TaskId::BACKGROUND.region(name)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let Some(serial) = self.serial else { return };
        Thread::with_goroutine(|thread, goroutine| {
            let stack = thread.capture(Some(self.site));
            regions_of(goroutine, |regions| {
                regions.end(&mut thread.enter(), goroutine.id(), serial, stack)
            });
        });
    }
}

/// `goroutine` is the one that this thread is polling, and `with` runs no user code.
fn regions_of<R>(goroutine: Goroutine, with: impl FnOnce(&mut Regions) -> R) -> R {
    // SAFETY: only the polling thread touches them, and nothing here does so twice at once.
    with(unsafe { &mut *goroutine.regions.get() })
}

/// A goroutine's open regions, outermost first. Boxed, since most goroutines never have one.
#[derive(Default)]
#[expect(
    clippy::box_collection,
    reason = "one word in every goroutine's header, rather than three"
)]
pub(crate) struct Regions(Option<Box<Vec<RegionName>>>);

impl Regions {
    fn begin(
        &mut self,
        local: &mut Local,
        goroutine: GoId,
        mut region: RegionName,
        stack: StackId,
    ) -> u64 {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        region.serial = SERIALS.fetch_add(1, Relaxed);
        local.write_running(|writer| writer.region_begin(goroutine.0, &region, Some(stack)));
        self.0.get_or_insert_default().push_mut(region).serial
    }

    /// Go's reader rejects regions that overlap, as those of joined futures may. So the ones begun
    /// after this one are ended with it, and begun again.
    fn end(&mut self, local: &mut Local, goroutine: GoId, serial: u64, stack: Option<StackId>) {
        let Some(open) = &mut self.0 else { return };
        let Some(at) = open.iter().rposition(|region| region.serial == serial) else { return };
        local.write_running(|writer| {
            open[at..]
                .iter()
                .rev()
                .for_each(|region| writer.region_end(goroutine.0, region, stack));
            open[at + 1..]
                .iter()
                .for_each(|region| writer.region_begin(goroutine.0, region, stack));
        });
        open.remove(at);
    }

    #[inline(always)]
    pub(super) fn end_all(&mut self, local: &mut Local, goroutine: GoId) {
        if let Some(open) = self.0.take() {
            local.write(|writer, _| {
                open.iter().rev().for_each(|region| writer.region_end(goroutine.0, region, None))
            });
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
