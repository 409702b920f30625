//! The machine (M): a thread of the runtime, in three parts.
//!
//! [`Machine`] is what other threads may touch at any time, [`Local`] what they may touch only
//! through its claim, and [`Thread`] what they never touch.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::atomics::lock;
use crate::claim::{Entered, Owner};
use crate::processor::{Proc, ProcId, Processor};
use crate::sched::Shared;
use crate::stats::Counters;
use crate::task::{Cache, GoId, Goroutine};
use crate::trace::{Boundary, PreemptCause, Scope, StackId, ThreadTrace};

/// An index into the runtime's machines. Traces show it as the thread's id.
pub(crate) type MachineId = u32;

/// Stands for every thread outside the runtime.
pub(crate) const OUTSIDERS: MachineId = 0;
pub(crate) const SYSMON: MachineId = 1;

/// What a sleeping M is woken for.
pub(crate) enum Order {
    /// Take this P and look for work. A `spinning` M has been counted as one already.
    Work {
        proc: ProcId,
        spinning: bool,
    },
    /// Take this P and run the goroutine that is locked to you.
    RunLocked {
        proc: ProcId,
    },
    Exit,
}

#[repr(align(128))]
pub(crate) struct Machine {
    pub id: MachineId,
    /// A cause plus one, or 0. Anyone sets it; the M clears it when a time slice starts.
    preempt: AtomicU8,
    /// Its P's id plus one, or 0: a copy for readers that cannot claim.
    proc: AtomicU32,
    order: Mutex<Option<Order>>,
    ordered: Condvar,
}

impl Machine {
    pub fn new(id: MachineId) -> Self {
        Self {
            id,
            preempt: 0.into(),
            proc: 0.into(),
            order: Mutex::new(None),
            ordered: Condvar::new(),
        }
    }

    #[inline(always)]
    pub fn preemption(&self) -> Option<PreemptCause> {
        PreemptCause::from_code(self.preempt.load(Relaxed).checked_sub(1)?.into())
    }

    #[inline(always)]
    pub fn set_preemption(&self, cause: Option<PreemptCause>) {
        self.preempt.store(cause.map_or(0, |cause| cause as u8 + 1), Relaxed);
    }

    #[inline]
    pub fn proc(&self) -> Option<ProcId> {
        self.proc.load(Relaxed).checked_sub(1)
    }

    pub fn show_proc(&self, proc: Option<ProcId>) {
        self.proc.store(proc.map_or(0, |id| id + 1), Relaxed);
    }

    pub fn send(&self, order: Order) {
        let mut slot = lock(&self.order);
        if !matches!(*slot, Some(Order::Exit)) {
            *slot = Some(order);
        }
        drop(slot);
        self.ordered.notify_one();
    }

    /// Sleeps until there is an order.
    pub fn receive(&self) -> Order {
        let slot = self.ordered.wait_while(lock(&self.order), |slot| slot.is_none());
        slot.unwrap_or_else(PoisonError::into_inner).take().expect("waited for it")
    }
}

/// What an M holds. All scheduling happens with this claimed, and no user code runs meanwhile.
pub(crate) struct Local {
    pub machine: Arc<Machine>,
    pub proc: Option<Box<Processor>>,
    /// The goroutine being polled. Without a P it runs on as an extra thread.
    pub goroutine: Option<Goroutine>,
    pub in_syscall: bool,
    pub spinning: bool,
    /// Goes up as the M starts and ends a watch for timers and sockets: odd during one.
    pub watches: u64,
    /// The only goroutine that this M runs.
    pub locked: Option<Goroutine>,
    /// Goroutine ids, taken from the runtime a few at a time.
    pub ids: Range<u64>,
    pub counters: Counters,
    pub trace: ThreadTrace,
}

impl Local {
    pub fn new(machine: Arc<Machine>, trace: ThreadTrace) -> Self {
        let counters = Counters::default();
        Self {
            machine,
            proc: None,
            goroutine: None,
            in_syscall: false,
            spinning: false,
            watches: 0,
            locked: None,
            ids: 0..0,
            counters,
            trace,
        }
    }
}

/// Why a goroutine that could go on returned `Pending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yield {
    Local,
    Global,
    Preempted,
}

