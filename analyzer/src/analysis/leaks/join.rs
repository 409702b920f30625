//! Brings everything that one process's inputs know to bear on the goroutines that it has last.

use foldhash::HashMap;

use super::census::{Census, Kind, Place, Population, Proof};
use super::series::{Points, Series};
use super::wait::Wait;
use crate::timeline::Frame;
use crate::timeline::naming::is_runtime;

/// A population of the latest census, with what the others add.
pub(super) struct Joined {
    pub population: Population,
    pub series: Option<Series>,
    /// Its lowest ids.
    pub ids: Vec<u64>,
}

const SAMPLE_IDS: usize = 10;

pub(super) fn join(process: &[Census]) -> Vec<Joined> {
    // The latest of the most telling kind, and a whole one if there is one.
    let rank = |census: &&Census| {
        let lists_all = census.kind != Kind::LeakProfile && census.too_short.is_none();
        (lists_all, census.has_ids(), census.damage.is_none())
    };
    let Some(latest) = process.iter().max_by_key(rank) else { return Vec::new() };
    let mut now = latest.clone();
    for other in process.iter().filter(|other| !std::ptr::eq(*other, latest)) {
        adopt_by_id(&mut now, other);
    }
    if let Some(trace) = process.iter().rfind(|census| census.kind == Kind::Trace)
        && !std::ptr::eq(trace, latest)
    {
        adopt_histories(&mut now, trace);
    }
    if let Some(profile) = process.iter().rfind(|census| census.kind == Kind::LeakProfile)
        && !std::ptr::eq(profile, latest)
    {
        adopt_leak_counts(&mut now, profile);
    }
    let mut ids = vec![Vec::new(); now.populations.len()];
    for member in &now.members {
        let ids = &mut ids[member.population as usize];
        ids.extend((ids.len() < SAMPLE_IDS).then_some(member.id));
    }
    let points = Points::of(process, latest);
    (now.populations.into_iter().zip(ids))
        .filter(|(population, _)| population.count > 0)
        .map(|(population, ids)| Joined {
            series: points.series(&population.site),
            population,
            ids,
        })
        .collect()
}

fn by_place(census: &Census) -> HashMap<Place<'_>, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::default();
    for (index, population) in census.populations.iter().enumerate() {
        places.entry(population.site.place()).or_default().push(index);
    }
    places
}

/// Takes over proofs, which hold for ever, and the creators and ages that a trace lacks.
fn adopt_by_id(now: &mut Census, other: &Census) {
    let pairs = now.paired(other).enumerate();
    let pairs: Vec<_> = pairs.filter_map(|(at, (_, twin))| Some((at, twin?.population))).collect();
    let mut split = HashMap::<(u32, u32), u32>::default();
    let mut proven = HashMap::<(u32, Proof), u32>::default();
    for (at, theirs) in pairs {
        let ours = now.members[at].population;
        let target = *split.entry((ours, theirs)).or_insert_with(|| {
            let (known, population) =
                (&other.populations[theirs as usize], &mut now.populations[ours as usize]);
            // Before Go 1.23, all that wait through a whole trace are one population without a stack.
            if population.stack.is_empty() && population.site.wait == Wait::Unknown {
                let (history, waited) =
                    (population.history.clone(), population.waited.max(known.waited));
                now.populations.push(Population { count: 0, history, waited, ..known.clone() });
                return now.populations.len() as u32 - 1;
            }
            learn(population, known);
            let Some(proof) = known.proof.filter(|_| population.proof.is_none()) else {
                return ours;
            };
            *proven
                .entry((ours, proof))
                .or_insert_with(|| split_off(now, ours as usize, proof) as u32)
        });
        now.populations[ours as usize].count -= 1;
        now.populations[target as usize].count += 1;
        now.members[at].population = target;
    }
}

fn learn(population: &mut Population, known: &Population) {
    let site = &mut population.site;

    // A dump names `WaitGroup.Go` or `gmpscope_rt::go` as the creator, where a trace has its caller.
    let telling =
        |creators: &[Frame]| (creators.first().map(|at| !is_runtime(&at.function)), creators.len());
    if telling(&known.creators) > telling(&population.creators) {
        site.created_at.clone_from(&known.site.created_at);
        population.creators.clone_from(&known.creators);
    }
    if site.place() == known.site.place() {
        if site.wait == Wait::Unknown {
            site.wait.clone_from(&known.site.wait);
        }
        if population.history.as_ref().is_some_and(|history| history.woke == 0) {
            population.waited = population.waited.max(known.waited);
        }
    }
}

/// Adds an empty population like the one at `index`, but proven.
fn split_off(now: &mut Census, index: usize, proof: Proof) -> usize {
    let proven = Population { count: 0, proof: Some(proof), ..now.populations[index].clone() };
    now.populations.push(proven);
    now.populations.len() - 1
}

/// Gives each population the history of the trace's population that most of its members were in.
fn adopt_histories(now: &mut Census, trace: &Census) {
    let mut shared = HashMap::<(u32, u32), u64>::default();
    let mut remaining = vec![0; trace.populations.len()];
    let mut all_new = vec![true; now.populations.len()];
    for (member, twin) in now.paired(trace) {
        if let Some(twin) = twin {
            *shared.entry((member.population, twin.population)).or_default() += 1;
            remaining[twin.population as usize] += 1;
            all_new[member.population as usize] = false;
        }
    }
    let places = by_place(trace);
    for (index, population) in now.populations.iter_mut().enumerate() {
        let overlap = |&&theirs: &&usize| shared.get(&(index as u32, theirs as u32)).copied();
        let best =
            places.get(&population.site.place()).and_then(|at| at.iter().max_by_key(overlap));
        let Some(&best) = best else {
            let ended =
                population.site.function.as_ref().and_then(|function| trace.ended.get(function));
            population.ended_before = ended.filter(|_| all_new[index]).copied().unwrap_or(0);
            continue;
        };
        let traced = &trace.populations[best];
        // If those that looked overdue have ended since, the trace was too short to judge them.
        let history = traced.history.as_ref();
        if let Some(history) =
            history.filter(|history| remaining[best] * 2 >= history.overdue.count)
        {
            population.history = Some(history.clone());
            population.waited = population.waited.max(traced.waited);
        }
    }
}

/// A leak profile has no ids: it proves so many of those that wait at each place.
fn adopt_leak_counts(now: &mut Census, profile: &Census) {
    let before = now.clone();
    let places = by_place(&before);
    let mut credit: Vec<_> = before.populations.iter().map(|population| population.count).collect();
    for leaked in &profile.populations {
        let mut left = leaked.count;
        let mut candidates = places.get(&leaked.site.place()).cloned().unwrap_or_default();
        candidates.sort_by_key(|&index| before.populations[index].proof.is_none());
        let mut last = None;
        for index in candidates {
            let taken = left.min(credit[index]);
            (left, credit[index]) = (left - taken, credit[index] - taken);
            last = Some(index);
            if before.populations[index].proof.is_none() && taken > 0 {
                let proven = split_off(now, index, Proof::Marked);
                now.populations[index].count -= taken;
                now.populations[proven].count = taken;
                last = Some(proven);
                if now.populations[index].count == 0 && taken == before.populations[index].count {
                    let members = now.members.iter_mut();
                    members
                        .filter(|m| m.population == index as u32)
                        .for_each(|m| m.population = proven as u32);
                }
            }
        }
        match last.filter(|&index| now.populations[index].proof.is_some()) {
            Some(index) => now.populations[index].count += left,
            None if left > 0 => now.populations.push(Population { count: left, ..leaked.clone() }),
            None => {}
        }
    }
}
