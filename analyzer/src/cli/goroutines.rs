use gmpscope::analysis::goroutines::{ByFunction, Each, SortKey};
use gmpscope::analysis::snapshot;
use gmpscope::decode::dump::{Dump, Form};

use super::Outcome;
use super::opened::Opened;
use super::output::Print;
use super::session::TraceArgs;

/// Time in each state and wait reason, by function or for each goroutine; of a dump, the counts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope goroutines app.trace --sort runnable
  gmpscope goroutines app.trace --each --match 'main\\.worker'
  gmpscope goroutines dump.txt")]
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
        let session = match self.trace.open_any()? {
            Opened::Trace(trace) => self.trace.scope.narrow(trace)?,
            Opened::Dumps(dumps) => return self.list(&self.trace.scope.latest(dumps)?),
        };
        if self.each {
            let mut each = Each::new(self.sort, self.print.kept());
            let world = session.run(&mut each)?;
            self.print.show(&each.finish(&world), &world.damage)?;
        } else {
            let mut functions = ByFunction::default();
            let world = session.run(&mut functions)?;
            self.print.show(&functions.finish(&world).sorted(self.sort), &world.damage)?;
        }
        Ok(Outcome::Done)
    }

    fn list(&self, dump: &Dump) -> anyhow::Result<Outcome> {
        let (shows, damage) = (|pile: &_| self.trace.scope.shows(pile), dump.damage.as_slice());
        if self.each {
            anyhow::ensure!(
                dump.form == Form::Stacks,
                "a profile only counts goroutines: --each needs a dump (debug=2) or a trace"
            );
            let mut each = snapshot::Goroutines::of(dump, shows);
            match self.sort {
                SortKey::Function => {
                    each.goroutines.sort_by(|a, b| a.shared.function.cmp(&b.shared.function))
                }
                SortKey::Waiting => {
                    each.goroutines.sort_by_key(|row| std::cmp::Reverse(row.age_ns))
                }
                _ => {}
            }
            self.print.show(&each, damage)?;
        } else {
            let mut counts = snapshot::Functions::of(dump, shows);
            if matches!(self.sort, SortKey::Function) {
                counts.functions.sort_by(|a, b| a.function.cmp(&b.function));
            }
            self.print.show(&counts, damage)?;
        }
        Ok(Outcome::Done)
    }
}
