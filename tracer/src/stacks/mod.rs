//! Call stacks: captured cheaply while a goroutine is polled, named later.
//!
//! Inside a leaf future's `poll`, the chain of `.await`s is the thread's real stack, so
//! [`capture`] unwinds it and returns a number. [`frames`] turns that number into Go-style
//! frames, off the hot path. Nothing here knows about events, buffers or generations.

mod boxed;
mod intern;
mod names;
mod remembered;
mod symbolize;
mod unwind;

use std::num::NonZeroU32;
use std::panic::Location;

pub use names::function_name;
pub use unwind::Registers;

/// A distinct stack. Ids are dense from 1 and hold for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(NonZeroU32);

impl StackId {
    /// The id as a number, never 0.
    #[inline]
    pub fn get(self) -> u32 {
        self.0.get()
    }

    /// The inverse of [`get`](Self::get); 0 stands for no stack.
    #[inline]
    pub fn from_raw(raw: u32) -> Option<Self> {
        NonZeroU32::new(raw).map(Self)
    }
}

/// What a goroutine runs, and where it was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// [`std::any::type_name`] of the future that the user spawned.
    pub type_name: &'static str,
    /// The call that spawned it.
    pub spawned_at: &'static Location<'static>,
}

/// The place on a thread's stack where the executor ends and a goroutine begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundary(usize);

impl Boundary {
    /// No boundary: stacks reach the thread's first frame.
    pub const NONE: Self = Self(usize::MAX);

    /// Leaves the calling function, and its callers, out of the stacks captured beneath it.
    #[inline(always)]
    pub fn here() -> Self {
        Self(Registers::here().sp)
    }

    /// The address just above the frames that belong to the goroutine.
    pub fn address(self) -> usize {
        self.0
    }
}

/// The goroutine that a thread is polling.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// Names the outermost frame.
    pub entry: Entry,
    /// Where unwinding stops.
    pub boundary: Boundary,
}

/// One function activation, possibly inlined, as Go's stack tables describe it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Stands for this function, file and line, since Go's tools key frames by PC. Not an address.
    pub pc: u64,
    /// A Rust path without generic arguments, hashes or closure markers.
    pub function: &'static str,
    /// Empty when unknown.
    pub file: &'static str,
    /// 0 when unknown.
    pub line: u32,
}

/// The most frames that Go's reader accepts in a stack.
const MAX_FRAMES: usize = 128;

/// Identifies the calling thread's stack, for an operation that the user wrote at `at`.
///
/// `scope` is `None` on a thread that is not polling a goroutine. Where the platform cannot be
/// unwound, the stack holds only the location and the entry.
#[inline(never)]
pub fn capture(at: &'static Location<'static>, scope: Option<&Scope>) -> StackId {
    // Passed by reference, which keeps this frame alive while it is unwound.
    let registers = Registers::here();
    remembered::call_stack(&registers, at, scope)
}

/// The one-frame stack that a goroutine starts with.
#[inline]
pub fn start(entry: Entry) -> StackId {
    located(entry.spawned_at, entry)
}

/// The stack of a goroutine that waits at `at`, for when it is too late to unwind.
#[inline]
pub fn located(at: &'static Location<'static>, entry: Entry) -> StackId {
    remembered::location(at, entry)
}

/// Identifies the stack of an interrupted thread from a copy of its bytes, from `registers.sp` up.
pub fn sampled(registers: &Registers, stack: &[u8], entry: Option<Entry>) -> StackId {
    let boundary = Boundary(registers.sp.saturating_add(stack.len()));
    let mut addresses = unwind::walk(registers, boundary, |address| {
        let word = stack.get(address.checked_sub(registers.sp)?..)?.first_chunk()?;
        Some(usize::from_ne_bytes(*word))
    });
    // Symbols are looked up one byte before each address, where a return address has its call.
    addresses.insert(0, registers.pc.wrapping_add(1));
    intern::id_of(intern::RawStack { addresses, at: None, entry })
}

/// The frames of a stack, leaf first. The outermost is the goroutine's own function.
///
/// The first call for an address reads the program's symbols and can take many milliseconds.
/// An id that this process never issued has no frames.
pub fn frames(id: StackId) -> &'static [Frame] {
    symbolize::frames(id)
}
