//! The loop that finds what a ray hits: depth first, nearest child first, through both levels of a structure.
//!
//! Where the [`Stack`] has lost an entry, the walk visits the last node's parent again, and takes only the children
//! after that node. So a tree may have any depth, and no primitive is met twice.

use ochre_ir::RayOp;
use ochre_kernel::{Bool, Data, Exit, Long, Place, Real, Tuple, Var, Word, data, emit, rarely, repeat, when};

use crate::format::{
    self, BOX, INSTANCE, INSTANCE_FIELD_BITS, InstanceNode, KIND, Leaf, NO_NODE, PROCEDURAL, ROOT, TRIANGLE,
};
use crate::geometry::{Vector, transform_direction, transform_point};
use crate::stack::{ALL_VISITED, EMPTY, Stack};

/// SPIR-V's ray flags.
pub mod flag {
    pub const OPAQUE: u32 = 1;
    pub const NO_OPAQUE: u32 = 1 << 1;
    pub const TERMINATE_ON_FIRST_HIT: u32 = 1 << 2;
    pub const SKIP_CLOSEST_HIT: u32 = 1 << 3;
    pub const CULL_BACK: u32 = 1 << 4;
    pub const CULL_FRONT: u32 = 1 << 5;
    pub const CULL_OPAQUE: u32 = 1 << 6;
    pub const CULL_NO_OPAQUE: u32 = 1 << 7;
    pub const SKIP_TRIANGLES: u32 = 1 << 8;
    pub const SKIP_PROCEDURAL: u32 = 1 << 9;
}

const FORCED_OPACITY: u32 = flag::OPAQUE | flag::NO_OPAQUE;
/// Vulkan's instance flags, where they lie in [`InstanceNode::table_offset_and_flags`].
const INSTANCE_NO_FACE_CULLING: u32 = 1 << INSTANCE_FIELD_BITS;
const INSTANCE_FLIPS_FACING: u32 = 2 << INSTANCE_FIELD_BITS;
const INSTANCE_OPACITY_SHIFT: u32 = INSTANCE_FIELD_BITS + 2;

/// SPIR-V's hit kinds for triangles.
pub const FRONT_FACE: u32 = 0xfe;
pub const BACK_FACE: u32 = 0xff;

data! {
    pub struct Ray {
        origin: Vector,
        direction: Vector,
        t_min: Real,
        /// The cull mask is where an instance has its own.
        flags_and_mask: Word,
    }

    /// Where a walk is.
    pub struct Cursor {
        /// The level that is being walked, as [`format::base_pointer`] gives it.
        base: Long,
        /// The ray's origin, direction and reciprocal direction in that level.
        ray: Tuple<9>,
        /// The node that was last visited.
        node: Word,
        stack: Word,
        /// Popping below this state leaves the instance. Zero if nothing would.
        floor: Word,
        /// Zero in the top level.
        instance: Word,
        /// Its [`InstanceNode::table_offset_and_flags`].
        instance_flags: Word,
    }

    pub struct Hit {
        t: Real,
        leaf: Long,
        /// Its id in the top level.
        instance: Word,
        kind: Word,
        barycentrics: [Real; 2],
    }
}

impl Ray {
    pub fn new(origin: Vector, direction: Vector, t_min: Real, flags: Word, mask: Word) -> Self {
        let flags_and_mask = flags.field(0, INSTANCE_FIELD_BITS) | mask << INSTANCE_FIELD_BITS;
        Self { origin, direction, t_min, flags_and_mask }
    }

    pub fn flags(self) -> Word {
        self.flags_and_mask.field(0, INSTANCE_FIELD_BITS)
    }

    pub fn mask(self) -> Word {
        self.flags_and_mask >> INSTANCE_FIELD_BITS
    }

    pub fn inside(self, instance: Place<InstanceNode>) -> Self {
        let matrix = instance.get(InstanceNode::world_to_object);
        let (origin, direction) = (transform_point(matrix, self.origin), transform_direction(matrix, self.direction));
        Self { origin, direction, ..self }
    }

    fn for_hardware(self) -> Tuple<9> {
        [self.origin, self.direction, self.direction.map(Real::recip)].cast()
    }
}

