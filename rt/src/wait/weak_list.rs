//! A list of weak references that sweeps itself.

use std::sync::{Arc, Weak};

/// Sweeping when full, and leaving as much room again, costs a constant for each entry.
pub(crate) fn push_weak<T>(list: &mut Vec<Weak<T>>, entry: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|entry| entry.strong_count() > 0);
        list.reserve(list.len());
    }
    list.push(Arc::downgrade(entry));
}
