use gmpscope::analysis::preemptions::Preemptions;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Which goroutines were preempted, why and where
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope preemptions app.trace
  gmpscope preemptions app.trace --all --json")]
pub struct Command {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut preemptions = Preemptions::default();
        let world = self.trace.open()?.run(&mut preemptions)?;
        self.print.show(&preemptions.finish(&world), &world.damage)?;
        Ok(Outcome::Done)
    }
}
