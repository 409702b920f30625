//! Which goroutines leak, and the evidence, from any mix of traces, dumps and profiles.
//!
//! Each input becomes a [`Census`] of the goroutines alive at its end. [`judge`] sorts the censuses
//! into processes, joins each process's, and passes a [`Verdict`] on every group.
//!
//! ```
//! use gmpscope::analysis::leaks::{self, Assume, Bundle, Census, Options, Verdict};
//!
//! let text = "goroutine 7 [chan send (nil chan)]:\nmain.fetch()\n\tmain.go:32 +0x36\n";
//! let dumps = gmpscope::decode::dump::read(text.as_bytes())?.into_iter();
//! let censuses = dumps.map(|dump| Census::of_dump(dump, "dump.txt", |pile| !pile.is_system()));
//! let bundle = Bundle { censuses: censuses.collect(), assume: Assume::Same };
//! let view = leaks::judge(vec![bundle], &Options::default());
//! assert_eq!(view.groups[0].verdict, Verdict::Proven);
//! # Ok::<(), gmpscope::decode::dump::DumpError>(())
//! ```

mod advice;
mod census;
mod from_dump;
mod from_trace;
mod history;
mod join;
mod process;
mod series;
mod verdict;
mod view;
mod wait;
mod watch;

use std::cmp::Reverse;

use indexmap::IndexMap;
use indexmap::map::Entry;
use regex::Regex;

pub use census::{Census, Kind};
pub use process::{Assume, Bundle};
pub use verdict::Verdict;
pub use view::{Group, InputRow, LeaksView};
pub use watch::Leaks;

use crate::Nanos;
use census::Population;

/// In less time than this, a goroutine that is busy cannot be told from one that is stuck.
const SHORTEST_TRACE: Nanos = Nanos::millis(100);
/// How far back a chain of creators is followed.
const MAX_CREATORS: usize = 6;

/// How to judge.
#[derive(Clone, Debug)]
pub struct Options {
    /// A wait this long is suspect.
    pub older_than: Nanos,
    /// Groups are left out if one of these matches a function or `file:line` of theirs.
    pub ignore: Vec<Regex>,
}

impl Default for Options {
    fn default() -> Self {
        Self { older_than: Nanos::secs(5), ignore: Vec::new() }
    }
}

impl Options {
    fn ignores(&self, population: &Population) -> bool {
        let site = &population.site;
        self.ignore.iter().any(|pattern| {
            site.function.as_ref().is_some_and(|function| pattern.is_match(function))
                || population.stack.iter().chain(&site.created_at).any(|frame| {
                    pattern.is_match(&frame.function) || pattern.is_match(&frame.file_and_line())
                })
        })
    }
}

/// The verdict on every group of goroutines in the inputs.
pub fn judge(bundles: Vec<Bundle>, options: &Options) -> LeaksView {
    let processes = process::sort_out(bundles);
    let mut groups = IndexMap::<_, (Group, usize)>::new();
    let (mut inputs, mut doubts, mut ignored) = (Vec::new(), Vec::new(), 0);
    for (index, process) in processes.iter().enumerate() {
        inputs.extend(process.iter().map(|census| InputRow::new(census, index + 1)));
        doubts.extend(doubts_about(process));
        for joined in join::join(process) {
            if options.ignores(&joined.population) {
                ignored += joined.population.count;
                continue;
            }
            let site = joined.population.site.clone();
            let group = Group::new(joined, process, options);
            match groups.entry((site, group.verdict)) {
                Entry::Vacant(entry) => _ = entry.insert((group, index)),
                Entry::Occupied(mut entry) => {
                    let (known, last) = entry.get_mut();
                    known.add(group, std::mem::replace(last, index) != index);
                }
            }
        }
    }
    let mut groups: Vec<_> = groups.into_values().map(|(group, _)| group).collect();
    groups.sort_by_cached_key(|group| {
        let Group { verdict, count, function, blocked_at, created_at, reason, .. } = group;
        (
            Reverse((*verdict, *count)),
            function.clone(),
            blocked_at.clone(),
            created_at.clone(),
            reason.clone(),
        )
    });
    LeaksView {
        conclusive: doubts.is_empty(),
        doubts,
        processes: processes.len(),
        ignored,
        inputs,
        groups,
    }
}

/// Why a process's inputs cannot show that it has no leak.
fn doubts_about(process: &[Census]) -> Vec<String> {
    let damaged = process.iter().filter(|census| census.damage.is_some());
    let mut doubts: Vec<_> = damaged.map(|census| format!("{} is damaged", census.name)).collect();
    if process.iter().all(|census| census.too_short.is_some()) {
        let short = |census: &Census| {
            Some(format!("{} is too short: {}", census.name, census.too_short.as_ref()?))
        };
        doubts.extend(process.iter().filter_map(short));
    }
    doubts.dedup();
    doubts
}

/// What a goroutine with this stack waits for, if the stack tells.
pub(super) fn wait_at(stack: &[crate::timeline::Frame]) -> Option<crate::timeline::Text> {
    wait::Wait::of(None, stack).words().map(Into::into)
}
