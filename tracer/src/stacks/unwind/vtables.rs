//! Finds the vtables of boxed futures among the program's constants.
//!
//! Rust does not promise their layout. If it changes, nothing is found and names stay generic.

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use super::elf;

unsafe extern "C" {
    /// From the unwinder that std links: the start of the function that holds a return address.
    fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void;
}

/// The destructor and first method of everything that looks like a vtable.
static VTABLES: LazyLock<Vec<(usize, usize)>> = LazyLock::new(|| {
    let mut vtables = Vec::new();
    elf::each_loaded(&mut |module| {
        if let Some((words, code)) = module.relocated_constants() {
            vtables.extend(words.array_windows().filter_map(
                |&[destructor, size, align, method]| {
                    let is_code = |word: usize| code.contains(&(word as u64));
                    let is_layout = align.is_power_of_two() && size.is_multiple_of(align);
                    (is_code(destructor) && is_layout && is_code(method))
                        .then_some((destructor, method))
                },
            ));
        }
    });
    vtables
});

/// The destructors that belong to the future whose `poll` holds `address`, and to no other.
pub(crate) fn destructors_of_future(address: usize) -> Vec<usize> {
    // SAFETY: the unwinder only looks the address up in its tables.
    let poll =
        unsafe { _Unwind_FindEnclosingFunction(ptr::without_provenance_mut(address)) }.addr();
    let own: Vec<_> = VTABLES.iter().filter(|table| table.1 == poll).map(|table| table.0).collect();
    let is_shared = VTABLES.iter().any(|table| table.1 != poll && own.contains(&table.0));
    if is_shared { Vec::new() } else { own }
}
