//! Stacks as views show them, worked out once however many rows share them.

use std::sync::Arc;

use crate::dense::Dense;
use crate::timeline::{Frame, StackId, Symbols};

/// A stack, or the lack of one.
#[derive(Clone, Default)]
pub struct Shown {
    /// The line to show for it.
    pub site: Option<Frame>,
    /// Leaf first.
    pub frames: Arc<[Frame]>,
}

/// The stacks asked for so far.
#[derive(Default)]
pub struct Stacks {
    known: Dense<StackId, Option<Shown>>,
    none: Shown,
}

impl Stacks {
    /// How a stack is shown.
    #[inline]
    pub fn get(&mut self, stack: Option<StackId>, symbols: &Symbols) -> &Shown {
        let Some(id) = stack else { return &self.none };
        self.known.entry(id).get_or_insert_with(|| Shown {
            site: symbols.site(stack).cloned(),
            frames: symbols.stack(stack).into(),
        })
    }
}
