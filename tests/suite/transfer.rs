//! Copies and fills, and the command buffers that carry them.

use anyhow::Result;
use ash::vk;
use ochre_client::{Buffer, Commands, Family};

use crate::support::{Uses, gpu, words};

fn fill_word(commands: &Commands, buffer: Buffer, index: u32, word: u32) {
    unsafe { commands.gpu.device.cmd_fill_buffer(commands.handle, buffer.handle, 4 * u64::from(index), 4, word) }
}

#[test]
fn random_transfers_match_the_cpu() -> Result<()> {
    const BYTES: usize = 100_000;
    let gpu = gpu()?;
    let mut random = fastrand::Rng::with_seed(1);
    for family in Family::ALL {
        let noise: Vec<u8> = (0..BYTES).map(|_| random.u8(..)).collect();
        let mut expected = vec![0u8; BYTES];
        let (source, target) = (gpu.buffer(&noise)?, gpu.buffer(&expected)?);
        gpu.run(family, |commands| {
            for step in 0..120 {
                // Only copies may be misaligned.
                let unit = if step % 4 == 0 { 1 } else { 4 };
                let longest = random.choice([40, 5000, 65536]).unwrap_or(0);
                let size = random.usize(1..=longest / unit) * unit;
                let [from, to] = [(); 2].map(|()| random.usize(..=(BYTES - size) / unit) * unit);
                let (data, word) = (&noise[from..][..size], random.u32(..));
                let region = vk::BufferCopy { src_offset: from as u64, dst_offset: to as u64, size: size as u64 };
                expected[to..][..size].copy_from_slice(data);
                match step % 4 {
                    0 | 1 => unsafe {
                        gpu.device.cmd_copy_buffer(commands.handle, source.handle, target.handle, &[region])
                    },
                    2 => unsafe {
                        gpu.device.cmd_update_buffer(commands.handle, target.handle, region.dst_offset, data)
                    },
                    _ => {
                        unsafe {
                            gpu.device.cmd_fill_buffer(
                                commands.handle,
                                target.handle,
                                region.dst_offset,
                                region.size,
                                word,
                            )
                        };
                        expected[to..][..size].copy_from_slice(&word.to_le_bytes().repeat(size / 4));
                    }
                }
                commands.barrier();
            }
        })?;
        assert!(target.read::<u8>() == expected, "{family:?}");
    }
    Ok(())
}

#[test]
fn a_fill_of_the_whole_size_stops_at_the_last_whole_word() -> Result<()> {
    let gpu = gpu()?;
    let buffer = gpu.buffer(&[1u8; 11])?;
    gpu.run(Family::Compute, |commands| unsafe {
        gpu.device.cmd_fill_buffer(commands.handle, buffer.handle, 4, vk::WHOLE_SIZE, 0)
    })?;
    assert_eq!(buffer.read::<u8>(), [1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1]);
    Ok(())
}

#[test]
fn long_primaries_and_secondaries_run_whole() -> Result<()> {
    let gpu = gpu()?;
    for family in Family::ALL {
        let buffer = gpu.buffer(&[0u32; 9000])?;
        let fill =
            |commands: &Commands, first: u32| (first..first + 3000).for_each(|i| fill_word(commands, buffer, i, !i));
        let secondary = gpu.record(family, vk::CommandBufferLevel::SECONDARY, |commands| fill(commands, 3000))?;
        gpu.run(family, |commands| {
            fill(commands, 0);
            unsafe { gpu.device.cmd_execute_commands(commands.handle, &[secondary]) };
            fill(commands, 6000);
        })?;
        assert!(buffer.read::<u32>() == words(9000, |i| !i), "{family:?}");
    }
    Ok(())
}

#[test]
fn a_submission_may_hold_more_buffers_than_the_kernel_takes() -> Result<()> {
    let gpu = gpu()?;
    for family in Family::ALL {
        let buffer = gpu.buffer(&[0u32; 400])?;
        let record =
            |i| gpu.record(family, vk::CommandBufferLevel::PRIMARY, |commands| fill_word(commands, buffer, i, !i));
        let buffers = (0..400).map(record).collect::<Result<Vec<_>>>()?;
        unsafe {
            gpu.device.queue_submit(
                gpu.queue(family),
                &[vk::SubmitInfo::default().command_buffers(&buffers)],
                vk::Fence::null(),
            )?;
            gpu.device.device_wait_idle()?;
        }
        assert_eq!(buffer.read::<u32>(), words(400, |i| !i));
    }
    Ok(())
}

#[test]
fn markers_land_at_either_end_of_the_pipe() -> Result<()> {
    let gpu = Uses("VK_AMD_buffer_marker").gpu()?;
    let markers = ash::amd::buffer_marker::Device::new(&gpu.instance, &gpu.device);
    for family in Family::ALL {
        let buffer = gpu.buffer(&[0u32; 2])?;
        gpu.run(family, |commands| unsafe {
            markers.cmd_write_buffer_marker(commands.handle, vk::PipelineStageFlags::TOP_OF_PIPE, buffer.handle, 0, 7);
            markers.cmd_write_buffer_marker(
                commands.handle,
                vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                buffer.handle,
                4,
                8,
            );
        })?;
        assert_eq!(buffer.read::<u32>(), [7, 8]);
    }
    Ok(())
}
