//! The strings and stacks of one unit, under handles that mean nothing outside it.

use std::borrow::Cow;
use std::ops::Range;

use gmpscope_wire::table;

use super::DecodeError;
use crate::dense::{Dense, Handle, handle};

handle! {
    /// A string in one unit's [`Tables`].
    LocalString
}
handle! {
    /// A stack in one unit's [`Tables`].
    LocalStack
}

/// A frame in one unit's [`Tables`].
#[derive(Clone, Copy, Debug)]
pub struct LocalFrame {
    /// The function's name.
    pub function: Option<LocalString>,
    /// The source file's path.
    pub file: Option<LocalString>,
    /// The line in it.
    pub line: u32,
}

/// Strings and stacks, packed end to end.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    text: Vec<u8>,
    /// Where each string ends. A generation can have a hundred thousand.
    strings: Dense<LocalString, usize>,
    frames: Vec<LocalFrame>,
    stacks: Dense<LocalStack, Range<usize>>,
}

impl Tables {
    /// Adds a string, which need not be UTF-8.
    #[inline]
    pub fn add_string(&mut self, text: &[u8]) -> LocalString {
        self.text.extend_from_slice(text);
        self.strings.push(self.text.len())
    }

    /// Adds a stack, leaf first.
    pub fn add_stack(&mut self, frames: impl IntoIterator<Item = LocalFrame>) -> LocalStack {
        let start = self.frames.len();
        self.frames.extend(frames);
        self.stacks.push(start..self.frames.len())
    }

    /// A string's bytes; empty for `None`.
    #[inline]
    pub fn bytes(&self, string: Option<LocalString>) -> &[u8] {
        // With no way to panic, the lookup costs nothing where its result goes unused.
        let end = |string: Option<_>| string.and_then(|string| self.strings.get(string).copied());
        let before = Handle::at(string.index().saturating_sub(1));
        self.text.get(end(before).unwrap_or(0)..end(string).unwrap_or(0)).unwrap_or_default()
    }

    /// A string as text; empty for `None`.
    pub fn text(&self, string: Option<LocalString>) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(string))
    }

    /// A stack's frames, leaf first.
    pub fn frames(&self, stack: LocalStack) -> &[LocalFrame] {
        &self.frames[self.stacks[stack].clone()]
    }
}

/// The entries of a table by their ids, which writers count up from 1.
pub struct Numbered<V> {
    low: Vec<Option<V>>,
    /// Ids far beyond the number of entries, which must not size `low`.
    high: foldhash::HashMap<u64, V>,
    len: u64,
}

impl<V> Default for Numbered<V> {
    fn default() -> Self {
        Self { low: Vec::new(), high: <_>::default(), len: 0 }
    }
}

impl<V: Copy> Numbered<V> {
    /// The entry with this id.
    #[inline(always)]
    pub fn get(&self, id: u64) -> Option<V> {
        let low = usize::try_from(id).ok().and_then(|id| *self.low.get(id)?);
        low.or_else(|| if self.high.is_empty() { None } else { self.get_high(id) })
    }

    #[cold]
    fn get_high(&self, id: u64) -> Option<V> {
        self.high.get(&id).copied()
    }

    /// Adds an entry and returns true, unless its id is taken.
    pub fn insert(&mut self, id: u64, value: V) -> bool {
        if self.get(id).is_some() {
            return false;
        }
        self.len += 1;
        if id < (1 << 16) + 4 * self.len {
            self.low.resize(self.low.len().max(id as usize + 1), None);
            self.low[id as usize] = Some(value);
        } else {
            self.high.insert(id, value);
        }
        true
    }
}

/// The handles that a file's string and stack ids stand for.
#[derive(Default)]
pub struct TableIds {
    /// By string id.
    pub strings: Numbered<LocalString>,
    /// By stack id.
    pub stacks: Numbered<LocalStack>,
}

impl TableIds {
    /// The string with this id; 0 is none.
    #[inline(always)]
    pub fn string(&self, id: u64) -> Result<Option<LocalString>, DecodeError> {
        look_up(&self.strings, id, "string")
    }

    /// The stack with this id; 0 is none.
    #[inline(always)]
    pub fn stack(&self, id: u64) -> Result<Option<LocalStack>, DecodeError> {
        look_up(&self.stacks, id, "stack")
    }

    pub(crate) fn read_strings(
        &mut self,
        payload: &[u8],
        tables: &mut Tables,
    ) -> Result<(), DecodeError> {
        let mut at = 1;
        while at < payload.len() {
            let Some((id, text)) = table::read_string(payload, &mut at) else {
                return Err(DecodeError::Malformed("string table"));
            };
            if !self.strings.insert(id, tables.add_string(text)) {
                return Err(DecodeError::Redefined("string", id));
            }
        }
        Ok(())
    }

    pub(crate) fn read_stacks(
        &mut self,
        payload: &[u8],
        tables: &mut Tables,
    ) -> Result<(), DecodeError> {
        let (mut at, mut frames, mut resolved) = (1, Vec::new(), Vec::new());
        while at < payload.len() {
            let id = table::read_stack(payload, &mut at, &mut frames);
            let id = id.ok_or(DecodeError::Malformed("stack table"))?;
            for table::Frame { function, file, line, .. } in frames.drain(..) {
                let line = line.try_into().unwrap_or(0);
                resolved.push(LocalFrame {
                    function: self.string(function)?,
                    file: self.string(file)?,
                    line,
                });
            }
            if !self.stacks.insert(id, tables.add_stack(resolved.drain(..))) {
                return Err(DecodeError::Redefined("stack", id));
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn look_up<V: Copy>(
    ids: &Numbered<V>,
    id: u64,
    what: &'static str,
) -> Result<Option<V>, DecodeError> {
    match ids.get(id) {
        None if id != 0 => Err(DecodeError::Undefined(what, id)),
        found => Ok(found),
    }
}
