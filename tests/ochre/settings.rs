//! Environment variables.

use anyhow::Result;
use ash::vk;
use ochre_client::{Driver, Family, PipelineInfo};

use super::losses::name;
use crate::suite::pipelines::{cache, constant, first_word};
use crate::support::{Uses, error_code, gpu, in_child, run_tests};

#[test]
fn a_simulated_device_says_so() -> Result<()> {
    let body = || {
        let gpu = gpu()?;
        assert_eq!(gpu.properties().device_type, vk::PhysicalDeviceType::CPU);
        println!("{}", gpu.name());
        Ok(())
    };
    in_child(&[("OCHRE_DEVICE", " Sim:Navi32")], body, |output| {
        assert!(output.contains("navi32, simulated"), "{output}")
    })
}

#[test]
fn an_unknown_device_is_answered_with_the_known_ones() -> Result<()> {
    let body = || {
        assert_eq!(error_code(gpu()), Some(vk::Result::ERROR_INITIALIZATION_FAILED));
        Ok(())
    };
    in_child(&[("OCHRE_DEVICE", "radeon")], body, |output| assert!(output.contains("drm, sim, sim:navi31"), "{output}"))
}

#[test]
fn the_suite_passes_on_the_smallest_chip_with_the_debug_switches_on() -> Result<()> {
    run_tests(
        "suite::",
        Driver::Ochre,
        &[("OCHRE_DEVICE", "sim:navi33"), ("OCHRE_DEBUG", "validate,noopt,spill,guard,hang,sync")],
    )
    .map(drop)
}

#[test]
fn packets_are_dumped_and_caches_are_bypassed_on_request() -> Result<()> {
    let body = || {
        let (gpu, spirv) = (gpu()?, constant().assemble()?);
        let cache = cache(&gpu, &[])?;
        assert_eq!(
            first_word(
                &gpu,
                gpu.pipeline(PipelineInfo { cache, ..PipelineInfo::new(&spirv, &[gpu.storage_layout(1)?]) })?
            )?,
            1
        );
        assert_eq!(
            unsafe { gpu.device.get_pipeline_cache_data(cache)? }.len(),
            size_of::<vk::PipelineCacheHeaderVersionOne>()
        );
        Ok(())
    };
    in_child(&[("OCHRE_DUMP", "pm4"), ("OCHRE_DEBUG", "nocache")], body, |output| {
        assert!(
            ["preamble", "COMPUTE_PGM_LO <-", "DISPATCH_DIRECT"].iter().all(|text| output.contains(text)),
            "{output}"
        );
    })
}

#[test]
fn dumps_carry_the_names_of_modules_and_command_buffers() -> Result<()> {
    let body = || {
        let gpu = Uses("VK_EXT_debug_utils").gpu()?;
        super::names::create(&gpu, c"../blur.comp", c"main", c"main")?;
        gpu.run(Family::Compute, |commands| name(&gpu, commands.handle, c"one\ntwo").unwrap())
    };
    in_child(&[("OCHRE_DUMP", "isa,pm4")], body, |output| {
        assert!(output.contains("; ___blur_comp-") && output.contains(r#"buffer 0, "one\ntwo""#), "{output}");
    })
}

#[test]
fn arithmetic_keeps_its_precision_when_a_seed_perturbs_the_hardware_s() -> Result<()> {
    let variables = [("OCHRE_SIM", "strict,seed=5")];
    run_tests("suite::instructions::", Driver::Ochre, &variables).map(drop)
}
