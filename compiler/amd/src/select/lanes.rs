//! Operations across the lanes of a wave.
//!
//! Reductions and scans pass values through every lane. Where some lanes may be inactive, they enable all lanes and
//! work in reserved registers, since the allocated ones may hold the inactive lanes' values. In a full wave the same
//! steps work on ordinary temporaries.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{Dpp, DppControl, Encoding};
use ochre_ir::{self as ir, Float, FloatOp, LaneOp, Reduction, Type, Value};

use super::Selector;
use crate::mir::{File, Flags, Inst, Kind, Operand};

/// The lanes of one DPP row.
const ROW: u32 = 16;
/// Every lane reads its own, so that only the row mask has an effect.
const SAME_LANE: DppControl = DppControl::quad_perm([0, 1, 2, 3]);

/// The reserved registers' roles. Each has room for a 64-bit value.
#[derive(Clone, Copy)]
enum Slot {
    Total,
    Other,
    Spare,
}

/// A reduction or scan in progress.
#[derive(Clone, Copy)]
struct Fold {
    op: Reduction,
    ty: Type,
    size: usize,
    is_reserved: bool,
}

impl Fold {
    fn identity(self) -> [Operand; 2] {
        use Reduction::*;
        let top = 1u64 << (32 * self.size - 1);
        let [negative_zero, one, infinity] = match self.ty {
            Type::Half => [0x8000, 0x3c00, 0x7c00],
            Type::WORD => [top, 1f32.to_bits().into(), f32::INFINITY.to_bits().into()],
            _ => [top, 1f64.to_bits(), f64::INFINITY.to_bits()],
        };
        let bits = match self.op {
            Add | MaxU | Or | Xor => 0,
            Mul => 1,
            MinU | And => u64::MAX,
            MinS => top - 1,
            MaxS => top,
            FloatAdd => negative_zero,
            FloatMul => one,
            FloatMin => infinity,
            FloatMax => negative_zero | infinity,
        };
        [bits as u32, (bits >> 32) as u32].map(Operand::constant)
    }

    /// The instruction that combines two values; for 64-bit integers, two dwords.
    fn opcode(self) -> Option<Opcode> {
        use Reduction::*;
        let format = match self.ty {
            Type::Half => Float::F16,
            Type::WORD => Float::F32,
            _ => Float::F64,
        };
        let float = |op| super::float::opcode_for(op, format);
        match self.op {
            FloatAdd => float(FloatOp::Add),
            FloatMul => float(FloatOp::Mul),
            FloatMin => float(FloatOp::Min),
            FloatMax => float(FloatOp::Max),
            _ if self.ty == Type::Half => None,
            Add => Some(VAddNcU32),
            Mul => Some(VMulLoU32),
            MinU => Some(VMinU32),
            MinS => Some(VMinI32),
            MaxU => Some(VMaxU32),
            MaxS => Some(VMaxI32),
            And => Some(VAndB32),
            Or => Some(VOrB32),
            Xor => Some(VXorB32),
        }
    }
}

