use std::path::PathBuf;

use anyhow::Result;
use gmpscope::analysis::leaks::{Kind, Options};
use gmpscope::report::Report;

use super::evidence::Evidence;
use super::session::ScopeArgs;
use super::source::{SourceArgs, Spec};
use super::{Outcome, output};

/// Everything, as one offline HTML page to send to a colleague
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope report app.trace -o incident.html
  gmpscope report before.txt app.trace after.txt -o incident.html
  gmpscope report http://localhost:6060 --seconds 10")]
pub struct Command {
    /// A trace, and any dumps or profiles that help to judge leaks; or a folder or URL
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<Spec>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let mut evidence = Evidence::new(&self.scope, &self.source);
        evidence.cpu_samples = true;
        self.inputs.iter().try_for_each(|input| evidence.add(input))?;
        let first_trace = evidence.first_trace.take();
        let (leaks, damage) = evidence.judge(&Options::default())?;
        let traces = leaks.inputs.iter().filter(|input| input.kind == Kind::Trace).count();

        let mut report = Report::new(self.title(), leaks);
        if let Some((name, session)) = first_trace {
            report = report.with_trace(&session.trace, &session.scope)?;
            if traces > 1 {
                report.remarks.push(format!("Leaks are judged from all {traces} traces; the rest shows {name} only."));
            }
        }
        report.remarks.extend(self.selection());
        report.damage = damage;
        output::write_whole(&self.output, &[], |out| Ok(report.write(out)?))?;
        output::warn_of(&report.damage);
        if self.output.as_os_str() != "-" {
            output::tell(format_args!("Wrote {}", self.output.display()));
        }
        Ok(Outcome::Done)
    }

    /// The inputs without their folders, which a reader has no use for.
    fn title(&self) -> String {
        let name = |input: &Spec| {
            let is_local = input.exists();
            input.file_name().filter(|_| is_local).unwrap_or(input.as_os_str()).display().to_string()
        };
        match &self.inputs[..] {
            [first, _, _, _, ..] => format!("{} and {} more", name(first), self.inputs.len() - 1),
            few => few.iter().map(name).collect::<Vec<_>>().join(", "),
        }
    }

    /// Tells a reader who did not run the command that this is not the whole trace.
    fn selection(&self) -> Option<String> {
        let ScopeArgs { from, to, matching, task, region, .. } = &self.scope;
        let parts = [
            (from.is_some() || to.is_some()).then(|| "a window of time".into()),
            matching.as_ref().map(|pattern| format!("goroutines that match {pattern}")),
            task.as_ref().map(|_| "the work of some tasks".into()),
            region.as_ref().map(|name| format!("regions named {name}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("This report is narrowed to {}.", parts.join(" and ")))
    }
}
