//! Turns a wait's result into a guard.

use std::pin::Pin;
use std::task::{Context, Poll};

/// An `async` block would do, but it holds its future twice: once captured, and once awaited.
#[inline]
pub(crate) fn map<F: Future, T, M: FnMut(F::Output) -> T>(future: F, convert: M) -> Map<F, M> {
    Map { future, convert }
}

pin_project_lite::pin_project! {
    pub(crate) struct Map<F, M> {
        #[pin]
        future: F,
        convert: M,
    }
}

impl<F: Future, T, M: FnMut(F::Output) -> T> Future for Map<F, M> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = self.project();
        this.future.poll(cx).map(this.convert)
    }
}
