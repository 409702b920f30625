//! Failing a test that leaves goroutines behind, as Go's goleak does, or that deadlocks.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::deadlock::report;
use crate::{Builder, GoroutineInfo, Handle, dump};

/// How often the runtime is looked at.
const LOOK: Duration = Duration::from_millis(50);

/// Runs a test on a runtime of its own.
///
/// ```should_panic
/// use gmpscope_rt::{go, testing::Check};
///
/// Check::new().run(async {
///     go(std::future::pending::<()>());
/// });
/// ```
#[derive(Debug)]
#[must_use = "nothing is checked until `run` is called"]
pub struct Check {
    builder: Builder,
    ignored: Vec<String>,
    grace: Duration,
    patience: Duration,
}

impl Default for Check {
    fn default() -> Self {
        Self::new()
    }
}

impl Check {
    /// A check that ignores nothing.
    pub fn new() -> Self {
        let (grace, patience) = (Duration::from_secs(2), Duration::from_secs(5));
        Self { builder: Builder::default(), ignored: Vec::new(), grace, patience }
    }

    /// Runs the test on so many Ps.
    pub fn procs(self, count: usize) -> Self {
        Self { builder: self.builder.procs(count), ..self }
    }

    /// Runs the test with [`Builder::tokio_context`].
    #[cfg(feature = "tokio")]
    pub fn tokio_context(self) -> Self {
        Self { builder: self.builder.tokio_context(), ..self }
    }

    /// Lets goroutines stay that have a function with this text in its name on their stack.
    pub fn ignore(mut self, function: impl Into<String>) -> Self {
        self.ignored.push(function.into());
        self
    }

    /// How long goroutines may take to end after the test has returned; two seconds by default.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// How long every goroutine may wait for other threads alone, before that counts as a deadlock;
    /// five seconds by default. Time in which a timer, socket or blocking call is pending does not count.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs `test` as the main goroutine.
    ///
    /// # Panics
    ///
    /// If it panics, deadlocks or leaves goroutines behind, saying where they wait.
    #[track_caller]
    pub fn run<F: Future<Output: Send> + Send>(self, test: F) -> F::Output {
        let Self { builder, ignored, grace, patience } = self;
        let runtime =
            builder.build().unwrap_or_else(|error| panic!("the runtime cannot start: {error}"));
        let (running, ended) = mpsc::channel();
        let handle = runtime.handle().clone();
        let watcher = thread::Builder::new().name("gmp-check".into());
        let watcher = watcher
            .spawn(move || watch(&handle, patience, &ended))
            .expect("a thread to watch the test");
        let output = runtime.block_on(test);
        drop(running);
        watcher.join().expect("the watcher does not panic");

        let left = left_behind(&runtime, &ignored, grace);
        if !left.is_empty() {
            let noun = if left.len() == 1 { "goroutine" } else { "goroutines" };
            panic!(
                "{}",
                report(&runtime, &format!("the test leaked {} {noun}", left.len()), &left)
            );
        }
        output
    }
}

/// A test process always has other threads, so the runtime cannot prove a deadlock by itself.
fn watch(runtime: &Handle, patience: Duration, ended: &Receiver<()>) {
    // Counted in looks, so that a process that is suspended or starved does not seem to hang.
    let (mut last, mut unchanged) = (None, Duration::ZERO);
    while ended.recv_timeout(LOOK) == Err(RecvTimeoutError::Timeout) {
        let main_is_stuck = || {
            runtime
                .stuck()
                .iter()
                .any(|stuck| runtime.main_goroutines().contains(&stuck.goroutine.id))
        };
        let now = runtime.idle_epoch().or_else(|| main_is_stuck().then_some(u64::MAX));
        unchanged = if now.is_some() && now == last { unchanged + LOOK } else { Duration::ZERO };
        last = now;
        if now.is_some() && unchanged >= patience {
            let headline =
                format!("deadlock: for {patience:?}, nothing in the runtime could wake the test");
            return runtime.fail(report(runtime, &headline, &runtime.goroutines()));
        }
    }
}

fn left_behind(runtime: &Handle, ignored: &[String], grace: Duration) -> Vec<GoroutineInfo> {
    let is_ignored = |goroutine: &GoroutineInfo| {
        let on_stack =
            |text: &str| dump::frames(goroutine).iter().any(|frame| frame.function.contains(text));
        ignored.iter().any(|text| on_stack(text))
    };
    let (start, mut pause) = (Instant::now(), Duration::from_micros(100));
    loop {
        let mut left = runtime.goroutines();
        left.retain(|goroutine| !is_ignored(goroutine));
        if left.is_empty() || start.elapsed() >= grace {
            return left;
        }
        thread::sleep(pause);
        pause = LOOK.min(2 * pause);
    }
}
