//! Timestamps and pipeline statistics.

use anyhow::Result;
use ash::vk::{self, PipelineStageFlags2 as Stages, QueryResultFlags as Flags};
use ochre_client::{Family, Gpu};

use crate::support::{Uses, multiply_add, plain_pipeline};

fn pool(gpu: &Gpu, info: vk::QueryPoolCreateInfo) -> Result<vk::QueryPool> {
    unsafe { Ok(gpu.own(gpu.device.create_query_pool(&info.query_count(3), None)?, ash::Device::destroy_query_pool)) }
}

#[test]
fn timestamps_fall_between_readings_of_the_clock() -> Result<()> {
    let gpu = Uses("VK_KHR_calibrated_timestamps").gpu()?;
    let clocks = ash::khr::calibrated_timestamps::Device::new(&gpu.instance, &gpu.device);
    let device_clock = [vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE)];
    let now = || unsafe { clocks.get_calibrated_timestamps(&device_clock).map(|(times, _)| times[0]) };
    let pool = pool(&gpu, vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP))?;
    for family in Family::ALL {
        let copied = gpu.buffer(&[[5u64; 2]; 2])?;
        let flags = Flags::TYPE_64 | Flags::WITH_AVAILABILITY;
        let before = now()?;
        gpu.run(family, |commands| unsafe {
            gpu.device.cmd_reset_query_pool(commands.handle, pool, 0, 3);
            gpu.device.cmd_write_timestamp2(commands.handle, Stages::TOP_OF_PIPE, pool, 0);
            gpu.device.cmd_write_timestamp2(commands.handle, Stages::ALL_COMMANDS, pool, 1);
            gpu.device.cmd_copy_query_pool_results(
                commands.handle,
                pool,
                0,
                2,
                copied.handle,
                0,
                16,
                flags | Flags::WAIT,
            );
        })?;
        let mut read = [[5u64; 2]; 3];
        assert_eq!(unsafe { gpu.device.get_query_pool_results(pool, 0, &mut read, flags) }, Err(vk::Result::NOT_READY));
        assert!([before, read[0][0], read[1][0], now()?].is_sorted(), "{before} {read:?}");
        assert_eq!([read[0][1], read[1][1], read[2][1]], [1, 1, 0]);
        assert_eq!(copied.read::<[u64; 2]>(), read[..2]);
    }
    Ok(())
}

#[test]
fn statistics_count_the_invocations_inside_the_query() -> Result<()> {
    let gpu = Uses("pipelineStatisticsQuery VK_EXT_host_query_reset hostQueryReset").gpu()?;
    let pipeline = plain_pipeline(&gpu, &multiply_add().assemble()?)?;
    let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::PIPELINE_STATISTICS);
    let pool = pool(&gpu, info.pipeline_statistics(vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS))?;
    for family in Family::ALL {
        let (buffer, copied) = (gpu.buffer(&[0u32; 192])?, gpu.buffer(&[5u32; 4])?);
        unsafe { gpu.device.reset_query_pool(pool, 0, 3) };
        gpu.run(family, |commands| unsafe {
            commands.bind(pipeline, &[buffer]);
            commands.push(pipeline, &[1]);
            commands.dispatch([1, 1, 1]);
            commands.barrier();
            gpu.device.cmd_begin_query(commands.handle, pool, 1, Default::default());
            commands.dispatch([3, 1, 1]);
            gpu.device.cmd_end_query(commands.handle, pool, 1);
        })?;
        gpu.run(family, |commands| unsafe {
            gpu.device.cmd_copy_query_pool_results(
                commands.handle,
                pool,
                1,
                2,
                copied.handle,
                0,
                8,
                Flags::WITH_AVAILABILITY,
            );
        })?;
        assert_eq!(copied.read::<u32>(), [192, 1, 5, 0], "{family:?}");
    }
    Ok(())
}
