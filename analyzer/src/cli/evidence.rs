//! Reads any mix of traces, dumps and profiles for the commands that judge leaks.

use std::ffi::OsString;
use std::fs::File;

use anyhow::{Context, Result};
use gmpscope::analysis::leaks::{Assume, Bundle, Census, Leaks};
use gmpscope::decode::dump;
use gmpscope::{Damage, Error, Input, Trace};

use super::session::ScopeArgs;

/// What the inputs show, and what they lost.
#[derive(Default)]
pub struct Evidence {
    pub bundles: Vec<Bundle>,
    pub damage: Vec<Damage>,
}

pub struct Gatherer<'a> {
    pub scope: &'a ScopeArgs,
    pub separate: bool,
}

impl Gatherer<'_> {
    pub fn gather(&self, inputs: &[OsString]) -> Result<Evidence> {
        let mut evidence = Evidence::default();
        for input in inputs {
            let name = input.display().to_string();
            let censuses = self.read(input, &name).context(name)?;
            evidence.damage.extend(censuses.iter().filter_map(|census| census.damage.clone()));
            let assume = if self.separate { Assume::Separate } else { Assume::Same };
            evidence.bundles.push(Bundle { censuses, assume });
        }
        Ok(evidence)
    }

    fn read(&self, path: &OsString, name: &str) -> Result<Vec<Census>> {
        match Trace::open(Input::open(path.as_ref())?) {
            Err(Error::NotATrace(_)) => {
                let dumps = dump::read(File::open(path)?)?.into_iter();
                let shows = |pile: &dump::Pile| self.scope.all || !pile.is_system();
                Ok(dumps.map(|dump| Census::of_dump(dump, name, shows)).collect())
            }
            trace => {
                let mut leaks = Leaks::default();
                let world = self.scope.narrow(trace?)?.run(&mut leaks)?;
                Ok(vec![leaks.census(&world, name)])
            }
        }
    }
}
