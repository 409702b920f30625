//! Each thread's memory of the stacks it has unwound, so that it rarely unwinds one twice.
//!
//! A stack is remembered with the stack words that led the unwinder through it. If the stack
//! pointer and all those words are the same again, unwinding would find the same stack.

use std::cell::RefCell;
use std::panic::Location;
use std::ptr;

use super::intern::{self, RawStack};
use super::unwind::{self, Registers, Trail};
use super::{Boundary, Entry, Scope, StackId};

const BUCKET_BITS: u32 = 8;
/// Stacks kept for each bucket. The least used gives way.
const WAYS: usize = 16;

/// Everything besides the stack's contents that decides its id, compared by address.
#[derive(Clone, Copy)]
struct Key {
    /// 0 for a stack that is not unwound.
    sp: usize,
    boundary: usize,
    at: usize,
    type_name: (usize, usize),
    spawned_at: usize,
}

impl Key {
    #[inline(always)]
    fn new(sp: usize, boundary: Boundary, at: &Location<'_>, entry: Option<Entry>) -> Self {
        Self {
            sp,
            boundary: boundary.0,
            at: ptr::from_ref(at).addr(),
            type_name: entry.map_or((0, 0), |e| (e.type_name.as_ptr().addr(), e.type_name.len())),
            spawned_at: entry.map_or(0, |e| ptr::from_ref(e.spawned_at).addr()),
        }
    }

    #[inline(always)]
    fn same(&self, other: &Self) -> bool {
        (self.sp ^ other.sp)
            | (self.boundary ^ other.boundary)
            | (self.at ^ other.at)
            | (self.type_name.0 ^ other.type_name.0)
            | (self.type_name.1 ^ other.type_name.1)
            | (self.spawned_at ^ other.spawned_at)
            == 0
    }

    #[inline(always)]
    fn bucket(&self) -> usize {
        let mixed = (self.at ^ self.sp.rotate_left(7) ^ self.type_name.0.rotate_left(13)) as u64;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
    }
}

struct Remembered {
    key: Key,
    trail: Trail,
    id: StackId,
}

thread_local! {
    /// Empty until the thread's first stack, so that threads that never trace pay nothing.
    static BUCKETS: RefCell<Vec<Vec<Remembered>>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
pub(super) fn call_stack(
    registers: &Registers,
    at: &'static Location<'static>,
    scope: Option<&Scope>,
) -> StackId {
    let boundary = scope.map_or(Boundary::NONE, |scope| scope.boundary);
    let key = Key::new(registers.sp, boundary, at, scope.map(|scope| scope.entry));
    recall(&key, |trail| trail.is_intact(registers))
        .unwrap_or_else(|| learn_call_stack(registers, at, scope))
}

#[inline]
pub(super) fn location(at: &'static Location<'static>, entry: Entry) -> StackId {
    let key = Key::new(0, Boundary(0), at, Some(entry));
    recall(&key, |_| true).unwrap_or_else(|| learn_location(at, entry))
}

#[inline(always)]
fn recall(key: &Key, is_intact: impl Fn(&Trail) -> bool) -> Option<StackId> {
    let found = BUCKETS.try_with(|buckets| {
        let mut buckets = buckets.try_borrow_mut().ok()?;
        let bucket = buckets.get_mut(key.bucket())?;
        let way = bucket.iter().position(|known| known.key.same(key) && is_intact(&known.trail))?;
        let id = bucket[way].id;
        // Hot stacks drift to the front, but two that alternate do not trade places every time.
        if way > 1 {
            bucket.swap(way, way - 1);
        }
        Some(id)
    });
    found.ok().flatten()
}

#[cold]
#[inline(never)]
fn learn_call_stack(
    registers: &Registers,
    at: &'static Location<'static>,
    scope: Option<&Scope>,
) -> StackId {
    let boundary = scope.map_or(Boundary::NONE, |scope| scope.boundary);
    let entry = scope.map(|scope| scope.entry);
    let (addresses, trail) = unwind::this_thread(registers, boundary);
    let id = intern::id_of(RawStack { addresses, at: Some(at), entry });
    remember(Key::new(registers.sp, boundary, at, entry), trail, id)
}

#[cold]
#[inline(never)]
fn learn_location(at: &'static Location<'static>, entry: Entry) -> StackId {
    let id = intern::id_of(RawStack { addresses: Vec::new(), at: Some(at), entry: Some(entry) });
    remember(Key::new(0, Boundary(0), at, Some(entry)), Trail::default(), id)
}

fn remember(key: Key, trail: Trail, id: StackId) -> StackId {
    // A thread that is being torn down has no memory left, and only goes slower.
    let _ = BUCKETS.try_with(|buckets| {
        let mut buckets = buckets.borrow_mut();
        buckets.resize_with(1 << BUCKET_BITS, Vec::new);
        let bucket = &mut buckets[key.bucket()];
        bucket.truncate(WAYS - 1);
        bucket.insert(bucket.len() / 2, Remembered { key, trail, id });
    });
    id
}
