//! Turns the application's triangles, boxes and instances into leaves, for a build or for an update.

use std::array::from_fn;

use ochre_ir::{AtomicOp, Reduction, Semantics};
use ochre_kernel::{
    Data, Long, Place, Real, Var, Word, argument, choose, fence, invocation, lane, record, repeat, when,
};

use super::{FEWEST_LEAVES, Node, Primitives, Totals, Work, node, totals};
use crate::format::{self, BoxNode, InstanceNode, LEAVES_AT, Leaf, NO_NODE, VULKAN_BARYCENTRICS};
use crate::geometry::{Bounds, Vector, invert, transform_point};

/// How a vertex's components are stored.
#[derive(Clone, Copy, Debug)]
pub enum Component {
    Float32,
    Float16,
    Snorm16,
    Unorm16,
    Snorm8,
    Unorm8,
}

record! {
    /// The arguments of the kernels that work on one geometry. They start like [`Work`].
    #[derive(Default)]
    pub struct Geometry {
        structure: u64,
        scratch: u64,
        /// The vertices, boxes or instances.
        data: u64,
        indices: u64,
        /// Zero for none.
        transform: u64,
        stride: u32,
        count: u32,
        first_leaf: u32,
        /// For [`Leaf::geometry`].
        label: u32,
        /// For triangles, the size of an index, or zero. For instances, not zero if the data are their addresses.
        indirection: u32,
        /// From [`Geometry::vertex_format`].
        format: u32,
    }

    /// `VkAccelerationStructureInstanceKHR`.
    struct Instance {
        transform: [[f32; 4]; 3],
        custom_index_and_mask: u32,
        table_offset_and_flags: u32,
        structure: u64,
    }
}

const _: () = assert!(Geometry::scratch.offset == Work::scratch.offset);

impl Geometry {
    pub fn vertex_format(component: Component, has_z: bool) -> u32 {
        (component as u32) << 1 | u32::from(has_z)
    }

    pub fn label_of(index: u32, is_opaque: bool) -> u32 {
        index << format::GEOMETRY_INDEX_SHIFT | if is_opaque { format::OPAQUE } else { 0 }
    }
}

/// A word that sorts as the number does.
fn sortable(number: Real) -> Word {
    number.to_bits() ^ number.to_bits().has(1 << 31).select(u32::MAX, 1 << 31)
}

pub(super) fn from_sortable(word: Word) -> Real {
    (word ^ word.has(1 << 31).select(1 << 31, u32::MAX)).cast()
}

pub(super) fn begin() {
    when(lane().eq(0), || {
        totals().set(Totals::centres, [[u32::MAX.into(); 3], [0.into(); 3]]);
        totals().set(Totals::inner_nodes, 0);
        totals().set(Totals::boxes, 1);
        (0..FEWEST_LEAVES).for_each(|index| node(index).set(Node::bounds, Bounds::empty()));
    });
}

pub(super) fn write(primitives: Primitives) {
    for_each_leaf(primitives, |index, _, bounds| {
        node(index).set(Node::bounds, bounds);
        let corners = totals().field(Totals::centres);
        when(!bounds.is_empty(), || {
            let centre = bounds.centre().map(sortable);
            let extremes = [Reduction::MinU, Reduction::MaxU].map(|op| centre.map(|word| word.reduce(op)));
            when(lane().eq(lane().first()), || {
                for (corner, (op, words)) in (0u32..).zip([AtomicOp::MinU, AtomicOp::MaxU].into_iter().zip(extremes)) {
                    (0..)
                        .zip(words)
                        .for_each(|(axis, word): (u32, _)| _ = corners.element(corner).element(axis).atomic(op, word));
                }
            });
        });
    });
}

/// Carries each leaf's new bounds upwards. The last child to reach a box goes on with it.
pub(super) fn refit(primitives: Primitives) {
    for_each_leaf(primitives, |_, link, bounds| {
        let (link, bounds) = (Var::<Word>::new(link.load()), Var::<Bounds>::new(bounds));
        repeat(|done| {
            let parent = format::node::<BoxNode>(argument(Geometry::structure), link.get()).coherent();
            parent.field(BoxNode::bounds).element(link.get() & format::KIND).store(bounds.get());
            fence(Semantics::RELEASE);
            let earlier = parent.field(BoxNode::arrivals).atomic(AtomicOp::Add, 1);
            let children = parent.get(BoxNode::children).map(|child| child.ne(NO_NODE).word());
            done.take_if(children.into_iter().fold(earlier + 1, |left, child| left - child).ne(0));
            fence(Semantics::ACQUIRE);
            parent.set(BoxNode::arrivals, 0);
            bounds.set(Bounds::around(parent.get(BoxNode::bounds)));
            link.set(parent.get(BoxNode::parent));
            done.take_if(link.get().eq(NO_NODE));
        });
    });
}

