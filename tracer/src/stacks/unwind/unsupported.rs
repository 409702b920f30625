//! Platforms that we cannot unwind: every stack is empty, which leaves its location.

use super::Registers;
use crate::stacks::Boundary;

impl Registers {
    pub(crate) fn here() -> Self {
        Self { sp: 1, ..Self::default() }
    }
}

#[derive(Default)]
pub(crate) struct Trail {}

impl Trail {
    pub fn is_intact(&self, _: &Registers) -> bool {
        true
    }
}

pub(crate) fn this_thread(_: &Registers, _: Boundary) -> (Vec<usize>, Trail) {
    (Vec::new(), Trail {})
}

pub(crate) fn walk(
    _: &Registers,
    _: Boundary,
    _: impl FnMut(usize) -> Option<usize>,
) -> Vec<usize> {
    Vec::new()
}
