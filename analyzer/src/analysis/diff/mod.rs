//! What changed between two traces, and whether that is a regression.

mod figures;

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::Serialize;

pub use figures::{Figures, Measures, Subject, Unit};

use super::gate::{Breach, Verdict};
use super::snapshot::Changes;
use crate::timeline::Text;
use crate::view::{Cell, Page, Table, Tone, View};
use crate::{Nanos, cells};
use figures::Figure;

/// How much worse a figure may get, written as a percentage: `25%` or `25`.
#[derive(Clone, Copy, Debug)]
pub struct Limit(f64);

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
        let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
        percent.map(|percent| Self(percent / 100.0)).ok_or("expected a percentage, such as 25%")
    }
}

impl Limit {
    fn breach(
        self,
        what: String,
        [before, after]: [f64; 2],
        [from, to]: [Cell; 2],
    ) -> Option<Breach> {
        (after > before * (1.0 + self.0)).then(|| Breach {
            condition: format!("a regression of over {}%", Cell::from(self.0 * 100.0)),
            found: format!("{what} went from {from} to {to}"),
        })
    }

    /// Holds it against the number of goroutines of each function in two dumps.
    pub fn judge_dumps(self, changes: &Changes, is_damaged: bool) -> Verdict {
        // Fewer than this may be requests in flight.
        const FLOOR: u64 = 20;
        let grown = changes.functions.iter().filter(|row| row.after >= row.before + FLOOR);
        let breaches = grown.filter_map(|row| {
            let what = format!("the number of {}", Cell::from(row.function.as_ref()));
            self.breach(what, [row.before as f64, row.after as f64], cells![row.before, row.after])
        });
        let is_doubtful = is_damaged || changes.before == 0 || changes.after == 0;
        Verdict::new(
            breaches.collect(),
            Vec::from_iter(is_doubtful.then(|| "a dump is damaged or empty".into())),
        )
    }
}

/// One figure in both traces.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// What it is about.
    pub subject: Subject,
    /// The function's, task's or region's name.
    pub name: Option<Text>,
    /// What is measured.
    pub measure: &'static str,
    /// In what.
    pub unit: Unit,
    /// In the first trace; `None` if that has too little to tell.
    pub before: Option<f64>,
    /// In the second.
    pub after: Option<f64>,
    /// Whether the change is large enough to matter, and more than noise.
    pub significant: bool,
    /// Whether it is also for the worse, so that a limit applies to it.
    pub worse: bool,
    /// The change against what matters and against the figure itself, which orders changes of any unit.
    #[serde(skip)]
    size: f64,
}

impl Change {
    fn new((subject, name, measure): figures::Key, sides: [Option<Figure>; 2]) -> Option<Self> {
        let known = sides[0].or(sides[1])?;
        // What does not occur takes no time, but has no percentile.
        let zero = Figure { value: 0.0, range: [0.0; 2], ..known };
        let [before, after] = sides.map(|side| side.or((known.unit != Unit::Ns).then_some(zero)));
        let (mut significant, mut worse, mut size) = (false, false, 0.0);
        if let (Some(before), Some(after)) = (before, after) {
            let change = (after.value - before.value).abs();
            let is_apart = after.range[0] > before.range[1] || before.range[0] > after.range[1];
            significant = is_apart && change >= known.floor;
            // A function new to the second trace may only have been renamed: the program's totals will tell.
            let is_comparable = sides[0].is_some() || measure == "holding others up";
            worse = significant && known.is_cost && is_comparable && after.value > before.value;
            size = change / known.floor * change
                / after.value.max(before.value).max(f64::MIN_POSITIVE);
        }
        let [before, after] = [before, after].map(|side| side.map(|figure| figure.value));
        (before != Some(0.0) || after != Some(0.0)).then_some(Self {
            subject,
            name,
            measure,
            unit: known.unit,
            before,
            after,
            significant,
            worse,
            size,
        })
    }

    fn title(&self) -> String {
        let name = Cell::from(self.name.as_ref());
        match self.subject {
            Subject::Program => "(program)".into(),
            Subject::Task => format!("task {name}"),
            Subject::Region => format!("region {name}"),
            Subject::Function => name.to_string(),
        }
    }

    fn values(&self) -> [Cell; 2] {
        [self.before, self.after].map(|value| {
            Cell::from(value.map(|value| match self.unit {
                Unit::Ns => Nanos(value as u64).into(),
                Unit::NsPerSecond | Unit::PerSecond if value == 0.0 => Cell::Count(0),
                Unit::NsPerSecond => format!("{}/s", Nanos(value as u64)).into(),
                Unit::PerSecond => format!("{}/s", Cell::from(value)).into(),
                Unit::Count => Cell::Count(value as u64),
            }))
        })
    }

    fn row(&self) -> [Cell; 6] {
        let change = self.before.zip(self.after).map(|(before, after)| match after / before {
            _ if before == 0.0 => "new".into(),
            ratio if ratio >= 3.0 => format!("{}x", Cell::from(ratio)),
            ratio => format!("{:+.0}%", (ratio - 1.0) * 100.0),
        });
        let [before, after] = self.values();
        let verdict = if self.worse {
            "worse"
        } else if self.significant {
            "changed"
        } else {
            ""
        };
        cells![self.title(), self.measure, before, after, change, verdict]
    }
}

/// Two traces side by side.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    /// The length of the first.
    pub before_ns: Nanos,
    /// The length of the second.
    pub after_ns: Nanos,
    /// Every figure, the biggest change first.
    pub changes: Vec<Change>,
    #[serde(skip)]
    doubts: Vec<String>,
}

impl Diff {
    /// Matches the figures by name.
    pub fn between(before: &Figures, after: &Figures) -> Self {
        let keys: BTreeSet<_> = before.all.keys().chain(after.all.keys()).collect();
        let change = |key: &figures::Key| {
            Change::new(key.clone(), [before, after].map(|side| side.all.get(key).copied()))
        };
        let mut changes: Vec<_> = keys.into_iter().filter_map(change).collect();
        changes.sort_by(|a, b| b.significant.cmp(&a.significant).then(b.size.total_cmp(&a.size)));
        let doubt = |(side, figures): (&str, &Figures)| {
            Some(format!("the {side} trace {}", figures.doubt?))
        };
        let doubts = [("first", before), ("second", after)].into_iter().filter_map(doubt).collect();
        Self { before_ns: before.duration, after_ns: after.duration, changes, doubts }
    }

    /// Holds a limit against every change for the worse.
    pub fn judge(&self, limit: Limit) -> Verdict {
        let breaches = self.changes.iter().filter(|change| change.worse).filter_map(|change| {
            limit.breach(
                format!("{} {}", change.title(), change.measure),
                [change.before?, change.after?],
                change.values(),
            )
        });
        Verdict::new(breaches.collect(), self.doubts.clone())
    }
}

impl View for Diff {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        page.text(format!(
            "{} before, {} after; sums are for each second of trace.",
            self.before_ns, self.after_ns
        ));
        if !self.changes.iter().any(|change| change.significant) {
            page.toned(Tone::Good, "Nothing changed by more than noise.");
        }
        let columns = ["what", "measure", "before", "after", "change", ""];
        page.table(Table::new(columns, &self.changes, rows, Change::row));
        page
    }
}
