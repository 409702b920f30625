//! Lets the one thread that keeps using a lock do so without atomic operations.
//!
//! That thread stores a flag and then checks that it is still favoured; a newcomer withdraws the favour
//! and then checks the flag. The newcomer has the kernel fence every thread in between, so the favoured
//! one needs no fence of its own. That interrupts every core, so favours are rationed.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, compiler_fence};

use crossbeam_utils::CachePadded;

use crate::atomics::Ordering::{Relaxed, SeqCst};
use crate::atomics::{AtomicBool, fence, lock};
pub(crate) use crate::claim::fence_owners as heavy_fence;
use crate::os;

/// How many undisturbed uses of a lock earn a favour.
pub(crate) const STREAK: u32 = 4_096;
/// The whole process grants, and so withdraws, at most one favour in this time.
const NANOS_BETWEEN_FAVOURS: u64 = 1_000_000;

/// Whether a lock may favour a thread now.
pub(crate) fn may_favour() -> bool {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let now = crate::time::nanos();
    let take_turn = |next| (next <= now).then_some(now + NANOS_BETWEEN_FAVOURS);
    cfg!(loom)
        || os::can_fence_all_threads() && NEXT.fetch_update(Relaxed, Relaxed, take_turn).is_ok()
}

/// Goes between the favoured thread's store and its check, where a newcomer has [`heavy_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    if cfg!(loom) { fence(SeqCst) } else { compiler_fence(SeqCst) }
}

/// Set while its thread is inside a lock that favours it. Locks point at it for as long as they like, so
/// it is never freed: a thread that ends leaves it, favours and all, to a later one.
pub(super) type Seat = CachePadded<AtomicBool>;

static VACANT: Mutex<Vec<&'static Seat>> = Mutex::new(Vec::new());

/// Vacates the seat when its thread ends.
struct Tenancy(&'static Seat);

impl Drop for Tenancy {
    fn drop(&mut self) {
        SEAT.with(|seat| seat.set(None));
        lock(&VACANT).push(self.0);
    }
}

#[cfg(loom)]
loom::thread_local!(static SEAT: Cell<Option<&'static Seat>> = Cell::new(None));
#[cfg(not(loom))]
thread_local!(static SEAT: Cell<Option<&'static Seat>> = const { Cell::new(None) });

/// This thread's seat, if it has ever been favoured.
#[inline(always)]
pub(super) fn seat() -> Option<&'static Seat> {
    SEAT.with(Cell::get)
}

/// A number that no other live thread has.
#[inline(always)]
pub(super) fn thread_key() -> usize {
    SEAT.with(|seat| std::ptr::from_ref(seat).addr())
}

/// Gives this thread a seat, unless it is ending.
pub(super) fn take_seat() -> Option<&'static Seat> {
    fn new_seat() -> &'static Seat {
        Box::leak(Box::default())
    }
    thread_local!(static TENANCY: Tenancy = Tenancy(lock(&VACANT).pop().unwrap_or_else(new_seat)));
    let taken =
        if cfg!(loom) { Some(new_seat()) } else { TENANCY.try_with(|tenancy| tenancy.0).ok() };
    SEAT.with(|seat| seat.set(taken));
    taken
}
