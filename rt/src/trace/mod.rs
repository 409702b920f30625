//! Recording the runtime, and annotating the recording with tasks, regions and logs.
//!
//! Only this module calls the tracer. `docs/tracing.md` is the guide.

mod annotate;
mod events;
mod turn;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub(crate) use annotate::Regions;
pub use annotate::{Region, Task, TaskId, log};
pub(crate) use events::{ProcTrace, ThreadTrace};
pub(crate) use gmpscope_tracer::extension::{PreemptCause, Proof, Queue};
pub use gmpscope_tracer::stacks::StackId;
pub(crate) use gmpscope_tracer::stacks::{Boundary, Entry, Scope};
use gmpscope_tracer::{Epoch, Recorder, stacks};
pub use gmpscope_tracer::{FlightLimits, FlightRecorder, Recording, Summary};
pub(crate) use gmpscope_tracer::{GoMark, Sample};

use crate::machine::{MachineId, Thread};
use crate::park::Site;
use crate::processor::ProcId;
use crate::runtime::Handle;
use crate::sched::Shared;
use crate::task::GoId;

/// Whether the current runtime is being recorded. Use it to skip formatting a message for [`log`].
#[inline]
pub fn is_enabled() -> bool {
    Thread::with(|thread| thread.is_some_and(|thread| thread.shared.tracing.is_on()))
}

/// A runtime's tracer.
pub(crate) struct Tracing {
    recorder: Arc<Recorder>,
    /// The epoch, or 0. It changes only in a freeze, so it is exact inside a claim and a hint outside.
    epoch: AtomicU32,
    /// When stuck goroutines were last looked for.
    last_proofs: AtomicU64,
}

impl Tracing {
    pub fn new(shared: &Weak<Shared>) -> Self {
        Self { recorder: Recorder::new(shared.clone()), epoch: 0.into(), last_proofs: 0.into() }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.epoch.load(Relaxed) != 0
    }

    pub fn for_thread(&self, id: MachineId) -> ThreadTrace {
        ThreadTrace::new(id, Epoch::new(self.epoch.load(Relaxed)), self.recorder.buffer())
    }

    pub fn for_proc(&self, id: ProcId) -> ProcTrace {
        ProcTrace::new(id, self.recorder.buffer())
    }

    pub fn close(&self) {
        self.recorder.close();
    }
}

impl Thread {
    /// The running goroutine's stack, if it is being recorded.
    #[inline(always)]
    pub(crate) fn capture(&self, site: Option<Site>) -> Option<StackId> {
        if !self.shared.tracing.is_on() {
            return None;
        }
        std::hint::cold_path();
        self.capture_now(site)
    }

    #[inline]
    fn capture_now(&self, site: Option<Site>) -> Option<StackId> {
        let scope = self.scope()?;
        Some(stacks::capture(site.unwrap_or(scope.entry.spawned_at), Some(&scope)))
    }
}

impl Shared {
    /// The stack of a thread outside the runtime, if it is being recorded.
    pub(crate) fn capture_outside(&self, site: Site) -> Option<StackId> {
        self.tracing.is_on().then(|| stacks::capture(site, None))
    }
}

impl Handle {
    /// Starts a trace in a new file. Any number of recordings may run at once.
    ///
    /// # Errors
    /// If the file cannot be created, or the runtime has shut down.
    pub fn trace_to_file(&self, path: impl AsRef<Path>) -> io::Result<Recording> {
        let path = path.as_ref();
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot trace to {}: {error}", path.display()))
        };
        Recording::to_file(
            &self.shared.tracing.recorder,
            File::create(path).map_err(named)?,
            Recording::DEFAULT_BACKLOG,
        )
    }

    /// Starts a trace in any writer. A thread of the recording's own does the writing.
    ///
    /// # Errors
    /// If the runtime has shut down.
    pub fn trace_to(&self, out: impl Write + Send + 'static) -> io::Result<Recording> {
        self.trace_with_backlog(out, Recording::DEFAULT_BACKLOG)
    }

    /// Like [`trace_to`](Self::trace_to), keeping at most `bytes` for a writer that has fallen behind.
    ///
    /// # Errors
    /// If the runtime has shut down.
    pub fn trace_with_backlog(
        &self,
        out: impl Write + Send + 'static,
        bytes: usize,
    ) -> io::Result<Recording> {
        Recording::to_writer(&self.shared.tracing.recorder, out, bytes)
    }

    /// Starts keeping the recent past in memory, for snapshots.
    ///
    /// # Errors
    /// If the runtime has shut down.
    pub fn flight_recorder(&self, limits: FlightLimits) -> io::Result<FlightRecorder> {
        FlightRecorder::start(&self.shared.tracing.recorder, limits)
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux is sampled"))]
    pub(crate) fn add_sample(&self, sample: Sample) {
        self.shared.tracing.recorder.add_sample(sample);
    }

    /// Records that a goroutine can never wake.
    pub(crate) fn trace_stuck(&self, goroutine: GoId, proof: Proof) {
        self.shared.as_outsider(|local| local.trace_stuck(goroutine, proof));
    }
}
