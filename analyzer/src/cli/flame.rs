use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use gmpscope::Damage;
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::analysis::{leaks, snapshot};
use gmpscope::render::{flame, json, pprof};
use gmpscope::view::StackProfile;

use super::evidence::Evidence;
use super::opened::Opened;
use super::session::TraceArgs;
use super::{Outcome, output};

/// A flame graph of where time went or goroutines wait, as SVG, folded stacks or a pprof file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope flame app.trace --kind sched -o sched.svg
  gmpscope flame app.trace --kind wall --region checkout -o checkout.svg
  gmpscope flame app.trace --kind sync -o sync.pprof && go tool pprof -top sync.pprof
  gmpscope flame dump.txt -o goroutines.svg
  gmpscope flame localhost:6060 --kind leaks -o leaks.svg")]
pub struct Command {
    /// What to measure
    #[arg(long, value_enum, default_value_t = Subject::Profile(Kind::Wall))]
    kind: Subject,
    /// The format [default: from the file's extension, else svg]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Where to write [default: standard output, or KIND.svg or KIND.pprof if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    trace: TraceArgs,
}

#[derive(Clone, Copy)]
enum Subject {
    Profile(Kind),
    Leaks,
}

impl ValueEnum for Subject {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Subject>> = LazyLock::new(|| {
            Kind::value_variants()
                .iter()
                .copied()
                .map(Subject::Profile)
                .chain([Subject::Leaks])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Profile(kind) => kind.to_possible_value(),
            Self::Leaks => {
                Some(PossibleValue::new("leaks").help("Goroutines that leak, or may, by verdict"))
            }
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Svg,
    Folded,
    Pprof,
    Json,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "folded" | "collapsed" | "txt" => Some(Self::Folded),
            "pprof" | "prof" | "pb" | "gz" => Some(Self::Pprof),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

const NO_SAMPLES: &str = "there are no CPU samples here. Go puts them in a trace only while a CPU profile runs: \
    `gmpscope record URL` asks for both, or call pprof.StartCPUProfile before trace.Start. \
    Without samples, --kind running shows where runs ended";

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let TraceArgs { input, scope, source } = &self.trace;
        let Subject::Profile(kind) = self.kind else {
            let mut evidence = Evidence::new(scope, source);
            evidence.add(input)?;
            let (view, damage) = evidence.judge(&leaks::Options::default())?;
            return self.write(&view.profile(), &damage);
        };
        let session = match self.trace.open_any()? {
            Opened::Trace(trace) => scope.narrow(trace)?,
            Opened::Dumps(dumps) => {
                let dump = scope.latest(dumps)?;
                let profile = snapshot::profile(&dump, kind, |pile| scope.shows(pile));
                let profile = profile
                    .context("a dump has no CPU samples: --kind wall draws its goroutines")?;
                return self.write(&profile, dump.damage.as_slice());
            }
        };
        let mut profile = Profile::new(kind);
        let world = session.run(&mut profile)?;
        let profile = profile.finish(&world);
        ensure!(kind != Kind::Cpu || !profile.samples.is_empty(), NO_SAMPLES);
        self.write(&profile, &world.damage)
    }

    fn write(&self, profile: &StackProfile, damage: &[Damage]) -> Result<Outcome> {
        let chosen = self.format.or(self.json.then_some(Format::Json));
        let format = chosen.or_else(|| Format::of(self.output.as_ref()?)).unwrap_or(Format::Svg);
        let path = self.output.clone().unwrap_or_else(|| match format {
            Format::Svg if io::stdout().is_terminal() => format!("{}.svg", profile.kind).into(),
            Format::Pprof if io::stdout().is_terminal() => format!("{}.pprof", profile.kind).into(),
            _ => "-".into(),
        });
        output::warn_of(damage);
        output::write_whole(&path, &[&self.trace.input], |mut out| {
            Ok(match format {
                Format::Svg => flame::write_svg(out, profile, damage),
                Format::Folded => flame::write_folded(out, profile, damage),
                Format::Pprof => pprof::write(out, profile, damage),
                Format::Json => json::write(&mut out, profile, damage),
            }?)
        })?;
        if path != Path::new("-") {
            output::tell(format_args!("Wrote {}", path.display()));
        }
        Ok(Outcome::Done)
    }
}
