//! What the device says about itself. The figures are those of each chip's fully enabled board.

use bytemuck::bytes_of;
use ochre_hw::amdgpu::*;
use ochre_hw::chip::Model;
use ochre_hw::regs::GbAddrConfig;
use ochre_hw::{Chip, Layout, WaveSize};

use super::{Device, Errno, Result, User};
use crate::clock;

/// The masks of the graphics rings and of the compute rings.
pub const RINGS: [u32; 2] = [0b1, 0b1111];

/// The two halves of the address space that callers may map.
pub const LOW_ADDRESSES: std::ops::Range<u64> = 0x1_0000..0x8000_0000_0000;
pub const HIGH_ADDRESSES: std::ops::Range<u64> = 0xffff_8000_0000_0000..0xffff_ffff_ffbf_0000;

const GTT_BYTES: u64 = 16 << 30;

impl Device {
    pub(super) fn version(&self, args: &mut Version, user: User) -> Result<()> {
        (args.major, args.minor, args.patch) = (3, 57, 0);
        for (length, address, text) in [
            (&mut args.name_len, args.name, "amdgpu"),
            (&mut args.date_len, args.date, "0"),
            (&mut args.desc_len, args.desc, "Ochre's simulated Radeon"),
        ] {
            user.write(address, if address == 0 { 0 } else { *length as usize }, text.as_bytes())?;
            *length = text.len() as u64;
        }
        Ok(())
    }

    pub(super) fn get_client(&self, args: &mut GetClient, _: User) -> Result<()> {
        *args = GetClient { pid: std::process::id().into(), ..GetClient::default() };
        Ok(())
    }

    pub(super) fn get_cap(&self, args: &mut GetCap, _: User) -> Result<()> {
        args.value = match args.capability {
            cap::PRIME => 0b11,
            cap::SYNCOBJ | cap::SYNCOBJ_TIMELINE => 1,
            // The rest concern displays.
            _ => return Err(Errno(libc::EOPNOTSUPP)),
        };
        Ok(())
    }

    pub(super) fn info(&self, args: &mut Info, user: User) -> Result<()> {
        let reply = |bytes: &[u8]| user.write(args.return_pointer, args.return_size as usize, bytes);
        let [first, second, ..] = args.arguments;
        let rings = RINGS.get(first as usize).copied();
        match args.query {
            query::ACCEL_WORKING => reply(bytes_of(&1u32)),
            query::DEV_INFO => reply(bytes_of(&device_info(self.chip))),
            query::HW_IP_COUNT => reply(bytes_of(&u32::from(rings.is_some()))),
            query::HW_IP_INFO => reply(bytes_of(&rings.map(|rings| ip_info(self.chip, rings)).unwrap_or_default())),
            query::FW_VERSION => reply(bytes_of(&firmware_info(first))),
            query::TIMESTAMP => reply(bytes_of(&clock::ticks())),
            query::MEMORY => {
                let vram = self.heap(domain::VRAM);
                reply(bytes_of(&MemoryInfo { vram, cpu_accessible_vram: vram, gtt: self.heap(domain::GTT) }))
            }
            query::VRAM_GTT => {
                reply(bytes_of(&[domain::VRAM, domain::VRAM, domain::GTT].map(|heap| self.heap_bytes(heap))))
            }
            query::VRAM_USAGE | query::VIS_VRAM_USAGE => reply(bytes_of(&self.heap(domain::VRAM).usage)),
            query::GTT_USAGE => reply(bytes_of(&self.heap(domain::GTT).usage)),
            query::NUM_BYTES_MOVED | query::NUM_EVICTIONS => reply(bytes_of(&0u64)),
            query::READ_MMR_REG if (first, second) == (GbAddrConfig::DWORD_OFFSET, 1) => {
                reply(bytes_of(&self.chip.addr_config.pack()))
            }
            query::MAX_IBS => {
                reply(bytes_of(&std::array::from_fn::<_, { ip::COUNT }, _>(|ip| *MAX_IBS.get(ip).unwrap_or(&0))))
            }
            query::GPUVM_FAULT => reply(bytes_of(&*self.last_page_fault.lock())),
            // The kernel's answer for a device with no video engine.
            query::VIDEO_CAPS => Err(Errno::INVALID),
            other => {
                Err(Errno::INVALID.because(format_args!("info query {other:#x} {:x?} is not modelled", args.arguments)))
            }
        }
    }

