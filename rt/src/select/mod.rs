//! The syntax of `select!`. The items here are only public for its expansion.

mod case;
mod future;

pub(crate) use case::queued_case;
pub use case::{AnyFuture, Case, Cases, List, Polled, Taken};
pub use future::{After, AtOnce, Fallback, NoFallback, Select};

/// Waits for the first of several operations, and carries out only that one: Go's `select`.
///
/// | Arm | Taken when |
/// |---|---|
/// | `PATTERN = FUTURE => BODY` | the future is ready |
/// | `PATTERN = FUTURE, if CONDITION => BODY` | the same, if the condition held at the start |
/// | `default => BODY` | no case is ready now |
/// | `timeout(DURATION) => BODY` | no case was ready for that long |
///
/// ```
/// use std::time::Duration;
/// use gmpscope_rt::{block_on, chan, select};
///
/// block_on(async {
///     let (_urgent, alarms) = chan::unbuffered::<&str>();
///     let (jobs, _workers) = chan::buffered(1);
///     let outcome = select! {
///         alarm = alarms.recv() => alarm.unwrap_or("no more alarms"),
///         sent = jobs.send(7) => if sent.is_ok() { "queued" } else { "closed" },
///         timeout(Duration::from_secs(1)) => "busy",
///     };
///     assert_eq!(outcome, "queued");
/// });
/// ```
///
/// Among cases that are ready, each is equally likely. Patterns must be irrefutable. Every condition
/// and future expression is evaluated once, in order; the futures are dropped before the body runs.
/// With no enabled case and no `default` or `timeout`, it waits for ever.
///
/// A case that is directly a channel's `send`, `send_from` or `recv` happens only if it is the one
/// taken. Any other future may be a case too, and is cancelled by being dropped.
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => { $crate::__select!(@head [] [] $($arms)*) };
}

/// Parses the arms into `[(pattern, condition, future, body)...]` and `[(fallback, body)]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@head $cases:tt $fallback:tt default => $($rest:tt)*) => {
        $crate::__select!(@body $cases $fallback (fallback $crate::select::AtOnce) $($rest)*)
    };
    (@head $cases:tt $fallback:tt timeout($limit:expr) => $($rest:tt)*) => {
        $crate::__select!(@body $cases $fallback (fallback $crate::select::After::new($limit)) $($rest)*)
    };
    (@head $cases:tt $fallback:tt $pattern:pat = $future:expr, if $condition:expr => $($rest:tt)*) => {
        $crate::__select!(@body $cases $fallback (case $pattern, $condition, $future) $($rest)*)
    };
    (@head $cases:tt $fallback:tt $pattern:pat = $future:expr => $($rest:tt)*) => {
        $crate::__select!(@body $cases $fallback (case $pattern, true, $future) $($rest)*)
    };
    (@head $cases:tt []) => {
        $crate::__select!(@head $cases [($crate::select::NoFallback, ::core::unreachable!())])
    };
    (@head [$($cases:tt)*] [($fallback:expr, $otherwise:expr)]) => {{
        #[allow(unused_imports)]
        use $crate::select::AnyFuture as _;
        let taken = $crate::select::Select::new($crate::__select!(@list $($cases)*), $fallback).await;
        match taken {
            ::core::option::Option::Some(taken) => $crate::__select!(@match taken $($cases)*),
            ::core::option::Option::None => $otherwise,
        }
    }};
    (@head $cases:tt [$first:tt $($more:tt)+]) => {
        ::core::compile_error!("select! takes one `default` or one `timeout`, not more")
    };

    // As in `match`, a block needs no comma after it.
    (@body $cases:tt $fallback:tt $head:tt $body:block, $($rest:tt)*) => {
        $crate::__select!(@arm $cases $fallback $head $body, $($rest)*)
    };
    (@body $cases:tt $fallback:tt $head:tt $body:block $($rest:tt)*) => {
        $crate::__select!(@arm $cases $fallback $head $body, $($rest)*)
    };
    (@body $cases:tt $fallback:tt $head:tt $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@arm $cases $fallback $head $body, $($($rest)*)?)
    };

    (@arm [$($cases:tt)*] $fallback:tt (case $($head:tt)*) $body:expr, $($rest:tt)*) => {
        $crate::__select!(@head [$($cases)* ($($head)*, $body)] $fallback $($rest)*)
    };
    (@arm $cases:tt [$($fallback:tt)*] (fallback $head:expr) $body:expr, $($rest:tt)*) => {
        $crate::__select!(@head $cases [$($fallback)* ($head, $body)] $($rest)*)
    };

    (@list) => { () };
    (@list ($pattern:pat, $condition:expr, $future:expr, $body:expr) $($rest:tt)*) => {
        $crate::select::List::new($condition, $future.into_select_case(), $crate::__select!(@list $($rest)*))
    };

    (@match $taken:ident) => { match $taken {} };
    (@match $taken:ident ($pattern:pat, $condition:expr, $future:expr, $body:expr) $($rest:tt)*) => {
        match $taken {
            $crate::select::Taken::This(output) => {
                let $pattern = output;
                $body
            }
            $crate::select::Taken::Later(later) => $crate::__select!(@match later $($rest)*),
        }
    };
}
