//! The manifests that lead the Vulkan loader to the driver.
//!
//! One lies beside the driver, where the loader never looks unless it is told to. The other is the user's
//! registration, which every program of theirs finds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ochre_cli::say;
use ochre_client::{DRIVER_FILE, find_library, manifest};

use crate::files;

pub const FILE: &str = "ochre_icd.json";

/// The text of the one beside the driver. The two can be moved together.
pub fn relative() -> String {
    manifest(&Path::new(".").join(DRIVER_FILE))
}

/// An installation has it already. In a build folder it is made on first use.
pub fn beside_driver() -> Result<PathBuf> {
    let (path, text) = (find_library(DRIVER_FILE)?.with_file_name(FILE), relative());
    if !fs::read_to_string(&path).is_ok_and(|old| old == text) {
        files::replace(&path, text, files::DATA)?;
    }
    Ok(path)
}

fn registry() -> Result<PathBuf> {
    Ok(files::user_folder("XDG_DATA_HOME", ".local/share")?.join("vulkan/icd.d"))
}

fn registration() -> Result<String> {
    Ok(manifest(&find_library(DRIVER_FILE)?))
}

/// Whether the user has registered this very copy of Ochre.
pub fn is_registered() -> Result<bool> {
    Ok(fs::read_to_string(registry()?.join(FILE)).ok() == Some(registration()?))
}

pub fn register() -> Result<()> {
    let (folder, text) = (registry()?, registration()?);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let path = folder.join(FILE);
    files::replace(&path, text, files::DATA)?;
    say!("Wrote {}, so your Vulkan programs now see Ochre. `ochre unregister` undoes that.", path.display())
}

pub fn unregister() -> Result<()> {
    let path = registry()?.join(FILE);
    if !files::remove(&path)? {
        return say!("Ochre is not registered.");
    }
    // `icd.d` and `vulkan`, unless they hold something else.
    path.ancestors().skip(1).take(2).for_each(|folder| _ = fs::remove_dir(folder));
    say!("Removed {}.", path.display())
}
