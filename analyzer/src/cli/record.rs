//! `record`: everything that a running program can tell, in one folder.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gmpscope::analysis::gate::{Breach, Condition, Gate};
use gmpscope::source::{Content, Rolling, Server, SourceError, folder};
use gmpscope::view::{Cell, Page, Tone, View};
use gmpscope::{Error, Input, Nanos, Scope, Trace};
use indicatif::ProgressBar;
use serde::Serialize;

use super::Outcome;
use super::draft::Draft;
use super::output::{self, Print};
use super::source::FetchArgs;

/// Collects a trace with CPU samples, goroutine dumps and the leak profile from a running program
#[derive(clap::Args)]
#[command(after_help = "The program must serve net/http/pprof. Every command reads the folder.

With --until, only the last --seconds are kept, and saved once a condition holds. Conditions are
those of `summary --fail-on`. If none does before the program ends or --give-up passes, the last
seconds are saved all the same, and the exit status is 1.

Examples:
  gmpscope record localhost:6060 -o incident && gmpscope summary incident
  gmpscope record localhost:6060 -o spike --until 'sched.max>50ms'
  gmpscope record https://app.example/debug/pprof -H @token.txt -o slow --until 'task:request.max>1s'")]
pub struct Command {
    /// The program: HOST:PORT, or the URL of its server or its /debug/pprof
    url: String,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Watch until this holds, such as 'sched.p99>5ms' or 'region:lookup.max>20ms'; may be repeated
    #[arg(long, value_name = "CONDITION")]
    until: Vec<Condition>,
    /// Stop watching after this long
    #[arg(long, value_name = "TIME", requires = "until")]
    give_up: Option<Nanos>,
    /// Replace an earlier recording in the folder
    #[arg(long)]
    force: bool,
    /// Describe what was written as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    fetch: FetchArgs,
}

#[derive(Serialize)]
struct Recorded {
    folder: String,
    files: Vec<Saved>,
    /// The conditions of `--until` that held; `None` without it.
    met: Option<Vec<Breach>>,
}

#[derive(Serialize)]
struct Saved {
    name: &'static str,
    bytes: u64,
}

impl View for Recorded {
    fn page(&self, _: usize) -> Page {
        let mut page = Page::default();
        match self.met.as_deref() {
            Some([]) => _ = page.toned(Tone::Warning, "No condition was met. The last seconds are saved."),
            met => met.into_iter().flatten().for_each(|breach| _ = page.toned(Tone::Good, format!("Caught {breach}"))),
        }
        page.text(format!("Wrote {}:", self.folder));
        page.facts(self.files.iter().map(|file| (file.name, Cell::from(&*indicatif::DecimalBytes(file.bytes).to_string()))));
        page.text(format!("Next: gmpscope summary {0}, or gmpscope leaks {0}", self.folder));
        page
    }
}

