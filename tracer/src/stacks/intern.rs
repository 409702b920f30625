//! The process-wide table that numbers raw stacks. It knows no symbols.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::{Entry, StackId};

/// Branching recursion has no end of distinct stacks. Past this many, new ones keep only their
/// innermost addresses, whose number the size of the program bounds.
const FULL_STACKS: usize = 1 << 17;
const ADDRESSES_WHEN_FULL: usize = 2;

/// A stack before symbolisation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct RawStack {
    /// Return addresses, innermost first.
    pub addresses: Vec<usize>,
    /// The user's call into the runtime. A CPU sample has none.
    pub at: Option<&'static Location<'static>>,
    pub entry: Option<Entry>,
}

#[derive(Default)]
struct Table {
    ids: HashMap<&'static RawStack, StackId>,
    stacks: Vec<&'static RawStack>,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn id_of(mut stack: RawStack) -> StackId {
    let mut table = table();
    if table.stacks.len() >= FULL_STACKS && !table.ids.contains_key(&stack) {
        stack.addresses.truncate(ADDRESSES_WHEN_FULL);
    }
    if let Some(&id) = table.ids.get(&stack) {
        return id;
    }
    stack.addresses.shrink_to_fit();
    let stack = &*Box::leak(Box::new(stack));
    table.stacks.push(stack);
    let id = u32::try_from(table.stacks.len())
        .ok()
        .and_then(StackId::from_raw)
        .expect("the table is bounded and not empty");
    table.ids.insert(stack, id);
    id
}

pub(super) fn stack_of(id: StackId) -> Option<&'static RawStack> {
    table().stacks.get(id.get() as usize - 1).copied()
}
