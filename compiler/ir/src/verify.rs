//! Checks a shader's types, and that each value is used only where it is in scope.

use crate::analysis::{Uses, uses_out_of_scope};
use crate::image::Dim;
use crate::info::Info;
use crate::memory::{Access, AtomicOp, Space};
use crate::op::{Float, FloatOp, IntOp, LaneOp, Op};
use crate::shader::{Flags, Shader, Type, Value};

#[derive(Debug, thiserror::Error)]
#[error("instruction {position} (`{op}`): {problem}")]
pub struct VerifyError {
    position: u32,
    op: Op,
    problem: String,
}

/// The type of `op`'s result, if it accepts such operands. Only an `Extract` needs to be told its `declared` type.
pub(crate) fn result_type(info: &Info, op: Op, operands: &[Type], declared: Type) -> Option<Type> {
    const WORD: Type = Type::WORD;
    const PAIR: Type = Type::PAIR;
    let takes = |expected: &[Type], result: Type| (operands == expected).then_some(result);
    let first = operands.first().copied().unwrap_or(Type::Void);
    let all = |count: usize, allowed: &[Type]| {
        (allowed.contains(&first) && operands.len() == count && operands.iter().all(|&ty| ty == first)).then_some(first)
    };
    let base = |access: Access| match access.space {
        Space::Buffer => Type::Words(4),
        Space::Global => PAIR,
        _ => WORD,
    };
    match op {
        Op::Tuple => {
            let words = operands.iter().map(|ty| ty.words()).fold(0, u8::saturating_add);
            let only_words = operands.iter().all(|ty| matches!(ty, Type::Words(_)));
            (only_words && (2..=4).contains(&operands.len()) && words <= 16).then_some(Type::Words(words))
        }
        Op::Extract(start) => match (operands, declared) {
            (&[Type::Words(whole)], Type::Words(part)) => (start.saturating_add(part) <= whole).then_some(declared),
            _ => None,
        },
        Op::Low | Op::High => takes(&[WORD], Type::Half),
        Op::Pack => takes(&[Type::Half; 2], WORD),
        Op::Widen => takes(&[Type::Half], WORD),
        Op::Select => operands.get(1).and_then(|&ty| takes(&[Type::Bool, ty, ty], ty)),
        Op::Int(IntOp::Add | IntOp::Sub) => all(2, &[WORD, PAIR]),
        Op::Int(op @ (IntOp::And | IntOp::Or | IntOp::Xor | IntOp::Not)) => {
            all(op.operand_count(), &[WORD, Type::Bool])
        }
        Op::Int(IntOp::Shl | IntOp::ShrU | IntOp::ShrS) => takes(&[WORD, WORD], WORD).or(takes(&[PAIR, WORD], PAIR)),
        Op::Int(IntOp::MulWideU | IntOp::MulWideS) => takes(&[WORD, WORD], PAIR),
        Op::Int(op) => all(op.operand_count(), &[WORD]),
        Op::IntCmp(_) => all(2, &[WORD, PAIR]).map(|_| Type::Bool),
        Op::Dot2 | Op::Dot4 { .. } => all(3, &[WORD]),
        Op::Float(op, format) => {
            let exponent = if format == Float::F16 { Type::Half } else { WORD };
            match op {
                FloatOp::Ldexp => takes(&[format.ty(), exponent], format.ty()),
                FloatOp::Exponent => takes(&[format.ty()], exponent),
                _ => all(op.operand_count(), &[format.ty()]),
            }
        }
        Op::FloatCmp(_, format) => all(2, &[format.ty()]).map(|_| Type::Bool),
        Op::Convert(conversion) if conversion.packs() => all(2, &[WORD]),
        Op::Convert(conversion) => takes(&[conversion.types().0], conversion.types().1),
        Op::Load(access) => takes(&[base(access), WORD], access.ty()),
        Op::Store(access) => takes(&[base(access), WORD, access.ty()], Type::Void),
        Op::LoadPair(access) => takes(&[WORD, WORD], Type::Words(access.bytes / 2)),
        Op::StorePair(access) => takes(&[WORD, WORD, access.ty(), access.ty()], Type::Void),
        Op::Atomic(op, access) => {
            let count = if op == AtomicOp::CompareExchange { 4 } else { 3 };
            takes(&[base(access), WORD, access.ty(), access.ty()][..count], access.ty())
        }
        Op::Barrier(_) | Op::Trap => takes(&[], Type::Void),
        Op::Clock(_) => takes(&[], PAIR),
        Op::Lanes(op) => match op {
            LaneOp::Ballot => takes(&[Type::Bool], info.mask_type()),
            LaneOp::InverseBallot => takes(&[info.mask_type()], Type::Bool),
            LaneOp::MultiplyMatrices(format) => {
                let factor = Type::Words(if format.as_bytes().is_some() { 4 } else { 8 });
                let sum = Type::Words((16 * 16 / info.wave_size) as u8);
                takes(&[factor, factor, sum], sum)
            }
            LaneOp::Elect => takes(&[], Type::Bool),
            LaneOp::CountBelow => takes(&[info.mask_type()], WORD),
            LaneOp::ReadFirst | LaneOp::ShuffleXor(_) | LaneOp::QuadPermute(_) => all(1, &[WORD]),
            LaneOp::ReadLane | LaneOp::Shuffle => all(2, &[WORD]),
            LaneOp::Reduce(..) | LaneOp::InclusiveScan(_) | LaneOp::ExclusiveScan(_) => {
                all(1, &[Type::Half, WORD, PAIR])
            }
        },
        Op::Image(image) => {
            let descriptor = Type::Words(if image.dim == Dim::Buffer { 4 } else { 8 });
            let has_third = image.has_sampler() || image.writes();
            let fits = first == descriptor && operands.len() == 2 + usize::from(has_third);
            (fits && operands.iter().all(|ty| matches!(ty, Type::Words(_)))).then_some(image.ty())
        }
        Op::Stage(op) => takes(op.operand_types(), op.ty()),
        Op::Raster(op) => op.accepts(operands).then_some(op.ty()),
        Op::Ray(op) => op.accepts(operands).then_some(op.ty()),
        Op::Node(op) => takes(op.operand_types(), op.ty()).filter(|_| info.node.is_some()),
        Op::If(_) => takes(&[Type::Bool], Type::Void),
        _ => takes(&[], declared),
    }
}

impl Shader {
    /// Checks only types, so it suits a shader that has been through no pass yet.
    pub fn verify_types(&self) -> Result<(), VerifyError> {
        self.iter().try_for_each(|(value, inst)| {
            let types = |values: &[Value]| values.iter().map(|&value| self.ty(value)).collect::<Vec<_>>();
            let operands = types(self.operands(value));
            let fits = match inst.op {
                _ if inst.flags.contains(Flags::UNREACHED) => true,
                Op::Else(r) | Op::Loop(r) | Op::End(r) | Op::Exit(r) => operands == types(self.params(r)),
                op => result_type(&self.info, op, &operands, inst.ty) == Some(inst.ty),
            };
            if fits { Ok(()) } else { Err(self.fault(value, format!("{operands:?} cannot give {:?}", inst.ty))) }
        })
    }

    /// Checks all that holds after a pass.
    pub fn verify(&self) -> Result<(), VerifyError> {
        self.verify_types()?;
        match uses_out_of_scope(self, &Uses::of(self)).first() {
            Some(&(value, user)) => Err(self.fault(user, format!("value {} is out of scope", value.0))),
            None => Ok(()),
        }
    }

    fn fault(&self, value: Value, problem: String) -> VerifyError {
        VerifyError { position: value.0, op: self[value].op, problem }
    }
}
