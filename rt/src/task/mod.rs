//! Goroutines as objects: starting, running and freeing them. Where they run is `sched`'s business.

mod cell;
mod header;
mod info;
mod join;
mod pool;
pub(crate) mod signal;
pub(crate) mod waker;

use std::panic::Location;
use std::sync::Arc;

use cell::Cell;
pub(crate) use cell::contain;
pub use header::GoId;
pub(crate) use header::{Declared, Goroutine, Header};
pub use info::{GoroutineInfo, Memory, Wait};
pub use join::{JoinError, JoinHandle};
pub(crate) use pool::{Cache, Pool};

use crate::machine::Thread;
use crate::park::Site;
use crate::runtime::Handle;
use crate::sched::Shared;
use crate::state::GoState;

/// Starts a goroutine. It runs whether or not its handle is kept.
///
/// ```
/// let answer = gmpscope_rt::block_on(async { gmpscope_rt::go(async { 6 * 7 }).await });
/// assert_eq!(answer.unwrap(), 42);
/// ```
///
/// # Panics
/// Outside a runtime. Plain threads use [`Handle::go`].
#[track_caller]
#[inline]
pub fn go<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    go_as::<F, F>(future, Location::caller())
}

/// Starts a goroutine in the current runtime, named in traces and dumps after the type `Name`.
#[track_caller]
#[inline]
pub(crate) fn go_as<Name: ?Sized, F>(future: F, site: Site) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let spawned = Thread::with(|thread| {
        // SAFETY: the future borrows nothing.
        Some(unsafe { spawn_unchecked::<Name, F>(&thread?.shared, future, site) })
    });
    spawned
        .expect("`go` was called outside a runtime: call it within `block_on`, or use `Handle::go`")
}

/// Starts a goroutine in `runtime`, named in traces and dumps after the type `Name`.
pub(crate) fn spawn_as<Name: ?Sized, F>(
    runtime: &Handle,
    future: F,
    site: Site,
) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    // SAFETY: the future borrows nothing.
    unsafe { spawn_unchecked::<Name, F>(&runtime.shared, future, site) }
}

/// # Safety
/// What the future or its output borrows must stay valid until the handle has given its result.
#[inline]
pub(crate) unsafe fn spawn_unchecked<Name: ?Sized, F>(
    shared: &Arc<Shared>,
    future: F,
    site: Site,
) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send,
{
    let goroutine = allocate(shared, Cell::<Name, F>::VTABLE, site);
    // SAFETY: the cell is fresh and of the table's class. `occupy` counted the handle's reference.
    unsafe {
        Cell::<Name, F>::store(goroutine, future);
        launch(shared, goroutine, site);
        JoinHandle::new(goroutine)
    }
}

fn allocate(shared: &Arc<Shared>, vtable: &'static cell::Vtable, site: Site) -> Goroutine {
    let (goroutine, creator) = Thread::with_own(shared, |thread| match thread {
        Some(thread) => (
            thread.cells.borrow_mut().allocate(shared, vtable.class),
            thread.goroutine().map(|g| g.id()),
        ),
        None => (Pool::allocate(shared, vtable.class), None),
    });
    goroutine.occupy(vtable, creator, site);
    goroutine
}

/// # Safety
/// The goroutine is idle, and holds its future.
unsafe fn launch(shared: &Shared, goroutine: Goroutine, site: Site) {
    let started = Thread::with_own(shared, |thread| match thread {
        Some(thread) => {
            let stack = thread.capture(Some(site));
            thread.enter().launch(shared, goroutine, stack)
        }
        None => shared
            .as_outsider(|local| local.launch(shared, goroutine, shared.capture_outside(site))),
    });
    if !started {
        // SAFETY: no queue has it, so it is still ours.
        unsafe { goroutine.cancel(GoState::Idle) };
    }
}

impl Goroutine {
    /// Polls the future, or drops it if it was aborted. True once it is gone.
    ///
    /// # Safety
    /// The goroutine is not done, and the caller is the one thread that runs it.
    #[inline(always)]
    pub unsafe fn run(self) -> bool {
        let abort = self.signal.begin_poll().is_aborted();
        // SAFETY: the table is this cell's; the rest is passed on to the caller.
        unsafe { (self.vtable().run)(self, abort) }
    }

    /// Drops the future at shutdown, and gives up the scheduler's reference.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn cancel(self, from: GoState) {
        self.signal.abort();
        // Waking clears the parked flag, and after shutdown nobody else acts on it.
        self.signal.wake(false);
        // SAFETY: passed on to the caller. The regions go with the right to run it.
        unsafe {
            self.run();
            (*self.regions.get()).clear();
        }
        self.state.change(from, GoState::Dead);
        self.release_dead();
    }

    /// Gives up the references that the scheduler held.
    #[inline(always)]
    pub fn release_dead(self) {
        if self.signal.release(1 + u64::from(self.take_spare())) {
            self.free();
        }
    }

    /// Gives up one reference.
    #[inline]
    pub fn release(self) {
        if self.signal.release(1) {
            self.free();
        }
    }

    /// Returns the cell of a goroutine that has no references left.
    #[inline]
    pub fn free(self) {
        let class = self.vtable().class;
        Thread::with(|thread| match thread.filter(|thread| self.belongs_to(&thread.shared)) {
            Some(thread) => thread.cells.borrow_mut().free(&thread.shared, class, self),
            None => Pool::free(&self.shared().arc(), class, &[self]),
        });
    }
}
