use std::io::Write;

use gmpscope::Damage;
use gmpscope::analysis::events::Events;
use gmpscope::render::{events, json};

use super::session::TraceArgs;
use super::{Outcome, output};

/// The events in causal order, one a line
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope events app.trace --from 1.2s --to 1.21s
  gmpscope events app.trace --json | jq 'select(.event == \"GoBlock\")'")]
pub struct Command {
    /// Print each event's whole stack
    #[arg(long)]
    stacks: bool,
    /// Print JSON Lines; a damaged trace ends with a "Damage" event
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trace: TraceArgs,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let session = self.trace.open()?;
        let mut out = output::stdout();
        let mut stream = Events::new(self.stacks, |row| {
            if self.json { json::write_line(&mut out, row) } else { events::write_line(&mut out, row) }
        });
        let world = session.run(&mut stream)?;
        stream.finish()?;
        if let Some(damage) = Damage::combined(&world.damage).filter(|_| self.json) {
            json::write_line(&mut out, &serde_json::json!({ "event": "Damage", "damage": damage }))?;
        }
        out.flush()?;
        output::warn_of(&world.damage);
        Ok(Outcome::Done)
    }
}
