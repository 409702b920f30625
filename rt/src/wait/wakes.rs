//! Wakes that are put off until a lock is released, since a waker may run any code.

use super::scheduler::{Site, Waiter};

#[derive(Default)]
#[must_use = "served waits sleep for ever unless they are woken"]
pub(crate) struct Wakes {
    first: Option<Waiter>,
    rest: Option<More>,
}

/// Boxed, and passed by value, so that the usual single wake stays in three registers.
type More = Box<Vec<Waiter>>;

#[cold]
fn extended(rest: Option<More>, waiter: Waiter) -> More {
    let mut rest = rest.unwrap_or_default();
    rest.push(waiter);
    rest
}

impl Wakes {
    #[inline(always)]
    pub(super) fn push(&mut self, waiter: Waiter) {
        match self.first {
            None => self.first = Some(waiter),
            Some(_) => self.rest = Some(extended(self.rest.take(), waiter)),
        }
    }

    /// `site` is the call that caused the wakes; a destructor has none.
    #[inline(always)]
    pub(crate) fn deliver(self, site: Option<Site>) {
        let Self { first, rest } = self;
        if let Some(first) = first {
            wake(first, site);
        }
        if let Some(rest) = rest {
            wake_all(*rest, site);
        }
    }
}

#[inline(always)]
fn wake(waiter: Waiter, site: Option<Site>) {
    match site {
        Some(site) => waiter.wake_at(site),
        None => waiter.wake(),
    }
}

#[inline(never)]
fn wake_all(waiters: Vec<Waiter>, site: Option<Site>) {
    waiters.into_iter().for_each(|waiter| wake(waiter, site));
}
