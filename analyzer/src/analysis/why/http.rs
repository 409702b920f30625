//! Infers where `net/http` requests begin and end from the stacks of its server's goroutines.
//!
//! An HTTP/1 request runs from the last read before the handler to the write that finishes it. An HTTP/2
//! request is the life of its goroutine.

use crate::Nanos;
use crate::analysis::blame::is_in_handler;
use crate::dense::Dense;
use crate::timeline::{Cause, Slot, StackId, State, Symbols, Transition, World};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Reading,
    Finishing,
    StartingStream,
    Other,
}

fn phase_of(stack: StackId, symbols: &Symbols) -> Phase {
    let has = |name: &str| symbols.frames(Some(stack)).any(|frame| &*frame.function == name);
    if is_in_handler(Some(stack), symbols) {
        Phase::Other
    } else if has("net/http.(*response).finishRequest") {
        Phase::Finishing
    } else if has("net/http.(*connReader).Read") && has("net/http.(*conn).serve") {
        Phase::Reading
    } else if has("net/http.(*http2serverConn).scheduleHandler")
        || has("net/http.(*http2serverConn).handlerDone")
    {
        Phase::StartingStream
    } else {
        Phase::Other
    }
}

/// What a transition does to its goroutine's request.
#[derive(Clone, Copy)]
pub enum Edge {
    /// One begins now, in place of any that seemed to before.
    Begin,
    /// What seemed to begin was an idle connection's look for one.
    Cancel,
    /// The one that began at this time ends.
    End(Nanos),
}

#[derive(Default)]
pub struct Http {
    phases: Dense<StackId, Option<Phase>>,
    /// When each goroutine's request began, and whether it is an HTTP/2 stream.
    open: Dense<Slot, Option<(Nanos, bool)>>,
}

impl Http {
    #[inline(always)]
    pub fn follow(&mut self, transition: &Transition, world: &World) -> Option<Edge> {
        let Transition { g, at, cause, ref closed, ref opened, .. } = *transition;
        let stack = match cause {
            Cause::Unblock => closed.stack?,
            Cause::Block | Cause::SyscallBegin | Cause::Create => opened.stack?,
            Cause::Destroy | Cause::Gap | Cause::End => {
                let (start, is_stream) = self.open.take(g)?;
                return Some(if is_stream && opened.state == State::Dead {
                    Edge::End(start)
                } else {
                    Edge::Cancel
                });
            }
            _ => return None,
        };
        let phase =
            *self.phases.entry(stack).get_or_insert_with(|| phase_of(stack, &world.symbols));
        match (phase, cause) {
            (Phase::Reading, Cause::Block) => self.open.take(g).map(|_| Edge::Cancel),
            (Phase::Reading, Cause::Unblock) | (Phase::StartingStream, Cause::Create) => {
                *self.open.entry(g) = Some((at, cause == Cause::Create));
                Some(Edge::Begin)
            }
            // The read that follows a wake-up belongs to the request that the wake-up began.
            (Phase::Reading, Cause::SyscallBegin) if self.open.entry(g).is_none() => {
                self.open[g] = Some((at, false));
                Some(Edge::Begin)
            }
            (Phase::Finishing, Cause::Block | Cause::SyscallBegin) => {
                self.open.take(g).map(|(start, _)| Edge::End(start))
            }
            _ => None,
        }
    }
}
