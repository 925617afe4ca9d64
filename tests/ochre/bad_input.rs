//! Bad shaders, cache data and addresses give errors, never crashes.

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, Gpu, PipelineInfo};

use crate::suite::pipelines::{cache, constant, first_word};
use crate::support::{Shader, error_code, gpu, in_child, multiply_add, plain_pipeline};

fn create(gpu: &Gpu, spirv: &[u32]) -> Option<vk::Result> {
    error_code(plain_pipeline(gpu, spirv))
}

#[test]
fn every_truncation_of_a_module_is_refused_with_a_message() -> Result<()> {
    let spirv = multiply_add().assemble()?;
    let body = || {
        let gpu = gpu()?;
        (0..spirv.len())
            .for_each(|length| assert_eq!(create(&gpu, &spirv[..length]), Some(vk::Result::ERROR_UNKNOWN), "{length}"));
        Ok(())
    };
    in_child(&[], body, |output| {
        assert_eq!(output.matches("ochre: ").count(), spirv.len(), "{output}");
        assert!(!output.contains("panicked"), "{output}");
    })
}

#[test]
fn a_malformed_module_is_refused_with_its_cause() -> Result<()> {
    let mistakes = [
        ("OpCapability Shader", "OpCapability Shader OpCapability Kernel", "Kernel"),
        ("\"main\"", "\"other\"", "main"),
        ("%out Binding 0", "%out Binding 9", "binding 9"),
        ("%old %factor", "%old %missing", "OpIMul"),
        ("%old %factor", "%old %slot", "OpIMul"),
    ];
    let body = || {
        let gpu = gpu()?;
        let mut wrong_magic = multiply_add().assemble()?;
        wrong_magic[0] = 0;
        assert_eq!(create(&gpu, &wrong_magic), Some(vk::Result::ERROR_UNKNOWN));
        for (right, wrong, _) in mistakes {
            let spirv = ochre_spirv_asm::assemble(&multiply_add().text().replace(right, wrong))?;
            assert_eq!(create(&gpu, &spirv), Some(vk::Result::ERROR_UNKNOWN), "{wrong}");
        }
        Ok(())
    };
    in_child(&[], body, |output| {
        let mut messages = output.split("ochre: ").skip(1);
        for cause in ["magic"].into_iter().chain(mistakes.map(|(_, _, cause)| cause)) {
            assert!(messages.next().is_some_and(|message| message.contains(cause)), "no `{cause}` in {output}");
        }
    })
}

#[test]
fn a_mutated_module_gives_a_pipeline_or_an_error() -> Result<()> {
    let body = || {
        let (gpu, original, mut random) = (gpu()?, multiply_add().assemble()?, fastrand::Rng::with_seed(3));
        for _ in 0..3000 {
            let mut spirv = original.clone();
            let word = &mut spirv[random.usize(..original.len())];
            *word = if random.bool() { random.u32(..40) } else { *word ^ 1 << random.u32(..32) };
            assert!(matches!(create(&gpu, &spirv), None | Some(vk::Result::ERROR_UNKNOWN)));
        }
        Ok(())
    };
    in_child(&[], body, |output| {
        assert_eq!(output.split("panicked").nth(1).map(|rest| &rest[..rest.len().min(300)]), None)
    })
}

#[test]
fn damaged_cache_data_only_causes_misses() -> Result<()> {
    let (gpu, spirv) = (gpu()?, constant().assemble()?);
    let sets = [gpu.storage_layout(1)?];
    let info = PipelineInfo { cache: cache(&gpu, &[])?, constants: &[42], ..PipelineInfo::new(&spirv, &sets) };
    gpu.pipeline(info)?;
    let data = unsafe { gpu.device.get_pipeline_cache_data(info.cache)? };
    for at in 0..data.len() {
        let mut flipped = data.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &data[..at]] {
            let flags = vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
            let outcome = gpu.pipeline(PipelineInfo { cache: cache(&gpu, damaged)?, flags, ..info });
            assert_eq!(error_code(outcome), Some(vk::Result::PIPELINE_COMPILE_REQUIRED), "byte {at}");
        }
    }
    assert_eq!(first_word(&gpu, gpu.pipeline(PipelineInfo { cache: cache(&gpu, &data[..50])?, ..info })?)?, 42);
    Ok(())
}

#[test]
fn a_wild_pointer_loses_only_its_own_device() -> Result<()> {
    let shader = Shader {
        declarations: "%far_ptr = OpTypePointer PhysicalStorageBuffer %u32  %wild = OpConstantComposite %u32x2 %_64 %_7",
        body: "%far = OpBitcast %far_ptr %wild  %result = OpLoad %u32 %far Aligned 4",
        ..Shader::default()
    };
    let run = |gpu: &Gpu, shader: &Shader| first_word(gpu, plain_pipeline(gpu, &shader.assemble()?)?);
    let body = || {
        let lost = gpu()?;
        assert_eq!(error_code(run(&lost, &shader)), Some(vk::Result::ERROR_DEVICE_LOST));
        assert_eq!(error_code(lost.run(Family::Graphics, |_| {})), Some(vk::Result::ERROR_DEVICE_LOST));
        assert_eq!(run(&gpu()?, &constant())?, 1);
        Ok(())
    };
    in_child(&[], body, |output| assert!(output.contains("700000040"), "{output}"))
}

#[test]
fn a_command_that_is_not_supported_fails_by_name() -> Result<()> {
    let body = || {
        let gpu = gpu()?;
        let outcome = unsafe { gpu.device.queue_bind_sparse(gpu.queue(Family::Graphics), &[], vk::Fence::null()) };
        assert_eq!(outcome, Err(vk::Result::ERROR_FEATURE_NOT_PRESENT));
        Ok(())
    };
    in_child(&[], body, |output| assert!(output.contains("vkQueueBindSparse is not supported"), "{output}"))
}

#[test]
fn a_draw_with_no_pipeline_fails_the_recording() -> Result<()> {
    let body = || {
        let gpu = gpu()?;
        let draw = gpu.run(Family::Graphics, |commands| unsafe { gpu.device.cmd_draw(commands.handle, 3, 1, 0, 0) });
        assert_eq!(error_code(draw), Some(vk::Result::ERROR_UNKNOWN));
        Ok(())
    };
    in_child(&[], body, |output| assert!(output.contains("no graphics pipeline bound"), "{output}"))
}
