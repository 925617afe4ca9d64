//! The kernels that build, update and copy acceleration structures, and the memory that they need.
//!
//! A build makes a binary tree in scratch memory, and then collapses it into the hardware's nodes of four children:
//!
//! | Step | Work |
//! |---|---|
//! | `leaves` | Reads the input; writes leaf nodes and their bounds |
//! | `sort` | Orders the leaves along a Morton curve |
//! | `hierarchy` | Joins them bottom up, and prices each way to collapse each subtree |
//! | `collapse` | Picks the cheapest, and writes the box nodes |
//!
//! Inactive primitives stay in the tree with empty bounds, so the host knows the size of every dispatch. No kernel waits
//! for another workgroup: where two meet, the first to arrive leaves and the second goes on.

mod collapse;
pub mod copy;
mod hierarchy;
pub mod leaves;
mod sort;

use ochre_ir::{AtomicOp, Info, Shader};
use ochre_kernel::{Bool, Field, Mask, Place, Var, Word, argument, record, when};

use self::copy::Direction;
use crate::format::{self, BoxNode, InstanceNode, LEAVES_AT, Leaf};

/// Every kernel's workgroup is one wave of this many lanes.
const LANES: u32 = 64;
/// A tree has at least one inner node, so smaller inputs are padded with empty leaves.
const FEWEST_LEAVES: u32 = 2;
/// This many leaves fit in the root, in any order.
const MOST_UNSORTED: u32 = 4;
const NODES_AT: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitives {
    Triangles,
    Boxes,
    Instances,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Begin,
    Leaves(Primitives),
    Refit(Primitives),
    Keys,
    CountDigits,
    Scatter,
    RadixTree,
    Clusters,
    ChooseBoxes,
    WriteBoxes,
    Copy(Direction),
    Measure,
}

impl Kernel {
    pub const ALL: [Self; 18] = {
        use {Direction::*, Kernel::*, Primitives::*};
        [
            Begin,
            Leaves(Triangles),
            Leaves(Boxes),
            Leaves(Instances),
            Refit(Triangles),
            Refit(Boxes),
            Refit(Instances),
            Keys,
            CountDigits,
            Scatter,
            RadixTree,
            Clusters,
            ChooseBoxes,
            WriteBoxes,
            Copy(Clone),
            Copy(Serialise),
            Copy(Deserialise),
            Measure,
        ]
    };

    pub fn index(self) -> usize {
        Self::ALL.iter().position(|&kernel| kernel == self).expect("every kernel is listed")
    }

    pub fn build(self) -> Shader {
        let name = format!("bvh_{self:?}").to_lowercase().replace('(', "_").replace(')', "");
        ochre_kernel::shader(Info::compute(&name, [LANES, 1, 1], LANES), || match self {
            Self::Begin => leaves::begin(),
            Self::Leaves(primitives) => leaves::write(primitives),
            Self::Refit(primitives) => leaves::refit(primitives),
            Self::Keys => sort::keys(),
            Self::CountDigits => sort::count_digits(),
            Self::Scatter => sort::scatter(),
            Self::RadixTree => hierarchy::radix_tree(),
            Self::Clusters => hierarchy::clusters(),
            Self::ChooseBoxes => collapse::choose_boxes(),
            Self::WriteBoxes => collapse::write_boxes(),
            Self::Copy(direction) => copy::copy(direction),
            Self::Measure => copy::measure(),
        })
    }
}

record! {
    /// The arguments of the kernels that work on a whole structure.
    pub struct Work {
        structure: u64,
        scratch: u64,
        primitives: u32,
        /// With the padding.
        leaves: u32,
        leaf_kind: u32,
        /// In the structure: where the boxes other than the root start.
        boxes_at: u32,
        /// In scratch memory: an [`Item`] for each leaf, and room for as many.
        items_at: u32,
        spare_at: u32,
        /// A word between each two items, where the subtrees on either side meet.
        meetings_at: u32,
        digit_counts_at: u32,
        /// How many items one wave sorts.
        tile: u32,
        /// The digit that this pass sorts by.
        shift: u32,
    }

    /// The start of scratch memory.
    struct Totals {
        /// The corners of a box around the leaves' centres, as words that sort like the numbers.
        centres: [[u32; 3]; 2],
        inner_nodes: u32,
        boxes: u32,
    }

    /// A node of the binary tree. The leaves come first.
    struct Node {
        bounds: [[f32; 3]; 2],
        children: [u32; 2],
        costs: [f32; 3],
        link: u32,
    }

    struct Item {
        key: u32,
        node: u32,
    }
}

/// The sizes of a build, which never shrink as its count of primitives grows.
#[derive(Clone, Copy)]
pub struct Plan {
    pub structure_bytes: u64,
    pub scratch_bytes: u64,
    work: Work,
}

/// One dispatch. It needs the results of the one before.
#[derive(Clone, Copy)]
pub struct Step {
    pub kernel: Kernel,
    pub arguments: Work,
    pub invocations: u32,
}

