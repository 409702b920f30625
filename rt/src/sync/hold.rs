//! Taking and releasing a [`RawMutex`] on behalf of the value that contains it.
//!
//! An uncontended lock costs two atomic operations, and every store before one delays it. So the future
//! and the guard each keep one pointer, and the wait is only built if the first try fails.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::raw_mutex::{Holder, RawMutex, Take, Turn};
use crate::wait::Wait;
use crate::wait::scheduler::{self, Site, WaitReason};

/// Something that has one mutex, always the same.
pub(super) trait Lockable {
    fn raw(&self) -> &RawMutex;

    /// `confined` says that the result will stay pinned inside the current goroutine.
    #[inline]
    fn hold(&self, reason: WaitReason, confined: bool, site: Site) -> Holding<'_, Self> {
        Holding { owner: self, reason, confined, site, wait: None }
    }

    #[inline]
    fn try_hold(&self, confined: bool) -> Option<Held<'_, Self>> {
        let holder = Holder::current(confined);
        self.raw().try_lock(holder).then(|| Held { owner: self, holder })
    }
}

impl Lockable for RawMutex {
    #[inline]
    fn raw(&self) -> &RawMutex {
        self
    }
}

/// Unlocks when dropped.
pub(super) struct Held<'a, L: Lockable + ?Sized> {
    pub(super) owner: &'a L,
    holder: Holder,
}

impl<L: Lockable + ?Sized> Drop for Held<'_, L> {
    #[inline]
    fn drop(&mut self) {
        self.owner.raw().unlock(self.holder);
    }
}

pin_project_lite::pin_project! {
    pub(super) struct Holding<'a, L: ?Sized> {
        owner: &'a L,
        reason: WaitReason,
        confined: bool,
        site: Site,
        #[pin]
        wait: Option<Wait<Take<'a>>>,
    }
}

impl<L: Lockable + ?Sized> Holding<'_, L> {
    #[cold]
    fn poll_contended(self: Pin<&mut Self>, cx: &Context<'_>) -> Poll<Holder> {
        let mut this = self.project();
        if this.wait.is_none() {
            let take = Take { mutex: this.owner.raw(), reason: *this.reason };
            let turn = Turn::new(Holder::current(*this.confined));
            this.wait.set(Some(Wait::new(take, turn, this.site)));
        }
        this.wait.as_pin_mut().map_or(Poll::Pending, |wait| wait.poll_now(cx))
    }
}

impl<'a, L: Lockable + ?Sized> Future for Holding<'a, L> {
    type Output = Held<'a, L>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Held<'a, L>> {
        let owner = self.owner;
        if self.wait.is_none() {
            ready!(scheduler::poll_preempt(cx, self.site));
            if let Some(held) = owner.try_hold(self.confined) {
                return Poll::Ready(held);
            }
        }
        self.poll_contended(cx).map(|holder| Held { owner, holder })
    }
}
