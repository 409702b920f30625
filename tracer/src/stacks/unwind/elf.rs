//! Reads the ELF images of the running program and its libraries, in memory.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

use framehop::{ExplicitModuleSectionInfo, Module};

/// How `.eh_frame_hdr` starts when it points at `.eh_frame` with a relative 32-bit offset:
/// version 1, `DW_EH_PE_pcrel | DW_EH_PE_sdata4`. Every common linker writes this.
const HEADER_START: [u8; 2] = [1, 0x1b];

/// A module that stays loaded for as long as this value exists.
pub(super) struct Loaded<'a> {
    base: u64,
    headers: &'a [libc::Elf64_Phdr],
}

pub(super) fn each_loaded(mut visitor: &mut dyn FnMut(&Loaded<'_>)) {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a module that stays loaded during this call, and passes
        // back the exclusive reference given to it below.
        unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let visitor = &mut *visitor.cast::<&mut dyn FnMut(&Loaded<'_>)>();
            visitor(&Loaded { base: (*info).dlpi_addr, headers });
        }
        0
    }
    // SAFETY: `visit` expects exactly this pointer, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut visitor).cast()) };
}

impl Loaded<'_> {
    /// The segments of this kind that have `flags`, and are not writable unless asked for.
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<u64>> {
        self.headers
            .iter()
            .filter(move |h| h.p_type == kind && h.p_flags & (flags | libc::PF_W) == flags)
            .map(|h| h.p_vaddr..h.p_vaddr + h.p_memsz)
    }

    fn in_memory(&self, range: &Range<u64>) -> Range<u64> {
        self.base.wrapping_add(range.start)..self.base.wrapping_add(range.end)
    }

    fn text(&self) -> Option<Range<u64>> {
        self.segments(libc::PT_LOAD, libc::PF_X).reduce(|first, last| first.start..last.end)
    }

    /// Whether it holds this very code, and so cannot be unloaded under us.
    fn is_ours(&self) -> bool {
        let here = (each_loaded as *const ()).addr() as u64;
        self.text().is_some_and(|text| self.in_memory(&text).contains(&here))
    }

    fn constant_segment(&self, at: u64) -> Option<Range<u64>> {
        self.segments(libc::PT_LOAD, libc::PF_R).find(|segment| segment.contains(&at))
    }

    fn constants(&self, range: &Range<u64>) -> Option<Cow<'static, [u8]>> {
        self.constant_segment(range.start).filter(|segment| range.end <= segment.end)?;
        let start = ptr::with_exposed_provenance(self.in_memory(range).start as usize);
        // SAFETY: the range lies in a loaded, read-only segment, and is copied unless it stays so.
        let bytes = unsafe { slice::from_raw_parts(start, (range.end - range.start) as usize) };
        Some(if self.is_ours() { Cow::Borrowed(bytes) } else { Cow::Owned(bytes.to_vec()) })
    }

    pub fn unwind_tables(&self) -> Option<Module<Cow<'static, [u8]>>> {
        let header_range = self.segments(libc::PT_GNU_EH_FRAME, libc::PF_R).next()?;
        let header = self.constants(&header_range)?;
        let offset = header.strip_prefix(&HEADER_START)?.get(2..6)?;
        let offset = i32::from_ne_bytes(offset.try_into().ok()?);
        let table_start = (header_range.start + 4).checked_add_signed(offset.into())?;
        // Nothing in memory gives the table's length, but the header's index never points past it.
        let table_range = table_start..self.constant_segment(table_start)?.end;
        let sections = ExplicitModuleSectionInfo {
            text_svma: self.text(),
            eh_frame: Some(self.constants(&table_range)?),
            eh_frame_svma: Some(table_range),
            eh_frame_hdr: Some(header),
            eh_frame_hdr_svma: Some(header_range),
            ..Default::default()
        };
        Some(Module::new(String::new(), self.in_memory(&self.text()?), self.base, sections))
    }

    /// For our own module: the constants that hold addresses, and where its code lies.
    pub fn relocated_constants(&self) -> Option<(&[usize], Range<u64>)> {
        let fixed =
            self.segments(libc::PT_GNU_RELRO, libc::PF_R).next().filter(|_| self.is_ours())?;
        let mut data = self.segments(libc::PT_LOAD, libc::PF_R | libc::PF_W);
        let loaded = data.find(|segment| segment.contains(&fixed.start))?;
        let range = self.in_memory(&(fixed.start..fixed.end.min(loaded.end)));
        let start = ptr::with_exposed_provenance::<u8>(range.start as usize);
        // SAFETY: the range lies in a loaded segment, in the part that nothing writes once the
        // program has started. Any bytes make a valid word.
        let (_, words, _) =
            unsafe { slice::from_raw_parts(start, (range.end - range.start) as usize).align_to() };
        Some((words, self.in_memory(&self.text()?)))
    }
}