impl Plan {
    /// Offsets are words, so only a plan whose structure is below 4 GiB can be carried out.
    pub fn new(kind: Primitives, primitives: u64) -> Self {
        let leaves = primitives.max(FEWEST_LEAVES.into());
        let (leaf_kind, leaf_bytes) = match kind {
            Primitives::Triangles => (format::TRIANGLE, size_of::<Leaf>()),
            Primitives::Boxes => (format::PROCEDURAL, size_of::<Leaf>()),
            Primitives::Instances => (format::INSTANCE, size_of::<InstanceNode>()),
        };
        let box_bytes = size_of::<BoxNode>() as u64;
        let boxes_at = (u64::from(LEAVES_AT) + leaves * leaf_bytes as u64).next_multiple_of(box_bytes);

        // Each wave of the sort reads every wave's counts, which this many waves do in linear time.
        let most_tiles = leaves.isqrt() / 4 + 1;
        let mut end = u64::from(NODES_AT) + 2 * leaves * size_of::<Node>() as u64;
        let mut take = |bytes: u64| {
            end += bytes;
            (end - bytes) as u32
        };
        let work = Work {
            structure: 0,
            scratch: 0,
            primitives: primitives as u32,
            leaves: leaves as u32,
            leaf_kind,
            boxes_at: boxes_at as u32,
            items_at: take(leaves * size_of::<Item>() as u64),
            spare_at: take(leaves * size_of::<Item>() as u64),
            digit_counts_at: take(most_tiles * 4 * u64::from(sort::DIGITS)),
            meetings_at: take(leaves * 4),
            tile: leaves.div_ceil(most_tiles).next_multiple_of(LANES.into()) as u32,
            shift: 0,
        };
        Self { structure_bytes: boxes_at + (leaves - 2) * box_bytes, scratch_bytes: end, work }
    }

    pub fn at(self, structure: u64, scratch: u64) -> Self {
        Self { work: Work { structure, scratch, ..self.work }, ..self }
    }

    /// What comes before the leaves.
    pub fn first_step(&self) -> Step {
        Step { kernel: Kernel::Begin, arguments: self.work, invocations: 1 }
    }

    /// What comes after them. `None` is a step that this build has no need of.
    pub fn later_steps(&self, traces_fast: bool) -> [Option<Step>; 4 + 2 * sort::PASSES] {
        let Work { leaves, items_at, spare_at, tile, .. } = self.work;
        let step = |kernel, invocations| Some(Step { kernel, arguments: self.work, invocations });
        let mut steps = [None; 4 + 2 * sort::PASSES];
        let [keys, sorting @ .., hierarchy, choice, boxes] = &mut steps;
        *keys = step(Kernel::Keys, leaves);
        for (pass, pair) in sorting.chunks_mut(2).enumerate().filter(|_| leaves > MOST_UNSORTED) {
            let (items_at, spare_at) = if pass % 2 == 0 { (items_at, spare_at) } else { (spare_at, items_at) };
            let arguments = Work { items_at, spare_at, shift: pass as u32 * sort::DIGIT_BITS, ..self.work };
            let invocations = leaves.div_ceil(tile) * LANES;
            pair.copy_from_slice(
                &[Kernel::CountDigits, Kernel::Scatter].map(|kernel| Some(Step { kernel, arguments, invocations })),
            );
        }
        *hierarchy = step(if traces_fast { Kernel::Clusters } else { Kernel::RadixTree }, leaves);
        *choice = step(Kernel::ChooseBoxes, leaves - 1);
        *boxes = step(Kernel::WriteBoxes, 4 * (leaves - 1));
        steps
    }
}

fn totals() -> Place<Totals> {
    Place::at(argument(Work::scratch))
}

fn node(index: impl Into<Word>) -> Place<Node> {
    totals().offset::<Node>(NODES_AT).nth(index)
}

/// An array in scratch memory.
fn array<T>(start: Field<Work, u32>) -> Place<T> {
    Place::at(argument(Work::scratch) + argument(start))
}

/// A number of its own for each lane that `wants` one, with one atomic for the wave. All lanes must come here.
fn take_numbers(counter: Place<u32>, wants: Bool) -> Word {
    let (takers, first) = (Mask::of(wants), Var::<Word>::new(0));
    when(ochre_kernel::lane().eq(0), || first.set(counter.atomic(AtomicOp::Add, takers.count())));
    first.get().first() + takers.count_below()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_never_shrink_and_grow_linearly() {
        let counts = (0..5000).chain((13..30).map(|power| 1 << power));
        let plans: Vec<_> = counts.map(|count| (count, Plan::new(Primitives::Triangles, count))).collect();
        for [(_, smaller), (count, plan)] in plans.array_windows() {
            assert!(smaller.structure_bytes <= plan.structure_bytes && smaller.scratch_bytes <= plan.scratch_bytes);
            assert!(plan.structure_bytes <= 192 * count + 256 && plan.scratch_bytes <= 128 * count + 4096, "{count}");
        }
    }
}
