//! `cut`: a window of a trace, as a trace that Go's tools open.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gmpscope::cut::{self, Cut, LOST};
use gmpscope::view::{Page, Tone, View};

use super::output::{self, Print};
use super::session::{Moment, ScopeArgs};
use super::source::{SourceArgs, Spec};
use super::Outcome;

/// A smaller trace that Go's tools open, also from a damaged or a legacy one
#[derive(clap::Args)]
#[command(after_help = "Whole generations are copied, so the result may start up to a second before --from.

Examples:
  gmpscope cut big.trace --from 41s --to 43s -o spike.trace && go tool trace spike.trace
  gmpscope cut killed.trace -o repaired.trace")]
pub struct Command {
    /// A file (gzip and zstd too), a folder from `record`, a program's URL, or - for standard input
    #[arg(value_name = "TRACE")]
    input: Spec,
    /// Start here: 1.5s into the trace, or a clock time such as 14:03:07.25
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// End here
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// Where to write; - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Describe what was written as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(serde::Serialize)]
struct Written<'a> {
    output: String,
    #[serde(flatten)]
    cut: &'a Cut,
}

impl View for Written<'_> {
    fn page(&self, _: usize) -> Page {
        let Cut { start_ns, end_ns, generations, damage } = self.cut;
        let how = match generations {
            Some(1) => "one generation".into(),
            Some(count) => format!("{count} generations"),
            None => "written anew in Go 1.23's format".into(),
        };
        let mut page = Page::default();
        page.text(format!("Wrote {}: {start_ns} to {end_ns} of the original, {how}.", self.output));
        if generations.is_none() && !damage.is_empty() {
            page.toned(Tone::Warning, format!("Where its state is not known, a goroutine waits for \"{LOST}\"."));
        }
        page
    }
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let trace = self.source.trace(&self.input)?;
        let window = ScopeArgs { from: self.from, to: self.to, ..ScopeArgs::default() }.window(&trace)?;
        let cut = output::write_whole(&self.output, &[], |out| {
            cut::cut(&trace, window.from, window.to, out).map_err(|error| match error {
                gmpscope::Error::Io(error) => error.into(),
                error => error.into(),
            })
        })?;
        // The trace itself may have gone to standard output.
        if self.output == Path::new("-") || !self.output.is_file() {
            output::warn_of(&cut.damage);
        } else {
            let written = Written { output: self.output.display().to_string(), cut: &cut };
            Print { json: self.json, limit: 0 }.show(&written, &cut.damage)?;
        }
        Ok(Outcome::Done)
    }
}
