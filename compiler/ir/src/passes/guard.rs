//! Traps where a descriptor differs between lanes although the shader has promised that it does not.
//!
//! Only the compiler can check this. In machine code, a forgotten `NonUniform` and an honest `subgroupBroadcastFirst`
//! are the same instruction. This runs only with `OCHRE_DEBUG=guard`, just before `expand` takes the first lane's.

use super::rebuild::{Pass, Rebuild, rebuild};
use super::waterfall::{descriptors, first_lanes};
use crate::analysis::{Divergence, Uses};
use crate::op::{LaneOp, Op};
use crate::shader::{Inst, Shader, Type, Value};

pub const PASS: &str = "guard";

struct Guard(Divergence);

pub fn run(shader: &Shader, optimise: bool) -> Shader {
    rebuild(shader, &Uses::of(shader), optimise, &mut Guard(Divergence::of(shader)))
}

impl Pass for Guard {
    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let old = r.old[value];
        let (operands, may_differ) = descriptors(&self.0, old);
        for operand in operands.into_iter().filter(|_| !may_differ) {
            let descriptor = r.map(old.args[operand]);
            let (_, agrees) = first_lanes(&mut r.b, descriptor);
            let differs = r.b.not(agrees);
            // A trap ignores EXEC, so it needs a uniform branch.
            let lanes = r.b.lanes(LaneOp::Ballot, &[differs]);
            let words = Vec::from_iter((0..r.b[lanes].ty.words()).map(|word| r.b.extract(lanes, word)));
            let any = words.into_iter().reduce(|low, high| r.b.or(low, high))?;
            let none = r.b.equal(any, 0);
            let is_broken = r.b.not(none);
            r.b.if_then(is_broken, |b| _ = b.emit(Inst::new(Op::Trap, Type::Void, &[])));
        }
        None
    }
}
