//! Many threads at once, on devices of several instances.

use std::sync::Mutex;

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, Gpu, PipelineInfo};

use super::pipelines::{cache, constant};
use super::sync::fence;
use crate::support::gpu;

/// A device, with what its threads share.
struct Shared {
    gpu: Gpu,
    cache: vk::PipelineCache,
    queues: [Mutex<vk::Queue>; 2],
}

fn share() -> Result<Shared> {
    let gpu = gpu()?;
    Ok(Shared { cache: cache(&gpu, &[])?, queues: Family::ALL.map(|family| gpu.queue(family).into()), gpu })
}

fn compute(Shared { gpu, cache, queues }: &Shared, family: Family, spirv: &[u32], value: u32) -> Result<()> {
    let sets = [gpu.storage_layout(1)?];
    let pipeline =
        gpu.pipeline(PipelineInfo { cache: *cache, constants: &[value], ..PipelineInfo::new(spirv, &sets) })?;
    let (out, done) = (gpu.buffer(&[0u32; 64])?, fence(gpu, Default::default())?);
    let buffers = [gpu.record(family, vk::CommandBufferLevel::PRIMARY, |commands| {
        commands.bind(pipeline, &[out]);
        commands.dispatch([1, 1, 1]);
    })?];
    unsafe {
        let submit = vk::SubmitInfo::default().command_buffers(&buffers);
        gpu.device.queue_submit(*queues[family as usize].lock().unwrap(), &[submit], done)?;
        gpu.device.wait_for_fences(&[done], true, u64::MAX)?;
    }
    assert_eq!(out.read::<u32>(), [value; 64]);
    Ok(())
}

#[test]
fn eight_threads_create_record_and_submit_on_two_devices() -> Result<()> {
    let (devices, spirv) = (&[share()?, share()?], &constant().assemble()?);
    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..25).try_for_each(|_| {
            compute(&devices[random.usize(..2)], Family::ALL[random.usize(..2)], spirv, random.u32(1..40))
        })
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|seed| scope.spawn(move || work(seed))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
