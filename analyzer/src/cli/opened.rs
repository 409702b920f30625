//! Opens an input that may be a trace or hold goroutine dumps, whichever its content says.

use std::io::Seek;

use anyhow::{Context, Result, bail, ensure};
use gmpscope::decode::dump::{self, Dump, DumpError, Pile};
use gmpscope::source::{Content, Want};
use gmpscope::{Damage, Error, Trace};

use super::output;
use super::session::{ScopeArgs, TraceArgs};
use super::source::SourceArgs;

pub enum Opened {
    Trace(Trace),
    /// At least one, oldest first.
    Dumps(Vec<Dump>),
}

/// An input that is neither, and what it is instead.
#[derive(Debug, thiserror::Error)]
#[error(
    "expected an execution trace, a goroutine dump (with lines like `goroutine 7 [chan receive]:`) \
     or a goroutine profile, but this is {0}. To save a dump: \
     curl -o dump.txt 'localhost:6060/debug/pprof/goroutine?debug=2'"
)]
pub struct Unrelated(String);

impl Opened {
    pub fn new(content: Content, source: &SourceArgs) -> Result<Self> {
        let name = content.name.clone();
        Self::read(content, source).context(name)
    }

    fn read(content: Content, source: &SourceArgs) -> Result<Self> {
        let (mut file, cut, offset) = (content.file.try_clone()?, content.cut.clone(), content.len);
        let instead = match source.open(content.into()) {
            Err(Error::NotATrace(instead)) => instead,
            trace => return Ok(Self::Trace(trace?)),
        };
        file.rewind()?;
        let mut dumps = match dump::read(file) {
            Err(DumpError::NoDump | DumpError::OtherProfile(_))
                if !instead.contains("goroutine") =>
            {
                bail!(Unrelated(instead))
            }
            dumps => dumps?,
        };
        if let Some((last, reason)) = dumps.last_mut().zip(cut) {
            last.damage.get_or_insert(Damage { reason, offset, bytes_lost: 0 });
        }
        Ok(Self::Dumps(dumps))
    }
}

impl TraceArgs {
    pub fn open_any(&self) -> Result<Opened> {
        Opened::new(self.source.content(&self.input, Want::Any)?, &self.source)
    }
}

impl ScopeArgs {
    /// Whether `--all` and `--match` select these goroutines of a dump.
    pub fn shows(&self, pile: &Pile) -> bool {
        let mut functions = pile.frames.iter().map(|frame| &*frame.function);
        (self.all || !pile.is_system())
            && self
                .matching
                .as_ref()
                .is_none_or(|pattern| functions.any(|name| pattern.is_match(name)))
    }

    /// Refuses the options that mean nothing without a trace.
    pub fn suits_dumps(&self) -> Result<()> {
        ensure!(
            self.from.is_none()
                && self.to.is_none()
                && self.task.is_none()
                && self.region.is_none(),
            "a dump shows one moment and has no tasks: --from, --to, --task and --region need a trace"
        );
        Ok(())
    }

    /// The one dump that a command about a single moment shows.
    pub fn latest(&self, mut dumps: Vec<Dump>) -> Result<Dump> {
        self.suits_dumps()?;
        if dumps.len() > 1 {
            let count = dumps.len();
            output::tell(format_args!(
                "This is the last of {count} dumps; gmpscope leaks reads them as a series."
            ));
        }
        dumps.pop().context("there is no dump")
    }
}
