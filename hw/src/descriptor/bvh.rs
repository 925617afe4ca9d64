//! The descriptor of a bounding volume hierarchy.

use crate::bits::{enumerations, layout};

enumerations! {
    /// The order in which a box node's children come back.
    BoxOrder { CLOSEST_FIRST = 0, LARGEST_FIRST = 1, CLOSEST_MIDPOINT = 2 }
}

layout!(BvhDescriptor, 4 {
    /// Address bits 8 to 47.
    base: u64 = [0..=39],
    box_order: BoxOrder = 1[21..=22],
    /// By how many units in the last place a box test errs towards a hit.
    box_growth: u32 = 1[23..=30],
    sort_boxes: bool = 1[31],
    /// In units of 64 bytes.
    last_node: u64 = 2[0..=41],
    /// The top ten bits of node pointers ask for culling.
    pointer_flags: bool = 3[23],
    return_barycentrics: bool = 3[24],
    big_page: bool = 3[27],
    kind: u32 = 3[28..=31],
});

impl BvhDescriptor {
    pub const KIND: u32 = 8;
}
