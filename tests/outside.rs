//! Tests with programs that are not ours: the loader, the validation layer, RADV, Mesa's no-op shim, Xvfb and Weston.

// Every unsafe block here is a Vulkan call, which the validation layer checks.
#![allow(clippy::undocumented_unsafe_blocks)]

mod objects;
mod producers;
mod radv;
#[allow(dead_code, reason = "the NV shaders are for Ochre alone")]
mod stages;
mod suite;
#[allow(dead_code, reason = "shaders with source lines are for Ochre alone")]
mod support;
mod validation;
mod windows;

use std::path::Path;

use anyhow::{Result, ensure};
use ash::vk;
use ochre_client::{Driver, Gpu, SIMULATOR_FILE, find_library};

use support::{gpu, in_child, multiply_add, plain_pipeline, run_tests, run_workgroup, simulator};

const SUITE: &str = "suite::";
const RADV_MANIFEST: &str = "/usr/share/vulkan/icd.d/radeon_icd.json";

/// What runs RADV on the device that `preload` stands in for. The simulator models no compression.
fn on_radv(preload: &str) -> [(&str, &str); 3] {
    [("VK_DRIVER_FILES", RADV_MANIFEST), ("LD_PRELOAD", preload), ("RADV_DEBUG", "nodcc,nohiz")]
}

#[test]
fn radv_passes_on_the_simulator() -> Result<()> {
    ensure!(Path::new(RADV_MANIFEST).exists(), "RADV is not installed");
    let (simulator, checks) = (simulator()?, ("OCHRE_SIM", "strict,warm"));
    run_tests(SUITE, Driver::Loader, &[&on_radv(&simulator)[..], &[checks]].concat()).map(drop)
}

#[test]
fn ochre_builds_and_traces_with_no_more_work_than_radv() -> Result<()> {
    let (stats, simulator) = (("OCHRE_SIM", "stats"), simulator()?);
    let radv = [&on_radv(&simulator)[..], &[stats]].concat();
    for test in ["terrain::of_a_thousand", "terrain::of_a_hundred_thousand"] {
        let (ours, theirs) = (run_tests(test, Driver::Ochre, &[stats])?, run_tests(test, Driver::Loader, &radv)?);
        let (ours, theirs) = (support::work(&ours), support::work(&theirs));
        println!("{test}: build, query, pipeline and linked pipeline\nOchre: {ours:?}\nRADV:  {theirs:?}");
        assert_eq!((ours.len(), theirs.len()), (4, 4));
        assert!(ours.iter().zip(theirs).all(|(a, b)| a.instructions <= b.instructions && a.bvh_nodes <= b.bvh_nodes));
    }
    Ok(())
}

#[test]
fn ochre_passes_through_a_render_node() -> Result<()> {
    run_tests(SUITE, Driver::Ochre, &[("OCHRE_DEVICE", "drm"), ("LD_PRELOAD", &simulator()?)]).map(drop)
}

#[test]
fn a_set_user_id_program_ignores_every_variable() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const NOBODY: u32 = 65534;
    if support::is_child() {
        assert_eq!(unsafe { libc::geteuid() }, NOBODY, "the temporary folder does not allow set-user-ID programs");
        let gpu = gpu()?;
        let spirv = suite::pipelines::constant().assemble()?;
        let pipeline = plain_pipeline(&gpu, &spirv)?;
        return suite::pipelines::first_word(&gpu, pipeline).map(|word| assert_eq!(word, 1));
    }
    // The user has no rights, so it gets copies that it can read, and a folder that it could write to.
    let folder = std::env::temp_dir().join(format!("ochre-setuid-{}", std::process::id()));
    let (program, written) = (folder.join("program"), folder.join("written"));
    std::fs::create_dir_all(&written)?;
    std::fs::copy(std::env::current_exe()?, &program)?;
    for name in [ochre_client::DRIVER_FILE, SIMULATOR_FILE] {
        std::fs::copy(find_library(name)?, folder.join(name))?;
    }
    [&program, &written].iter().try_for_each(|path| std::os::unix::fs::chown(path, Some(NOBODY), None))?;
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o4700))?;

    let place = written.to_string_lossy();
    let loud = [("OCHRE_DEVICE", "radeon"), ("OCHRE_SIM", "trace"), ("OCHRE_DEBUG", "help"), ("OCHRE_DUMP", "isa,pm4")];
    let writing =
        [("OCHRE_CACHE_SIZE", "1G"), ("OCHRE_DUMP_DIR", &place), ("XDG_CACHE_HOME", &place), ("HOME", &place)];
    let usual = support::tests_command(&support::test_name(), Driver::Ochre, &[loud, writing].concat())?;
    let variables = usual.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let output = std::process::Command::new(&program).args(usual.get_args()).envs(variables).output();
    let files = std::fs::read_dir(&written)?.count();
    std::fs::remove_dir_all(folder)?;
    let output = output?;
    let has_passed = String::from_utf8_lossy(&output.stdout).contains("1 passed");
    assert!(has_passed && output.stderr.is_empty() && files == 0, "{files} files were written; {output:?}");
    Ok(())
}