/// A dump is worth less than the trace, so one that cannot be had is only warned of.
fn optional(what: &str, fetched: Result<Option<Content>, SourceError>) -> Option<Input> {
    let warn = |cause: &dyn std::fmt::Display| output::tell(format_args!("warning: the {what} is missing: {cause}"));
    let content = fetched.inspect_err(|error| warn(error)).ok()??;
    // On disk it might pass for whole, and the goroutines that it lacks for ended.
    content.cut.as_ref().inspect(|cause| warn(cause)).is_none().then(|| content.into())
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let server = self.fetch.server(&self.url)?;
        let is_taken = folder::RECORDED.iter().any(|name| self.output.join(name).exists());
        ensure!(self.force || !is_taken, "{} holds a recording: choose another folder, or pass --force", self.output.display());
        // A spike that is caught after hours must not be lost to a folder that cannot be written.
        draft(&self.output, &[(folder::TRACE, Input::from_bytes(Vec::new()))])?;

        let before = match server.dump() {
            Err(SourceError::Refused { status: 404, .. }) => None,
            fetched => optional("first dump", Ok(Some(fetched?))),
        };
        let (input, met) = match self.until.is_empty() {
            true => (server.trace()?.into(), None),
            false => self.watch(&server).map(|(window, met)| (window, Some(met)))?,
        };
        let trace = Trace::open(input.clone()).with_context(|| server.address().to_string())?;
        let after = optional("last dump", server.dump().map(Some));
        let leaks = after.as_ref().and_then(|_| optional("leak profile", server.leak_profile()));

        let files = folder::RECORDED.into_iter().zip([before, Some(input), after, leaks]);
        let files: Vec<_> = files.filter_map(|(name, input)| Some((name, input?))).collect();
        draft(&self.output, &files)?.publish()?;
        for stale in folder::RECORDED.iter().filter(|&name| files.iter().all(|(saved, _)| saved != name)) {
            _ = std::fs::remove_file(self.output.join(stale));
        }
        let files = files.iter().map(|(name, input)| Saved { name, bytes: input.len() }).collect();
        let recorded = Recorded { folder: self.output.display().to_string(), files, met };
        Print { json: self.json, limit: 0 }.show(&recorded, &trace.damage)?;
        Ok(if recorded.met.is_some_and(|met| met.is_empty()) { Outcome::GateFailed } else { Outcome::Done })
    }

    /// The window in which a condition holds, with those that do; or else the last one, with none.
    fn watch(&self, server: &Server) -> Result<(Input, Vec<Breach>)> {
        let began = Instant::now();
        let mut rolling = Rolling::start(server)?;
        let conditions: Vec<_> = self.until.iter().map(Condition::to_string).collect();
        let keeps = Nanos(server.duration().as_nanos() as u64);
        output::tell(format_args!("Watching {} for {}, keeping the last {keeps}.", server.address(), conditions.join(" or ")));
        let progress = ProgressBar::new_spinner();
        let (mut last, mut has_doubted) = (None, false);
        while self.give_up.is_none_or(|limit| began.elapsed() < limit.into()) || last.is_none() {
            let window = match rolling.next_window() {
                Ok(Some(window)) => window,
                Err(error) if last.is_none() => return Err(error.into()),
                _ => match restart(server) {
                    Ok(restarted) => {
                        rolling = restarted;
                        continue;
                    }
                    Err(error) => {
                        progress.suspend(|| output::tell(format_args!("warning: the program is gone: {error}")));
                        break;
                    }
                },
            };
            let trace = match Trace::open(window.clone()) {
                Err(Error::NoEvents(..)) if last.is_some() => continue,
                trace => trace.with_context(|| server.address().to_string())?,
            };
            let mut gate = Gate::new(self.until.clone());
            let world = trace.run(&Scope::default(), &mut gate)?;
            let verdict = gate.finish(&world);
            if !verdict.breaches.is_empty() {
                progress.finish_and_clear();
                return Ok((window, verdict.breaches));
            }
            // A misspelt name would otherwise be waited for in silence.
            if !verdict.doubts.is_empty() && world.damage.is_empty() && !std::mem::replace(&mut has_doubted, true) {
                progress.suspend(|| output::tell(format_args!("note: so far, {}", verdict.doubts.join("; "))));
            }
            progress.set_message(format!("nothing yet after {}", indicatif::HumanDuration(began.elapsed())));
            progress.tick();
            last = Some(window);
        }
        progress.finish_and_clear();
        Ok((last.context("the program sent no trace")?, Vec::new()))
    }
}

/// After a request has ended, the program takes a moment to stop tracing.
fn restart(server: &Server) -> Result<Rolling, SourceError> {
    for _ in 0..10 {
        match Rolling::start(server) {
            Err(SourceError::Refused { status: 500, .. }) => std::thread::sleep(Duration::from_millis(300)),
            started => return started,
        }
    }
    Rolling::start(server)
}

fn draft(folder: &Path, files: &[(&str, Input)]) -> Result<Draft> {
    let mut draft = Draft::default();
    draft.folder(folder)?;
    for (name, input) in files {
        let path = folder.join(name);
        let mut out = BufWriter::new(draft.file(&path)?);
        let written = input.copy_to(0..input.len(), &mut out).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(draft)
}
