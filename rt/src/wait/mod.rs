//! Waiting in line: the one queue and the one future that serve channels, `select!`, locks and
//! contexts. Each of those only supplies an [`Operation`].

mod backoff;
pub(crate) mod bias;
mod cancel;
mod future;
#[cfg(all(test, loom))]
mod loom_models;
mod map;
mod queue;
#[cfg_attr(loom, path = "scheduler_model.rs")]
pub(crate) mod scheduler;
mod signal;
mod spin_lock;
mod thread;
mod wakes;
mod weak_list;

pub(crate) use backoff::Backoff;
pub(crate) use cancel::{give_up, is_last_poll, yield_to_canceller};
pub(crate) use future::{Attempt, Operation, Selectable, Wait, try_now};
pub(crate) use map::map;
pub use queue::Gate;
pub(crate) use queue::{End, Queue};
pub(crate) use signal::{Condition, Signal, Until};
pub(crate) use spin_lock::SpinLock;
pub(crate) use thread::block_thread;
pub(crate) use wakes::Wakes;
pub(crate) use weak_list::push_weak;
