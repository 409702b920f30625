//! A runtime's settings, from calls and from the environment.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use crate::atomics::lock;
use crate::machine::{SYSMON, Thread};
use crate::processor::MAX_PROCS;
use crate::runtime::{Handle, Runtime};
use crate::sched::{Shared, ThreadLimits};
use crate::sysmon;

/// Settings for a [`Runtime`]. What is not set here comes from the environment.
///
/// | Variable | Effect |
/// |---|---|
/// | `GOMAXPROCS=4` | The number of Ps. The default follows the CPUs, affinity mask and cgroup quota. |
/// | `GMPSCOPE_TRACE=file` | Traces the runtime's whole life. A process's later runtimes add `.2`, `.3`. |
/// | `GMPSCOPE_CPU_SAMPLES=1` | Adds CPU samples to every trace: see [`Handle::sample_cpu`]. |
/// | `GMPSCOPE_DEBUG=schedtrace=1000,scheddetail=1` | Prints `SCHED` lines to standard error, every so many ms. |
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    procs: Option<usize>,
    max_threads: usize,
    stack_bytes: usize,
    trace: Option<PathBuf>,
    environment: bool,
    #[cfg(feature = "tokio")]
    tokio_context: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            procs: None,
            max_threads: 10_000,
            stack_bytes: 8 << 20,
            trace: None,
            environment: true,
            #[cfg(feature = "tokio")]
            tokio_context: false,
        }
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

impl Builder {
    /// GOMAXPROCS: how many goroutines run at once, from 1 to [`MAX_PROCS`].
    pub fn procs(self, count: usize) -> Self {
        Self { procs: Some(count), ..self }
    }

    /// The most worker threads, not counting idle locked ones; 10,000 by default, as in Go. At the limit, blocking calls and busy
    /// loops keep their Ps and other work waits.
    pub fn max_threads(self, count: usize) -> Self {
        Self { max_threads: count, ..self }
    }

    /// The size of each thread's stack, on which polls run; 8 MiB by default.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_bytes: bytes, ..self }
    }

    /// Traces the runtime's whole life into a file.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// Lets every goroutine use libraries that need tokio, as if inside [`with_tokio`](crate::with_tokio).
    #[cfg(feature = "tokio")]
    pub fn tokio_context(self) -> Self {
        Self { tokio_context: true, ..self }
    }

    /// Leaves the environment variables unread.
    pub fn ignore_environment(self) -> Self {
        Self { environment: false, ..self }
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        env::var_os(name).filter(|value| self.environment && !value.is_empty())
    }

    fn proc_count(&self) -> io::Result<usize> {
        let count = match (self.procs, self.variable("GOMAXPROCS")) {
            (Some(count), _) => count,
            (None, Some(text)) => (text.to_string_lossy().trim().parse())
                .map_err(|_| invalid(format!("GOMAXPROCS must be a whole number, not {text:?}")))?,
            (None, None) => thread::available_parallelism().map_or(1, NonZero::get).min(MAX_PROCS),
        };
        match count {
            1..=MAX_PROCS => Ok(count),
            _ => Err(invalid(format!("GOMAXPROCS must be from 1 to {MAX_PROCS}, not {count}"))),
        }
    }

    fn trace_path(&self) -> Option<PathBuf> {
        static TRACED: AtomicUsize = AtomicUsize::new(0);
        self.trace.clone().or_else(|| {
            let mut path = self.variable("GMPSCOPE_TRACE")?;
            if let earlier @ 1.. = TRACED.fetch_add(1, Relaxed) {
                path.push(format!(".{}", earlier + 1));
            }
            Some(path.into())
        })
    }

    /// Starts the runtime. Worker threads start when there is work for them.
    ///
    /// # Errors
    /// If a setting is invalid, the trace file cannot be created, or no thread can be started.
    pub fn build(self) -> io::Result<Runtime> {
        let procs = self.proc_count()?;
        if self.max_threads == 0 {
            return Err(invalid("a runtime needs at least one thread".into()));
        }
        let debug = self.variable("GMPSCOPE_DEBUG").unwrap_or_default();
        let schedtrace = Schedtrace::parse(&debug.to_string_lossy())?;
        let limits = ThreadLimits {
            most: self.max_threads,
            stack_bytes: self.stack_bytes,
            reports: schedtrace.is_some(),
            #[cfg(feature = "tokio")]
            tokio_context: self.tokio_context,
        };
        let handle = Handle { shared: Shared::new(procs, limits) };

        let (shared, mut pools) = (handle.shared.clone(), lock(&handle.shared.pools));
        assert_eq!(pools.add_machine(&shared.tracing), SYSMON);
        let owner = pools.take_owner(SYSMON);
        drop(pools);
        // Goroutines are dropped on this thread at shutdown, so it needs a worker's stack.
        let sysmon = thread::Builder::new().name("gmp-sysmon".into()).stack_size(self.stack_bytes);
        let sysmon = sysmon.spawn(move || drop(Thread::run(shared, owner, sysmon::monitor)))?;
        let mut runtime = Runtime {
            handle,
            threads: vec![sysmon],
            recording: None,
            sampling: None,
            stop_reports: None,
        };

        if let Some(path) = self.trace_path() {
            runtime.recording = Some((runtime.trace_to_file(&path)?, path));
        }
        if self.variable("GMPSCOPE_CPU_SAMPLES").is_some_and(|value| value != "0") {
            runtime.sampling = Some(runtime.sample_cpu()?);
        }
        if let Some(schedtrace) = schedtrace {
            let ((stop, stopped), handle) = (mpsc::channel(), runtime.handle().clone());
            let reporter = thread::Builder::new().name("gmp-schedtrace".into());
            runtime.threads.push(reporter.spawn(move || schedtrace.report(&handle, &stopped))?);
            runtime.stop_reports = Some(stop);
        }
        Ok(runtime)
    }
}

#[derive(Debug, PartialEq)]
struct Schedtrace {
    period: Duration,
    detail: bool,
}

impl Schedtrace {
    fn parse(settings: &str) -> io::Result<Option<Self>> {
        let (mut period, mut detail) = (0, false);
        for setting in settings.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            match setting.split_once('=').map(|(name, value)| (name, value.parse::<u64>())) {
                Some(("schedtrace", Ok(millis))) => period = millis,
                Some(("scheddetail", Ok(on))) => detail = on > 0,
                _ => {
                    return Err(invalid(format!(
                        "GMPSCOPE_DEBUG takes schedtrace=MS and scheddetail=1, not {setting:?}"
                    )));
                }
            }
        }
        Ok((period > 0).then(|| Self { period: Duration::from_millis(period), detail }))
    }

    /// On a thread of its own, so that a blocked standard error cannot stop sysmon.
    fn report(&self, runtime: &Handle, stop: &mpsc::Receiver<()>) {
        while io::stderr().write_all(runtime.schedtrace(self.detail).as_bytes()).is_ok()
            && stop.recv_timeout(self.period) == Err(RecvTimeoutError::Timeout)
        {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_settings_are_spelled_as_in_godebug() {
        let detailed = Schedtrace { period: Duration::from_millis(250), detail: true };
        assert_eq!(Schedtrace::parse("scheddetail=1, schedtrace=250").unwrap(), Some(detailed));
        assert_eq!(Schedtrace::parse("schedtrace=0").unwrap(), None);
        assert!(
            Schedtrace::parse("schedtrace=1s")
                .unwrap_err()
                .to_string()
                .contains("\"schedtrace=1s\"")
        );
    }
}
