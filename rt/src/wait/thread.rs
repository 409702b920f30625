//! Waits on a plain thread, for the channels' blocking calls.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Parks the thread until `wait` ends. Inside a goroutine this is a blocking call: it is not
/// preempted, and not part of a canceller's last poll.
pub(crate) fn block_thread<O: super::Operation>(wait: super::Wait<O>) -> O::Output {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let (site, mut wait) = (wait.site, pin!(wait));
    super::cancel::with_mark(false, || {
        loop {
            match wait.as_mut().poll_now(&Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => _ = crate::syscall::syscall(site, thread::park),
            }
        }
    })
}
