//! The claim: a lock that costs its one owner two plain stores, and anyone else a system call.
//!
//! An M claims its own state, P included, for each step of scheduling, and never while user code
//! runs. So sysmon can take its P, and the tracer its buffer, however long that code runs.
//!
//! The owner stores `inside` and loads `gate`; an intruder stores `gate` and loads `inside`. A full
//! fence between each store and load lets at most one of them through. Where the kernel can fence
//! every thread on the intruder's behalf, the owner leaves its own fence out.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::compiler_fence;
use std::sync::{Arc, PoisonError};

use crate::atomics::{
    AtomicBool, AtomicU8, MutPtr, Mutex, MutexGuard, Ordering, UnsafeCell, fence,
};
use crate::os;

const REQUESTED: u8 = 1;
const OWNER_FENCES: u8 = 2;

#[repr(align(128))]
pub(crate) struct Claim<T> {
    /// Written by the owner alone.
    inside: AtomicBool,
    /// Written by whoever holds `intruder`.
    gate: AtomicU8,
    intruder: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the protocol above gives the value to one thread at a time, as a mutex does.
unsafe impl<T: Send> Sync for Claim<T> {}

/// The right to enter a claim cheaply. There is one, and one thread uses it at a time.
pub(crate) struct Owner<T> {
    claim: Arc<Claim<T>>,
    not_sync: PhantomData<Cell<()>>,
}

fn open_gate() -> u8 {
    if os::can_fence_all_threads() { 0 } else { OWNER_FENCES }
}

impl<T> Owner<T> {
    pub fn new(value: T) -> Self {
        let (inside, gate) = (AtomicBool::new(false), AtomicU8::new(open_gate()));
        let claim = Claim { inside, gate, intruder: Mutex::new(()), value: UnsafeCell::new(value) };
        Self { claim: Arc::new(claim), not_sync: PhantomData }
    }

    pub fn claim(&self) -> &Arc<Claim<T>> {
        &self.claim
    }

    #[inline(always)]
    pub fn enter(&self) -> Entered<'_, T> {
        self.claim.enter();
        Entered { claim: &self.claim, value: Some(self.claim.value.get_mut()) }
    }
}

impl<T> Claim<T> {
    #[inline(always)]
    fn enter(&self) {
        assert!(
            !self.inside.load(Ordering::Relaxed),
            "the scheduler was entered from inside itself"
        );
        self.inside.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        // Pairs with the Release that ends a request: we see what the intruder did.
        if self.gate.load(Ordering::Acquire) != 0 {
            self.enter_slowly();
        }
    }

    #[cold]
    fn enter_slowly(&self) {
        fence(Ordering::SeqCst);
        if self.gate.load(Ordering::Acquire) & REQUESTED != 0 {
            self.leave();
            let _no_intruder = self.intruder.lock().unwrap_or_else(PoisonError::into_inner);
            self.inside.store(true, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    fn leave(&self) {
        // Pairs with the Acquire in `Request::is_granted`: the intruder sees what we did.
        self.inside.store(false, Ordering::Release);
    }

    /// Asks the owner to stay out. Waits only for other intruders.
    fn request(&self) -> Request<'_, T> {
        Request::new(self, self.intruder.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Runs `intrude` if neither the owner nor another intruder is inside.
    pub fn try_intrude<R>(&self, intrude: impl FnOnce(&mut T) -> R) -> Option<R> {
        let request = Request::new(self, self.intruder.try_lock().ok()?);
        fence_owners();
        // SAFETY: the request was granted after the fence, and lives until `intrude` has returned.
        request
            .is_granted()
            .then(|| self.value.get_mut().with(|value| intrude(unsafe { &mut *value })))
    }

    /// Runs `intrude` with all owners held outside at once. `wait` is called while one is still
    /// inside, and gives up by returning false. All callers must list claims in one order.
    pub fn intrude_all<R>(
        claims: &[Arc<Self>],
        mut wait: impl FnMut() -> bool,
        intrude: impl FnOnce(&mut [&mut T]) -> R,
    ) -> Option<R> {
        let requests: Vec<_> = claims.iter().map(|claim| claim.request()).collect();
        fence_owners();
        for request in &requests {
            while !request.is_granted() {
                wait().then_some(())?;
            }
        }
        let accesses: Vec<_> = claims.iter().map(|claim| claim.value.get_mut()).collect();
        // SAFETY: every request was granted after the fence, and outlives these references. The
        // claims are distinct, or `request` would not have returned.
        let mut values: Vec<_> =
            accesses.iter().map(|access| access.with(|value| unsafe { &mut *value })).collect();
        Some(intrude(&mut values))
    }
}

/// A full fence on behalf of every thread that leaves its own out.
pub(crate) fn fence_owners() {
    fence(Ordering::SeqCst);
    if os::can_fence_all_threads() {
        os::fence_all_threads();
    }
}

struct Request<'a, T> {
    claim: &'a Claim<T>,
    _alone: MutexGuard<'a, ()>,
}

impl<'a, T> Request<'a, T> {
    fn new(claim: &'a Claim<T>, alone: MutexGuard<'a, ()>) -> Self {
        claim.gate.store(open_gate() | REQUESTED, Ordering::Relaxed);
        Self { claim, _alone: alone }
    }

    fn is_granted(&self) -> bool {
        !self.claim.inside.load(Ordering::Acquire)
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        self.claim.gate.store(open_gate(), Ordering::Release);
    }
}

/// The owner, inside its claim.
pub(crate) struct Entered<'a, T> {
    claim: &'a Claim<T>,
    /// `None` only within `outside` and `drop`.
    value: Option<MutPtr<T>>,
}

impl<T> Entered<'_, T> {
    /// Steps out while `work` runs. Anything in the value may have changed afterwards.
    #[inline(always)]
    pub fn outside<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Return<'e, 'a, T>(&'e mut Entered<'a, T>);
        impl<T> Drop for Return<'_, '_, T> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.claim.enter();
                self.0.value = Some(self.0.claim.value.get_mut());
            }
        }
        self.value = None;
        self.claim.leave();
        let _return = Return(self);
        work()
    }

    #[inline(always)]
    fn pointer(&self) -> *mut T {
        // SAFETY: `outside` borrows `self` for as long as this is `None`.
        unsafe { self.value.as_ref().unwrap_unchecked() }.with(|value| value)
    }
}

impl<T> Deref for Entered<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the owner is inside, once, so no intruder's request is granted.
        unsafe { &*self.pointer() }
    }
}

impl<T> DerefMut for Entered<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.pointer() }
    }
}

impl<T> Drop for Entered<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.value = None;
        self.claim.leave();
    }
}
