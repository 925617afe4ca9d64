//! Finds the earlier instruction that equals a new one.
//!
//! Equal instructions have the same newest operand, and few instructions share one. So the first few are listed under
//! it, in memory that has just been used. Only the rest, and those without operands, are hashed.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::op::Op;
use crate::shader::{Inst, Value};

/// Value 0 is never numbered.
const NONE: Value = Value(0);

pub struct Numbering {
    /// By value.
    first_users: Vec<[Value; 4]>,
    others: HashTable<Value>,
    hasher: DefaultHashBuilder,
}

impl Numbering {
    /// `capacity` is a guess at the number of instructions.
    pub fn new(capacity: usize) -> Self {
        let (first_users, others) = (vec![[NONE; _]; capacity], HashTable::with_capacity(capacity / 4));
        Self { first_users, others, hasher: DefaultHashBuilder::default() }
    }

    /// The entry for instructions like `inst`. If there was none, it names the value that comes after `insts`.
    #[inline]
    pub fn entry(&mut self, insts: &[Inst], inst: &Inst) -> &mut Value {
        let is_equal = |value: &Value| {
            let other = &insts[value.index()];
            other.args == inst.args && other.op == inst.op && other.ty == inst.ty && other.flags == inst.flags
        };
        let (newest, next) = (inst.args.into_iter().fold(NONE, Value::max), Value(insts.len() as u32));
        if newest != NONE {
            if self.first_users.len() <= newest.index() {
                self.first_users.resize(insts.len() + insts.len() / 4, [NONE; _]);
            }
            if let Some(user) =
                self.first_users[newest.index()].iter_mut().find(|user| **user == NONE || is_equal(user))
            {
                if *user == NONE {
                    *user = next;
                }
                return user;
            }
        }
        let rehash = |value: &Value| hash(&self.hasher, &insts[value.index()]);
        self.others.entry(hash(&self.hasher, inst), is_equal, rehash).or_insert(next).into_mut()
    }
}

#[inline]
fn hash(hasher: &DefaultHashBuilder, inst: &Inst) -> u64 {
    let operands = inst.args.iter().fold(0u128, |all, value| all << 32 | u128::from(value.0));
    let mut state = hasher.build_hasher();
    match inst.op {
        // The commonest ones go in one step.
        Op::Const(bits) => state.write_u64(bits.into()),
        Op::Int(op) => state.write_u128(operands ^ op as u128),
        Op::Float(op, _) => state.write_u128(operands ^ (op as u128) << 8),
        Op::Extract(index) => state.write_u128(operands ^ u128::from(index) << 16),
        op => (op, operands).hash(&mut state),
    }
    state.finish()
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Info, Input};

    #[test]
    fn an_instruction_is_found_again_however_many_share_its_newest_operand() {
        let mut b = Builder::new(Info::compute("main", [64, 1, 1], 64), 0);
        let factors = Vec::from_iter((0..20).map(|index| b.word(1001 + 2 * index)));
        let newest = b.input(Input::LocalId(0));
        let mut products = || Vec::from_iter(factors.iter().map(|&factor| b.mul(newest, factor)));
        let (first, again) = (products(), products());
        assert!(first == again && first.is_sorted_by(|a, b| a < b));
    }
}
