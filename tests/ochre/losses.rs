//! A lost device says what lost it, and ends every wait.

use std::ffi::CStr;

use anyhow::Result;
use ash::ext::{debug_utils, device_fault};
use ash::vk::{self, DeviceFaultAddressTypeEXT as AddressType, Handle};
use ochre_client::{Buffer, Commands, Family, Gpu, Pipeline};

use crate::objects::query_pool;
use crate::suite::pipelines::{constant, first_word};
use crate::suite::sync::{fence, semaphore};
use crate::support::{Shader, Uses, error_code, in_child, plain_pipeline, run_workgroup, simulator};

pub const USES: Uses = Uses("VK_EXT_debug_utils VK_EXT_device_fault deviceFault timelineSemaphore");
const LOST: vk::Result = vk::Result::ERROR_DEVICE_LOST;

pub fn name(gpu: &Gpu, handle: impl Handle, name: &CStr) -> Result<()> {
    let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(handle).object_name(name);
    unsafe { Ok(debug_utils::Device::new(&gpu.instance, &gpu.device).set_debug_utils_object_name(&info)?) }
}

/// Assembles a shader with the GLSL that it stands for, whose lines its body names with `OpLine %file N 0`.
pub fn with_source(shader: &Shader, glsl: &str) -> Result<Vec<u32>> {
    let source = format!("%file = OpString \"test.comp\"  OpSource GLSL 460 %file \"{glsl}\"  OpDecorate");
    Ok(ochre_spirv_asm::assemble(&shader.text().replacen("OpDecorate", &source, 1))?)
}

/// A pipeline that writes to the address in its push constants, and its other buffer.
#[derive(Clone, Copy)]
pub struct Scribbler<'a>(Pipeline, Buffer<'a>);

impl<'a> Scribbler<'a> {
    pub fn new(gpu: &'a Gpu) -> Result<Self> {
        let glsl = "far = push.address;\n*far = x;";
        let shader = Shader {
            declarations: "%far_ptr = OpTypePointer PhysicalStorageBuffer %u32",
            body: "OpLine %file 1 0  %low_at = OpAccessChain %push_word_ptr %push %_0 %_0  %low = OpLoad %u32 %low_at
                %high_at = OpAccessChain %push_word_ptr %push %_0 %_1  %result = OpLoad %u32 %high_at
                %halves = OpCompositeConstruct %u32x2 %low %result  %far = OpBitcast %far_ptr %halves
                OpLine %file 2 0  OpStore %far %x Aligned 4  OpNoLine",
            ..Shader::default()
        };
        let pipeline = plain_pipeline(gpu, &with_source(&shader, glsl)?)?;
        Ok(Self(pipeline, gpu.buffer(&[0u32; 64])?))
    }

    pub fn write_to(self, commands: &Commands, address: u64) {
        commands.bind(self.0, &[self.1]);
        commands.push(self.0, &[address]);
        commands.dispatch([1, 1, 1]);
    }
}

pub fn assert_lost(outcome: Result<()>) {
    assert_eq!(error_code(outcome), Some(LOST));
}

/// Checks that some output has all of `parts`.
pub fn says<'a>(parts: &'a [&str]) -> impl FnOnce(&str) + 'a {
    |output| parts.iter().for_each(|part| assert!(output.contains(part), "no `{part}` in {output}"))
}

/// Overruns a buffer by 100 bytes in the second action. Returns the address, and the device's fault info.
fn overrun() -> Result<(u64, Vec<vk::DeviceFaultAddressInfoEXT>, Vec<vk::DeviceFaultVendorInfoEXT>)> {
    let gpu = USES.and(Uses("VK_AMD_buffer_marker")).gpu()?;
    let (scribbler, markers, small) = (Scribbler::new(&gpu)?, gpu.buffer(&[0u32; 2])?, gpu.buffer(&[0u8; 4000])?);
    name(&gpu, small.handle, c"small\n\x1b[2J")?;
    name(&gpu, scribbler.0.handle, c"scribbler")?;
    let labels = debug_utils::Device::new(&gpu.instance, &gpu.device);
    let label = |text| vk::DebugUtilsLabelEXT::default().label_name(text);
    let marking = ash::amd::buffer_marker::Device::new(&gpu.instance, &gpu.device);
    assert_lost(gpu.run(Family::Compute, |commands| unsafe {
        let mark = |stage, offset| marking.cmd_write_buffer_marker(commands.handle, stage, markers.handle, offset, 7);
        name(&gpu, commands.handle, c"frame").unwrap();
        labels.cmd_begin_debug_utils_label(commands.handle, &label(c"post"));
        labels.cmd_begin_debug_utils_label(commands.handle, &label(c"start"));
        mark(vk::PipelineStageFlags::TOP_OF_PIPE, 0);
        labels.cmd_end_debug_utils_label(commands.handle);
        labels.cmd_insert_debug_utils_label(commands.handle, &label(c"blur"));
        scribbler.write_to(commands, small.address + 4100);
        mark(vk::PipelineStageFlags::BOTTOM_OF_PIPE, 4);
    }));
    assert_eq!(markers.read::<u32>(), [7, 0]);

    let get = device_fault::Device::new(&gpu.instance, &gpu.device).fp().get_device_fault_info_ext;
    let mut counts = vk::DeviceFaultCountsEXT::default();
    unsafe { get(gpu.device.handle(), &mut counts, std::ptr::null_mut()) }.result()?;
    let mut addresses = vec![Default::default(); counts.address_info_count as usize];
    let mut details = vec![Default::default(); counts.vendor_info_count as usize];
    let (p_address_infos, p_vendor_infos) = (addresses.as_mut_ptr(), details.as_mut_ptr());
    let mut info = vk::DeviceFaultInfoEXT { p_address_infos, p_vendor_infos, ..Default::default() };
    unsafe { get(gpu.device.handle(), &mut counts, &mut info) }.result()?;
    assert!(info.description_as_c_str()?.to_str()?.contains("past the end of buffer"));
    assert_eq!((addresses[0].address_type, details[0].vendor_fault_data), (AddressType::WRITE_INVALID, 2));
    Ok((small.address + 4100, addresses, details))
}

