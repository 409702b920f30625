//! Findings about goroutines that wait for one another: locks, channels, and slow steps of requests.

use std::collections::BTreeMap;

use super::{Evidence, Finding, Kind, Severity, counted, percent};
use crate::Nanos;
use crate::analysis::blame::culprits::{self, Culprit, Party};
use crate::analysis::blame::{Account, Class, Doing, Site};
use crate::timeline::Text;
use crate::view::Cell;

/// A stall that a person would notice in a latency graph, and one that needs no repeating to matter.
const NOTICEABLE: Nanos = Nanos::millis(10);
const LONG: Nanos = Nanos::millis(50);

type Entry = (Site, Account);

/// Some accounts, and what they come to.
struct Queue<'a> {
    entries: Vec<&'a Entry>,
    count: u64,
    total: Nanos,
    /// The longest wait's length and start.
    longest: (Nanos, Nanos),
    /// The site that lost most.
    site: Site,
}

impl<'a> Queue<'a> {
    fn of(entries: Vec<&'a Entry>) -> Option<Self> {
        let accounts = || entries.iter().map(|(_, account)| account);
        Some(Self {
            count: accounts().map(|account| account.count).sum(),
            total: accounts().map(|account| account.total).sum(),
            longest: accounts()
                .flat_map(|account| &account.worst.0)
                .map(|case| (case.length(), case.start))
                .max()?,
            site: entries.iter().max_by_key(|(_, account)| account.total)?.0,
            entries,
        })
    }
}

