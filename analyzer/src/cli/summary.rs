use gmpscope::analysis::gate::{Checked, Condition, Gate, Judged, Verdict};

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// One screen: what happened, and what looks wrong
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope summary app.trace
  gmpscope summary app.trace --fail-on warning
  gmpscope summary app.trace --fail-on 'sched.p99>5ms' --fail-on 'task:checkout.p99>80ms'")]
pub struct Command {
    /// Exit with 1 if this holds, or if the trace is damaged or empty; may be repeated
    ///
    /// A severity (info, warning, critical) or worse; a kind of finding, such as lock_convoy; a limit on
    /// p50, p90, p99, p99.9 or max, as in 'sched.p99>5ms', 'stw.max>2ms', 'task:NAME.p99>50ms' and
    /// 'region:NAME.p50>1ms'; or 'goroutines>10000'.
    #[arg(long, value_name = "CONDITION")]
    fail_on: Vec<Condition>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let is_gate = !self.fail_on.is_empty();
        let mut gate = Gate::new(self.fail_on);
        let world = self.trace.open()?.run(&mut gate)?;
        let Checked { summary, breaches, doubts } = gate.finish(&world);
        // A pipe or a live program would not give the same trace again.
        let input = &self.trace.input;
        let summary = if input.is_file() || input.is_dir() { summary.about(input) } else { summary };
        let judged = Judged { view: summary, verdict: is_gate.then(|| Verdict::new(breaches, doubts)) };
        self.print.show(&judged, &world.damage)?;
        Ok(if judged.has_failed() { Outcome::GateFailed } else { Outcome::Done })
    }
}