const OVERRUN: &str =
    r#"vkCmdDispatch, action 2 of command buffer "frame", with pipeline "scribbler", under "post" > "blur""#;

#[test]
fn the_simulator_traces_an_overrun_to_its_command_buffer_and_line_unasked() -> Result<()> {
    let body = || {
        let (address, addresses, details) = overrun()?;
        assert_eq!((addresses[0].reported_address, addresses[0].address_precision), (address, 1));
        assert_eq!(addresses[1].address_type, AddressType::INSTRUCTION_POINTER_FAULT);
        assert_eq!(details[1].description_as_c_str()?, c"source: test.comp:2: *far = x;");
        Ok(())
    };
    let place = r#"100 bytes past the end of buffer "small\n\u{1b}[2J""#;
    in_child(&[], body, says(&[place, &format!("command: {OVERRUN}\n"), "`global_store_b32"]))
}

/// Behind a render node, the simulator tells only what a real kernel would.
#[test]
fn a_kernel_traces_an_overrun_to_its_command_and_page_when_asked() -> Result<()> {
    let body = || {
        let (address, addresses, details) = overrun()?;
        assert_eq!((addresses[0].reported_address, addresses[0].address_precision), (address - 4, 4096));
        assert_eq!((addresses.len(), details.len()), (1, 2));
        Ok(())
    };
    let parts = [
        r#"96 bytes past the end of buffer "small\n\u{1b}[2J""#,
        &format!("running: {OVERRUN}\n"),
        r#"finished: vkCmdWriteBufferMarkerAMD, action 1 of command buffer "frame", under "post" > "start""#,
        "s_endpgm",
    ];
    in_child(&[("OCHRE_DEBUG", "hang"), ("OCHRE_DEVICE", "drm"), ("LD_PRELOAD", &simulator()?)], body, says(&parts))
}

#[test]
fn a_command_is_found_in_a_secondary_that_spans_many_chunks() -> Result<()> {
    let body = || {
        let gpu = USES.gpu()?;
        let (scribbler, good) = (Scribbler::new(&gpu)?, gpu.buffer(&[0u32])?);
        let secondary = |bad_turn| {
            gpu.record(Family::Graphics, vk::CommandBufferLevel::SECONDARY, |commands| {
                for turn in 1..=300 {
                    scribbler.write_to(commands, if turn == bad_turn { 64 } else { good.address });
                    commands.barrier();
                }
            })
        };
        let secondaries = [secondary(0)?, secondary(277)?, secondary(0)?];
        name(&gpu, secondaries[1], c"middle")?;
        assert_lost(gpu.run(Family::Graphics, |commands| unsafe {
            scribbler.write_to(commands, good.address);
            commands.barrier();
            gpu.device.cmd_execute_commands(commands.handle, &secondaries);
        }));
        Ok(())
    };
    let command = r#"vkCmdDispatch, action 277 of command buffer "middle", within vkCmdExecuteCommands, action 2 of"#;
    in_child(&[], body, says(&[command]))
}

