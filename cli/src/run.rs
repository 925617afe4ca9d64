//! `ochre run`: sets the environment up, then becomes the program, whose signals and exit status are thus its own.
//! With `--strict` it stays, to [judge](crate::supervise) the run.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ochre_client::{SIMULATOR_FILE, find_library};
use ochre_hw::Chip;

/// Without this, wgpu hides a driver that has no conformance version, even one that the user has asked for.
const WGPU_ALLOWANCE: &str = "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER";

#[derive(clap::Args)]
pub struct Options {
    /// The manifest of another amdgpu driver, such as RADV's radeon_icd.json.
    #[arg(long, value_name = "MANIFEST")]
    driver: Option<PathBuf>,
    /// Simulates this model: navi31, navi32 or navi33.
    #[arg(long)]
    gpu: Option<Chip>,
    /// Uses the simulator, with all its checks on, and fails if they find a fault.
    #[arg(long)]
    strict: bool,
    /// The program and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    if options.strict {
        add_to_list(&mut command, "OCHRE_SIM", "strict", ",");
        add_to_list(&mut command, "OCHRE_DEBUG", "guard", ",");
    }
    match &options.driver {
        Some(manifest) => use_other_driver(&mut command, manifest, options.gpu)?,
        None => use_ochre(&mut command, options)?,
    }
    if options.strict {
        return crate::supervise::run(&mut command);
    }
    Err(command.exec()).with_context(|| format!("cannot run {}", options.command[0].display()))
}

fn use_ochre(command: &mut Command, options: &Options) -> Result<()> {
    choose_driver(command, &crate::manifest::beside_driver()?)?;
    if env::var_os(WGPU_ALLOWANCE).is_none() {
        command.env(WGPU_ALLOWANCE, "1");
    }
    let is_simulated = env::var("OCHRE_DEVICE").is_ok_and(|device| device.trim().to_lowercase().starts_with("sim"));
    match options.gpu {
        Some(chip) => command.env("OCHRE_DEVICE", format!("sim:{chip}")),
        None if options.strict && !is_simulated => command.env("OCHRE_DEVICE", "sim"),
        None => command,
    };
    Ok(())
}

fn use_other_driver(command: &mut Command, manifest: &Path, gpu: Option<Chip>) -> Result<()> {
    let manifest = manifest.canonicalize().with_context(|| format!("cannot find {}", manifest.display()))?;
    choose_driver(command, &manifest)?;
    command.envs(gpu.map(|chip| ("OCHRE_SIM_GPU", chip.name())));
    preload(command, &find_library(SIMULATOR_FILE)?)?;
    // The simulator does not model compressed images.
    add_to_list(command, "RADV_DEBUG", "nodcc,nohiz", ",");
    Ok(())
}

fn choose_driver(command: &mut Command, manifest: &Path) -> Result<()> {
    // Loaders before 1.3.207 know only the second name.
    for variable in ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"] {
        command.env(variable, listable(manifest)?);
    }
    Ok(())
}

fn preload(command: &mut Command, library: &Path) -> Result<()> {
    // LD_PRELOAD is split at spaces too, but the search path is not.
    if listable(library)?.to_string_lossy().contains(' ') {
        add_to_list(command, "LD_LIBRARY_PATH", library.with_file_name(""), ":");
        add_to_list(command, "LD_PRELOAD", library.file_name().unwrap_or_default(), ":");
    } else {
        add_to_list(command, "LD_PRELOAD", library, ":");
    }
    Ok(())
}

fn listable(path: &Path) -> Result<&Path> {
    ensure!(!path.to_string_lossy().contains(':'), "a search path cannot hold {}, for its colon", path.display());
    Ok(path)
}

pub fn add_to_list(command: &mut Command, variable: &str, item: impl AsRef<OsStr>, separator: &str) {
    let mut list = env::var_os(variable).unwrap_or_default();
    if !list.is_empty() {
        list.push(separator);
    }
    list.push(item);
    command.env(variable, list);
}
