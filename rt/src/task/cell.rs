//! What follows a goroutine's header: its future, then its output. All that depends on their types is here.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::header::{Goroutine, Header};
use super::join::JoinError;
use super::pool::{CELL_ALIGN, Class};
use super::waker;

pub(super) type Output<F> = Result<<F as Future>::Output, JoinError>;

/// The future until the goroutine completes, then its output until someone takes it.
#[repr(C)]
union Stage<F: Future> {
    future: ManuallyDrop<F>,
    output: ManuallyDrop<Output<F>>,
}

pub(super) struct Vtable {
    /// Polls the future, or drops it if told to abort. True once it is gone.
    pub run: unsafe fn(Goroutine, bool) -> bool,
    /// Moves the output to the given place.
    pub take: unsafe fn(Goroutine, *mut ()),
    pub name: fn() -> &'static str,
    pub class: Class,
    /// The cell, and the box that holds a future too large for one.
    pub bytes: usize,
}

/// The cell of a future `F`, for a goroutine named after `Name`.
pub(super) struct Cell<Name: ?Sized, F>(PhantomData<(F, Name)>);

impl<Name: ?Sized, F: Future> Cell<Name, F> {
    const OFFSET: usize = size_of::<Header>().next_multiple_of(align_of::<Stage<F>>());
    /// `None` if the stage does not fit a cell, which then points to it.
    const INLINE: Option<Class> = if align_of::<Stage<F>>() <= CELL_ALIGN {
        Class::of(Self::OFFSET + size_of::<Stage<F>>())
    } else {
        None
    };
    const CLASS: Class = match Self::INLINE {
        Some(class) => class,
        None => Class::of(size_of::<Header>() + size_of::<usize>()).unwrap(),
    };

    pub const VTABLE: &'static Vtable = &Vtable {
        run: Self::run,
        take: Self::take,
        name: type_name::<Name>,
        class: Self::CLASS,
        bytes: Self::CLASS.bytes() + if Self::INLINE.is_some() { 0 } else { size_of::<Stage<F>>() },
    };

    fn box_slot(goroutine: Goroutine) -> *mut *mut Stage<F> {
        goroutine.as_raw().wrapping_add(1).cast()
    }

    /// # Safety
    /// The cell is of this type, and `store` has been called on it unless the stage is inline.
    #[inline(always)]
    unsafe fn stage(goroutine: Goroutine) -> *mut Stage<F> {
        match Self::INLINE {
            Some(_) => goroutine.as_raw().wrapping_byte_add(Self::OFFSET).cast(),
            // SAFETY: `store` wrote the pointer.
            None => unsafe { Self::box_slot(goroutine).read() },
        }
    }

    /// # Safety
    /// The cell is vacant, of this type's class, and the caller's alone.
    #[inline(always)]
    pub unsafe fn store(goroutine: Goroutine, future: F) {
        // SAFETY: the class has room after the header for the stage or the pointer, whichever is used.
        unsafe {
            if Self::INLINE.is_none() {
                Self::box_slot(goroutine)
                    .write(Box::into_raw(Box::<Stage<F>>::new_uninit()).cast());
            }
            Self::stage(goroutine).cast::<F>().write(future);
        }
    }

    /// # Safety
    /// The cell is of this type and holds its future, and the caller is the one thread that runs it.
    unsafe fn run(goroutine: Goroutine, abort: bool) -> bool {
        // SAFETY: the caller vouches for the type.
        let stage = unsafe { Self::stage(goroutine) };
        let future = stage.cast::<F>();
        let polled = catch_unwind(AssertUnwindSafe(|| {
            if abort {
                return Poll::Ready(None);
            }
            let waker = waker::borrowed(goroutine);
            // SAFETY: the future is ours alone, and stays in place until it is dropped below.
            unsafe { Pin::new_unchecked(&mut *future) }
                .poll(&mut Context::from_waker(&waker))
                .map(Some)
        }));
        let mut output: Output<F> = match polled {
            Ok(Poll::Pending) => return false,
            Ok(Poll::Ready(value)) => value.ok_or_else(|| JoinError::cancelled(goroutine.id())),
            Err(panic) => Err(JoinError::panicked(goroutine.id(), panic)),
        };
        // SAFETY: the future is never touched again.
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| unsafe { future.drop_in_place() })) {
            let replaced =
                std::mem::replace(&mut output, Err(JoinError::panicked(goroutine.id(), panic)));
            contain(|| drop(replaced));
        }
        // SAFETY: the stage is empty, and nobody reads it before `complete`.
        unsafe { stage.cast::<Output<F>>().write(output) };

        let seen = goroutine.signal.complete();
        if !seen.is_joinable() {
            // SAFETY: without a handle the output is ours.
            contain(|| unsafe { discard::<F::Output>(goroutine) });
        } else if seen.has_joiner() {
            // SAFETY: the flag gave the slot to whoever completed the goroutine.
            let joiner = unsafe { (*goroutine.joiner.get()).take() };
            contain(|| joiner.into_iter().for_each(|joiner| joiner.wake()));
        }
        true
    }

    /// # Safety
    /// The cell is of this type, its output is there and is the caller's, and `to` has room for it.
    unsafe fn take(goroutine: Goroutine, to: *mut ()) {
        // SAFETY: as the caller vouches. The box was made in `store`, and is empty after the move.
        unsafe {
            let stage = Self::stage(goroutine);
            to.cast::<Output<F>>().write(stage.cast::<Output<F>>().read());
            if Self::INLINE.is_none() {
                drop(Box::from_raw(stage.cast::<MaybeUninit<Stage<F>>>()));
            }
        }
    }
}

/// # Safety
/// The goroutine's future had output `T`, which is stored and is the caller's.
pub(super) unsafe fn take_output<T>(goroutine: Goroutine) -> Result<T, JoinError> {
    let mut output = MaybeUninit::<Result<T, JoinError>>::uninit();
    // SAFETY: as the caller vouches; `take` fills the place.
    unsafe {
        (goroutine.vtable().take)(goroutine, output.as_mut_ptr().cast());
        output.assume_init()
    }
}

/// Drops an output that nobody will see, and reports it if it is a panic.
///
/// # Safety
/// As for [`take_output`].
pub(super) unsafe fn discard<T>(goroutine: Goroutine) {
    // SAFETY: passed on to the caller.
    if let Err(error) = unsafe { take_output::<T>(goroutine) }
        && error.is_panic()
    {
        eprintln!(
            "gmpscope-rt: {error} (started at {}, and never joined)",
            goroutine.entry().spawned_at
        );
    }
}

/// Runs user code whose panic has nowhere to go. The panic hook has printed it.
#[inline]
pub(crate) fn contain(user_code: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Even dropping the payload could panic.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(std::mem::forget);
    }
}
