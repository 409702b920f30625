//! The second pass: the spans of each worst stall's victim and culprit, for a picture of it.

use serde::Serialize;

use crate::Nanos;
use crate::order::Order;
use crate::timeline::{Analysis, GoId, State, Text, Transition, World};

/// A span under this share of the picture's width could not be seen, and is left out.
const FINEST: u64 = 200;

/// Whose lane it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The goroutine that was held up.
    Victim,
    /// The one that held it up.
    Culprit,
}

/// A span, cut to the time around a stall.
#[derive(Clone, Debug, Serialize)]
pub struct LaneSpan {
    /// Its state.
    pub state: State,
    /// Why it blocked or stopped.
    pub reason: Option<Text>,
    /// When it opened.
    pub start_ns: Nanos,
    /// When it closed.
    pub end_ns: Nanos,
}

/// One goroutine during a stall, and for a quarter of its length on either side.
#[derive(Clone, Debug, Serialize)]
pub struct Lane {
    /// Its part in the stall.
    pub role: Role,
    /// Its id.
    pub goroutine: GoId,
    /// Its function.
    pub function: Option<Text>,
    /// Its spans, in order; at most 200.
    pub spans: Vec<LaneSpan>,
}

/// Fills lanes, each over its own stretch of time.
pub struct Filler<'a> {
    lanes: Vec<(Nanos, Nanos, &'a mut Lane)>,
    /// No lane wants a span this short.
    finest: Nanos,
    /// By this time every lane is full, even if the threads are a little out of order.
    until: Nanos,
    is_full: bool,
}

impl<'a> Filler<'a> {
    /// Takes lanes with the start and length of their stalls. `None` if there are none.
    pub fn new(lanes: impl Iterator<Item = (Nanos, Nanos, &'a mut Lane)>) -> Option<Self> {
        let widen = |(start, length, lane): (Nanos, Nanos, _)| {
            let margin = Nanos(length.0 / 4);
            (start - margin, start + length + margin, lane)
        };
        let lanes: Vec<_> = lanes.map(widen).collect();
        let finest = lanes.iter().map(|&(from, to, _)| Nanos((to - from).0 / FINEST)).min()?;
        let until = lanes.iter().map(|&(_, to, _)| to).max()? + Nanos::millis(50);
        Some(Self { lanes, finest, until, is_full: false })
    }
}

impl Analysis for Filler<'_> {
    fn order(&self) -> Order {
        Order::Causal
    }

    fn has_given_up(&self) -> bool {
        self.is_full
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, ref closed, .. } = *transition;
        if at - closed.start <= self.finest || !closed.state.is_live() {
            return;
        }
        self.is_full |= at > self.until;
        let id = world.goroutine(g).id;
        for (from, to, lane) in self.lanes.iter_mut().filter(|(.., lane)| lane.goroutine == id) {
            let (start_ns, end_ns) = (closed.start.max(*from), at.min(*to));
            if (end_ns - start_ns).0 > (*to - *from).0 / FINEST {
                lane.spans.push(LaneSpan {
                    state: closed.state,
                    reason: world.symbols.reason(closed.reason),
                    start_ns,
                    end_ns,
                });
            }
        }
    }
}
