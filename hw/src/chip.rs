//! The supported chips and what they can do. Only this crate compares models; everyone else asks for a capability.

use std::fmt;
use std::str::FromStr;

use crate::amdgpu::{DeviceInfo, FAMILY_GC_11_0_0};
use crate::bits::Layout;
use crate::regs::GbAddrConfig;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    #[inline]
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }

    /// How many scalar registers hold a lane mask.
    #[inline]
    pub const fn mask_dwords(self) -> u8 {
        (self.lanes() / 32) as u8
    }

    pub const fn from_lanes(lanes: u32) -> Option<Self> {
        match lanes {
            32 => Some(Self::Wave32),
            64 => Some(Self::Wave64),
            _ => None,
        }
    }

    /// The unit in which a shader's `vgprs` register field counts, on every supported chip.
    pub const fn vgpr_encoding_granule(self) -> u32 {
        256 / self.lanes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    Navi31,
    Navi32,
    Navi33,
}

/// One GPU. Boards of one model differ in how many units are enabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    pub model: Model,
    pub pci_device_id: u32,
    pub shader_engines: u32,
    pub compute_units: u32,
    /// Counting disabled ones, which still own a slot in occlusion query results.
    pub render_backends: u32,
    /// Decides the pipe and bank bits of tiled surfaces.
    pub addr_config: GbAddrConfig,
}

impl Chip {
    pub const NAVI31: Self = Self::full(Model::Navi31, 0x744c, 6, 96, 5);
    pub const NAVI32: Self = Self::full(Model::Navi32, 0x747e, 3, 60, 5);
    pub const NAVI33: Self = Self::full(Model::Navi33, 0x7480, 2, 32, 3);
    pub const ALL: [Self; 3] = [Self::NAVI31, Self::NAVI32, Self::NAVI33];

    pub const PCI_VENDOR_ID: u32 = 0x1002;

    const fn full(model: Model, pci_device_id: u32, shader_engines: u32, compute_units: u32, pipes: u32) -> Self {
        let addr_config =
            GbAddrConfig { num_pipes: pipes, pipe_interleave_size: 0, max_compressed_frags: 1, num_pkrs: pipes };
        Self { model, pci_device_id, shader_engines, compute_units, render_backends: 4 * shader_engines, addr_config }
    }

    /// Accepts a model (`navi31`) or its instruction set (`gfx1100`), in any case.
    pub fn from_name(name: &str) -> Result<Self, UnknownChip> {
        let is = |known: &str| known.eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(|chip| is(chip.name()) || is(chip.isa_name())).ok_or(UnknownChip(name.to_owned()))
    }

    /// Identifies a device from the kernel's description and its `GB_ADDR_CONFIG` register. `None` if unsupported.
    pub fn from_device_info(info: &DeviceInfo, gb_addr_config: u32) -> Option<Self> {
        let model = match (info.family, info.external_rev) {
            (FAMILY_GC_11_0_0, 0x01..0x10) => Model::Navi31,
            (FAMILY_GC_11_0_0, 0x10..0x20) => Model::Navi33,
            (FAMILY_GC_11_0_0, 0x20..0xff) => Model::Navi32,
            _ => return None,
        };
        let addr_config = GbAddrConfig::unpack(&[gb_addr_config]);
        // `surface` knows where the elements lie only for these.
        let is_known = (3..=5).contains(&addr_config.num_pipes) && addr_config.pipe_interleave_size == 0;
        is_known.then_some(Self {
            model,
            pci_device_id: info.device_id,
            shader_engines: info.num_shader_engines,
            compute_units: info.cu_active_number,
            render_backends: info.num_rb_pipes,
            addr_config,
        })
    }

