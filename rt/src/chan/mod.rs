//! Go's channels: any number of senders and receivers, served in the order they came.
//!
//! ```
//! use gmpscope_rt::{block_on, chan, go};
//!
//! block_on(async {
//!     let (squares, results) = chan::unbuffered();
//!     for n in 1..=3 {
//!         let squares = squares.clone();
//!         go(async move { squares.send(n * n).await });
//!     }
//!     drop(squares);
//!     let mut sum = 0;
//!     while let Some(square) = results.recv().await {
//!         sum += square;
//!     }
//!     assert_eq!(sum, 14);
//! });
//! ```
//!
//! A channel closes when `close` is called, or when its last sender or last receiver is dropped.
//! It works from any executor or thread.

mod channel;
mod error;
mod futures;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use channel::{Channel, Put, Take};
pub use error::{SendError, TryRecvError, TrySendError};
pub use futures::{Receiving, Sending, SendingFrom};

use crate::atomics::Ordering::{AcqRel, Relaxed};
use crate::wait::{Wait, block_thread, try_now};

/// A channel on which each send waits for a receiver: Go's `make(chan T)`.
pub fn unbuffered<T>() -> (Sender<T>, Receiver<T>) {
    buffered(0)
}

/// A channel that holds up to `capacity` values: Go's `make(chan T, capacity)`.
///
/// The buffer grows as it is used, so `usize::MAX` gives a channel without a bound.
pub fn buffered<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel::new(capacity));
    (Sender(channel.clone()), Receiver(channel))
}

/// The sending end of a channel. Clone it for more senders.
pub struct Sender<T>(Arc<Channel<T>>);

/// The receiving end of a channel. Clone it for more receivers; each value goes to one of them.
pub struct Receiver<T>(Arc<Channel<T>>);

impl<T> Sender<T> {
    /// Waits until a receiver takes the value or the buffer has room. Fails if the channel is closed.
    ///
    /// If [`select!`](crate::select) takes another case, or a [`timeout`](crate::time::timeout) or
    /// [context](crate::context::Context::run) ends the wait, the value was not sent, and is dropped.
    /// Use [`send_from`](Self::send_from) to keep it, or to cancel by any other means.
    #[inline]
    #[track_caller]
    pub fn send(&self, value: T) -> Sending<'_, T> {
        Sending { wait: Wait::new(Put(&self.0), Some(value), Location::caller()) }
    }

    /// Sends the value in `slot`. However the future is cancelled, `slot` afterwards holds the value
    /// exactly if it was not sent.
    ///
    /// # Panics
    ///
    /// When polled, if `slot` was empty. In `select!`, guard the case with `if slot.is_some()`.
    #[track_caller]
    pub fn send_from<'a>(&'a self, slot: &'a mut Option<T>) -> SendingFrom<'a, T> {
        SendingFrom::new(&self.0, slot, Location::caller())
    }

    /// Sends if that needs no waiting.
    #[inline]
    #[track_caller]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let mut value = Some(value);
        let sent = try_now(&Put(&self.0), &mut value, Location::caller());
        match (sent, value) {
            (Some(Err(SendError(value))), _) => Err(TrySendError::Closed(value)),
            (_, Some(value)) => Err(TrySendError::Full(value)),
            (_, None) => Ok(()),
        }
    }

    /// [`send`](Self::send) for a plain thread, which it blocks.
    #[track_caller]
    pub fn blocking_send(&self, value: T) -> Result<(), SendError<T>> {
        block_thread(Wait::new(Put(&self.0), Some(value), Location::caller()))
    }
}

impl<T> Receiver<T> {
    /// Waits for the next value; `None` once the channel is closed and drained.
    ///
    /// Cancelling loses nothing: a value that was already handed to this receive goes to the next
    /// receiver, or back to the front of the channel.
    #[inline]
    #[track_caller]
    pub fn recv(&self) -> Receiving<'_, T> {
        Receiving { wait: Wait::new(Take(&self.0), None, Location::caller()) }
    }

    /// Receives if that needs no waiting.
    #[inline]
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let received = try_now(&Take(&self.0), &mut None, Location::caller());
        received.ok_or(TryRecvError::Empty)?.ok_or(TryRecvError::Closed)
    }

    /// [`recv`](Self::recv) for a plain thread, which it blocks.
    #[track_caller]
    pub fn blocking_recv(&self) -> Option<T> {
        block_thread(Wait::new(Take(&self.0), None, Location::caller()))
    }
}

macro_rules! both_ends {
    ($($end:ident counted in $count:ident),*) => {$(
        impl<T> $end<T> {
            /// Closes the channel, and returns whether it was open. Sends fail from now on, those
            /// that wait included; what is in the buffer can still be received.
            #[track_caller]
            pub fn close(&self) -> bool {
                self.0.close(Some(Location::caller()))
            }

            /// Whether the channel is closed. It may still hold values.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed()
            }

            /// How many values the buffer holds.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether the buffer is empty.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many values the buffer takes; 0 for an unbuffered channel.
            pub fn capacity(&self) -> usize {
                self.0.capacity()
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                // The `Arc` aborts before its count, and so this one, can overflow.
                let channel = self.0.clone();
                channel.$count.fetch_add(1, Relaxed);
                Self(channel)
            }
        }

        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end))
                    .field("len", &self.len())
                    .field("capacity", &self.capacity())
                    .field("closed", &self.is_closed())
                    .finish()
            }
        }
    )*};
}

both_ends!(Sender counted in senders, Receiver counted in receivers);

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        // AcqRel orders the close after every other sender's last send.
        if self.0.senders.fetch_sub(1, AcqRel) == 1 {
            self.0.close(None);
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.0.receivers.fetch_sub(1, AcqRel) == 1 {
            self.0.close(None);
            self.0.discard();
        }
    }
}
