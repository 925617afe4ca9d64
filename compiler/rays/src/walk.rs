//! The loop that finds what a ray hits: depth first, nearest child first, through both levels of a structure.
//!
//! Where the [`Stack`] has lost an entry, the walk climbs the links to parents until it finds a later sibling. So a
//! tree may have any depth, and no primitive is met twice.

use ochre_hw::Layout;
use ochre_hw::descriptor::BvhDescriptor;
use ochre_ir::RayOp;
use ochre_kernel::{Bool, Data, Exit, Long, Place, Real, Tuple, Var, Word, data, emit, repeat, when, when_else};

use crate::format::{self, BOX, INSTANCE, INSTANCE_FIELD_BITS, InstanceNode, KIND, Leaf, NO_NODE, ROOT, TRIANGLE};
use crate::geometry::{Vector, transform_direction, transform_point};
use crate::stack::{EMPTY, Stack};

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

/// By how many units in the last place the hardware lengthens a ray's way through a box, to cover its own rounding.
const BOX_GROWTH: u32 = 6;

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
        instance: Word,
        /// The ray's flags as they apply in the instance, and whether it flips facing.
        rules: Word,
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
        Self { base, ray, stack: stack.empty(), floor: 0.into(), ..Self::undefined() }
    }

    /// The node to start from. A null structure has none.
    pub fn root_of(structure: Long) -> Word {
        structure.ne(0u64).select(ROOT, NO_NODE)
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
    /// Visits `first`, unless that is [`NO_NODE`], and then what is on the stack. Returns only through an exit.
    pub fn run(&self, first: Word, triangle: impl FnOnce(Candidate), procedural: Option<&dyn Fn(Candidate)>) {
        let only = |node: Word| [node, NO_NODE.into(), NO_NODE.into(), NO_NODE.into()].cast::<Tuple<4>>();
        let children = Var::<Tuple<4>>::new(only(first));
        repeat(|_| {
            let node = self.advance(children.get());
            let pointer = self.cursor.get().base + node;
            let result = self.intersect(pointer);
            children.set(result);
            when((node & KIND).ne(BOX), || {
                let next = Var::<Word>::new(NO_NODE);
                let other = || {
                    let primitive = || procedural.into_iter().for_each(|report| self.test_procedural(pointer, report));
                    when_else((node & KIND).eq(INSTANCE), || self.enter_instance(node, next), primitive);
                };
                when_else((node & KIND).eq(TRIANGLE), || self.test_triangle(pointer, result.cast(), triangle), other);
                children.set(only(next.get()));
            });
        });
    }

    fn intersect(&self, pointer: Long) -> Tuple<4> {
        let everything = BvhDescriptor {
            sort_boxes: true,
            box_growth: BOX_GROWTH,
            last_node: (1 << 42) - 1,
            return_barycentrics: true,
            kind: BvhDescriptor::KIND,
            ..Default::default()
        };
        let descriptor: Tuple<4> = everything.pack().map(Word::from).cast();
        let operands = [descriptor.0, pointer.0, self.extent.get().0, self.cursor.get().ray.0];
        Tuple(emit(|b| b.ray(RayOp::Intersect, &operands)))
    }

    /// Moves to the next node.
    fn advance(&self, children: Tuple<4>) -> Word {
        let (node, stack) = self.stack.step(self.cursor.get().stack, children);
        self.cursor.update(|cursor| Cursor { stack, ..cursor });
        let (next, leaves_instance) = (Var::<Word>::new(node), stack.lt(self.cursor.get().floor));
        when(leaves_instance | node.ge(EMPTY), || {
            self.finished.take_if(node.eq(EMPTY) & !self.has_lost_stack);
            when(leaves_instance, || self.leave_instance());
            when(node.ge(EMPTY), || self.climb(next));
        });
        self.cursor.update(|cursor| Cursor { node: next.get(), ..cursor });
        next.get()
    }

    /// Finds what follows the last visited node. If a node is now beyond the ray's extent, so are its later siblings.
    fn climb(&self, next: Var<Word>) {
        repeat(|found| {
            let Cursor { base, node, .. } = self.cursor.get();
            let link = format::parent_link(format::address_of(base), node).read_only().load();
            let at_root = || {
                self.finished.take_if(base.eq(format::base_pointer(self.structure)));
                self.leave_instance();
            };
            when_else(link.eq(NO_NODE), at_root, || {
                let parent = link & !KIND | BOX;
                let siblings: [Word; 4] = self.intersect(base + parent).cast();
                next.set(
                    (0..3).fold(NO_NODE.into(), |next: Word, i| siblings[i].eq(node).select(siblings[i + 1], next)),
                );
                found.take_if(next.get().ne(NO_NODE));
                self.cursor.update(|cursor| Cursor { node: parent, ..cursor });
            });
        });
    }

    fn enter_instance(&self, node: Word, next: Var<Word>) {
        let instance = format::node::<InstanceNode>(self.structure, node).read_only();
        let (structure, flags) = (instance.get(InstanceNode::structure), self.ray.flags_and_mask);
        let (mask, own) =
            (instance.get(InstanceNode::custom_index_and_mask), instance.get(InstanceNode::table_offset_and_flags));
        let ray = self.ray.inside(instance);
        when((mask & flags).ge(1 << INSTANCE_FIELD_BITS), || {
            let opacity = flags.has(FORCED_OPACITY).select(0, own.field(INSTANCE_OPACITY_SHIFT, 2));
            let ignored = own.has(INSTANCE_NO_FACE_CULLING).select(flag::CULL_BACK | flag::CULL_FRONT, 0);
            let rules = self.ray.flags() & !ignored | opacity | own & INSTANCE_FLIPS_FACING;
            let (base, ray) = (format::base_pointer(structure), ray.for_hardware());
            self.cursor.update(|cursor| Cursor { base, ray, floor: cursor.stack, instance: node, rules, ..cursor });
            next.set(ROOT);
        });
    }

    fn leave_instance(&self) {
        let (base, ray) = (format::base_pointer(self.structure), self.ray.for_hardware());
        self.cursor.update(|cursor| Cursor { base, ray, floor: 0.into(), node: cursor.instance, ..cursor });
    }

    fn test_triangle(&self, pointer: Long, [distance, denominator, u, v]: [Real; 4], report: impl FnOnce(Candidate)) {
        let t = distance / denominator;
        when(self.ray.t_min.lt(t) & t.lt(self.extent.get()), || {
            let Cursor { instance, rules, .. } = self.cursor.get();
            let is_front = Real::from(0.0).lt(denominator) ^ rules.has(INSTANCE_FLIPS_FACING);
            let (kind, barycentrics) = (is_front.select(FRONT_FACE, BACK_FACE), [u, v].map(|x| x / denominator));
            let culled_by = is_front.select(flag::CULL_FRONT, flag::CULL_BACK) | flag::SKIP_TRIANGLES;
            self.offer(Hit { t, leaf: format::address_of(pointer), instance, kind, barycentrics }, culled_by, report);
        });
    }

    /// The parent's test of its box was the only one that it needs.
    fn test_procedural(&self, pointer: Long, report: impl FnOnce(Candidate)) {
        let leaf = format::address_of(pointer & !u64::from(KIND));
        let hit = Hit { leaf, instance: self.cursor.get().instance, ..Hit::undefined() };
        self.offer(hit, flag::SKIP_PROCEDURAL.into(), report);
    }

    fn offer(&self, hit: Hit, culled_by: Word, report: impl FnOnce(Candidate)) {
        const _: () = assert!(format::OPAQUE == flag::OPAQUE && 1 << format::GEOMETRY_INDEX_SHIFT > FORCED_OPACITY);
        let (geometry, rules) = (Place::<Leaf>::at(hit.leaf).read_only().get(Leaf::geometry), self.cursor.get().rules);
        let is_opaque = ((geometry | rules) & FORCED_OPACITY).eq(flag::OPAQUE);
        let is_culled = rules.has(culled_by | is_opaque.select(flag::CULL_OPAQUE, flag::CULL_NO_OPAQUE));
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
