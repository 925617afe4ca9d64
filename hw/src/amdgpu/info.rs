//! Asking the kernel about itself and the device.

use super::abi;

pub const FAMILY_GC_11_0_0: u32 = 145;

/// Bits of [`DeviceInfo::ids_flags`].
pub mod device_flag {
    /// A sampler's `trunc_coord` leaves alone array layers, gathers and filters that blend.
    pub const CONFORMANT_TRUNC_COORD: u64 = 8;
}

/// Values of [`GetCap::capability`].
pub mod cap {
    pub const PRIME: u64 = 0x5;
    pub const SYNCOBJ: u64 = 0x13;
    pub const SYNCOBJ_TIMELINE: u64 = 0x14;
}

/// Values of [`Info::query`], with their `arguments` and replies.
pub mod query {
    /// A `u32`.
    pub const ACCEL_WORKING: u32 = 0x00;
    /// `[ip_type, instance]`, giving [`HwIpInfo`](super::HwIpInfo).
    pub const HW_IP_INFO: u32 = 0x02;
    /// `[ip_type]`, giving a `u32`.
    pub const HW_IP_COUNT: u32 = 0x03;
    /// The GPU clock, a `u64`.
    pub const TIMESTAMP: u32 = 0x05;
    /// `[firmware]`, giving [`FirmwareInfo`](super::FirmwareInfo).
    pub const FW_VERSION: u32 = 0x0e;
    pub const NUM_BYTES_MOVED: u32 = 0x0f;
    pub const VRAM_USAGE: u32 = 0x10;
    pub const GTT_USAGE: u32 = 0x11;
    /// The sizes of VRAM, of its CPU-visible part and of GTT, each a `u64`.
    pub const VRAM_GTT: u32 = 0x14;
    /// `[dword offset, count, 0xffffffff, 0]`, giving `count` dwords.
    pub const READ_MMR_REG: u32 = 0x15;
    /// [`DeviceInfo`](super::DeviceInfo).
    pub const DEV_INFO: u32 = 0x16;
    pub const VIS_VRAM_USAGE: u32 = 0x17;
    pub const NUM_EVICTIONS: u32 = 0x18;
    /// [`MemoryInfo`](super::MemoryInfo).
    pub const MEMORY: u32 = 0x19;
    pub const VIDEO_CAPS: u32 = 0x21;
    /// A `u32` for each of the ten IP types.
    pub const MAX_IBS: u32 = 0x22;
    /// [`VmFaultInfo`](super::VmFaultInfo).
    pub const GPUVM_FAULT: u32 = 0x23;
}

/// The first argument of [`query::FW_VERSION`].
pub mod firmware {
    pub const ME: u32 = 4;
    pub const PFP: u32 = 5;
    pub const MEC: u32 = 8;
}

abi! {
    /// Each string is a capacity, which returns as the full length, and a pointer.
    Version = RW 0x00 {
        major: i32, minor: i32, patch: i32, pad: u32, name_len: u64, name: u64, date_len: u64, date: u64,
        desc_len: u64, desc: u64,
    }
    GetClient = RW 0x05 { index: i32, auth: i32, pid: u64, uid: u64, magic: u64, iocs: u64 }
    GetCap = RW 0x0c { capability: u64, value: u64 }
    Info = W 0x45 { return_pointer: u64, return_size: u32, query: u32, arguments: [u32; 4] }

    DeviceInfo {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32, num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        /// In kHz, as are the clocks.
        gpu_counter_freq: u32,
        max_engine_clock: u64, max_memory_clock: u64, cu_active_number: u32, cu_ao_mask: u32, cu_bitmap: [[u32; 4]; 4],
        enabled_rb_pipes_mask: u32, num_rb_pipes: u32, num_hw_gfx_contexts: u32, pcie_gen: u32, ids_flags: u64,
        virtual_address_offset: u64, virtual_address_max: u64, virtual_address_alignment: u32, pte_fragment_size: u32,
        gart_page_size: u32, ce_ram_size: u32, vram_type: u32, vram_bit_width: u32, vce_harvest_config: u32,
        gc_double_offchip_lds_buf: u32, ngg_buffer_addresses: [u64; 4], ngg_buffer_sizes: [u32; 4],
        wave_front_size: u32, num_shader_visible_vgprs: u32, num_cu_per_sh: u32, num_tcc_blocks: u32,
        gs_vgt_table_depth: u32, gs_prim_buffer_depth: u32, max_gs_waves_per_vgt: u32, pcie_num_lanes: u32,
        cu_ao_bitmap: [[u32; 4]; 4], high_va_offset: u64, high_va_max: u64, pa_sc_tile_steering_override: u32, pad: u32,
        tcc_disabled_mask: u64, min_engine_clock: u64, min_memory_clock: u64, tcp_cache_size: u32,
        num_sqc_per_wgp: u32, sqc_data_cache_size: u32, sqc_inst_cache_size: u32, gl1c_cache_size: u32,
        gl2c_cache_size: u32, mall_size: u64, enabled_rb_pipes_mask_hi: u32, shadow_size: u32, shadow_alignment: u32,
        csa_size: u32, csa_alignment: u32, userq_ip_mask: u32,
    }
    HwIpInfo {
        major: u32, minor: u32, capabilities: u64, ib_start_alignment: u32, ib_size_alignment: u32,
        /// A mask.
        available_rings: u32,
        ip_discovery_version: u32,
    }
    FirmwareInfo { version: u32, feature: u32 }
    HeapInfo { total: u64, usable: u64, usage: u64, max_allocation: u64 }
    MemoryInfo { vram: HeapInfo, cpu_accessible_vram: HeapInfo, gtt: HeapInfo }
    /// The latest page fault. `status` is zero if there has been none.
    VmFaultInfo { address: u64, status: u32, vmhub: u32 }
}

/// Bits of [`VmFaultInfo::status`], which is the register `GCVM_L2_PROTECTION_FAULT_STATUS`.
pub mod fault_status {
    pub const MAPPING_ERROR: u32 = 1 << 8;
    pub const WRITE: u32 = 1 << 18;
}
