//! `check`: whether a trace is whole, and if not, what happened to it.

use gmpscope::diagnosis::Cause;
use gmpscope::view::{Cell, Page, Tone, View};
use gmpscope::{Damage, Nanos};
use serde::Serialize;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Whether a trace is whole and consistent; if not, where, why, and how to record it properly
#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if the trace is whole, 1 if it is damaged, and 2 if nothing is readable.

Examples:
  gmpscope check app.trace
  gmpscope check both.trace --part 2")]
pub struct Command {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

#[derive(Serialize)]
struct Checked<'a> {
    ok: bool,
    format: String,
    bytes: u64,
    events: u64,
    duration_ns: Nanos,
    /// Each damaged stretch; `damage` has them as one.
    faults: &'a [Damage],
    warnings: &'a [String],
    advice: Vec<&'static str>,
}

impl View for Checked<'_> {
    fn page(&self, _: usize) -> Page {
        let mut page = Page::default();
        page.facts([
            ("format", Cell::from(&*self.format)),
            ("bytes", self.bytes.into()),
            ("events", self.events.into()),
            ("duration", self.duration_ns.into()),
        ]);
        if self.ok {
            return page.toned(Tone::Good, "The trace is whole and consistent.").clone();
        }
        page.toned(Tone::Bad, "The trace is damaged. Every command reads what is left of it.");
        self.advice.iter().for_each(|advice| _ = page.text(format!("{advice}.")));
        page
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let session = self.trace.open()?;
        let (trace, world) = (&session.trace, session.trace.check(&session.scope)?);
        let mut advice = trace.advice.clone();
        if world.damage.len() > trace.damage.len() && trace.warnings.is_empty() {
            advice.push(Cause::Inconsistent.advice());
        }
        let checked = Checked {
            ok: world.damage.is_empty(),
            format: format!("Go {}{}", trace.version, if trace.ours { ", from gmpscope's runtime" } else { "" }),
            bytes: trace.bytes,
            events: world.events,
            duration_ns: world.duration(),
            faults: &world.damage,
            warnings: &trace.warnings,
            advice,
        };
        self.print.show(&checked, &world.damage)?;
        Ok(if checked.ok { Outcome::Done } else { Outcome::GateFailed })
    }
}
