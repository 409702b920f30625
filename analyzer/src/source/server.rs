//! What a running program offers under `/debug/pprof`: traces, dumps and profiles.

use std::io;
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::http::Request;
use super::{Address, Content, Header, SourceError, Want};

/// How to fetch.
#[derive(Clone, Debug)]
pub struct FetchOptions {
    /// How long to trace. Without it, the URL's own `seconds`, or else five.
    pub seconds: Option<f64>,
    /// Sent to the URL's own origin, and to no other.
    pub headers: Vec<Header>,
    /// How long connecting may take, and how long a server may be silent beyond the recording.
    pub timeout: Duration,
    /// Whether to run a CPU profile during a trace, which puts CPU samples into it.
    pub cpu_samples: bool,
    /// Whether to show progress on standard error, if that is a terminal, and warnings.
    pub progress: bool,
}

impl Default for FetchOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(30);
        Self { seconds: None, headers: Vec::new(), timeout, cpu_samples: true, progress: false }
    }
}

/// A running program that serves Go's `net/http/pprof` endpoints.
///
/// ```no_run
/// use gmpscope::source::{FetchOptions, Server};
///
/// let server = Server::new("localhost:6060".parse()?, FetchOptions::default());
/// let trace = server.trace()?;
/// println!("{} bytes from {}", trace.len, trace.name);
/// # Ok::<(), gmpscope::source::SourceError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Server {
    address: Address,
    options: FetchOptions,
}

impl Server {
    /// Does not connect yet.
    pub fn new(address: Address, options: FetchOptions) -> Self {
        Self { address, options }
    }

    /// Where it is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// How long [`trace`](Self::trace) records.
    pub fn duration(&self) -> Duration {
        let seconds = self.options.seconds.or(self.address.seconds()).unwrap_or(5.0);
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }

    /// Records a trace. If the server dies meanwhile, what arrived is kept: see [`Content::cut`].
    pub fn trace(&self) -> Result<Content, SourceError> {
        let duration = self.duration();
        let address =
            self.address.endpoint("trace", &format!("seconds={}", duration.as_secs_f64()))?;
        // Not scoped: a refused trace is reported at once, without waiting for the profile.
        let profiler = self.options.cpu_samples.then(|| {
            let server = self.clone();
            thread::spawn(move || server.run_cpu_profile(duration))
        });
        let trace = self.fetch(&address, duration, Want::Trace)?;
        if let Some(profiler) = profiler.filter(|_| trace.cut.is_none())
            && let Ok(Err(error)) = profiler.join()
            && self.options.progress
        {
            eprintln!("warning: the trace may have no CPU samples: {error}");
        }
        Ok(trace)
    }

    /// Starts a trace that lasts `duration`, or until the stream is dropped.
    pub fn stream_trace(
        &self,
        duration: Duration,
    ) -> Result<impl io::Read + Send + use<>, SourceError> {
        let address =
            self.address.endpoint("trace", &format!("seconds={}", duration.as_secs_f64()))?;
        // From Go 1.22 a trace is sent every second, so a long silence is a fault.
        self.request(&address, duration.min(self.duration())).send()
    }

    pub(super) fn wants_cpu_samples(&self) -> bool {
        self.options.cpu_samples
    }

    /// Keeps a CPU profile running for `duration`, in whole seconds, and discards it.
    pub fn run_cpu_profile(&self, duration: Duration) -> Result<(), SourceError> {
        let seconds = duration.as_secs_f64().ceil();
        let address = self.address.endpoint("profile", &format!("seconds={seconds}"))?;
        let mut profile = self.request(&address, duration + Duration::from_secs(1)).send()?;
        io::copy(&mut profile, &mut io::sink()).map_err(SourceError::read(&address.to_string()))?;
        Ok(())
    }

    /// One of the program's profiles, such as `goroutine`, at a `debug` level.
    pub fn profile(&self, name: &str, debug: u8) -> Result<Content, SourceError> {
        let address = self.address.endpoint(name, &format!("debug={debug}"))?;
        self.fetch(&address, Duration::ZERO, Want::Any)
    }

    /// Every goroutine's id, state and stack.
    pub fn dump(&self) -> Result<Content, SourceError> {
        self.profile("goroutine", 2)
    }

    /// A dump in which leaked goroutines are marked, if the program has that profile.
    pub fn leak_profile(&self) -> Result<Option<Content>, SourceError> {
        match self.profile("goroutineleak", 2) {
            Err(SourceError::Refused { status: 404, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// A trace, if the address names a server or its trace endpoint; or else just what it names.
    pub fn content(&self, want: Want) -> Result<Content, SourceError> {
        if self.address.is_server() || self.address.is_trace_endpoint() {
            return self.trace();
        }
        let busy_for = Duration::from_secs_f64(self.address.seconds().unwrap_or_default());
        self.fetch(&self.address, busy_for, want)
    }

    fn request<'a>(&'a self, address: &'a Address, busy_for: Duration) -> Request<'a> {
        Request { address, headers: &self.options.headers, timeout: self.options.timeout, busy_for }
    }

    fn fetch(
        &self,
        address: &Address,
        busy_for: Duration,
        want: Want,
    ) -> Result<Content, SourceError> {
        let bar =
            if self.options.progress { progress(address, busy_for) } else { ProgressBar::hidden() };
        let body = self.request(address, busy_for).send();
        let content = body
            .and_then(|body| Content::from_reader(bar.wrap_read(body), address.to_string(), want));
        bar.finish_and_clear();
        content
    }
}

/// A bar that fills with time, since the size of a recording is not known beforehand.
fn progress(address: &Address, duration: Duration) -> ProgressBar {
    const WIDTH: usize = 24;
    let template = match duration {
        Duration::ZERO => "{spinner} fetching {msg} {bytes}",
        _ => "recording {msg} {clock} {bytes}",
    };
    let clock = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let elapsed = state.elapsed().min(duration);
        let done = "█".repeat((elapsed.div_duration_f64(duration) * WIDTH as f64) as usize);
        _ = write!(
            out,
            "{done:░<WIDTH$} {:.1}/{} s",
            elapsed.as_secs_f64(),
            duration.as_secs_f64()
        );
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style.with_key("clock", clock));
    bar.set_message(address.to_string());
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