impl Cursor {
    pub fn new(structure: Long, ray: Ray, stack: Stack) -> Self {
        let (base, ray) = (format::base_pointer(structure), ray.for_hardware());
        Self { base, ray, stack: stack.empty(), floor: 0.into(), instance: 0.into(), ..Self::undefined() }
    }

    /// What [`Walk::run`] has visited at the start: nothing, or all that a null structure has.
    pub fn start_in(structure: Long) -> Word {
        structure.ne(0u64).select(NO_NODE, ALL_VISITED)
    }
}

/// A primitive that the ray may hit, and that its flags do not cull.
pub struct Candidate {
    /// Only a triangle's has a distance, a kind and barycentrics.
    pub hit: Hit,
    pub is_opaque: Bool,
    pub geometry: Word,
}

pub struct Walk {
    pub structure: Long,
    pub ray: Ray,
    pub extent: Var<Real>,
    pub cursor: Var<Cursor>,
    pub stack: Stack,
    /// The stack was emptied behind the walk's back.
    pub has_lost_stack: Bool,
    pub finished: Exit,
}

impl Walk {
    /// Visits the root if `visited` is [`NO_NODE`] and not [`ALL_VISITED`], and then what is on the stack. Returns only
    /// through an exit.
    pub fn run(&self, visited: Word, triangle: impl FnOnce(Candidate), procedural: Option<&dyn Fn(Candidate)>) {
        const _: () = assert!(EMPTY & KIND >= INSTANCE && NO_NODE & KIND >= INSTANCE && PROCEDURAL >= INSTANCE);
        let children = Var::<Tuple<4>>::new([ROOT, NO_NODE, NO_NODE, NO_NODE].map(Word::from).cast::<Tuple<4>>());
        let visited = Var::<Word>::new(visited);
        let descriptor = emit(|b| b.ray(RayOp::Descriptor, &[]));
        let kind = || self.cursor.get().node & KIND;
        repeat(|_| {
            let before = self.cursor.get();
            let (node, stack) = self.stack.step(before.stack, visited.get(), children.get());
            self.cursor.set(Cursor { node, stack, ..before });
            visited.set(NO_NODE);

            // One test keeps all that the hardware cannot do out of the way of boxes and triangles.
            when(stack.lt(before.floor) | kind().ge(INSTANCE), || {
                self.recover(before.node, visited);
                when(kind().eq(INSTANCE), || self.enter_instance(visited));
                when(kind().eq(PROCEDURAL), || {
                    visited.set(ALL_VISITED);
                    procedural.into_iter().for_each(|report| self.test_procedural(report));
                });
            });

            let Cursor { base, ray, node, .. } = self.cursor.get();
            let (pointer, extent) = (base + node, self.extent.get());
            children.set(Tuple(emit(|b| b.ray(RayOp::Intersect, &[descriptor, pointer.0, extent.0, ray.0]))));
            rarely(kind().eq(TRIANGLE), || {
                visited.set(ALL_VISITED);
                self.test_triangle(pointer, children.get().cast(), triangle);
            });
        });
    }

    /// Ends the walk, leaves the instance or climbs, as the last pop requires.
    fn recover(&self, last: Word, visited: Var<Word>) {
        let Cursor { node: popped, stack, floor, instance, .. } = self.cursor.get();
        let (is_lost, last) = (popped.ge(EMPTY), Var::<Word>::new(last));
        let ends_level = is_lost & last.get().eq(ROOT);
        self.finished.take_if(popped.eq(EMPTY) & !self.has_lost_stack | ends_level & instance.eq(0));
        rarely(stack.lt(floor) | ends_level, || {
            let (base, ray) = (format::base_pointer(self.structure), self.ray.for_hardware());
            self.cursor.update(|cursor| Cursor { base, ray, floor: 0.into(), instance: 0.into(), ..cursor });
            last.set(instance);
        });
        // The stack keeps its lost entry, and so leads here again until the climb reaches the root. If the last node is
        // now beyond the ray's extent, so are its later siblings.
        when(is_lost, || {
            let link = format::parent_link(format::address_of(self.cursor.get().base), last.get()).read_only().load();
            let (node, stack) = (link & !KIND | BOX, Stack::unpop(stack, popped));
            self.cursor.update(|cursor| Cursor { node, stack, ..cursor });
            visited.set(last.get());
        });
    }

