use gmpscope::Nanos;
use gmpscope::view::{Cell, Page, Tone, View};
use serde::Serialize;

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// Whether a trace is whole and consistent; exits with 1 if not
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gmpscope check app.trace")]
pub struct Command {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

#[derive(Serialize)]
struct Checked {
    ok: bool,
    format: String,
    events: u64,
    duration_ns: Nanos,
}

impl View for Checked {
    fn page(&self, _: usize) -> Page {
        let mut page = Page::default();
        page.facts([("format", Cell::from(&*self.format)), ("events", self.events.into()), ("duration", self.duration_ns.into())]);
        if self.ok {
            page.toned(Tone::Good, "The trace is whole and consistent.");
        }
        page
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let session = self.trace.open()?;
        let world = session.run(&mut ())?;
        let (ok, format) = (world.damage.is_empty(), format!("Go {}", session.trace.version));
        self.print.show(&Checked { ok, format, events: world.events, duration_ns: world.duration() }, &world.damage)?;
        Ok(if ok { Outcome::Done } else { Outcome::GateFailed })
    }
}
