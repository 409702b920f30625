//! How one group changes from each of a process's dumps to the next.

use std::fmt;

use foldhash::HashMap;

use super::census::{Census, Kind, Place, Proof, Site};
use crate::Nanos;

/// The least gain that counts as growth.
const GAIN: u64 = 5;

#[derive(Clone, Debug)]
pub struct Series {
    /// The group's size in each dump, oldest first. There are at least two.
    pub counts: Vec<u64>,
    /// `None` for profiles, which have no ids.
    pub ids: Option<Turnover>,
    /// From the first dump to the last.
    pub span: Option<Nanos>,
    /// Whether that is only the time between the writing of their files.
    pub span_inferred: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Turnover {
    /// How many members of the first dump, and of the last but one, are gone from the last.
    pub gone_since_first: u64,
    pub gone_since_previous: u64,
    /// The share of the ids given out meanwhile that lies between the oldest newcomer and the
    /// youngest, and whether other goroutines were started in between. Ids serve as a clock: a
    /// leak's are strewn all over, and a pool's are consecutive.
    pub coverage: f64,
    pub strewn: bool,
}

impl Series {
    fn first(&self) -> u64 {
        self.counts[0]
    }

    fn previous(&self) -> u64 {
        self.counts[self.counts.len() - 2]
    }

    fn last(&self) -> u64 {
        self.counts[self.counts.len() - 1]
    }

    fn gain(&self) -> u64 {
        self.last().saturating_sub(self.first())
    }

    pub fn has_ids(&self) -> bool {
        self.ids.is_some()
    }

    /// Three or more dumps: it never shrinks, and grows in both halves of the series.
    pub fn keeps_growing(&self) -> bool {
        let (counts, middle) = (&self.counts, self.counts[self.counts.len() / 2]);
        let noise = self.gain() / 10;
        let stays = self.ids.is_none_or(|ids| ids.gone_since_previous * 2 <= self.previous());
        counts.len() >= 3
            && self.gain() >= if self.has_ids() { 3 } else { GAIN }
            && counts.windows(2).all(|pair| pair[1] + noise >= pair[0])
            && self.first() + noise < middle
            && middle + noise < self.last()
            && stays
    }

    /// Two dumps: it grew, and next to none of the earlier members left.
    pub fn grew_once(&self) -> bool {
        let Some(ids) = self.ids.filter(|_| self.counts.len() == 2) else { return false };
        match self.first() {
            0 => self.gain() >= 2 * GAIN && ids.strewn && ids.coverage >= 0.5,
            first => self.gain() >= GAIN && ids.gone_since_first * 5 <= first,
        }
    }

    /// Next to all of the earlier members have ended.
    pub fn turns_over(&self) -> bool {
        let stayed = |ids: Turnover| self.previous() - ids.gone_since_previous;
        self.previous() > 0 && self.ids.is_some_and(|ids| stayed(ids) * 10 <= self.previous())
    }

    pub fn growth(&self) -> Option<f64> {
        let span = self.span.filter(|&span| span > Nanos::ZERO)?;
        Some((self.last() as f64 - self.first() as f64) / span.as_secs())
    }

    /// How long some member has been at this site, as far as the dumps show.
    pub fn stayed_for(&self) -> Option<Nanos> {
        self.span.filter(|_| self.ids.is_some_and(|ids| ids.gone_since_first < self.first()))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts: Vec<_> = self.counts.iter().map(u64::to_string).collect();
        if counts.len() > 8 {
            counts.splice(4..counts.len() - 3, ["…".into()]);
        }
        write!(f, "their number went {}", counts.join(", "))?;
        match self.ids {
            Some(_) if self.previous() == 0 => Ok(()),
            Some(Turnover { gone_since_previous: 0, .. }) => f.write_str(", and none ended"),
            Some(ids) => write!(f, ", and {} ended before the last count", ids.gone_since_previous),
            None => Ok(()),
        }
    }
}

/// The censuses that make a series, with each one's tally for every place.
pub struct Points<'a> {
    tallies: Vec<HashMap<Place<'a>, Tally>>,
    span: Option<Nanos>,
    span_inferred: bool,
    /// The ids given out between the first and the last, if they have ids.
    ids: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    /// How many are not in the last census.
    gone: u64,
    /// In the last census, the lowest and highest id that the first does not reach.
    newcomers: Option<(u64, u64)>,
}

