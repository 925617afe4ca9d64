//! Writes docs/features.md from what `vulkaninfo` says of Ochre, RADV and lavapipe.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::output_of;

const PAGE: &str = "docs/features.md";
const MANIFESTS: &str = "/usr/share/vulkan/icd.d";
const YES: &str = "yes";

const LIMITS: [&str; 16] = [
    "maxBoundDescriptorSets",
    "maxColorAttachments",
    "maxComputeSharedMemorySize",
    "maxComputeWorkGroupInvocations",
    "maxImageArrayLayers",
    "maxImageDimension2D",
    "maxImageDimension3D",
    "maxMeshOutputPrimitives",
    "maxMeshOutputVertices",
    "maxMultiviewViewCount",
    "maxPushConstantsSize",
    "maxRayRecursionDepth",
    "maxStorageBufferRange",
    "maxSubgroupSize",
    "maxVertexInputAttributes",
    "minSubgroupSize",
];

#[derive(clap::Args)]
pub struct Options {
    /// The `ochre` command, with its libraries beside it.
    #[arg(long, default_value = "target/release/ochre")]
    ochre: PathBuf,
    /// Writes nothing, and fails if Ochre's column is out of date. Mesa's columns may age: they name their version.
    #[arg(long)]
    check: bool,
}

/// One driver's cells, by row.
type Column = BTreeMap<String, String>;

struct Report {
    version: String,
    extensions: Column,
    features: Column,
    limits: Column,
}

impl Report {
    /// Reads a Vulkan profile, as `vulkaninfo --json` writes it.
    fn parse(text: &str) -> Result<Self> {
        let profile: Value = serde_json::from_str(text)?;
        let device = &profile["capabilities"]["device"];
        let members = |value: &Value| value.as_object().cloned().unwrap_or_default();
        let core = members(&device["features"])
            .into_iter()
            .filter(|(name, _)| name == "VkPhysicalDeviceFeatures" || name.starts_with("VkPhysicalDeviceVulkan1"));
        let features = core.flat_map(|(_, structure)| members(&structure)).filter(|(_, value)| value == true);
        let mut properties = BTreeMap::from_iter(members(&device["properties"]).values().flat_map(members));
        properties.extend(members(properties.get("limits").context("the profile has no limits")?));
        let limit = |name: &str| Some((name.into(), properties.get(name)?.to_string()));
        Ok(Self {
            version: properties.get("driverInfo").and_then(Value::as_str).context("the driver has no version")?.into(),
            extensions: members(&device["extensions"]).into_iter().map(|(name, _)| (name, YES.into())).collect(),
            features: features.map(|(name, _)| (name, YES.into())).collect(),
            limits: LIMITS.into_iter().filter_map(limit).collect(),
        })
    }
}

/// `launcher` chooses the driver.
fn ask(root: &Path, launcher: &[&str]) -> Result<Report> {
    let file = root.join("target/profile.json");
    let mut lab = Command::new(root.join("tools/lab"));
    output_of(lab.args(launcher).args(["vulkaninfo", "--json", "--output"]).arg(&file).env("OCHRE_CACHE_SIZE", "0"))?;
    Report::parse(&fs::read_to_string(file)?)
}

fn table(heading: &str, columns: [&Column; 3]) -> String {
    let mut names = Vec::from_iter(BTreeSet::from_iter(columns.iter().flat_map(|column| column.keys())));
    names.sort_by_key(|&name| !columns[0].contains_key(name));
    let row = |name: &String| {
        let cells = columns.map(|column| column.get(name).map_or("", String::as_str));
        format!("| `{name}` | {} |\n", cells.join(" | "))
    };
    format!(
        "| {heading} | Ochre | RADV | lavapipe |\n|---|---|---|---|\n{}",
        String::from_iter(names.into_iter().map(row))
    )
}

fn page(reports: &[Report; 3]) -> String {
    let columns = |part: fn(&Report) -> &Column| reports.each_ref().map(part);
    let counts = |part| columns(part).map(|column| column.len().to_string()).join(" | ");
    format!(
        "# Features beside RADV and lavapipe

`cargo xtask features` writes this page from `vulkaninfo`, and an outside test fails if Ochre's column is out of date.
Ochre and RADV ({}) are on the simulated Navi31, and lavapipe is {}.
A yes says what a driver reports; [testing](testing.md) and [conformance](conformance.md) say what is checked.

| Number of | Ochre | RADV | lavapipe |
|---|---|---|---|
| [Features of Vulkan 1.0 to 1.4](#core-features) | {} |
| [Device extensions](#device-extensions) | {} |

## Limits

{}
## Core features

Those that Ochre lacks come last.

{}
## Device extensions

Those that Ochre lacks come last.

{}",
        reports[1].version,
        reports[2].version,
        counts(|it| &it.features),
        counts(|it| &it.extensions),
        table("Limit", columns(|it| &it.limits)),
        table("Feature", columns(|it| &it.features)),
        table("Extension", columns(|it| &it.extensions)),
    )
}

fn ochre_column(page: &str) -> BTreeSet<(&str, &str)> {
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    rows.filter_map(|(name, cells)| Some((name, cells.split('|').next()?.trim())))
        .filter(|it| !it.1.is_empty())
        .collect()
}

pub fn run(options: &Options, root: &Path) -> Result<()> {
    let ochre = options.ochre.to_string_lossy();
    let on_simulator = [&ochre, "run", "--gpu", "navi31"];
    let text = page(&[
        ask(root, &[&on_simulator[..], &["--"]].concat())?,
        ask(root, &[&on_simulator[..], &["--driver", &format!("{MANIFESTS}/radeon_icd.json"), "--"]].concat())?,
        ask(root, &["--driver", "lavapipe"])?,
    ]);
    if !options.check {
        return Ok(fs::write(root.join(PAGE), text)?);
    }
    let old = fs::read_to_string(root.join(PAGE))?;
    let (old, new) = (ochre_column(&old), ochre_column(&text));
    let stale = Vec::from_iter(old.symmetric_difference(&new).map(|(name, _)| name));
    ensure!(stale.is_empty(), "{PAGE} is wrong about {stale:?}: run `cargo xtask features`");
    Ok(())
}
