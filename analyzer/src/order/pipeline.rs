//! Orders units on worker threads and hands their events to one consumer, in order and in blocks.
//!
//! Units are dealt to the workers in turn, and each worker's channel is bounded. So look-ahead has a
//! fixed size, and the unit being consumed always proceeds.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::{mem, thread};

use super::{Event, Order, Unit};
use crate::decode::Tables;
use crate::{Damage, Nanos};

/// Large enough that waking the other thread is rare, small enough to stay in cache.
const BLOCK_EVENTS: usize = 16_384;
const BLOCKS_AHEAD: usize = 12;
/// A block was last read by another core, and small writes to it would each wait for that core to give
/// up its copy. So events gather in a stage that fits the first-level cache, and go over in one copy.
const STAGE_EVENTS: usize = 512;

/// What the consumer is told about a unit, in this order.
pub(crate) enum Message<Events> {
    Tables(Arc<Tables>),
    Events(Events),
    End(Result<(), Damage>),
}

/// Where a [`Unit`] puts its events.
pub struct Sender {
    stage: Vec<Event>,
    block: Vec<Event>,
    full: mpsc::SyncSender<Message<Vec<Event>>>,
    spent: mpsc::Receiver<Vec<Event>>,
    opening: bool,
    order: Order,
    /// The time of the unit's last event that has left `stage`.
    flushed: Nanos,
    wanted: bool,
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
        self.stage.last().map_or(self.flushed, |event| event.at)
    }

    /// Sends the tables that the events after it refer to. Later tables must extend earlier ones.
    pub fn tables(&mut self, tables: impl Into<Arc<Tables>>) {
        self.flush();
        self.send(Message::Tables(tables.into()));
    }

    /// Sends an event.
    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        if self.stage.len() == self.stage.capacity() {
            self.unstage();
        }
        self.stage.push(event);
    }

    #[cold]
    #[inline(never)]
    fn unstage(&mut self) {
        self.flushed = self.latest();
        self.block.append(&mut self.stage);
        if self.block.len() >= BLOCK_EVENTS {
            self.send_block();
        }
    }

    fn flush(&mut self) {
        self.unstage();
        if !self.block.is_empty() {
            self.send_block();
        }
    }

    fn send_block(&mut self) {
        let block = mem::take(&mut self.block);
        self.send(Message::Events(block));
        self.block = self.spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(BLOCK_EVENTS));
        self.block.clear();
    }

    fn send(&mut self, message: Message<Vec<Event>>) {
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
            let (full, ordered) = mpsc::sync_channel(BLOCKS_AHEAD);
            let (recycle, spent) = mpsc::channel();
            scope.spawn(move || {
                let mut out = Sender {
                    stage: Vec::with_capacity(STAGE_EVENTS),
                    block: Vec::new(),
                    full,
                    spent,
                    opening: false,
                    order,
                    flushed: Nanos::ZERO,
                    wanted: true,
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
        let mut index = 0;
        while index < units.len() {
            let (ordered, recycle) = &lanes[index % workers];
            // A worker that hung up has panicked, and the scope passes that on.
            let Ok(message) = ordered.recv() else { return };
            let flow = match message {
                Message::Tables(tables) => consume(index, Message::Tables(tables)),
                Message::Events(block) => {
                    let flow = consume(index, Message::Events(&block));
                    _ = recycle.send(block);
                    flow
                }
                Message::End(outcome) => {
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
