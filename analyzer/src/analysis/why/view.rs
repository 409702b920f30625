//! The explanation as plain data, and as a page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::focused::Explained;
use super::{Culprit, Focus, Lane, Party, Role};
use crate::analysis::blame::{Case, SHORTEST_STALL, Site, Stuck, culprits};
use crate::analysis::select::TaskChoice;
use crate::timeline::{Frame, GoId, Symbols, Text, World};
use crate::view::{Block, Cell, Distribution, Page, Table, Tone, View};
use crate::{Damage, Nanos, cells};

/// Time that victims spent in one way at one line.
#[derive(Clone, Debug, Serialize)]
pub struct Spent {
    /// The state, or what they waited for.
    pub on: Text,
    /// The victims' function.
    pub function: Option<Text>,
    /// Where they waited.
    pub location: Option<Frame>,
    /// How long, in all.
    pub time_ns: Nanos,
    /// Its share of the time explained.
    pub share: f64,
}

/// One of the worst stalls, tasks, regions or requests.
#[derive(Clone, Debug, Serialize)]
pub struct Stall {
    /// The victim.
    pub goroutine: GoId,
    /// Its function.
    pub function: Option<Text>,
    /// When it began.
    pub start_ns: Nanos,
    /// How long it took.
    pub duration_ns: Nanos,
    /// What most of it was spent on.
    pub on: Text,
    /// Where.
    pub location: Option<Frame>,
    /// Its main culprit.
    pub culprit: Culprit,
    /// The victim's spans and, if it is another goroutine, the culprit's.
    pub lanes: Vec<Lane>,
}

/// Stalls that had not ended when the trace did, so that their culprit is unknown.
#[derive(Clone, Debug, Serialize)]
pub struct Unfinished {
    /// What they wait for.
    pub on: Text,
    /// Where.
    pub location: Option<Frame>,
    /// How many goroutines.
    pub count: u64,
    /// The longest wait so far.
    pub longest_ns: Nanos,
}

/// The view of [`explain`](super::explain).
#[derive(Clone, Debug, Serialize)]
pub struct WhyView {
    /// What was explained, in words.
    pub subject: String,
    /// Always true: no trace records whose fault a wait was.
    pub inferred: bool,
    /// How many stalls, spans or slow instances were explained.
    pub count: u64,
    /// Their total time.
    pub explained_ns: Nanos,
    /// The lengths of all the tasks, regions or spans asked about; else of the inferred `net/http` requests.
    pub lengths: Option<Distribution>,
    /// The root causes, costliest first.
    pub culprits: Vec<Culprit>,
    /// Where the victims spent the time, most first.
    pub spent: Vec<Spent>,
    /// The longest cases; of those that waited together, only one.
    pub stalls: Vec<Stall>,
    /// Stalls still under way at the end, longest first.
    pub unfinished: Vec<Unfinished>,
    /// What was lost of the trace.
    #[serde(skip)]
    pub damage: Vec<Damage>,
    #[serde(skip)]
    lengths_of: String,
}

impl Stall {
    fn of(case: &Case, symbols: &Symbols) -> Option<Self> {
        let culprit = culprits::of_parts(&case.parts, symbols).into_iter().next()?;
        let function = case.site.victim(symbols);
        let lane = |role, goroutine, function: &Option<Text>| Lane {
            role,
            goroutine,
            function: function.clone(),
            spans: Vec::new(),
        };
        let mut lanes = vec![lane(Role::Victim, case.goroutine, &function)];
        let other = culprit.goroutine.filter(|&other| other != case.goroutine);
        lanes.extend(other.map(|other| lane(Role::Culprit, other, &culprit.function)));
        Some(Self {
            goroutine: case.goroutine,
            function,
            start_ns: case.start,
            duration_ns: case.length(),
            on: case.site.label(symbols),
            location: symbols.site(case.site.stack).cloned(),
            culprit,
            lanes,
        })
    }
}

