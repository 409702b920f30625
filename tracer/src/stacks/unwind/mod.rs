//! Finds the return addresses on a stack. It knows nothing of names or ids.

cfg_select! {
    all(
        any(target_os = "linux", target_os = "macos"),
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(miri),
    ) => {
        mod modules;
        mod thread_stack;
        mod walk;
        pub(super) use walk::{Trail, this_thread, walk};
    }
    _ => {
        mod unsupported;
        pub(super) use unsupported::{Trail, this_thread, walk};
    }
}

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)) => {
        mod elf;
        mod vtables;
        pub(super) use vtables::destructors_of_future;
    }
    _ => {
        pub(super) fn destructors_of_future(_: usize) -> Vec<usize> {
            Vec::new()
        }
    }
}

/// Where a thread stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// The instruction pointer.
    pub pc: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The register that holds the frame pointer in code that keeps one.
    pub fp: usize,
    /// The link register, on processors that have one.
    pub lr: usize,
}
