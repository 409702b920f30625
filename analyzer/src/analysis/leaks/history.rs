//! What a trace shows of the goroutines that are left at one site, boiled down to what verdicts need.

use crate::Nanos;
use crate::analysis::histogram::Histogram;
use crate::timeline::GoId;

/// Creations closer than this are one wave.
const WAVE: Nanos = Nanos::micros(500);

/// One goroutine that is alive when the trace ends. Times count from the start of what was watched.
#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    /// `None` if it was there before.
    pub born: Option<Nanos>,
    /// Its creator's id, and how many waits the creator had finished by then. A loop that starts a
    /// pool is one occasion; each request is another.
    pub occasion: Option<(GoId, u32)>,
    pub creator_ended: bool,
    /// Since when it has waited; the end of the trace if it is not waiting.
    pub since: Nanos,
    pub wakes: u32,
    /// When another goroutine or the network last woke it. Timers do not count.
    pub last_served: Option<Nanos>,
    /// Its longest wait that ended.
    pub longest_wait: Nanos,
}

/// The goroutines of the same function that ended.
#[derive(Clone, Debug, Default)]
pub struct Finished {
    /// For those that were there before the trace, the part that it shows.
    pub lifetimes: Histogram,
    pub last_end: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// How long was watched.
    pub span: Nanos,
    /// How many survivors there are, and how many of them were there before.
    pub count: u64,
    pub inherited: u64,
    pub finished: u64,
    pub longest_life: Nanos,
    pub last_end: Nanos,
    /// An age that finished siblings do not explain. Younger survivors may just be in flight.
    pub horizon: Nanos,
    /// The survivors that were born in the trace and are past that age.
    pub overdue: Arrivals,
    /// Those of them that outlived their creators, and have waited that long too or only tick.
    pub stranded: Arrivals,
    /// How many were given work well after their start, as a pool's workers are.
    pub working: u64,
    /// How many woke well after their start, whatever woke them.
    pub woke: u64,
    /// The start of the latest wait, and the longest wait that ended.
    pub last_active: Nanos,
    pub longest_wait: Nanos,
    /// The age of the oldest.
    pub oldest: Nanos,
    /// How many a second became overdue, in the later half, so that start-up does not count.
    pub growth: Option<f64>,
}

/// How some births are spread in time.
#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    pub count: u64,
    /// By how many creators, and on how many occasions.
    pub creators: u64,
    pub occasions: u64,
    /// At how many separate times.
    pub waves: u64,
    pub first: Nanos,
    pub last: Nanos,
    pub widest_gap: Nanos,
}

impl History {
    pub fn new(survivors: &mut [Survivor], finished: &Finished, span: Nanos) -> Self {
        survivors.sort_unstable_by_key(|survivor| survivor.born);
        let inherited = survivors.partition_point(|survivor| survivor.born.is_none());
        let born = &survivors[inherited..];
        let older_than = |age| born.partition_point(|s| span - s.born.unwrap_or_default() >= age);

        let grace = Nanos(span.0 / 10).clamp(Nanos::millis(20), Nanos::secs(1));
        let mut horizon = grace;
        // An age is explained while siblings that lived half as long are not rare beside it.
        while older_than(horizon) > 0
            && finished.lifetimes.count_from(horizon.0 / 2) * 4 > older_than(horizon) as u64
        {
            horizon += Nanos(horizon.0 / 2);
        }
        // So is every age, once the first cohort has ended at about the oldest survivor's.
        let oldest = born.first().and_then(|first| first.born).map(|born| span - born);
        if let Some(oldest) = oldest.filter(|age| finished.lifetimes.count_from(age.0 / 5 * 4) >= 3)
        {
            horizon = horizon.max(oldest + Nanos(1));
        }
        let overdue = &born[..older_than(horizon)];
        let half = Nanos((span - horizon).0 / 2);
        let recent = overdue.len() - older_than(horizon + half);

        let late = |s: &Survivor, time: Nanos| s.born.is_none_or(|born| time > born + grace);
        let is_served = |s: &Survivor| s.last_served.is_some_and(|time| late(s, time));
        let ticks = |s: &Survivor| s.wakes >= 3 && late(s, s.since) && !is_served(s);
        let is_stranded =
            |s: &&Survivor| s.creator_ended && (span - s.since >= horizon || ticks(s));
        let count = |test: &dyn Fn(&Survivor) -> bool| survivors.iter().filter(|s| test(s)).count();
        let latest = |time: fn(&Survivor) -> Nanos| survivors.iter().map(time).max();
        Self {
            span,
            count: survivors.len() as u64,
            inherited: inherited as u64,
            finished: finished.lifetimes.count(),
            longest_life: Nanos(finished.lifetimes.max().unwrap_or(0)),
            last_end: finished.last_end,
            horizon,
            overdue: Arrivals::of(overdue.iter()),
            stranded: Arrivals::of(overdue.iter().filter(is_stranded)),
            working: count(&is_served) as u64,
            woke: count(&|s| s.wakes > 0 && late(s, s.since)) as u64,
            last_active: latest(|s| if s.wakes > 0 { s.since } else { Nanos::ZERO })
                .unwrap_or_default(),
            longest_wait: latest(|s| s.longest_wait).unwrap_or_default(),
            oldest: span - survivors.first().and_then(|s| s.born).unwrap_or_default(),
            // One or two arrivals in all are no rate.
            growth: (half > Nanos::ZERO && (recent == 0 || overdue.len() > 2))
                .then(|| recent as f64 / half.as_secs()),
        }
    }

    /// Whether a fair part of the survivors are given work.
    pub fn is_at_work(&self) -> bool {
        self.working * 4 >= self.count
    }

    /// Whether siblings nearly as old as the oldest survivor ended, and lately.
    pub fn is_moving(&self) -> bool {
        self.finished > 0
            && self.longest_life.0 >= self.oldest.0 / 2
            && (self.span - self.last_end).0 <= self.span.0 / 4
    }
}

impl Arrivals {
    fn of<'a>(by_birth: impl Iterator<Item = &'a Survivor>) -> Self {
        let mut arrivals = Self::default();
        let (mut occasions, mut wave) = (Vec::new(), Nanos::ZERO);
        for survivor in by_birth {
            let born = survivor.born.unwrap_or_default();
            if arrivals.count == 0 {
                (arrivals.first, arrivals.last, arrivals.waves, wave) = (born, born, 1, born);
            }
            let gap = born - arrivals.last;
            if born - wave >= WAVE {
                (wave, arrivals.waves) = (born, arrivals.waves + 1);
            }
            arrivals.widest_gap = arrivals.widest_gap.max(gap);
            arrivals.last = born;
            arrivals.count += 1;
            match survivor.occasion {
                Some(occasion) if occasions.last() == Some(&occasion) => {}
                Some(occasion) => occasions.push(occasion),
                // A timer's function has no creator, and each firing is an occasion.
                None => arrivals.occasions += 1,
            }
        }
        occasions.sort_unstable();
        occasions.dedup();
        arrivals.creators = occasions.chunk_by(|a, b| a.0 == b.0).count() as u64;
        arrivals.occasions += occasions.len() as u64;
        arrivals
    }

    /// From the first to the last.
    pub fn spread(&self) -> Nanos {
        self.last - self.first
    }

    /// How often the same thing happened again: on another occasion and at another time.
    pub fn repeats(&self) -> u64 {
        self.occasions.min(self.waves)
    }
}
