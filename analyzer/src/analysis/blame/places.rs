//! What is known of each stack that goroutines wait at, which tells a stall from an idle wait.

use super::history::Link;
use crate::Nanos;
use crate::timeline::{StackId, Symbols};

/// Parts of the names of functions that wait for something another goroutine holds.
const LOCKS: &[&str] = &[
    "sync.(*Mutex).",
    "sync.(*RWMutex).",
    "semaphore.(*Weighted).Acquire",
    "database/sql.(*DB).conn",
];

/// The functions under which `net/http` calls a handler.
const HANDLERS: &[&str] =
    &["net/http.serverHandler.ServeHTTP", "net/http.(*http2serverConn).runHandler"];

/// Whether a stack is inside an HTTP handler.
pub fn is_in_handler(stack: Option<StackId>, symbols: &Symbols) -> bool {
    symbols.frames(stack).any(|frame| HANDLERS.contains(&&*frame.function))
}

/// The wait that last ended at a lock.
#[derive(Clone, Copy, Default)]
pub struct Served {
    pub start: Nanos,
    pub end: Nanos,
    pub explanation: Link,
}

#[derive(Clone, Default)]
pub struct Place {
    is_read: bool,
    pub is_lock: bool,
    pub is_in_handler: bool,
    /// How many waits here lasted long enough to be stalls.
    pub long_waits: u64,
    /// How many of those were ended by a goroutine that had queued here itself.
    pub turns_taken: u64,
    /// The shortest sleep here that no long run can have delayed.
    pub shortest_sleep: Option<Nanos>,
    pub last_served: Served,
}

impl Place {
    /// Reads the stack's frames, the first time.
    #[inline(always)]
    pub fn read(&mut self, stack: StackId, symbols: &Symbols) -> &mut Self {
        if !self.is_read {
            self.read_frames(stack, symbols);
        }
        self
    }

    #[cold]
    fn read_frames(&mut self, stack: StackId, symbols: &Symbols) {
        let mut innermost = symbols.frames(Some(stack)).take(6);
        self.is_lock |=
            innermost.any(|frame| LOCKS.iter().any(|lock| frame.function.contains(lock)));
        (self.is_in_handler, self.is_read) = (is_in_handler(Some(stack), symbols), true);
    }

    /// Whether those who wait here wake one another, as at a lock, and unlike idle workers.
    pub fn takes_turns(&self) -> bool {
        self.turns_taken >= 3 && self.turns_taken * 4 >= self.long_waits
    }
}
