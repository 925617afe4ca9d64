//! Holds our structures, requests and constants to the kernel's headers, by having a C compiler check assertions.

use std::io::Write;
use std::process::{Command, Stdio};

use ochre_hw::amdgpu::*;

/// C expressions, each with the value that it must have.
type Facts = Vec<(String, u64)>;

/// `Ours = "theirs" REQUEST { field, field: "member", field: _ }`. Every field must be listed; `_` is for padding that has
/// no name in C. The kernel's structure may be longer than ours, and its request then differs in the size alone.
macro_rules! structures {
    ($($ours:ident = $theirs:literal $($request:ident)? { $($field:ident $(: $member:tt)?),* $(,)? })*) => {{
        let mut facts = Facts::new();
        $(
            let value @ $ours { $($field: _),* } = $ours::default();
            $(if let Some(member) = structures!(@member $field $($member)?) {
                facts.push((format!("offsetof({}, {member})", $theirs), std::mem::offset_of!($ours, $field) as u64));
                facts.push((format!("sizeof((({} *)0)->{member})", $theirs), size_of_val(&value.$field) as u64));
            })*
            $(
                let request = concat!("DRM_IOCTL_", stringify!($request));
                facts.push((format!("{request} & ~IOCSIZE_MASK"), $ours::REQUEST & !(0x3fff << 16)));
                facts.push((format!("_IOC_SIZE({request}) >= {}", size_of::<$ours>()), 1));
            )?
        )*
        facts
    }};
    (@member $field:ident) => { Some(stringify!($field)) };
    (@member $field:ident _) => { None::<&str> };
    (@member $field:ident $member:literal) => { Some($member) };
}

/// `module "PREFIX" { NAME, NAME: "SUFFIX" }`
macro_rules! constants {
    ($($module:ident $prefix:literal { $($name:ident $(: $suffix:literal)?),* $(,)? })*) => {
        Facts::from([$($(([$prefix, [$($suffix,)? stringify!($name)][0]].concat(), $module::$name as u64),)*)*])
    };
}

