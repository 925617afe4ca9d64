//! BVH instructions, calls and returns.

use ochre_hw::Layout;
use ochre_hw::descriptor::BvhDescriptor;
use ochre_hw::isa::Opcode::*;
use ochre_ir::{self as ir, RayOp, Value};
use smallvec::{SmallVec, smallvec};

use super::Selector;
use crate::mir::{CALL_TEMPORARIES, File, Flags, Op, Operand, Reg};

/// The stack instruction's field for the size of its ring.
const RING_SIZE_SHIFT: u32 = 12;
/// By how many units in the last place the hardware lengthens a ray's way through a box, to cover its own rounding.
const BOX_GROWTH: u32 = 6;

impl Selector<'_> {
    pub(super) fn ray(&mut self, op: RayOp, inst: &ir::Inst) -> Operand {
        let [a, b, c, d] = inst.args;
        match op {
            RayOp::Descriptor => {
                let everything = BvhDescriptor {
                    sort_boxes: true,
                    box_growth: BOX_GROWTH,
                    last_node: (1 << 42) - 1,
                    return_barycentrics: true,
                    kind: BvhDescriptor::KIND,
                    ..Default::default()
                };
                self.build(File::Scalar, &everything.pack().map(Operand::constant))
            }
            RayOp::Intersect => {
                let (descriptor, node, extent) = (self.scalar_register(a), self.vector(b), self.vector(c));
                let (ray, def) = (self.vector(d), self.program.new_temps(File::Vector, 4));
                let srcs = [descriptor, Operand::NONE, node, extent, ray.part(0, 3), ray.part(3, 3), ray.part(6, 3)];
                let inst = self.push(ImageBvh64IntersectRay, &[def], &srcs);
                (inst.imm, inst.flags) = (0xf, inst.flags | Flags::READ_ONLY);
                def
            }
            RayOp::Stack(entries) => {
                let srcs = [self.vector(b), self.vector(c), self.vector(a)];
                // Neighbours as temporaries but no tuple, so they need not be neighbours as registers.
                let [next, stack] = [(); 2].map(|()| self.program.new_temps(File::Vector, 1));
                let inst = self.push(DsBvhStackRtnB32, &[stack, next], &srcs);
                inst.imm = (i32::from(entries / 8).ilog2() << RING_SIZE_SHIFT) as i32;
                inst.flags |= Flags::TIED | Flags::EFFECT;
                Operand::temps_of(File::Vector, next.temp(), 2)
            }
            RayOp::Frame => self.salu(SMovB32, &[Operand::fixed(Reg::STACK, 1)]),
            RayOp::Call(words) => {
                let mut srcs: SmallVec<[Operand; 40]> = smallvec![self.scalar(a)];
                for part in self.parts(b) {
                    srcs.push(self.first_lane(part));
                }
                let scalars = srcs.len() - 1;
                self.add_vector_arguments(&mut srcs, &inst.operands()[2..], words);
                let def = self.program.new_temps(File::Vector, words.into());
                self.program.push(Op::Call, &[def][..words.min(1).into()], &srcs).imm = scalars as i32;
                self.scc = None;
                if words == 0 { Operand::NONE } else { def }
            }
            RayOp::Return => {
                let mut srcs = smallvec![self.scalar(a)];
                self.add_vector_arguments(&mut srcs, &inst.operands()[1..], 0);
                self.program.push(Op::Return, &[], &srcs);
                Operand::NONE
            }
        }
    }

    /// Also keeps the reserved registers clear of those that pass values.
    fn add_vector_arguments(&mut self, srcs: &mut SmallVec<[Operand; 40]>, tuples: &[Value], results: u8) {
        let before = srcs.len();
        srcs.extend(tuples.iter().flat_map(|&tuple| self.parts(tuple)));
        let passing = (srcs.len() - before).max(results.into()) + CALL_TEMPORARIES;
        self.program.launch_vgprs = self.program.launch_vgprs.max(passing as u16);
    }

    /// The scalar part of a scratch address on the stack: a frame, and any uniform offset into it.
    pub(super) fn stack_address(&mut self, base: Value, offset: Option<Value>) -> Operand {
        let is_own = self.shader.constant(base) == Some(0);
        let frame = if is_own { Operand::fixed(Reg::STACK, 1) } else { self.scalar_register(base) };
        let Some(offset) = offset else { return frame };
        let offset = self.scalar(offset);
        self.salu(SAddU32, &[frame, offset])
    }
}
