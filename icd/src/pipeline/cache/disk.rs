//! The disk cache: one file in the user's cache folder, which all programs and all builds of the driver share.
//!
//! No failure here is an error of Vulkan's. The first is reported, and pipelines are compiled instead.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};

use ochre_cache::{Entry, Found, Identity, Key, MIN_CAPACITY, Ring};
use ochre_hw::environment;

use crate::error::report;

const SIZE_VARIABLE: &str = "OCHRE_CACHE_SIZE";
const DEFAULT_CAPACITY: u64 = 256 << 20;
const FILE_NAME: &str = "pipelines";

pub struct Disk {
    ring: Ring<File>,
    identity: Identity,
    folder: PathBuf,
    is_writable: AtomicBool,
}

impl Disk {
    pub fn open(identity: Identity) -> Option<Self> {
        let folder = folder()?;
        let (file, is_writable) = open_file(&folder).inspect_err(|cause| complain(&folder, cause)).ok()?;
        Some(Self { ring: Ring::new(file, capacity()), identity, folder, is_writable: is_writable.into() })
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        let Found { value, is_old } = self.ring.get(key).ok()??;
        let entry = self.identity.open(&value).filter(|entry| entry.key() == *key)?;
        // What is still in use outlives what is not.
        if is_old {
            self.insert(&entry);
        }
        Some(entry)
    }

    pub fn insert(&self, entry: &Entry) {
        if self.is_writable.load(Ordering::Relaxed)
            && let Err(cause) = self.ring.insert(&entry.key(), entry.bytes())
        {
            self.is_writable.store(false, Ordering::Relaxed);
            complain(&self.folder, &cause);
        }
    }
}

fn complain(folder: &Path, cause: &io::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| report(format_args!("cannot keep compiled pipelines in {}: {cause}", folder.display())));
}

/// The most bytes that the file may take. Zero turns the cache off.
pub fn capacity() -> u64 {
    static CAPACITY: LazyLock<u64> = LazyLock::new(|| {
        let text = environment::variable(SIZE_VARIABLE);
        parse_capacity(&text.to_string_lossy()).unwrap_or_else(|| {
            report(format_args!("{SIZE_VARIABLE}: {text:?} is neither 0 nor a size from 64K to 1024G, such as 500M"));
            DEFAULT_CAPACITY
        })
    });
    *CAPACITY
}

fn parse_capacity(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit {
        "" if number.is_empty() => return Some(DEFAULT_CAPACITY),
        "off" if number.is_empty() => return Some(0),
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * f64::from(1 << shift);
    (bytes == 0.0 || (MIN_CAPACITY..=1 << 40).contains(&(bytes as u64))).then_some(bytes as u64)
}

/// Follows the XDG base directory specification, which has relative paths ignored.
fn folder() -> Option<PathBuf> {
    let absolute = |name| Some(PathBuf::from(environment::variable(name))).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(caches.join("ochre"))
}

/// Also tells whether the file can be written. One that cannot still gives hits.
fn open_file(folder: &Path) -> io::Result<(File, bool)> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // SAFETY: it has no preconditions.
    if folder.metadata()?.uid() != unsafe { libc::geteuid() } {
        return Err(io::Error::other("the folder belongs to another user"));
    }
    let open = |writes| {
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        options.open(folder.join(FILE_NAME))
    };
    // The kernel kills a process that writes beyond its limit.
    let may_write = if capacity() <= file_size_limit() { Ok(()) } else { Err(io::ErrorKind::FileTooLarge.into()) };
    match may_write.and_then(|()| open(true)) {
        Ok(file) if file.metadata()?.len() > capacity() => file.set_len(0).map(|()| (file, true)),
        Ok(file) => Ok((file, true)),
        Err(cause) => open(false).map(|file| (file, false)).map_err(|_| cause),
    }
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a limit.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let good =
            [("", DEFAULT_CAPACITY), ("0", 0), (" Off", 0), ("64k", 1 << 16), (" 1.5 GiB ", 3 << 29), ("9MB", 9 << 20)];
        good.into_iter().for_each(|(text, bytes)| assert_eq!(parse_capacity(text), Some(bytes), "{text}"));
        ["500", "-1G", "G", "1 T", "9999G", "nan", "1 off"]
            .iter()
            .for_each(|text| assert_eq!(parse_capacity(text), None));
    }
}