impl WhyView {
    pub(super) fn new(
        focus: &Focus,
        explained: Explained,
        stuck: &[(Site, Stuck)],
        world: World,
    ) -> Self {
        let Explained { accounts, worst, lengths, slow } = explained;
        let symbols = &world.symbols;
        let explained_ns = accounts.iter().map(|(_, account)| account.total).sum();
        let mut lines = BTreeMap::<_, Nanos>::new();
        for (site, account) in &accounts {
            *lines
                .entry((site.label(symbols), site.victim(symbols), symbols.site(site.stack)))
                .or_default() += account.total;
        }
        let spent = lines.into_iter().map(|((on, function, location), time_ns)| Spent {
            on,
            function,
            location: location.cloned(),
            time_ns,
            share: time_ns.share_of(explained_ns).unwrap_or(0.0),
        });
        let mut spent: Vec<_> = spent.collect();
        spent.sort_by_key(|spent| Reverse(spent.time_ns));

        // A wait that the end cut short early is just one in flight.
        let stuck = stuck.iter().filter(|(_, stuck)| stuck.longest >= Nanos::millis(100));
        let unfinished = stuck.map(|(site, stuck)| Unfinished {
            on: site.label(symbols),
            location: symbols.site(site.stack).cloned(),
            count: stuck.count,
            longest_ns: stuck.longest,
        });
        let mut unfinished: Vec<_> = unfinished.collect();
        unfinished.sort_by_key(|stuck| Reverse(stuck.longest_ns));

        let [count, of] = cells![slow, lengths.count()];
        let requests = "net/http requests (inferred)".to_string();
        let slowest = |all: String| (format!("The slowest {count} of {of} {all}"), all);
        let (subject, lengths_of) = match focus {
            Focus::Stalls => (format!("{count} stalls of {SHORTEST_STALL} or more"), requests),
            Focus::Goroutine(id) => (format!("{count} spans of {id}"), "spans".into()),
            Focus::Task(TaskChoice::Id(id)) => (format!("Task {}", id.0), "task".into()),
            Focus::Task(TaskChoice::Name(name)) => slowest(format!("tasks named {name}")),
            Focus::Region(name) => slowest(format!("regions named {name}")),
            Focus::Requests => slowest(requests),
        };
        Self {
            subject,
            inferred: true,
            count: slow,
            explained_ns,
            lengths: (!lengths.is_empty()).then(|| (&lengths).into()),
            culprits: culprits::of_accounts(accounts.iter().map(|(_, account)| account), symbols),
            spent,
            stalls: worst.0.iter().filter_map(|case| Stall::of(case, symbols)).collect(),
            unfinished,
            damage: world.damage,
            lengths_of,
        }
    }

    fn write_explanation(&self, page: &mut Page, first: &Culprit, rows: usize) {
        let who = first
            .goroutine
            .filter(|_| first.kind == Party::Goroutine)
            .map(|id| format!(" ({id})"))
            .unwrap_or_default();
        page.text(format!("{} took {} in all.", self.subject, self.explained_ns));
        page.toned(
            Tone::Warning,
            format!(
                "{} of that leads back to {}{who}, {}",
                Cell::Share(first.share),
                first.name(),
                first.deed()
            ),
        );
        if !first.acts[0].stack.is_empty() {
            page.push(Block::Stack(first.acts[0].stack.iter().take(12).cloned().collect()));
        }
        page.heading("Culprits (inferred from wake chains, and from who held the Ps)");
        page.table(Table::new(
            ["function", "share", "time", "mostly", "at"],
            &self.culprits,
            rows,
            |culprit| {
                let act = &culprit.acts[0];
                cells![
                    culprit.function.as_ref(),
                    Cell::Share(culprit.share),
                    culprit.blamed_ns,
                    act.doing.label(),
                    Cell::or_empty(act.location.as_ref())
                ]
            },
        ));
        page.heading("Where the time went");
        page.table(Table::new(
            ["victim", "share", "time", "spent on", "at"],
            &self.spent,
            rows,
            |spent| {
                cells![
                    spent.function.as_ref(),
                    Cell::Share(spent.share),
                    spent.time_ns,
                    &spent.on,
                    Cell::or_empty(spent.location.as_ref())
                ]
            },
        ));
        page.heading("The worst");
        page.table(Table::new(
            ["start", "length", "victim", "spent on", "culprit", "share"],
            &self.stalls,
            rows,
            |stall| {
                let named = |id: Option<GoId>, function: &Option<Text>| {
                    format!(
                        "{}{}",
                        id.map(|id| format!("{id} ")).unwrap_or_default(),
                        Cell::from(function.as_ref())
                    )
                };
                let (victim, culprit) = (
                    named(Some(stall.goroutine), &stall.function),
                    named(stall.culprit.goroutine, &stall.culprit.function),
                );
                cells![
                    Cell::At(stall.start_ns),
                    stall.duration_ns,
                    victim,
                    &stall.on,
                    culprit,
                    Cell::Share(stall.culprit.share)
                ]
            },
        ));
    }
}

impl View for WhyView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        match self.culprits.first() {
            // One screen, unless more rows than the default are asked for.
            Some(first) => {
                self.write_explanation(&mut page, first, if rows > 20 { rows } else { rows.min(8) })
            }
            None => {
                _ = page.toned(
                    Tone::Good,
                    format!("{}: nothing to explain in what was read.", self.subject),
                )
            }
        }
        if !self.unfinished.is_empty() {
            page.heading("Still waiting at the end, for a culprit that the trace does not show (see gmpscope leaks)");
            page.table(Table::new(
                ["count", "longest", "waiting for", "at"],
                &self.unfinished,
                rows,
                |stuck| cells![stuck.count, stuck.longest_ns, &stuck.on, stuck.location.as_ref()],
            ));
        }
        if let Some(lengths) = self.lengths.filter(|lengths| lengths.count > 1) {
            page.heading("Lengths");
            page.table(Table::new(Distribution::columns(""), [lengths], 1, |lengths| {
                lengths.row(&*self.lengths_of)
            }));
        }
        page
    }
}
