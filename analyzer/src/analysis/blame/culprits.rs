//! Turns charges into culprits with names, and sites into words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::charge::{Charge, Doing, Part, Spot};
use super::ledger::{Account, Class, Debt, Site};
use crate::Nanos;
use crate::timeline::{Frame, GoId, Reason, StackId, State, Symbols, Text, naming};

/// Servers whose goroutines all have one function, which therefore names nobody.
const SERVERS: &[&str] =
    &["google.golang.org/grpc", "github.com/valyala/fasthttp", "hyper", "axum", "tower"];

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// The goroutines of one function.
    Goroutine,
    /// The garbage collector.
    Collector,
    /// The operating system, which did not run a thread.
    System,
}

/// One thing that a culprit did.
#[derive(Clone, Debug, Serialize)]
pub struct Act {
    /// What.
    pub doing: Doing,
    /// Where.
    pub location: Option<Frame>,
    /// The time that others lost to it.
    pub blamed_ns: Nanos,
    /// The stack that cost most, leaf first.
    pub stack: Vec<Frame>,
}

/// A root cause of lost time.
#[derive(Clone, Debug, Serialize)]
pub struct Culprit {
    /// Its function, or a name in brackets if it is no goroutine; `None` if it showed no stack.
    pub function: Option<Text>,
    /// What it is.
    pub kind: Party,
    /// Its share of the time explained, from 0 to 1.
    pub share: f64,
    /// The time that was lost to it, summed over its victims.
    pub blamed_ns: Nanos,
    /// The goroutine that cost a single victim most.
    pub goroutine: Option<GoId>,
    /// What it did, costliest first; never empty.
    pub acts: Vec<Act>,
}

impl Culprit {
    /// Its name, for a sentence.
    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or("a goroutine with no stack")
    }

    /// What it mostly did, as in `asleep in main.reload (cache.go:12)`.
    pub fn deed(&self) -> String {
        let Act { doing, location, .. } = &self.acts[0];
        match location {
            Some(location) => format!("{} at {location}", doing.label()),
            None => doing.label().into(),
        }
    }
}

/// The function of the goroutine that has this stack.
pub fn entry_of(stack: Option<StackId>, symbols: &Symbols) -> Option<Text> {
    let frames = || symbols.frames(stack).rev();
    let (index, _) = naming::entry(frames().map(|frame| &*frame.function))?;
    Some(frames().nth(index)?.function.clone())
}

/// The function that answers for a stack: its goroutine's or, in a server's goroutine, the user's innermost.
pub fn function_of(stack: Option<StackId>, symbols: &Symbols) -> Option<Text> {
    let entry = &entry_of(stack, symbols)?;
    let is_shared = |function: &str| {
        let function = function.trim_start_matches('<');
        naming::is_standard(function) || SERVERS.iter().any(|server| function.starts_with(server))
    };
    let innermost =
        || symbols.frames(stack).map(|frame| &frame.function).find(|name| !is_shared(name));
    Some(is_shared(entry).then(innermost).flatten().unwrap_or(entry).clone())
}

fn accused(charge: Charge, symbols: &Symbols) -> (Party, Option<Text>) {
    const COLLECTOR: &[&str] = &["runtime.gcBgMarkWorker", "runtime.bgsweep", "runtime.bgscavenge"];
    let function = charge.spot.function(symbols);
    match charge.doing {
        Doing::NoThread | Doing::Silence => (Party::System, Some("(operating system)".into())),
        doing
            if doing == Doing::Collecting
                || function.as_deref().is_some_and(|name| COLLECTOR.contains(&name)) =>
        {
            (Party::Collector, Some("(garbage collector)".into()))
        }
        _ => (Party::Goroutine, function),
    }
}

