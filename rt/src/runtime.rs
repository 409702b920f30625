//! A runtime as its owner sees it: running a future on it, reaching it from other threads, and ending it.

use std::ops::Deref;
use std::panic::{Location, resume_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::{fmt, io, thread};

use crate::atomics::lock;
use crate::builder::Builder;
use crate::machine::Thread;
use crate::sched::Shared;
use crate::syscall::syscall;
use crate::task::{self, GoId, JoinHandle};
use crate::trace::Recording;

/// Runs `future` as the main goroutine of a new runtime, and then drops all the others.
///
/// # Panics
/// If the future panics or deadlocks, or the runtime cannot start: see [`Builder::build`].
#[track_caller]
pub fn block_on<F: Future<Output: Send> + Send>(future: F) -> F::Output {
    match Runtime::new() {
        Ok(runtime) => runtime.block_on(future),
        Err(error) => panic!("the runtime cannot start: {error}"),
    }
}

/// A scheduler and its threads.
///
/// Dropping it finishes its traces and drops every goroutine. It waits up to a second for polls and
/// blocking calls in progress; the goroutine of one that takes longer is dropped when it returns.
pub struct Runtime {
    pub(crate) handle: Handle,
    pub(crate) threads: Vec<thread::JoinHandle<()>>,
    pub(crate) recording: Option<(Recording, PathBuf)>,
    pub(crate) sampling: Option<crate::CpuSampling>,
    pub(crate) stop_reports: Option<mpsc::Sender<()>>,
}

impl Runtime {
    /// A runtime with the settings of the environment.
    ///
    /// # Errors
    /// See [`Builder::build`].
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle that other threads can keep.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs `future` as a goroutine, and blocks this thread until it ends. Other goroutines run on.
    ///
    /// # Panics
    /// If the future panics, or if provably nothing can ever wake it.
    #[track_caller]
    pub fn block_on<F: Future<Output: Send> + Send>(&self, future: F) -> F::Output {
        let (site, callers) = (Location::caller(), &self.shared.callers);
        let (thread, failure) = (thread::current(), OnceLock::new());
        // SAFETY: nothing below unwinds before the loop ends, which takes the handle's result.
        let mut main = unsafe { task::spawn_unchecked::<F, F>(&self.shared, future, site) };
        let caller = Arc::new(Caller { thread, main: main.id(), failure });
        lock(&callers.0).push(caller.clone());
        let waker = Waker::from(caller.clone());
        let (result, _) = syscall(site, || {
            loop {
                if caller.failure.get().is_some() {
                    main.abort();
                }
                match main.poll_result(&Context::from_waker(&waker)) {
                    Poll::Ready(result) => break result,
                    Poll::Pending => thread::park(),
                }
            }
        });
        lock(&callers.0).retain(|other| !Arc::ptr_eq(other, &caller));
        match result.map_err(|error| error.into_panic()) {
            Ok(value) => value,
            Err(Some(payload)) => resume_unwind(payload),
            Err(None) => panic!(
                "{}",
                caller.failure.get().expect("only a failure aborts the main goroutine")
            ),
        }
    }
}

impl Deref for Runtime {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop_reports = None;
        self.sampling = None;
        // First, so that traces end with the goroutines that were left, rather than with their removal.
        self.shared.tracing.close();
        self.shared.close();
        let on_own_thread = Thread::with_own(&self.shared, |thread| thread.is_some());
        for thread in self.threads.drain(..).filter(|_| !on_own_thread) {
            // Its panic has been printed already.
            let _ = thread.join();
        }
        if let Some((recording, path)) = self.recording.take() {
            match recording.stop() {
                Ok(summary) if summary.dropped_generations == 0 => {}
                Ok(summary) => eprintln!(
                    "gmpscope-rt: {} lacks {:.1?} of the run, because the disk was slow or full",
                    path.display(),
                    summary.dropped_time
                ),
                Err(error) => {
                    eprintln!("gmpscope-rt: {} lacks the end of the run: {error}", path.display())
                }
            }
        }
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.handle).finish()
    }
}

/// A way into a runtime from any thread. It does not keep the runtime running.
#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
}

impl Handle {
    /// The runtime that is running this code.
    ///
    /// # Panics
    /// Outside a runtime.
    #[track_caller]
    pub fn current() -> Self {
        Self::try_current()
            .expect("this must be called from a goroutine, within `gmpscope_rt::block_on`")
    }

    /// The runtime that is running this code, if one is.
    pub fn try_current() -> Option<Self> {
        Thread::with(|thread| thread.map(|thread| Self { shared: thread.shared.clone() }))
    }

    /// Starts a goroutine. After shutdown the future is dropped, and the handle yields an error.
    #[track_caller]
    pub fn go<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        task::spawn_as::<F, F>(self, future, Location::caller())
    }

    /// The number of Ps.
    pub fn gomaxprocs(&self) -> usize {
        self.shared.gomaxprocs()
    }

    /// The goroutines that threads inside [`Runtime::block_on`] wait for.
    pub(crate) fn main_goroutines(&self) -> Vec<GoId> {
        lock(&self.shared.callers.0).iter().map(|caller| caller.main).collect()
    }

    /// Makes every [`Runtime::block_on`] in progress panic with `report`.
    pub(crate) fn fail(&self, report: String) {
        for caller in lock(&self.shared.callers.0).iter() {
            caller.failure.get_or_init(|| report.clone());
            caller.thread.unpark();
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("gomaxprocs", &self.gomaxprocs()).finish_non_exhaustive()
    }
}

/// The threads that wait inside `block_on`.
#[derive(Default)]
pub(crate) struct Callers(Mutex<Vec<Arc<Caller>>>);

struct Caller {
    thread: thread::Thread,
    main: GoId,
    failure: OnceLock<String>,
}

impl Wake for Caller {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
    }
}
