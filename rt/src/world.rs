//! Stopping the world, and changing GOMAXPROCS while it is stopped.

use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::atomics::lock;
use crate::machine::{Thread, Yield};
use crate::park::Site;
use crate::processor::MAX_PROCS;
use crate::runtime::Handle;
use crate::state::ProcState;
use crate::task::GoId;
use crate::trace::PreemptCause;
use crate::yielding::Pause;

/// How long a running goroutine has to reach a safepoint, before it loses its P instead.
const GRACE: Duration = Duration::from_millis(10);

/// The stopped world.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stopped {
    /// Goroutines that reached no safepoint in 10 ms, and are still running.
    pub stragglers: Vec<GoId>,
    /// How long stopping took.
    pub took: Duration,
}

/// Stops every other P at a safepoint, runs `work`, and starts them again.
///
/// No goroutine starts or resumes meanwhile. Stragglers and calls inside [`blocking`](crate::blocking)
/// do go on, so this is no basis for memory safety. `reason` names the pause in a trace.
///
/// ```
/// # gmpscope_rt::block_on(async {
/// let stragglers = gmpscope_rt::stop_the_world("snapshot", |stopped| stopped.stragglers.len()).await;
/// assert_eq!(stragglers, 0);
/// # });
/// ```
///
/// # Panics
/// Outside a goroutine.
#[track_caller]
pub fn stop_the_world<R>(
    reason: &str,
    work: impl FnOnce(&Stopped) -> R,
) -> impl Future<Output = R> {
    with_world_stopped(reason, Location::caller(), |_, stopped| work(stopped))
}

/// The number of Ps in the current runtime.
///
/// # Panics
/// Outside a runtime.
#[track_caller]
pub fn gomaxprocs() -> usize {
    Handle::current().gomaxprocs()
}

/// Changes the number of Ps, stopping the world to do so, and returns the number before.
///
/// # Panics
/// Outside a goroutine, or unless `count` is from 1 to [`MAX_PROCS`].
#[track_caller]
pub fn set_gomaxprocs(count: usize) -> impl Future<Output = usize> {
    assert!(
        (1..=MAX_PROCS).contains(&count),
        "GOMAXPROCS must be from 1 to {MAX_PROCS}, not {count}"
    );
    let site = Location::caller();
    async move {
        let before =
            with_world_stopped("GOMAXPROCS", site, |thread, _| resize(thread, count, site)).await;
        // This goroutine's P may be gone.
        Pause::new(Yield::Preempted, site).await;
        before
    }
}

fn resize(thread: &Thread, count: usize, site: Site) -> usize {
    let (shared, stack) = (&*thread.shared, thread.capture(Some(site)));
    let (before, mut local) = (shared.gomaxprocs(), thread.enter());
    if shared.is_closed() {
        return before;
    }
    if thread.machine.proc().is_some_and(|id| id as usize >= count) {
        local.rest_proc(shared);
        thread.machine.set_preemption(Some(PreemptCause::RuntimeRequest));
    }
    let displaced = shared.resize(&mut lock(&shared.pools), count);
    local.push_global(shared, &displaced);
    local.trace_procs_change(count, stack);
    before
}

async fn with_world_stopped<R>(
    reason: &str,
    site: Site,
    work: impl FnOnce(&Thread, &Stopped) -> R,
) -> R {
    // A goroutine that yields to another's stop is not run again until that is over.
    while !Thread::with_goroutine(|thread, _| begin(thread, reason, site))
        .expect("only a goroutine can stop the world")
    {
        Pause::new(Yield::Global, site).await;
    }
    Thread::with(|thread| {
        let thread = thread.expect("still in the same poll");
        let _restart = Restart(thread);
        work(thread, &wait_for_procs(thread))
    })
}

fn begin(thread: &Thread, reason: &str, site: Site) -> bool {
    let (shared, stack) = (&*thread.shared, thread.capture(Some(site)));
    let mut local = thread.enter();
    assert!(
        !local.in_syscall || local.proc.is_none(),
        "the world cannot be stopped from inside `blocking`"
    );
    let began = !local.in_syscall && shared.begin_stopping(&mut lock(&shared.pools));
    if began {
        local.trace_stop_begin(reason, stack);
    }
    began
}

fn wait_for_procs(thread: &Thread) -> Stopped {
    let (shared, began) = (&*thread.shared, Instant::now());
    loop {
        let mut running = 0;
        for proc in shared.all_procs().filter(|proc| thread.machine.proc() != Some(proc.id)) {
            let state = proc.state.get();
            if matches!(state, ProcState::Running | ProcState::Syscall) {
                running += 1;
                shared.preempt(proc, PreemptCause::StopTheWorld);
                if state == ProcState::Syscall || began.elapsed() > GRACE {
                    shared.retake(proc, |_| true);
                }
            }
        }
        if running == 0 || shared.is_closed() {
            break;
        }
        match began.elapsed() < Duration::from_micros(20) {
            true => std::hint::spin_loop(),
            false => std::thread::sleep(Duration::from_micros(20)),
        }
    }
    let stragglers: Vec<_> = shared.freeze(|locals| {
        let others = locals
            .iter()
            .filter(|local| local.machine.id != thread.machine.id && !local.in_syscall);
        others.filter_map(|local| local.goroutine).map(|goroutine| goroutine.id()).collect()
    });
    thread.enter().trace_stragglers(&stragglers);
    Stopped { stragglers, took: began.elapsed() }
}

/// Starts the world again, even if the work panics.
struct Restart<'a>(&'a Thread);

impl Drop for Restart<'_> {
    fn drop(&mut self) {
        let (shared, mut local) = (&*self.0.shared, self.0.enter());
        local.trace_stop_end();
        if !shared.is_closed() {
            let mut pools = lock(&shared.pools);
            shared.stopping.store(false, Relaxed);
            shared.release_stopped_procs(&mut pools);
            drop(pools);
            shared.start_procs_with_work();
        }
    }
}
