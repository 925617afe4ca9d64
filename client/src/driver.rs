//! Finds and loads a Vulkan implementation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libloading::Library;

pub const DRIVER_FILE: &str = "libvulkan_ochre.so";
pub const SIMULATOR_FILE: &str = "libochre_sim.so";
/// Where both are installed, within a prefix.
pub const LIBRARY_FOLDER: &str = "lib/ochre";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Ochre's library, opened directly. This needs no loader.
    Ochre,
    /// Whatever the system's loader and the environment choose.
    Loader,
}

impl Driver {
    /// The library stays loaded for the rest of the process.
    pub fn load(self) -> Result<ash::Entry> {
        let (path, symbol) = match self {
            Self::Ochre => (find_library(DRIVER_FILE)?, "vk_icdGetInstanceProcAddr"),
            Self::Loader => ("libvulkan.so.1".into(), "vkGetInstanceProcAddr"),
        };
        // SAFETY: both libraries are Vulkan implementations, in which that symbol has this type.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: *library.get(symbol.as_bytes())? }))
        }
    }
}

/// Looks for one of Ochre's libraries near the running program.
pub fn find_library(name: &str) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    // Cargo always builds into `deps`, and copies a library out only when it is asked for by name.
    let places = [Path::new("deps"), Path::new(""), &Path::new("..").join(LIBRARY_FOLDER)];
    let found = places.iter().find_map(|place| program.with_file_name("").join(place).join(name).canonicalize().ok());
    found.with_context(|| {
        format!("{name} is not beside {}; `cargo install` brings it only with the package `ochre`", program.display())
    })
}

/// A manifest that leads the Vulkan loader to `library`.
pub fn manifest(library: &Path) -> String {
    let quoted = serde_json::Value::from(library.to_string_lossy()).to_string();
    include_str!("../../vk_icd.json").replace(r#""./target/release/libvulkan_ochre.so""#, &quoted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_holds_any_path() {
        let path = "/a \"b\"\\\t\n/é.so";
        let manifest: serde_json::Value = serde_json::from_str(&manifest(Path::new(path))).unwrap();
        assert_eq!(manifest["ICD"]["library_path"], path);
    }
}
