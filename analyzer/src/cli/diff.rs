use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gmpscope::analysis::diff::{Diff, Figures, Limit, Measures};
use gmpscope::analysis::gate::{Judged, Verdict};
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::analysis::snapshot::{self, Changes, Functions};
use gmpscope::decode::dump::Dump;
use gmpscope::render::flame;
use gmpscope::source::Want;
use gmpscope::view::{StackProfile, View};
use gmpscope::{Damage, Trace};

use super::opened::Opened;
use super::output::Print;
use super::session::ScopeArgs;
use super::source::{SourceArgs, Spec};
use super::{Outcome, output};

/// What changed between two traces, or two goroutine dumps
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope diff old.trace new.trace
  gmpscope diff old.trace new.trace --max-regression 25%
  gmpscope diff old.trace new.trace --flame diff.svg --kind sync
  gmpscope diff morning.txt evening.txt")]
pub struct Command {
    /// The earlier trace or dump
    before: Spec,
    /// The later one
    after: Spec,
    /// Exit with 1 if a figure got worse by more than this and more than noise, or an input is damaged or empty
    #[arg(long, visible_alias = "fail-on", value_name = "PERCENT")]
    max_regression: Option<Limit>,
    /// Also write a differential flame graph: red grew, blue shrank
    #[arg(short = 'o', long, value_name = "FILE.svg")]
    flame: Option<PathBuf>,
    /// What the flame graph measures
    #[arg(long, value_enum, default_value_t = Kind::Wall, requires = "flame")]
    kind: Kind,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    print: Print,
}

/// What one input gives.
struct Side<T> {
    figures: T,
    profile: Option<StackProfile>,
    damage: Vec<Damage>,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        let open = |spec| Opened::new(self.source.content(spec, Want::Any)?, &self.source);
        match (open(&self.before)?, open(&self.after)?) {
            (Opened::Trace(before), Opened::Trace(after)) => {
                let (before, after) = (self.measure(before)?, self.measure(after)?);
                let diff = Diff::between(&before.figures, &after.figures);
                let verdict = self.max_regression.map(|limit| diff.judge(limit));
                self.conclude(diff, verdict, [before, after])
            }
            (Opened::Dumps(before), Opened::Dumps(after)) => {
                let (before, after) = (self.count(before)?, self.count(after)?);
                let changes = Changes::between(&before.figures, &after.figures);
                let is_damaged = !before.damage.is_empty() || !after.damage.is_empty();
                let verdict = self.max_regression.map(|limit| limit.judge_dumps(&changes, is_damaged));
                self.conclude(changes, verdict, [before, after])
            }
            _ => bail!("one input is a trace and the other a dump: give two of a kind"),
        }
    }

    fn measure(&self, trace: Trace) -> Result<Side<Figures>> {
        let (session, mut measures) = (self.scope.narrow(trace)?, Measures::default());
        let world = session.run(&mut measures)?;
        let profile = self.flame.as_ref().map(|_| {
            let mut profile = Profile::new(self.kind);
            session.run(&mut profile).map(|world| profile.finish(&world))
        });
        Ok(Side { figures: measures.finish(&world), profile: profile.transpose()?, damage: world.damage })
    }

    fn count(&self, dumps: Vec<Dump>) -> Result<Side<Functions>> {
        let dump = self.scope.latest(dumps)?;
        let profile = self.flame.as_ref().map(|_| {
            snapshot::profile(&dump, self.kind, |pile| self.scope.shows(pile)).context("a dump has nothing of that --kind")
        });
        let figures = Functions::of(&dump, |pile| self.scope.shows(pile));
        Ok(Side { figures, profile: profile.transpose()?, damage: Vec::from_iter(dump.damage) })
    }

    fn conclude<T>(&self, view: impl View, verdict: Option<Verdict>, [before, after]: [Side<T>; 2]) -> Result<Outcome> {
        let named = |side: &'static str| move |damage: Damage| Damage { reason: format!("{side} input: {}", damage.reason), ..damage };
        let damage = before.damage.into_iter().map(named("first")).chain(after.damage.into_iter().map(named("second")));
        let damage: Vec<_> = damage.collect();
        if let (Some(path), Some(before), Some(after)) = (&self.flame, before.profile, after.profile) {
            output::write_whole(path, &[&self.before, &self.after], |out| Ok(flame::write_difference(out, &before, &after, &damage)?))?;
            output::tell(format_args!("Wrote {}", path.display()));
        }
        let judged = Judged { view, verdict };
        self.print.show(&judged, &damage)?;
        Ok(if judged.has_failed() { Outcome::GateFailed } else { Outcome::Done })
    }
}
