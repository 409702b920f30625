//! A channel's buffer and queues, and the rules of sending, receiving and closing.

use std::collections::VecDeque;

use super::SendError;
use crate::atomics::Ordering::Relaxed;
use crate::atomics::{AtomicBool, AtomicUsize};
use crate::wait::scheduler::{Site, WaitReason};
use crate::wait::{Attempt, End, Gate, Operation, Queue, Selectable, SpinLock, Wakes};

/// Set in `collected` once the channel is closed.
const CLOSED: usize = 1;
/// One value in `handed` and `collected`.
const VALUE: usize = 2;

pub(super) struct Channel<T> {
    state: SpinLock<State<T>>,
    /// How many of the `handed` values their receivers have taken or given back. Until all are, one
    /// may return, so a closed channel has not ended. Relaxed: whoever adds to it after `CLOSED` was
    /// set sees the flag and takes the lock, and `close` sees every earlier addition.
    collected: AtomicUsize,
    /// False only if a receive would have to wait. It spares `select!` the lock of an idle channel.
    /// Written under the lock; Relaxed, as nothing else is read on its word.
    may_receive: AtomicBool,
    pub(super) senders: AtomicUsize,
    pub(super) receivers: AtomicUsize,
}

pub(super) struct State<T> {
    /// Holds more than `capacity` only after a cancelled receive gave its value back.
    buffer: VecDeque<T>,
    capacity: usize,
    senders: Queue<Option<T>>,
    receivers: Queue<Option<T>>,
    /// Counts the values put straight into waiting receivers.
    handed: usize,
    closed: bool,
}

impl<T> State<T> {
    /// Moves the value to the first waiting receiver, if there is one.
    #[inline]
    fn hand_over(&mut self, value: &mut Option<T>, wakes: &mut Wakes) -> bool {
        let served = self.receivers.serve(wakes, |slot| std::mem::swap(slot, value)).is_some();
        if served {
            self.handed = self.handed.wrapping_add(VALUE);
        }
        served
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.buffer.len() < self.capacity
    }
}

impl<T> Channel<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State {
            buffer: VecDeque::new(),
            capacity,
            senders: Queue::new(),
            receivers: Queue::new(),
            handed: 0,
            closed: false,
        };
        Self {
            state: SpinLock::new(state),
            collected: AtomicUsize::new(0),
            may_receive: AtomicBool::new(false),
            senders: AtomicUsize::new(1),
            receivers: AtomicUsize::new(1),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().buffer.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.state.lock().capacity
    }

    pub(super) fn is_closed(&self) -> bool {
        self.collected.load(Relaxed) & CLOSED != 0
    }

    /// Returns whether it was open. Waiting senders keep their values, which tells them.
    pub(super) fn close(&self, site: Option<Site>) -> bool {
        let mut wakes = Wakes::default();
        let mut state = self.state.lock();
        let was_open = !std::mem::replace(&mut state.closed, true);
        self.collected.fetch_or(CLOSED, Relaxed);
        self.may_receive.store(true, Relaxed);
        state.senders.serve_all(&mut wakes);
        self.announce_end(&mut state, &mut wakes);
        drop(state);
        wakes.deliver(site);
        was_open
    }

    /// Drops what nobody can receive any more: a value may itself hold a sender that others wait on.
    pub(super) fn discard(&self) {
        let values = std::mem::take(&mut self.state.lock().buffer);
        drop(values);
    }

    #[inline]
    fn has_ended(&self, state: &State<T>) -> bool {
        state.closed
            && state.buffer.is_empty()
            && self.collected.load(Relaxed) == state.handed | CLOSED
    }

    #[inline]
    fn announce_end(&self, state: &mut State<T>, wakes: &mut Wakes) {
        if self.has_ended(state) {
            state.receivers.serve_all(wakes);
        }
    }

    /// Accounts for a handed value: taken for good, or `returned` to the front of the channel.
    #[cold]
    fn settle(&self, mut returned: Option<T>) {
        let mut wakes = Wakes::default();
        let mut state = self.state.lock();
        if returned.is_some() {
            self.collected.fetch_add(VALUE, Relaxed);
            state.hand_over(&mut returned, &mut wakes);
        }
        if let Some(value) = returned {
            self.may_receive.store(true, Relaxed);
            state.buffer.push_front(value);
        }
        self.announce_end(&mut state, &mut wakes);
        drop(state);
        wakes.deliver(None);
    }
}

