//! The arguments that say where input comes from, and how to fetch it.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gmpscope::source::{Content, FetchOptions, Server, Source, SourceError, Want, folder};
use gmpscope::{Input, Nanos, Trace};

use super::{draft, output};

/// An input as the user named it. As a [`Path`] it has no credentials, so it can be shown.
#[derive(Clone)]
pub struct Spec {
    given: OsString,
    shown: PathBuf,
}

// Not a fallible parser: clap would print the argument that it rejects, password and all.
impl From<OsString> for Spec {
    fn from(given: OsString) -> Self {
        let shown = match Source::parse(&given) {
            Ok(Source::Url(address)) => address.to_string().into(),
            Ok(_) => given.clone().into(),
            Err(_) => "the URL".into(),
        };
        Self { given, shown }
    }
}

impl Deref for Spec {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.shown
    }
}

impl Spec {
    /// Where it comes from. No output will replace it.
    pub fn source(&self) -> Result<Source, SourceError> {
        let source = Source::parse(&self.given)?;
        match &source {
            Source::File(path) => draft::protect(path),
            Source::Folder(path) if path.join(folder::TRACE).exists() => {
                folder::RECORDED.iter().for_each(|name| draft::protect(&path.join(name)));
            }
            Source::Folder(path) => {
                folder::choose(path, Want::Any).iter().for_each(|file| draft::protect(file))
            }
            Source::Stdin => draft::protect(Path::new("/dev/stdin")),
            Source::Url(_) => {}
        }
        Ok(source)
    }
}

/// How to talk to a running program.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct FetchArgs {
    /// How long to trace a running program [default: 5]
    #[arg(long, value_name = "N", value_parser = seconds)]
    pub seconds: Option<f64>,
    /// A header for a URL, such as 'Authorization: Bearer TOKEN'; @FILE reads one from each line
    #[arg(long, short = 'H', value_name = "HEADER")]
    header: Vec<String>,
    /// How long a server may take to connect, or stay silent beyond the recording
    #[arg(long, value_name = "TIME", default_value = "30s")]
    timeout: Nanos,
    /// Do not run the program's CPU profiler while tracing it
    #[arg(long)]
    no_cpu: bool,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().or_else(|| text.parse().ok().map(Nanos::as_secs));
    seconds
        .filter(|seconds| (0.001..=86_400.0).contains(seconds))
        .ok_or("expected seconds, from 0.001 to 86400")
}

impl FetchArgs {
    pub fn options(&self) -> Result<FetchOptions> {
        let mut headers = Vec::new();
        for header in &self.header {
            let lines = match header.strip_prefix('@') {
                Some(file) => {
                    &std::fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?
                }
                None => header,
            };
            for line in lines.lines().filter(|line| !line.trim().is_empty()) {
                headers.push(line.parse()?);
            }
        }
        let (seconds, timeout) = (self.seconds, self.timeout.into());
        Ok(FetchOptions { seconds, headers, timeout, cpu_samples: !self.no_cpu, progress: true })
    }

    /// The program at `url`, which may be just `HOST:PORT`.
    pub fn server(&self, url: &str) -> Result<Server> {
        Ok(Server::new(url.parse()?, self.options()?))
    }
}

/// How to get at any input.
#[derive(clap::Args, Clone)]
pub struct SourceArgs {
    #[command(flatten)]
    pub fetch: FetchArgs,
    /// Which trace to read, if several were written to one file
    #[arg(long, value_name = "N", help_heading = "Input")]
    part: Option<NonZeroUsize>,
}

impl SourceArgs {
    /// An input's bytes, fetched and unpacked.
    pub fn content(&self, spec: &Spec, want: Want) -> Result<Content> {
        Ok(spec.source()?.open(want, &self.fetch.options()?)?)
    }

    /// An input that must be a trace.
    pub fn trace(&self, spec: &Spec) -> Result<Trace> {
        let content = self.content(spec, Want::Trace)?;
        let name = content.name.clone();
        self.open(content.into()).context(name)
    }

    /// Opens bytes as a trace, and prints its warnings. They may turn out to be something else.
    pub fn open(&self, input: Input) -> Result<Trace, gmpscope::Error> {
        let trace = match self.part {
            Some(part) => Trace::open_part(input, part),
            None => Trace::open(input),
        }?;
        trace.warnings.iter().for_each(|warning| output::tell(format_args!("warning: {warning}")));
        Ok(trace)
    }
}
