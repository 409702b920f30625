//! Go's `context`: cancellation and deadlines that flow down a tree of work.
//!
//! ```
//! use std::time::Duration;
//! use gmpscope_rt::context::{Cancelled, Context};
//! use gmpscope_rt::{block_on, chan, go};
//!
//! block_on(async {
//!     let (server, stop) = Context::background().with_cancel();
//!     let request = server.with_timeout(Duration::from_secs(60));
//!     let (_backend, replies) = chan::unbuffered::<String>();
//!     let handler = go(async move { request.run(replies.recv()).await });
//!     stop.cancel();
//!     assert_eq!(handler.await.unwrap(), Err(Cancelled::ByRequest));
//! });
//! ```

use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::task::{self, Poll};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use crate::select::Case;
use crate::wait::scheduler::{self, Site, Timer, WaitReason};
use crate::wait::{Condition, Gate, Signal, Until, Wait, give_up, push_weak};

/// Why a context is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancelled {
    /// Its [`Cancel`], or an ancestor's, was used or dropped.
    ByRequest,
    /// Its deadline passed.
    DeadlineExceeded,
}

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ByRequest => "context cancelled",
            Self::DeadlineExceeded => "context deadline exceeded",
        })
    }
}

impl std::error::Error for Cancelled {}

/// Tells work when to stop. Clones are the same context.
///
/// A deadline needs no timer until somebody waits for it, so there is nothing to release.
#[derive(Clone, Default)]
pub struct Context {
    /// The nearest scope that can be cancelled.
    scope: Option<Arc<Scope>>,
    /// The earliest deadline of this context and its ancestors.
    deadline: Option<Instant>,
}

struct Scope {
    /// When it was cancelled, to tell whether a deadline came first.
    cancelled: OnceLock<Instant>,
    signal: Signal,
    children: Mutex<Vec<Weak<Scope>>>,
}

impl Condition for Scope {
    const REASON: WaitReason = WaitReason::Context;

    fn signal(&self) -> &Signal {
        &self.signal
    }

    fn holds(&self) -> bool {
        self.cancelled.get().is_some()
    }
}

impl Scope {
    fn adopt(&self, child: &Arc<Self>) {
        // `cancel` sets the time before it takes this lock, so the child is seen there or here.
        let mut children = self.children.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&when) = self.cancelled.get() {
            child.cancelled.get_or_init(|| when);
            return;
        }
        push_weak(&mut children, child);
    }

    fn cancel(self: Arc<Self>, site: Option<Site>) {
        let now = Instant::now();
        let (mut next, mut pending) = (Some(self), Vec::new());
        while let Some(scope) = next {
            if scope.cancelled.set(now).is_ok() {
                let mut children = scope.children.lock().unwrap_or_else(PoisonError::into_inner);
                pending.extend(mem::take(&mut *children).iter().filter_map(Weak::upgrade));
                drop(children);
                scope.signal.notify_all_if(|| true, site);
            }
            next = pending.pop();
        }
    }
}

impl Context {
    /// The root, which is never done.
    pub fn background() -> Self {
        Self::default()
    }

    /// A child that is also done once its [`Cancel`] is used or dropped.
    pub fn with_cancel(&self) -> (Self, Cancel) {
        let scope =
            Scope { cancelled: OnceLock::new(), signal: Signal::new(), children: Mutex::default() };
        let scope = Arc::new(scope);
        if let Some(parent) = &self.scope {
            parent.adopt(&scope);
        }
        (Self { scope: Some(scope.clone()), deadline: self.deadline }, Cancel(Some(scope)))
    }

