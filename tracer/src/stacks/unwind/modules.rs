//! Hands framehop the unwind tables of the loaded program and its libraries.

use std::borrow::Cow;
use std::sync::LazyLock;

use framehop::{MayAllocateDuringUnwind, UnwinderNative};

pub(super) type Unwinder = UnwinderNative<Cow<'static, [u8]>, MayAllocateDuringUnwind>;

/// Code without tables is walked by frame pointer, which macOS requires of all code.
pub(super) fn unwinder() -> &'static Unwinder {
    static UNWINDER: LazyLock<Unwinder> = LazyLock::new(|| {
        #[allow(unused_mut)]
        let mut unwinder = Unwinder::new();
        #[cfg(target_os = "linux")]
        super::elf::each_loaded(&mut |module| {
            if let Some(tables) = module.unwind_tables() {
                framehop::Unwinder::add_module(&mut unwinder, tables);
            }
        });
        unwinder
    });
    &UNWINDER
}
