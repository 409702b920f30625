//! The futures of sending and receiving, which are also cases of `select!`.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::SendError;
use super::channel::{Channel, Put, Take};
use crate::select::queued_case;
use crate::wait::Wait;
use crate::wait::scheduler::Site;

pin_project! {
    /// A send in progress; see [`Sender::send`](super::Sender::send).
    #[must_use = "nothing is sent until this is awaited"]
    pub struct Sending<'a, T> {
        #[pin]
        pub(super) wait: Wait<Put<'a, T>>,
    }
}

pin_project! {
    /// A send that leaves its value behind if cancelled; see
    /// [`Sender::send_from`](super::Sender::send_from).
    #[must_use = "nothing is sent until this is awaited"]
    pub struct SendingFrom<'a, T> {
        #[pin]
        wait: Wait<Put<'a, T>>,
        home: &'a mut Option<T>,
    }

    impl<T> PinnedDrop for SendingFrom<'_, T> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            **this.home = this.wait.cancel().take();
        }
    }
}

impl<'a, T> SendingFrom<'a, T> {
    pub(super) fn new(channel: &'a Channel<T>, home: &'a mut Option<T>, site: Site) -> Self {
        let wait = match home.take() {
            None => Wait::finished(Put(channel), None, site),
            value => Wait::new(Put(channel), value, site),
        };
        Self { wait, home }
    }
}

pin_project! {
    /// A receive in progress; see [`Receiver::recv`](super::Receiver::recv).
    #[must_use = "nothing is received until this is awaited"]
    pub struct Receiving<'a, T> {
        #[pin]
        pub(super) wait: Wait<Take<'a, T>>,
    }
}

macro_rules! channel_futures {
    ($($name:ident -> $output:ty;)*) => {$(
        impl<T> Future for $name<'_, T> {
            type Output = $output;

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<$output> {
                self.project().wait.poll(cx)
            }
        }

        impl<T> std::fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }

        queued_case!($name<T> -> $output);
    )*};
}

channel_futures! {
    Sending -> Result<(), SendError<T>>;
    SendingFrom -> Result<(), SendError<T>>;
    Receiving -> Option<T>;
}
