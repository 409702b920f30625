//! Sleeping, timeouts and tickers.
//!
//! Each P keeps its own timers; idle threads and sysmon fire those of a P that is stuck. A timer
//! never fires early, and may be put off by a 32nd of its length, 0.5 ms at most, to share a wake-up.

mod clock;
mod sleep;
mod store;
mod timeout;
mod timer;

pub(crate) use clock::{CoarseClock, NEVER, nanos};
pub use sleep::{Sleep, Ticker, sleep, sleep_until};
pub(crate) use store::{Pacer, TimerStore};
pub use timeout::{Elapsed, Timeout, timeout, timeout_at};
pub(crate) use timer::Timer;
