use gmpscope::analysis::goroutines::{ByFunction, Each, SortKey};

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Time in each state and wait reason, by function or for each goroutine
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope goroutines app.trace --sort runnable
  gmpscope goroutines app.trace --each --match 'main\\.worker'")]
pub struct Command {
    /// One row for each goroutine
    #[arg(long)]
    each: bool,
    /// What to sort by
    #[arg(long, value_name = "KEY", value_enum, default_value_t)]
    sort: SortKey,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let session = self.trace.open()?;
        if self.each {
            let mut each = Each::default();
            let world = session.run(&mut each)?;
            self.print.show(&each.finish(&world, self.sort), &world.damage)?;
        } else {
            let mut functions = ByFunction::default();
            let world = session.run(&mut functions)?;
            self.print.show(&functions.finish(&world).sorted(self.sort), &world.damage)?;
        }
        Ok(Outcome::Done)
    }
}
