//! Wraps a shader's machine code in an AMDGPU object file, for LLVM's tools.

use std::ops::Range;

use anyhow::Result;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use ochre_compiler::Binary;
use ochre_hw::Chip;

const OS_ABI_MESA: u8 = 66;
/// Counting the null symbol.
const LOCAL_SYMBOLS: u32 = 2;
const CODE_ALIGNMENT: usize = 256;

/// The one section holds what the driver uploads, with a symbol for the instructions. Another marks the padding and
/// constants after them, so that a disassembler does not take those for code.
pub fn write(chip: Chip, name: &str, binary: &Binary) -> Result<Vec<u8>> {
    let code: &[u8] = bytemuck::cast_slice(&binary.code);
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);

    writer.reserve_file_header();
    let (section_name, section) = (writer.add_section_name(b".text"), writer.reserve_section_index());
    let offset = writer.reserve(code.len(), CODE_ALIGNMENT);
    let symbol_name = Some(name.as_bytes()).filter(|name| !name.is_empty()).map(|name| writer.add_string(name));
    let data_name = Some(writer.add_string(b".constants"));
    writer.reserve_symbol_index(Some(section));
    writer.reserve_symbol_index(Some(section));
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        os_abi: OS_ABI_MESA,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine: elf::EM_AMDGPU,
        e_entry: 0,
        e_flags: chip.elf_machine(),
    })?;
    writer.write_align(CODE_ALIGNMENT);
    writer.write(code);
    writer.write_null_symbol();
    let end = size_of_val(binary.instructions()) as u64;
    let symbol = |name, binding: u8, kind: u8, bytes: Range<u64>| Sym {
        name,
        section: Some(section),
        st_info: binding << 4 | kind,
        st_other: elf::STV_DEFAULT,
        st_shndx: 0,
        st_value: bytes.start,
        st_size: bytes.end - bytes.start,
    };
    writer.write_symbol(&symbol(data_name, elf::STB_LOCAL, elf::STT_OBJECT, end..code.len() as u64));
    writer.write_symbol(&symbol(symbol_name, elf::STB_GLOBAL, elf::STT_FUNC, 0..end));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    writer.write_section_header(&SectionHeader {
        name: Some(section_name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
        sh_addr: 0,
        sh_offset: offset as u64,
        sh_size: code.len() as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: CODE_ALIGNMENT as u64,
        sh_entsize: 0,
    });
    writer.write_symtab_section_header(LOCAL_SYMBOLS);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file)
}
