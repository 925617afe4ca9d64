//! The names that an application gives to objects, and the addresses that named ones have or had.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CStr;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ash::vk::{self, Handle, ObjectType as Kind};

use super::loss::Evidence;
use crate::Result;
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::device::Device;
use crate::image::Image;
use crate::memory::DeviceMemory;
use crate::object::{Header, from_handle};

/// How many destroyed objects are remembered.
const REMEMBERED: usize = 4096;
/// How far from an object a fault is still laid at its door.
const OVERRUN_BYTES: u64 = 16 << 20;
const MENTIONED: [Kind; 6] =
    [Kind::BUFFER, Kind::IMAGE, Kind::DEVICE_MEMORY, Kind::COMMAND_BUFFER, Kind::PIPELINE, Kind::SHADER_MODULE];

/// Any text. It prints between quotes, with whatever could pass for something else escaped.
#[derive(Clone)]
pub struct Name(Arc<str>);

impl Name {
    /// `None` for an empty name, which is how one is taken away.
    pub fn new(text: Option<&CStr>) -> Option<Self> {
        text.filter(|text| !text.is_empty()).map(|text| Self(text.to_string_lossy().into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// What a named object holds.
pub struct Naming {
    pub name: Name,
    evidence: Arc<Evidence>,
}

impl Naming {
    /// Must be called just before the object is destroyed.
    pub fn retire(self, handle: u64) {
        let mut names = self.evidence.names.lock();
        if let Some(place) = names.live.remove(&handle).and_then(|named| Place::of(handle, &named)) {
            names.destroyed.truncate(REMEMBERED - 1);
            names.destroyed.push_front(place);
        }
    }
}

/// A device's named objects. Asking about a handle is safe even after its object has been destroyed.
#[derive(Default)]
pub struct Names {
    /// By handle, as a buffer may be named before it has an address.
    live: BTreeMap<u64, (Kind, Name)>,
    /// Those that had GPU addresses, the latest first.
    destroyed: VecDeque<Place>,
}

struct Place {
    kind: &'static str,
    name: Name,
    addresses: Range<u64>,
}

impl Place {
    /// From an entry of [`Names::live`], if its object has addresses.
    fn of(handle: u64, (kind, name): &(Kind, Name)) -> Option<Self> {
        // SAFETY: an object leaves the list before it is destroyed.
        let (kind, addresses) = unsafe {
            match *kind {
                Kind::BUFFER => ("buffer", from_handle::<_, &Buffer>(vk::Buffer::from_raw(handle)).addresses()),
                Kind::IMAGE => {
                    ("image", from_handle::<_, &Image>(vk::Image::from_raw(handle)).addresses.get()?.clone())
                }
                Kind::DEVICE_MEMORY => {
                    let DeviceMemory { buffer, .. } = from_handle::<_, &_>(vk::DeviceMemory::from_raw(handle));
                    ("memory", buffer.address()..buffer.address() + buffer.bytes())
                }
                _ => return None,
            }
        };
        (!addresses.is_empty()).then(|| Self { kind, name: name.clone(), addresses })
    }

    fn overlaps(&self, other: &Range<u64>) -> bool {
        self.addresses.start < other.end && other.start < self.addresses.end
    }

    /// How far an address is from the object, and on which side.
    fn distance(&self, address: u64) -> (u64, &'static str) {
        match address.checked_sub(self.addresses.end) {
            Some(past) => (past, "past the end"),
            None => (self.addresses.start.saturating_sub(address), "before the start"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl Names {
    pub fn of(&self, object: impl Handle) -> Option<&Name> {
        self.live.get(&object.as_raw()).map(|(_, name)| name)
    }

    /// The smallest first, so that a buffer comes before its memory.
    fn places(&self) -> Vec<Place> {
        let mut places = Vec::from_iter(self.live.iter().filter_map(|(&handle, named)| Place::of(handle, named)));
        places.sort_by_key(|place| (place.addresses.end - place.addresses.start, place.kind));
        places
    }

    /// Says which named object holds a mapped address.
    pub fn holder(&self, address: u64) -> Option<String> {
        let place = self.places().into_iter().find(|place| place.addresses.contains(&address))?;
        Some(format!("byte {} of {place}", address - place.addresses.start))
    }

    /// Says where a refused access lies among the named objects, if it is near any. It began somewhere in `within`.
    pub fn locate(&self, within: Range<u64>) -> Option<String> {
        if let Some(place) = self.destroyed.iter().find(|place| place.overlaps(&within)) {
            return Some(format!("in {place}, which no longer exists"));
        }
        let live = self.places();
        if let Some(place) = live.iter().find(|place| place.overlaps(&within)) {
            return Some(format!("in {place}, which has outlived its memory"));
        }
        let nearest = live.iter().min_by_key(|place| place.distance(within.start).0)?;
        let (bytes, side) = nearest.distance(within.start);
        (bytes < OVERRUN_BYTES).then(|| format!("{bytes} bytes {side} of {nearest}"))
    }
}

/// `vkSetDebugUtilsObjectNameEXT`
pub fn set_name(device: &Device, info: In<vk::DebugUtilsObjectNameInfoEXT>) -> Result {
    let (kind, handle, name) = (info.object_type, info.object_handle, Name::new(info.object_name()));
    // No message mentions the others, and the handles of some are the loader's.
    if MENTIONED.contains(&kind) {
        let mut names = device.evidence.names.lock();
        names.live.remove(&handle);
        names.live.extend(name.clone().map(|name| (handle, (kind, name))));
        let naming = name.map(|name| Box::new(Naming { name, evidence: device.evidence.clone() }));
        // SAFETY: the handle of a valid input is live.
        *unsafe { Header::of(handle) }.naming.lock() = naming;
    }
    Ok(())
}

/// `vkSetDebugUtilsObjectTagEXT`. Tags are for tools and layers.
pub fn set_tag(_: &Device, _: In<vk::DebugUtilsObjectTagInfoEXT>) -> Result {
    Ok(())
}

/// `vkQueueBeginDebugUtilsLabelEXT`. So are a queue's labels.
pub fn begin_queue_label(_: vk::Queue, _: In<vk::DebugUtilsLabelEXT>) {}

/// `vkQueueInsertDebugUtilsLabelEXT`
pub fn insert_queue_label(_: vk::Queue, _: In<vk::DebugUtilsLabelEXT>) {}

/// `vkQueueEndDebugUtilsLabelEXT`
pub fn end_queue_label(_: vk::Queue) {}
