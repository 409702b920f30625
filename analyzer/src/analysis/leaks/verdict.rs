//! The rules that turn facts about one group into a verdict. `docs/leaks.md` lists them in order.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::advice;
use super::census::{Population, Proof};
use super::history::{Arrivals, History};
use super::series::Series;
use super::wait::Wait;
use crate::Nanos;

/// Up to this many goroutines in a wait that is normal for them need no explanation.
const ORDINARY: u64 = 200;

/// A shorter trace is no evidence of life.
const SHORTEST_FLOW: Nanos = Nanos::millis(400);

/// How sure it is that a group leaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// There is evidence of life.
    Healthy,
    /// They wait long, with no evidence either way.
    Suspect,
    /// There is evidence of a leak, such as steady growth.
    Likely,
    /// They can never wake.
    Proven,
}

impl Verdict {
    /// Every verdict, the gravest first.
    pub const ALL: [Self; 4] = [Self::Proven, Self::Likely, Self::Suspect, Self::Healthy];

    /// Its name in text, in JSON and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Suspect => "suspect",
            Self::Likely => "likely",
            Self::Proven => "proven",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Verdict {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.into_iter().find(|verdict| verdict.name() == name);
        named.ok_or("expected proven, likely, suspect or healthy")
    }
}

/// Everything that one process's inputs say about one group.
pub(super) struct Case<'a> {
    pub population: &'a Population,
    pub history: Option<&'a History>,
    pub series: Option<Series>,
    pub older_than: Nanos,
}

type Ruling = Option<String>;