impl Evidence<'_> {
    pub(super) fn of_waits(&self) -> Vec<Finding> {
        let waits = self.stalls.accounts.iter().filter(|(site, _)| site.class >= Class::Lock);
        // One finding for each culprit, wherever its victims wait.
        let mut by_culprit = BTreeMap::<(Party, Option<Text>), Vec<_>>::new();
        for queue in self.by_line(waits) {
            if let Some(culprit) = self.main_culprit(&queue) {
                by_culprit
                    .entry((culprit.kind, culprit.function))
                    .or_default()
                    .extend(queue.entries);
            }
        }
        let queues = by_culprit.into_values().filter_map(Queue::of);
        let mut findings: Vec<_> = queues.filter_map(|queue| self.held_up(&queue)).collect();
        findings.extend(self.all_waiting());
        findings
    }

    fn by_line<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> impl Iterator<Item = Queue<'a>> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            lines
                .entry((self.world.symbols.site(entry.0.stack), entry.0.reason))
                .or_default()
                .push(entry);
        }
        lines.into_values().filter_map(Queue::of)
    }

    fn main_culprit(&self, queue: &Queue) -> Option<Culprit> {
        culprits::of_accounts(queue.entries.iter().map(|(_, account)| account), &self.world.symbols)
            .into_iter()
            .next()
    }

    /// As in `lock at main.get (cache.go:12)`.
    fn place(&self, site: &Site) -> String {
        let symbols = &self.world.symbols;
        format!("{} at {}", site.label(symbols), Cell::from(symbols.site(site.stack)))
    }

    fn held_up(&self, queue: &Queue) -> Option<Finding> {
        let (culprit, waiting, longest) =
            (self.main_culprit(queue)?, self.mean(queue.total), queue.longest.0);
        let act = &culprit.acts[0];
        let is_peer = queue.site.victim(&self.world.symbols) == culprit.function;
        // A holder that lacked a P or a core is a victim, and other findings name the cause.
        let is_starved = !act.doing.is_own();
        let is_spiky =
            queue.count >= 2 && (longest >= LONG || (longest >= NOTICEABLE && waiting >= 0.1));
        // A thread that the system put aside looks like one that runs, so running peers need more evidence.
        let is_plain =
            !is_starved && culprit.share >= 0.5 && !(is_peer && act.doing == Doing::Running);
        let (kind, is_found, is_warning, advice) = match queue.site.class {
            Class::Lock => {
                let is_warning = (is_spiky && is_plain) || (waiting >= 2.0 && !is_starved);
                let advice = match act.doing {
                    _ if is_starved => "the holder lacked a P: free some CPU, or shard the lock",
                    Doing::Running => "do less while the lock is held, or shard it",
                    _ => "do the slow work first, and take the lock only to publish its result",
                };
                (Kind::LockConvoy, is_warning || waiting >= 1.0, is_warning, advice)
            }
            Class::Turns => {
                let advice =
                    "give the slot back before the slow work, or give that work slots of its own";
                let is_warning = is_spiky && is_plain && !is_peer;
                (
                    Kind::ChannelStall,
                    is_warning || (waiting >= 1.0 && !is_starved),
                    is_warning,
                    advice,
                )
            }
            Class::Send => {
                let advice = "unless this back-pressure is intended, add receivers or move their slow work away";
                (Kind::ChannelStall, is_spiky && is_plain && waiting >= 0.1, false, advice)
            }
            _ => {
                let advice =
                    "this step is usually far quicker: find what slows it, or give it a deadline";
                (Kind::SlowWait, is_spiky && is_plain, !is_peer && waiting >= 0.5, advice)
            }
        };
        let (name, place) = (culprit.name(), self.place(&queue.site));
        let message = match queue.site.class {
            Class::Request if is_peer => format!("requests lose up to {longest} in {place}"),
            Class::Lock if is_peer => {
                format!("goroutines of {name} queue for one lock, for up to {longest}")
            }
            Class::Lock if !is_starved => {
                format!("{name} keeps others from a lock for up to {longest}")
            }
            Class::Lock => format!(
                "goroutines queue for up to {longest} behind a lock's holder, which {name} delays"
            ),
            _ if is_peer => format!("goroutines of {name} queue at a channel, for up to {longest}"),
            _ => format!("{name} holds others up for up to {longest}"),
        };
        let severity = Severity::of(is_warning, waiting >= 4.0 && longest >= Nanos::millis(100));
        let finding = Finding::new(kind, severity, message, advice, "why")
            .because(format!(
                "{} took {} in all: {place}",
                counted(queue.count, "long wait"),
                queue.total
            ))
            .because(format!(
                "{} of that leads back to {name}, {}",
                percent(culprit.share),
                act.doing.label()
            ));
        let finding = Finding {
            function: culprit.function.clone(),
            location: act.location.clone(),
            ..finding
        };
        is_found.then(|| finding.worst(queue.longest).costing(culprit.blamed_ns).inferred())
    }

    fn all_waiting(&self) -> Option<Finding> {
        let samples = &self.vitals.samples;
        let idle = 1.0 - samples.running / samples.procs;
        let waits = self.stalls.accounts.iter().chain(&self.stalls.routine);
        let ended = self.by_line(waits.filter(|(site, _)| site.class >= Class::Lock));
        let ended = ended.map(|queue| (queue.total, queue.site, false));
        let stuck = self.stalls.stuck.iter().map(|&(site, stuck)| (stuck.total, site, true));
        let (total, site, is_stuck) = ended.chain(stuck).max()?;
        let waiting = self.mean(total);
        if !self.is_long() || idle < 0.8 || waiting < 4.0 {
            return None;
        }
        let message = format!(
            "Ps were idle {} of the time, while on average {} goroutines waited: {}",
            percent(idle),
            Cell::from(waiting),
            self.place(&site)
        );
        let advice = "more CPU will not help: widen what they wait for, or shorten each turn";
        let severity = Severity::of(site.class != Class::Request && waiting >= 8.0, false);
        let finding = Finding::new(
            Kind::AllWaiting,
            severity,
            message,
            advice,
            if is_stuck { "leaks" } else { "why" },
        );
        let ending = if is_stuck { ", and had not ended when the trace did" } else { "" };
        Some(
            finding
                .because(format!("those waits took {total} in all{ending}"))
                .at(site.stack, self.world),
        )
    }
}
