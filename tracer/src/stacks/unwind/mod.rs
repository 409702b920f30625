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
        pub(super) use walk::{Registers, Trail, this_thread};
    }
    _ => {
        mod unsupported;
        pub(super) use unsupported::{Registers, Trail, this_thread};
    }
}
