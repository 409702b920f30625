//! Joins the extension's records to the goroutines and Ps that they name.

use gmpscope_wire::extension::{MAX_ARGS, ObjectKind, PreemptCause, Proof, Queue, RecordKind};

use super::Sched;
use super::stitcher::{Place, Stitcher};
use crate::dense::Handle;
use crate::order::LocalG;

impl Stitcher {
    /// `None` if the record names something unknown, as one from a later release may.
    #[inline(always)]
    pub fn resolve(
        &mut self,
        place: Place,
        kind: RecordKind,
        local: bool,
        args: [u64; MAX_ARGS],
    ) -> Option<Sched> {
        let [a, b, c] = args;
        let is_live = |&g: &_| self.world.goroutine(g).span.state.is_live();
        let last = || self.world.thread(place.thread?).last.filter(is_live);
        let named = || {
            let g =
                if local { self.locals.g(LocalG::at(a as usize)).ok() } else { self.by_id.get(a) };
            g.filter(is_live)
        };
        Some(match kind {
            RecordKind::WaitsOn => {
                Sched::WaitsOn { g: last()?, kind: ObjectKind::from_code(a)?, object: b }
            }
            RecordKind::Preempted => {
                Sched::Preempted { g: last()?, cause: PreemptCause::from_code(a)? }
            }
            RecordKind::Placed => {
                let (g, queue) = (named()?, Queue::from_code(b)?);
                Sched::Placed {
                    g,
                    queue,
                    p: if queue == Queue::Global { None } else { self.proc(c) },
                }
            }
            RecordKind::Steal => {
                Sched::Steal { thief: self.proc(a)?, victim: self.proc(b)?, count: c }
            }
            RecordKind::Stolen => Sched::Stolen { g: named()? },
            RecordKind::StealFailed => Sched::StealFailed { thief: self.proc(a)?, attempts: b },
            RecordKind::QueueLengths => {
                Sched::QueueLengths { p: self.proc(a)?, local: b, global: c }
            }
            RecordKind::Spinning => Sched::Spinning(a != 0),
            RecordKind::Retaken => Sched::Retaken { g: named()?, p: self.proc(b)? },
            RecordKind::Straggler => Sched::Straggler { g: named()? },
            RecordKind::Stuck => Sched::Stuck { g: named()?, proof: Proof::from_code(b)? },
            _ => Sched::Other { kind, g: named().filter(|_| kind.names_goroutine()), args },
        })
    }
}