/// The culprits of some accounts, costliest first.
pub fn of_accounts<'a>(
    accounts: impl IntoIterator<Item = &'a Account>,
    symbols: &Symbols,
) -> Vec<Culprit> {
    let debts = accounts.into_iter().flat_map(|account| &account.debts);
    rank(debts.map(|(&charge, &debt)| (charge, debt)), symbols)
}

/// The culprits of one case, costliest first.
pub fn of_parts(parts: &[Part], symbols: &Symbols) -> Vec<Culprit> {
    let debt = |part: &Part| Debt { amount: part.amount, most: (part.amount, part.who) };
    rank(parts.iter().map(|part| (part.charge, debt(part))), symbols)
}

fn rank(debts: impl Iterator<Item = (Charge, Debt)>, symbols: &Symbols) -> Vec<Culprit> {
    let mut by_charge = BTreeMap::<Charge, Debt>::new();
    for (charge, debt) in debts {
        let sum = by_charge.entry(charge).or_default();
        *sum = Debt { amount: sum.amount + debt.amount, most: sum.most.max(debt.most) };
    }
    let total = by_charge.values().map(|debt| debt.amount).sum();
    let mut by_party = BTreeMap::<_, Vec<_>>::new();
    for (charge, debt) in by_charge {
        by_party.entry(accused(charge, symbols)).or_default().push((charge, debt));
    }
    let culprits = by_party.into_iter().map(|((kind, function), debts)| {
        let blamed_ns: Nanos = debts.iter().map(|(_, debt)| debt.amount).sum();
        let goroutine = debts.iter().map(|(_, debt)| debt.most).max().and_then(|(_, who)| who);
        let share = blamed_ns.share_of(total).unwrap_or(0.0);
        Culprit { function, kind, share, blamed_ns, goroutine, acts: acts(debts, symbols) }
    });
    let mut culprits: Vec<_> = culprits.collect();
    culprits.sort_by_key(|culprit| Reverse(culprit.blamed_ns));
    culprits
}

fn acts(mut debts: Vec<(Charge, Debt)>, symbols: &Symbols) -> Vec<Act> {
    const MOST: usize = 5;
    debts.sort_by_key(|(_, debt)| Reverse(debt.amount));
    let mut by_line = BTreeMap::new();
    for (Charge { doing, spot }, debt) in debts {
        let stack = spot.stack();
        by_line
            .entry((doing, symbols.site(stack).filter(|frame| !naming::is_system(&frame.function))))
            .or_insert((Nanos::ZERO, stack))
            .0 += debt.amount;
    }
    let mut lines: Vec<_> = by_line.into_iter().collect();
    lines.sort_by_key(|&(_, (amount, _))| Reverse(amount));
    let act = |((doing, location), (blamed_ns, stack)): ((_, Option<&Frame>), _)| Act {
        doing,
        location: location.cloned(),
        blamed_ns,
        stack: symbols.stack(stack),
    };
    lines.into_iter().take(MOST).map(act).collect()
}

impl Spot {
    /// The function that answers for it.
    pub fn function(self, symbols: &Symbols) -> Option<Text> {
        match self {
            Self::Function(name) => symbols.text(Some(name)),
            _ => function_of(self.stack(), symbols),
        }
    }
}

impl Site {
    /// The victims' function.
    pub fn victim(&self, symbols: &Symbols) -> Option<Text> {
        function_of(self.stack, symbols).or_else(|| symbols.text(self.function))
    }

    /// What the time was spent on, as in `lock` or `chan send`.
    pub fn label(&self, symbols: &Symbols) -> Text {
        match (self.class, self.state) {
            (Class::Gc, _) => "GC assist".into(),
            (Class::Lock, _) => "lock".into(),
            (Class::Proc, _) if self.reason == Reason::SLEEP => "late timer".into(),
            (_, State::Unknown) => "several goroutines".into(),
            (_, State::Waiting) => symbols.reason(self.reason).unwrap_or_else(|| "waiting".into()),
            (_, state) => state.label().into(),
        }
    }
}
