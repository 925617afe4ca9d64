//! Features by name, whichever structure holds them and whether or not `ash` knows it.

use std::ffi::c_void;
use std::ptr::null_mut;

use ash::vk;

/// Made by `cargo xtask vulkan`. The structures of Vulkan's versions come first, starting with that of 1.0.
const TABLE: &str = include_str!("features.txt");
const MAX_MEMBERS: usize = 64;

/// Each structure's tag, the version or extension that brings it, and its members.
fn rows() -> impl Iterator<Item = (vk::StructureType, &'static str, impl Iterator<Item = &'static str>)> {
    TABLE.lines().filter_map(|line| {
        let mut words = line.split(' ');
        Some((vk::StructureType::from_raw(words.next()?.parse().ok()?), words.next()?, words))
    })
}

/// The features that an extension brings.
pub fn features_of(extension: &str) -> impl Iterator<Item = &'static str> {
    rows().filter(move |row| row.1 == extension).flat_map(|row| row.2)
}

/// Any feature structure, followed by its members' names.
#[repr(C)]
struct Structure {
    tag: vk::StructureType,
    next: *mut c_void,
    values: [vk::Bool32; MAX_MEMBERS],
    names: Vec<&'static str>,
    is_core: bool,
}

pub(crate) struct Features(Vec<Structure>);

impl Features {
    /// The structures of every version and of these extensions, with all features off.
    pub fn new(extensions: &[impl AsRef<str>]) -> Self {
        let mut structures = Vec::from_iter(rows().filter_map(|(tag, provider, names)| {
            let is_core = provider.starts_with("VK_VERSION");
            let is_wanted = is_core || extensions.iter().any(|name| name.as_ref() == provider);
            is_wanted.then(|| Structure { tag, next: null_mut(), values: [0; _], names: names.collect(), is_core })
        }));
        // An extension and its promoted form share a structure.
        structures.dedup_by_key(|structure| structure.tag);
        Self(structures)
    }

    /// Turns a feature on in a version's structure, or else in every extension's that has it.
    pub fn enable(&mut self, name: &str) {
        for structure in &mut self.0 {
            if let Some(index) = structure.names.iter().position(|&member| member == name) {
                structure.values[index] = vk::TRUE;
                if structure.is_core {
                    break;
                }
            }
        }
    }

    /// Drops the structures in which nothing is on. A device may not be given an extension's beside its core form.
    pub fn trim(&mut self) {
        self.0.retain(|it| it.tag == vk::StructureType::PHYSICAL_DEVICE_FEATURES_2 || it.values.contains(&vk::TRUE));
    }

    /// The features that are on in any structure.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|it| it.names.iter().zip(it.values)).filter(|it| it.1 != vk::FALSE).map(|it| *it.0)
    }

    pub fn chain(&mut self) -> &mut vk::PhysicalDeviceFeatures2<'_> {
        let first = self.0.iter_mut().rev().fold(null_mut(), |next, structure| {
            structure.next = next;
            std::ptr::from_mut(structure).cast()
        });
        // SAFETY: the first structure is of this type, and the others are borrowed with it.
        unsafe { &mut *first.cast() }
    }
}
