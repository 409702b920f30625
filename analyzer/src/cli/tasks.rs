use gmpscope::Nanos;
use gmpscope::analysis::requests::{Filter, Tasks};
use regex::bytes::Regex;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Single tasks, slowest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope tasks app.trace --slower-than 50ms
  gmpscope tasks app.trace --name request --log 'path=/checkout'
  gmpscope why app.trace --task 1207        then: why that one was slow")]
pub struct Command {
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only those with a matching name
    #[arg(long, value_name = "REGEX")]
    name: Option<Regex>,
    /// Only those that took longer
    #[arg(long, value_name = "DURATION")]
    slower_than: Option<Nanos>,
    /// Only those that took less time
    #[arg(long, value_name = "DURATION")]
    faster_than: Option<Nanos>,
    /// Only those with a log whose message, or category=message, matches
    #[arg(long, value_name = "REGEX")]
    log: Option<Regex>,
}

impl FilterArgs {
    pub fn filter(self, print: Print) -> Filter {
        let Self { name, slower_than, faster_than, log } = self;
        Filter { name, slower_than, faster_than, log, limit: (!print.json).then(|| print.rows()) }
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut tasks = Tasks::new(self.filter.filter(self.print));
        let world = self.trace.open()?.run(&mut tasks)?;
        self.print.show(&tasks.finish(&world), &world.damage)?;
        Ok(Outcome::Done)
    }
}
