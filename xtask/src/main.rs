//! Developer tasks, run as `cargo xtask`.

mod cts;
mod deb;
mod features;
mod vulkan;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(about = "Generators and developer tasks")]
enum Task {
    /// Regenerates icd/src/generated from the Vulkan registry.
    ///
    /// Run it after adding an entry point, a structure or a line to icd/extensions.txt.
    Vulkan {
        /// The registry, which Debian ships in libvulkan-dev.
        #[arg(long, default_value = "/usr/share/vulkan/registry/vk.xml")]
        registry: PathBuf,
        /// Writes nothing, and fails if a generated file is out of date.
        #[arg(long)]
        check: bool,
    },
    /// Runs the Vulkan CTS on the strict simulator, and fails if a case does that is not known to.
    ///
    /// Needs the Vulkan loader, and `cargo install deqp-runner`.
    Cts(cts::Options),
    /// Builds a Debian package, and prints its path.
    Deb(deb::Options),
    /// Rewrites docs/features.md from what Ochre, RADV and lavapipe report. Needs root, for tools/lab.
    Features(features::Options),
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// What a program prints, if it succeeds. Its complaints go straight to the user.
fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Vulkan { registry, check } => vulkan::generate(&registry, &root().join("icd"), check),
        Task::Cts(options) => cts::run(&options, &root()),
        Task::Deb(options) => deb::build(&options, &root()),
        Task::Features(options) => features::run(&options, &root()),
    }
}