impl Case<'_> {
    /// The verdict and its evidence, the deciding fact first.
    pub fn judge(&self) -> (Verdict, Vec<String>) {
        let population = self.population;
        if population.is_main && population.site.wait == Wait::EmptySelect && !self.in_deadlock() {
            return (Verdict::Healthy, vec!["main is parked in `select {}` on purpose".into()]);
        }
        let leak = self.leak_evidence();
        if let Some(proof) = population.proof {
            let evidence = [self.proof_words(proof)].into_iter().chain(leak).collect();
            return (Verdict::Proven, evidence);
        }
        if !leak.is_empty() {
            return (Verdict::Likely, leak);
        }
        match self.life_evidence() {
            Some(life) => (Verdict::Healthy, vec![life]),
            None => self.by_length(),
        }
    }

    fn in_deadlock(&self) -> bool {
        self.population.proof == Some(Proof::Deadlock)
    }

    fn proof_words(&self, proof: Proof) -> String {
        match (proof, &self.population.site.wait) {
            (Proof::Endless, Wait::EmptySelect) => "a select without cases never returns".into(),
            (Proof::Endless, Wait::Forever) => {
                "they wait with nothing to wait for, as an empty select does".into()
            }
            (Proof::Endless, _) => "a nil channel never wakes".into(),
            (Proof::Marked, _) => "the runtime marked them as leaked: nothing can wake them".into(),
            (Proof::Deadlock, _) => "the runtime found all goroutines asleep: a deadlock".into(),
            (Proof::Stuck(how), _) => format!("the runtime proved them stuck: {how}"),
        }
    }

    /// Connections and library loops pile up for a while in healthy programs too.
    fn is_ambient(&self) -> bool {
        self.population.site.wait == Wait::Network || advice::usual_wait(self.population).is_some()
    }

    fn leak_evidence(&self) -> Vec<String> {
        // Without names, one group is a mix of everything.
        if self.population.site.function.is_none() {
            return Vec::new();
        }
        let in_trace = self.history;
        let rulings = [
            in_trace.and_then(|history| self.grows(history).or_else(|| self.piles_up(history))),
            in_trace.and_then(|history| self.stranded(history)),
            self.series.as_ref().and_then(|series| self.grows_between_dumps(series)),
            self.aged_apart(),
        ];
        rulings.into_iter().flatten().collect()
    }

    /// A first sleep is sure to end, and may be all that they were started for.
    fn is_napping(&self, history: &History) -> bool {
        self.population.site.wait == Wait::Sleep && history.woke == 0
    }

    fn grows(&self, history: &History) -> Ruling {
        let History { span, overdue, horizon, .. } = history;
        let spread = overdue.spread();
        let covers = |part: u64| spread.0 >= span.0 / part;
        let even = overdue.widest_gap.0 <= spread.0 / 5 * 3;
        let pause = *span - *horizon - overdue.last;
        let usual_gap = spread.0 / overdue.waves.max(1);
        let goes_on =
            overdue.waves >= 8 && covers(4) && pause.0 <= (usual_gap * 2).max(span.0 / 10);
        let least = match () {
            _ if self.is_ambient() => 12,
            _ if history.finished > 0 => 3,
            _ => 4,
        };
        let repeats = overdue.repeats();
        // Workers that are given work may be a pool that has filled; idle ones were never needed.
        let went_on = match history.is_at_work() {
            true => repeats >= 20 && spread.0 >= span.0 / 5 * 3,
            false => repeats >= least && covers(2) || repeats >= 20 && covers(5),
        };

        let growing = goes_on && overdue.waves >= least || went_on;
        (growing && even && !self.is_napping(history)).then(|| {
            let ticking = history.woke * 2 > overdue.count;
            format!(
                "{} of them were started between {} and {} and {}{}",
                overdue.count,
                overdue.first,
                overdue.last,
                if ticking { "keep waking, but have not ended" } else { "have not ended" },
                siblings(history),
            )
        })
    }

    /// Goroutines that stopped in the middle of their work, one after another.
    fn piles_up(&self, history: &History) -> Ruling {
        let Arrivals { count, occasions, .. } = history.overdue;
        let stuck = self.population.site.wait.is_mid_work() && history.woke == 0;
        (stuck && occasions >= 5 && !history.is_moving() && !self.is_ambient()).then(|| {
            format!(
                "{count} got stuck here on {occasions} separate occasions, and none went on{}",
                siblings(history)
            )
        })
    }

    fn stranded(&self, history: &History) -> Ruling {
        let stranded = &history.stranded;
        let wait = &self.population.site.wait;
        let sender = *wait == Wait::Send
            && stranded.count > 0
            && history.finished > 0
            && history.woke < history.count;
        // One goroutine that starts a pool and ends has not left it behind.
        let again = stranded.creators.min(stranded.waves)
            >= if history.finished > 0 { 3 } else { 5 }
            && !history.is_at_work()
            && !self.is_napping(history)
            && !matches!(wait, Wait::Syscall | Wait::External);
        ((sender || again) && !history.is_moving() && !self.is_ambient()).then(|| {
            format!(
                "{} outlived the goroutines that started them, and have had no work for over {}{}",
                stranded.count,
                history.horizon,
                if history.finished > 0 { "; their siblings finished" } else { "" },
            )
        })
    }

    fn grows_between_dumps(&self, series: &Series) -> Ruling {
        // Two counts can differ by chance, so they yield to a trace that shows life.
        let doubted = self.is_ambient()
            || self.history.and_then(|history| self.life_in_trace(history)).is_some()
            || matches!(self.population.site.wait, Wait::Running | Wait::Syscall);
        (series.keeps_growing() || series.grew_once() && !doubted).then(|| series.to_string())
    }

    /// Waits of many different ages did not begin together, and none of them has ended.
    fn aged_apart(&self) -> Ruling {
        let Population { site, distinct_ages, waited, .. } = self.population;
        let waited = (*waited)?;
        (site.wait.is_mid_work() && *distinct_ages >= 4 && waited >= self.older_than).then(|| {
            let minutes = waited.0 / Nanos::secs(60).0;
            format!(
                "they got stuck one after another: {distinct_ages} ages, up to {minutes} minutes"
            )
        })
    }

    fn life_evidence(&self) -> Ruling {
        let Population { site, count, is_main, .. } = self.population;
        if *is_main && !site.wait.is_lock() {
            return Some("the main goroutine lives as long as the program".into());
        }
        if let Some(usual) = advice::usual_wait(self.population).filter(|_| *count <= ORDINARY) {
            return Some(usual.into());
        }
        if let Some(series) = self.series.as_ref().filter(|series| series.turns_over()) {
            return Some(series.to_string());
        }
        if let Some(life) = self.history.and_then(|history| self.life_in_trace(history)) {
            return Some(life);
        }
        let ended = self.population.ended_before;
        if ended >= count.saturating_mul(4) {
            return Some(format!(
                "in flight: started after the trace, in which {ended} like them ended"
            ));
        }
        match site.wait {
            Wait::Running if *count <= ORDINARY => Some("running, or ready to run".into()),
            Wait::Sleep
                if *count <= ORDINARY
                    && self
                        .history
                        .is_none_or(|h| self.is_napping(h) || h.overdue.repeats() < 10) =>
            {
                Some("asleep on a timer, so sure to wake".into())
            }
            Wait::External => {
                Some("a foreign future may take any time, and they do not pile up".into())
            }
            _ => None,
        }
    }

    fn life_in_trace(&self, history: &History) -> Ruling {
        let History { span, finished, woke, longest_life, .. } = history;
        let count = history.count;
        // A burst that is caught half done looks just like a flow.
        if *span < SHORTEST_FLOW {
            return None;
        }
        if history.is_moving() && history.overdue.count * 4 <= *finished && history.inherited == 0 {
            return Some(format!(
                "in flight: {finished} like them ended, after up to {longest_life}"
            ));
        }
        let idle = *span - history.last_active;
        let in_rhythm = idle <= history.longest_wait + Nanos(history.longest_wait.0 / 4);
        let resting = !self.population.site.wait.is_mid_work() && idle.0 <= span.0 / 3;
        // Ticking is no sign of health in goroutines that were left behind again and again.
        let left_ticking = !history.is_at_work() && history.overdue.repeats() >= 10;
        if *woke * 4 >= count && (in_rhythm || resting) && !left_ticking {
            return Some(format!("{woke} of {count} woke during the trace, and lately"));
        }
        if history.is_moving() && history.overdue.repeats() < 3 {
            return Some(format!(
                "they are being worked off: {finished} like them ended in the trace"
            ));
        }
        let young = history.inherited == 0 && history.overdue.count == 0;
        (young && *finished >= count && *span - history.last_end <= history.horizon)
            .then(|| format!("in flight: just started, and {finished} like them have ended"))
    }

    /// With no evidence either way, only the length of the wait is left.
    fn by_length(&self) -> (Verdict, Vec<String>) {
        let Population { waited, distinct_ages, .. } = *self.population;
        let minute = Nanos::secs(60);
        let could_tell = match self.history {
            Some(history) => history.span >= self.older_than,
            None => self.older_than >= minute && self.series.as_ref().is_none_or(Series::has_ids),
        };
        let waited = waited.max(self.series.as_ref().and_then(Series::stayed_for));
        if could_tell && waited.is_some_and(|waited| waited < self.older_than) {
            let words = format!("none has waited as long as {}", self.older_than);
            return (Verdict::Healthy, vec![words]);
        }
        let length = match (waited.filter(|&waited| waited > Nanos::ZERO), self.history) {
            (Some(waited), _) if waited >= minute => {
                format!("waiting for {} minutes or more", waited.0 / minute.0)
            }
            (Some(waited), Some(history)) if waited >= history.span && history.inherited > 0 => {
                format!("waiting since before the trace, and through all {} of it", history.span)
            }
            (_, Some(history)) if history.woke > 0 && history.overdue.repeats() >= 10 => {
                format!(
                    "they wake, but {} were started one by one and have not ended",
                    history.overdue.count
                )
            }
            (Some(waited), Some(_)) => format!("still waiting after {waited} when the trace ends"),
            _ => "waiting, and nothing shows for how long or whether they wake".into(),
        };
        let ages = (distinct_ages > 1).then(|| format!("they have {distinct_ages} different ages"));
        let series = self.series.as_ref().map(Series::to_string);
        (Verdict::Suspect, [Some(length), ages, series].into_iter().flatten().collect())
    }
}

fn siblings(history: &History) -> String {
    match history.finished {
        0 => ", nor has any like them".into(),
        count => format!(", while {count} like them ended within {}", history.longest_life),
    }
}
