//! Sums explained time by where it was lost, and keeps the worst cases. It does not know names.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::charge::{Charge, Part, Spot};
use crate::Nanos;
use crate::timeline::{GoId, Name, Reason, StackId, State};

/// Past this many sums, new ones do not tell stacks apart, which bounds memory.
const MOST_DEBTS: usize = 400_000;

/// Why a span counts as lost time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// It was runnable, or its timer was due.
    Proc,
    /// It helped the collector, or waited for it.
    Gc,
    /// It waited for a lock.
    Lock,
    /// It waited at a channel that is used as a lock or a pool.
    Turns,
    /// It waited for a receiver.
    Send,
    /// It was part of a request.
    Request,
}

/// Where and how time was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub class: Class,
    pub state: State,
    pub reason: Reason,
    /// Where it waited; `None` while it ran or was runnable.
    pub stack: Option<StackId>,
    /// The victim's function.
    pub function: Option<Name>,
    /// The [`magnitude`] of the wait or request, where only long ones will count.
    pub magnitude: u8,
}

/// A number that grows by four whenever the length doubles.
#[inline]
pub fn magnitude(length: Nanos) -> u8 {
    let octave = (length.0 | 4).ilog2();
    (octave * 4) as u8 + (length.0 >> (octave - 2) & 3) as u8
}

/// One stall or request.
#[derive(Clone, Debug)]
pub struct Case {
    pub goroutine: GoId,
    pub start: Nanos,
    pub end: Nanos,
    /// Where most of its time went.
    pub site: Site,
    pub parts: Vec<Part>,
}

impl Case {
    pub fn length(&self) -> Nanos {
        self.end - self.start
    }
}

/// The longest cases, longest first. Of those that wait together at one site, only the longest.
#[derive(Clone, Debug, Default)]
pub struct Worst(pub Vec<Case>);

impl Worst {
    const MOST: usize = 5;

    #[inline]
    pub fn admits(&self, length: Nanos) -> bool {
        self.0.get(Self::MOST - 1).is_none_or(|least| length > least.length())
    }

    pub fn offer(&mut self, new: Case) {
        let place = |case: &Case| (case.site.state, case.site.stack);
        let is_alike =
            |old: &Case| old.start < new.end && new.start < old.end && place(old) == place(&new);
        if self.0.iter().all(|old| !is_alike(old) || old.length() < new.length()) {
            self.0.retain(|old| !is_alike(old));
            self.0.push(new);
            self.0.sort_by_key(|case| (Reverse(case.length()), case.start));
            self.0.truncate(Self::MOST);
        }
    }
}

/// What one charge has cost one site.
#[derive(Clone, Copy, Debug, Default)]
pub struct Debt {
    pub amount: Nanos,
    /// The most in one case, and the goroutine charged with it.
    pub most: (Nanos, Option<GoId>),
}

/// The time lost at one site.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub count: u64,
    pub total: Nanos,
    pub worst: Worst,
    pub debts: HashMap<Charge, Debt>,
}

#[derive(Default)]
pub struct Ledger {
    accounts: HashMap<Site, Account>,
    debts: usize,
}

impl Ledger {
    /// Adds `count` spans that are alike and together lasted `total`.
    pub fn add(&mut self, site: Site, count: u64, total: Nanos, parts: &[Part]) -> &mut Account {
        let account = self.accounts.entry(site).or_default();
        account.count += count;
        account.total += total;
        let before = account.debts.len();
        for part in parts {
            let fits = self.debts < MOST_DEBTS || account.debts.contains_key(&part.charge);
            let charge =
                if fits { part.charge } else { Charge { spot: Spot::Unknown, ..part.charge } };
            let debt = account.debts.entry(charge).or_default();
            debt.amount += part.amount;
            debt.most = debt.most.max((Nanos(part.amount.0 / count.max(1)), part.who));
        }
        self.debts += account.debts.len() - before;
        account
    }

    /// Every account, by site.
    pub fn close(self) -> Vec<(Site, Account)> {
        let mut accounts: Vec<_> = self.accounts.into_iter().collect();
        accounts.sort_unstable_by_key(|&(site, _)| site);
        accounts
    }
}
