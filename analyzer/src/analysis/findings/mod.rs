//! What looks wrong, judged from what the summary gathered. Nothing here reads the trace.

mod collector;
mod load;
mod threads;
mod waits;

use std::cmp::Reverse;
use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use super::blame::{Stalls, culprits};
use super::goroutines::FunctionRow;
use super::leaks::{LeaksView, Verdict};
use super::summary::vitals::{ByStack, Tally, Vitals, known_duration};
use crate::Nanos;
use crate::timeline::{Frame, StackId, Text, World, naming};
use crate::view::{Block, Cell, Page, Tone};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It may well be intended.
    Info,
    /// It delays goroutines, or wastes what they need.
    Warning,
    /// It does so by a tenth of a second or more, or for most of the trace.
    Critical,
}

/// What a finding is about. `docs/findings.md` gives the rule for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each finding's message says it")]
pub enum Kind {
    LockConvoy,
    ChannelStall,
    SlowWait,
    AllWaiting,
    CpuHog,
    SaturatedProcs,
    IdleProcs,
    UnevenLoad,
    WakeupStorm,
    StealStorm,
    GoroutineBurst,
    ThreadGrowth,
    ThreadChurn,
    LongPause,
    GcAssist,
    Silence,
    GomaxprocsHigh,
    GomaxprocsLow,
    Leak,
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

impl Kind {
    /// Its name in JSON and in conditions.
    pub fn name(self) -> String {
        name_of(&self)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&name_of(self))
    }
}

impl Severity {
    /// The tone to show it in.
    pub fn tone(self) -> Tone {
        [Tone::Plain, Tone::Warning, Tone::Bad][self as usize]
    }

    fn of(is_warning: bool, is_critical: bool) -> Self {
        match (is_warning, is_critical) {
            (false, _) => Self::Info,
            (true, false) => Self::Warning,
            (true, true) => Self::Critical,
        }
    }
}

/// One thing that looks wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What it is about.
    pub kind: Kind,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong, in a sentence.
    pub message: String,
    /// The figures behind it.
    pub evidence: Vec<String>,
    /// The function at fault, if one is.
    pub function: Option<Text>,
    /// The line to look at, if one is at fault.
    pub location: Option<Frame>,
    /// What to try.
    pub advice: String,
    /// The subcommand and options that dig deeper, to be given the same input.
    pub command: String,
    /// When its worst moment began, if it has one.
    pub start_ns: Option<Nanos>,
    /// When that ended.
    pub end_ns: Option<Nanos>,
    /// Whether it names a cause that the trace does not record.
    pub inferred: bool,
    /// The time that goroutines lost to it, which orders findings of one severity.
    #[serde(skip)]
    cost: Nanos,
}

impl Finding {
    fn new(
        kind: Kind,
        severity: Severity,
        message: String,
        advice: &str,
        command: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            severity,
            message,
            evidence: Vec::new(),
            function: None,
            location: None,
            advice: advice.into(),
            command: command.into(),
            start_ns: None,
            end_ns: None,
            inferred: false,
            cost: Nanos::ZERO,
        }
    }

    fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    fn at(self, stack: Option<StackId>, world: &World) -> Self {
        // The runtime's own lines are nothing that the user can change.
        let stack = stack.filter(|_| {
            world.symbols.site(stack).is_some_and(|site| !naming::is_system(&site.function))
        });
        let (function, location) =
            (culprits::function_of(stack, &world.symbols), world.symbols.site(stack).cloned());
        Self { function, location, ..self }
    }

    fn worst(self, (length, start): (Nanos, Nanos)) -> Self {
        Self { start_ns: Some(start), end_ns: Some(start + length), ..self }
    }

    fn costing(self, cost: Nanos) -> Self {
        Self { cost, ..self }
    }

    fn inferred(self) -> Self {
        Self { inferred: true, ..self }
    }

    /// Adds it to a page: its message and, `in_full`, the rest, with `input` in its command.
    pub fn write(&self, page: &mut Page, in_full: bool, input: &str) {
        let inferred = if self.inferred { " (inferred)" } else { "" };
        page.toned(
            self.severity.tone(),
            format!("{} {}{inferred}: {}", self.severity, self.kind, self.message),
        );
        if in_full {
            let (command, options) = self.command.split_once(' ').unwrap_or((&self.command, ""));
            let lines = (self.evidence.iter().cloned())
                .chain(self.location.iter().map(|location| format!("At:   {location}")))
                .chain([
                    format!("Try:  {}", self.advice),
                    format!("Next: gmpscope {command} {input} {options}"),
                ]);
            page.push(Block::Lines(lines.map(|line| format!("    {}", line.trim_end())).collect()));
        }
    }
}

/// Everything that findings are judged from.
struct Evidence<'a> {
    vitals: &'a Vitals,
    stalls: &'a Stalls,
    functions: &'a [FunctionRow],
    world: &'a World,
    /// The length of the trace, less its gaps.
    length: Nanos,
}

impl Evidence<'_> {
    /// How many goroutines, on average, spent their time so.
    fn mean(&self, time: Nanos) -> f64 {
        time.share_of(self.length).unwrap_or(0.0)
    }

    fn per_second(&self, count: u64) -> f64 {
        self.mean(Nanos::secs(count))
    }

    /// Whether the trace is long enough for rates and shares of time to mean something.
    fn is_long(&self) -> bool {
        self.length >= Nanos::millis(100) && self.vitals.samples.procs > 0.0
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// As in `1,200 waits`.
fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Cell::from(count), if count == 1 { "" } else { "s" })
}

/// The sum of some tallies, and the stack with the most time.
fn sum_up(tallies: &ByStack<Tally>) -> (Tally, Option<StackId>) {
    let mut sum = Tally::default();
    tallies.iter().for_each(|(_, &tally)| sum.merge(tally));
    (sum, tallies.iter().max_by_key(|(_, tally)| tally.total).and_then(|(stack, _)| stack))
}

fn leaks(leaks: &LeaksView) -> impl Iterator<Item = Finding> {
    leaks.groups.iter().filter(|group| group.verdict >= Verdict::Likely).map(|group| {
        let [function, reason] =
            [&group.function, &group.reason].map(|text| Cell::from(text.as_ref()));
        let message = format!(
            "{} leak of {} in {function} ({reason})",
            group.verdict,
            counted(group.count, "goroutine")
        );
        let severity = Severity::of(true, group.count >= 10_000);
        Finding {
            evidence: group.evidence.iter().take(1).cloned().collect(),
            function: group.function.clone(),
            location: group.blocked_at.clone(),
            inferred: group.verdict != Verdict::Proven,
            ..Finding::new(Kind::Leak, severity, message, group.fix.unwrap_or_default(), "leaks")
        }
    })
}

/// Every finding, most severe first.
pub(crate) fn find(
    vitals: &Vitals,
    stalls: &Stalls,
    functions: &[FunctionRow],
    leaked: &LeaksView,
    world: &World,
) -> Vec<Finding> {
    let evidence = Evidence { vitals, stalls, functions, world, length: known_duration(world) };
    let mut findings = evidence.of_waits();
    findings.extend(evidence.of_load());
    findings.extend(evidence.of_threads());
    findings.extend(evidence.of_collector());
    findings.extend(leaks(leaked));
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.cost)));
    findings
}