impl<'a> Points<'a> {
    pub fn of(process: &'a [Census], latest: &'a Census) -> Self {
        let whole = |census: &&Census| census.damage.is_none() && census.too_short.is_none();
        let mut points: Vec<_> = process.iter().filter(whole).collect();
        points.truncate(
            points.iter().position(|point| std::ptr::eq(*point, latest)).map_or(0, |at| at + 1),
        );
        // A trace mostly ends just as a dump is taken, so it stands in only for a missing one.
        let alike = |point: &&Census| point.kind == latest.kind || point.kind == Kind::Dump;
        let lacking = points.iter().filter(|point| alike(point)).count() < 2;
        points.retain(|point| alike(point) || lacking && point.kind == Kind::Trace);
        merge_moments(&mut points);
        let [first, .., _] = points[..] else {
            return Self { tallies: Vec::new(), span: None, span_inferred: false, ids: None };
        };
        let between = |time: fn(&Census) -> Option<i64>| {
            u64::try_from(time(latest)?.checked_sub(time(first)?)?).ok().map(Nanos)
        };
        let span = between(|census| census.taken)
            .or(between(|census| census.saved).filter(|&span| span >= Nanos::secs(1)));
        Self {
            tallies: points.iter().map(|point| tally(point, first, latest)).collect(),
            span,
            span_inferred: between(|census| census.taken).is_none(),
            ids: latest.has_ids().then(|| latest.highest_id().saturating_sub(first.highest_id())),
        }
    }

    pub fn series(&self, site: &Site) -> Option<Series> {
        let tallies: Vec<_> = (self.tallies.iter())
            .map(|tallies| tallies.get(&site.place()).copied().unwrap_or_default())
            .collect();
        let (first, &[.., previous, last]) = (tallies.first()?, &tallies[..]) else { return None };
        let reach = last.newcomers.map_or(0, |(lowest, highest)| highest - lowest);
        let ids = self.ids.map(|given_out| Turnover {
            gone_since_first: first.gone,
            gone_since_previous: previous.gone,
            coverage: reach as f64 / given_out.max(1) as f64,
            strewn: reach >= 2 * last.count + 32,
        });
        Some(Series {
            counts: tallies.iter().map(|tally| tally.count).collect(),
            ids,
            span: self.span,
            span_inferred: self.span_inferred,
        })
    }
}

/// Drops each census that the next repeats, as a leak profile does the dump just before it. The
/// pair would look like a plateau.
fn merge_moments(points: &mut Vec<&Census>) {
    let times = |time: fn(&Census) -> Option<i64>| {
        let times: Vec<_> =
            points.iter().map(|point| time(point).map(i128::from)).collect::<Option<_>>()?;
        let span = times.last()? - times.first()?;
        (times.is_sorted() && span >= Nanos::millis(500).0.into()).then_some((times, span))
    };
    let known = times(|census| census.taken).or_else(|| times(|census| census.saved));
    let repeats = |at: usize| match &known {
        Some((times, span)) => (times[at + 1] - times[at]) * 4 * (times.len() as i128) < *span,
        None => is_marked(points[at + 1]) && !is_marked(points[at]),
    };
    let is_kept = |&at: &usize| at == 0 || at + 1 == points.len() || !repeats(at);
    *points = (0..points.len()).filter(is_kept).map(|at| points[at]).collect();
}

fn is_marked(census: &Census) -> bool {
    census.populations.iter().any(|population| population.proof == Some(Proof::Marked))
}

fn tally<'a>(point: &'a Census, first: &Census, last: &Census) -> HashMap<Place<'a>, Tally> {
    let mut each = vec![Tally::default(); point.populations.len()];
    for (member, twin) in point.paired(last) {
        let tally = &mut each[member.population as usize];
        tally.gone += u64::from(twin.is_none());
        if member.id > first.highest_id() {
            tally.newcomers.get_or_insert((member.id, member.id)).1 = member.id;
        }
    }
    let mut places = HashMap::<_, Tally>::default();
    for (population, tally) in point.populations.iter().zip(each) {
        let sum = places.entry(population.site.place()).or_default();
        sum.count += population.count;
        sum.gone += tally.gone;
        sum.newcomers = [sum.newcomers, tally.newcomers]
            .into_iter()
            .flatten()
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
    places
}
