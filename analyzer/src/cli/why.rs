use anyhow::{bail, ensure};
use gmpscope::Nanos;
use gmpscope::analysis::why::{self, Focus, Options};
use gmpscope::timeline::GoId;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Where slow work spent its time, and whose fault it was
///
/// By default it explains every stall: each wait of 1 ms or more that is not an idle goroutine's wait for
/// work. With --task, --region or --requests it explains the slow ones of those from start to end.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope why app.trace
  gmpscope why app.trace --region lookup
  gmpscope why app.trace --requests --slower-than 50ms
  gmpscope why app.trace --goroutine 17 --from 1.2s --to 1.3s")]
pub struct Command {
    /// Explain all the time of this goroutine
    #[arg(long, value_name = "ID", value_parser = goroutine, conflicts_with_all = ["task", "region", "requests"])]
    goroutine: Option<GoId>,
    /// Explain the slow net/http requests, which are inferred from stacks
    #[arg(long, conflicts_with_all = ["task", "region"])]
    requests: bool,
    /// Which tasks, regions or requests are slow [default: twice the median]
    #[arg(long, value_name = "TIME")]
    slower_than: Option<Nanos>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

fn goroutine(text: &str) -> Result<GoId, &'static str> {
    text.trim_start_matches(['G', 'g']).parse().map(GoId::new).map_err(|_| "expected a goroutine's id, such as 17")
}

impl Command {
    pub fn run(mut self) -> anyhow::Result<Outcome> {
        let scope = &mut self.trace.scope;
        scope.all |= self.goroutine.is_some();
        // With both, the task stays behind as the selection in which regions are looked for.
        let (focus, missing) = if let Some(id) = self.goroutine {
            (Focus::Goroutine(id), "no such goroutine is there; `gmpscope goroutines --each` lists them")
        } else if self.requests {
            (Focus::Requests, "no net/http request is served from start to end in what was read")
        } else if let Some(name) = scope.region.take() {
            (Focus::Region(name), "no region of that name begins there; `gmpscope regions` lists them")
        } else if let Some(task) = scope.task.take() {
            (Focus::Task(task), "no such task is there; `gmpscope tasks` lists them")
        } else {
            ensure!(self.slower_than.is_none(), "--slower-than needs --task, --region, --requests or --goroutine");
            (Focus::Stalls, "")
        };
        let session = self.trace.open()?;
        let options = Options { scope: session.scope, focus, slower_than: self.slower_than };
        let view = why::explain(&session.trace, &options)?;
        if view.lengths.is_none() && !missing.is_empty() {
            bail!(missing);
        }
        self.print.show(&view, &view.damage)?;
        Ok(Outcome::Done)
    }
}
