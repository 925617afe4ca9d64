//! Pipeline caches: compiled shaders by the hash of everything that went into them.
//!
//! The data is Vulkan's header, then for each entry its key, its length, its bytes and a hash of all three. Reading stops
//! at the first entry that is cut short or fails its hash, so damaged data only causes misses.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock};

use ash::vk;
use ochre_hw::Chip;
use parking_lot::RwLock;

use super::serial::{self, Serial};
use crate::boundary::{Enumeration, In};
use crate::device::Device;
use crate::physical::properties;
use crate::{Error, Result};

pub type Key = [u8; blake3::OUT_LEN];

const HEADER_BYTES: usize = 32;

#[derive(Default)]
pub struct PipelineCache(RwLock<BTreeMap<Key, Arc<[u8]>>>);

impl PipelineCache {
    pub fn get<T: Serial>(&self, key: &Key) -> Option<T> {
        serial::read(self.0.read().get(key)?)
    }

    pub fn insert(&self, key: Key, code: &impl Serial) {
        let bytes = serial::write(code).into();
        self.0.write().insert(key, bytes);
    }
}

/// Differs between chips, and between builds of the driver, which are told apart by their file's size and time.
pub fn uuid(chip: Chip) -> [u8; vk::UUID_SIZE] {
    static BUILD: LazyLock<[i64; 3]> = LazyLock::new(|| {
        let file = ochre_winsys::own_file().and_then(|path| path.metadata().ok());
        file.map_or([0; 3], |file| [file.size() as i64, file.mtime(), file.mtime_nsec()])
    });
    properties::uuid(&[env!("CARGO_PKG_VERSION").as_bytes(), bytemuck::bytes_of(&*BUILD), chip.name().as_bytes()])
}

fn header(chip: Chip) -> Vec<u8> {
    let version = vk::PipelineCacheHeaderVersion::ONE.as_raw() as u32;
    let words = [HEADER_BYTES as u32, version, Chip::PCI_VENDOR_ID, chip.pci_device_id];
    words.into_iter().flat_map(u32::to_le_bytes).chain(uuid(chip)).collect()
}

fn write_entry(key: &Key, body: &[u8]) -> Vec<u8> {
    let mut entry = [key, &(body.len() as u32).to_le_bytes()[..], body].concat();
    entry.extend(blake3::hash(&entry).as_bytes());
    entry
}

fn read_entry(data: &mut &[u8]) -> Option<(Key, Arc<[u8]>)> {
    let (key, rest) = data.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let hashed = &data[..data.len() - rest.len()];
    let (hash, rest) = rest.split_first_chunk()?;
    *data = rest;
    (blake3::hash(hashed) == *hash).then(|| (*key, body.into()))
}

/// `vkCreatePipelineCache`
pub fn create(device: &Device, info: In<vk::PipelineCacheCreateInfo>) -> Result<PipelineCache> {
    let mut entries = info.initial_data().strip_prefix(&header(device.chip())[..]).unwrap_or_default();
    Ok(PipelineCache(RwLock::new(std::iter::from_fn(|| read_entry(&mut entries)).collect())))
}

/// `vkGetPipelineCacheData`
pub fn data(device: &Device, cache: &PipelineCache, out: Enumeration<u8, usize>) -> Result {
    let room = out.capacity().unwrap_or(usize::MAX);
    let entries = cache.0.read();
    let mut parts =
        std::iter::once(header(device.chip())).chain(entries.iter().map(|(key, body)| write_entry(key, body)));
    let mut data = Vec::new();
    // Only whole entries are written.
    let outcome = parts
        .try_for_each(|part| (data.len() + part.len() <= room).then(|| data.extend(part)).ok_or(Error::INCOMPLETE));
    out.write(data).and(outcome)
}

/// `vkMergePipelineCaches`
pub fn merge(_: &Device, into: &PipelineCache, sources: In<[vk::PipelineCache]>) -> Result {
    for source in sources.objects().flatten() {
        let entries = source.0.read().clone();
        into.0.write().extend(entries);
    }
    Ok(())
}
