//! One P's timers: a list for each distinct deadline, in order. Any thread may fire or cancel them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Context;

use super::clock::{NEVER, nanos};
use crate::atomics::lock;
use crate::park::Waiter;

/// Names a timer in its store. The stamp tells it from later users of the same node.
#[derive(Clone, Copy)]
pub(super) struct Key {
    index: u32,
    stamp: u32,
}

pub(super) enum Status {
    Pending,
    Fired,
    /// The runtime has ended.
    Closed,
}

/// A timer, or the head of a circular list of them.
#[derive(Default)]
struct Node {
    waiter: Option<Waiter>,
    /// In a head: the list's deadline.
    when: u64,
    previous: u32,
    next: u32,
    stamp: u32,
}

#[derive(Default)]
struct Lists {
    heads: BTreeMap<u64, u32>,
    nodes: Vec<Node>,
    free: Vec<u32>,
    closed: bool,
}

#[repr(align(128))]
pub(crate) struct TimerStore {
    /// The first list's deadline. Written under the lock.
    earliest: AtomicU64,
    lists: Mutex<Lists>,
}

impl Default for TimerStore {
    fn default() -> Self {
        Self { earliest: NEVER.into(), lists: Mutex::default() }
    }
}

impl Lists {
    fn node(&mut self, index: u32) -> &mut Node {
        &mut self.nodes[index as usize]
    }

    /// A node that is a list of its own.
    fn allocate(&mut self) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            u32::try_from(self.nodes.len() - 1).expect("fewer than four billion timers on one P")
        });
        let node = self.node(index);
        (node.previous, node.next) = (index, index);
        index
    }

    fn release(&mut self, index: u32) -> Option<Waiter> {
        self.free.push(index);
        let node = self.node(index);
        node.stamp = node.stamp.wrapping_add(1);
        node.waiter.take()
    }

    fn first_deadline(&self) -> u64 {
        self.heads.first_key_value().map_or(NEVER, |(&when, _)| when)
    }
}

impl TimerStore {
    #[inline(always)]
    pub fn earliest(&self) -> u64 {
        self.earliest.load(Relaxed)
    }

    pub fn len(&self) -> usize {
        let lists = lock(&self.lists);
        lists.nodes.len() - lists.free.len() - lists.heads.len()
    }

    /// Adds a timer, and tells whether it is now the earliest. A closed store gives the waiter back.
    pub(super) fn add(&self, when: u64, waiter: Waiter) -> Result<(Key, bool), Waiter> {
        let lists = &mut *lock(&self.lists);
        if lists.closed {
            return Err(waiter);
        }
        let head = lists.heads.get(&when).copied().unwrap_or_else(|| {
            let head = lists.allocate();
            lists.node(head).when = when;
            lists.heads.insert(when, head);
            head
        });
        let index = lists.allocate();
        let last = std::mem::replace(&mut lists.node(head).previous, index);
        lists.node(last).next = index;
        let node = lists.node(index);
        (node.waiter, node.previous, node.next) = (Some(waiter), last, head);
        let is_earliest = when < self.earliest();
        if is_earliest {
            self.earliest.store(when, Relaxed);
        }
        Ok((Key { index, stamp: node.stamp }, is_earliest))
    }

    /// Sees to it that a pending timer wakes `cx`.
    pub(super) fn poll(&self, key: Key, cx: &Context<'_>) -> Status {
        // Foreign wakers are cloned and dropped outside the lock.
        let mut replacement = None;
        loop {
            let mut lists = lock(&self.lists);
            let closed = lists.closed;
            let node = lists.node(key.index);
            if node.stamp != key.stamp {
                return if closed { Status::Closed } else { Status::Fired };
            }
            if replacement.is_some() {
                std::mem::swap(&mut node.waiter, &mut replacement);
                return Status::Pending;
            }
            if node.waiter.as_ref().is_some_and(|waiter| waiter.will_wake(cx)) {
                return Status::Pending;
            }
            drop(lists);
            replacement = Some(Waiter::new(cx));
        }
    }

    /// Removes a timer if it is still pending. The caller drops the waiter, outside the lock.
    pub(super) fn cancel(&self, key: Key) -> Option<Waiter> {
        let mut lists = lock(&self.lists);
        let &mut Node { previous, next, stamp, .. } = lists.node(key.index);
        if stamp != key.stamp {
            return None;
        }
        lists.node(previous).next = next;
        lists.node(next).previous = previous;
        if previous == next {
            let when = lists.node(next).when;
            lists.heads.remove(&when);
            lists.release(next);
            self.earliest.store(lists.first_deadline(), Relaxed);
        }
        lists.release(key.index)
    }

    /// Moves the waiters of all timers due by `now` to `ready`, earliest first.
    pub fn take_due(&self, now: u64, ready: &mut Vec<Waiter>) {
        if self.earliest() > now {
            return;
        }
        let mut lists = lock(&self.lists);
        while let Some(head) = lists
            .heads
            .first_entry()
            .filter(|first| *first.key() <= now)
            .map(|first| first.remove())
        {
            let mut index = lists.node(head).next;
            while index != head {
                ready.extend(lists.release(index));
                index = lists.node(index).next;
            }
            lists.release(head);
        }
        self.earliest.store(lists.first_deadline(), Relaxed);
    }

    pub fn close(&self, waiters: &mut Vec<Waiter>) {
        lock(&self.lists).closed = true;
        self.take_due(NEVER, waiters);
    }
}

/// Decides at which switches a busy P looks at its timers. Reading the clock costs as much as a
/// switch, so it skips some while they come in quick succession.
#[derive(Default)]
pub(crate) struct Pacer {
    skips_left: u32,
    skips: u32,
    last_look: u64,
}

impl Pacer {
    const QUICK: u64 = 20_000;
    const MOST_SKIPS: u32 = 31;

    #[inline(always)]
    pub fn is_due(&mut self, timers: &TimerStore) -> bool {
        let earliest = timers.earliest();
        if earliest == NEVER {
            return false;
        }
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return false;
        }
        self.look() >= earliest
    }

    fn look(&mut self) -> u64 {
        let now = nanos();
        self.skips = if now - self.last_look < Self::QUICK {
            (2 * self.skips + 1).min(Self::MOST_SKIPS)
        } else {
            0
        };
        (self.skips_left, self.last_look) = (self.skips, now);
        now
    }
}
