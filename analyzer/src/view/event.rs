//! One event of the ordered stream.

use std::borrow::Cow;

use serde::Serialize;
use serde::ser::SerializeMap;

use crate::Nanos;
use crate::timeline::{Frame, GoId};

/// An event, borrowed for as long as it takes to write it.
#[derive(Debug)]
pub struct EventRow<'a> {
    /// When it happened.
    pub at: Nanos,
    /// Go's name for it, or the extension's.
    pub event: &'static str,
    /// The thread that it happened on.
    pub m: Option<u64>,
    /// The P that it happened on or to.
    pub p: Option<u64>,
    /// The goroutine that it happened to.
    pub goroutine: Option<GoId>,
    /// Whatever else it says, by name.
    pub details: &'a [(&'static str, Detail<'a>)],
    /// The line to show for its stack.
    pub site: Option<&'a Frame>,
    /// Its stack, leaf first, if that was asked for.
    pub stack: &'a [Frame],
}

/// A detail of an event.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Detail<'a> {
    /// An id or a quantity.
    Number(u64),
    /// Words.
    Text(Cow<'a, str>),
    /// It does not apply to this event, and is left out.
    Absent,
}

impl From<u64> for Detail<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a str> for Detail<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a, T: Into<Detail<'a>>> From<Option<T>> for Detail<'a> {
    fn from(detail: Option<T>) -> Self {
        detail.map_or(Self::Absent, Into::into)
    }
}

impl EventRow<'_> {
    /// The details that apply.
    pub fn details(&self) -> impl Iterator<Item = &(&'static str, Detail<'_>)> {
        self.details.iter().filter(|(_, detail)| !matches!(detail, Detail::Absent))
    }
}

impl Serialize for EventRow<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("time_ns", &self.at)?;
        map.serialize_entry("event", self.event)?;
        map.serialize_entry("m", &self.m)?;
        map.serialize_entry("p", &self.p)?;
        map.serialize_entry("goroutine", &self.goroutine)?;
        self.details().try_for_each(|(name, detail)| map.serialize_entry(name, detail))?;
        self.site.iter().try_for_each(|site| map.serialize_entry("site", site))?;
        if !self.stack.is_empty() {
            map.serialize_entry("stack", self.stack)?;
        }
        map.end()
    }
}
