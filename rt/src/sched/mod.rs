//! The scheduler: the state that all of a runtime's threads share, and what they do with it.

mod find_work;
pub(crate) mod global_queue;
mod idle;
pub(crate) mod local_queue;
pub(crate) mod poller;
mod ready;
mod run;
pub(crate) mod runnext;
pub(crate) mod searchers;
mod shutdown;
pub(crate) mod steal;

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use global_queue::GlobalQueue;
pub(crate) use idle::Pools;
use poller::Events;
use searchers::Searchers;

use crate::atomics::lock;
use crate::claim::{Claim, Owner};
use crate::machine::{Local, OUTSIDERS};
use crate::processor::{MAX_PROCS, Proc, ProcId};
use crate::runtime::Callers;
use crate::task::{Goroutine, Pool};
use crate::time::CoarseClock;
use crate::trace::Tracing;

/// How a runtime starts threads.
pub(crate) struct ThreadLimits {
    pub most: usize,
    pub stack_bytes: usize,
    /// Whether a thread prints `SCHED` lines.
    pub reports: bool,
    /// Whether every thread enters the companion tokio runtime.
    #[cfg(feature = "tokio")]
    pub tokio_context: bool,
}

/// Locks are taken in this order: `outsider`, claims, `pools`, then any other.
pub(crate) struct Shared {
    this: Weak<Self>,
    /// Every P there has ever been, as a prefix. Ps past GOMAXPROCS keep their timers.
    procs: Box<[OnceLock<Arc<Proc>>]>,
    procs_made: AtomicUsize,
    /// Changes only while the world is stopped.
    gomaxprocs: AtomicUsize,
    /// Ms must give up their Ps. Written under `pools`.
    pub stopping: AtomicBool,
    /// Set once, with every claim held. After that no goroutine is queued or started.
    closed: AtomicBool,
    pub started: Instant,
    pub coarse_clock: CoarseClock,
    pub limits: ThreadLimits,
    pub tracing: Tracing,
    pub global: CachePadded<GlobalQueue<Goroutine>>,
    pub searchers: CachePadded<Searchers>,
    pub events: CachePadded<Events>,
    pub pools: CachePadded<Mutex<Pools>>,
    /// With `pools`: wakes sysmon, from a long sleep or for shutdown.
    pub sysmon_alarm: Condvar,
    pub pool: CachePadded<Pool>,
    next_id: CachePadded<AtomicU64>,
    outsider: Mutex<Owner<Local>>,
    pub callers: Callers,
}

impl Shared {
    pub fn new(procs: usize, limits: ThreadLimits) -> Arc<Self> {
        let shared = Arc::new_cyclic(|this| {
            let (tracing, mut pools) = (Tracing::new(this), Pools::default());
            let outsider = pools.add_machine(&tracing);
            debug_assert_eq!(outsider, OUTSIDERS);
            Self {
                this: this.clone(),
                procs: (0..MAX_PROCS).map(|_| OnceLock::new()).collect(),
                procs_made: 0.into(),
                gomaxprocs: 0.into(),
                stopping: false.into(),
                closed: false.into(),
                started: Instant::now(),
                coarse_clock: CoarseClock::new(),
                limits,
                tracing,
                global: GlobalQueue::new().into(),
                searchers: Searchers::new().into(),
                events: CachePadded::default(),
                outsider: pools.take_owner(outsider).into(),
                pools: Mutex::new(pools).into(),
                sysmon_alarm: Condvar::new(),
                pool: CachePadded::default(),
                next_id: AtomicU64::new(1).into(),
                callers: Callers::default(),
            }
        });
        let mut pools = lock(&shared.pools);
        shared.resize(&mut pools, procs);
        shared.release_stopped_procs(&mut pools);
        drop(pools);
        shared
    }

    pub fn arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("someone who can reach the runtime keeps it alive")
    }

    #[inline]
    pub fn gomaxprocs(&self) -> usize {
        self.gomaxprocs.load(Relaxed)
    }

    pub fn busy_procs(&self) -> usize {
        self.gomaxprocs().saturating_sub(self.searchers.idle_procs())
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    #[inline]
    pub fn proc(&self, id: ProcId) -> &Arc<Proc> {
        self.procs[id as usize].get().expect("a P that has been made")
    }

    /// Every P, dead ones included.
    pub fn all_procs(&self) -> impl Iterator<Item = &Proc> {
        self.procs[..self.procs_made.load(Acquire)]
            .iter()
            .filter_map(|proc| proc.get().map(|proc| &**proc))
    }

    pub fn global_len(&self) -> usize {
        self.all_procs().map(|proc| proc.intake.len()).sum::<usize>() + self.global.shared_len()
    }

    /// Brings every P's yielded goroutines within reach of the others.
    pub fn collect_intakes(&self) {
        if self.all_procs().any(|proc| proc.intake.len() > 0) {
            self.global.collect(self.all_procs().map(|proc| &**proc.intake));
        }
    }

    pub fn work_is_queued(&self) -> bool {
        self.global_len() > 0 || self.all_procs().any(|proc| !proc.queue.is_empty())
    }

    /// Acts for a thread that is not one of this runtime's.
    pub fn as_outsider<R>(&self, act: impl FnOnce(&mut Local) -> R) -> R {
        act(&mut lock(&self.outsider).enter())
    }

    /// Runs `inspect` while no M is scheduling, with the machines in order. User code runs on.
    /// The caller must not be inside its own claim.
    pub fn freeze<R>(&self, inspect: impl FnOnce(&mut [&mut Local]) -> R) -> R {
        let mut inspect = Some(inspect);
        // If the kernel has taken an M's core, let the others go on rather than wait with it.
        let mut patience = Duration::from_micros(200);
        loop {
            let (claims, began) = (lock(&self.pools).claims(), Instant::now());
            let wait = || {
                match began.elapsed() < Duration::from_micros(10) {
                    true => std::hint::spin_loop(),
                    false => std::thread::sleep(Duration::from_micros(10)),
                }
                began.elapsed() < patience
            };
            // Machines are added only from inside a claim, so once all are held the list is final.
            let result = Claim::intrude_all(&claims, wait, |locals| {
                let complete = lock(&self.pools).machine_count() == locals.len();
                inspect.take_if(|_| complete).map(|inspect| inspect(locals))
            });
            match result {
                Some(Some(result)) => return result,
                Some(None) => {}
                None => std::thread::sleep(patience.min(Duration::from_millis(1))),
            }
            patience = patience.saturating_mul(2);
        }
    }
}
