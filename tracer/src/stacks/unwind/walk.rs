//! Walks a stack with framehop, noting the words that decided the way.

use std::arch::asm;
use std::cell::RefCell;
use std::marker::PhantomData;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder};

use super::{Registers, modules, thread_stack};
use crate::stacks::{Boundary, MAX_FRAMES};

const WORD: usize = size_of::<usize>();

impl Registers {
    /// The registers of the calling function, into which this is inlined.
    #[inline(always)]
    pub(crate) fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: only copies registers. The outputs are named so that none is the frame pointer.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") fp, options(nomem, preserves_flags));
        }
        // SAFETY: only copies registers. Claiming `lr` makes the function save it on the stack.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!("adr x9, .", "mov x10, sp", "mov x11, x29",
                out("x9") pc, out("x10") sp, out("x11") fp, out("lr") _,
                options(nomem, preserves_flags));
        }
        Self { pc, sp, fp, lr: 0 }
    }

    fn for_framehop(&self) -> UnwindRegsNative {
        #[cfg(target_arch = "x86_64")]
        let first = self.pc;
        #[cfg(target_arch = "aarch64")]
        let first = self.lr;
        UnwindRegsNative::new(first as u64, self.sp as u64, self.fp as u64)
    }
}

/// The evidence for one stack of the thread that made it: return addresses and frame pointers,
/// each with the place where it lay.
#[derive(Default)]
pub(crate) struct Trail {
    sp: usize,
    /// The frame pointer register, if it held a frame pointer.
    fp: Option<usize>,
    /// Address and value, innermost first. Every address lies between `sp` and the stack's top.
    words: Box<[(usize, usize)]>,
    /// The addresses mean nothing on another thread.
    this_thread: PhantomData<*const ()>,
}

impl Trail {
    /// Whether unwinding from `registers`, just taken, would go the same way.
    #[inline(always)]
    pub fn is_intact(&self, registers: &Registers) -> bool {
        self.sp == registers.sp
            && self.fp.is_none_or(|fp| fp == registers.fp)
            // SAFETY: `this_thread` found each address on this thread's stack, above an equal `sp`.
            && self.words.iter().all(|&(address, value)| unsafe { load(address) } == value)
    }
}

/// Reads a word that belongs to no Rust value, or to one that is borrowed elsewhere.
///
/// # Safety
/// The word lies in the used part of the calling thread's stack.
#[inline(always)]
unsafe fn load(address: usize) -> usize {
    let value;
    // SAFETY: the memory is mapped, and a load in assembly assumes nothing about its contents.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, [{}]", lateout(reg) value, in(reg) address,
            options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", lateout(reg) value, in(reg) address,
            options(readonly, nostack, preserves_flags));
    }
    value
}

/// The return addresses from `registers`, taken by a function that is still running, to `boundary`.
pub(crate) fn this_thread(registers: &Registers, boundary: Boundary) -> (Vec<usize>, Trail) {
    let bounds = thread_stack::bounds();
    // On a signal stack or a coroutine's, nothing is known to be readable.
    let top = if bounds.contains(&registers.sp) { bounds.end } else { 0 };
    let readable = registers.sp..top.saturating_sub(WORD - 1);
    let mut words = Vec::new();
    let addresses = walk(registers, boundary, |address| {
        // SAFETY: the word lies between the stack pointer and the top of this thread's stack.
        let value = readable.contains(&address).then(|| unsafe { load(address) })?;
        words.push((address, value));
        Some(value)
    });

    // The unwinder also restores a frame pointer register that the code uses for anything else.
    // A true frame pointer points just below a return address.
    let returns: Vec<_> = words.iter().filter(|w| addresses.contains(&w.1)).map(|w| w.0).collect();
    let is_frame_pointer = |value: usize| returns.contains(&value.wrapping_add(WORD));
    words.retain(|&(address, value)| returns.contains(&address) || is_frame_pointer(value));
    let trail = Trail {
        sp: registers.sp,
        fp: Some(registers.fp).filter(|&fp| is_frame_pointer(fp)),
        words: words.into(),
        this_thread: PhantomData,
    };
    (addresses, trail)
}

/// The return addresses of the frames below `boundary`, in the stack that `read` shows.
pub(crate) fn walk(
    registers: &Registers,
    boundary: Boundary,
    mut read: impl FnMut(usize) -> Option<usize>,
) -> Vec<usize> {
    thread_local! {
        static RULES: RefCell<CacheNative<MayAllocateDuringUnwind>> = RefCell::default();
    }
    let mut read = |address: u64| read(address as usize).map(|word| word as u64).ok_or(());
    let mut state = registers.for_framehop();
    let mut frame = Some(FrameAddress::from_instruction_pointer(registers.pc as u64));
    let mut addresses = Vec::new();
    // A thread that is being torn down has no rules left, and its stacks are empty.
    let _ = RULES.try_with(|rules| {
        let rules = &mut *rules.borrow_mut();
        while addresses.len() < MAX_FRAMES
            && let Some(callee) = frame
            && let Ok(Some(caller)) =
                modules::unwinder().unwind_frame(callee, &mut state, rules, &mut read)
            && (state.sp() as usize) < boundary.0
        {
            addresses.push(caller as usize);
            frame = FrameAddress::from_return_address(caller);
        }
    });
    addresses
}
