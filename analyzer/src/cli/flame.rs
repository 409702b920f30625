use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gmpscope::Damage;
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::render::{flame, json, pprof};
use gmpscope::view::StackProfile;

use super::session::TraceArgs;
use super::{Outcome, output};

/// A flame graph of where time went, as SVG, folded stacks or a pprof file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope flame app.trace --kind sched -o sched.svg
  gmpscope flame app.trace --kind wall --region checkout -o checkout.svg
  gmpscope flame app.trace --kind sync -o sync.pprof && go tool pprof -top sync.pprof")]
pub struct Command {
    /// What to measure
    #[arg(long, value_enum, default_value_t = Kind::Wall)]
    kind: Kind,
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

#[derive(Clone, Copy, clap::ValueEnum)]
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
        let mut profile = Profile::new(self.kind);
        let world = self.trace.open()?.run(&mut profile)?;
        let profile = profile.finish(&world);
        ensure!(self.kind != Kind::Cpu || !profile.samples.is_empty(), NO_SAMPLES);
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
