//! Decides which inputs show the same process, and in what order. Ids mean nothing across processes.

use super::census::{Census, Kind, Member};
use super::wait::Wait;
use crate::Nanos;
use crate::timeline::naming::is_wrapper;

/// Each P takes ids 16 at a time and may use them much later, so ids rise only roughly.
const ID_SLACK: u64 = 1024;
/// Addresses this close are taken to lie in one process's heap or mappings.
const NEAR: u64 = 16 << 30;

/// The censuses of one input, oldest first: a file, or a recording.
#[derive(Debug)]
pub struct Bundle {
    /// They are one process's, unless they contradict one another, as after a restart.
    pub censuses: Vec<Census>,
    /// What to assume where the content does not tell.
    pub assume: Assume,
}

/// Whether an input shows the same process as the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assume {
    /// Yes, unless they contradict one another: for inputs named together.
    Same,
    /// Only if something shows it: for the files of a folder.
    Different,
    /// Never.
    Separate,
}

/// One process's censuses, oldest first.
pub(super) type Process = Vec<Census>;

struct Entry {
    bundle: usize,
    census: Census,
}

pub(super) fn sort_out(bundles: Vec<Bundle>) -> Vec<Process> {
    let mut all = Vec::new();
    for (bundle, Bundle { censuses, assume }) in bundles.into_iter().enumerate() {
        all.extend(censuses.into_iter().map(|census| (assume, Entry { bundle, census })));
    }
    // Profiles have no ids, so they can only be placed among what has.
    all.sort_by_key(|(_, entry)| (!entry.census.has_ids(), entry.census.kind == Kind::LeakProfile));
    let mut processes: Vec<Vec<Entry>> = Vec::new();
    for (assume, entry) in all {
        let alone = processes.len() == 1;
        let fits = |process: &Vec<Entry>| {
            let last = process.iter().rfind(|other| other.census.has_ids()).unwrap_or(&process[0]);
            let together = process.iter().any(|other| other.bundle == entry.bundle);
            let (a, b) = (&last.census, &entry.census);
            let presumed = match assume {
                _ if together => true,
                Assume::Same => true,
                Assume::Different if b.has_ids() => shown_to_be_one(a, b),
                Assume::Different => alone && (a.has_ids() || a.kind != b.kind),
                Assume::Separate => false,
            };
            presumed && !contradict(a, b)
        };
        match processes.iter().rposition(fits) {
            Some(index) => processes[index].push(entry),
            None => processes.push(vec![entry]),
        }
    }
    processes.into_iter().map(in_order).collect()
}

fn shown_to_be_one(a: &Census, b: &Census) -> bool {
    match (a.kind, b.kind) {
        // A copy of a dump stands for another process: no process gives the same dump twice.
        (Kind::Dump, Kind::Dump) => {
            let same_marks = || {
                (a.populations.iter().map(|p| p.proof)).eq(b.populations.iter().map(|p| p.proof))
            };
            share_addresses(a, b) == Some(true) && !(a.members == b.members && same_marks())
        }
        (Kind::Trace, Kind::Trace) => false,
        _ => true,
    }
}

fn share_addresses(a: &Census, b: &Census) -> Option<bool> {
    let near = |x: &u64| b.addresses.iter().any(|y| x.abs_diff(*y) < NEAR);
    (!a.addresses.is_empty() && !b.addresses.is_empty()).then(|| a.addresses.iter().any(near))
}

fn contradict(a: &Census, b: &Census) -> bool {
    if !a.has_ids() || !b.has_ids() {
        return false;
    }
    let (early, late) = if a.highest_id() <= b.highest_id() { (a, b) } else { (b, a) };
    let unmatched = |of: &Census, other: &Census| {
        let old = |member: &Member| member.id.saturating_add(ID_SLACK) < early.highest_id();
        of.paired(other).filter(|(member, twin)| twin.is_none() && old(member)).count()
    };
    share_addresses(a, b) == Some(false)
        || a.paired(b).any(|(x, y)| y.is_some_and(|y| differ(a, x, b, y)))
        // An old goroutine that is alive late was alive early too.
        || early.damage.is_none() && unmatched(late, early) >= 8 && unmatched(early, late) >= 8
}

/// Whether two goroutines with one id were not started alike.
fn differ(a: &Census, x: &Member, b: &Census, y: &Member) -> bool {
    let (here, there) = (&a.population_of(x).site, &b.population_of(y).site);
    // A trace looks through `WaitGroup.Go` to its caller, which a dump does not show.
    let created = here.created_at.as_ref().zip(there.created_at.as_ref());
    let created = created.filter(|_| a.kind == b.kind);
    let started = here.wait != Wait::Running && there.wait != Wait::Running;
    let functions = here.function.as_deref().zip(there.function.as_deref());
    x.parent.zip(y.parent).is_some_and(|(x, y)| x != y)
        || created.is_some_and(|(x, y)| x != y)
        || functions.is_some_and(|(x, y)| started && x != y && !is_wrapper(x) && !is_wrapper(y))
}

/// By recorded time if all have one. Otherwise by ids, unless files and arguments agree on an order.
fn in_order(mut entries: Vec<Entry>) -> Process {
    let apart = Nanos::millis(100).0 as i64;
    entries.sort_by_key(|entry| entry.bundle);
    let as_given = entries.windows(2).all(|pair| {
        let saved = pair[0].census.saved.zip(pair[1].census.saved);
        pair[0].bundle == pair[1].bundle || saved.is_some_and(|(a, b)| b.saturating_sub(a) >= apart)
    });
    let one_input = entries.iter().all(|entry| entry.bundle == entries[0].bundle);
    if !one_input && entries.iter().all(|entry| entry.census.taken.is_some()) {
        entries.sort_by_key(|entry| entry.census.taken);
    } else if !as_given {
        let mut clocks = foldhash::HashMap::<usize, u64>::default();
        for entry in &entries {
            let clock = clocks.entry(entry.bundle).or_default();
            let latest = if entry.census.has_ids() { entry.census.highest_id() } else { u64::MAX };
            *clock = latest.max(*clock);
        }
        entries.sort_by_key(|entry| clocks[&entry.bundle]);
    }
    entries.into_iter().map(|entry| entry.census).collect()
}
