//! Polling by hand, which makes the order of waits and cancellations exact.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that has been polled, with a waker of its own. Dropping it cancels it.
pub struct Waiting<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Flag>,
}

/// Starts a future that must have to wait.
#[track_caller]
pub fn waiting<'a, T>(future: impl Future<Output = T> + 'a) -> Waiting<'a, T> {
    let mut waiting = Waiting { future: Box::pin(future), woken: Arc::default() };
    assert!(waiting.poll().is_none(), "it did not wait");
    waiting
}

/// The result of a future that must not have to wait.
#[track_caller]
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    Waiting { future: Box::pin(future), woken: Arc::default() }.poll().expect("it waited")
}

impl<T> Waiting<'_, T> {
    /// Polls with a new waker each time, as a future that moves between tasks is.
    pub fn poll(&mut self) -> Option<T> {
        self.woken = Arc::default();
        let waker = Waker::from(self.woken.clone());
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// The result of a wait that must have been woken.
    #[track_caller]
    pub fn finish(mut self) -> T {
        assert!(self.is_woken(), "it was not woken");
        self.poll().expect("it still waits")
    }
}
