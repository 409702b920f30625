//! Where slow work spent its time, and whose fault that was.

mod focused;
mod http;
mod lanes;
mod view;

pub use lanes::{Lane, LaneSpan, Role};
pub use view::{Spent, Stall, Unfinished, WhyView};

pub use super::blame::Doing;
pub use super::blame::culprits::{Act, Culprit, Party};
use super::blame::{Blame, Stalls, Worst};
use super::histogram::Histogram;
use super::select::TaskChoice;
use crate::order::Order;
use crate::timeline::{Analysis, GoId, Transition, World};
use crate::{Error, Nanos, Scope, Trace};
use focused::{Explained, Focused};
use http::{Edge, Http};

/// What to explain.
#[derive(Clone, Debug, Default)]
pub enum Focus {
    /// Every stall: each long wait that is not an idle goroutine's wait for work.
    #[default]
    Stalls,
    /// All the time of one goroutine.
    Goroutine(GoId),
    /// One task, or the slow ones of a name.
    Task(TaskChoice),
    /// The slow regions of a name.
    Region(String),
    /// The slow `net/http` requests, which are inferred.
    Requests,
}

/// What to explain, and in which part of the trace.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The window, and the goroutines that may be victims. Any goroutine may be a culprit.
    pub scope: Scope,
    /// What to explain.
    pub focus: Focus,
    /// Which tasks, regions, requests or spans are slow; by default, those of twice the median or more.
    pub slower_than: Option<Nanos>,
}

/// The lengths of the inferred requests.
#[derive(Default)]
struct Requests {
    http: Http,
    lengths: Histogram,
}

impl Analysis for Requests {
    fn order(&self) -> Order {
        Order::Causal
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        if let Some(Edge::End(start)) = self.http.follow(transition, world) {
            self.lengths.record((transition.at - start).0);
        }
    }
}

/// Finds the culprits in one pass, and the spans around the worst stalls in a second.
pub fn explain(trace: &Trace, options: &Options) -> Result<WhyView, Error> {
    let mut view = if let Focus::Stalls = options.focus {
        let mut folds = (Blame::of_stalls(), Requests::default());
        let world = trace.run(&options.scope, &mut folds)?;
        let Stalls { accounts, stuck, .. } = folds.0.finish();
        let mut worst = Worst::default();
        accounts
            .iter()
            .flat_map(|(_, account)| &account.worst.0)
            .for_each(|case| worst.offer(case.clone()));
        let slow = accounts.iter().map(|(_, account)| account.count).sum();
        let explained = Explained { accounts, worst, lengths: folds.1.lengths, slow };
        WhyView::new(&options.focus, explained, &stuck, world)
    } else {
        let mut focused = Focused::new(&options.focus, options.slower_than);
        let world = trace.run(&options.scope, &mut focused)?;
        WhyView::new(&options.focus, focused.finish(), &[], world)
    };
    let lanes = view.stalls.iter_mut().flat_map(|stall| {
        let (start, length) = (stall.start_ns, stall.duration_ns);
        stall.lanes.iter_mut().map(move |lane| (start, length, lane))
    });
    if let Some(mut filler) = lanes::Filler::new(lanes) {
        trace.run(&options.scope, &mut filler)?;
    }
    Ok(view)
}
