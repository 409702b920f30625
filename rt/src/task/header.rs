//! The goroutine (G): the header that starts each cell, whatever future follows it.

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

use super::cell::Vtable;
use super::signal::{Seen, Signal};
use crate::park::{Site, WaitReason, Waiter};
use crate::sched::Shared;
use crate::state::{GoState, StateCell};
use crate::trace::{Entry, GoMark, Regions, StackId};

/// A goroutine's id: unique within its runtime, and the one that traces and dumps show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GoId(pub u64);

impl fmt::Display for GoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A `&'static T` that scans may read while its owner changes it.
struct Shown<T>(AtomicPtr<T>);

impl<T> Shown<T> {
    fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    fn get(&self) -> Option<&'static T> {
        // SAFETY: `set` stores only null and static references, to data that never changes.
        unsafe { self.0.load(Relaxed).as_ref() }
    }

    #[inline(always)]
    fn set(&self, value: Option<&'static T>) {
        self.0
            .store(value.map_or(ptr::null_mut(), |value| ptr::from_ref(value).cast_mut()), Relaxed);
    }
}

/// What a goroutine said that it waits for, in its last poll.
#[derive(Clone, Copy)]
pub(crate) struct Declared {
    pub reason: WaitReason,
    pub site: Option<Site>,
    pub object: u64,
    pub stack: Option<StackId>,
}

/// A cell keeps its header for as long as the runtime lives, so scans may read any atomic here at any
/// time. Apart from `signal` and `mark`, each is written by the thread that owns the goroutine's next
/// transition, and published by `state`.
#[repr(C)]
pub(crate) struct Header {
    pub signal: Signal,
    pub mark: GoMark,
    pub state: StateCell<GoState>,
    wait_reason: AtomicU8,
    /// How many waits the last poll declared.
    waits: AtomicU8,
    /// The reference of the waker that woke it is kept for its next waiter, which saves counting twice.
    spare: AtomicBool,
    wait_stack: AtomicU32,
    wait_site: Shown<Location<'static>>,
    wait_object: AtomicU64,
    /// When it parked, on the coarse clock.
    pub parked_at: AtomicU32,
    /// The only M that may run it, or 0.
    pub locked_to: AtomicU32,
    vtable: Shown<Vtable>,
    shared: NonNull<Shared>,
    id: AtomicU64,
    creator: AtomicU64,
    created_at: Shown<Location<'static>>,
    /// Guarded by the `JOINER` flag.
    pub(super) joiner: UnsafeCell<Option<Waiter>>,
    /// Touched only by the thread that is running the goroutine.
    pub regions: UnsafeCell<Regions>,
}

impl Header {
    pub(super) fn vacant(shared: NonNull<Shared>) -> Self {
        Self {
            signal: Signal::new(),
            mark: GoMark::default(),
            state: StateCell::new(GoState::Dead),
            wait_reason: 0.into(),
            waits: 0.into(),
            spare: false.into(),
            wait_stack: 0.into(),
            wait_site: Shown::none(),
            wait_object: 0.into(),
            parked_at: 0.into(),
            locked_to: 0.into(),
            vtable: Shown::none(),
            shared,
            id: 0.into(),
            creator: 0.into(),
            created_at: Shown::none(),
            joiner: UnsafeCell::new(None),
            regions: UnsafeCell::default(),
        }
    }

    #[inline]
    pub(super) fn occupy(&self, vtable: &'static Vtable, creator: Option<GoId>, site: Site) {
        self.state.change(GoState::Dead, GoState::Idle);
        self.signal.reset();
        self.vtable.set(Some(vtable));
        self.creator.store(creator.map_or(0, |id| id.0), Relaxed);
        self.created_at.set(Some(site));
        self.locked_to.store(0, Relaxed);
    }

    #[inline]
    pub fn set_id(&self, id: GoId) {
        self.id.store(id.0, Relaxed);
    }

    #[inline]
    pub fn id(&self) -> GoId {
        GoId(self.id.load(Relaxed))
    }

