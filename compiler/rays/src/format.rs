//! An acceleration structure in memory: the root, a header, the leaves in the order of their input, then the other boxes.
//!
//! Box nodes and triangles are in the hardware's format, with our own fields in words that it ignores. Nodes name each
//! other by *id*: an eighth of the offset, with the node's kind in the low three bits. So a structure can be moved, and
//! compacting it only cuts off the boxes that were never used.

use ochre_kernel::{Long, Place, Word, record};

/// Must change whenever a structure that was serialised before could no longer be used.
pub const VERSION: &str = "gfx11 bvh4 1";

pub const TRIANGLE: u32 = 0;
pub const BOX: u32 = 5;
pub const INSTANCE: u32 = 6;
pub const PROCEDURAL: u32 = 7;
pub const KIND: u32 = 7;

pub const ROOT: u32 = BOX;
pub const NO_NODE: u32 = u32::MAX;

pub const HEADER_AT: u32 = size_of::<BoxNode>() as u32;
pub const LEAVES_AT: u32 = HEADER_AT + size_of::<Header>() as u32;

/// In [`Leaf::geometry`].
pub const OPAQUE: u32 = 1;
pub const GEOMETRY_INDEX_SHIFT: u32 = 2;
/// Makes the hardware return the weights of the second and the third vertex.
pub const VULKAN_BARYCENTRICS: u32 = 2 << 2 | 1;
/// How many low bits of an instance's two packed words hold the index or the offset.
pub const INSTANCE_FIELD_BITS: u32 = 24;

record! {
    pub struct Header {
        /// How much of the structure is in use.
        bytes: u32,
        instances: u32,
        unused: [u32; 30],
    }

    pub struct BoxNode {
        children: [u32; 4],
        /// The low and the high corner of each child. NaNs where there is nothing to hit.
        bounds: [[[f32; 3]; 2]; 4],
        culling_hints: u32,
        /// How many children an update has finished. Zero between updates.
        arrivals: u32,
        /// The parent's id, with this node's place among its children instead of the kind.
        parent: u32,
        unused: u32,
    }

    /// A triangle, or a procedural primitive, which has no vertices.
    pub struct Leaf {
        vertices: [[f32; 3]; 3],
        unused: [u32; 3],
        primitive: u32,
        geometry: u32,
        parent: u32,
        barycentric_order: u32,
    }

    pub struct InstanceNode {
        structure: u64,
        custom_index_and_mask: u32,
        table_offset_and_flags: u32,
        world_to_object: [[f32; 4]; 3],
        object_to_world: [[f32; 4]; 3],
        index: u32,
        unused: u32,
        parent: u32,
        padding: u32,
    }
}

const _: () = assert!(BoxNode::parent.offset == InstanceNode::parent.offset);

/// The node with this id, or the parent that this link names.
pub fn node<T>(structure: Long, id: Word) -> Place<T> {
    Place::<T>::at(structure).offset(offset_of(id))
}

pub fn offset_of(id: Word) -> Word {
    (id & !KIND) << 3
}

pub fn id_of(offset: Word, kind: impl Into<Word>) -> Word {
    offset >> 3 | kind
}

/// Where any node keeps the link to its parent.
pub fn parent_link(structure: Long, id: Word) -> Place<u32> {
    let is_large = ((id & KIND) - BOX).le(INSTANCE - BOX);
    node::<u32>(structure, id).offset(is_large.select(BoxNode::parent.offset, Leaf::parent.offset))
}

/// What the hardware wants an id added to.
pub fn base_pointer(structure: Long) -> Long {
    structure << 16 >> 19
}

/// The address behind a pointer whose kind is zero. Addresses have 48 bits, and are sign-extended.
pub fn address_of(pointer: Long) -> Long {
    (pointer << 19).shr_signed(16)
}
