use gmpscope::analysis::requests::Regions;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;
use super::tasks::FilterArgs;

/// Single regions, slowest first, with where their time went
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope regions app.trace --name lookup --slower-than 10ms
  gmpscope regions app.trace --task 1207")]
pub struct Command {
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut regions = Regions::new(self.filter.filter(self.print));
        let world = self.trace.open()?.run(&mut regions)?;
        self.print.show(&regions.finish(&world), &world.damage)?;
        Ok(Outcome::Done)
    }
}
