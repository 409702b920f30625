use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::analysis::summary::Summary;
use gmpscope::render::flame;
use gmpscope::{Input, Scope, Trace, perfetto};
use gmpscope_rt::scenarios;

use super::draft::Draft;
use super::output::Print;
use super::{Outcome, output};

/// Runs a program on gmpscope's own runtime, and explains its trace
#[derive(clap::Args)]
#[command(after_help = "Writes demo.trace, demo.pftrace (for the Perfetto UI) and demo.svg (a flame graph).

Examples:
  gmpscope demo
  gmpscope demo mutex -o /tmp/demo && gmpscope why /tmp/demo/demo.trace")]
pub struct Command {
    /// The program to run
    #[arg(default_value = scenarios::ALL[0].name, value_parser = names())]
    scenario: String,
    /// The folder to write into
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Print the scenarios' names, one a line
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    print: Print,
}

fn names() -> PossibleValuesParser {
    scenarios::ALL.iter().map(|scenario| PossibleValue::new(scenario.name).help(scenario.description)).into()
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        if self.list {
            let mut out = output::stdout();
            scenarios::ALL.iter().try_for_each(|scenario| writeln!(out, "{}", scenario.name))?;
            return Ok(out.flush().map(|()| Outcome::Done)?);
        }
        let scenario = scenarios::find(&self.scenario).expect("the parser knows the names");
        output::tell(format_args!("Running {} on {} Ps. {}.\n", scenario.name, scenarios::PROCS, scenario.description));
        let [recorded, tracks, graph] = ["demo.trace", "demo.pftrace", "demo.svg"].map(|name| self.output.join(name));
        let mut draft = Draft::default();
        draft.folder(&self.output)?;

        let file = draft.file(&recorded)?;
        scenario.record(file.try_clone()?).context("the scenario failed")?;
        

        let (trace, scope) = (Trace::open(Input::from_file(file)?)?, Scope::default());
        let (mut summary, mut profile) = (Summary::default(), Profile::new(Kind::Wall));
        let world = trace.run(&scope, &mut (&mut summary, &mut profile))?;
        let [mut tracks_file, mut graph_file] = [draft.file(&tracks)?, draft.file(&graph)?].map(BufWriter::new);
        perfetto::export(&trace, &scope, perfetto::Limits::default(), &mut tracks_file)?;
        flame::write_svg(&mut graph_file, &profile.finish(&world), &world.damage)?;
        tracks_file.flush().and_then(|()| graph_file.flush())?;
        draft.publish()?;

        self.print.show(&summary.finish(&world).about(&recorded), &world.damage)?;
        let [recorded, tracks, graph] = [&recorded, &tracks, &graph].map(|path| path.strip_prefix(".").unwrap_or(path).display());
        output::tell(format_args!(
            "\nWrote {recorded}: try gmpscope steals {recorded}, or go tool trace {recorded}\n      \
             {tracks}: drop it on https://ui.perfetto.dev\n      {graph}: open it in a browser"
        ));
        Ok(Outcome::Done)
    }
}
