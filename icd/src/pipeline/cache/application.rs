//! `VkPipelineCache`. Its data is Vulkan's header and then the entries. Reading stops at the first that is damaged.

use std::collections::BTreeMap;

use ash::vk;
use ochre_hw::Chip;
use parking_lot::RwLock;

use super::{Entry, Key};
use crate::boundary::{Enumeration, In};
use crate::device::Device;
use crate::{Error, Result, fallible};

pub struct PipelineCache(RwLock<BTreeMap<Key, Entry>>);

impl PipelineCache {
    pub fn get(&self, key: &Key) -> Option<Entry> {
        self.0.read().get(key).cloned()
    }

    pub fn insert(&self, entry: Entry) {
        self.0.write().insert(entry.key(), entry);
    }
}

fn header(device: &Device) -> Vec<u8> {
    let bytes = size_of::<vk::PipelineCacheHeaderVersionOne>() as u32;
    let version = vk::PipelineCacheHeaderVersion::ONE.as_raw() as u32;
    let words = [bytes, version, Chip::PCI_VENDOR_ID, device.chip().pci_device_id];
    words.into_iter().flat_map(u32::to_le_bytes).chain(device.caches.identity.uuid()).collect()
}

/// `vkCreatePipelineCache`
pub fn create(device: &Device, info: In<vk::PipelineCacheCreateInfo>) -> Result<PipelineCache> {
    let data = info.initial_data().strip_prefix(&header(device)[..]).unwrap_or_default();
    let cache = PipelineCache(RwLock::default());
    device.caches.identity.entries(data).try_for_each(|entry| entry.map(|entry| cache.insert(entry)))?;
    Ok(cache)
}

/// `vkGetPipelineCacheData`
pub fn data(device: &Device, cache: &PipelineCache, out: Enumeration<u8, usize>) -> Result {
    let (header, entries) = (header(device), cache.0.read());
    let mut room = out.capacity().unwrap_or(usize::MAX);
    let fits = |part: &&[u8]| room.checked_sub(part.len()).map(|left| room = left).is_some();
    let parts = std::iter::once(&header[..]).chain(entries.values().map(Entry::bytes));
    let parts = fallible::collect(parts.take_while(fits))?;
    out.write_parts(&parts)?;
    if parts.len() > entries.len() { Ok(()) } else { Err(Error::INCOMPLETE) }
}

/// `vkMergePipelineCaches`
pub fn merge(_: &Device, into: &PipelineCache, sources: In<[vk::PipelineCache]>) -> Result {
    for source in sources.objects().flatten() {
        // Two merges can go in opposite directions, so neither lock is held while the other is taken.
        let entries = fallible::collect(source.0.read().values().cloned())?;
        entries.into_iter().for_each(|entry| into.insert(entry));
    }
    Ok(())
}
