//! A lost device says what lost it, and ends every wait.

use std::ffi::CStr;

use anyhow::Result;
use ash::ext::{debug_utils, device_fault};
use ash::vk::{self, Handle};
use ochre_client::{Buffer, Commands, Family, Gpu, Pipeline, PipelineInfo};

use crate::suite::pipelines::{constant, first_word};
use crate::suite::sync::{fence, semaphore};
use crate::support::{Shader, Uses, in_child};

const USES: Uses = Uses("VK_EXT_debug_utils VK_EXT_device_fault deviceFault timelineSemaphore");
const LOST: vk::Result = vk::Result::ERROR_DEVICE_LOST;

pub fn name(gpu: &Gpu, handle: impl Handle, name: &CStr) -> Result<()> {
    let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(handle).object_name(name);
    unsafe { Ok(debug_utils::Device::new(&gpu.instance, &gpu.device).set_debug_utils_object_name(&info)?) }
}

/// A pipeline that writes to the address in its push constants, and its other buffer.
#[derive(Clone, Copy)]
struct Scribbler<'a>(Pipeline, Buffer<'a>);

impl<'a> Scribbler<'a> {
    fn new(gpu: &'a Gpu) -> Result<Self> {
        let shader = Shader {
            declarations: "%far_ptr = OpTypePointer PhysicalStorageBuffer %u32",
            body: "%low_at = OpAccessChain %push_word_ptr %push %_0 %_0  %low = OpLoad %u32 %low_at
                %high_at = OpAccessChain %push_word_ptr %push %_0 %_1  %result = OpLoad %u32 %high_at
                %halves = OpCompositeConstruct %u32x2 %low %result  %far = OpBitcast %far_ptr %halves
                OpStore %far %x Aligned 4",
            ..Shader::default()
        };
        let pipeline = gpu.pipeline(PipelineInfo::new(&shader.assemble()?, &[gpu.storage_layout(1)?]))?;
        Ok(Self(pipeline, gpu.buffer(&[0u32; 64])?))
    }

    fn write_to(self, commands: &Commands, address: u64) {
        commands.bind(self.0, &[self.1]);
        commands.push(self.0, &[address]);
        commands.dispatch([1, 1, 1]);
    }
}

fn assert_lost(outcome: Result<()>) {
    assert_eq!(outcome.err().and_then(|error| error.downcast().ok()), Some(LOST));
}

#[test]
fn an_overrun_is_traced_to_its_command_pipeline_and_buffer() -> Result<()> {
    let body = || {
        let gpu = USES.gpu()?;
        let (scribbler, small) = (Scribbler::new(&gpu)?, gpu.buffer(&[0u8; 4000])?);
        name(&gpu, small.handle, c"small\n\x1b[2J")?;
        name(&gpu, scribbler.0.handle, c"scribbler")?;
        let labels = debug_utils::Device::new(&gpu.instance, &gpu.device);
        let label = |text| vk::DebugUtilsLabelEXT::default().label_name(text);
        assert_lost(gpu.run(Family::Compute, |commands| unsafe {
            name(&gpu, commands.handle, c"frame").unwrap();
            labels.cmd_begin_debug_utils_label(commands.handle, &label(c"post"));
            labels.cmd_begin_debug_utils_label(commands.handle, &label(c"clear"));
            gpu.device.cmd_fill_buffer(commands.handle, small.handle, 0, 4, 0);
            labels.cmd_end_debug_utils_label(commands.handle);
            labels.cmd_insert_debug_utils_label(commands.handle, &label(c"blur"));
            scribbler.write_to(commands, small.address + 4100);
            scribbler.write_to(commands, small.address);
        }));

        let get = device_fault::Device::new(&gpu.instance, &gpu.device).fp().get_device_fault_info_ext;
        let mut counts = vk::DeviceFaultCountsEXT::default();
        unsafe { get(gpu.device.handle(), &mut counts, std::ptr::null_mut()) }.result()?;
        assert_eq!((counts.address_info_count, counts.vendor_info_count), (1, 1));
        let (mut address, mut command) = Default::default();
        let mut info = vk::DeviceFaultInfoEXT::default().address_infos(&mut address).vendor_infos(&mut command);
        unsafe { get(gpu.device.handle(), &mut counts, &mut info) }.result()?;
        assert!(info.description_as_c_str()?.to_str()?.contains("past the end of buffer"));
        assert_eq!(address.address_type, vk::DeviceFaultAddressTypeEXT::WRITE_INVALID);
        assert_eq!((address.reported_address, command.vendor_fault_data), (small.address + 4096, 2));
        Ok(())
    };
    in_child(&[("OCHRE_DEBUG", "hang")], body, |output| {
        for part in [
            r#"96 bytes past the end of buffer "small\n\u{1b}[2J""#,
            r#"running: vkCmdDispatch, action 2 of command buffer "frame", with pipeline "scribbler", under "post" > "blur""#,
            r#"finished: vkCmdFillBuffer, action 1 of command buffer "frame", under "post" > "clear""#,
            "s_endpgm",
        ] {
            assert!(output.contains(part), "no `{part}` in {output}");
        }
    })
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
    in_child(&[], body, |output| assert!(output.contains(r#"in memory "staging", which no longer exists"#), "{output}"))
}

#[test]
fn every_wait_ends_and_a_new_device_works() -> Result<()> {
    let body = || unsafe {
        let gpu = USES.gpu()?;
        let (scribbler, device) = (Scribbler::new(&gpu)?, &gpu.device);
        let (fences, semaphores) =
            ([fence(&gpu, Default::default())?], [semaphore(&gpu, vk::SemaphoreType::TIMELINE, 0)?]);
        let pool = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        let pool = gpu.own(device.create_query_pool(&pool, None)?, ash::Device::destroy_query_pool);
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
        let pipeline = fresh.pipeline(PipelineInfo::new(&constant().assemble()?, &[fresh.storage_layout(1)?]))?;
        assert_eq!(first_word(&fresh, pipeline)?, 1);
        Ok(())
    };
    in_child(&[], body, |output| assert_eq!(output.matches("ochre: device lost").count(), 1, "{output}"))
}
