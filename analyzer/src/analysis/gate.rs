//! Conditions on a summary: what fails a gate in CI, and what `record --until` waits for.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Serialize;

use super::findings::{Finding, Kind, Severity};
use super::summary::{Named, Summary, SummaryView};
use crate::order::Order;
use crate::timeline::{Analysis, World};
use crate::view::Distribution;
use crate::view::{Page, Tone, View};
use crate::{Nanos, analysis_of_parts};

const FORMS: &str = "expected a severity (info, warning, critical), a kind of finding such as lock_convoy, \
    or a limit such as 'sched.p99>5ms', 'stw.max>2ms', 'task:NAME.p99>50ms', 'region:NAME.p50>1ms' or 'goroutines>10000'";

type Percentile = (&'static str, fn(&Distribution) -> Option<Nanos>);

const PERCENTILES: [Percentile; 6] = [
    ("p50", |lengths| lengths.p50_ns),
    ("p90", |lengths| lengths.p90_ns),
    ("p99", |lengths| lengths.p99_ns),
    ("p99.9", |lengths| lengths.p999_ns),
    ("p999", |lengths| lengths.p999_ns),
    ("max", |lengths| lengths.max_ns),
];

#[derive(Clone, Debug)]
enum Measure {
    Sched,
    StopTheWorld,
    Task(String),
    Region(String),
}

#[derive(Clone, Debug)]
enum Test {
    Severity(Severity),
    Kind(Kind),
    Goroutines(u32),
    Longer(Measure, Percentile, Nanos),
}

/// Something that must not hold of a trace, as the user writes it.
///
/// ```
/// use gmpscope::analysis::gate::Condition;
///
/// for text in ["warning", "lock_convoy", "sched.p99>5ms", "region:lookup.max>20ms", "goroutines>10000"] {
///     assert_eq!(text.parse::<Condition>().unwrap().to_string(), text);
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Condition {
    text: String,
    test: Test,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let test = match text.rsplit_once('>').map(|(what, limit)| (what.trim(), limit.trim())) {
            None => {
                let word = text.replace('-', "_");
                let severity = Severity::from_str(&word, true).map(Test::Severity);
                severity
                    .or_else(|_| Kind::from_str(&word, true).map(Test::Kind))
                    .map_err(|_| FORMS)?
            }
            Some(("goroutines", limit)) => {
                Test::Goroutines(limit.parse().map_err(|_| "expected a number of goroutines")?)
            }
            Some((what, limit)) => {
                let split = |percentile: Percentile| {
                    Some((what.strip_suffix(percentile.0)?.strip_suffix('.')?, percentile))
                };
                let (measure, percentile) = PERCENTILES.into_iter().find_map(split).ok_or(FORMS)?;
                let measure = match measure.split_once(':') {
                    None if measure == "sched" => Measure::Sched,
                    None if measure == "stw" => Measure::StopTheWorld,
                    Some(("task", name)) => Measure::Task(name.into()),
                    Some(("region", name)) => Measure::Region(name.into()),
                    _ => return Err(FORMS.into()),
                };
                Test::Longer(measure, percentile, limit.parse()?)
            }
        };
        Ok(Self { text: text.into(), test })
    }
}

impl Condition {
    /// What shows that it holds, if it does; or why the summary cannot tell.
    fn check(&self, summary: &SummaryView) -> Result<Option<String>, String> {
        let found = |matches: &dyn Fn(&&Finding) -> bool| {
            summary.findings.iter().find(matches).map(|finding| {
                format!("{} {}: {}", finding.severity, finding.kind, finding.message)
            })
        };
        let named = |all: &[Named], kind: &str, name: &str| {
            let named = all.iter().find(|named| *named.name == *name);
            named
                .map(|named| named.lengths)
                .ok_or_else(|| format!("no {kind} named {name:?} finished in the trace"))
        };
        Ok(match &self.test {
            Test::Severity(severity) => found(&|finding| finding.severity >= *severity),
            Test::Kind(kind) => found(&|finding| finding.kind == *kind),
            Test::Goroutines(limit) => {
                let peak = summary.goroutines.peak;
                (peak > *limit).then(|| format!("there were {peak} at once"))
            }
            Test::Longer(measure, (label, read), limit) => {
                let lengths = match measure {
                    Measure::Sched => summary.scheduling_delay,
                    Measure::StopTheWorld => summary.stop_the_world,
                    Measure::Task(name) => named(&summary.tasks, "task", name)?,
                    Measure::Region(name) => named(&summary.regions, "region", name)?,
                };
                read(&lengths)
                    .filter(|length| length > limit)
                    .map(|length| format!("{label} is {length}"))
            }
        })
    }
}

