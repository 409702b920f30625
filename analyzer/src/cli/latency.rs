use anyhow::Context;
use gmpscope::Nanos;
use gmpscope::analysis::latency::Latency;

use super::Outcome;
use super::output::Print;
use super::schedtrace::interval;
use super::session::TraceArgs;

/// Percentiles of scheduling delay, run length, waits, system calls, pauses, tasks and regions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope latency app.trace
  gmpscope latency app.trace --of task:request --interval 500ms
  gmpscope latency app.trace --of 'wait:chan receive' --match 'main\\.worker'")]
pub struct Command {
    /// The measure to show in detail: sched, run, syscall, stw, wait:REASON, task:NAME or region:NAME
    ///
    /// The default is sched, or what --task or --region names.
    #[arg(long, value_name = "MEASURE")]
    of: Option<String>,
    /// Also show the percentiles for each stretch of this length
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    interval: Option<Nanos>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut latency = self.interval.map_or_else(Latency::default, Latency::over_time);
        let world = self.trace.open()?.run(&mut latency)?;
        let mut view = latency.finish(&world);
        if let Some(name) = &self.of {
            view.focus = view.find(name).with_context(|| format!("nothing measured is called {name:?}: without --of, all are listed"))?;
        } else if let Some(region) = &self.trace.scope.region {
            view.focus = view.find(&format!("region:{region}")).unwrap_or_default();
        } else if self.trace.scope.task.is_some() {
            view.focus = view.measures.iter().position(|measure| measure.name.starts_with("task:")).unwrap_or_default();
        }
        self.print.show(&view, &world.damage)?;
        Ok(Outcome::Done)
    }
}
