//! What one P records in one generation.
//!
//! A buffer has one writer, the thread that holds its P, and so needs no lock and no atomic. The
//! flusher takes its contents while that thread is held still.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use gmpscope_wire::extension::MAX_CHUNK_RECORDS;
use gmpscope_wire::table::MAX_STRING;

use crate::generation::{GoroutineStatus, OpenRegion};
use crate::lane::Lane;
use crate::stacks::StackId;
use crate::supply::{BLOCK, Supply};

/// The trace buffer of a P, or of a thread while it has no P.
#[derive(Debug)]
pub struct Buffer {
    pub(crate) supply: Arc<Supply>,
    pub(crate) events: Lane<BLOCK, false>,
    /// Each batch becomes one chunk of the extension.
    pub(crate) records: Lane<MAX_CHUNK_RECORDS, true>,
    /// Indexed by stack id.
    stacks_used: Vec<bool>,
    names: HashMap<Box<str>, u64>,
    /// Strings that are seldom repeated, end to end, and each one's id and length.
    text: String,
    text_entries: Vec<(u64, usize)>,
    pub(crate) statuses: Vec<GoroutineStatus>,
    pub(crate) regions_begun: Vec<OpenRegion>,
    pub(crate) regions_ended: Vec<(u64, u64)>,
}

impl Buffer {
    pub(crate) fn new(supply: Arc<Supply>) -> Self {
        Self {
            supply,
            events: Lane::default(),
            records: Lane::default(),
            stacks_used: Vec::new(),
            names: HashMap::new(),
            text: String::new(),
            text_entries: Vec::new(),
            statuses: Vec::new(),
            regions_begun: Vec::new(),
            regions_ended: Vec::new(),
        }
    }

    /// Takes what was recorded, if anything was, and leaves the buffer empty.
    pub(crate) fn take(&mut self) -> Option<Self> {
        self.events.close_batch();
        self.records.close_batch();
        let used = self.events.bytes_held() + self.records.bytes_held() + self.statuses.len() > 0;
        used.then(|| mem::replace(self, Self::new(self.supply.clone())))
    }

    /// The argument that stands for `stack`, which the generation's table will then define.
    #[inline(always)]
    pub(crate) fn stack(&mut self, stack: Option<StackId>) -> u64 {
        let id = stack.map_or(0, StackId::get);
        match self.stacks_used.get_mut(id as usize) {
            Some(used) => *used = true,
            None => self.first_use_of_stack(id as usize),
        }
        id.into()
    }

    #[cold]
    fn first_use_of_stack(&mut self, id: usize) {
        self.stacks_used.resize(id + 1, false);
        self.stacks_used[id] = true;
    }

    /// The string id of a name that is likely to come again.
    pub(crate) fn name(&mut self, name: &str) -> u64 {
        let name = cut(name);
        if let Some(&id) = self.names.get(name) {
            return id;
        }
        let id = self.supply.new_string_id();
        self.supply.spend(name.len() + NAME_OVERHEAD);
        self.names.insert(name.into(), id);
        id
    }

    /// A new string id for `text`.
    pub(crate) fn text(&mut self, text: &str) -> u64 {
        let (id, text) = (self.supply.new_string_id(), cut(text));
        self.supply.spend(text.len() + size_of::<(u64, usize)>());
        self.text.push_str(text);
        self.text_entries.push((id, text.len()));
        id
    }

    pub(crate) fn strings(&self) -> impl Iterator<Item = (u64, &str)> {
        let texts = self.text_entries.iter().scan(0, |at, &(id, len)| {
            *at += len;
            Some((id, &self.text[*at - len..*at]))
        });
        self.names.iter().map(|(name, &id)| (id, &**name)).chain(texts)
    }

    pub(crate) fn stacks(&self) -> impl Iterator<Item = StackId> {
        (0..)
            .zip(&self.stacks_used)
            .filter(|(_, used)| **used)
            .filter_map(|(id, _)| StackId::from_raw(id))
    }

    pub(crate) fn bytes_held(&self) -> usize {
        let names: usize = self.names.keys().map(|name| name.len() + NAME_OVERHEAD).sum();
        let text = self.text.capacity() + size_of_val(&*self.text_entries);
        let regions = size_of_val(&*self.regions_begun) + size_of_val(&*self.regions_ended);
        self.events.bytes_held()
            + self.records.bytes_held()
            + self.stacks_used.len()
            + names
            + text
            + regions
    }
}

/// For the model in `gmpscope-rt`, which has the lock that guards a buffer.
#[cfg(loom)]
impl Buffer {
    /// A buffer that belongs to no recorder.
    pub fn detached() -> Self {
        Self::new(Arc::new(Supply::new(crossbeam_utils::sync::Parker::new().unparker().clone())))
    }

    /// Empties the buffer as the flusher does, and counts the batches that hold events.
    pub fn take_batches(&mut self) -> usize {
        self.take().map_or(0, |taken| {
            taken.events.batches().filter(|batch| !batch.payload.is_empty()).count()
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        mem::take(&mut self.events).recycle(&self.supply);
        mem::take(&mut self.records).recycle(&self.supply);
    }
}

/// About what a name costs beyond its bytes.
const NAME_OVERHEAD: usize = 48;

/// As much of `text` as a trace string holds, in whole characters.
pub(crate) fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_STRING)]
}