/// A condition that holds, or a limit that was passed.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    /// The condition.
    pub condition: String,
    /// What shows it.
    pub found: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.condition, self.found)
    }
}

/// Why an input cannot pass any gate, if it cannot.
pub(crate) fn doubt_of(goroutines: u64, world: &World) -> Option<&'static str> {
    if !world.damage.is_empty() {
        Some("is damaged")
    } else {
        (goroutines == 0 || world.duration() == Nanos::ZERO).then_some("shows no goroutine at work")
    }
}

/// A summary, and conditions to hold against it.
pub struct Gate {
    conditions: Vec<Condition>,
    summary: Summary,
}

/// What a [`Gate`] found.
#[derive(Clone, Debug)]
pub struct Checked {
    /// The summary.
    pub summary: SummaryView,
    /// The conditions that hold.
    pub breaches: Vec<Breach>,
    /// Why the others may hold too.
    pub doubts: Vec<String>,
}

impl Analysis for Gate {
    fn order(&self) -> Order {
        self.summary.order()
    }

    analysis_of_parts!(self => self.summary);
}

impl Gate {
    /// A gate that fails if any of `conditions` holds.
    pub fn new(conditions: Vec<Condition>) -> Self {
        Self { conditions, summary: Summary::default() }
    }

    /// Holds the conditions against the summary.
    pub fn finish(self, world: &World) -> Checked {
        let summary = self.summary.finish(world);
        let mut doubts = Vec::from_iter(
            doubt_of(summary.goroutines.total, world).map(|doubt| format!("the trace {doubt}")),
        );
        let mut breaches = Vec::new();
        for condition in &self.conditions {
            match condition.check(&summary) {
                Ok(found) => breaches
                    .extend(found.map(|found| Breach { condition: condition.to_string(), found })),
                Err(doubt) => doubts.push(format!("{condition}: {doubt}")),
            }
        }
        Checked { summary, breaches, doubts }
    }
}

/// Whether a gate passed, and if not, why.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// Whether there is neither a breach nor a doubt.
    pub passed: bool,
    /// The conditions that hold.
    pub breaches: Vec<Breach>,
    /// Why the others may hold too.
    pub doubts: Vec<String>,
}

impl Verdict {
    /// It passes if both are empty.
    pub fn new(breaches: Vec<Breach>, doubts: Vec<String>) -> Self {
        Self { passed: breaches.is_empty() && doubts.is_empty(), breaches, doubts }
    }
}

/// A view, followed by a gate's verdict if one was asked for.
#[derive(Clone, Debug, Serialize)]
pub struct Judged<V> {
    /// The view.
    #[serde(flatten)]
    pub view: V,
    /// The verdict.
    #[serde(rename = "gate")]
    pub verdict: Option<Verdict>,
}

impl<V> Judged<V> {
    /// Whether there is a gate, and it failed.
    pub fn has_failed(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| !verdict.passed)
    }
}

impl<V: View> View for Judged<V> {
    fn page(&self, rows: usize) -> Page {
        let mut page = self.view.page(rows);
        if let Some(Verdict { passed, breaches, doubts }) = &self.verdict {
            for failure in breaches.iter().map(Breach::to_string).chain(doubts.iter().cloned()) {
                page.toned(Tone::Bad, format!("Gate failed: {failure}"));
            }
            if *passed {
                page.toned(Tone::Good, "Gate passed.");
            }
        }
        page
    }
}
