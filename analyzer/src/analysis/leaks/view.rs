//! The verdicts as plain data, and as a page.

use serde::{Serialize, Serializer};

use super::census::{Census, Kind};
use super::join::Joined;
use super::verdict::{Case, Verdict};
use super::{Options, advice};
use crate::analysis::snapshot;
use crate::timeline::{Frame, Text, naming};
use crate::view::{Block, Cell, Page, StackProfile, Table, Tone, View};
use crate::{Nanos, cells};

/// How many groups text explains one by one, and how many frames of each.
const DETAILED: usize = 8;
const FRAMES: usize = 8;

/// Every group of goroutines, with its verdict.
#[derive(Clone, Debug, Serialize)]
pub struct LeaksView {
    /// Whether the inputs are whole and long enough to show that there is no leak.
    pub conclusive: bool,
    /// If not, why.
    pub doubts: Vec<String>,
    /// How many processes the inputs show.
    pub processes: usize,
    /// How many goroutines were left out on request.
    pub ignored: u64,
    /// The inputs by process, oldest first.
    pub inputs: Vec<InputRow>,
    /// The gravest first, then the largest.
    pub groups: Vec<Group>,
}

/// One trace, dump or profile.
#[derive(Clone, Debug, Serialize)]
pub struct InputRow {
    /// Its file or address.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// Which process it shows, from 1.
    pub process: usize,
    /// How many goroutines it shows alive.
    pub goroutines: u64,
}

/// Goroutines of one function that were created in one place and wait in one place.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// How sure it is that they leak.
    pub verdict: Verdict,
    /// How many there are.
    pub count: u64,
    /// Their first user frame.
    pub function: Option<Text>,
    /// What they wait for, in the words of Go's dumps.
    pub reason: Option<Text>,
    /// The line that waits. In JSON, `file:line`.
    #[serde(serialize_with = "as_file_and_line")]
    pub blocked_at: Option<Frame>,
    /// The `go` statement. In JSON, `file:line`.
    #[serde(serialize_with = "as_file_and_line")]
    pub created_at: Option<Frame>,
    /// At least how long the longest has waited.
    pub age_ns: Option<Nanos>,
    /// How many are added each second.
    pub growth_per_second: Option<f64>,
    /// Whether that rests on the times at which files were written.
    pub growth_inferred: bool,
    /// In how many processes they are.
    pub processes: usize,
    /// Why, the deciding fact first.
    pub evidence: Vec<String>,
    /// The usual fix; `None` if they are healthy.
    pub fix: Option<&'static str>,
    /// What further input would settle it; `None` if they are proven or healthy.
    pub settle: Option<&'static str>,
    /// The `go` statements that led to them, nearest first.
    pub creators: Vec<Frame>,
    /// One member's stack, leaf first.
    pub stack: Vec<Frame>,
    /// The lowest of their ids, in one process.
    pub goroutines: Vec<u64>,
}

fn as_file_and_line<S: Serializer>(frame: &Option<Frame>, to: S) -> Result<S::Ok, S::Error> {
    frame.as_ref().map(Frame::file_and_line).serialize(to)
}

impl InputRow {
    pub(super) fn new(census: &Census, process: usize) -> Self {
        Self {
            name: census.name.clone(),
            kind: census.kind,
            process,
            goroutines: census.goroutines(),
        }
    }
}

impl Group {
    pub(super) fn new(joined: Joined, process: &[Census], options: &Options) -> Self {
        let Joined { population, series, ids } = joined;
        let history = population.history.as_ref();
        let case =
            Case { population: &population, history, series, older_than: options.older_than };
        let (verdict, evidence) = case.judge();
        let (traced, series) = (history.and_then(|history| history.growth), case.series.as_ref());
        // A leak too slow to show in a trace may still show between dumps.
        let sampled = series
            .and_then(|series| series.growth())
            .filter(|_| traced.is_none_or(|rate| rate == 0.0));
        Self {
            verdict,
            count: population.count,
            reason: population.site.wait.words().map(Text::from),
            age_ns: population.waited.filter(|&waited| waited > Nanos::ZERO),
            growth_per_second: sampled.or(traced),
            growth_inferred: sampled.is_some() && series.is_some_and(|series| series.span_inferred),
            processes: 1,
            evidence,
            fix: (verdict > Verdict::Healthy).then(|| advice::fix(&population)),
            settle: advice::settle(verdict, &population, process),
            function: population.site.function,
            blocked_at: population.site.blocked_at,
            created_at: population.site.created_at,
            creators: population.creators,
            stack: population.stack,
            goroutines: ids,
        }
    }

