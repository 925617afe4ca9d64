//! Finds the hash that the linker made of this library.
//!
//! It is read from memory. The file may have been replaced since it was loaded, and its size and time prove nothing
//! where packages give every file the same time.

use libc::{Elf64_Ehdr, Elf64_Phdr, PT_NOTE};

const NT_GNU_BUILD_ID: usize = 3;

unsafe extern "C" {
    /// The linker puts this at the library's own ELF header.
    static __ehdr_start: Elf64_Ehdr;
}

pub fn build_id() -> &'static [u8] {
    let header = &raw const __ehdr_start;
    // SAFETY: the first loaded segment starts at address zero, and holds the header and the table of segments.
    let segments = unsafe {
        let table = header.byte_add((*header).e_phoff as usize).cast::<Elf64_Phdr>();
        std::slice::from_raw_parts(table, (*header).e_phnum.into())
    };
    let in_segment = |segment: &Elf64_Phdr| {
        let start = header.cast::<u8>().wrapping_add(segment.p_vaddr as usize);
        // SAFETY: notes are loaded, and are read-only.
        find(unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize) }, segment.p_align.max(4) as usize)
    };
    let mut notes = segments.iter().filter(|segment| segment.p_type == PT_NOTE);
    notes.find_map(in_segment).expect("build.rs asks the linker for a build ID")
}

/// Searches a list of notes. Each has three words, then a name and a value that are both padded.
fn find(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    loop {
        let words: [u32; 3] = bytemuck::pod_read_unaligned(notes.get(..12)?);
        let [name_bytes, value_bytes, kind] = words.map(|word| word as usize);
        let value_at = (12 + name_bytes).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_bytes)? == b"GNU\0" {
            return notes.get(value_at..value_at + value_bytes);
        }
        notes = notes.get((value_at + value_bytes).next_multiple_of(alignment)..)?;
    }
}