impl Selector<'_> {
    pub(super) fn lanes(&mut self, value: Value, op: LaneOp, inst: &ir::Inst) -> Option<Operand> {
        use LaneOp::*;
        let [a, b, ..] = inst.args;
        Some(match op {
            Ballot => self.lanes_where(a, true),
            InverseBallot => self.scalar_register(a),
            MultiplyMatrices(format) => self.multiply_matrices(format, inst),
            Elect => {
                let first = self.mask_op([SCtzI32B32, SCtzI32B64], &[self.exec()]);
                self.tables.values[value.index()].masked_in = self.exec_epoch;
                self.mask_op([SLshlB32, SLshlB64], &[Operand::new(Kind::Constant, 1, self.program.mask_size()), first])
            }
            CountBelow => self.count_below([self.part(a, 0), self.part(a, self.program.mask_size() - 1)]),
            ReadFirst => self.scalar(a),
            ReadLane | Shuffle | ShuffleXor(_) | QuadPermute(_) if !self.divergence.is_divergent(a) => self.operand(a),
            Shuffle if self.divergence.is_divergent(b) => {
                let (word, lane) = (self.vector(a), self.operand(b));
                self.shuffle(word, lane)
            }
            ReadLane | Shuffle => {
                let lane = match self.shader.constant(b) {
                    Some(lane) => Operand::constant(lane % self.program.wave.lanes()),
                    None => self.scalar_register(b),
                };
                let word = self.vector(a);
                self.valu(VReadlaneB32, &[word, lane])
            }
            ShuffleXor(mask) => {
                let word = self.vector(a);
                self.shuffle_xor(word, u32::from(mask) % self.program.wave.lanes())
            }
            QuadPermute(pattern) => {
                let word = self.vector(a);
                self.move_by_dpp(word, DppControl::QuadPerm(pattern))
            }
            Reduce(_, 1) => self.operand(a),
            Reduce(reduction, _) | InclusiveScan(reduction) | ExclusiveScan(reduction) => {
                let fold = Fold {
                    op: reduction,
                    ty: inst.ty,
                    size: inst.ty.words().into(),
                    is_reserved: !self.is_wave_full(),
                };
                self.fold_lanes(fold, fold.opcode()?, op, a)
            }
        })
    }

    pub(super) fn count_below(&mut self, [low, high]: [Operand; 2]) -> Operand {
        let count = self.valu(VMbcntLoU32B32, &[low, Operand::ZERO]);
        if self.is_wave64() { self.valu(VMbcntHiU32B32, &[high, count]) } else { count }
    }

    fn move_by_dpp(&mut self, word: Operand, control: DppControl) -> Operand {
        let def = self.program.new_temps(File::Vector, 1);
        self.push(VMovB32, &[def], &[word]).dpp = Dpp::row(control);
        def
    }

    /// Lets the instruction just emitted for `inst` read another lane itself, if an operand is only such a read.
    pub(super) fn absorb_lane_move(&mut self, inst: &ir::Inst) {
        const REACH: usize = 32;
        let is_move = |&value: &Value| {
            matches!(self.shader[value].op, ir::Op::Lanes(LaneOp::ShuffleXor(_) | LaneOp::QuadPermute(_)))
        };
        let operands = inst.operands().iter().copied();
        let Some(moved) = operands.rev().find(is_move) else { return };
        let Some(&mut source) = self.amendable(moved).filter(|source| source.dpp != Dpp::None) else { return };
        let since = &self.program.insts[self.tables.values[moved.index()].site as usize..];
        let Some(user) = since.last().copied().filter(Inst::is_plain) else { return };
        if since.len() > REACH || since.iter().any(|between| between.flags.contains(Flags::FENCE)) {
            return;
        }
        let (copy, original) = (self.program.defs(&source)[0].id, self.program.srcs(&source)[0].id);
        let Some(opcode) = user.opcode().filter(|opcode| opcode.encoding() == Encoding::Vop2 && opcode.allows_dpp())
        else {
            return;
        };
        let [a, b] = self.program.operands_mut(&user).1 else { return };
        match [&a, &b].map(|src| (src.kind == Kind::Vector).then_some(src.id == copy)) {
            [Some(true), Some(false)] => {}
            [Some(false), Some(true)] if opcode.has(ochre_hw::isa::Flags::COMMUTATIVE) => std::mem::swap(a, b),
            _ => return,
        }
        a.id = original;
        if let Some(user) = self.program.insts.last_mut() {
            user.dpp = source.dpp;
        }
    }

    fn shuffle_xor(&mut self, word: Operand, mask: u32) -> Operand {
        match mask {
            0..ROW => self.move_by_dpp(word, DppControl::RowXmask(mask as u8)),
            ROW..32 => {
                let flipped = (mask % ROW) * 0x1111_1111;
                let selects = [0x7654_3210, 0xfedc_ba98]
                    .map(|lanes| self.copy_to(File::Scalar, Operand::constant(lanes ^ flipped)));
                self.valu(VPermlanex16B32, &[word, selects[0], selects[1]])
            }
            32 => self.valu(VPermlane64B32, &[word]),
            _ => {
                let lane = self.count_below([Operand::constant(u32::MAX); 2]);
                let lane = self.valu(VXorB32, &[Operand::constant(mask), lane]);
                self.shuffle(word, lane)
            }
        }
    }

    /// `ds_bpermute_b32` reaches only its own half of a wave64, so there it also runs on the exchanged halves.
    fn shuffle(&mut self, word: Operand, lane: Operand) -> Operand {
        let address = self.valu(VLshlrevB32, &[Operand::constant(2), lane]);
        let near = self.program.new_temps(File::Vector, 1);
        self.push(DsBpermuteB32, &[near], &[address, word]);
        if !self.is_wave64() {
            return near;
        }
        let fold = Fold { op: Reduction::Or, ty: Type::WORD, size: 1, is_reserved: !self.is_wave_full() };
        let (word, address) = (self.bring_in(fold, Slot::Total, &[word]), self.bring_in(fold, Slot::Other, &[address]));
        let saved = fold.is_reserved.then(|| self.enable_all_lanes());
        let [exchanged, far] = [Slot::Total; 2].map(|slot| self.working(fold, slot));
        self.push(VPermlane64B32, &[exchanged], &[word]);
        self.push(DsBpermuteB32, &[far], &[address, exchanged]);
        if let Some(saved) = saved {
            self.restore_exec(saved, false);
        }
        let own_lane = self.count_below([Operand::constant(u32::MAX); 2]);
        let difference = self.valu(VXorB32, &[lane, own_lane]);
        let is_near = self.valu(VCmpLtU32, &[difference, Operand::constant(32)]);
        let result = self.valu(VCndmaskB32, &[far, near, is_near]);
        self.flag_last(if fold.is_reserved { Flags::FENCE } else { Flags::empty() });
        result
    }

    /// Registers for an intermediate result.
    fn working(&mut self, fold: Fold, slot: Slot) -> Operand {
        if !fold.is_reserved {
            return self.program.new_temps(File::Vector, fold.size);
        }
        self.whole_wave(slot as usize * fold.size, fold.size)
    }

    pub(super) fn whole_wave(&mut self, first: usize, size: usize) -> Operand {
        self.program.whole_wave_registers = self.program.whole_wave_registers.max((first + size) as u16);
        Operand::new(Kind::WholeWave, first as u32, size)
    }

    /// Moves dwords into working registers.
    fn bring_in(&mut self, fold: Fold, slot: Slot, parts: &[Operand]) -> Operand {
        if !fold.is_reserved {
            return self.as_run(parts).filter(Operand::is_vector).unwrap_or_else(|| self.build(File::Vector, parts));
        }
        self.each_dword(fold, slot, |this, def, index| _ = this.push(VMovB32, &[def], &[parts[index]]))
    }

    fn each_dword(&mut self, fold: Fold, slot: Slot, mut emit: impl FnMut(&mut Self, Operand, usize)) -> Operand {
        let def = self.working(fold, slot);
        (0..fold.size).for_each(|index| emit(self, def.part(index, 1), index));
        def
    }

    fn fold_lanes(&mut self, fold: Fold, opcode: Opcode, op: LaneOp, value: Value) -> Operand {
        let mut total = self.bring_in(fold, Slot::Total, &self.parts(value));
        let saved = fold.is_reserved.then(|| self.enable_all_lanes());
        if let Some(active) = saved {
            total = self.each_dword(fold, Slot::Total, |this, def, index| {
                this.push(VCndmaskB32, &[def], &[fold.identity()[index], total.part(index, 1), active]);
            });
        }
        total = match op {
            LaneOp::Reduce(_, cluster) => self.reduce(fold, opcode, total, cluster.into()),
            LaneOp::ExclusiveScan(_) => {
                let shifted = self.shift_up(fold, total);
                self.scan(fold, opcode, shifted)
            }
            _ => self.scan(fold, opcode, total),
        };
        let Some(saved) = saved else { return total };
        self.restore_exec(saved, false);
        let is_uniform = matches!(op, LaneOp::Reduce(_, cluster) if u32::from(cluster) >= self.program.wave.lanes());
        let result = self.program.new_temps(if is_uniform { File::Scalar } else { File::Vector }, fold.size);
        for index in 0..fold.size {
            let opcode = if is_uniform { VReadfirstlaneB32 } else { VMovB32 };
            self.push(opcode, &[result.part(index, 1)], &[total.part(index, 1)]).flags |= Flags::FENCE;
        }
        result
    }

    fn reduce(&mut self, fold: Fold, opcode: Opcode, mut total: Operand, cluster: u32) -> Operand {
        for distance in (0..cluster.min(self.program.wave.lanes()).ilog2()).map(|step| 1 << step) {
            total = if distance < ROW {
                self.combine_by_dpp(fold, opcode, total, total, Dpp::row(DppControl::RowXmask(distance as u8)))
            } else {
                let other = self.each_dword(fold, Slot::Other, |this, def, index| {
                    let word = total.part(index, 1);
                    match distance {
                        ROW => this.push(VPermlanex16B32, &[def], &[word, Operand::ZERO, Operand::ZERO]),
                        _ => this.push(VPermlane64B32, &[def], &[word]),
                    };
                });
                self.combine(fold, opcode, total, other)
            };
        }
        total
    }

    /// Hillis and Steele's scan within each row; then each row's last lane is carried into the rows above.
    fn scan(&mut self, fold: Fold, opcode: Opcode, mut total: Operand) -> Operand {
        for distance in [1, 2, 4, 8] {
            total = self.combine_by_dpp(fold, opcode, total, total, partial(DppControl::RowShr(distance), 0b1111));
        }
        let last_lane = Operand::constant(u32::MAX);
        let carried = self.each_dword(fold, Slot::Spare, |this, def, index| {
            this.push(VPermlanex16B32, &[def], &[total.part(index, 1), last_lane, last_lane]);
        });
        total = self.combine_by_dpp(fold, opcode, total, carried, partial(SAME_LANE, 0b1010));
        if self.is_wave64() {
            let carried = self.each_dword(fold, Slot::Spare, |this, def, index| {
                let word = this.valu(VReadlaneB32, &[total.part(index, 1), Operand::constant(31)]);
                this.push(VMovB32, &[def], &[word]);
            });
            total = self.combine_by_dpp(fold, opcode, total, carried, partial(SAME_LANE, 0b1100));
        }
        total
    }

    /// Gives each lane the value of the one below, and lane 0 the identity.
    fn shift_up(&mut self, fold: Fold, values: Operand) -> Operand {
        // Of the sums of no values, +0 is the one that Vulkan asks for.
        let first = if fold.op == Reduction::FloatAdd { Fold { op: Reduction::Add, ..fold } } else { fold };
        let mut shifted = self.fetch_by_dpp(first, values, partial(DppControl::RowShr(1), 0b1111));
        for lane in (ROW..self.program.wave.lanes()).step_by(ROW as usize) {
            shifted = self.each_dword(fold, Slot::Other, |this, def, index| {
                let word = this.valu(VReadlaneB32, &[values.part(index, 1), Operand::constant(lane - 1)]);
                this.push(VWritelaneB32, &[def], &[word, Operand::constant(lane), shifted.part(index, 1)]).flags |=
                    Flags::TIED;
            });
        }
        let parts = [shifted.part(0, 1), shifted.part(fold.size - 1, 1)];
        self.bring_in(fold, Slot::Total, &parts[..fold.size])
    }

    /// Another lane's `values`; the identity in lanes that `dpp` leaves out.
    fn fetch_by_dpp(&mut self, fold: Fold, values: Operand, dpp: Dpp) -> Operand {
        let fill = is_partial(dpp).then(|| self.bring_in(fold, Slot::Other, &fold.identity()[..fold.size]));
        self.each_dword(fold, Slot::Other, |this, def, index| {
            this.push_dpp(VMovB32, def, &[values.part(index, 1)], dpp, fill.map(|fill| fill.part(index, 1)));
        })
    }

    fn push_dpp(&mut self, opcode: Opcode, def: Operand, srcs: &[Operand], dpp: Dpp, otherwise: Option<Operand>) {
        let srcs: smallvec::SmallVec<[Operand; 3]> = srcs.iter().copied().chain(otherwise).collect();
        let inst = self.push(opcode, &[def], &srcs);
        inst.dpp = dpp;
        inst.flags.set(Flags::TIED, otherwise.is_some());
    }

    /// Combines `total` with another lane's `values`. Lanes that `dpp` leaves out keep their total.
    fn combine_by_dpp(&mut self, fold: Fold, opcode: Opcode, total: Operand, values: Operand, dpp: Dpp) -> Operand {
        if fold.size == 1 && opcode.allows_dpp() {
            let def = self.working(fold, Slot::Total);
            self.push_dpp(opcode, def, &[values, total], dpp, is_partial(dpp).then_some(total));
            return def;
        }
        let other = self.fetch_by_dpp(fold, values, dpp);
        self.combine(fold, opcode, total, other)
    }

    /// With reserved registers, this overwrites both operands.
    fn combine(&mut self, fold: Fold, opcode: Opcode, total: Operand, other: Operand) -> Operand {
        use Reduction::*;
        let def = self.working(fold, Slot::Total);
        let halves = |pair: Operand| [pair.part(0, 1), pair.part(1, 1)];
        match fold.op {
            _ if fold.size == 1 || opcode.info().dst.is_64_bit() => _ = self.push(opcode, &[def], &[total, other]),
            Add => self.add_wide(def, false, halves(total), halves(other)),
            Mul => {
                let ([a_low, a_high], [b_low, b_high]) = (halves(total), halves(other));
                let mut step = |slot, opcode, srcs: &[Operand]| {
                    let def = self.working(fold, slot).part(1, 1);
                    self.push(opcode, &[def], srcs);
                    def
                };
                let terms = [
                    step(Slot::Total, VMulLoU32, &[a_high, b_low]),
                    step(Slot::Other, VMulLoU32, &[a_low, b_high]),
                    step(Slot::Spare, VMulHiU32, &[a_low, b_low]),
                ];
                self.push(VAdd3U32, &[def.part(1, 1)], &terms);
                self.push(VMulLoU32, &[def.part(0, 1)], &[a_low, b_low]);
            }
            MinU | MinS | MaxU | MaxS => {
                let operands = if matches!(fold.op, MinU | MinS) { [other, total] } else { [total, other] };
                let is_better =
                    self.valu(if matches!(fold.op, MinU | MaxU) { VCmpLtU64 } else { VCmpLtI64 }, &operands);
                for index in 0..2 {
                    self.push(
                        VCndmaskB32,
                        &[def.part(index, 1)],
                        &[total.part(index, 1), other.part(index, 1), is_better],
                    );
                }
            }
            _ => (0..2).for_each(|index| {
                _ = self.push(opcode, &[def.part(index, 1)], &[total.part(index, 1), other.part(index, 1)])
            }),
        }
        def
    }
}

/// A DPP control under which lanes outside `row_mask`, or with no source, are not written.
const fn partial(control: DppControl, row_mask: u8) -> Dpp {
    Dpp::Row { control, row_mask, bank_mask: 0b1111, bound_zero: false, fetch_inactive: false }
}

const fn is_partial(dpp: Dpp) -> bool {
    matches!(dpp, Dpp::Row { bound_zero: false, .. })
}