    /// Adds the same group of another process, or with another proof. The larger speaks for both.
    pub(super) fn add(&mut self, mut other: Self, is_other_process: bool) {
        let processes = self.processes + usize::from(is_other_process);
        if other.count > self.count {
            std::mem::swap(self, &mut other);
        }
        self.processes = processes;
        self.count += other.count;
        self.age_ns = self.age_ns.max(other.age_ns);
        if is_other_process {
            let rates = [self.growth_per_second, other.growth_per_second];
            self.growth_per_second = rates.into_iter().flatten().reduce(|a, b| a + b);
            self.growth_inferred |= other.growth_inferred;
        }
    }

    fn explain(&self, page: &mut Page) {
        let function = self.function.as_deref().unwrap_or("of unknown function");
        let count = Cell::from(self.count);
        let processes = (self.processes > 1).then(|| format!(" in {} processes", self.processes));
        page.heading(format!(
            "{}: {count} {function}{}",
            self.verdict,
            processes.unwrap_or_default()
        ));
        let located = |frame: &Frame| match &*frame.file {
            "" => frame.function.to_string(),
            _ => format!("{} in {}", frame.file_and_line(), frame.function),
        };
        let lists = [
            ("evidence", self.evidence.clone()),
            ("waits at", self.blocked_at.iter().map(located).collect()),
            ("started at", self.creators.iter().take(1).map(located).collect()),
            ("which came from", self.creators.iter().skip(1).map(located).collect()),
            ("usual fix", self.fix.iter().map(|&fix| fix.into()).collect()),
            ("to be sure", self.settle.iter().map(|&settle| settle.into()).collect()),
        ];
        page.facts(lists.into_iter().flat_map(|(label, lines)| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            labels.zip(lines.into_iter().map(Cell::from))
        }));
        let frames = self.stack.iter().filter(|frame| !naming::is_runtime(&frame.function));
        let frames: Vec<_> = frames.take(FRAMES).cloned().collect();
        if frames.len() > 1 {
            page.push(Block::Stack(frames));
        }
    }
}

