//! A tokio runtime on a thread of its own, for libraries that need tokio's sockets and timers.

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use tokio::runtime::{Builder, EnterGuard, Handle};

use crate::park::{self, Site, WaitReason};

/// Makes tokio's sockets, timers and `spawn` work on this thread until the guard is dropped.
pub(crate) fn enter() -> EnterGuard<'static> {
    static COMPANION: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("the system has resources for a tokio runtime");
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("gmpscope-tokio".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))
            .expect("the system has resources for tokio's thread");
        handle
    });
    COMPANION.enter()
}

/// Lets `future` use libraries that need a tokio runtime, such as reqwest.
///
/// The future still runs in its goroutine. Tokio's sockets and timers, and whatever is given to
/// `tokio::spawn`, are driven by one extra thread that the trace does not see; the goroutine's wait
/// for them is shown as `external`. To allow tokio in every goroutine instead, see
/// [`Builder::tokio_context`](crate::Builder::tokio_context).
///
/// Make tokio's futures inside `future`, since some look for the runtime when they are made.
///
/// ```
/// use std::time::Duration;
///
/// gmpscope_rt::block_on(gmpscope_rt::with_tokio(async {
///     tokio::time::sleep(Duration::from_millis(1)).await;
/// }));
/// ```
#[track_caller]
pub fn with_tokio<F: Future>(future: F) -> impl Future<Output = F::Output> {
    WithTokio { future: Some(future), site: std::panic::Location::caller() }
}

pin_project_lite::pin_project! {
    struct WithTokio<F> {
        #[pin]
        future: Option<F>,
        site: Site,
    }

    impl<F> PinnedDrop for WithTokio<F> {
        // Connection pools spawn tasks from their destructors.
        fn drop(this: Pin<&mut Self>) {
            let _context = enter();
            this.project().future.set(None);
        }
    }
}

impl<F: Future> Future for WithTokio<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let (this, _context) = (self.project(), enter());
        let future = this.future.as_pin_mut().expect("only the destructor takes the future");
        let poll = future.poll(cx);
        if poll.is_pending() && !park::has_declared_wait() {
            park::waiting(WaitReason::External, this.site, 0);
        }
        poll
    }
}
