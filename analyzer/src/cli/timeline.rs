use anyhow::{Result, ensure};
use gmpscope::analysis::lanes::{Lane, LaneSpans};
use gmpscope::analysis::spans::GoroutineSpans;
use gmpscope::timeline::GoId;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// The spans of a goroutine, task, region, P or thread, with reason, waker and stack
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("whose").required(true).multiple(true).args(["goroutine", "proc", "thread", "task", "region", "matching"]),
    after_help = "Examples:
  gmpscope timeline app.trace --goroutine 42 --from 1.2s --to 1.3s
  gmpscope timeline app.trace --task 1017
  gmpscope timeline app.trace --proc 0 --from 1.2s"
)]
pub struct Command {
    /// The goroutine with this id
    #[arg(short, long, value_name = "ID")]
    goroutine: Option<GoId>,
    /// What ran on this P
    #[arg(long, value_name = "ID", conflicts_with_all = ["goroutine", "thread", "task", "region", "matching"])]
    proc: Option<u64>,
    /// What ran on this thread (M)
    #[arg(long, value_name = "ID", conflicts_with_all = ["goroutine", "task", "region", "matching"])]
    thread: Option<u64>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let mut session = self.trace.open()?;
        let most = self.print.kept();
        if let Some(lane) = self.proc.map(Lane::Proc).or(self.thread.map(Lane::Thread)) {
            let mut spans = LaneSpans::new(lane, most);
            let world = session.run(&mut spans)?;
            let view = spans.finish(&world);
            ensure!(view.total > 0, "no such P or thread here; a goroutine's timeline shows those that it ran on");
            self.print.show(&view, &world.damage)?;
        } else {
            // One asked for by id is shown even if it is the runtime's own.
            session.scope.all |= self.goroutine.is_some();
            let mut spans = GoroutineSpans::new(self.goroutine, most);
            let world = session.run(&mut spans)?;
            let view = spans.finish(&world);
            ensure!(view.total > 0, "no such goroutine here; `gmpscope goroutines --each --all` lists them");
            self.print.show(&view, &world.damage)?;
        }
        Ok(Outcome::Done)
    }
}
