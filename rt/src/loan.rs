//! Shared ownership like `Arc`'s, for when one core makes the references and another drops them.
//!
//! Loans made and loans returned are counted on different cache lines, and set against each other
//! only when the lender goes.

use std::ops::Deref;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use crate::atomics::AtomicU64;
use crate::atomics::Ordering::{AcqRel, Relaxed};

struct Account<T> {
    made: CachePadded<AtomicU64>,
    /// Counts down from zero with each return. The lender's last act is to add `made`, after which
    /// this is the number of loans left.
    balance: CachePadded<AtomicU64>,
    value: T,
}

/// Owns a value together with its loans.
pub(crate) struct Lender<T>(NonNull<Account<T>>);

/// Keeps a lender's value alive.
pub(crate) struct Loan<T>(NonNull<Account<T>>);

macro_rules! shares {
    ($($owner:ident),*) => {$(
        // SAFETY: as for `Arc`: the value is shared between threads, and dropped on any of them.
        unsafe impl<T: Send + Sync> Send for $owner<T> {}
        // SAFETY: as above.
        unsafe impl<T: Send + Sync> Sync for $owner<T> {}

        impl<T> $owner<T> {
            #[inline]
            fn account(&self) -> &Account<T> {
                // SAFETY: it is freed only once the lender and every loan are gone.
                unsafe { self.0.as_ref() }
            }
        }

        impl<T> Deref for $owner<T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.account().value
            }
        }
    )*};
}
shares!(Lender, Loan);

impl<T> Lender<T> {
    pub fn new(value: T) -> Self {
        let [made, balance] = [0; 2].map(|zero| AtomicU64::new(zero).into());
        Self(Box::leak(Box::new(Account { made, balance, value })).into())
    }

    #[inline]
    pub fn lend(&self) -> Loan<T> {
        self.account().made.fetch_add(1, Relaxed);
        Loan(self.0)
    }
}

impl<T> Drop for Lender<T> {
    fn drop(&mut self) {
        let made = self.account().made.load(Relaxed);
        if self.account().balance.fetch_add(made, AcqRel).wrapping_add(made) == 0 {
            // SAFETY: every loan has been returned, and AcqRel orders their uses before this.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

impl<T> Drop for Loan<T> {
    #[inline]
    fn drop(&mut self) {
        if self.account().balance.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: the balance is positive only after the lender has gone, and this was the last loan.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