/// The parcel holds the value until it is sent.
pub(super) struct Put<'a, T>(pub(super) &'a Channel<T>);

// SAFETY: always this channel's `senders`.
unsafe impl<T> Operation for Put<'_, T> {
    type State = State<T>;
    type Parcel = Option<T>;
    type Output = Result<(), SendError<T>>;

    const IRREVOCABLE: bool = true;

    #[inline]
    fn reason(&self) -> WaitReason {
        WaitReason::ChanSend
    }

    #[inline]
    fn lock(&self) -> &SpinLock<State<T>> {
        &self.0.state
    }

    #[inline]
    fn queue(state: &mut State<T>) -> &mut Queue<Option<T>> {
        &mut state.senders
    }

    #[inline]
    fn attempt(
        &self,
        state: &mut State<T>,
        value: &mut Option<T>,
        wakes: &mut Wakes,
    ) -> Attempt<Self::Output> {
        if !state.closed && !state.hand_over(value, wakes) {
            self.0.may_receive.store(true, Relaxed);
            if !state.has_room() {
                return Attempt::Blocked(End::Back);
            }
            if let Some(value) = value.take() {
                state.buffer.push_back(value);
            }
        }
        Attempt::Done(outcome(value))
    }

    #[inline]
    fn resume(&self, value: &mut Option<T>) -> Option<Self::Output> {
        Some(outcome(value))
    }
}

/// A send that ends with its value still in hand met a closed channel.
#[inline]
fn outcome<T>(value: &mut Option<T>) -> Result<(), SendError<T>> {
    value.take().map_or(Ok(()), |value| Err(SendError(value)))
}

impl<T> Selectable for Put<'_, T> {
    #[inline]
    fn is_ready(&self, state: &mut State<T>, own: &Gate) -> bool {
        // If not, it is about to queue.
        self.0.may_receive.store(true, Relaxed);
        state.closed || state.has_room() || state.receivers.has_peer(own)
    }
}

/// The parcel is where a sender leaves the value.
pub(super) struct Take<'a, T>(pub(super) &'a Channel<T>);

// SAFETY: always this channel's `receivers`.
unsafe impl<T> Operation for Take<'_, T> {
    type State = State<T>;
    type Parcel = Option<T>;
    type Output = Option<T>;

    #[inline]
    fn reason(&self) -> WaitReason {
        WaitReason::ChanReceive
    }

    #[inline]
    fn lock(&self) -> &SpinLock<State<T>> {
        &self.0.state
    }

    #[inline]
    fn queue(state: &mut State<T>) -> &mut Queue<Option<T>> {
        &mut state.receivers
    }

    #[inline]
    fn attempt(
        &self,
        state: &mut State<T>,
        _: &mut Option<T>,
        wakes: &mut Wakes,
    ) -> Attempt<Option<T>> {
        if let Some(value) = state.buffer.pop_front() {
            if state.has_room()
                && let Some(Some(next)) = state.senders.serve(wakes, Option::take)
            {
                state.buffer.push_back(next);
            }
            return Attempt::Done(Some(value));
        }
        let taken = state.senders.serve(wakes, Option::take);
        self.0.may_receive.store(state.closed || !state.senders.is_empty(), Relaxed);
        match taken {
            Some(value) => Attempt::Done(value),
            None if self.0.has_ended(state) => Attempt::Done(None),
            None => Attempt::Blocked(End::Back),
        }
    }

    #[inline]
    fn resume(&self, slot: &mut Option<T>) -> Option<Option<T>> {
        if slot.is_some() && self.0.collected.fetch_add(VALUE, Relaxed) & CLOSED != 0 {
            self.0.settle(None);
        }
        Some(slot.take())
    }

    fn undo(&self, slot: &mut Option<T>) {
        self.0.settle(slot.take());
    }
}

impl<T> Selectable for Take<'_, T> {
    #[inline]
    fn may_be_ready(&self) -> bool {
        self.0.may_receive.load(Relaxed)
    }

    #[inline]
    fn is_ready(&self, state: &mut State<T>, own: &Gate) -> bool {
        !state.buffer.is_empty() || state.senders.has_peer(own) || self.0.has_ended(state)
    }
}
