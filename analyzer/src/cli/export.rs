use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gmpscope::Damage;
use gmpscope::analysis::leaks::{self, Assume, Bundle, Census, Leaks, Options};
use gmpscope::analysis::tables::Tables;
use gmpscope::render::parquet::Writer;
use gmpscope::source::Want;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::draft::Draft;
use super::opened::Opened;
use super::session::ScopeArgs;
use super::source::{SourceArgs, Spec};
use super::{Outcome, output};

/// Parquet tables of many traces and dumps, for DuckDB, Spark or ClickHouse
#[derive(clap::Args)]
#[command(after_help = "Each table is a folder with a partition for each input: DIR/spans/source=NAME/part.parquet.
Exporting into the same folder again adds new inputs and replaces those of the same name.

Example:
  gmpscope export hosts/*.trace -o fleet
  duckdb -c \"SELECT function, count(DISTINCT source) AS hosts FROM 'fleet/leak_groups/*/*.parquet'
             WHERE verdict IN ('likely', 'proven') GROUP BY function ORDER BY hosts DESC\"")]
pub struct Command {
    /// Traces, or dumps, which give leak groups only
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<Spec>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The source's name in the tables, if there is one input [default: as it is given]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

/// What readers of Hive partitions take as it stands.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

impl Command {
    pub fn run(self) -> Result<Outcome> {
        ensure!(self.name.is_none() || self.inputs.len() == 1, "--name is for one input at a time");
        let name = |spec: &Spec| self.name.clone().unwrap_or_else(|| spec.display().to_string());
        let mut names = HashSet::new();
        for spec in &self.inputs {
            spec.source()?;
            ensure!(names.insert(name(spec)), "{} is given twice", spec.display());
        }
        let mut draft = Draft::default();
        for spec in &self.inputs {
            output::warn_of(&self.export(spec, &name(spec), &mut draft)?);
        }
        draft.publish()?;
        output::tell(format_args!("Wrote {}", self.output.display()));
        Ok(Outcome::Done)
    }

    fn export(&self, spec: &Spec, name: &str, draft: &mut Draft) -> Result<Vec<Damage>> {
        let opened = Opened::new(self.source.content(spec, Want::Any)?, &self.source)?;
        let partition = format!("source={}", utf8_percent_encode(name, ESCAPED));
        let mut tables = Tables::open(|schema| {
            let folder = self.output.join(Path::new(schema.name).join(&partition));
            draft.folder(&folder)?;
            anyhow::Ok(Writer::new(schema, draft.file(&folder.join("part.parquet"))?))
        })?;
        let (world, censuses) = match opened {
            Opened::Trace(trace) => {
                let mut leaks = Leaks::default();
                let session = self.scope.narrow(trace).context(name.to_owned())?;
                let world = session.run(&mut (tables.of_trace(), &mut leaks)).context(name.to_owned())?;
                let census = leaks.census(&world, name);
                (Some(world), vec![census])
            }
            Opened::Dumps(dumps) => {
                self.scope.suits_dumps()?;
                let census = |dump| Census::of_dump(dump, name, |pile| self.scope.shows(pile));
                (None, dumps.into_iter().map(census).collect())
            }
        };
        let damage: Vec<_> = censuses.iter().filter_map(|census| census.damage.clone()).collect();
        let leaks = leaks::judge(vec![Bundle { censuses, assume: Assume::Same }], &Options::default());
        tables.conclude(world.as_ref(), &leaks, &damage);
        tables.into_parts().try_for_each(Writer::finish).with_context(|| format!("cannot write {}", self.output.display()))?;
        Ok(damage.into_iter().map(|damage| Damage { reason: format!("{name}: {}", damage.reason), ..damage }).collect())
    }
}