    /// A child that is also done at `deadline`.
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        let deadline = self.deadline.map_or(deadline, |own| own.min(deadline));
        Self { scope: self.scope.clone(), deadline: Some(deadline) }
    }

    /// A child that is also done after `limit`.
    pub fn with_timeout(&self, limit: Duration) -> Self {
        Instant::now()
            .checked_add(limit)
            .map_or_else(|| self.clone(), |end| self.with_deadline(end))
    }

    /// When it will be done at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Why it is done, if it is.
    pub fn err(&self) -> Option<Cancelled> {
        let cancelled = self.scope.as_ref().and_then(|scope| scope.cancelled.get().copied());
        match self.deadline {
            Some(end) if end <= cancelled.unwrap_or_else(Instant::now) => {
                Some(Cancelled::DeadlineExceeded)
            }
            _ => cancelled.map(|_| Cancelled::ByRequest),
        }
    }

    /// Waits until it is done: Go's `<-ctx.Done()`, alone or in [`select!`](crate::select).
    #[track_caller]
    pub fn done(&self) -> Done<'_> {
        self.done_at(Location::caller())
    }

    fn done_at(&self, site: Site) -> Done<'_> {
        let wait = self.scope.as_deref().map(|scope| Until::wait(scope, site));
        Done { context: self, site, timer: None, wait }
    }

    /// Runs `work` until it finishes or the context is done. If that is so already, `work` is not
    /// started. On an error, no send that `work` was waiting in has happened.
    #[track_caller]
    pub fn run<F: IntoFuture>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<F::Output, Cancelled>> {
        let site = Location::caller();
        let work = work.into_future();
        async move {
            self.err().map_or(Ok(()), Err)?;
            let (mut work, mut done) = (pin!(work), pin!(self.done_at(site)));
            std::future::poll_fn(|cx| {
                if let Poll::Ready(output) = work.as_mut().poll(cx) {
                    return Poll::Ready(Ok(output));
                }
                let why = task::ready!(done.as_mut().poll_now(cx));
                Poll::Ready(give_up(work.as_mut(), cx).ok_or(why))
            })
            .await
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("deadline", &self.deadline)
            .field("err", &self.err())
            .finish()
    }
}

/// Cancels a context and its descendants when dropped, so that cancelling cannot be forgotten.
#[must_use = "the context is cancelled at once if this is not kept"]
pub struct Cancel(Option<Arc<Scope>>);

impl Cancel {
    /// Cancels now.
    #[track_caller]
    pub fn cancel(mut self) {
        if let Some(scope) = self.0.take() {
            scope.cancel(Some(Location::caller()));
        }
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        if let Some(scope) = self.0.take() {
            scope.cancel(None);
        }
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// A wait for a context's end; see [`Context::done`].
    #[must_use = "nothing waits until this is awaited"]
    pub struct Done<'a> {
        context: &'a Context,
        site: Site,
        timer: Option<Timer>,
        #[pin]
        wait: Option<Wait<Until<'a, Scope>>>,
    }
}

impl Done<'_> {
    /// Found by `select!` ahead of the method that all other futures get.
    #[doc(hidden)]
    pub fn into_select_case(self) -> Self {
        self
    }

    /// Whether the deadline has passed; if not, `cx` is woken when it does.
    fn is_due(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> bool {
        let this = self.project();
        let timer = |end| this.timer.get_or_insert_with(|| Timer::at(end)).poll(cx).is_ready();
        this.context.deadline.is_some_and(timer)
    }

    fn poll_now(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Cancelled> {
        if let Some(why) = self.context.err() {
            return Poll::Ready(why);
        }
        let due = self.as_mut().is_due(cx);
        let this = self.project();
        let cancelled = match this.wait.as_pin_mut() {
            _ if due => false,
            Some(wait) => task::ready!(wait.poll_now(cx).map(|()| true)),
            None => {
                let timed = this.context.deadline.is_some();
                let reason = if timed { WaitReason::Context } else { WaitReason::Forever };
                scheduler::waiting(reason, this.site, 0);
                return Poll::Pending;
            }
        };
        let seen = if cancelled { Cancelled::ByRequest } else { Cancelled::DeadlineExceeded };
        Poll::Ready(this.context.err().unwrap_or(seen))
    }
}

impl Future for Done<'_> {
    type Output = Cancelled;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Cancelled> {
        task::ready!(scheduler::poll_preempt(cx, self.site));
        self.poll_now(cx)
    }
}

#[doc(hidden)]
impl Case for Done<'_> {
    type Output = Cancelled;

    fn only_queues(&self) -> bool {
        self.context.deadline.is_none()
    }

    #[inline]
    fn may_be_ready(&self) -> bool {
        self.context.deadline.is_some() || self.context.err().is_some()
    }

    #[inline]
    fn attempt(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<Cancelled> {
        self.context.err().map_or(Poll::Pending, Poll::Ready)
    }

    unsafe fn enlist(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>, gate: &Gate) -> bool {
        !self.as_mut().is_due(cx)
            // SAFETY: our caller's promise.
            && self.project().wait.as_pin_mut().is_none_or(|wait| unsafe { wait.enlist(gate) })
    }

    #[inline]
    fn withdraw(self: Pin<&mut Self>) -> bool {
        self.project().wait.as_pin_mut().is_some_and(Wait::withdraw)
    }
}

impl fmt::Debug for Done<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Done").field(self.context).finish()
    }
}
