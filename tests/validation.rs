//! The suite under the validation layer, which must find nothing wrong until a test loses a name that it uses.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use ochre_client::{DRIVER_FILE, Driver, features_of, find_library, manifest};

use crate::SUITE;
use crate::support::{WITHDRAWN, gpu, run_tests, test_command};

const MANIFEST: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/ochre_icd.json");
const SETTINGS: [(&str, &str); 2] =
    [("VK_DRIVER_FILES", MANIFEST), ("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")];

/// Names whose loss nothing outside the test can notice, with the reasons.
const UNSEEN: &str = include_str!("unseen.txt");

/// Each of these names stands in for the others on its line, so they are withdrawn together.
const SYNONYMS: &[&str] = &[
    "VK_KHR_draw_indirect_count drawIndirectCount",
    "VK_KHR_push_descriptor pushDescriptor",
    "VK_KHR_shader_draw_parameters shaderDrawParameters",
    "VK_KHR_sampler_mirror_clamp_to_edge samplerMirrorClampToEdge",
    "VK_EXT_sampler_filter_minmax samplerFilterMinmax",
];

/// What the whole suite prints under the layer. Its test of tools fails if the layer is not there.
fn suite_output() -> Result<&'static str> {
    static OUTPUT: LazyLock<Result<String>> = LazyLock::new(|| {
        std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
        std::fs::write(MANIFEST, manifest(&find_library(DRIVER_FILE)?))?;
        run_tests(SUITE, Driver::Loader, &SETTINGS)
    });
    OUTPUT.as_deref().map_err(|error| anyhow!("{error}"))
}

fn complaints(output: &str) -> impl Iterator<Item = &str> {
    output.split("Validation Error").skip(1).filter_map(|text| text.split("\n\n").next())
}

#[test]
fn the_layer_has_no_complaint() -> Result<()> {
    let complaints = Vec::from_iter(complaints(suite_output()?));
    ensure!(complaints.is_empty(), "{}", complaints.join("\n"));
    Ok(())
}

/// Whether a test fails, or the layer complains, when its devices lack these names.
fn needs(test: &str, names: &str) -> Result<bool> {
    let output = test_command(test, Driver::Loader, &SETTINGS)?.env(WITHDRAWN, names).output()?;
    // That another extension or feature depends on a name is no use of it.
    let is_of_use = |complaint: &str| {
        !["VUID-vkCreateInstance", "VUID-vkCreateDevice", "VUID-VkDeviceCreateInfo", "VUID-VkPhysicalDevice"]
            .iter()
            .any(|creation| complaint.contains(creation))
    };
    Ok(!output.status.success() || complaints(&String::from_utf8_lossy(&output.stdout)).any(is_of_use))
}

#[test]
fn every_name_that_is_reported_is_needed_by_a_test() -> Result<()> {
    let claims = suite_output()?.split('<').filter_map(|text| text.split_once('>')?.0.split_once(" uses "));
    let mut claims = Vec::from_iter(BTreeSet::from_iter(claims));
    // The test that names the least is likely the one that is about a name, and quick.
    claims.sort_by_key(|&(_, names)| names.len());
    let unseen = BTreeSet::from_iter(UNSEEN.lines().filter(|it| !it.starts_with('#')).flat_map(str::split_whitespace));
    let (gpu, mut idle) = (gpu()?, Vec::new());
    ensure!(unseen.iter().all(|name| gpu.has(name)), "unseen.txt has a name that is not reported");

    // An extension that has features is needed if they are.
    let is_judged = |name: &&String| !unseen.contains(name.as_str()) && !features_of(name).any(|it| gpu.has(it));
    'names: for name in gpu.enabled().iter().filter(is_judged) {
        let holds = |names: &str| names.split(' ').any(|it| it == name);
        let withdrawn = SYNONYMS.iter().copied().find(|names| holds(names)).unwrap_or(name);
        for (test, _) in claims.iter().filter(|(_, names)| holds(names)) {
            if needs(test, withdrawn)? {
                continue 'names;
            }
        }
        idle.push(name);
    }
    ensure!(idle.is_empty(), "no test of the suite is the worse for losing {idle:?}");
    Ok(())
}
