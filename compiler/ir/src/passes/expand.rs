//! One sweep that replaces what the back end does not accept, flattens small ifs, and tidies addresses.

use hashbrown::HashMap;

use super::rebuild::{Pass, Rebuild, rebuild};
use super::shared::Packing;
use super::traffic::Traffic;
use super::{address, atomics, flatten, forward, hoist, sums, user_data, waterfall};
use crate::analysis::{Divergence, Uses};
use crate::builder::Builder;
use crate::memory::Space;
use crate::op::{Float, FloatOp, IntOp, LaneOp, Op};
use crate::shader::{Inst, Region, Shader, Value};

struct Expand {
    divergence: Divergence,
    traffic: Traffic,
    packing: Packing,
    addresses: address::Splitter,
    memory: forward::Memory,
    combined_atomics: Vec<Value>,
    /// The results of the accesses that ran in an earlier one's loop.
    served: HashMap<Value, Value>,
    optimise: bool,
}

pub(super) fn run(shader: &Shader, optimise: bool) -> Shader {
    let uses = Uses::of(shader);
    let (divergence, traffic) = (Divergence::of(shader), Traffic::of(shader, &uses));
    let packing = if optimise { Packing::of(shader, &uses) } else { Packing::unchanged(shader) };
    let combined_atomics =
        if optimise && traffic.has_atomics { atomics::find(shader, &uses, &divergence) } else { Vec::new() };
    let (addresses, memory, served) = Default::default();
    let mut pass = Expand { divergence, traffic, packing, addresses, memory, combined_atomics, served, optimise };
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
            op if matches!(op, Op::Image(_)) || op.access().is_some() => Some(self.access(r, value)),
            op => {
                if op.has_effect() {
                    self.memory.forget();
                }
                None
            }
        }
    }
}

impl Expand {
    /// Gives an access with new operands its final flags and address. `None` if it is not needed.
    fn tidied(&mut self, b: &mut Builder, mut inst: Inst) -> Option<Inst> {
        if let Some(access) = inst.op.access().filter(|_| self.optimise) {
            if access.space == Space::Shared {
                inst.args[1] = b.sub(inst.args[1], self.packing.distance(access)?);
            }
            inst.op = inst.op.with_access(self.traffic.refined(access));
            self.addresses.tidy(b, access, &mut inst);
        }
        inst.op.set_non_uniform(false);
        Some(inst)
    }

    fn access(&mut self, r: &mut Rebuild, value: Value) -> Value {
        if let Some(result) = self.served.remove(&value) {
            return result;
        }
        let (old, inst) = (r.old[value], r.mapped(value));
        let Some(inst) = self.tidied(&mut r.b, inst) else { return r.b.undef(old.ty) };
        if matches!(inst.op, Op::Atomic(..)) && self.combined_atomics.binary_search(&value).is_ok() {
            self.memory.forget();
            return atomics::emit(&mut r.b, inst, !self.divergence.is_divergent(old.args[2]));
        }
        let (operands, differ) = waterfall::descriptors(&self.divergence, old);
        if !differ {
            let inst = waterfall::trust(&mut r.b, inst, &operands);
            return if self.optimise { self.memory.emit(r, value, inst) } else { r.b.emit(inst) };
        }
        let is_alike = |other: Value| {
            operands.iter().all(|&operand| r.old[other].args[operand] == old.args[operand])
                && waterfall::descriptors(&self.divergence, r.old[other]) == (operands.clone(), true)
        };
        let followers = if self.optimise { waterfall::followers(r, value, is_alike) } else { Vec::new() };
        let mut insts = vec![inst];
        for &follower in &followers {
            let inst = waterfall::moved_up(r, follower, value);
            insts.extend(self.tidied(&mut r.b, inst));
        }
        if insts.iter().any(|inst| inst.op.has_effect()) {
            self.memory.forget();
        }
        let results = waterfall::serve(&mut r.b, &insts, &operands);
        self.served.extend(followers.into_iter().zip(results[1..].iter().copied()));
        results[0]
    }
}
