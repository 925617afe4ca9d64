//! The names that an application gives to objects, and the addresses that named buffers and memory have or had.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CStr;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ash::vk::{self, Handle, ObjectType as Kind};
use ochre_winsys::PAGE_BYTES;

use super::loss::Evidence;
use crate::Result;
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::device::Device;
use crate::memory::DeviceMemory;
use crate::object::{self, Header};

/// How many destroyed objects are remembered.
const REMEMBERED: usize = 4096;
/// How far past its end an object is still suspected of a fault.
const OVERRUN_BYTES: u64 = 1 << 20;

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
        let mut places = self.evidence.places.lock();
        if let Some(place) = places.live.remove(&handle).map(|named| Place::of(handle, &named)) {
            places.destroyed.truncate(REMEMBERED - 1);
            places.destroyed.push_front(place);
        }
    }
}

/// The named objects that have GPU addresses.
#[derive(Default)]
pub struct Places {
    /// By handle, as a buffer may be named before it has an address.
    live: BTreeMap<u64, (Kind, Name)>,
    /// The latest first.
    destroyed: VecDeque<Place>,
}

struct Place {
    kind: &'static str,
    name: Name,
    addresses: Range<u64>,
}

impl Place {
    /// From an entry of [`Places::live`].
    fn of(handle: u64, (kind, name): &(Kind, Name)) -> Self {
        let (kind, addresses) = if *kind == Kind::BUFFER {
            // SAFETY: an object leaves the list before it is destroyed.
            ("buffer", unsafe { object::from_handle::<_, &Buffer>(vk::Buffer::from_raw(handle)) }.addresses())
        } else {
            // SAFETY: as above.
            let DeviceMemory { buffer, .. } =
                unsafe { object::from_handle::<_, &_>(vk::DeviceMemory::from_raw(handle)) };
            ("memory", buffer.address()..buffer.address() + buffer.bytes())
        };
        Self { kind, name: name.clone(), addresses }
    }
}

impl Places {
    /// Says where a page lies among the named objects, if it is near any.
    pub fn locate(&self, page: u64) -> Option<String> {
        let live = Vec::from_iter(self.live.iter().map(|(&handle, named)| Place::of(handle, named)));
        let holds = |it: &&Place| page < it.addresses.end && it.addresses.start.saturating_sub(page) < PAGE_BYTES;
        if let Some(Place { kind, name, .. }) = self.destroyed.iter().find(holds) {
            return Some(format!("in {kind} {name}, which no longer exists"));
        }
        if let Some(Place { kind, name, .. }) = live.iter().find(holds) {
            return Some(format!("in {kind} {name}, which has outlived its memory"));
        }
        let overrun = live.iter().filter(|it| !it.addresses.is_empty());
        let overrun = overrun.filter_map(|it| Some((page.checked_sub(it.addresses.end)?, it)));
        let (past, Place { kind, name, .. }) = overrun.min_by_key(|&(past, _)| past)?;
        (past < OVERRUN_BYTES).then(|| format!("{past} bytes past the end of {kind} {name}"))
    }
}

/// `vkSetDebugUtilsObjectNameEXT`
pub fn set_name(device: &Device, info: In<vk::DebugUtilsObjectNameInfoEXT>) -> Result {
    let (kind, handle, name) = (info.object_type, info.object_handle, Name::new(info.object_name()));
    match kind {
        Kind::BUFFER | Kind::DEVICE_MEMORY => {
            let live = &mut device.evidence.places.lock().live;
            live.remove(&handle);
            live.extend(name.clone().map(|name| (handle, (kind, name))));
        }
        Kind::COMMAND_BUFFER | Kind::PIPELINE | Kind::SHADER_MODULE => {}
        // No message mentions the others, and the handles of some are the loader's.
        _ => return Ok(()),
    }
    let naming = name.map(|name| Box::new(Naming { name, evidence: device.evidence.clone() }));
    // SAFETY: the handle of a valid input is live.
    *unsafe { Header::of(handle) }.naming.lock() = naming;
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
