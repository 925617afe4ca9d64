//! Work-group and sub-group functions. Each wave does its part as a subgroup, and the waves meet in shared memory.

use ochre_ir::{FloatOp, Hint, Input, IntOp, Modes, Scope, Value};
use spirv::{GroupOperation, Op};

use super::pointers::{Address, Region, SHARED_HIGH_WORD, origin};
use super::types::in_memory;
use crate::error::{Result, bail, ensure};
use crate::math::precise::STRICT;
use crate::reader::{Id, Inst, enumerant};
use crate::translate::Translator;
use crate::translate::values::{Operand, Target};
use crate::types::Scalar;

/// The room for one wave's number.
const CELL_BYTES: u32 = 8;

/// The same for a subgroup.
fn in_subgroup(op: Op) -> Op {
    match op {
        Op::GroupAll => Op::GroupNonUniformAll,
        Op::GroupAny => Op::GroupNonUniformAny,
        Op::GroupBroadcast => Op::GroupNonUniformBroadcast,
        Op::GroupIAdd => Op::GroupNonUniformIAdd,
        Op::GroupFAdd => Op::GroupNonUniformFAdd,
        Op::GroupFMin => Op::GroupNonUniformFMin,
        Op::GroupUMin => Op::GroupNonUniformUMin,
        Op::GroupSMin => Op::GroupNonUniformSMin,
        Op::GroupFMax => Op::GroupNonUniformFMax,
        Op::GroupUMax => Op::GroupNonUniformUMax,
        _ => Op::GroupNonUniformSMax,
    }
}

