//! Tasks, regions and logs, as in Go's `runtime/trace`. Outside a goroutine they record nothing.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use gmpscope_tracer::stacks::StackId;
use gmpscope_tracer::{RegionName, Writer};

use crate::machine::{Local, Thread};
use crate::park::{Site, new_object_id};
use crate::task::{GoId, Goroutine};

/// Runs `write` if the current goroutine is being recorded.
#[inline]
fn annotate(site: Option<Site>, write: impl FnOnce(&mut Writer<'_>, Option<StackId>)) {
    Thread::with_goroutine(|thread, _| {
        if let stack @ Some(_) = thread.capture(site) {
            thread.enter().write_running(|writer| write(writer, stack));
        }
    });
}

thread_local!(static CURRENT: Cell<TaskId> = const { Cell::new(TaskId::BACKGROUND) });

/// Records a message that belongs to the [current](TaskId::current) task. Text past 1,024 bytes is cut.
#[track_caller]
pub fn log(category: &str, message: &str) {
    TaskId::current().log(category, message);
}

/// Names a [`Task`], for the goroutines that work on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId(u64);

impl TaskId {
    /// Stands for no task.
    pub const BACKGROUND: Self = Self(0);

    /// The request that `http::serve` is running this code for, or the task that was
    /// [entered](Self::enter); otherwise [`BACKGROUND`](Self::BACKGROUND).
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Makes this the current task during `work`.
    pub fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(TaskId);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    /// The number that traces show.
    pub fn get(self) -> u64 {
        self.0
    }

    /// Begins a task within this one.
    #[track_caller]
    pub fn child(self, name: &str) -> Task {
        self.child_at(name, Some(Location::caller()))
    }

    /// Adapters call the `_at` forms without a site, since theirs would be a line of the runtime.
    pub(crate) fn child_at(self, name: &str, site: Option<Site>) -> Task {
        let id = Self(new_object_id());
        annotate(site, |writer, stack| writer.task_begin(id.0, self.0, name, stack));
        Task { id, site }
    }

    /// Begins a region of this task on the current goroutine.
    #[track_caller]
    pub fn region(self, name: &str) -> Region {
        self.region_at(name, Some(Location::caller()))
    }

    pub(crate) fn region_at(self, name: &str, site: Option<Site>) -> Region {
        let lease = Thread::with_goroutine(|thread, goroutine| {
            let stack = thread.capture(site)?;
            let region = RegionName { serial: 0, task: self.0, name: name.into() };
            Some(regions_of(goroutine, |regions| {
                regions.begin(&mut thread.enter(), goroutine.id(), region, stack)
            }))
        });
        Region { lease: lease.flatten(), site }
    }

    /// Records a message that belongs to this task. Text past 1,024 bytes is cut.
    #[track_caller]
    pub fn log(self, category: &str, message: &str) {
        self.log_at(category, message, Some(Location::caller()));
    }

    pub(crate) fn log_at(self, category: &str, message: &str, site: Option<Site>) {
        annotate(site, |writer, stack| writer.log(self.0, category, message, stack));
    }

    /// Ends this task's regions on the current goroutine, whoever holds them.
    #[cfg(feature = "hyper")]
    pub(crate) fn end_regions(self) {
        end_regions(None, |open| open.region.task == self.0);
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
    site: Option<Site>,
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
/// If another goroutine drops it, it ends when its own next begins a region.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    /// `None` if its beginning was not recorded.
    lease: Option<Arc<()>>,
    site: Option<Site>,
}

impl Region {
    /// Begins a region of the [current](TaskId::current) task.
    #[track_caller]
    pub fn begin(name: &str) -> Self {
        TaskId::current().region(name)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.lease.take().is_some() {
            end_regions(self.site, OpenRegion::is_abandoned);
        }
    }
}

fn end_regions(site: Option<Site>, is_over: impl Fn(&OpenRegion) -> bool) {
    Thread::with_goroutine(|thread, goroutine| {
        regions_of(goroutine, |regions| {
            if regions.0.as_ref().is_some_and(|open| !open.is_empty()) {
                let stack = thread.capture(site);
                regions.end(&mut thread.enter(), goroutine.id(), is_over, stack);
            }
        });
    });
}

struct OpenRegion {
    region: RegionName,
    /// Dead once its [`Region`] has been dropped, on whichever thread.
    lease: Weak<()>,
}

impl OpenRegion {
    fn is_abandoned(&self) -> bool {
        self.lease.strong_count() == 0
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
pub(crate) struct Regions(Option<Box<Vec<OpenRegion>>>);

impl Regions {
    fn begin(
        &mut self,
        local: &mut Local,
        goroutine: GoId,
        mut region: RegionName,
        stack: StackId,
    ) -> Arc<()> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        self.end(local, goroutine, OpenRegion::is_abandoned, None);
        region.serial = SERIALS.fetch_add(1, Relaxed);
        local.write_running(|writer| writer.region_begin(goroutine.0, &region, Some(stack)));
        let lease = Arc::new(());
        self.0.get_or_insert_default().push(OpenRegion { region, lease: Arc::downgrade(&lease) });
        lease
    }

    /// Go's reader rejects regions that overlap, as those of joined futures may. So the ones begun
    /// after one that is over are ended with it, and begun again.
    fn end(
        &mut self,
        local: &mut Local,
        goroutine: GoId,
        is_over: impl Fn(&OpenRegion) -> bool,
        stack: Option<StackId>,
    ) {
        let Some(open) = &mut self.0 else { return };
        let Some(at) = open.iter().position(&is_over) else { return };
        local.write_running(|writer| {
            open[at..].iter().rev().for_each(|o| writer.region_end(goroutine.0, &o.region, stack));
        });
        open.extract_if(at.., |open| is_over(open)).for_each(drop);
        if at < open.len() {
            local.write_running(|writer| {
                open[at..].iter().for_each(|o| writer.region_begin(goroutine.0, &o.region, stack));
            });
        }
    }

    #[inline(always)]
    pub(super) fn end_all(&mut self, local: &mut Local, goroutine: GoId) {
        if let Some(open) = self.0.take() {
            local.write(|writer, _| {
                open.iter().rev().for_each(|o| writer.region_end(goroutine.0, &o.region, None))
            });
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
