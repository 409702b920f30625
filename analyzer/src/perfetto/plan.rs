//! Decides what fits in the UI, and words what does not.

use super::happening::Class;
use super::survey::{Candidate, Measures};
use crate::Nanos;
use crate::analysis::histogram::Histogram;
use crate::dense::{Dense, IdMap, handle};
use crate::timeline::{GoId, Name, World};
use crate::view::Cell;

/// How much an export may hold. The default is what Perfetto's UI loads well within a minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Changes of state, slices and marks.
    pub events: u64,
    /// Goroutines with tracks of their own.
    pub tracks: u64,
}

impl Limits {
    /// Everything, however large: for Perfetto's native trace processor.
    pub const NONE: Self = Self { events: u64::MAX, tracks: u64::MAX };

    // How a trace that does not fit shares out the limits.
    fn chosen_tracks(self) -> usize {
        (self.tracks / 10) as usize
    }

    fn events_of_chosen_tracks(self) -> u64 {
        self.events / 3
    }

    fn other_runs(self) -> u64 {
        self.events / 6
    }

    fn happenings_of_a_class(self) -> u64 {
        (self.events / 60).max(1)
    }

    fn marks_of_a_whole_trace(self) -> u64 {
        (self.events / 10).max(1)
    }

    /// Each pool becomes a run for each function in it.
    fn pools(self) -> u64 {
        (self.events / 40).max(1)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { events: 1_500_000, tracks: 20_000 }
    }
}

/// Lets through the longest happenings of a class and, where many are as long, an even sample.
#[derive(Clone, Copy)]
pub struct Sieve {
    shortest: Nanos,
    one_in: u64,
    skips: u64,
}

impl Sieve {
    const OPEN: Self = Self { shortest: Nanos::ZERO, one_in: 1, skips: 0 };

    fn new(durations: &Histogram, most: u64) -> Self {
        let count = durations.count();
        if count <= most {
            return Self::OPEN;
        }
        let shortest = durations.quantile(1.0 - most as f64 / count as f64).unwrap_or(0);
        Self {
            shortest: Nanos(shortest),
            one_in: (durations.count_from(shortest) / most).max(1),
            skips: 0,
        }
    }

    #[inline]
    pub fn passes(&mut self, duration: Nanos) -> bool {
        if duration < self.shortest {
            return false;
        }
        let passes = self.skips == 0;
        self.skips = if passes { self.one_in - 1 } else { self.skips - 1 };
        passes
    }

    fn describe(self, plural: &str) -> Option<String> {
        let one_in = Cell::from(self.one_in);
        match (self.shortest, self.one_in) {
            (Nanos::ZERO, 1) => None,
            (Nanos::ZERO, _) => Some(format!("all but 1 in {one_in} {plural}")),
            (shortest, 1) => Some(format!("{plural} under {shortest}")),
            (shortest, _) => {
                Some(format!("{plural} under {shortest} and all but 1 in {one_in} others"))
            }
        }
    }
}

handle! {
    /// A goroutine that gets a track.
    DrawnId
}

/// Such a goroutine, as it is known at the end of the first pass.
pub struct Drawn {
    pub id: GoId,
    pub function: Option<Name>,
    pub is_system: bool,
}

/// What the second pass draws.
pub struct Plan {
    pub goroutines: u64,
    pub drawn: Dense<DrawnId, Drawn>,
    /// Goroutines that have the same id one after another share a track.
    pub drawn_by_id: IdMap<DrawnId>,
    /// One more than the highest P's number.
    pub procs: u64,
    /// Runs of goroutines without a track are added up over this long, if they are shorter.
    pub grain: Nanos,
    pub sieves: [Sieve; Class::PLURALS.len()],
    /// The most steals, and the most preemptions.
    pub most_marks: Option<u64>,
    /// Sentences on what is left out of the goroutines and Ps.
    left_out: Vec<String>,
    advice: String,
}

