//! Wraps a shader's machine code in an AMDGPU object file, for LLVM's tools.

use anyhow::Result;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use ochre_compiler::Binary;
use ochre_hw::Chip;

const OS_ABI_MESA: u8 = 66;
const CODE_ALIGNMENT: usize = 256;

/// The one section holds what the driver uploads, and a symbol marks the instructions within it.
pub fn write(chip: Chip, name: &str, binary: &Binary) -> Result<Vec<u8>> {
    let code: &[u8] = bytemuck::cast_slice(&binary.code);
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);

    writer.reserve_file_header();
    let (section_name, section) = (writer.add_section_name(b".text"), writer.reserve_section_index());
    let offset = writer.reserve(code.len(), CODE_ALIGNMENT);
    let symbol_name = Some(name.as_bytes()).filter(|name| !name.is_empty()).map(|name| writer.add_string(name));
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
    writer.write_symbol(&Sym {
        name: symbol_name,
        section: Some(section),
        st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
        st_other: elf::STV_DEFAULT,
        st_shndx: 0,
        st_value: 0,
        st_size: size_of_val(binary.instructions()) as u64,
    });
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
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file)
}
