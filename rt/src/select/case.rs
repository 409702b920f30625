//! What `select!` needs from one case, and from a list of them.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::wait::Gate;

/// One case. Unless it was served, a case that is not enlisted has no effect outside `attempt`.
pub trait Case {
    /// What the case's pattern binds.
    type Output;

    /// Whether the case waits in queues only, so that nothing needs polling while it is enlisted.
    fn only_queues(&self) -> bool;

    /// False only if an attempt is not worth making.
    #[inline]
    fn may_be_ready(&self) -> bool {
        true
    }

    /// Completes the case if it was served or needs no waiting. It must not be enlisted.
    fn attempt(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output>;

    /// Joins the case's queue, behind `gate`. Returns false instead if it has become ready.
    ///
    /// # Safety
    ///
    /// `gate` must stay in place until `withdraw` is called or the case is dropped.
    unsafe fn enlist(self: Pin<&mut Self>, cx: &mut Context<'_>, gate: &Gate) -> bool;

    /// Leaves the queue, and returns whether the case was served.
    fn withdraw(self: Pin<&mut Self>) -> bool;
}

/// Makes a case of a future whose `wait` field is a selectable `Wait`.
macro_rules! queued_case {
    ($name:ident<$parameter:ident> -> $output:ty) => {
        impl<$parameter> $name<'_, $parameter> {
            /// Found by `select!` ahead of the method that all other futures get.
            #[doc(hidden)]
            #[inline]
            pub fn into_select_case(self) -> Self {
                self
            }
        }

        #[doc(hidden)]
        impl<$parameter> $crate::select::Case for $name<'_, $parameter> {
            type Output = $output;

            #[inline]
            fn only_queues(&self) -> bool {
                true
            }

            #[inline]
            fn may_be_ready(&self) -> bool {
                self.wait.may_be_ready()
            }

            #[inline]
            fn attempt(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<$output> {
                self.project().wait.attempt()
            }

            #[inline]
            unsafe fn enlist(
                self: Pin<&mut Self>,
                _: &mut Context<'_>,
                gate: &$crate::wait::Gate,
            ) -> bool {
                // SAFETY: our caller's promise.
                unsafe { self.project().wait.enlist(gate) }
            }

            #[inline]
            fn withdraw(self: Pin<&mut Self>) -> bool {
                self.project().wait.withdraw()
            }
        }
    };
}
pub(crate) use queued_case;

/// Makes a case of any other future.
pub trait AnyFuture: IntoFuture + Sized {
    /// Wraps the future.
    #[inline]
    fn into_select_case(self) -> Polled<Self::IntoFuture> {
        Polled { future: self.into_future() }
    }
}

impl<F: IntoFuture> AnyFuture for F {}

pin_project! {
    /// A future as a case. It is only polled while no other case is enlisted, so it cannot finish
    /// together with one.
    pub struct Polled<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Case for Polled<F> {
    type Output = F::Output;

    fn only_queues(&self) -> bool {
        false
    }

    #[inline]
    fn attempt(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }

    unsafe fn enlist(self: Pin<&mut Self>, _: &mut Context<'_>, _: &Gate) -> bool {
        true
    }

    fn withdraw(self: Pin<&mut Self>) -> bool {
        false
    }
}

/// Which case of a list was taken.
#[derive(Debug)]
pub enum Taken<A, B> {
    /// The first.
    This(A),
    /// One of the rest.
    Later(B),
}

/// The steps of [`Case`], for a list.
pub trait Cases {
    /// Nested [`Taken`]s.
    type Output;
    /// How many cases there are.
    const LEN: u32;

    /// Whether any case's guard enables it.
    fn any_enabled(&self) -> bool;
    /// A bit for each case that is worth attempting, the first case lowest.
    fn candidates(&self) -> u64;
    /// Whether every case only waits in queues.
    fn only_queues(&self) -> bool;
    /// Attempts one case.
    fn attempt(self: Pin<&mut Self>, index: u32, cx: &mut Context<'_>) -> Poll<Self::Output>;
    /// Enlists cases until one is ready.
    ///
    /// # Safety
    ///
    /// As for [`Case::enlist`].
    unsafe fn enlist(self: Pin<&mut Self>, cx: &mut Context<'_>, gate: &Gate) -> bool;
    /// Withdraws every case, and returns the index of the one that was served.
    fn withdraw(self: Pin<&mut Self>) -> Option<u32>;
}

pin_project! {
    /// A case, its guard, and the cases after it.
    pub struct List<A, B> {
        enabled: bool,
        #[pin]
        case: A,
        #[pin]
        rest: B,
    }
}

impl<A, B> List<A, B> {
    /// Puts a case before the `rest`.
    #[inline]
    pub fn new(enabled: bool, case: A, rest: B) -> Self {
        Self { enabled, case, rest }
    }
}

impl<A: Case, B: Cases> Cases for List<A, B> {
    type Output = Taken<A::Output, B::Output>;
    const LEN: u32 = B::LEN + 1;

    #[inline]
    fn any_enabled(&self) -> bool {
        self.enabled || self.rest.any_enabled()
    }

    #[inline]
    fn candidates(&self) -> u64 {
        self.rest.candidates() << 1 | u64::from(self.enabled & self.case.may_be_ready())
    }

    #[inline]
    fn only_queues(&self) -> bool {
        (!self.enabled || self.case.only_queues()) && self.rest.only_queues()
    }

    #[inline]
    fn attempt(self: Pin<&mut Self>, index: u32, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match index {
            0 => this.case.attempt(cx).map(Taken::This),
            _ => this.rest.attempt(index - 1, cx).map(Taken::Later),
        }
    }

    #[inline]
    unsafe fn enlist(self: Pin<&mut Self>, cx: &mut Context<'_>, gate: &Gate) -> bool {
        let this = self.project();
        // SAFETY: our caller's promise.
        unsafe { (!*this.enabled || this.case.enlist(cx, gate)) && this.rest.enlist(cx, gate) }
    }

    #[inline]
    fn withdraw(self: Pin<&mut Self>) -> Option<u32> {
        let this = self.project();
        let served = this.case.withdraw();
        let later = this.rest.withdraw();
        if served { Some(0) } else { later.map(|index| index + 1) }
    }
}

/// The end of a list.
impl Cases for () {
    type Output = std::convert::Infallible;
    const LEN: u32 = 0;

    #[inline]
    fn any_enabled(&self) -> bool {
        false
    }

    #[inline]
    fn candidates(&self) -> u64 {
        0
    }

    #[inline]
    fn only_queues(&self) -> bool {
        true
    }

    #[inline]
    fn attempt(self: Pin<&mut Self>, _: u32, _: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Pending
    }

    #[inline]
    unsafe fn enlist(self: Pin<&mut Self>, _: &mut Context<'_>, _: &Gate) -> bool {
        true
    }

    #[inline]
    fn withdraw(self: Pin<&mut Self>) -> Option<u32> {
        None
    }
}