fn on_the_noop_shim(model: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
    let variables =
        [&on_radv("libamdgpu_noop_drm_shim.so")[..], &[("OCHRE_DEVICE", "drm"), ("AMDGPU_GPU_ID", model)]].concat();
    in_child(&variables, body, |output| assert!(!output.contains("cannot be preloaded"), "the shim is not installed"))
}

fn create_a_pipeline_on(model: &str) -> Result<()> {
    on_the_noop_shim(model, || {
        let gpu = gpu()?;
        assert_eq!(gpu.name(), format!("AMD Radeon (Ochre {model})"));
        let pipeline = plain_pipeline(&gpu, &multiply_add().assemble()?)?;
        let buffer = gpu.buffer(&[0u32; 64])?;
        run_workgroup(&gpu, pipeline, buffer)
    })
}

#[test]
fn the_noop_shim_serves_as_navi31() -> Result<()> {
    create_a_pipeline_on("navi31")
}

#[test]
fn the_noop_shim_serves_as_navi33() -> Result<()> {
    create_a_pipeline_on("navi33")
}

#[test]
fn an_older_radeon_is_left_to_its_own_driver() -> Result<()> {
    on_the_noop_shim("navi21", || {
        assert_eq!(gpu().err().map(|error| error.to_string()).as_deref(), Some("there is no Vulkan device"));
        Ok(())
    })
}

#[test]
fn images_lie_in_memory_as_under_radv_on_navi31() -> Result<()> {
    compare_images_with_radv("navi31")
}

#[test]
fn images_lie_in_memory_as_under_radv_on_navi33() -> Result<()> {
    compare_images_with_radv("navi33")
}

fn compare_images_with_radv(model: &str) -> Result<()> {
    on_the_noop_shim(model, || {
        let (gpus, mut random) = ([Gpu::open(Driver::Ochre)?, Gpu::open(Driver::Loader)?], fastrand::Rng::with_seed(5));
        let mut compared = 0;
        for _ in 0..400 {
            let (info, levels) = suite::images::random_image(&mut random);
            let store = |gpu: &Gpu| unsafe {
                let image = gpu.image(info)?;
                let needs = gpu.device.get_image_memory_requirements(image.handle);
                let mapping = gpu.device.map_memory(image.memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u8>();
                mapping.write_bytes(0, needs.size as usize);
                suite::images::write_from_host(gpu, image, &levels)?;
                anyhow::Ok((needs.alignment, std::slice::from_raw_parts(mapping, needs.size as usize).to_vec()))
            };
            let ((block, ours), (their_block, theirs)) = (store(&gpus[0])?, store(&gpus[1])?);
            if block == their_block {
                assert_eq!(ours.len(), theirs.len(), "{info:?}");
                // In the largest blocks, RADV gives uncompressed 1D and 2D colour images the render swizzle.
                let is_plain_color = format!("{:?}", info.format).starts_with('R');
                if block < 1 << 16 || !is_plain_color || info.image_type == vk::ImageType::TYPE_3D {
                    assert!(ours == theirs, "{info:?}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 300, "only {compared} images had the same swizzle in both drivers");
        Ok(())
    })
}
