//! Where the user's files belong, and how to make and change files that another process may be using.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result};

pub const DATA: u32 = 0o644;
pub const PROGRAM: u32 = 0o755;

/// A folder of the XDG base directory specification, which has relative paths ignored.
pub fn user_folder(variable: &str, in_home: &str) -> Result<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)));
    folder.with_context(|| format!("neither {variable} nor HOME names a folder"))
}

/// Swaps in a whole new file, so that no reader sees half of it and a running program keeps the old one.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let partial = path.with_added_extension(process::id().to_string());
    let written = fs::write(&partial, contents)
        .and_then(|()| fs::set_permissions(&partial, Permissions::from_mode(mode)))
        .and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| _ = fs::remove_file(&partial)).with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file or an empty folder, and tells whether there was one.
pub fn remove(path: &Path) -> Result<bool> {
    let is_spared = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty);
    match if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) } {
        Err(error) if is_spared(&error) => Ok(false),
        outcome => outcome.map(|()| true).with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// An empty file that has no name, and so leaves nothing behind.
pub fn anonymous() -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns a new descriptor.
    match unsafe { libc::memfd_create(c"ochre".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: as above.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