    pub const fn name(self) -> &'static str {
        match self.model {
            Model::Navi31 => "navi31",
            Model::Navi32 => "navi32",
            Model::Navi33 => "navi33",
        }
    }

    /// The processor name that LLVM uses.
    const fn isa_name(self) -> &'static str {
        match self.model {
            Model::Navi31 => "gfx1100",
            Model::Navi32 => "gfx1101",
            Model::Navi33 => "gfx1102",
        }
    }

    /// The number that names the instruction set in the flags of an ELF file.
    pub const fn elf_machine(self) -> u32 {
        match self.model {
            Model::Navi31 => 0x41,
            Model::Navi32 => 0x46,
            Model::Navi33 => 0x47,
        }
    }

    /// The lowest `external_rev` that the kernel reports for this model.
    pub const fn first_revision(self) -> u32 {
        match self.model {
            Model::Navi31 => 0x01,
            Model::Navi32 => 0x20,
            Model::Navi33 => 0x10,
        }
    }

    /// The VGPRs that the waves of one SIMD share.
    pub const fn vgpr_file_size(self, wave: WaveSize) -> u32 {
        64 * self.vgpr_allocation_granule(wave)
    }

    /// A wave's VGPRs are allocated in multiples of this.
    pub const fn vgpr_allocation_granule(self, wave: WaveSize) -> u32 {
        match self.model {
            Model::Navi31 | Model::Navi32 => 768 / wave.lanes(),
            Model::Navi33 => 512 / wave.lanes(),
        }
    }

    /// The VGPRs that one wave can name.
    pub const fn max_vgprs(self) -> u32 {
        256
    }

    /// The SGPRs that every wave gets, not counting VCC.
    pub const fn max_sgprs(self) -> u32 {
        106
    }

    pub const fn max_waves_per_simd(self) -> u32 {
        16
    }

    /// How many waves fit in one SIMD's register file.
    pub fn waves_per_simd(self, wave: WaveSize, vgprs: u32) -> u32 {
        let allocated = vgprs.max(1).next_multiple_of(self.vgpr_allocation_granule(wave));
        (self.vgpr_file_size(wave) / allocated).min(self.max_waves_per_simd())
    }

    /// The most VGPRs that still let `waves` waves share a SIMD.
    pub fn vgpr_budget(self, wave: WaveSize, waves: u32) -> u32 {
        let granule = self.vgpr_allocation_granule(wave);
        (self.vgpr_file_size(wave) / waves.max(1) / granule * granule).min(self.max_vgprs())
    }

    /// What a wave's SGPRs take of its SIMD's file, however few it names.
    pub const fn sgpr_allocation(self) -> u32 {
        128
    }

    pub const fn shader_arrays_per_engine(self) -> u32 {
        2
    }

    /// A workgroup processor is two compute units.
    pub const fn simds_per_compute_unit(self) -> u32 {
        2
    }

    /// Also the most that one workgroup can use.
    pub const fn lds_bytes_per_compute_unit(self) -> u32 {
        64 << 10
    }

    /// The unit in which the `lds_size` register fields count.
    pub const fn lds_encoding_granule(self) -> u32 {
        512
    }

    pub const fn lds_allocation_granule(self) -> u32 {
        1024
    }

    /// The unit in which the `wavesize` field of the scratch ring registers counts bytes per wave.
    pub const fn scratch_granule(self) -> u32 {
        256
    }

    pub const fn max_workgroup_size(self) -> u32 {
        1024
    }
}

impl FromStr for Chip {
    type Err = UnknownChip;

    fn from_str(name: &str) -> Result<Self, UnknownChip> {
        Self::from_name(name)
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownChip(pub String);

impl fmt::Display for UnknownChip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "unknown GPU \"{}\"; choose from {}", self.0, Chip::ALL.map(Chip::name).join(", "))
    }
}

impl std::error::Error for UnknownChip {}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn names_are_forgiving_and_mistakes_list_the_choices() {
        assert_eq!(Chip::from_name(" NAVI32 "), Ok(Chip::NAVI32));
        assert_eq!(Chip::from_name("gfx1102"), Ok(Chip::NAVI33));
        assert!(Chip::from_name("navi21").unwrap_err().to_string().ends_with("navi31, navi32, navi33"));
    }

    #[test]
    fn revisions_pick_the_model_and_other_families_are_declined() {
        for chip in Chip::ALL {
            let info =
                DeviceInfo { family: FAMILY_GC_11_0_0, external_rev: chip.first_revision(), ..Zeroable::zeroed() };
            let [config] = chip.addr_config.pack();
            assert_eq!(Chip::from_device_info(&info, config).map(|found| found.model), Some(chip.model));
            assert_eq!(Chip::from_device_info(&DeviceInfo { family: 143, ..info }, config), None);
            assert_eq!(Chip::from_device_info(&info, 0x242), None);
        }
    }

    #[test]
    fn occupancy_follows_the_register_file() {
        assert_eq!(Chip::NAVI31.vgpr_file_size(WaveSize::Wave32), 1536);
        assert_eq!(Chip::NAVI33.vgpr_file_size(WaveSize::Wave64), 512);
        assert_eq!(Chip::NAVI31.waves_per_simd(WaveSize::Wave32, 96), 16);
        assert_eq!(Chip::NAVI31.waves_per_simd(WaveSize::Wave32, 97), 12);
        assert_eq!(Chip::NAVI33.vgpr_budget(WaveSize::Wave32, 16), 64);
    }
}
