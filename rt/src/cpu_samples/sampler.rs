//! Keeps a timer on every M of each sampled runtime, and hands their samples to its tracer.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use gmpscope_tracer::stacks::{self, Boundary};
use slab::Slab;

use super::handler::{self, Interruption, MAX_STACK, Mailbox, THREAD_BASE};
use super::timer::{CpuTimer, Thread};
use crate::Handle;
use crate::atomics::lock;
use crate::trace::Sample;

/// Every M of the process, and who wants them sampled.
struct Registry {
    threads: Slab<Enlisted>,
    /// A runtime for each open session.
    sessions: Slab<Handle>,
}

struct Enlisted {
    runtime: Handle,
    thread: Thread,
    timer: Option<CpuTimer>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { threads: Slab::new(), sessions: Slab::new() });
/// Runs while any session is open. Locked before `REGISTRY`.
static COLLECTOR: Mutex<Option<(&Mailbox, JoinHandle<()>)>> = Mutex::new(None);

fn identity(runtime: &Handle) -> usize {
    Arc::as_ptr(&runtime.shared).addr()
}

impl Registry {
    /// Gives a timer to exactly the threads of runtimes that have a session.
    fn update_timers(&mut self) -> io::Result<()> {
        for (_, enlisted) in &mut self.threads {
            if !self
                .sessions
                .iter()
                .any(|(_, runtime)| identity(runtime) == identity(&enlisted.runtime))
            {
                enlisted.timer = None;
            } else if enlisted.timer.is_none() {
                enlisted.timer =
                    Some(CpuTimer::start(enlisted.thread, identity(&enlisted.runtime))?);
            }
        }
        Ok(())
    }
}

/// Makes the calling M one to be sampled, until the result is dropped.
#[inline(always)]
pub(crate) fn enlist_thread(runtime: &Handle) -> impl Sized + use<> {
    struct Place(usize);

    impl Drop for Place {
        fn drop(&mut self) {
            let _enlisted = lock(&REGISTRY).threads.remove(self.0);
        }
    }

    THREAD_BASE.set(Boundary::here());
    let mut registry = lock(&REGISTRY);
    let enlisted = Enlisted { runtime: runtime.clone(), thread: Thread::current(), timer: None };
    let place = Place(registry.threads.insert(enlisted));
    if !registry.sessions.is_empty()
        && let Err(error) = registry.update_timers()
    {
        eprintln!("gmpscope: a new thread will be missing from the CPU samples: {error}");
    }
    place
}

#[derive(Debug)]
pub(super) struct Session(usize);

impl Session {
    pub fn start(runtime: &Handle) -> io::Result<Self> {
        let mut collector = lock(&COLLECTOR);
        if collector.is_none() {
            let mailbox = handler::install()?;
            let builder = thread::Builder::new().name("gmpscope-sampler".into());
            *collector =
                Some((mailbox, builder.spawn(|| gmpscope_tracer::as_helper(|| collect(mailbox)))?));
        }
        let session = Self(lock(&REGISTRY).sessions.insert(runtime.clone()));
        drop(collector);
        let updated = lock(&REGISTRY).update_timers();
        updated.map(|()| session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut collector = lock(&COLLECTOR);
        let mut registry = lock(&REGISTRY);
        let _runtime = registry.sessions.remove(self.0);
        // A timer that cannot be started now was reported when it first could not.
        let _ = registry.update_timers();
        let was_last = registry.sessions.is_empty();
        drop(registry);
        if let Some((_, thread)) =
            collector.take_if(|(mailbox, _)| was_last && mailbox.hang_up().is_ok())
        {
            let _ = thread.join();
        }
    }
}

fn collect(mailbox: &Mailbox) {
    let mut bytes = vec![0; MAX_STACK];
    while let Some((interruption, length)) = mailbox.receive(&mut bytes) {
        let Interruption { tag, periods, time, running, registers } = interruption;
        let runtime = {
            let registry = lock(&REGISTRY);
            let mut runtimes = registry.threads.iter().map(|(_, enlisted)| &enlisted.runtime);
            runtimes.find(|runtime| identity(runtime) == tag).cloned()
        };
        let Some(runtime) = runtime else { continue };
        let entry = running.scope.map(|scope| scope.entry);
        let stack = stacks::sampled(&registers, &bytes[..length], entry);
        let (thread, proc, goroutine) =
            (running.thread, running.proc, running.goroutine.map(|id| id.0));
        for _ in 0..periods {
            runtime.add_sample(Sample { time, thread, proc, goroutine, stack });
        }
    }
}
