//! Where compiled code is kept: in the application's `VkPipelineCache`, and on disk.
//!
//! Both hold [`Entry`]s, which prove themselves whole and ours before they are used. So neither store has to be
//! trusted, and whatever goes wrong in one is only a miss.

pub mod application;
mod build_id;
mod disk;

use std::sync::OnceLock;

pub use application::PipelineCache;
pub use ochre_cache::{Entry, Identity, Key, Source};
use ochre_compiler::settings;
use ochre_hw::Chip;

use disk::Disk;

/// A device's way to the disk cache.
pub struct Caches {
    pub identity: Identity,
    /// Opened by the first pipeline, so that a device without one pays nothing.
    disk: OnceLock<Option<Disk>>,
}

impl Caches {
    pub fn new(chip: Chip, wants_disk: bool) -> Self {
        let disk = if wants_disk && has_disk() { OnceLock::new() } else { OnceLock::from(None) };
        Self { identity: identity(chip), disk }
    }

    pub fn disk(&self) -> Option<&Disk> {
        self.disk.get_or_init(|| Disk::open(self.identity)).as_ref()
    }
}

pub fn identity(chip: Chip) -> Identity {
    Identity::new(&(build_id::build_id(), chip))
}

/// Whether caches may be used at all. A hit would hide a dump.
pub fn is_on() -> bool {
    !settings().no_cache && !settings().dumps_shaders()
}

/// Whether the settings ask for a disk cache.
pub fn has_disk() -> bool {
    is_on() && disk::capacity() > 0
}