impl Translator<'_> {
    pub(super) fn group_instruction(&mut self, inst: Inst) -> Result<()> {
        if inst.op == Op::GroupWaitEvents {
            self.b.synchronise(Modes::SHARED | Modes::BUFFER);
            return Ok(());
        }
        let (target, operands) = self.target(inst)?;
        let (scope, operands) = (self.scope(operands.first::<1>()?[0])?, operands.skip(1));
        match (inst.op, scope) {
            (Op::GroupAsyncCopy, Scope::Workgroup) => self.copy_together(target, operands),
            (Op::GroupBroadcast, Scope::Workgroup) => self.broadcast(target, operands),
            (_, Scope::Workgroup) => self.across_waves(target, inst),
            (op, Scope::Subgroup) if op != Op::GroupAsyncCopy => self.subgroup(Inst { op: in_subgroup(op), ..inst }),
            _ => bail!(Unsupported, "this instruction with {scope:?} scope"),
        }
    }

    fn cell(&mut self, wave: Value) -> Result<Address> {
        let start = match self.kernel.exchange {
            Some(start) => start,
            None => self.reserve_shared(CELL_BYTES * self.b.info.waves(), CELL_BYTES)?,
        };
        self.kernel.exchange = Some(start);
        let first = self.b.pair(start, SHARED_HIGH_WORD);
        let first = self.fixed_address(first, origin::SHARED, CELL_BYTES);
        Ok(self.displaced(first, wave, CELL_BYTES))
    }

    /// Writes a scalar to a cell where `condition` holds, and reads the first `count` cells once all are written.
    fn exchange(&mut self, value: Operand, cell: Value, condition: Value, count: u32) -> Result<Vec<Value>> {
        let own = self.cell(cell)?;
        self.b.begin_if(condition, Hint::None);
        self.write_value(own, value)?;
        self.b.end();
        self.b.synchronise(Modes::SHARED);
        let mut values = Vec::new();
        for index in 0..count {
            let index = self.b.word(index);
            let read = self.cell(index).and_then(|cell| self.read_value(cell, value.ty))?;
            values.push(self.slots[read.start as usize]);
        }
        self.b.synchronise(Modes::SHARED);
        Ok(values)
    }

    fn scalar_result(&self, target: Target) -> Result<Scalar> {
        let shape = self.shape(target.ty)?;
        if shape.count > 1 {
            bail!(Unsupported, "a work-group function of {shape}");
        }
        Ok(shape.scalar)
    }

    fn broadcast(&mut self, target: Target, operands: Inst) -> Result<()> {
        let ([value, local_id], _) = (operands.first()?, self.scalar_result(target)?);
        let (value, (position, shape)) = (self.operand_of(value, target.ty)?, self.any_components(local_id)?);
        let (bits, mut is_source) = (shape.int_bits()?, self.b.bool(true));
        for (axis, &wanted) in (0..3).zip(&*position) {
            let own = self.b.input(Input::LocalId(axis));
            is_source = self.int_formula(wanted, |x| x.resize(bits, 32, false).equals(x.with(own)) & x.with(is_source));
        }
        let first = self.b.word(0);
        let result = self.exchange(value, first, is_source, 1)?;
        self.define_slots(target, &result)
    }

    /// A vote, reduction or scan.
    fn across_waves(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (scalar, mut operands) = (self.scalar_result(target)?, inst.operands.to_vec());
        operands[2] = self.spare_word(0, spirv::Scope::Subgroup as u32)?;
        let in_wave = |this: &mut Self, operands: &[Id]| {
            this.subgroup(Inst { op: in_subgroup(inst.op), operands, ..inst })?;
            this.operand(target.id)
        };
        let own = in_wave(self, &operands)?;
        let is_vote = matches!(inst.op, Op::GroupAll | Op::GroupAny);
        let is_scan = !is_vote && enumerant!(GroupOperation, operands[3])? != GroupOperation::Reduce;
        if self.b.info.waves() == 1 {
            return Ok(());
        }
        if is_scan {
            operands[3] = GroupOperation::Reduce as u32;
        }
        let total = if is_scan { in_wave(self, &operands)? } else { own };
        let (wave, elected) = (self.b.input(Input::WaveId), self.b.lanes(ochre_ir::LaneOp::Elect, &[]));
        let totals = self.exchange(total, wave, elected, self.b.info.waves())?;
        let (mut result, skipped) = if is_scan { (self.slots[own.start as usize], 0) } else { (totals[0], 1) };
        for (index, &total) in (0..).zip(&totals).skip(skipped) {
            let combined = self.combine_two(inst.op, scalar, [result, total]);
            let counts = if is_scan { self.b.lt_u(index, wave) } else { self.b.bool(true) };
            result = self.b.select(counts, combined, result);
        }
        self.define_slots(target, &[result])
    }

    fn combine_two(&mut self, op: Op, scalar: Scalar, [a, b]: [Value; 2]) -> Value {
        let (int, float) = match op {
            Op::GroupAll => (IntOp::And, None),
            Op::GroupAny => (IntOp::Or, None),
            Op::GroupIAdd | Op::GroupFAdd => (IntOp::Add, Some(FloatOp::Add)),
            Op::GroupUMin => (IntOp::MinU, None),
            Op::GroupUMax => (IntOp::MaxU, None),
            Op::GroupSMin | Op::GroupFMin => (IntOp::MinS, Some(FloatOp::Min)),
            _ => (IntOp::MaxS, Some(FloatOp::Max)),
        };
        self.b.float_flags = STRICT;
        match (scalar, float) {
            (Scalar::Float(format), Some(op)) => self.b.float(op, format, &[a, b]),
            (Scalar::Int(bits), _) => self.int_formula(a, |a| {
                let [a, b] = [a, a.with(b)].map(|x| x.extend(bits, matches!(int, IntOp::MinS | IntOp::MaxS)));
                a.apply(int, b)
            }),
            _ => self.b.int(int, &[a, b]),
        }
    }

    /// The invocations share the elements out, and the copy is done when they next wait for an event.
    fn copy_together(&mut self, target: Target, operands: Inst) -> Result<()> {
        let [destination, source, count, stride, event] = operands.first()?;
        let ((to, element), (from, _)) = (self.address(destination)?, self.address(source)?);
        let (count, stride, shape) =
            (self.size_operand(count)?, self.size_operand(stride)?, self.expect_vector(element)?);
        ensure!(in_memory(shape.scalar) == shape.scalar, "a copy of {shape}");
        let bytes = self.c_type(element).bytes;
        let first = self.b.local_index();
        let first = self.b.pair(first, 0);
        self.count([first, count], self.b.info.invocations(), |this, index| {
            let spread = this.b.mul(index, stride);
            let piece = |side: Address| (side, if side.region == Some(Region::Shared) { index } else { spread });
            this.move_piece(piece(to), Some(piece(from)), bytes)
        })?;
        self.copy_object(target, event)
    }
}
