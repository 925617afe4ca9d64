//! One sweep that replaces what the back end does not accept, flattens small ifs, and tidies addresses.

use super::rebuild::{Pass, Rebuild, rebuild};
use super::shared::Packing;
use super::traffic::Traffic;
use super::{address, flatten, hoist, sums, user_data, waterfall};
use crate::analysis::{Divergence, Uses};
use crate::memory::{Access, AccessFlags, Space};
use crate::op::{Float, FloatOp, IntOp, LaneOp, Op};
use crate::shader::{Inst, Region, Shader, Value};

struct Expand {
    divergence: Divergence,
    traffic: Traffic,
    packing: Packing,
    addresses: address::Splitter,
    optimise: bool,
}

pub(super) fn run(shader: &Shader, optimise: bool) -> Shader {
    let uses = Uses::of(shader);
    let (divergence, traffic) = (Divergence::of(shader), Traffic::of(shader, &uses));
    let packing = if optimise { Packing::of(shader, &uses) } else { Packing::unchanged(shader) };
    let mut pass = Expand { divergence, traffic, packing, addresses: address::Splitter::default(), optimise };
    let mut expanded = rebuild(shader, &uses, optimise, &mut pass);
    expanded.info.shared_bytes = pass.packing.bytes;
    expanded.info.shared_variables.clear();
    expanded
}

impl Pass for Expand {
    fn begin(&mut self, r: &mut Rebuild) {
        user_data::assign(r);
        if self.optimise {
            hoist::repeated(r);
        }
    }

    fn flattens(&mut self, r: &Rebuild, region: Region) -> bool {
        self.optimise && flatten::is_worthwhile(r.old, r.uses, region)
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let old = r.old[value];
        let is_uniform = |operand: usize| !self.divergence.is_divergent(old.args[operand]);
        match old.op {
            Op::Int(op @ (IntOp::DivU | IntOp::DivS | IntOp::RemU | IntOp::RemS)) => {
                let inst = r.mapped(value);
                let folded = r.b.emit(inst);
                let [x, y, ..] = r.b[folded].args;
                Some(match r.b[folded].op {
                    Op::Int(narrowed @ (IntOp::DivU | IntOp::RemU)) => {
                        crate::divide::by_variable(&mut r.b, narrowed, x, y)
                    }
                    same if same == old.op => crate::divide::by_variable(&mut r.b, op, x, y),
                    _ => folded,
                })
            }
            Op::Lanes(
                LaneOp::ReadFirst | LaneOp::ReadLane | LaneOp::Shuffle | LaneOp::ShuffleXor(_) | LaneOp::QuadPermute(_),
            ) if is_uniform(0) => Some(r.map(old.args[0])),
            Op::Lanes(LaneOp::Shuffle) if is_uniform(1) => {
                let inst = r.mapped(value);
                Some(r.b.lanes(LaneOp::ReadLane, inst.operands()))
            }
            Op::Int(IntOp::Add) if self.optimise => {
                // A dot product adds for free.
                let is_spare = |dot: Value| {
                    let starts_at_zero = r.old.constant(r.old[dot].args[2]) == Some(0) && r.uses.count(dot) == 1;
                    matches!(r.old[dot].op, Op::Dot4 { saturate: false, .. }) && starts_at_zero
                };
                let side = (0..2).rfind(|&side| is_spare(old.args[side]))?;
                let mut dot = r.mapped(old.args[side]);
                dot.args[2] = r.map(old.args[1 - side]);
                Some(r.b.emit(dot))
            }
            Op::Float(FloatOp::Add, Float::F32) if self.optimise => sums::start_from_addend(r, value),
            Op::FloatCmp(_, Float::F32) if self.optimise => sums::compare_terms(r, value),
            Op::Image(mut image) => {
                let per_lane = [(0, !is_uniform(0)), (2, image.has_sampler() && !is_uniform(2))];
                let operands: smallvec::SmallVec<[usize; 2]> = per_lane.iter().filter(|p| p.1).map(|p| p.0).collect();
                let differ = image.flags.contains(AccessFlags::NON_UNIFORM);
                image.flags -= AccessFlags::NON_UNIFORM;
                let inst = Inst { op: Op::Image(image), ..r.mapped(value) };
                Some(waterfall::emit(&mut r.b, inst, &operands, differ))
            }
            op => {
                let mut access = op.access()?;
                let mut inst = r.mapped(value);
                if self.optimise {
                    if access.space == Space::Shared {
                        let Some(distance) = self.packing.distance(access) else { return Some(r.b.undef(inst.ty)) };
                        inst.args[1] = r.b.sub(inst.args[1], distance);
                    }
                    access = self.traffic.refined(access);
                    self.addresses.tidy(&mut r.b, access, &mut inst);
                }
                let operands: &[usize] = if access.space == Space::Buffer && !is_uniform(0) { &[0] } else { &[] };
                inst.op = op.with_access(Access { flags: access.flags - AccessFlags::NON_UNIFORM, ..access });
                Some(waterfall::emit(&mut r.b, inst, operands, access.flags.contains(AccessFlags::NON_UNIFORM)))
            }
        }
    }
}
