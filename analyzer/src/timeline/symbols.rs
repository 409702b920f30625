//! Names, frames and stacks for a whole run, interned by content so that generations share them.

use std::fmt;
use std::sync::Arc;

use foldhash::fast::RandomState;
use gmpscope_wire::table::MAX_FRAMES;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{Reason, naming};
use crate::dense::{Handle, handle};

/// Text from a trace, cheap to clone.
pub type Text = Arc<str>;

handle! {
    /// A function, file, task, region or label name.
    Name
}
handle! {
    /// A distinct [`Frame`].
    FrameId
}
handle! {
    /// A distinct, non-empty stack.
    StackId
}

/// A line of a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Frame {
    /// The function's full name.
    pub function: Text,
    /// The source file; empty if unknown.
    #[serde(serialize_with = "null_if_default")]
    pub file: Text,
    /// The line; 0 if unknown.
    #[serde(serialize_with = "null_if_default")]
    pub line: u32,
}

fn null_if_default<T: Default + PartialEq + Serialize, S: serde::Serializer>(
    value: &T,
    to: S,
) -> Result<S::Ok, S::Error> {
    Some(value).filter(|&value| *value != T::default()).serialize(to)
}

impl Frame {
    /// A frame with a name only.
    pub fn named(function: impl Into<Text>) -> Self {
        Self { function: function.into(), file: "".into(), line: 0 }
    }

    /// As in `/src/main.go:12`; the function, if the file is unknown.
    pub fn file_and_line(&self) -> String {
        match &*self.file {
            "" => self.function.to_string(),
            file => format!("{file}:{}", self.line),
        }
    }

    /// The file without its folders.
    pub fn file_name(&self) -> &str {
        self.file.rsplit(['/', '\\']).next().unwrap_or_default()
    }
}

/// As in `main.work (main.go:12)`: the file's folders are left out.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file_name() {
            "" => f.write_str(&self.function),
            file => write!(f, "{} ({file}:{})", self.function, self.line),
        }
    }
}

/// What a stack says about its goroutine.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub function: Option<Name>,
    pub is_final: bool,
    pub is_system: bool,
}

/// The names, frames, stacks and reasons met so far.
#[derive(Debug)]
pub struct Symbols {
    names: IndexSet<Text, RandomState>,
    frames: IndexMap<(Name, Name, u32), Frame, RandomState>,
    stacks: IndexMap<Box<[FrameId]>, (Entry, Reason), RandomState>,
    reasons: IndexSet<Text, RandomState>,
}

impl Default for Symbols {
    fn default() -> Self {
        let reasons = Reason::KNOWN.iter().map(|&text| text.into()).collect();
        Self { names: <_>::default(), frames: <_>::default(), stacks: <_>::default(), reasons }
    }
}

fn intern(set: &mut IndexSet<Text, RandomState>, text: &str) -> usize {
    set.get_index_of(text).unwrap_or_else(|| set.insert_full(text.into()).0)
}

impl Symbols {
    /// A name's text.
    #[inline]
    pub fn name(&self, name: Name) -> &Text {
        &self.names[name.index()]
    }

    /// The text of a name that may be unknown.
    pub fn text(&self, name: Option<Name>) -> Option<Text> {
        name.map(|name| self.name(name).clone())
    }

    /// A reason's text; `None` for [`Reason::NONE`].
    pub fn reason(&self, reason: Reason) -> Option<Text> {
        self.reason_text(reason).cloned()
    }

    /// The same, borrowed.
    #[inline]
    pub fn reason_text(&self, reason: Reason) -> Option<&Text> {
        (reason != Reason::NONE).then(|| &self.reasons[reason.index()])
    }

    /// A frame.
    pub fn frame(&self, frame: FrameId) -> &Frame {
        &self.frames[frame.index()]
    }

    /// The name of a frame's function.
    pub fn function_of(&self, frame: FrameId) -> Name {
        self.frames.get_index(frame.index()).expect("handles are ours").0.0
    }

    /// A stack's frames as handles, leaf first; none for `None`.
    pub fn frame_ids(&self, stack: Option<StackId>) -> &[FrameId] {
        stack
            .and_then(|stack| self.stacks.get_index(stack.index()))
            .map_or(&[], |(frames, _)| frames)
    }

    /// A stack's frames, leaf first; none for `None`.
    pub fn frames(
        &self,
        stack: Option<StackId>,
    ) -> impl DoubleEndedIterator<Item = &Frame> + ExactSizeIterator + Clone {
        self.frame_ids(stack).iter().map(|&frame| self.frame(frame))
    }

    /// A stack's frames for a view, leaf first.
    pub fn stack(&self, stack: Option<StackId>) -> Vec<Frame> {
        self.frames(stack).cloned().collect()
    }

    /// The line to show for a stack: the innermost in the user's code, else outside the runtime, else the leaf.
    pub fn site(&self, stack: Option<StackId>) -> Option<&Frame> {
        let outside = |is_inside: fn(&str) -> bool| {
            self.frames(stack).find(|frame| !is_inside(&frame.function))
        };
        outside(naming::is_standard)
            .or_else(|| outside(naming::is_runtime))
            .or_else(|| self.frames(stack).next())
    }

    /// Every stack.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = StackId> + use<> {
        (0..self.stacks.len()).map(StackId::at)
    }

    #[inline]
    pub(super) fn entry(&self, stack: StackId) -> Entry {
        self.stacks[stack.index()].0
    }

    /// The reason that a goroutine parked at this stack would have recorded.
    pub(super) fn implied_reason(&self, stack: Option<StackId>) -> Reason {
        stack.map_or(Reason::NONE, |stack| self.stacks[stack.index()].1)
    }

    /// The handle of a name.
    pub fn intern_name(&mut self, text: &str) -> Name {
        Name::at(intern(&mut self.names, text))
    }

    /// The handle of a reason. Past 256 different ones, it is [`Reason::UNSPECIFIED`].
    pub fn intern_reason(&mut self, text: &str) -> Reason {
        Reason::at(intern(&mut self.reasons, text))
    }

    /// The handle of a frame.
    pub fn intern_frame(&mut self, function: Name, file: Name, line: u32) -> FrameId {
        let entry = self.frames.entry((function, file, line));
        let frame = FrameId::at(entry.index());
        let text = |name: Name| self.names[name.index()].clone();
        entry.or_insert_with(|| Frame { function: text(function), file: text(file), line });
        frame
    }

    /// The handle of a stack, leaf first; `None` if it is empty.
    pub fn intern_stack(&mut self, frames: &[FrameId]) -> Option<StackId> {
        frames.first()?;
        let known = self.stacks.get_index_of(frames);
        Some(StackId::at(
            known
                .unwrap_or_else(|| self.stacks.insert_full(frames.into(), self.describe(frames)).0),
        ))
    }

    fn describe(&self, frames: &[FrameId]) -> (Entry, Reason) {
        let functions = frames.iter().map(|&frame| &*self.frame(frame).function);
        let entry = naming::entry(functions.clone().rev()).map_or_else(
            Entry::default,
            |(index, is_final)| {
                let function = self.function_of(frames[frames.len() - 1 - index]);
                // A stack that fills Go's limit has lost its outer frames.
                let is_final = is_final && frames.len() < MAX_FRAMES - 1;
                Entry {
                    function: Some(function),
                    is_final,
                    is_system: naming::is_system(self.name(function)),
                }
            },
        );
        let implied = functions
            .take_while(|function| naming::is_runtime(function))
            .find_map(Reason::implied_by);
        (entry, implied.unwrap_or(if entry.is_system { Reason::SYSTEM_WAIT } else { Reason::NONE }))
    }
}
