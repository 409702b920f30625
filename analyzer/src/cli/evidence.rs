//! Gathers any mix of traces, dumps and profiles, from files, folders and running programs, to judge leaks by.

use std::cell::OnceCell;
use std::path::Path;
use std::thread;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use gmpscope::Damage;
use gmpscope::analysis::leaks::{self, Assume, Bundle, Census, Kind, Leaks, LeaksView, Options};
use gmpscope::render::text::printable;
use gmpscope::source::{Address, Content, Server, Source, Want, folder};

use super::opened::{Opened, Unrelated};
use super::output;
use super::session::{ScopeArgs, Session};
use super::source::{SourceArgs, Spec};

/// How many dumps are taken of a program that is not traced. Two cannot tell growth from a step.
const SAMPLES: u32 = 3;

pub struct Evidence<'a> {
    scope: &'a ScopeArgs,
    source: &'a SourceArgs,
    /// Take each input for a different process.
    pub separate: bool,
    /// Put CPU samples into the trace of a running program, unless the user declines them.
    pub cpu_samples: bool,
    /// The first trace read and its name, since a pipe or a program cannot give it twice.
    pub first_trace: OnceCell<(String, Session)>,
    bundles: Vec<Bundle>,
    /// Files of a folder that should have been readable, and why they were not.
    lost: Vec<(String, Damage)>,
}

impl<'a> Evidence<'a> {
    pub fn new(scope: &'a ScopeArgs, source: &'a SourceArgs) -> Self {
        Self {
            scope,
            source,
            separate: false,
            cpu_samples: false,
            first_trace: OnceCell::new(),
            bundles: Vec::new(),
            lost: Vec::new(),
        }
    }

    /// Reads, or records, one input.
    pub fn add(&mut self, spec: &Spec) -> Result<()> {
        let censuses = match spec.source()? {
            Source::Folder(path) => return self.add_folder(&path),
            Source::File(path) => self.read_file(&path)?,
            Source::Url(address) if address.is_server() || is_goroutine_profile(&address) => {
                self.sample(address)?
            }
            _ => self.read(self.source.content(spec, Want::Any)?)?,
        };
        self.push(censuses, Assume::Same);
        Ok(())
    }

    /// The verdicts, and what the inputs lost.
    pub fn judge(self, options: &Options) -> Result<(LeaksView, Vec<Damage>)> {
        let censuses = || self.bundles.iter().flat_map(|bundle| &bundle.censuses);
        if censuses().all(|census| census.kind != Kind::Trace) {
            self.scope.suits_dumps()?;
        }
        let several = self.bundles.len() + self.lost.len() > 1 || censuses().count() > 1;
        let damaged =
            censuses().filter_map(|census| Some((census.name.clone(), census.damage.clone()?)));
        let damage = damaged.chain(self.lost.iter().cloned()).map(|(name, damage)| match several {
            true => Damage { reason: format!("{name}: {}", damage.reason), ..damage },
            false => damage,
        });
        let damage = damage.collect();
        let mut view = leaks::judge(self.bundles, options);
        view.doubts.extend(self.lost.iter().map(|(name, _)| format!("{name} is unreadable")));
        view.conclusive &= self.lost.is_empty();
        Ok((view, damage))
    }

    fn push(&mut self, censuses: Vec<Census>, assume: Assume) {
        let assume = if self.separate { Assume::Separate } else { assume };
        self.bundles.push(Bundle { censuses, assume });
    }

    fn add_folder(&mut self, path: &Path) -> Result<()> {
        let listing = folder::list(path)?;
        let mut read = Vec::new();
        for file in &listing.files {
            let bytes_lost = file.metadata().map_or(0, |metadata| metadata.len());
            match self.read_file(file) {
                Ok(censuses) => read.push(censuses),
                Err(error)
                    if bytes_lost > 0 && !listing.is_recording && error.is::<Unrelated>() =>
                {
                    let name = file.display().to_string();
                    output::tell(format_args!(
                        "warning: {} has no goroutines in it",
                        printable(&name)
                    ));
                }
                Err(error) => {
                    let reason = error.root_cause().to_string();
                    self.lost.push((
                        file.display().to_string(),
                        Damage { reason, offset: 0, bytes_lost },
                    ));
                }
            }
        }
        ensure!(
            !read.is_empty(),
            "{} holds no readable trace, goroutine dump or goroutine profile",
            path.display()
        );
        if listing.is_recording {
            self.push(read.into_iter().flatten().collect(), Assume::Same);
        } else {
            read.into_iter().for_each(|censuses| self.push(censuses, Assume::Different));
        }
        Ok(())
    }

    fn read_file(&self, path: &Path) -> Result<Vec<Census>> {
        super::draft::protect(path);
        let mut censuses = self.read(Content::open(path, Want::Any)?)?;
        if let Some(last) = censuses.last_mut() {
            last.saved =
                path.metadata().and_then(|metadata| metadata.modified()).ok().and_then(nanos);
        }
        Ok(censuses)
    }

    fn read(&self, content: Content) -> Result<Vec<Census>> {
        let name = content.name.clone();
        match Opened::new(content, self.source)? {
            Opened::Dumps(dumps) => {
                let census = |dump| Census::of_dump(dump, &name, |pile| self.scope.shows(pile));
                Ok(dumps.into_iter().map(census).collect())
            }
            Opened::Trace(trace) => {
                let mut leaks = Leaks::default();
                let session = self.scope.narrow(trace).with_context(|| name.clone())?;
                let world = session.run(&mut leaks).with_context(|| name.clone())?;
                let census = leaks.census(&world, &name);
                self.first_trace.get_or_init(|| (name, session));
                Ok(vec![census])
            }
        }
    }

    /// A trace between two dumps, or else a series of dumps; then the leak profile, if there is one.
    fn sample(&mut self, address: Address) -> Result<Vec<Census>> {
        let (name, may_trace) = (address.to_string(), address.is_server());
        let mut options = self.source.fetch.options()?;
        options.cpu_samples &= self.cpu_samples;
        let server = Server::new(address, options);
        let now = |content| {
            let taken = nanos(SystemTime::now());
            let censuses = self.read(content)?.into_iter();
            anyhow::Ok(censuses.map(move |mut census| {
                census.taken = taken;
                census
            }))
        };
        let mut censuses: Vec<_> = now(server.dump()?)?.collect();
        let mut later = || -> Result<()> {
            match may_trace.then(|| now(server.trace()?)) {
                Some(Ok(traced)) => {
                    censuses.extend(traced);
                    censuses.extend(now(server.dump()?)?);
                }
                untraced => {
                    if let Some(Err(error)) = untraced {
                        let error = format!("{error:#}");
                        output::tell(format_args!(
                            "warning: taking dumps instead of a trace: {}",
                            printable(&error)
                        ));
                    }
                    for _ in 1..SAMPLES {
                        thread::sleep(server.duration() / (SAMPLES - 1));
                        censuses.extend(now(server.dump()?)?);
                    }
                }
            }
            if let Some(marked) = server.leak_profile()? {
                censuses.extend(now(marked)?);
            }
            Ok(())
        };
        // A program that leaks may well die meanwhile, and what it showed until then still counts.
        if let Err(error) = later() {
            self.lost
                .push((name, Damage { reason: format!("{error:#}"), offset: 0, bytes_lost: 0 }));
        }
        Ok(censuses)
    }
}

fn is_goroutine_profile(address: &Address) -> bool {
    address.to_string().ends_with("/pprof/goroutine")
}

fn nanos(time: SystemTime) -> Option<i64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}
