//! Go's `LockOSThread`: tying a goroutine and a thread to each other.

use std::panic::Location;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use crate::machine::Thread;
use crate::task::{self, JoinHandle};

/// Added to the depth by `go_locked`, so that no unlock can bring it to zero.
const FOR_GOOD: u32 = 1 << 31;

fn change_depth(change: impl FnOnce(u32) -> u32) -> Option<()> {
    Thread::with_goroutine(|thread, goroutine| {
        thread.lock_depth.set(change(thread.lock_depth.get()));
        let locked = thread.lock_depth.get() > 0;
        thread.enter().locked = locked.then_some(goroutine);
        goroutine.locked_to.store(if locked { thread.machine.id } else { 0 }, Relaxed);
    })
}

/// From now on the calling goroutine runs only on this thread, and the thread runs nothing else.
/// Calls nest. If the goroutine ends while locked, the thread ends too.
///
/// # Panics
/// Outside a goroutine.
#[track_caller]
pub fn lock_os_thread() {
    change_depth(|depth| depth.saturating_add(1))
        .expect("`lock_os_thread` was called outside a goroutine");
}

/// Undoes one [`lock_os_thread`], if there is one to undo.
pub fn unlock_os_thread() {
    change_depth(|depth| if depth == FOR_GOOD { depth } else { depth.saturating_sub(1) });
}

/// Starts a goroutine that is locked to a thread for life. Its future is made there, so it need not be `Send`.
///
/// ```
/// # gmpscope_rt::block_on(async {
/// let count = gmpscope_rt::go_locked(|| async {
///     let shared = std::rc::Rc::new(7);
///     gmpscope_rt::gosched().await;
///     *shared
/// });
/// assert_eq!(count.await.unwrap(), 7);
/// # });
/// ```
///
/// # Panics
/// Outside a runtime.
#[track_caller]
pub fn go_locked<F>(make: impl FnOnce() -> F + Send + 'static) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + 'static,
{
    let future = async move {
        change_depth(|depth| depth | FOR_GOOD);
        let homebound = Homebound { home: thread::current().id(), future: Some(Box::pin(make())) };
        homebound.await
    };
    task::go_as::<F, _>(future, Location::caller())
}

/// A future that is only ever touched on the thread that made it.
struct Homebound<F> {
    home: ThreadId,
    future: Option<Pin<Box<F>>>,
}

// SAFETY: `poll` and `drop` check the thread before they touch the future.
unsafe impl<F> Send for Homebound<F> {}

impl<F: Future> Future for Homebound<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        assert_eq!(thread::current().id(), self.home, "a locked goroutine left its thread");
        self.future.as_mut().expect("taken only when dropped").as_mut().poll(cx)
    }
}

impl<F> Drop for Homebound<F> {
    fn drop(&mut self) {
        if thread::current().id() != self.home {
            std::mem::forget(self.future.take());
        }
    }
}
