//! Where results go: standard output, standard error, and files that appear whole or not at all.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gmpscope::Damage;
use gmpscope::render::{json, text};
use gmpscope::view::View;

use super::draft::{self, Draft};

/// How a view is printed.
#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Print {
    /// Print one JSON object, with every row
    #[arg(long)]
    pub json: bool,
    /// The most rows in a table; 0 for all
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    pub limit: usize,
}

impl Print {
    /// The most rows that text shows.
    pub fn rows(self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }

    /// The most rows that need to be kept: JSON has them all.
    pub fn kept(self) -> usize {
        if self.json { usize::MAX } else { self.rows() }
    }

    /// Prints a view. A reader that has gone is no error, so a gate's verdict still stands.
    pub fn show(self, view: &impl View, damage: &[Damage]) -> Result<()> {
        let written = if self.json {
            let mut out = stdout();
            json::write(&mut out, view, damage).and_then(|()| out.flush())
        } else {
            let mut out = BufWriter::new(anstream::stdout().lock());
            text::write(&mut out, &view.page(self.rows()), damage).and_then(|()| out.flush())
        };
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).context("cannot write the output")
            }
            _ => Ok(()),
        }
    }
}

/// Buffered standard output, for bytes without colours.
pub fn stdout() -> BufWriter<io::StdoutLock<'static>> {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Writes a line to standard error.
pub fn tell(message: impl Display) {
    _ = writeln!(io::stderr(), "{message}");
}

/// Warns of damage, for commands whose output is a file or a stream.
pub fn warn_of(damage: &[Damage]) {
    damage.iter().for_each(|damage| {
        tell(format_args!("warning: damaged input: {}", text::printable(&damage.to_string())))
    });
}

/// Writes a file whole or not at all, and never over one of `inputs`. `-` is standard output.
pub fn write_whole<T>(
    path: &Path,
    inputs: &[&Path],
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    if path == Path::new("-") {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
        return write(&mut out).and_then(|value| Ok(out.flush().map(|()| value)?));
    }
    inputs.iter().for_each(|input| draft::protect(input));
    let mut draft = Draft::default();
    let mut out = BufWriter::with_capacity(1 << 16, draft.file(path)?);
    let written = write(&mut out).and_then(|value| Ok(out.flush().map(|()| value)?));
    drop(out);
    let value = written.with_context(|| format!("cannot write {}", path.display()))?;
    draft.publish().map(|()| value)
}
