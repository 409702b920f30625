//! One unit's strings and stacks as the run's symbols, each interned when first used.

use std::sync::Arc;

use super::{FrameId, Name, Reason, StackId, Symbols};
use crate::decode::{LocalStack, LocalString, Tables};
use crate::dense::Dense;

#[derive(Default)]
pub struct Remap {
    pub tables: Arc<Tables>,
    names: Dense<Option<LocalString>, Option<Name>>,
    reasons: Dense<Option<LocalString>, Reason>,
    stacks: Dense<Option<LocalStack>, Option<StackId>>,
    frames: Vec<FrameId>,
}

impl Remap {
    #[inline(always)]
    pub fn stack(&mut self, stack: Option<LocalStack>, symbols: &mut Symbols) -> Option<StackId> {
        self.stacks.get(stack).copied().flatten().or_else(|| self.intern_stack(stack?, symbols))
    }

    #[inline(always)]
    pub fn reason(&mut self, text: Option<LocalString>, symbols: &mut Symbols) -> Reason {
        match (self.reasons.get(text), text) {
            (Some(&reason), _) if reason != Reason::NONE => reason,
            (_, Some(text)) => self.intern_reason(text, symbols),
            (_, None) => Reason::NONE,
        }
    }

    #[inline(always)]
    pub fn name(&mut self, text: Option<LocalString>, symbols: &mut Symbols) -> Name {
        self.names.get(text).copied().flatten().unwrap_or_else(|| self.intern_name(text, symbols))
    }

    #[cold]
    fn intern_name(&mut self, text: Option<LocalString>, symbols: &mut Symbols) -> Name {
        *self.names.entry(text).insert(symbols.intern_name(&self.tables.text(text)))
    }

    #[cold]
    fn intern_reason(&mut self, text: LocalString, symbols: &mut Symbols) -> Reason {
        let reason = symbols.intern_reason(&self.tables.text(Some(text)));
        *self.reasons.entry(Some(text)) = reason;
        reason
    }

    #[cold]
    fn intern_stack(&mut self, stack: LocalStack, symbols: &mut Symbols) -> Option<StackId> {
        self.frames.clear();
        // Go gives a goroutine that has not run yet one frame with nothing in it.
        for frame in
            self.tables.clone().frames(stack).iter().filter(|frame| frame.function.is_some())
        {
            let (function, file) =
                (self.name(frame.function, symbols), self.name(frame.file, symbols));
            self.frames.push(symbols.intern_frame(function, file, frame.line));
        }
        *self.stacks.entry(Some(stack)) = symbols.intern_stack(&self.frames);
        self.stacks[Some(stack)]
    }
}
