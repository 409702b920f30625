//! What hyper needs from a runtime besides sockets, for those who drive hyper themselves.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// Runs hyper's background work, such as HTTP/2 streams, as goroutines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executor;

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Executor {
    #[track_caller]
    fn execute(&self, future: F) {
        crate::go(future);
    }
}

/// Gives hyper's timeouts and keep-alive pings the runtime's timers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

impl hyper::rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Timeout(crate::time::Timer::after(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Timeout(crate::time::Timer::at(deadline)))
    }
}

/// Declares no wait, so that a trace shows the socket that it guards and not a sleep.
struct Timeout(crate::time::Timer);

impl Future for Timeout {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll(cx)
    }
}

impl hyper::rt::Sleep for Timeout {}
