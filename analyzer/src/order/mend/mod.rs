//! Orders events that cannot be held to Go's rules: those of a legacy trace, or of a broken generation.
//!
//! A killed program loses whole threads, so sequence numbers skip. Where they do, the goroutine or P
//! is reported lost from the last event that vouches for its state, and found again at its next.
//! Knowing that last event takes hindsight, so a [`Plan`] comes from a rehearsal that sends nothing.

mod act;
mod goroutines;
mod procs;
mod state;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::{io, mem};

pub use act::{Act, Cue, Lane, On, Seq};
pub use state::Plan;
use state::{Mark, Mender};

use super::Sender;
use crate::Nanos;
use crate::decode::Clock;

/// The most lanes that may wait at once, which keeps retrying them linear.
const MAX_EARLY: usize = 32;

/// Lanes to be merged, and how far to trust them.
pub struct Script<L> {
    pub lanes: Vec<L>,
    pub clock: Clock,
    pub start: Nanos,
    /// Whether some lanes may be missing or end early.
    pub is_lossy: bool,
    /// The time up to which the events have been sent already, if they have.
    pub resumes: Option<Nanos>,
}

impl<L: Lane> Script<L> {
    /// Finds what is lost, without sending anything.
    pub fn rehearse(self) -> io::Result<Plan> {
        self.run(&Plan::default(), None)
    }

    /// Sends the events. The plan returned counts those that contradicted `plan`.
    pub fn perform(self, plan: &Plan, out: &mut Sender) -> io::Result<Plan> {
        self.run(plan, Some(out))
    }

    fn run(mut self, plan: &Plan, out: Option<&mut Sender>) -> io::Result<Plan> {
        // In ticks, how long an event waits for its prerequisite: ties and the skew between cores
        // if that may never come, and about a millisecond if it must.
        let patience = if self.is_lossy { 32 } else { 1 << 16 };
        // What is lost must turn out the same as in the rehearsal.
        let is_whole = !self.is_lossy;
        let slack =
            out.as_ref().filter(|_| is_whole).map_or(Nanos::ZERO, |out| out.order().slack());
        let lead = self.clock.ticks_in(slack);
        let mut mender = Mender::new(&self, plan, out);
        let mut heads = BinaryHeap::new();
        let mut cues = Vec::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let cue = lane.next(|_| false)?;
            heads.extend(cue.map(|cue| Reverse((cue.ticks, index))));
            cues.push((cue.unwrap_or(Cue::IDLE), 0));
        }
        let mut early: Vec<Reverse<(u64, usize)>> = Vec::new();
        let mut next = heads.pop();
        while mender.is_wanted() {
            let index = match (next, early.first()) {
                (None, None) => break,
                (Some(head @ Reverse((ticks, index))), oldest)
                    if oldest.is_none_or(|oldest| {
                        ticks.saturating_sub(oldest.0.0) <= patience && early.len() < MAX_EARLY
                    }) =>
                {
                    if !mender.is_ready(&cues[index].0) {
                        early.push(head);
                        next = heads.pop();
                        continue;
                    }
                    index
                }
                _ => {
                    heads.extend(next);
                    early.remove(0).0.1
                }
            };
            if !early.is_empty() {
                heads.extend(early.drain(..));
            }
            let (cue, passed) = &mut cues[index];
            let mut mark = |cue: &Cue| {
                *passed += 1;
                Mark { lane: index as u32, len: cue.len, nth: *passed }
            };
            mender.turn(slack);
            mender.apply(cue, mark(cue));
            let until = heads.peek().map_or(u64::MAX, |other| other.0.0.saturating_add(lead));
            let following = self.lanes[index].next(
                #[inline(always)]
                |cue| {
                    let is_next = cue.ticks <= until && mender.is_ready(cue);
                    if is_next {
                        mender.apply(cue, mark(cue));
                    }
                    is_next
                },
            );
            next = match following? {
                None => heads.pop(),
                Some(following) => {
                    *cue = following;
                    let head = Reverse((cue.ticks, index));
                    Some(match heads.peek_mut() {
                        Some(mut other) if other.0.0 < cue.ticks => mem::replace(&mut *other, head),
                        _ => head,
                    })
                }
            };
        }
        Ok(mender.finish())
    }
}