#[test]
fn an_endless_shader_is_traced_to_its_loop() -> Result<()> {
    let body = || {
        let gpu = USES.gpu()?;
        let glsl = "result = words[x];\ndo words[x] = 1; while (result == 0);";
        let shader = Shader {
            body: "OpLine %file 1 0  %result = OpLoad %u32 %slot  OpBranch %head
                %head = OpLabel  OpLine %file 2 0  OpStore %slot %_1  %stays = OpIEqual %bool %result %_0
                OpLoopMerge %done %head None  OpBranchConditional %stays %head %done  %done = OpLabel",
            ..Shader::default()
        };
        let pipeline = plain_pipeline(&gpu, &with_source(&shader, glsl)?)?;
        let run = |word: u32| {
            let words = gpu.buffer(&[word; 64])?;
            run_workgroup(&gpu, pipeline, words)
        };
        run(1).map(|()| assert_lost(run(0)))
    };
    in_child(
        &[],
        body,
        says(&["ochre: device lost: hang: a loop", "command: vkCmdDispatch", "source: test.comp:2: do"]),
    )
}

#[test]
fn a_write_to_freed_memory_names_it() -> Result<()> {
    let body = || unsafe {
        let gpu = USES.gpu()?;
        let scribbler = Scribbler::new(&gpu)?;
        let memory = gpu.device.allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(1 << 16), None)?;
        let info = vk::DeviceMemoryOpaqueCaptureAddressInfo::default().memory(memory);
        let address = gpu.device.get_device_memory_opaque_capture_address(&info);
        name(&gpu, memory, c"first name")?;
        name(&gpu, memory, c"staging")?;
        gpu.device.free_memory(memory, None);
        assert_lost(gpu.run(Family::Graphics, |commands| scribbler.write_to(commands, address + 5000)));
        Ok(())
    };
    in_child(&[], body, says(&[r#"in memory "staging", which no longer exists"#]))
}

#[test]
fn every_wait_ends_and_a_new_device_works() -> Result<()> {
    let body = || unsafe {
        let gpu = USES.gpu()?;
        let (scribbler, device) = (Scribbler::new(&gpu)?, &gpu.device);
        let (fences, semaphores) =
            ([fence(&gpu, Default::default())?], [semaphore(&gpu, vk::SemaphoreType::TIMELINE, 0)?]);
        let pool = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        let pool = query_pool(&gpu, pool)?;
        let event = gpu.own(device.create_event(&Default::default(), None)?, ash::Device::destroy_event);
        // This is held back for a signal that never comes.
        let waits = [vk::SemaphoreSubmitInfo::default().semaphore(semaphores[0]).value(1)];
        let queue = gpu.queue(Family::Compute);
        device.queue_submit2(queue, &[vk::SubmitInfo2::default().wait_semaphore_infos(&waits)], fences[0])?;
        let waits: [&(dyn Fn() -> ash::prelude::VkResult<()> + Sync); _] = [
            &|| device.wait_for_fences(&fences, true, u64::MAX),
            &|| {
                device.wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&[1]), u64::MAX)
            },
            &|| device.get_query_pool_results(pool, 0, &mut [0u32], vk::QueryResultFlags::WAIT),
            &|| device.queue_wait_idle(queue),
        ];
        std::thread::scope(|scope| {
            let threads = waits.map(|wait| scope.spawn(wait));
            assert_lost(gpu.run(Family::Graphics, |commands| scribbler.write_to(commands, 64)));
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [Err(LOST); 4]);
        });
        assert_eq!((device.get_event_status(event), device.device_wait_idle()), (Err(LOST), Err(LOST)));
        let fresh = USES.gpu()?;
        let pipeline = plain_pipeline(&fresh, &constant().assemble()?)?;
        assert_eq!(first_word(&fresh, pipeline)?, 1);
        Ok(())
    };
    in_child(&[], body, |output| assert_eq!(output.matches("ochre: device lost").count(), 1, "{output}"))
}

/// Here no wait has told the driver of the loss.
#[test]
fn polling_for_a_query_ends() -> Result<()> {
    let body = || unsafe {
        let gpu = USES.gpu()?;
        let (scribbler, device) = (Scribbler::new(&gpu)?, &gpu.device);
        let pool = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        let pool = gpu.own(device.create_query_pool(&pool, None)?, ash::Device::destroy_query_pool);
        let recorded = [gpu.record(Family::Compute, vk::CommandBufferLevel::PRIMARY, |commands| {
            device.cmd_reset_query_pool(commands.handle, pool, 0, 1);
            scribbler.write_to(commands, 64);
            device.cmd_write_timestamp(commands.handle, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, 0);
        })?];
        let batch = [vk::SubmitInfo::default().command_buffers(&recorded)];
        device.queue_submit(gpu.queue(Family::Compute), &batch, vk::Fence::null())?;
        let poll = || device.get_query_pool_results(pool, 0, &mut [0u32], vk::QueryResultFlags::empty());
        assert_eq!(std::iter::repeat_with(poll).find(|&it| it != Err(vk::Result::NOT_READY)), Some(Err(LOST)));
        Ok(())
    };
    in_child(&[], body, says(&["ochre: device lost"]))
}
