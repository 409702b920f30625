//! What only some operating systems offer. Everything works without it, a little more slowly.

#[cfg(all(target_os = "linux", not(any(loom, miri))))]
mod imp {
    use std::sync::LazyLock;

    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: libc::c_int = 1 << 4;

    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub fn can_fence_all_threads() -> bool {
        static WORKS: LazyLock<bool> = LazyLock::new(|| {
            membarrier(REGISTER_PRIVATE_EXPEDITED) && membarrier(PRIVATE_EXPEDITED)
        });
        *WORKS
    }

    pub fn fence_all_threads() {
        assert!(membarrier(PRIVATE_EXPEDITED), "membarrier worked at start-up, and is now refused");
    }
}

#[cfg(not(all(target_os = "linux", not(any(loom, miri)))))]
mod imp {
    pub fn can_fence_all_threads() -> bool {
        false
    }

    pub fn fence_all_threads() {
        unreachable!("`can_fence_all_threads` is false")
    }
}

pub(crate) use imp::{can_fence_all_threads, fence_all_threads};
