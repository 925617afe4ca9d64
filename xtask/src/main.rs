//! Developer tasks, run as `cargo xtask`.

mod cts;
mod vulkan;

use std::path::{Path, PathBuf};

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
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Vulkan { registry, check } => vulkan::generate(&registry, &root().join("icd"), check),
        Task::Cts(options) => cts::run(&options, &root()),
    }
}