impl Plan {
    /// `leaders` has, for each function, its goroutines that matter most, in order.
    pub fn new(
        measures: Measures,
        leaders: Vec<Vec<Candidate>>,
        limits: Limits,
        world: &World,
    ) -> Self {
        let highest_p = world.procs().map(|(_, p)| p.id.saturating_add(1)).max().unwrap_or(0);
        let happenings: u64 = measures.durations.iter().map(Histogram::count).sum();
        let is_selection = measures.selected < measures.goroutines;
        let events =
            measures.selected_events + happenings + if is_selection { measures.runs } else { 0 };
        let tracks = measures.selected + measures.most_tasks;
        let excess =
            (events as f64 / limits.events as f64).max(tracks as f64 / limits.tracks as f64);
        let mut plan = Self {
            goroutines: measures.goroutines,
            drawn: Dense::default(),
            drawn_by_id: IdMap::default(),
            procs: highest_p.max(1),
            grain: Nanos::ZERO,
            sieves: [Sieve::OPEN; _],
            most_marks: (limits != Limits::NONE).then(|| limits.marks_of_a_whole_trace()),
            left_out: Vec::new(),
            advice: advice(measures.worst_delay_at, excess, world),
        };
        if events <= limits.events && tracks <= limits.tracks {
            plan.draw(measures.everyone);
            return plan;
        }

        let all_fit = measures.selected <= limits.tracks
            && measures.selected_events <= limits.events_of_chosen_tracks();
        plan.draw(if all_fit { measures.everyone } else { choose(&leaders, limits) });
        if !all_fit {
            let [drawn, all] = [plan.drawn.len() as u64, measures.selected].map(Cell::from);
            plan.left_out.push(format!(
                "Too large for Perfetto's UI: {drawn} of {all} goroutines have tracks, the busiest and most \
                 delayed of each function. The rest are on the Ps as \"other goroutines\"."
            ));
        }
        if measures.runs > limits.other_runs() && (is_selection || !all_fit) {
            let procs = world.procs().count() as u64;
            plan.grain = Nanos(world.duration().0.saturating_mul(procs) / limits.pools());
            plan.left_out.push(format!(
                "Runs of \"other goroutines\" under {} are added up by function, so the load of each P is kept.",
                plan.grain
            ));
        }
        plan.sieves = measures
            .durations
            .each_ref()
            .map(|all| Sieve::new(all, limits.happenings_of_a_class()));
        plan.most_marks = Some(limits.happenings_of_a_class());
        plan
    }

    fn draw(&mut self, goroutines: Vec<Candidate>) {
        for Candidate { id, function, is_system, .. } in goroutines {
            if self.drawn_by_id.get(id.get()).is_none() {
                self.drawn_by_id
                    .insert(id.get(), self.drawn.push(Drawn { id, function, is_system }));
            }
        }
    }

    /// What is left out, these marks included, and then how to get it.
    pub fn left_out(&self, marks: Vec<String>) -> Vec<String> {
        let sieved = self.sieves.iter().zip(Class::PLURALS);
        let thinned: Vec<_> =
            sieved.filter_map(|(sieve, plural)| sieve.describe(plural)).chain(marks).collect();
        let mut lines = self.left_out.clone();
        if !thinned.is_empty() {
            lines.push(format!(
                "Left out, except on goroutines' own tracks: {}.",
                thinned.join("; ")
            ));
        }
        if !lines.is_empty() {
            lines.push(self.advice.clone());
        }
        lines
    }
}

/// Takes the first goroutine of each function, then the second of each, and so on, while they fit.
fn choose(leaders: &[Vec<Candidate>], limits: Limits) -> Vec<Candidate> {
    let mut ranked: Vec<_> =
        leaders.iter().flat_map(|leaders| leaders.iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, candidate)| (*rank, candidate.is_system, candidate.events));
    let mut room = limits.events_of_chosen_tracks();
    let fits = |candidate: &Candidate| {
        room.checked_sub(candidate.events).map(|left| room = left).is_some()
    };
    ranked
        .into_iter()
        .map(|(_, &candidate)| candidate)
        .filter(fits)
        .take(limits.chosen_tracks())
        .collect()
}

/// How to see what was left out, given how many times too large the trace is.
fn advice(worst_delay_at: Nanos, excess: f64, world: &World) -> String {
    // Half of what would fit on average, since the worst moment is likely a busy one.
    let length =
        Nanos((world.duration().0 as f64 / excess.max(1.0) / 2.0) as u64).max(Nanos::micros(2));
    let from = (worst_delay_at - Nanos(length.0 / 4)).min(world.now - length).max(world.start);
    format!(
        "For more, narrow it with --match, --task or a window, such as --from {} --to {} around the longest \
         wait for a P. --full writes everything, for Perfetto's trace_processor.",
        Cell::At(from),
        Cell::At(from + length)
    )
}