/// A runtime thread's own state. It lives on that thread's stack.
pub(crate) struct Thread {
    pub shared: Arc<Shared>,
    pub machine: Arc<Machine>,
    owner: Owner<Local>,
    pub cells: RefCell<Cache>,
    current: Cell<Option<Goroutine>>,
    pub boundary: Cell<Boundary>,
    /// Set during a poll, and read after it.
    pub yielded: Cell<Option<(Yield, Option<StackId>)>>,
    pub foreign_stack: Cell<Option<StackId>>,
    /// Preemption checks that have said `Pending` in this time slice.
    pub refusals: Cell<u8>,
    /// Calls of `lock_os_thread` not yet undone.
    pub lock_depth: Cell<u32>,
}

thread_local!(static CURRENT: Cell<*const Thread> = const { Cell::new(ptr::null()) });

impl Thread {
    /// Makes this thread the M that `owner` belongs to while `main` runs.
    pub fn run(shared: Arc<Shared>, owner: Owner<Local>, main: impl FnOnce(&Self)) -> Owner<Local> {
        /// A panic in the scheduler is a bug, and unwinding would leave goroutines stranded silently.
        struct AbortOnPanic;
        impl Drop for AbortOnPanic {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    std::process::abort();
                }
            }
        }
        let _abort = AbortOnPanic;
        let _sampled = crate::cpu_samples::enlist_thread(&crate::Handle { shared: shared.clone() });
        #[cfg(feature = "tokio")]
        let _tokio = shared.limits.tokio_context.then(crate::companion::enter);
        let machine = owner.enter().machine.clone();
        let thread = Self {
            cells: Cache::open(&shared).into(),
            shared,
            machine,
            owner,
            current: None.into(),
            boundary: Boundary::NONE.into(),
            yielded: None.into(),
            foreign_stack: None.into(),
            refusals: 0.into(),
            lock_depth: 0.into(),
        };
        CURRENT.set(&thread);
        main(&thread);
        CURRENT.set(ptr::null());
        thread.cells.into_inner().close(&thread.shared);
        thread.owner
    }

    /// Calls `with` with this thread's state, if it is a runtime's.
    #[inline(always)]
    pub fn with<R>(with: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: the pointer is set only while `run` holds the value, further up this same stack.
        with(unsafe { CURRENT.get().as_ref() })
    }

    /// Like [`with`](Self::with), for the threads of one runtime only.
    #[inline(always)]
    pub fn with_own<R>(shared: &Shared, with: impl FnOnce(Option<&Self>) -> R) -> R {
        Self::with(|thread| with(thread.filter(|thread| ptr::eq(&*thread.shared, shared))))
    }

    /// Calls `with` if a goroutine is being polled.
    #[inline(always)]
    pub fn with_goroutine<R>(with: impl FnOnce(&Self, Goroutine) -> R) -> Option<R> {
        Self::with(|thread| Some(with(thread?, thread?.goroutine()?)))
    }

    #[inline(always)]
    pub fn enter(&self) -> Entered<'_, Local> {
        self.owner.enter()
    }

    #[inline(always)]
    pub fn goroutine(&self) -> Option<Goroutine> {
        self.current.get()
    }

    #[inline(always)]
    pub fn set_goroutine(&self, goroutine: Option<Goroutine>) {
        self.current.set(goroutine);
    }

    /// The P that this thread held a moment ago.
    #[inline]
    pub fn proc(&self) -> Option<&Proc> {
        self.machine.proc().map(|id| &**self.shared.proc(id))
    }

    #[inline]
    pub fn scope(&self) -> Option<Scope> {
        self.goroutine()
            .map(|goroutine| Scope { entry: goroutine.entry(), boundary: self.boundary.get() })
    }
}

/// What a thread of a runtime is doing.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux is sampled"))]
pub(crate) struct Running {
    pub thread: u64,
    pub proc: Option<u64>,
    pub goroutine: Option<GoId>,
    pub scope: Option<Scope>,
}

/// What this thread is doing, if it is a runtime's. It only loads words, so a signal handler may call it.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux is sampled"))]
pub(crate) fn sample() -> Option<Running> {
    Thread::with(|thread| {
        thread.map(|thread| Running {
            thread: thread.machine.id.into(),
            proc: thread.machine.proc().map(u64::from),
            goroutine: thread.goroutine().map(|goroutine| goroutine.id()),
            scope: thread.scope(),
        })
    })
}
