//! What one window of a running program's trace shows.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use gmpscope::analysis::goroutines::FunctionRow;
use gmpscope::analysis::load::{Load, LoadView};
use gmpscope::analysis::summary::{Summary, SummaryView};
use gmpscope::timeline::Text;
use gmpscope::{Damage, Error, Input, Scope, Trace};

/// Growth is measured over about this long.
const GROWTH_SPAN: Duration = Duration::from_secs(30);

pub struct Reading {
    pub window: Input,
    pub summary: SummaryView,
    pub load: LoadView,
    pub damage: Option<Damage>,
    /// Functions with more goroutines than before, fastest first; `None` until there is a before.
    pub growing: Option<Vec<Grown>>,
}

pub struct Grown {
    pub function: Option<Text>,
    pub alive: u64,
    pub per_second: f64,
}

impl Reading {
    pub fn new(window: Input, arrived: Instant, growth: &mut Growth) -> Result<Self, Error> {
        let mut folds = <(Summary, Load)>::default();
        let world = Trace::open(window.clone())?.run(&Scope::default(), &mut folds)?;
        let (summary, load) = (folds.0.finish(&world), folds.1.finish(&world));
        let damage = Damage::combined(&world.damage);
        // A window that is cut short does not know who is alive at its end.
        let growing = damage.is_none().then(|| growth.add(arrived, &summary.functions)).flatten();
        Ok(Self { window, summary, load, damage, growing })
    }
}

/// How many goroutines of each function were alive at the ends of recent windows.
#[derive(Default)]
pub struct Growth(VecDeque<(Instant, BTreeMap<Option<Text>, u64>)>);

impl Growth {
    fn add(&mut self, now: Instant, functions: &[FunctionRow]) -> Option<Vec<Grown>> {
        while self.0.get(1).is_some_and(|(at, _)| now - *at >= GROWTH_SPAN) {
            self.0.pop_front();
        }
        self.0.push_back((now, functions.iter().map(|row| (row.function.clone(), row.alive)).collect()));
        let (then, before) = self.0.front().filter(|(then, _)| now - *then >= Duration::from_millis(500))?;
        let grown = functions.iter().filter_map(|row| {
            let more = row.alive.saturating_sub(before.get(&row.function).copied().unwrap_or(0));
            let per_second = more as f64 / (now - *then).as_secs_f64();
            (more > 0).then(|| Grown { function: row.function.clone(), alive: row.alive, per_second })
        });
        let mut grown: Vec<_> = grown.collect();
        grown.sort_by(|a, b| b.per_second.total_cmp(&a.per_second));
        Some(grown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alive(counts: &[(&str, u64)]) -> Vec<FunctionRow> {
        let row = |&(function, alive): &(&str, u64)| FunctionRow {
            function: Some(function.into()),
            count: alive,
            alive,
            times: <_>::default(),
            waits: Vec::new(),
        };
        counts.iter().map(row).collect()
    }

    #[test]
    fn growth_is_a_rate_over_the_recent_windows_only() {
        let (mut growth, start) = (Growth::default(), Instant::now());
        let mut add = |second, counts: &[_]| {
            let grown = growth.add(start + Duration::from_secs(second), &alive(counts))?;
            Some(grown.into_iter().map(|row| (row.function.unwrap().to_string(), row.per_second)).collect::<Vec<_>>())
        };
        assert_eq!(add(0, &[("pool", 8), ("leak", 10)]), None);
        let later = [("pool", 7), ("leak", 20), ("new", 40)];
        assert_eq!(add(2, &later), Some(vec![("new".into(), 20.0), ("leak".into(), 5.0)]));
        assert_eq!(add(40, &later), Some(vec![]));
    }
}
