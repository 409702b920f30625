//! Orders units on worker threads and hands their events to one consumer, in order and in blocks.
//!
//! Units are dealt to the workers in turn, and each worker has only so many blocks. So look-ahead has a
//! fixed size, and the unit being consumed always proceeds.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::{mem, thread};

use super::rules::Room;
use super::{Event, Order, Unit, What};
use crate::decode::Tables;
use crate::{Damage, Nanos};

/// Large enough that waking the other thread is rare, small enough to stay in cache.
const BLOCK_EVENTS: usize = 8192;
const BLOCKS_AHEAD: usize = 16;
/// A worker that is ahead sleeps until blocks come back, so they come back several at a time.
const BLOCKS_RETURNED: usize = 4;
/// A block was last read by another core, and small writes to it would each wait for that core to give
/// up its copy. So events gather in a stage that fits the first-level cache, and go over in one copy.
/// A byte counts them, which needs no bounds check.
const STAGE_EVENTS: usize = 256;

type Block = Vec<Event>;

/// What the consumer is told about a unit, in this order.
pub(crate) enum Message<Events> {
    Tables(Arc<Tables>),
    Events(Events),
    End(Result<(), Damage>),
}

/// Where a [`Unit`] puts its events.
pub struct Sender {
    stage: [Event; STAGE_EVENTS],
    staged: u8,
    block: Block,
    /// Those that have never been used have no room yet.
    spare: Vec<Block>,
    full: mpsc::SyncSender<Message<Block>>,
    spent: mpsc::Receiver<Vec<Block>>,
    opening: bool,
    order: Order,
    /// The time of the unit's last event that has left `stage`.
    flushed: Nanos,
    wanted: bool,
    pub(super) room: Option<Room>,
}

impl Sender {
    /// Whether nothing is known from before this unit. It should then send its statuses first, since
    /// they hold from its start and counts of goroutines are wrong until they arrive.
    pub fn is_opening(&self) -> bool {
        self.opening
    }

    /// How strictly the consumer needs events by time. A unit may always be stricter.
    pub fn order(&self) -> Order {
        self.order
    }

    /// False once the consumer has gone, and the unit may as well stop.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    /// The time of the last event that the unit has sent; zero if none.
    pub fn latest(&self) -> Nanos {
        self.stage[..self.staged.into()].last().map_or(self.flushed, |event| event.at)
    }

    /// Sends the tables that the events after it refer to. Later tables must extend earlier ones.
    pub fn tables(&mut self, tables: impl Into<Arc<Tables>>) {
        self.flush();
        self.send(Message::Tables(tables.into()));
    }

    /// Sends an event.
    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        self.stage[usize::from(self.staged)] = event;
        self.staged = self.staged.wrapping_add(1);
        if self.staged == 0 {
            self.unstage(STAGE_EVENTS);
        }
    }

    #[cold]
    #[inline(never)]
    fn unstage(&mut self, len: usize) {
        let staged = &self.stage[..len];
        (self.flushed, self.staged) = (staged.last().map_or(self.flushed, |event| event.at), 0);
        self.block.reserve_exact(BLOCK_EVENTS.saturating_sub(self.block.len()));
        self.block.extend_from_slice(staged);
        if self.block.len() >= BLOCK_EVENTS {
            self.send_block();
        }
    }

    fn flush(&mut self) {
        self.unstage(self.staged.into());
        if !self.block.is_empty() {
            self.send_block();
        }
    }

    fn send_block(&mut self) {
        let block = mem::take(&mut self.block);
        self.send(Message::Events(block));
        self.spare.extend(self.spent.try_iter().flatten());
        if self.spare.is_empty() {
            self.spare = self.spent.recv().unwrap_or_default();
        }
        self.block = self.spare.pop().unwrap_or_default();
        self.block.clear();
    }

    fn send(&mut self, message: Message<Block>) {
        self.wanted &= self.full.send(message).is_ok();
    }
}

/// Gives `consume` each unit's messages with the unit's index, until it breaks.
pub(crate) fn order_all(
    units: &[Box<dyn Unit>],
    workers: NonZeroUsize,
    order: Order,
    mut consume: impl FnMut(usize, Message<&[Event]>) -> ControlFlow<()>,
) {
    let workers = workers.get().min(units.len());
    thread::scope(|scope| {
        let start_worker = |first| {
            let (full, ordered) = mpsc::sync_channel(2 * BLOCKS_AHEAD);
            let (recycle, spent) = mpsc::channel();
            scope.spawn(move || {
                // Until the first unit is under way, it has use for every core.
                if first > 0 && order < Order::Causal {
                    _ = spent.recv();
                }
                let mut out = Sender {
                    stage: [Event { at: Nanos::ZERO, thread: None, what: What::ProcStop }; _],
                    staged: 0,
                    block: Vec::new(),
                    spare: vec![Block::new(); BLOCKS_AHEAD],
                    full,
                    spent,
                    opening: false,
                    order,
                    flushed: Nanos::ZERO,
                    wanted: true,
                    room: None,
                };
                for (index, unit) in units.iter().enumerate().skip(first).step_by(workers) {
                    out.opening = index == 0 || unit.follows_gap();
                    out.flushed = Nanos::ZERO;
                    let outcome = unit.order(&mut out);
                    out.flush();
                    out.send(Message::End(outcome));
                    if !out.wanted {
                        return;
                    }
                }
            });
            (ordered, recycle)
        };
        let lanes: Vec<_> = (0..workers).map(start_worker).collect();
        let (mut index, mut spent, mut idle) = (0, Vec::new(), lanes.get(1..).unwrap_or_default());
        while index < units.len() {
            let (ordered, recycle) = &lanes[index % workers];
            // A worker that hung up has panicked, and the scope passes that on.
            let Ok(message) = ordered.recv() else { return };
            if !matches!(message, Message::Tables(_)) {
                mem::take(&mut idle).iter().for_each(|(_, recycle)| _ = recycle.send(Vec::new()));
            }
            let flow = match message {
                Message::Tables(tables) => consume(index, Message::Tables(tables)),
                Message::Events(block) => {
                    let flow = consume(index, Message::Events(&block));
                    spent.push(block);
                    if spent.len() == BLOCKS_RETURNED {
                        _ = recycle.send(mem::take(&mut spent));
                    }
                    flow
                }
                Message::End(outcome) => {
                    if !spent.is_empty() {
                        _ = recycle.send(mem::take(&mut spent));
                    }
                    index += 1;
                    consume(index - 1, Message::End(outcome))
                }
            };
            if flow.is_break() {
                return;
            }
        }
    });
}
