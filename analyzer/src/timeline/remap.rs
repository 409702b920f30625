//! One unit's strings and stacks as the run's symbols, each interned when first used.

use std::sync::Arc;

use super::{FrameId, Name, Reason, StackId, Symbols};
use crate::decode::{LocalStack, LocalString, Tables};
use crate::dense::Dense;

#[derive(Default)]
pub struct Remap {
    pub tables: Arc<Tables>,
    names: Dense<LocalString, Option<Name>>,
    reasons: Dense<LocalString, Reason>,
    stacks: Dense<LocalStack, Option<StackId>>,
    frames: Vec<FrameId>,
}

impl Remap {
    #[inline(always)]
    pub fn stack(&mut self, stack: Option<LocalStack>, symbols: &mut Symbols) -> Option<StackId> {
        let stack = stack?;
        self.stacks.get(stack).copied().flatten().or_else(|| self.intern_stack(stack, symbols))
    }

    #[inline(always)]
    pub fn reason(&mut self, text: Option<LocalString>, symbols: &mut Symbols) -> Reason {
        match text.map(|text| (text, self.reasons.get(text))) {
            None => Reason::NONE,
            Some((_, Some(&reason))) if reason != Reason::NONE => reason,
            Some((text, _)) => self.intern_reason(text, symbols),
        }
    }

    #[inline]
    pub fn name(&mut self, text: Option<LocalString>, symbols: &mut Symbols) -> Name {
        let mut intern = || symbols.intern_name(&self.tables.text(text));
        match text {
            Some(text) => *self.names.entry(text).get_or_insert_with(intern),
            None => intern(),
        }
    }

    #[cold]
    fn intern_reason(&mut self, text: LocalString, symbols: &mut Symbols) -> Reason {
        let reason = symbols.intern_reason(&self.tables.text(Some(text)));
        *self.reasons.entry(text) = reason;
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
        *self.stacks.entry(stack) = symbols.intern_stack(&self.frames);
        self.stacks[stack]
    }
}