    pub fn creator(&self) -> Option<GoId> {
        Some(GoId(self.creator.load(Relaxed))).filter(|id| id.0 != 0)
    }

    #[inline]
    pub(super) fn vtable(&self) -> &'static Vtable {
        self.vtable.get().expect("the cell has been occupied")
    }

    /// Its function's name, and where it was started.
    #[inline]
    pub fn entry(&self) -> Entry {
        let spawned_at = self.created_at.get().expect("the cell has been occupied");
        Entry { type_name: (self.vtable().name)(), spawned_at }
    }

    #[inline]
    pub fn belongs_to(&self, shared: &Shared) -> bool {
        ptr::eq(self.shared.as_ptr(), shared)
    }

    pub fn shared(&self) -> &Shared {
        // SAFETY: the runtime owns the memory of this header, so it is alive too.
        unsafe { self.shared.as_ref() }
    }

    /// For the waker that has unparked the goroutine, instead of giving up its reference.
    #[inline(always)]
    pub fn leave_spare(&self) {
        self.spare.store(true, Relaxed);
    }

    /// For the thread that runs the goroutine: whether it gets a reference.
    #[inline(always)]
    pub(super) fn take_spare(&self) -> bool {
        let spare = self.spare.load(Relaxed);
        self.spare.store(false, Relaxed);
        spare
    }

    /// Parks the goroutine unless it was woken during its poll.
    #[inline(always)]
    pub fn park(&self) -> bool {
        let spare = self.take_spare();
        let parked = self.signal.park(spare);
        if !parked {
            self.spare.store(spare, Relaxed);
        }
        parked
    }

    /// How many wakers there were when the signal was `seen`. Exact if it was parked.
    pub fn wakers(&self, seen: Seen) -> u32 {
        seen.wakers().saturating_sub((!seen.is_parked() && self.spare.load(Relaxed)).into())
    }

    #[inline]
    pub fn forget_waits(&self) {
        self.waits.store(0, Relaxed);
    }

    #[inline]
    pub fn waits(&self) -> u8 {
        self.waits.load(Relaxed)
    }

    #[inline]
    pub fn declare(&self, wait: Declared) {
        self.waits.store(self.waits().saturating_add(1), Relaxed);
        self.describe_wait(wait);
    }

    /// Sets what scans and traces show, without counting a wait.
    #[inline]
    pub fn describe_wait(&self, wait: Declared) {
        self.wait_reason.store(wait.reason as u8, Relaxed);
        self.wait_site.set(wait.site);
        self.wait_object.store(wait.object, Relaxed);
        self.wait_stack.store(wait.stack.map_or(0, StackId::get), Relaxed);
    }

    #[inline]
    pub fn wait(&self) -> Declared {
        Declared {
            reason: WaitReason::from_code(self.wait_reason.load(Relaxed)),
            site: self.wait_site.get(),
            object: self.wait_object.load(Relaxed),
            stack: StackId::from_raw(self.wait_stack.load(Relaxed)),
        }
    }
}

/// A pointer to a cell. It counts no reference: whoever holds one holds a reference to the
/// goroutine or keeps its runtime alive, and either keeps the header valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Goroutine(NonNull<Header>);

// SAFETY: the header is made for sharing, and the future and output behind it are `Send`.
unsafe impl Send for Goroutine {}
// SAFETY: as above; the fields that are not atomic state who may touch them.
unsafe impl Sync for Goroutine {}

impl Goroutine {
    /// # Safety
    /// `header` is null or starts a cell that stays valid while the result is used.
    #[inline(always)]
    pub unsafe fn from_raw(header: *mut Header) -> Option<Self> {
        NonNull::new(header).map(Self)
    }

    #[inline(always)]
    pub fn as_raw(self) -> *mut Header {
        self.0.as_ptr()
    }

    /// Whether `address` lies in this goroutine's cell.
    #[inline]
    pub fn contains(self, address: *const u8) -> bool {
        address.addr().wrapping_sub(self.0.addr().get()) < self.vtable().class.bytes()
    }
}

impl Deref for Goroutine {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: see the type's description.
        unsafe { self.0.as_ref() }
    }
}
