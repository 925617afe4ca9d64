//! What `cargo install` puts in `PREFIX/bin/ochre`.
//!
//! Cargo installs programs but no libraries, so this program carries the real command and its two libraries. Its
//! first run has `ochre install` lay them out in the same prefix, which replaces this file. It then becomes the command.

use std::convert::Infallible;
use std::env;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitCode, Stdio};

macro_rules! carried {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OCHRE_BUILD"), "/", $name)))),*] };
}

static FILES: [(&str, &[u8]); 3] = carried!("ochre", "libvulkan_ochre.so", "libochre_sim.so");

fn install_from(folder: &Path, prefix: &Path) -> io::Result<()> {
    for (name, contents) in FILES {
        fs::write(folder.join(name), contents)?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
    }
    let mut install = Command::new(folder.join("ochre"));
    // Standard output belongs to the command that the user asked for.
    let status = install.args(["install", "--prefix"]).arg(prefix).stdout(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other("`ochre install` failed")) }
}

fn run() -> io::Result<Infallible> {
    let program = env::current_exe()?;
    let prefix = program.ancestors().nth(2).filter(|prefix| program.starts_with(prefix.join("bin")));
    let prefix = prefix.ok_or_else(|| io::Error::other("this program is not in the bin folder of a prefix"))?;
    let folder = prefix.join(format!("bin/.ochre-{}", process::id()));
    fs::create_dir(&folder)?;
    install_from(&folder, prefix).and(fs::remove_dir_all(&folder))?;
    Err(Command::new(prefix.join("bin/ochre")).args(env::args_os().skip(1)).exec())
}

fn main() -> ExitCode {
    let Err(error) = run();
    eprintln!("ochre: cannot finish installing: {error}");
    if error.kind() == ErrorKind::PermissionDenied {
        eprintln!("Run `ochre --version` once as the user who ran `cargo install`.");
    }
    ExitCode::FAILURE
}