fn layouts() -> Facts {
    structures! {
        Version = "struct drm_version" VERSION {
            major: "version_major", minor: "version_minor", patch: "version_patchlevel", pad: _, name_len, name,
            date_len, date, desc_len, desc,
        }
        GetClient = "struct drm_client" GET_CLIENT { index: "idx", auth, pid, uid, magic, iocs }
        GetCap = "struct drm_get_cap" GET_CAP { capability, value }
        Info = "struct drm_amdgpu_info" AMDGPU_INFO { return_pointer, return_size, query, arguments: "read_mmr_reg" }
        DeviceInfo = "struct drm_amdgpu_info_device" {
            device_id, chip_rev, external_rev, pci_rev, family, num_shader_engines, num_shader_arrays_per_engine,
            gpu_counter_freq, max_engine_clock, max_memory_clock, cu_active_number, cu_ao_mask, cu_bitmap,
            enabled_rb_pipes_mask, num_rb_pipes, num_hw_gfx_contexts, pcie_gen, ids_flags, virtual_address_offset,
            virtual_address_max, virtual_address_alignment, pte_fragment_size, gart_page_size, ce_ram_size, vram_type,
            vram_bit_width, vce_harvest_config, gc_double_offchip_lds_buf, ngg_buffer_addresses: _,
            ngg_buffer_sizes: _, wave_front_size, num_shader_visible_vgprs, num_cu_per_sh, num_tcc_blocks,
            gs_vgt_table_depth, gs_prim_buffer_depth, max_gs_waves_per_vgt, pcie_num_lanes, cu_ao_bitmap,
            high_va_offset, high_va_max, pa_sc_tile_steering_override, pad: _, tcc_disabled_mask, min_engine_clock,
            min_memory_clock, tcp_cache_size, num_sqc_per_wgp, sqc_data_cache_size, sqc_inst_cache_size,
            gl1c_cache_size, gl2c_cache_size, mall_size, enabled_rb_pipes_mask_hi, shadow_size, shadow_alignment,
            csa_size, csa_alignment, userq_ip_mask,
        }
        HwIpInfo = "struct drm_amdgpu_info_hw_ip" {
            major: "hw_ip_version_major", minor: "hw_ip_version_minor", capabilities: "capabilities_flags",
            ib_start_alignment, ib_size_alignment, available_rings, ip_discovery_version,
        }
        FirmwareInfo = "struct drm_amdgpu_info_firmware" { version: "ver", feature }
        HeapInfo = "struct drm_amdgpu_heap_info" {
            total: "total_heap_size", usable: "usable_heap_size", usage: "heap_usage", max_allocation,
        }
        MemoryInfo = "struct drm_amdgpu_memory_info" { vram, cpu_accessible_vram, gtt }
        VmFaultInfo = "struct drm_amdgpu_info_gpuvm_fault" { address: "addr", status, vmhub }

        GemClose = "struct drm_gem_close" GEM_CLOSE { handle, pad }
        PrimeHandleToFd = "struct drm_prime_handle" PRIME_HANDLE_TO_FD { handle, flags, fd }
        PrimeFdToHandle = "struct drm_prime_handle" PRIME_FD_TO_HANDLE { handle, flags, fd }
        GemCreate = "struct drm_amdgpu_gem_create_in" AMDGPU_GEM_CREATE {
            size: "bo_size", alignment, domains, flags: "domain_flags",
        }
        GemMmap = "union drm_amdgpu_gem_mmap" AMDGPU_GEM_MMAP { handle_or_offset: "out.addr_ptr" }
        GemMetadata = "struct drm_amdgpu_gem_metadata" AMDGPU_GEM_METADATA {
            handle, op, flags: "data.flags", tiling_info: "data.tiling_info", bytes: "data.data_size_bytes",
            data: "data.data", pad: _,
        }
        GemWaitIdle = "struct drm_amdgpu_gem_wait_idle_in" AMDGPU_GEM_WAIT_IDLE { handle, flags, timeout }
        GemVa = "struct drm_amdgpu_gem_va" AMDGPU_GEM_VA {
            handle, pad: "_pad", operation, flags, address: "va_address", offset: "offset_in_bo", size: "map_size",
        }
        GemOp = "struct drm_amdgpu_gem_op" AMDGPU_GEM_OP { handle, op, value }
        GemUserptr = "struct drm_amdgpu_gem_userptr" AMDGPU_GEM_USERPTR { address: "addr", size, flags, handle }

        Ctx = "struct drm_amdgpu_ctx_in" AMDGPU_CTX { op, flags, id: "ctx_id", priority }
        Cs = "struct drm_amdgpu_cs_in" AMDGPU_CS { ctx_id, bo_list_handle, num_chunks, flags, chunks }
        WaitCs = "struct drm_amdgpu_wait_cs_in" AMDGPU_WAIT_CS {
            sequence: "handle", timeout, ip_type, ip_instance, ring, ctx_id,
        }
        CsChunk = "struct drm_amdgpu_cs_chunk" { id: "chunk_id", dwords: "length_dw", data: "chunk_data" }
        ChunkIb = "struct drm_amdgpu_cs_chunk_ib" {
            pad: "_pad", flags, address: "va_start", bytes: "ib_bytes", ip_type, ip_instance, ring,
        }
        ChunkFence = "struct drm_amdgpu_cs_chunk_fence" { handle, offset }
        ChunkDependency = "struct drm_amdgpu_cs_chunk_dep" { ip_type, ip_instance, ring, ctx_id, sequence: "handle" }
        ChunkSyncobj = "struct drm_amdgpu_cs_chunk_syncobj" { handle, flags, point }
        BoList = "struct drm_amdgpu_bo_list_in" {
            operation, list_handle, count: "bo_number", entry_size: "bo_info_size", entries: "bo_info_ptr",
        }
        BoListEntry = "struct drm_amdgpu_bo_list_entry" { handle: "bo_handle", priority: "bo_priority" }

        SyncobjCreate = "struct drm_syncobj_create" SYNCOBJ_CREATE { handle, flags }
        SyncobjDestroy = "struct drm_syncobj_destroy" SYNCOBJ_DESTROY { handle, pad }
        SyncobjHandleToFd = "struct drm_syncobj_handle" SYNCOBJ_HANDLE_TO_FD { handle, flags, fd, pad, point }
        SyncobjFdToHandle = "struct drm_syncobj_handle" SYNCOBJ_FD_TO_HANDLE { handle, flags, fd, pad, point }
        SyncobjWait = "struct drm_syncobj_wait" SYNCOBJ_WAIT {
            handles, timeout: "timeout_nsec", count: "count_handles", flags, first_signaled, pad,
        }
        SyncobjReset = "struct drm_syncobj_array" SYNCOBJ_RESET { handles, count: "count_handles", pad }
        SyncobjSignal = "struct drm_syncobj_array" SYNCOBJ_SIGNAL { handles, count: "count_handles", pad }
        SyncobjTimelineWait = "struct drm_syncobj_timeline_wait" SYNCOBJ_TIMELINE_WAIT {
            handles, points, timeout: "timeout_nsec", count: "count_handles", flags, first_signaled, pad,
        }
        SyncobjQuery = "struct drm_syncobj_timeline_array" SYNCOBJ_QUERY { handles, points, count: "count_handles", flags }
        SyncobjTransfer = "struct drm_syncobj_transfer" SYNCOBJ_TRANSFER {
            source: "src_handle", destination: "dst_handle", source_point: "src_point", destination_point: "dst_point",
            flags, pad,
        }
        SyncobjTimelineSignal = "struct drm_syncobj_timeline_array" SYNCOBJ_TIMELINE_SIGNAL {
            handles, points, count: "count_handles", flags,
        }
    }
}

