//! What the runtime's futures use to wait: waiters, declaring a wait, and the preemption check.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use crate::machine::{Thread, Yield};
use crate::task::{Declared, GoId, Goroutine, waker};

/// Where in the user's code something happened.
pub(crate) type Site = &'static Location<'static>;

macro_rules! wait_reasons {
    ($($(#[$doc:meta])* $name:ident $text:literal,)*) => {
        /// What a goroutine waits for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum WaitReason { $($(#[$doc])* $name,)* }

        impl WaitReason {
            /// The words between the brackets of a Go dump.
            pub const fn dump_text(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            #[inline]
            pub(crate) fn from_code(code: u8) -> Self {
                match code { $(_ if code == Self::$name as u8 => Self::$name,)* _ => Self::External }
            }
        }
    };
}

wait_reasons! {
    /// Room in a channel, or a receiver.
    ChanSend "chan send",
    /// A value from a channel.
    ChanReceive "chan receive",
    /// One of several cases.
    Select "select",
    /// Nothing: no waker of it exists.
    Forever "select (no cases)",
    /// A mutex.
    Mutex "sync.Mutex.Lock",
    /// A read lock.
    RwLockRead "sync.RWMutex.RLock",
    /// A write lock.
    RwLockWrite "sync.RWMutex.Lock",
    /// A wait group.
    WaitGroup "sync.WaitGroup.Wait",
    /// A condition variable.
    Cond "sync.Cond.Wait",
    /// Another goroutine's one-time initialisation.
    Once "semacquire",
    /// A semaphore's permits.
    Semaphore "semacquire",
    /// A context's cancellation, which in Go is a channel.
    Context "chan receive",
    /// A timer.
    Sleep "sleep",
    /// A socket.
    Network "IO wait",
    /// Another goroutine's end.
    Join "semacquire",
    /// A future from outside the runtime.
    External "external",
}

/// A waker held by the runtime itself. Wake it outside any lock, since it may be anyone's.
#[derive(Debug)]
pub(crate) struct Waiter(Waker);

impl Waiter {
    #[inline]
    pub fn new(cx: &Context<'_>) -> Self {
        Self(waker::keep(cx.waker()))
    }

    /// Whether `cx` is a goroutine's, so that making, dropping and waking a waiter run no foreign code.
    #[inline]
    pub fn is_goroutine(cx: &Context<'_>) -> bool {
        waker::goroutine_of(cx.waker()).is_some()
    }

    #[inline]
    pub fn will_wake(&self, cx: &Context<'_>) -> bool {
        self.0.will_wake(cx.waker())
    }

    /// The address of the cell of the goroutine that it wakes; 0 for a foreign waker.
    pub fn cell(&self) -> usize {
        waker::goroutine_of(&self.0).map_or(0, |goroutine| goroutine.as_raw().addr())
    }

    #[inline]
    pub fn wake(self) {
        waker::wake_from(self.0, None);
    }

    #[inline]
    pub fn wake_at(self, site: Site) {
        waker::wake_from(self.0, Some(site));
    }

    /// The goroutine, with this waiter's reference, if `wanted` accepts it.
    pub fn into_goroutine(
        self,
        wanted: impl FnOnce(&Goroutine) -> bool,
    ) -> Result<Goroutine, Self> {
        let Some(goroutine) = waker::goroutine_of(&self.0).filter(wanted) else { return Err(self) };
        std::mem::forget(self);
        Ok(goroutine)
    }
}

/// Declares why the current goroutine is about to return `Pending`. The last call in a poll names the wait.
#[inline]
pub(crate) fn waiting(reason: WaitReason, site: Site, object: u64) {
    Thread::with_goroutine(|thread, goroutine| {
        goroutine.declare(Declared {
            reason,
            site: Some(site),
            object,
            stack: thread.capture(Some(site)),
        });
    });
}

/// Whether this poll has called [`waiting`].
#[cfg(any(feature = "hyper", feature = "tokio"))]
pub(crate) fn has_declared_wait() -> bool {
    Thread::with_goroutine(|_, goroutine| goroutine.waits() > 0).unwrap_or(false)
}

/// Withdraws this poll's declarations, so that what comes next names the wait even if it is foreign.
#[cfg(feature = "hyper")]
pub(crate) fn forget_waits() {
    Thread::with_goroutine(|thread, goroutine| {
        goroutine.forget_waits();
        thread.foreign_stack.take();
    });
}

/// A foreign future has cloned `goroutine`'s waker. This is the last moment at which its stack can be seen.
pub(crate) fn waker_lent(goroutine: Goroutine) {
    Thread::with_goroutine(|thread, current| {
        if current == goroutine && goroutine.waits() == 0 {
            thread.foreign_stack.set(thread.capture(None));
        }
    });
}

/// The safepoint: `Pending` if the scheduler wants the P back. Call it before committing to anything.
#[inline]
pub(crate) fn poll_preempt(cx: &Context<'_>, site: Site) -> Poll<()> {
    let asked =
        Thread::with(|thread| thread.is_some_and(|thread| thread.machine.preemption().is_some()));
    if asked && preempt(cx, site) { Poll::Pending } else { Poll::Ready(()) }
}

#[cold]
fn preempt(cx: &Context<'_>, site: Site) -> bool {
    /// Another executor, nested in this poll, would ask for ever.
    const MOST_REFUSALS: u8 = 32;
    let yields = Thread::with_goroutine(|thread, _| {
        let refusals = thread.refusals.replace(thread.refusals.get().saturating_add(1));
        refusals < MOST_REFUSALS || Waiter::is_goroutine(cx)
    });
    yields == Some(true) && {
        reschedule(cx, Yield::Preempted, site);
        true
    }
}

/// Arranges for `cx` to be polled again, with the goroutine requeued as `how` says. Return `Pending` next.
#[inline]
pub(crate) fn reschedule(cx: &Context<'_>, how: Yield, site: Site) {
    let current = Thread::with_goroutine(|thread, goroutine| {
        thread.yielded.set(Some((how, thread.capture(Some(site)))));
        goroutine
    });
    if current.is_none() || current != waker::goroutine_of(cx.waker()) {
        cx.waker().wake_by_ref();
    }
}

/// The id of the goroutine that is running this code.
#[inline]
pub fn current_id() -> Option<GoId> {
    Thread::with_goroutine(|_, goroutine| goroutine.id())
}

/// Whether `address` lies within the current goroutine's own future.
#[inline]
pub(crate) fn in_own_cell(address: *const u8) -> bool {
    Thread::with_goroutine(|_, goroutine| goroutine.contains(address)).unwrap_or(false)
}

/// A small number that no other channel or lock in this process has.
pub(crate) fn new_object_id() -> u64 {
    const BLOCK: u64 = 32;
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });
    if LAST.get().is_multiple_of(BLOCK) {
        LAST.set(BLOCKS.fetch_add(BLOCK, Relaxed));
    }
    LAST.set(LAST.get() + 1);
    LAST.get()
}

/// Whether the current P has other goroutines to run.
pub(crate) fn others_runnable() -> bool {
    Thread::with(|thread| thread.and_then(Thread::proc).is_some_and(|proc| !proc.queue.is_empty()))
}

/// Whether spinning for a lock can pay: another P is running, and this one has nothing else to do.
pub(crate) fn can_spin() -> bool {
    Thread::with(|thread| thread.is_some_and(|thread| thread.shared.busy_procs() > 1))
        && !others_runnable()
}

/// Fast, and good enough for fairness only.
#[inline]
pub(crate) fn random() -> u32 {
    thread_local!(static STATE: Cell<u64> = const { Cell::new(0) });
    STATE.with(|state| {
        let step = state.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        state.set(step);
        // The state's address gives each thread a sequence of its own.
        let product = u128::from(step)
            * u128::from(step ^ std::ptr::from_ref(state).addr() as u64 ^ (1 << 63));
        ((product >> 64) as u64 ^ product as u64) as u32 ^ (product >> 32) as u32
    })
}
