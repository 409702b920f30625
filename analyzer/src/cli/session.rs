//! The arguments that name a trace and a part of it, and the opened result.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use gmpscope::analysis::select::{Selection, TaskChoice};
use gmpscope::timeline::{Analysis, World};
use gmpscope::{Nanos, Scope, Trace};
use regex::Regex;

use super::source::{SourceArgs, Spec};

/// A trace and the part of it to look at.
#[derive(clap::Args)]
pub struct TraceArgs {
    /// A file (gzip and zstd too), a folder from `record`, a program's URL, or - for standard input
    #[arg(value_name = "TRACE")]
    pub input: Spec,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Selection")]
pub struct ScopeArgs {
    /// Start here: 1.5s into the trace, or a clock time such as 14:03:07.25 or 2026-05-01T14:03:07Z
    #[arg(long, value_name = "TIME")]
    pub from: Option<Moment>,
    /// End here
    #[arg(long, value_name = "TIME")]
    pub to: Option<Moment>,
    /// Only goroutines with a matching function in any of their stacks
    #[arg(long = "match", value_name = "REGEX")]
    pub matching: Option<Regex>,
    /// Only the work of this task, or of all tasks of this name, with their children
    #[arg(long, value_name = "ID|NAME")]
    pub task: Option<TaskChoice>,
    /// Only the time inside regions of this name
    #[arg(long, value_name = "NAME")]
    pub region: Option<String>,
    /// Include the runtime's own goroutines
    #[arg(long)]
    pub all: bool,
}

/// An opened trace and the part of it that was asked for.
pub struct Session {
    pub trace: Trace,
    pub scope: Scope,
}

impl TraceArgs {
    pub fn open(&self) -> Result<Session> {
        self.scope.narrow(self.source.trace(&self.input)?)
    }
}

impl ScopeArgs {
    /// The window and `--all`, without the selection of goroutines, which takes a pass of its own.
    pub fn window(&self, trace: &Trace) -> Result<Scope> {
        let resolve = |moment: &Option<Moment>| {
            moment.as_ref().map(|moment| moment.resolve(trace)).transpose()
        };
        let (from, to) = (resolve(&self.from)?, resolve(&self.to)?);
        ensure!(
            to.is_none_or(|to| to > from.unwrap_or_default()),
            "the window is empty: --to must be later than its start"
        );
        Ok(Scope { from, to, all: self.all, work: None })
    }

    pub fn narrow(&self, trace: Trace) -> Result<Session> {
        let Self { matching, task, region, .. } = self.clone();
        let scope = Selection { matching, task, region }.narrow(&trace, self.window(&trace)?)?;
        if scope.work.as_ref().is_some_and(|work| work.is_empty()) {
            bail!(
                "nothing is selected; the goroutines, tasks and regions commands list the names in the trace"
            );
        }
        Ok(Session { trace, scope })
    }
}

impl Session {
    pub fn run<A: Analysis>(&self, analysis: &mut A) -> Result<World> {
        Ok(self.trace.run(&self.scope, analysis)?)
    }
}

/// A point in a trace, as the user wrote it.
#[derive(Clone)]
pub enum Moment {
    SinceStart(Nanos),
    Instant(jiff::Timestamp),
    Local(jiff::civil::DateTime),
    TimeOfDay(jiff::civil::Time),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // With a colon it is a clock time, although 14:03:07 would also parse as a duration.
        let moment = if text.contains(':') {
            let instant = text.parse().map(Self::Instant);
            instant
                .or_else(|_| text.parse().map(Self::Local))
                .or_else(|_| text.parse().map(Self::TimeOfDay))
                .ok()
        } else {
            text.parse().map(Self::SinceStart).ok()
        };
        moment.ok_or("expected a time into the trace with its unit, such as 1.5s, or a clock time such as 14:03:07")
    }
}

impl Moment {
    /// A clock time without an offset is in this machine's zone.
    fn resolve(&self, trace: &Trace) -> Result<Nanos> {
        let zone = jiff::tz::TimeZone::system;
        let started = || {
            trace.started.context(
                "this trace has no wall clock (Go 1.25 added it): give a time such as 1.5s",
            )
        };
        let instant = match *self {
            Self::SinceStart(time) => return Ok(time),
            Self::Instant(instant) => instant,
            Self::Local(local) => zone().to_timestamp(local)?,
            Self::TimeOfDay(time) => {
                // The nearest such time, since a trace may cross midnight.
                let started = started()?.to_zoned_datetime(zone());
                let days = [started.yesterday()?, started.clone(), started.tomorrow()?];
                let times = days.iter().filter_map(|day| day.with().time(time).build().ok());
                times
                    .min_by_key(|time| time.duration_since(&started).abs())
                    .context("no such time")?
                    .timestamp()
            }
        };
        Ok(Nanos(instant.duration_since(started()?).as_nanos().clamp(0, u64::MAX.into()) as u64))
    }
}