fn numbers() -> Facts {
    use ochre_hw::amdgpu;
    constants! {
        amdgpu "AMDGPU_" { FAMILY_GC_11_0_0 }
        cap "DRM_CAP_" { PRIME, SYNCOBJ, SYNCOBJ_TIMELINE }
        device_flag "AMDGPU_IDS_FLAGS_" { CONFORMANT_TRUNC_COORD }
        query "AMDGPU_INFO_" {
            ACCEL_WORKING, HW_IP_INFO, HW_IP_COUNT, TIMESTAMP, FW_VERSION, NUM_BYTES_MOVED, VRAM_USAGE, GTT_USAGE,
            VRAM_GTT, READ_MMR_REG, DEV_INFO, VIS_VRAM_USAGE, NUM_EVICTIONS, MEMORY, VIDEO_CAPS, MAX_IBS, GPUVM_FAULT,
        }
        firmware "AMDGPU_INFO_FW_GFX_" { ME, PFP, MEC }
        domain "AMDGPU_GEM_DOMAIN_" { CPU, GTT, VRAM, GDS, OA }
        gem_flag "AMDGPU_GEM_CREATE_" {
            CPU_ACCESS_REQUIRED, NO_CPU_ACCESS, CPU_GTT_USWC, VRAM_CLEARED, VM_ALWAYS_VALID, EXPLICIT_SYNC,
            VRAM_WIPE_ON_RELEASE, DISCARDABLE, COHERENT, UNCACHED, EXT_COHERENT, GFX12_DCC,
        }
        userptr_flag "AMDGPU_GEM_USERPTR_" { READONLY, ANONONLY, VALIDATE, REGISTER }
        va_op "AMDGPU_VA_OP_" { MAP, UNMAP, CLEAR, REPLACE }
        va_flag "AMDGPU_VM_" { DELAY_UPDATE, MTYPE_MASK, MTYPE_UC }
        va_flag "AMDGPU_VM_PAGE_" { READABLE, WRITEABLE, EXECUTABLE, PRT, NOALLOC }
        GemMetadata "AMDGPU_GEM_METADATA_OP_" { SET: "SET_METADATA", GET: "GET_METADATA" }
        GemOp "AMDGPU_GEM_OP_" { GET_CREATE_INFO: "GET_GEM_CREATE_INFO" }
        ip "AMDGPU_HW_IP_" { GFX, COMPUTE, COUNT: "NUM" }
        ctx_op "AMDGPU_CTX_OP_" { ALLOC: "ALLOC_CTX", FREE: "FREE_CTX", QUERY_STATE2, GET_STABLE_PSTATE, SET_STABLE_PSTATE }
        ctx_state "AMDGPU_CTX_QUERY2_FLAGS_" { RESET, VRAM_LOST: "VRAMLOST", GUILTY }
        chunk "AMDGPU_CHUNK_ID_" {
            IB, FENCE, DEPENDENCIES, SYNCOBJ_IN, SYNCOBJ_OUT, BO_HANDLES, SYNCOBJ_TIMELINE_WAIT, SYNCOBJ_TIMELINE_SIGNAL,
        }
        ib_flag "AMDGPU_IB_FLAG_" { CE, PREEMPT }
        syncobj_flag "DRM_SYNCOBJ_WAIT_FLAGS_" { WAIT_ALL, WAIT_FOR_SUBMIT, WAIT_AVAILABLE, WAIT_DEADLINE }
        syncobj_flag "DRM_SYNCOBJ_" {
            CREATE_SIGNALED, QUERY_LAST_SUBMITTED: "QUERY_FLAGS_LAST_SUBMITTED",
            SYNC_FILE: "HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE", SYNC_FILE: "FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE",
            FD_TIMELINE: "HANDLE_TO_FD_FLAGS_TIMELINE", FD_TIMELINE: "FD_TO_HANDLE_FLAGS_TIMELINE",
        }
    }
}

/// The compiler's complaints, if it has any.
fn check(facts: &Facts) -> Result<(), String> {
    let mut command = Command::new("gcc");
    command.args(["-fsyntax-only", "-x", "c", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = command.spawn().expect("gcc is not installed");
    let assertion =
        |(expression, value): &(String, u64)| format!("_Static_assert(({expression}) == {value}u, \"\");\n");
    let source = String::from("#include <stddef.h>\n#include <drm/amdgpu_drm.h>\n")
        + &String::from_iter(facts.iter().map(assertion));
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

#[test]
fn structures_requests_and_constants_equal_the_kernels() {
    let mut facts = [layouts(), numbers()].concat();
    if let Err(complaints) = check(&facts) {
        let failed =
            complaints.lines().filter_map(|line| line.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok());
        panic!("{:#?}\n{complaints}", Vec::from_iter(failed.filter_map(|line: usize| facts.get(line.checked_sub(3)?))));
    }
    facts[0].1 += 4;
    assert!(check(&facts).is_err());
}
