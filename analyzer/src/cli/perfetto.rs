use std::io::Write;
use std::path::{Path, PathBuf};

use gmpscope::perfetto::{self, Exported, Limits};
use gmpscope::render::text::printable;

use super::Outcome;
use super::output::{self, Print};
use super::session::TraceArgs;

/// Convert a trace for the Perfetto UI: Ps as CPUs, goroutines as threads
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope perfetto app.trace -o app.pftrace
  gmpscope perfetto app.trace --from 1.5s --to 1.7s -o spike.pftrace
  gmpscope perfetto app.trace --task 42 -o request.pftrace")]
pub struct Command {
    /// The file to write, or - for standard output [default: the trace's name with .pftrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print what the file holds as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    conversion: Conversion,
}

/// What `perfetto` and `open` convert.
#[derive(clap::Args)]
pub struct Conversion {
    /// Leave nothing out, even if the file gets too large for the UI
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    pub trace: TraceArgs,
}

impl Conversion {
    /// The input's name without folders or extension.
    pub fn stem(&self) -> String {
        let stem = self.trace.input.file_stem().filter(|&stem| stem != "-");
        stem.map_or("trace".into(), |stem| stem.to_string_lossy().into())
    }

    pub fn limits(&self) -> Limits {
        if self.full { Limits::NONE } else { Limits::default() }
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let (trace, limits) = (&self.conversion.trace, self.conversion.limits());
        let path = self.output.unwrap_or_else(|| format!("{}.pftrace", self.conversion.stem()).into());
        let is_piped = path == Path::new("-");
        anyhow::ensure!(!(is_piped && self.json), "--json and -o - cannot share standard output");
        let session = trace.open()?;
        let export = |out: &mut (dyn Write + Send)| Ok(perfetto::export(&session.trace, &session.scope, limits, out)?);
        let exported = output::write_whole(&path, &[&trace.input], export)?;
        if self.json {
            Print { json: true, limit: 0 }.show(&exported, &exported.damage)?;
        } else {
            warn_of(&exported);
        }
        if !is_piped {
            output::tell(format_args!("Wrote {}. Drop it on https://ui.perfetto.dev, or use gmpscope open.", path.display()));
        }
        Ok(Outcome::Done)
    }
}

/// Tells what was damaged or left out.
pub fn warn_of(exported: &Exported) {
    output::warn_of(&exported.damage);
    exported.left_out.iter().for_each(|line| output::tell(format_args!("note: {}", printable(line))));
}
