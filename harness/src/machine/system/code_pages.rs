//! Moving a loaded library's code to other physical pages, at the same addresses.
//!
//! Every load of a file runs from the same pages of the page cache. Where those fall in the CPU's
//! caches can keep one of two identical files 1% ahead, in every process, until they are evicted.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::null_mut;

use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

/// Larger code stays where it is: each load would hold a copy, and be slow to move.
const MOST_BYTES: usize = 16 << 20;

/// The addresses of the code of some files.
#[derive(Default)]
pub(crate) struct CodePages(Vec<Range<usize>>);

impl CodePages {
    /// What `load` gives, and the code that it brought into the process.
    pub(crate) fn loaded_by<T>(load: impl FnOnce() -> T) -> (T, Self) {
        let before = Vec::from_iter(code_mappings().map(|map| addresses(&map)));
        let loaded = load();
        let files = code_mappings().filter(|map| matches!(map.pathname, MMapPath::Path(_)));
        let ranges = files.map(|map| addresses(&map));
        let new = ranges.filter(|range| !before.contains(range) && range.len() <= MOST_BYTES);
        (loaded, Self(new.collect()))
    }

    /// Code that the system refuses to move stays where it is, and runs as before.
    pub(crate) fn relocate(&self) {
        for mapped in code_mappings().map(|map| addresses(&map)) {
            // A library may have unloaded what it loaded, or made its code writable.
            let is_inside = |code: &&Range<_>| mapped.start <= code.start && code.end <= mapped.end;
            for code in self.0.iter().filter(is_inside) {
                // SAFETY: the range is whole pages of a private mapping that can be read and run,
                // but not written.
                unsafe { replace_by_copy(code) };
            }
        }
    }
}

fn code_mappings() -> impl Iterator<Item = MemoryMap> {
    let code = MMPermissions::READ | MMPermissions::EXECUTE | MMPermissions::PRIVATE;
    let maps = Process::myself().and_then(|process| process.maps());
    (maps.into_iter().flatten()).filter(move |map| map.perms == code)
}

fn addresses(map: &MemoryMap) -> Range<usize> {
    map.address.0 as usize..map.address.1 as usize
}

/// # Safety
/// `code` must be whole pages that are mapped readable and executable, and that nothing writes.
unsafe fn replace_by_copy(code: &Range<usize>) {
    let (start, len) = (code.start as *mut libc::c_void, code.len());
    let writable = libc::PROT_READ | libc::PROT_WRITE;
    let anonymous = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the copy is a new mapping of `len` bytes that nothing else knows. `mremap` swaps it
    // in at one stroke, so a thread that runs the code meanwhile finds the same bytes throughout.
    unsafe {
        let copy = libc::mmap(null_mut(), len, writable, anonymous, -1, 0);
        if copy == libc::MAP_FAILED {
            return;
        }
        // A file's code has small pages too. Populating merely saves a fault on each.
        libc::madvise(copy, len, libc::MADV_NOHUGEPAGE);
        libc::madvise(copy, len, libc::MADV_POPULATE_WRITE);
        libc::memcpy(copy, start, len);
        let fixed = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        if libc::mprotect(copy, len, libc::PROT_READ | libc::PROT_EXEC) != 0
            || libc::mremap(copy, len, len, fixed, start) == libc::MAP_FAILED
        {
            libc::munmap(copy, len);
        }
    }
}