/// Writes all of a leaf but the link to its parent. `then` is given its index, that link and its bounds.
fn for_each_leaf(primitives: Primitives, then: impl FnOnce(Word, Place<u32>, Bounds)) {
    let primitive = invocation(0);
    when(primitive.lt(argument(Geometry::count)), || {
        let (index, leaves) =
            (argument(Geometry::first_leaf) + primitive, Place::<Leaf>::at(argument(Geometry::structure)));
        if primitives == Primitives::Instances {
            let leaf = leaves.offset::<InstanceNode>(LEAVES_AT).nth(index);
            return then(index, leaf.field(InstanceNode::parent), instance(leaf, primitive));
        }
        let leaf = leaves.offset::<Leaf>(LEAVES_AT).nth(index);
        leaf.set(Leaf::primitive, primitive);
        leaf.set(Leaf::geometry, argument(Geometry::label));
        let bounds =
            if primitives == Primitives::Triangles { triangle(leaf, primitive) } else { procedural(primitive) };
        then(index, leaf.field(Leaf::parent), bounds);
    });
}

fn element<T>(index: Word) -> Place<T> {
    Place::at(argument(Geometry::data) + index.widening_mul(argument(Geometry::stride))).read_only()
}

fn corner_indices(primitive: Word) -> [Word; 3] {
    let (bytes, indices) = (argument(Geometry::indirection), argument(Geometry::indices));
    let corners: [Word; 3] = from_fn(|corner| primitive * 3 + corner as u32);
    let wide = || corners.map(|corner| Place::<u32>::at(indices).read_only().nth(corner).load());
    let narrow = || corners.map(|corner| Place::<u16>::at(indices).read_only().nth(corner).load());
    let tiny = || corners.map(|corner| Place::<u8>::at(indices).read_only().nth(corner).load());
    choose(bytes.eq(0), || corners, || choose(bytes.eq(4), wide, || choose(bytes.eq(2), narrow, tiny)))
}

fn vertices(indices: [Word; 3]) -> [Vector; 3] {
    let format = argument(Geometry::format);
    let read = |component: Component| {
        let load = |vertex: Word, axis: u32| {
            let (short, byte) = (|| element::<u16>(vertex).nth(axis).load(), || element::<u8>(vertex).nth(axis).load());
            match component {
                Component::Float32 => element::<f32>(vertex).nth(axis).load(),
                Component::Float16 => short().half_to_real(),
                Component::Snorm16 => (short().extend_sign(16).to_real() * (1.0 / 32767.0)).max(-1.0),
                Component::Unorm16 => short().to_real() * (1.0 / 65535.0),
                Component::Snorm8 => (byte().extend_sign(8).to_real() * (1.0 / 127.0)).max(-1.0),
                Component::Unorm8 => byte().to_real() * (1.0 / 255.0),
            }
        };
        let flat = || indices.map(|vertex| [load(vertex, 0), load(vertex, 1), 0.0.into()]);
        choose(format.has(1), || indices.map(|vertex| from_fn(|axis| load(vertex, axis as u32))), flat)
    };
    let result = Var::<[Vector; 3]>::undefined();
    use Component::*;
    for component in [Float32, Float16, Snorm16, Unorm16, Snorm8, Unorm8] {
        when((format >> 1).eq(component as u32), || result.set(read(component)));
    }
    result.get()
}

fn triangle(leaf: Place<Leaf>, primitive: Word) -> Bounds {
    let (given, transform) = (vertices(corner_indices(primitive)), argument(Geometry::transform));
    let moved =
        || given.map(|vertex| transform_point(Place::<[[f32; 4]; 3]>::at(transform).read_only().load(), vertex));
    let corners = choose(transform.ne(0u64), moved, || given);
    leaf.set(Leaf::vertices, corners);
    leaf.set(Leaf::barycentric_order, VULKAN_BARYCENTRICS);
    // Vulkan calls only a NaN in x inactive, but no ray could hit a triangle with any other NaN or infinity.
    let nan_unless_finite = corners.as_flattened().iter().fold(Real::from(0.0), |sum, x| x.mul_add(0.0, sum));
    Bounds::around(corners.map(|corner| [corner; 2])).unless(nan_unless_finite.either_is_nan(nan_unless_finite))
}

fn procedural(primitive: Word) -> Bounds {
    let given = Bounds::from(element::<[[f32; 3]; 2]>(primitive).load());
    // An instance's transform would multiply an infinity by zero.
    let finite = Bounds { low: given.low.map(|x| x.max(f32::MIN)), high: given.high.map(|x| x.min(f32::MAX)) };
    finite.unless(given.is_empty())
}

fn instance(leaf: Place<InstanceNode>, index: Word) -> Bounds {
    let direct = argument(Geometry::data) + index.widening_mul(size_of::<Instance>() as u32);
    let listed = || Place::<u64>::at(argument(Geometry::data)).read_only().nth(index).load();
    let address: Long = choose(argument(Geometry::indirection).ne(0), listed, || direct);
    let given = Place::<Instance>::at(address).read_only();
    let (structure, transform) = (given.get(Instance::structure), given.get(Instance::transform));
    leaf.set(InstanceNode::structure, structure);
    leaf.set(InstanceNode::custom_index_and_mask, given.get(Instance::custom_index_and_mask));
    leaf.set(InstanceNode::table_offset_and_flags, given.get(Instance::table_offset_and_flags));
    leaf.set(InstanceNode::world_to_object, invert(transform));
    leaf.set(InstanceNode::object_to_world, transform);
    leaf.set(InstanceNode::index, index);
    // The root's four boxes give tighter bounds than the one around them would.
    let parts = || Place::<BoxNode>::at(structure).read_only().get(BoxNode::bounds);
    let bounds = || Bounds::around(parts().map(|part| Bounds::from(part).transformed(transform)));
    choose(structure.ne(0u64), bounds, Bounds::empty)
}
