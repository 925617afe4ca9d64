//! Subgroup operations. Those on Booleans become arithmetic on a ballot, which the scalar unit does.

use ochre_ir::{FloatCmp, Input, LaneOp, Reduction, Scope, Value};
use spirv::{GroupOperation, Op};

use super::Translator;
use super::values::Target;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::{Int, bits};
use crate::reader::{Id, Inst, enumerant};
use crate::types::{Scalar, Shape};

/// How SPIR-V holds a lane mask.
const MASK: Shape = Scalar::WORD.times(4);

/// These name their scope first.
fn is_scoped(op: Op) -> bool {
    (Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap).contains(&op) || op == Op::GroupNonUniformRotateKHR
}

pub fn is_subgroup(op: Op) -> bool {
    use Op::*;
    is_scoped(op)
        || (SubgroupAllKHR..=SubgroupReadInvocationKHR).contains(&op)
        || matches!(
            op,
            SubgroupBallotKHR | SubgroupFirstInvocationKHR | GroupNonUniformQuadAllKHR | GroupNonUniformQuadAnyKHR
        )
}

fn reduction(op: Op) -> Reduction {
    match op {
        Op::GroupNonUniformIAdd => Reduction::Add,
        Op::GroupNonUniformFAdd => Reduction::FloatAdd,
        Op::GroupNonUniformIMul => Reduction::Mul,
        Op::GroupNonUniformFMul => Reduction::FloatMul,
        Op::GroupNonUniformSMin => Reduction::MinS,
        Op::GroupNonUniformUMin => Reduction::MinU,
        Op::GroupNonUniformFMin => Reduction::FloatMin,
        Op::GroupNonUniformSMax => Reduction::MaxS,
        Op::GroupNonUniformUMax => Reduction::MaxU,
        Op::GroupNonUniformFMax => Reduction::FloatMax,
        Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => Reduction::And,
        Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => Reduction::Or,
        _ => Reduction::Xor,
    }
}

fn lanes<'e>(op: LaneOp, x: Int<'e>) -> Int<'e> {
    x.emit(|b| b.lanes(op, &[x.value]))
}

fn lane_id(beside: Int) -> Int {
    beside.emit(|b| b.input(Input::LaneId))
}

fn mask_bits(mask: Int) -> u8 {
    if mask.is_pair() { 64 } else { 32 }
}

/// A reduction or scan of Booleans.
fn vote(op: LaneOp, x: Int) -> Int {
    match op {
        LaneOp::Reduce(Reduction::And, cluster) => !vote(LaneOp::Reduce(Reduction::Or, cluster), !x),
        LaneOp::InclusiveScan(Reduction::And) => !vote(LaneOp::InclusiveScan(Reduction::Or), !x),
        LaneOp::ExclusiveScan(Reduction::And) => !vote(LaneOp::ExclusiveScan(Reduction::Or), !x),
        LaneOp::Reduce(reduction, cluster) => {
            let mut mask = lanes(LaneOp::Ballot, x);
            if cluster < mask_bits(mask) {
                mask = (mask >> (lane_id(x) & -i64::from(cluster))).bottom() & ((1 << cluster) - 1);
            }
            if reduction == Reduction::Or {
                mask.differs(0)
            } else {
                (bits::count(mask, mask_bits(mask)) & 1).differs(0)
            }
        }
        _ => {
            let below = lanes(LaneOp::CountBelow, lanes(LaneOp::Ballot, x));
            let count = if matches!(op, LaneOp::InclusiveScan(_)) { below + x.count() } else { below };
            let any = matches!(op, LaneOp::InclusiveScan(Reduction::Or) | LaneOp::ExclusiveScan(Reduction::Or));
            if any { count.differs(0) } else { (count & 1).differs(0) }
        }
    }
}

