//! Where descriptors lie in memory. The driver decides; the front end reads.

use crate::ycbcr::Conversion;

/// A buffer descriptor's size in bytes.
pub const BUFFER_DESCRIPTOR_BYTES: u32 = 16;
pub const IMAGE_DESCRIPTOR_BYTES: u32 = 32;
pub const SAMPLER_DESCRIPTOR_BYTES: u32 = 16;
/// The image comes first.
pub const COMBINED_DESCRIPTOR_BYTES: u32 = IMAGE_DESCRIPTOR_BYTES + SAMPLER_DESCRIPTOR_BYTES;

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct PipelineLayout<'a> {
    /// Indexed by set number.
    pub sets: &'a [SetLayout<'a>],
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct SetLayout<'a> {
    /// Sorted by number.
    pub bindings: &'a [Binding],
    /// The index of this set's first descriptor in [`UserData::DynamicBuffers`](crate::abi::UserData).
    pub first_dynamic: u32,
    /// Those of immutable samplers, by the offsets of their descriptors in order.
    pub conversions: &'a [(u32, Conversion)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub number: u32,
    pub kind: BindingKind,
    /// Bytes from the start of the set, or from the set's first dynamic descriptor.
    pub offset: u32,
    /// Bytes from one array element to the next.
    pub stride: u32,
    /// The number of array elements, or the bytes of an inline block.
    pub count: u32,
    /// Whether a shader that names it may count on its descriptors being valid, even where it does not use them.
    pub is_always_valid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BindingKind {
    /// Descriptors in the set's memory.
    InSet,
    /// Buffer descriptors among the dynamic ones.
    Dynamic,
    /// The uniform data itself, in the set's memory.
    InlineBlock,
}

impl PipelineLayout<'_> {
    /// The binding, with a dynamic one's offset counted from the start of all dynamic descriptors.
    pub fn binding(&self, set: u32, number: u32) -> Option<Binding> {
        let set = self.sets.get(set as usize)?;
        let mut binding = set.bindings[set.bindings.binary_search_by_key(&number, |b| b.number).ok()?];
        if binding.kind == BindingKind::Dynamic {
            binding.offset += set.first_dynamic * BUFFER_DESCRIPTOR_BYTES;
        }
        Some(binding)
    }
}
