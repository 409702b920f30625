//! Platforms that we cannot unwind: every stack is empty, which leaves its location.

use crate::stacks::Boundary;

pub(crate) struct Registers {
    pub sp: usize,
}

impl Registers {
    pub fn here() -> Self {
        Self { sp: 1 }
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