impl LeaksView {
    /// How many goroutines have this verdict.
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.groups.iter().filter(|group| group.verdict == verdict).map(|group| group.count).sum()
    }

    /// Whether the inputs show that no group has this verdict or a graver one.
    pub fn is_below(&self, verdict: Verdict) -> bool {
        self.conclusive && self.groups.iter().all(|group| group.verdict < verdict)
    }

    /// The groups that are not healthy, for a flame graph: verdict, creators, stack and wait.
    pub fn profile(&self) -> StackProfile {
        let stacks =
            self.groups.iter().filter(|group| group.verdict > Verdict::Healthy).map(|group| {
                let remark = |words: &str| Frame::named(format!("[{words}]"));
                let own =
                    group.stack.iter().filter(|frame| !frame.function.starts_with("runtime."));
                let mut stack: Vec<_> =
                    group.reason.as_deref().map(remark).into_iter().chain(own.cloned()).collect();
                if group.stack.is_empty() {
                    stack.extend(group.function.clone().map(Frame::named));
                }
                let started = |at: &Frame| Frame {
                    function: format!("[go in {}]", at.function).into(),
                    ..at.clone()
                };
                stack.extend(
                    group.creators.iter().map(started).chain([remark(group.verdict.name())]),
                );
                (stack, group.count)
            });
        snapshot::count_by_stack("leaks", "Goroutines that leak, or may, by verdict", stacks)
    }

    fn headline(&self) -> (Tone, String) {
        let tallies = Verdict::ALL.map(|verdict| (self.count(verdict), verdict));
        let tallies = tallies.iter().filter(|(count, _)| *count > 0);
        let tallies: Vec<_> =
            tallies.map(|&(count, verdict)| format!("{} {verdict}", Cell::from(count))).collect();
        let (tone, words) = match self.groups.first().map(|group| group.verdict) {
            Some(Verdict::Proven) => (Tone::Bad, "Goroutines leak"),
            Some(Verdict::Likely) => (Tone::Bad, "Goroutines are likely to be leaking"),
            _ if !self.conclusive => (Tone::Warning, "No verdict"),
            Some(Verdict::Suspect) => {
                (Tone::Warning, "Some goroutines wait, with no evidence either way")
            }
            _ => (Tone::Good, "No leaks found"),
        };
        match tallies.is_empty() {
            true => (tone, format!("{words}.")),
            false => (tone, format!("{words}: {}.", tallies.join(", "))),
        }
    }

    fn sources(&self) -> Option<String> {
        let mut names: Vec<_> = self.inputs.iter().map(|input| &*input.name).collect();
        names.dedup();
        while let Some((folder, _)) = names.first().and_then(|name| name.split_once('/'))
            && let Some(rest) =
                names.iter().map(|name| name.strip_prefix(folder)?.strip_prefix('/')).collect()
        {
            names = rest;
        }
        match (self.inputs.len(), self.processes) {
            (..=1, _) => None,
            (count, 1) if names.len() == 1 || names.len() > 6 => {
                Some(format!("From {count} looks at one process."))
            }
            (_, 1) => Some(format!("From one process, in this order: {}.", names.join(", "))),
            (count, processes) => {
                Some(format!("From {count} inputs of {processes} processes, added up."))
            }
        }
    }
}

impl View for LeaksView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        let (tone, headline) = self.headline();
        page.toned(tone, headline);
        for doubt in self.doubts.iter().take(rows) {
            page.toned(Tone::Warning, format!("Leaks may be missed, since {doubt}."));
        }
        if let Some(sources) = self.sources() {
            page.toned(Tone::Faint, sources);
        }
        if self.inputs.iter().all(|input| input.kind == Kind::LeakProfile) {
            page.toned(
                Tone::Faint,
                "A leak profile lists only what Go can prove. A trace or dumps show the rest.",
            );
        }
        if self.ignored > 0 {
            page.toned(Tone::Faint, format!("Ignored on request: {}.", Cell::from(self.ignored)));
        }
        if self.groups.is_empty() {
            return page;
        }
        page.heading("Groups");
        let columns =
            ["verdict", "count", "function", "waits for", "at", "longest wait", "growth/s"];
        page.table(Table::new(columns, &self.groups, rows, |group| {
            let at = group.blocked_at.as_ref().map(Frame::file_and_line);
            let at = Cell::or_empty(at.as_deref().and_then(|at| at.rsplit('/').next()));
            let growth = Cell::from(group.growth_per_second).inferred_if(group.growth_inferred);
            let Group { verdict, count, function, reason, age_ns, .. } = group;
            cells![verdict.name(), *count, function.as_ref(), reason.as_ref(), at, *age_ns, growth]
        }));

        let (unwell, healthy) =
            self.groups.split_at(self.groups.partition_point(|g| g.verdict > Verdict::Healthy));
        let detailed = if rows > 20 { rows } else { rows.min(DETAILED) };
        unwell.iter().take(detailed).for_each(|group| group.explain(&mut page));
        if unwell.len() > detailed {
            let more = unwell.len() - detailed;
            page.toned(Tone::Faint, format!("... and {more} more groups; --limit 0 explains all"));
        }
        if !healthy.is_empty() {
            page.heading("Why the rest are healthy");
            page.table(Table::new(["count", "function", "evidence"], healthy, detailed, |group| {
                cells![group.count, group.function.as_ref(), group.evidence.join("; ")]
            }));
        }
        page
    }
}