    /// Goes on at its root. If the cull mask excludes the instance, none of the root's children are taken.
    fn enter_instance(&self, visited: Var<Word>) {
        let Cursor { node: instance, stack, .. } = self.cursor.get();
        let place = format::node::<InstanceNode>(self.structure, instance).read_only();
        let base = format::base_pointer(place.get(InstanceNode::structure));
        let masks = place.get(InstanceNode::custom_index_and_mask) & self.ray.flags_and_mask;
        let instance_flags = place.get(InstanceNode::table_offset_and_flags);
        let ray = self.ray.inside(place).for_hardware();
        self.cursor.set(Cursor { base, ray, node: ROOT.into(), stack, floor: stack, instance, instance_flags });
        visited.set(masks.ge(1 << INSTANCE_FIELD_BITS).select(NO_NODE, ALL_VISITED));
    }

    fn test_triangle(&self, pointer: Long, [distance, denominator, u, v]: [Real; 4], report: impl FnOnce(Candidate)) {
        let t = distance / denominator;
        when(self.ray.t_min.lt(t) & t.lt(self.extent.get()), || {
            let Cursor { instance, instance_flags, .. } = self.cursor.get();
            let is_front = Real::from(0.0).lt(denominator) ^ instance_flags.has(INSTANCE_FLIPS_FACING);
            let (kind, barycentrics) = (is_front.select(FRONT_FACE, BACK_FACE), [u, v].map(|x| x / denominator));
            let face = is_front.select(flag::CULL_FRONT, flag::CULL_BACK);
            let culled_by = instance_flags.has(INSTANCE_NO_FACE_CULLING).select(0, face) | flag::SKIP_TRIANGLES;
            self.offer(Hit { t, leaf: format::address_of(pointer), instance, kind, barycentrics }, culled_by, report);
        });
    }

    /// The parent's test of its box was the only one that it needs.
    fn test_procedural(&self, report: impl FnOnce(Candidate)) {
        let Cursor { base, node, instance, .. } = self.cursor.get();
        let hit = Hit { leaf: format::address_of(base + (node & !KIND)), instance, ..Hit::undefined() };
        self.offer(hit, flag::SKIP_PROCEDURAL.into(), report);
    }

    /// The ray's flags meet the instance's only here, so that constant ones fold.
    fn offer(&self, hit: Hit, culled_by: Word, report: impl FnOnce(Candidate)) {
        const _: () = assert!(format::OPAQUE == flag::OPAQUE && 1 << format::GEOMETRY_INDEX_SHIFT > FORCED_OPACITY);
        let (geometry, flags) = (Place::<Leaf>::at(hit.leaf).read_only().get(Leaf::geometry), self.ray.flags_and_mask);
        let own = geometry | self.cursor.get().instance_flags >> INSTANCE_OPACITY_SHIFT;
        let is_opaque = (flags.has(FORCED_OPACITY).select(flags, own) & FORCED_OPACITY).eq(flag::OPAQUE);
        let is_culled = flags.has(culled_by | is_opaque.select(flag::CULL_OPAQUE, flag::CULL_NO_OPAQUE));
        when(!is_culled, || report(Candidate { hit, is_opaque, geometry: geometry >> format::GEOMETRY_INDEX_SHIFT }));
    }
}

/// What a shader can ask about a primitive that a ray has met. Each answer is loaded only if it is used.
#[derive(Clone, Copy)]
pub struct Primitive {
    pub instance: Place<InstanceNode>,
    pub leaf: Place<Leaf>,
}

impl Primitive {
    pub fn at(instance: Long, leaf: Long) -> Self {
        Self { instance: Place::at(instance).read_only(), leaf: Place::at(leaf).read_only() }
    }

    pub fn custom_index(self) -> Word {
        self.instance.get(InstanceNode::custom_index_and_mask).field(0, INSTANCE_FIELD_BITS)
    }

    pub fn table_offset(self) -> Word {
        self.instance.get(InstanceNode::table_offset_and_flags).field(0, INSTANCE_FIELD_BITS)
    }

    pub fn geometry_index(self) -> Word {
        self.leaf.get(Leaf::geometry) >> format::GEOMETRY_INDEX_SHIFT
    }
}

impl Hit {
    pub fn instance_address(self, structure: Long) -> Long {
        structure + format::offset_of(self.instance)
    }

    pub fn primitive(self, structure: Long) -> Primitive {
        Primitive::at(self.instance_address(structure), self.leaf)
    }
}
