//! `ochre install` and `ochre uninstall`. The Debian package and `cargo install` lay their files out through this too.
//!
//! Nothing installed names the prefix, so an installation can be moved. Nothing goes where the Vulkan loader looks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use clap_complete::Shell;
use ochre_cli::say;
use ochre_client::{DRIVER_FILE, LIBRARY_FOLDER, SIMULATOR_FILE, find_library};

use crate::files::{self, DATA, PROGRAM};
use crate::{completions, manifest};

/// Lists the files and folders that installing made, one to a line. The prefix itself is the empty line.
const RECORD: &str = "installed";

#[derive(clap::Args)]
pub struct Options {
    /// Such as ~/.local or /usr/local. It gets bin, lib and share.
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    prefix: PathBuf,
}

struct File {
    /// Within the prefix.
    path: PathBuf,
    contents: Vec<u8>,
    mode: u32,
}

/// The command comes last, so that it is never without its libraries.
fn contents() -> Result<Vec<File>> {
    let read = |path: PathBuf| fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
    let data = |path: PathBuf, contents| File { path, contents, mode: DATA };
    let library = |name| anyhow::Ok(data(Path::new(LIBRARY_FOLDER).join(name), read(find_library(name)?)?));
    Ok(vec![
        library(SIMULATOR_FILE)?,
        library(DRIVER_FILE)?,
        data(Path::new(LIBRARY_FOLDER).join(manifest::FILE), manifest::relative().into()),
        data("share/bash-completion/completions/ochre".into(), completions(Shell::Bash)),
        data("share/fish/vendor_completions.d/ochre.fish".into(), completions(Shell::Fish)),
        data("share/zsh/site-functions/_ochre".into(), completions(Shell::Zsh)),
        data("share/doc/ochre/copyright".into(), include_bytes!("../../LICENSE").into()),
        File { path: "bin/ochre".into(), contents: read(env::current_exe()?)?, mode: PROGRAM },
    ])
}

pub fn install(Options { prefix }: &Options) -> Result<()> {
    let (contents, record) = (contents()?, prefix.join(LIBRARY_FOLDER).join(RECORD));
    let mut made = BTreeSet::from_iter(fs::read_to_string(&record).unwrap_or_default().lines().map(PathBuf::from));
    for file in &contents {
        let missing = file.path.ancestors().filter(|folder| !prefix.join(folder).exists());
        made.extend(missing.chain([&*file.path]).map(Path::to_owned));
        let folder = prefix.join(&file.path).with_file_name("");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    files::replace(&record, String::from_iter(made.iter().map(|path| format!("{}\n", path.display()))), DATA)?;
    for file in contents {
        files::replace(&prefix.join(file.path), file.contents, file.mode)?;
    }
    say!("Installed {}. `ochre uninstall` removes it.", prefix.join("bin/ochre").display())
}

pub fn uninstall() -> Result<()> {
    let program = env::current_exe()?;
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
    let record = prefix.join(LIBRARY_FOLDER).join(RECORD);
    let made = fs::read_to_string(&record).ok().with_context(|| {
        format!("`ochre install` did not make {}; to remove the package, use `apt remove ochre`", program.display())
    })?;
    let is_registered = manifest::is_registered().unwrap_or(false);
    files::remove(&record)?;
    // A folder is listed before what it holds.
    for path in made.lines().rev() {
        files::remove(&prefix.join(path))?;
    }
    if is_registered {
        manifest::unregister()?;
    }
    if let Ok(caches) = files::user_folder("XDG_CACHE_HOME", ".cache") {
        files::remove(&caches.join("ochre/pipelines"))?;
        files::remove(&caches.join("ochre"))?;
    }
    say!("Removed Ochre from {}.", prefix.display())
}