    pub(super) fn heap_bytes(&self, domains: u64) -> u64 {
        if domains & domain::VRAM != 0 { u64::from(self.chip.shader_engines) * (4 << 30) } else { GTT_BYTES }
    }

    fn heap(&self, domain: u64) -> HeapInfo {
        let buffers = self.buffers.all().into_iter().map(|(_, buffer)| buffer.info);
        let usage =
            buffers.filter(|info| info.domains & domain::VRAM == domain & domain::VRAM).map(|info| info.size).sum();
        let total = self.heap_bytes(domain);
        HeapInfo { total, usable: total, usage, max_allocation: total / 4 * 3 }
    }
}

fn ip_info(chip: Chip, available_rings: u32) -> HwIpInfo {
    let revision = match chip.model {
        Model::Navi31 => 0,
        Model::Navi32 => 3,
        Model::Navi33 => 2,
    };
    HwIpInfo {
        major: 11,
        ib_start_alignment: 32,
        ib_size_alignment: 32,
        available_rings,
        ip_discovery_version: 11 << 16 | revision,
        ..HwIpInfo::default()
    }
}

fn firmware_info(kind: u32) -> FirmwareInfo {
    let version = match kind {
        firmware::ME => 1486,
        firmware::PFP => 1525,
        firmware::MEC => 494,
        _ => return FirmwareInfo::default(),
    };
    FirmwareInfo { version, feature: 29 }
}

fn device_info(chip: Chip) -> DeviceInfo {
    let engines = chip.shader_engines;
    let units_per_array = chip.compute_units / engines / 2;
    let mut cu_bitmap = [[0; 4]; 4];
    for engine in 0..engines as usize {
        cu_bitmap[engine % 4][engine / 4 * 2..][..2].fill((1 << units_per_array) - 1);
    }
    let (memory_bus_bits, l2_kilobytes, infinity_cache_megabytes) = match chip.model {
        Model::Navi31 => (384, 6144, 96),
        Model::Navi32 => (256, 4096, 64),
        Model::Navi33 => (128, 2048, 32),
    };
    const GDDR6: u32 = 9;
    DeviceInfo {
        device_id: chip.pci_device_id,
        external_rev: chip.first_revision(),
        pci_rev: 0xc8,
        family: FAMILY_GC_11_0_0,
        num_shader_engines: engines,
        num_shader_arrays_per_engine: 2,
        gpu_counter_freq: clock::KILOHERTZ,
        min_engine_clock: 500_000,
        max_engine_clock: 2_371_000,
        min_memory_clock: 96_000,
        max_memory_clock: 1_249_000,
        cu_active_number: chip.compute_units,
        cu_bitmap,
        enabled_rb_pipes_mask: (1 << chip.render_backends) - 1,
        num_rb_pipes: chip.render_backends,
        num_hw_gfx_contexts: 8,
        pcie_gen: 4,
        pcie_num_lanes: 16,
        ids_flags: device_flag::CONFORMANT_TRUNC_COORD,
        virtual_address_offset: LOW_ADDRESSES.start,
        virtual_address_max: LOW_ADDRESSES.end,
        high_va_offset: HIGH_ADDRESSES.start,
        high_va_max: HIGH_ADDRESSES.end,
        virtual_address_alignment: PAGE_SIZE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE_SIZE as u32,
        vram_type: GDDR6,
        vram_bit_width: memory_bus_bits,
        wave_front_size: 32,
        num_shader_visible_vgprs: chip.vgpr_file_size(WaveSize::Wave32),
        num_cu_per_sh: units_per_array,
        num_tcc_blocks: memory_bus_bits / 16,
        gs_vgt_table_depth: 32,
        gs_prim_buffer_depth: 1792,
        max_gs_waves_per_vgt: 32,
        tcp_cache_size: 32,
        num_sqc_per_wgp: 1,
        sqc_data_cache_size: 16,
        sqc_inst_cache_size: 32,
        gl1c_cache_size: 256,
        gl2c_cache_size: l2_kilobytes,
        mall_size: infinity_cache_megabytes << 20,
        ..DeviceInfo::default()
    }
}
