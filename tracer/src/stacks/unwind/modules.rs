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
        elf::add_loaded(&mut unwinder);
        unwinder
    });
    &UNWINDER
}

#[cfg(target_os = "linux")]
mod elf {
    use std::borrow::Cow;
    use std::ffi::{c_int, c_void};
    use std::ops::Range;
    use std::{ptr, slice};

    use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};

    use super::Unwinder;

    /// How `.eh_frame_hdr` starts when it points at `.eh_frame` with a relative 32-bit offset:
    /// version 1, `DW_EH_PE_pcrel | DW_EH_PE_sdata4`. Every common linker writes this.
    const HEADER_START: [u8; 2] = [1, 0x1b];

    pub(super) fn add_loaded(unwinder: &mut Unwinder) {
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            unwinder: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a module that stays loaded during this call, and passes
            // back the exclusive reference given to it below.
            unsafe {
                if let Some(module) = describe(&*info) {
                    (*unwinder.cast::<Unwinder>()).add_module(module);
                }
            }
            0
        }
        // SAFETY: `visit` expects exactly this pointer, and does not keep it.
        unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(unwinder).cast()) };
    }

    /// # Safety
    /// `info` describes a module that stays loaded during the call.
    unsafe fn describe(info: &libc::dl_phdr_info) -> Option<Module<Cow<'static, [u8]>>> {
        // SAFETY: the loader lists this many program headers here.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segments = |kind, flags| {
            headers
                .iter()
                .filter(move |h| h.p_type == kind && h.p_flags & (flags | libc::PF_W) == flags)
                .map(|h| h.p_vaddr..h.p_vaddr + h.p_memsz)
        };
        let base = info.dlpi_addr;
        let text = segments(libc::PT_LOAD, libc::PF_X).reduce(|a, b| a.start..b.end)?;
        let code = base.wrapping_add(text.start)..base.wrapping_add(text.end);
        let is_ours = code.contains(&((add_loaded as *const ()).addr() as u64));
        let constant_segment = |at| segments(libc::PT_LOAD, libc::PF_R).find(|s| s.contains(&at));
        let bytes = |range: &Range<u64>| {
            constant_segment(range.start).filter(|segment| range.end <= segment.end)?;
            let start = ptr::with_exposed_provenance(base.wrapping_add(range.start) as usize);
            // SAFETY: the range lies in a loaded, read-only segment. Only the module that holds
            // this very code is sure to outlive the unwinder, so the others are copied.
            let bytes = unsafe { slice::from_raw_parts(start, (range.end - range.start) as usize) };
            Some(if is_ours { Cow::Borrowed(bytes) } else { Cow::Owned(bytes.to_vec()) })
        };

        let header_range = segments(libc::PT_GNU_EH_FRAME, libc::PF_R).next()?;
        let header = bytes(&header_range)?;
        let offset = header.strip_prefix(&HEADER_START)?.get(2..6)?;
        let offset = i32::from_ne_bytes(offset.try_into().ok()?);
        let table_start = (header_range.start + 4).checked_add_signed(offset.into())?;
        // Nothing in memory gives the table's length, but the header's index never points past it.
        let table_range = table_start..constant_segment(table_start)?.end;
        let sections = ExplicitModuleSectionInfo {
            text_svma: Some(text),
            eh_frame: Some(bytes(&table_range)?),
            eh_frame_svma: Some(table_range),
            eh_frame_hdr: Some(header),
            eh_frame_hdr_svma: Some(header_range),
            ..Default::default()
        };
        Some(Module::new(String::new(), code, base, sections))
    }
}
