//! Builds the Debian package. `ochre install` lays the files out, and `dpkg-deb` wraps them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::output_of;

#[derive(clap::Args)]
pub struct Options {
    /// Packs this `ochre` command and the libraries beside it, in place of a new release build.
    #[arg(long)]
    ochre: Option<PathBuf>,
    /// The folder that gets the package.
    #[arg(long, value_name = "DIR", default_value = "target/debian")]
    output: PathBuf,
}

pub fn build(options: &Options, root: &Path) -> Result<()> {
    let ochre = options.ochre.clone().map_or_else(|| build_release(root), Ok)?;
    let tree = options.output.join("ochre-tree");
    if tree.exists() {
        fs::remove_dir_all(&tree)?;
    }
    let prefix = tree.join("usr");
    output_of(Command::new(ochre).args(["install", "--prefix"]).arg(&prefix))?;
    // dpkg keeps its own record, and without ours `ochre uninstall` leaves the package alone.
    fs::remove_file(prefix.join("lib/ochre/installed"))?;
    // Debian's zsh looks in the usual folder only under /usr/local.
    fs::rename(prefix.join("share/zsh/site-functions"), prefix.join("share/zsh/vendor-completions"))?;

    let first_word = |text: String| text.split_whitespace().next().unwrap_or_default().to_owned();
    let architecture = first_word(output_of(Command::new("dpkg").arg("--print-architecture"))?);
    let kibibytes = first_word(output_of(Command::new("du").arg("-sk").arg(&prefix))?);
    let libc = first_word(output_of(Command::new("getconf").arg("GNU_LIBC_VERSION"))?.replace("glibc", ""));
    let version = env!("CARGO_PKG_VERSION");
    let control = format!(
        "Package: ochre
Version: {version}
Architecture: {architecture}
Maintainer: The Ochre authors
Installed-Size: {kibibytes}
Depends: libc6 (>= {libc}), libgcc-s1
Recommends: libvulkan1
Section: graphics
Priority: optional
Description: Vulkan driver for AMD Radeon RDNA3, with a simulated GPU
 Programs use it only under `ochre run`, or after `ochre register`.
"
    );
    fs::create_dir(tree.join("DEBIAN"))?;
    fs::write(tree.join("DEBIAN/control"), control)?;
    // Whatever the umask.
    output_of(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&tree))?;

    let package = options.output.join(format!("ochre_{version}_{architecture}.deb"));
    output_of(Command::new("dpkg-deb").args(["--root-owner-group", "-z1", "--build"]).arg(&tree).arg(&package))?;
    fs::remove_dir_all(&tree)?;
    println!("{}", package.display());
    Ok(())
}

fn build_release(root: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).args(["build", "--release", "--locked", "--message-format=json-render-diagnostics"]);
    let executable = |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    output_of(&mut cargo)?.lines().find_map(executable).context("Cargo built no command")
}
