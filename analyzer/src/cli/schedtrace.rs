use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result, bail, ensure};
use gmpscope::analysis::schedtrace::{Schedtrace, SchedtraceView, log};
use gmpscope::source::{Source, Want};
use gmpscope::{Damage, Error, Nanos};

use super::Outcome;
use super::output::Print;
use super::session::{Moment, Session, TraceArgs};

/// SCHED lines as GODEBUG=schedtrace prints them, rebuilt from a trace; or a summary of a log of them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope schedtrace app.trace --interval 100ms
  gmpscope schedtrace app.trace --detail --from 2.5s --to 2.6s
  GODEBUG=schedtrace=1000 ./app 2>app.log; gmpscope schedtrace app.log")]
pub struct Command {
    /// The time between lines [default: 1s, or less in a short trace]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    interval: Option<Nanos>,
    /// Add a line for each P, thread and goroutine, as scheddetail=1 does
    #[arg(long)]
    detail: bool,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

/// Reads a duration that is not zero.
pub fn interval(text: &str) -> Result<Nanos, String> {
    Some(text.parse()?).filter(|&interval| interval > Nanos::ZERO).ok_or("it must be longer than zero".into())
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let TraceArgs { input, source, scope } = &self.trace;
        if !matches!(input.source()?, Source::File(_) | Source::Stdin) {
            return self.rebuild(&self.trace.open()?);
        }
        let content = source.content(input, Want::Any)?;
        let (name, file) = (content.name.clone(), content.file.try_clone()?);
        let damage = content.cut.clone().map(|reason| Damage { reason, offset: content.len, bytes_lost: 0 });
        match source.open(content.into()) {
            Err(Error::NotATrace(instead)) => self.summarise(file, &instead, damage).context(name),
            trace => self.rebuild(&scope.narrow(trace.context(name)?)?),
        }
    }

    fn rebuild(&self, session: &Session) -> Result<Outcome> {
        let mut lines = Schedtrace::new(self.interval, self.detail);
        let world = session.run(&mut lines)?;
        self.print.show(&lines.finish(&world)?, &world.damage)?;
        Ok(Outcome::Done)
    }

    fn summarise(&self, mut file: File, instead: &str, damage: Option<Damage>) -> Result<Outcome> {
        file.rewind()?;
        let mut log = log::read(file)?;
        ensure!(
            !log.samples.is_empty(),
            "expected an execution trace or a log with whole SCHED lines, but this is {instead}. \
             To get such a log, run the program with GODEBUG=schedtrace=1000 and save its standard error"
        );
        let scope = &self.trace.scope;
        let selects = scope.matching.is_some() || scope.task.is_some() || scope.region.is_some();
        ensure!(!selects && !self.detail && self.interval.is_none(), "of the options, only --from and --to apply to a log");
        let time = |moment: &Option<Moment>, absent| match moment {
            None => Ok(absent),
            Some(Moment::SinceStart(time)) => Ok(*time),
            Some(_) => bail!("SCHED lines have no wall clock: give a time since the program's start, such as 90s"),
        };
        let window = time(&scope.from, Nanos::ZERO)?..=time(&scope.to, Nanos::MAX)?;
        log.samples.retain(|sample| window.contains(&sample.time_ns));
        ensure!(!log.samples.is_empty(), "no SCHED line is between --from and --to");
        self.print.show(&SchedtraceView::of_log(log), damage.as_slice())?;
        Ok(Outcome::Done)
    }
}
