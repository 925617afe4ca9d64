//! The kernel runs out of memory at each of its calls in turn.

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, Image, PipelineInfo};

use crate::suite::pipelines::{constant, first_word};
use crate::suite::sync::{fence, semaphore};
use crate::support::{gpu, in_child};

/// More than [`use_everything`] makes.
const CALLS: usize = 90;

fn use_everything() -> Result<()> {
    let gpu = gpu()?;
    let pipeline = gpu.pipeline(PipelineInfo::new(&constant().assemble()?, &[gpu.storage_layout(1)?]))?;
    assert_eq!(first_word(&gpu, pipeline)?, 1);
    gpu.image(Image::info(vk::Format::R8_UINT, 4, 4))?;
    let (fence, timeline) = (fence(&gpu, Default::default())?, semaphore(&gpu, vk::SemaphoreType::TIMELINE, 3)?);
    unsafe {
        gpu.own(gpu.device.create_event(&Default::default(), None)?, ash::Device::destroy_event);
        gpu.device.queue_submit(gpu.queue(Family::Graphics), &[], fence)?;
        gpu.device.wait_for_fences(&[fence], true, u64::MAX)?;
        assert_eq!(gpu.device.get_semaphore_counter_value(timeline)?, 3);

        let info = vk::BufferCreateInfo::default().size(64).usage(vk::BufferUsageFlags::SAMPLER_DESCRIPTOR_BUFFER_EXT);
        let buffer = gpu.own(gpu.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
        let memory = gpu.memory(gpu.device.get_buffer_memory_requirements(buffer), Default::default())?;
        gpu.device.bind_buffer_memory(buffer, memory, 0)?;
    }
    Ok(())
}

#[test]
fn each_refusal_gives_an_error_that_vulkan_allows_and_leaks_nothing() -> Result<()> {
    let body = || {
        let open_files = || std::fs::read_dir("/proc/self/fd").map(Iterator::count);
        let before = open_files()?;
        for call in 1..=CALLS {
            // This is the process's only test, and no device is open.
            unsafe { std::env::set_var("OCHRE_SIM", format!("strict,fail={call}")) };
            if let Err(error) = use_everything() {
                let allowed = [vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, vk::Result::ERROR_MEMORY_MAP_FAILED];
                assert!(error.downcast_ref().is_some_and(|code| allowed.contains(code)), "call {call}: {error}");
            }
            assert_eq!(open_files()?, before, "call {call}");
        }
        Ok(())
    };
    in_child(&[], body, |output| {
        assert!((20..CALLS).contains(&output.matches("is refused as asked").count()), "{output}");
        assert!(!output.contains("leaked") && !output.contains("device lost"), "{output}");
    })
}
