//! What one input says about the goroutines alive at its end. Passes no verdict.

use std::sync::Arc;

use super::history::History;
use super::wait::Wait;
use crate::timeline::{Frame, naming};
use crate::{Damage, Nanos};

/// The goroutines of one process at one moment: from a dump, a profile, or the end of a trace.
#[derive(Clone, Debug)]
pub struct Census {
    /// What to call it in messages.
    pub name: String,
    /// What it was made from.
    pub kind: Kind,
    /// When it was taken, in nanoseconds since the Unix epoch, if that is recorded.
    pub taken: Option<i64>,
    /// When its file was written, which is usually when it was taken.
    pub saved: Option<i64>,
    /// What was lost from the input.
    pub damage: Option<Damage>,
    /// Why it shows too little to clear a program, if so.
    pub(super) too_short: Option<String>,
    pub(super) populations: Vec<Population>,
    /// By id. Profiles have none.
    pub(super) members: Vec<Member>,
    /// See [`Dump::addresses`](crate::decode::dump::Dump::addresses).
    pub(super) addresses: Vec<u64>,
    /// In a trace, how many goroutines of each function ended.
    pub(super) ended: foldhash::HashMap<Arc<str>, u64>,
}

/// The kinds of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An execution trace.
    Trace,
    /// Each goroutine's id and stack.
    Dump,
    /// A count for each stack.
    Profile,
    /// A count for each stack that the runtime proved leaked.
    LeakProfile,
}

/// Where goroutines come from and where they wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub function: Option<Arc<str>>,
    pub wait: Wait,
    pub blocked_at: Option<Frame>,
    pub created_at: Option<Frame>,
}

/// The part of a [`Site`] that every kind of input knows: the function, and where it waits.
pub(super) type Place<'a> = (Option<&'a str>, Option<&'a Frame>);

impl Site {
    pub fn place(&self) -> Place<'_> {
        (self.function.as_deref(), self.blocked_at.as_ref())
    }
}

/// The goroutines of one census that share a [`Site`] and a proof.
#[derive(Clone, Debug)]
pub(super) struct Population {
    pub site: Site,
    pub proof: Option<Proof>,
    pub count: u64,
    /// Whether this is the program's first goroutine.
    pub is_main: bool,
    /// One member's stack, leaf first.
    pub stack: Vec<Frame>,
    /// The `go` statements that led to them, nearest first.
    pub creators: Vec<Frame>,
    /// At least how long the longest has waited.
    pub waited: Option<Nanos>,
    /// In a dump, how many different ages in minutes they have.
    pub distinct_ages: usize,
    /// In a trace, what they and their siblings did.
    pub history: Option<History>,
    /// If all were started after a trace in which none stayed here: how many like them ended in it.
    pub ended_before: u64,
}

impl Population {
    /// One without members yet, doing what `words` say at `stack`.
    pub fn new(
        function: Option<Arc<str>>,
        words: Option<&str>,
        stack: Vec<Frame>,
        creators: Vec<Frame>,
    ) -> Self {
        let wait = Wait::of(words, &stack);
        // Where all is the standard library's, the goroutine's own function tells most.
        let users = |frame: &&Frame| {
            !naming::is_standard(&frame.function) && !naming::is_wrapper(&frame.function)
        };
        let own = || stack.iter().rfind(|frame| Some(&frame.function) == function.as_ref());
        let blocked_at =
            stack.iter().find(users).or_else(own).filter(|_| wait != Wait::Running).cloned();
        Self {
            proof: wait.is_endless().then_some(Proof::Endless),
            site: Site { function, wait, blocked_at, created_at: creators.first().cloned() },
            count: 0,
            is_main: false,
            stack,
            creators,
            waited: None,
            distinct_ages: 0,
            history: None,
            ended_before: 0,
        }
    }
}

/// How it is known that a goroutine can never wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Proof {
    /// A nil channel or an empty select.
    Endless,
    /// Marked in a dump, or listed in a leak profile.
    Marked,
    /// The runtime announced that all goroutines are asleep.
    Deadlock,
    /// Recorded in a trace by gmpscope's runtime, in these words.
    Stuck(&'static str),
}

/// One goroutine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Member {
    pub id: u64,
    pub parent: Option<std::num::NonZeroU64>,
    /// An index into [`Census::populations`].
    pub population: u32,
}

impl Census {
    /// How many of the program's own goroutines it holds.
    pub fn goroutines(&self) -> u64 {
        self.populations.iter().map(|population| population.count).sum()
    }

    pub(super) fn has_ids(&self) -> bool {
        matches!(self.kind, Kind::Trace | Kind::Dump)
    }

    /// Ids are given out in rising order, so this serves as the process's clock.
    pub(super) fn highest_id(&self) -> u64 {
        self.members.last().map_or(0, |member| member.id)
    }

    pub(super) fn population_of(&self, member: &Member) -> &Population {
        &self.populations[member.population as usize]
    }

    /// Every member, with the same goroutine in `other` if it is there.
    pub(super) fn paired<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Member, Option<&'a Member>)> {
        let mut others = other.members.iter().peekable();
        self.members.iter().map(move |member| {
            while others.next_if(|other| other.id < member.id).is_some() {}
            (member, others.next_if(|other| other.id == member.id))
        })
    }
}
