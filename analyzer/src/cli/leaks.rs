use gmpscope::Nanos;
use gmpscope::analysis::leaks::{Options, Verdict};
use regex::Regex;

use super::Outcome;
use super::evidence::Evidence;
use super::output::{Print, tell};
use super::session::ScopeArgs;
use super::source::{SourceArgs, Spec};

/// Which goroutines leak, and the evidence
///
/// Verdicts: proven (can never wake), likely (evidence of a leak, such as steady growth), suspect
/// (waits long, no evidence either way), healthy (evidence of life).
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope leaks localhost:6060                  look at a running program
  gmpscope leaks app.trace
  gmpscope leaks before.txt after.txt            dumps of one process, a while apart
  gmpscope leaks dumps/                          dumps of many processes
  kubectl logs --previous POD | gmpscope leaks -
  gmpscope leaks test.trace --fail-on likely --ignore 'cache\\.janitor'")]
pub struct Command {
    /// Traces, dumps, logs with dumps in them, goroutine profiles, folders or URLs; - is standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<Spec>,
    /// Exit with 1 on this verdict or a graver one, and if the input is damaged or too short
    #[arg(long, value_name = "VERDICT", value_parser = gate)]
    fail_on: Option<Verdict>,
    /// Leave out groups with a matching function or file:line; may be repeated
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<Regex>,
    /// How long a wait must be to be suspect
    #[arg(long, value_name = "TIME", default_value = "5s")]
    older_than: Nanos,
    /// Take each input for a different process, whatever it holds
    #[arg(long)]
    separate: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    print: Print,
}

fn gate(name: &str) -> Result<Verdict, &'static str> {
    let verdict = name.parse().ok().filter(|&verdict| verdict > Verdict::Healthy);
    verdict.ok_or("expected proven, likely or suspect")
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut evidence = Evidence::new(&self.scope, &self.source);
        evidence.separate = self.separate;
        self.inputs.iter().try_for_each(|input| evidence.add(input))?;
        let options = Options { older_than: self.older_than, ignore: self.ignore };
        let (view, damage) = evidence.judge(&options)?;
        self.print.show(&view, &damage)?;

        let Some(gate) = self.fail_on.filter(|&gate| !view.is_below(gate)) else {
            return Ok(Outcome::Done);
        };
        match view
            .groups
            .iter()
            .filter(|group| group.verdict >= gate)
            .map(|group| group.count)
            .sum()
        {
            0 => tell("gate failed: the input is damaged or too short to rule a leak out"),
            1 => tell(format_args!("gate failed: 1 goroutine is {gate} or worse")),
            count @ 2u64.. => {
                tell(format_args!("gate failed: {count} goroutines are {gate} or worse"))
            }
        }
        Ok(Outcome::GateFailed)
    }
}