impl Translator<'_> {
    pub(super) fn subgroup(&mut self, inst: Inst) -> Result<()> {
        use Op::*;
        let (target, mut inst) = self.target(inst)?;
        if is_scoped(inst.op) {
            ensure!(self.scope(inst.first::<1>()?[0])? == Scope::Subgroup, "the scope is not the subgroup");
            inst = inst.skip(1);
        }
        let wave = self.b.info.wave_size as u8;
        match inst.op {
            GroupNonUniformElect => {
                let elected = self.b.lanes(LaneOp::Elect, &[]);
                self.define_components(target, Few::one(elected), Shape::BOOL)
            }
            GroupNonUniformAll | SubgroupAllKHR => {
                self.bools(target, inst, |[x]| vote(LaneOp::Reduce(Reduction::And, wave), x))
            }
            GroupNonUniformAny | SubgroupAnyKHR => {
                self.bools(target, inst, |[x]| vote(LaneOp::Reduce(Reduction::Or, wave), x))
            }
            GroupNonUniformQuadAllKHR => self.bools(target, inst, |[x]| vote(LaneOp::Reduce(Reduction::And, 4), x)),
            GroupNonUniformQuadAnyKHR => self.bools(target, inst, |[x]| vote(LaneOp::Reduce(Reduction::Or, 4), x)),
            GroupNonUniformAllEqual | SubgroupAllEqualKHR => self.all_equal(target, inst),
            GroupNonUniformBallot | SubgroupBallotKHR => {
                let predicate = self.slots_of(inst.first::<1>()?[0], Shape::BOOL)?;
                let mask = self.b.lanes(LaneOp::Ballot, &predicate);
                let words = self.mask_to_vector(mask);
                self.define_components(target, words, MASK)
            }
            op if (GroupNonUniformInverseBallot..=GroupNonUniformBallotFindMSB).contains(&op) => {
                self.query_mask(target, inst)
            }
            op if (GroupNonUniformIAdd..=GroupNonUniformLogicalXor).contains(&op) => self.reduce(target, inst),
            _ => {
                let (shape, (op, lane)) = (self.shape(target.ty)?, self.source_lane(inst)?);
                let slots = self.slots_of(inst.first::<1>()?[0], shape)?.map(|slot| self.read_lanes(op, slot, lane));
                self.define_slots(target, &slots)
            }
        }
    }

    pub(super) fn mask_to_vector(&mut self, mask: Value) -> Few<Value> {
        let words = self.slot_words(mask);
        Few::from_fn(MASK.len(), |i| words.get(i).copied().unwrap_or_else(|| self.b.word(0)))
    }

    fn query_mask(&mut self, target: Target, inst: Inst) -> Result<()> {
        let counts = inst.op == Op::GroupNonUniformBallotBitCount;
        let words = self.slots_of(inst.skip(counts.into()).first::<1>()?[0], MASK)?;
        let wave = super::builtins::subgroup_size(&self.b.info) as u8;
        let mask = self.b.tuple(&words[..usize::from(wave / 32)]);
        let own_lanes = self.b.tuple(&words[..self.b.info.mask_type().words().into()]);
        let number = match inst.op {
            Op::GroupNonUniformInverseBallot | Op::GroupNonUniformBallotBitExtract => {
                let bit = if inst.op == Op::GroupNonUniformInverseBallot {
                    self.b.lanes(LaneOp::InverseBallot, &[own_lanes])
                } else {
                    let index = self.word(inst.first::<2>()?[1], false)?;
                    self.int_formula(mask, |mask| ((mask >> mask.with(index)).bottom() & 1).differs(0))
                };
                return self.define_components(target, Few::one(bit), Shape::BOOL);
            }
            Op::GroupNonUniformBallotFindLSB => self.int_formula(mask, |mask| bits::lowest_set(mask, wave)),
            Op::GroupNonUniformBallotFindMSB => self.int_formula(mask, |mask| bits::highest_set(mask, wave, false)),
            _ => {
                let operation = enumerant!(GroupOperation, inst.operands[0])?;
                self.int_formula(mask, |mask| match operation {
                    GroupOperation::ExclusiveScan => lanes(LaneOp::CountBelow, mask.with(own_lanes)),
                    GroupOperation::InclusiveScan => {
                        lanes(LaneOp::CountBelow, mask.with(own_lanes) >> 1) + (mask.bottom() & 1)
                    }
                    _ => bits::count(mask, wave),
                })
            }
        };
        let width = self.shape(target.ty)?.int_bits()?;
        let number = self.int_formula(number, |x| x.resize(32, width, false));
        self.define_components(target, Few::one(number), Scalar::Int(width).times(1))
    }

    fn all_equal(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (components, shape) = self.any_components(inst.first::<1>()?[0])?;
        self.b.float_flags = ochre_ir::Flags::SPECIALS;
        let differences = components.map(|x| {
            let first = self.read_lanes(LaneOp::ReadFirst, x, None);
            match shape.scalar {
                Scalar::Bool => self.b.xor(x, first),
                Scalar::Int(bits) => {
                    self.int_formula(x, |x| x.extend(bits, false).differs(x.with(first).extend(bits, false)))
                }
                Scalar::Float(format) => self.b.fcompare(FloatCmp::NotEq, format, x, first),
            }
        });
        let differs = differences.reduce(|a, b| self.b.or(a, b));
        let equal = self.int_formula(differs, |x| lanes(LaneOp::Ballot, x).equals(0));
        self.define_components(target, Few::one(equal), Shape::BOOL)
    }

    fn cluster_size(&mut self, id: Id) -> Result<u8> {
        let size = self.literal(id)?;
        ensure!(size.is_power_of_two(), "the cluster size is {size}");
        Ok(size.min(self.b.info.wave_size) as u8)
    }

    fn reduce(&mut self, target: Target, inst: Inst) -> Result<()> {
        use Reduction::*;
        let ([operation, value], shape, kind) = (inst.first()?, self.shape(target.ty)?, reduction(inst.op));
        let op = match enumerant!(GroupOperation, operation)? {
            GroupOperation::Reduce => LaneOp::Reduce(kind, self.b.info.wave_size as u8),
            GroupOperation::ClusteredReduce => LaneOp::Reduce(kind, self.cluster_size(inst.first::<3>()?[2])?),
            GroupOperation::InclusiveScan => LaneOp::InclusiveScan(kind),
            GroupOperation::ExclusiveScan => LaneOp::ExclusiveScan(kind),
            other => bail!(Unsupported, "the {other:?} group operation"),
        };
        let fits = match shape.scalar {
            Scalar::Bool => matches!(kind, And | Or | Xor),
            scalar => matches!(scalar, Scalar::Float(_)) == matches!(kind, FloatAdd | FloatMul | FloatMin | FloatMax),
        };
        ensure!(fits, "this instruction cannot work on {shape}");
        let results = self.components_of(value, shape)?.map(|x| {
            self.int_formula(x, |x| match (shape.scalar, kind) {
                _ if op == LaneOp::Reduce(kind, 1) => x,
                (Scalar::Bool, _) => vote(op, x),
                // At the top of the word, the identity that starts a scan is the narrow type's too.
                (Scalar::Int(bits @ ..32), MinS | MaxS) => lanes(op, x << i64::from(32 - bits)) >> i64::from(32 - bits),
                (Scalar::Int(bits), MinU | MaxU) => lanes(op, x.extend(bits, false)),
                _ => lanes(op, x),
            })
        });
        self.define_components(target, results, shape)
    }

    /// For an instruction that reads another lane: the operation, and its lane operand if it has one.
    fn source_lane(&mut self, inst: Inst) -> Result<(LaneOp, Option<Value>)> {
        use Op::*;
        if matches!(inst.op, GroupNonUniformBroadcastFirst | SubgroupFirstInvocationKHR) {
            return Ok((LaneOp::ReadFirst, None));
        }
        let given = self.word(inst.first::<2>()?[1], false)?;
        let (wave, known) = (self.b.info.wave_size, self.b.constant(given));
        let cluster = match inst.operands.get(2) {
            Some(&size) => self.cluster_size(size)?.into(),
            None => i64::from(wave),
        };
        let formula: for<'e> fn(Int<'e>, Int<'e>, i64) -> Int<'e> = match (inst.op, known) {
            (GroupNonUniformBroadcast | SubgroupReadInvocationKHR, _) | (GroupNonUniformShuffle, Some(_)) => {
                return Ok((LaneOp::ReadLane, Some(known.map_or(given, |lane| self.b.word(lane % wave)))));
            }
            (GroupNonUniformShuffleXor, Some(mask)) => return Ok((LaneOp::ShuffleXor((mask % wave) as u8), None)),
            (GroupNonUniformQuadSwap, Some(direction @ ..3)) => {
                return Ok((LaneOp::ShuffleXor(direction as u8 + 1), None));
            }
            (GroupNonUniformQuadSwap, _) => bail!(Invalid, "the direction is not the constant 0, 1 or 2"),
            (GroupNonUniformQuadBroadcast, Some(lane)) => {
                return Ok((LaneOp::QuadPermute((lane % 4) as u8 * 0b0101_0101), None));
            }
            (GroupNonUniformQuadBroadcast, None) => |lane, given, _| (lane & -4) | given,
            (GroupNonUniformShuffleXor, None) => |lane, given, _| lane ^ given,
            (GroupNonUniformShuffleUp, _) => |lane, given, _| lane - given,
            (GroupNonUniformShuffleDown, _) => |lane, given, _| lane + given,
            (GroupNonUniformRotateKHR, _) => {
                |lane, given, cluster| (lane & -cluster) | ((lane + given) & (cluster - 1))
            }
            _ => |_, given, _| given,
        };
        Ok((LaneOp::Shuffle, Some(self.int_formula(given, |given| formula(lane_id(given), given, cluster)))))
    }

    /// Moves a slot of any type between lanes, a Word at a time.
    fn read_lanes(&mut self, op: LaneOp, slot: Value, lane: Option<Value>) -> Value {
        let words = self.slot_words(slot).map(|word| match lane {
            Some(lane) => self.b.lanes(op, &[word, lane]),
            None => self.b.lanes(op, &[word]),
        });
        self.slot_from_words(words, self.b.ty(slot))
    }
}
