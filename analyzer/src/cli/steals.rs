use gmpscope::analysis::steals::Steals;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Which P took work from which: exact for gmpscope's runtime, bounded and estimated for Go
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope steals app.trace
  gmpscope steals app.trace --match 'main\\.worker' --from 2s --to 3s")]
pub struct Command {
    /// Infer steals even if the trace records them
    #[arg(long)]
    infer: bool,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut steals = if self.infer { Steals::inferring() } else { Steals::default() };
        let world = self.trace.open()?.run(&mut steals)?;
        self.print.show(&steals.finish(&world), &world.damage)?;
        Ok(Outcome::Done)
    }
}
