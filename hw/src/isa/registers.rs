//! Which registers an instruction reads and writes.

use super::{
    Buffer, CachePolicy, Encoding, Flags, Flat, Image, Inst, Opcode, Operand, Sgpr, Type, Valu, Vgpr, WaveSize,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegFile {
    /// Numbered by operand code, so that VCC, M0 and EXEC are included.
    Scalar,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    /// Read by the vector ALU with one bit per lane.
    ReadMask,
    Write,
}

/// Consecutive registers that an instruction touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegUse {
    pub file: RegFile,
    pub first: u8,
    pub count: u8,
    pub role: Role,
}

impl RegUse {
    #[inline]
    pub fn indices(self) -> std::ops::Range<usize> {
        usize::from(self.first)..usize::from(self.first) + usize::from(self.count)
    }

    #[inline]
    pub fn overlaps(self, other: RegUse) -> bool {
        let (a, b) = (self.indices(), other.indices());
        self.file == other.file && a.start < b.end && b.start < a.end
    }
}

/// Whether a memory instruction writes registers: atomics do so only on request.
#[inline]
fn returns(op: Opcode, cache: CachePolicy) -> bool {
    op.has(Flags::LOAD) || (op.has(Flags::ATOMIC) && cache.contains(CachePolicy::GLC))
}

impl Buffer {
    #[inline]
    pub fn returns(&self) -> bool {
        returns(self.op, self.cache)
    }

    #[inline]
    pub fn addr_dwords(&self) -> u8 {
        u8::from(self.offen) + u8::from(self.idxen)
    }

    /// The width of `data`, with the residency status.
    #[inline]
    pub fn data_dwords(&self) -> u8 {
        let info = self.op.info();
        let ty = if self.op.has(Flags::LOAD) { info.dst } else { info.src[0] };
        (ty.bytes(WaveSize::Wave32) * self.op.components().max(1)).div_ceil(4) + u8::from(self.tfe)
    }
}

impl Flat {
    #[inline]
    pub fn returns(&self) -> bool {
        returns(self.op, self.cache)
    }

    #[inline]
    pub fn addr_dwords(&self) -> u8 {
        if self.op.encoding() == Encoding::Scratch || self.base.is_some() { 1 } else { 2 }
    }

    pub fn base_dwords(&self) -> u8 {
        if self.op.encoding() == Encoding::Scratch { 1 } else { 2 }
    }
}

impl Image {
    #[inline]
    pub fn returns(&self) -> bool {
        returns(self.op, self.cache)
    }

    /// The width of `data`, with the residency status.
    #[inline]
    pub fn data_dwords(&self) -> u8 {
        let components = if self.op.has(Flags::GATHER) { 4 } else { (self.dmask.count_ones() as u8).max(1) };
        components.div_ceil(1 + u8::from(self.d16)) + u8::from(self.tfe || self.lwe)
    }

    pub fn resource_dwords(&self) -> u8 {
        if self.r128 { 4 } else { 8 }
    }

    /// The dwords of each field of a BVH address: node, extent, origin, direction and inverse direction.
    fn ray_fields(&self) -> [u8; 5] {
        let node = if self.op == Opcode::ImageBvh64IntersectRay { 2 } else { 1 };
        [node, 1, 3, 3, if self.a16 { 0 } else { 3 }]
    }

    #[inline]
    pub fn addr_dwords(&self) -> u8 {
        let count = |flags| u8::from(self.op.has(flags));
        let packed = |values: u8, halves: bool| values.div_ceil(1 + u8::from(halves));
        match self.op {
            Opcode::ImageGetResinfo => 1,
            op if op.has(Flags::BVH) => self.ray_fields().iter().sum(),
            op => {
                count(Flags::OFFSET)
                    + count(Flags::BIAS)
                    + count(Flags::COMPARE)
                    + count(Flags::GRADIENTS) * 2 * packed(self.dim.gradients(), op.has(Flags::G16))
                    + packed(self.dim.coordinates() + count(Flags::LOD | Flags::LOD_CLAMP), self.a16)
            }
        }
    }

    /// The address as runs of consecutive registers, each with its length.
    pub fn addr_runs(&self) -> impl Iterator<Item = (Vgpr, u8)> + use<> {
        let total = self.addr_dwords();
        let lengths = match self.nsa {
            false => [total, 0, 0, 0, 0],
            true if self.op.has(Flags::BVH) => self.ray_fields(),
            true => [1, (total > 1).into(), (total > 2).into(), (total > 3).into(), total.saturating_sub(4)],
        };
        self.addr.into_iter().zip(lengths).filter(|&(_, length)| length > 0)
    }
}

struct Visitor<F> {
    wave: WaveSize,
    visit: F,
}

impl<F: FnMut(RegUse)> Visitor<F> {
    #[inline]
    fn touch(&mut self, role: Role, operand: impl Into<Operand>, count: u8) {
        match operand.into() {
            _ if count == 0 => {}
            Operand::Sgpr(Sgpr::NULL) => {}
            Operand::Sgpr(Sgpr(first)) => (self.visit)(RegUse { file: RegFile::Scalar, first, count, role }),
            Operand::Vgpr(Vgpr(first)) => (self.visit)(RegUse { file: RegFile::Vector, first, count, role }),
            _ => {}
        }
    }

    #[inline]
    fn typed(&mut self, role: Role, operand: impl Into<Operand>, ty: Type) {
        self.touch(role, operand, ty.dwords(self.wave));
    }

    #[inline]
    fn alu_reads(&mut self, op: Opcode, dst: Operand, src: &[Operand]) {
        let info = op.info();
        for (&operand, &ty) in src.iter().zip(&info.src) {
            self.typed(if ty == Type::Mask { Role::ReadMask } else { Role::Read }, operand, ty);
        }
        if op.has(Flags::ACCUMULATES) {
            self.typed(Role::Read, dst, info.dst);
        }
    }

    #[inline]
    fn valu(&mut self, inst: &Valu) {
        let info = inst.op.info();
        self.alu_reads(inst.op, inst.dst, &inst.src);
        if inst.op.has(Flags::READS_VCC) {
            self.typed(Role::ReadMask, Sgpr::VCC, Type::Mask);
        }
        self.typed(Role::Write, if inst.op.has(Flags::WRITES_EXEC) { Operand::EXEC } else { inst.dst }, info.dst);
        if inst.op.has(Flags::CARRY_OUT) {
            self.typed(Role::Write, inst.carry, Type::Mask);
        }
        if inst.op.has(Flags::WRITES_SOURCE) {
            self.typed(Role::Write, inst.src[0], info.src[0]);
        }
    }

    /// The data registers of a buffer or image instruction. A compare-and-swap returns half as many as it reads.
    fn data(&mut self, op: Opcode, data: Vgpr, dwords: u8, returns: bool) {
        if op.has(Flags::STORE | Flags::ATOMIC) {
            self.touch(Role::Read, data, dwords);
        }
        if returns {
            let halved = op.info().atomic == Some(super::AtomicOp::CompareSwap);
            self.touch(Role::Write, data, dwords >> u8::from(halved));
        }
    }
}

impl Inst {
    /// Calls `visit` for every register read, and then for every register written.
    ///
    /// SCC, and EXEC as the mask of a vector instruction, are left to [`Flags`]. A write that keeps some lanes or half
    /// of a register is not also a read. Registers reached through M0 are reported at index zero.
    #[inline]
    pub fn registers(&self, wave: WaveSize, visit: impl FnMut(RegUse)) {
        use Role::{Read, Write};
        let mut v = Visitor { wave, visit };
        let op = self.op();
        let info = op.info();
        if op.has(Flags::READS_M0) {
            v.touch(Read, Sgpr::M0, 1);
        }
        match self {
            Inst::Salu(inst) => {
                let exec = if info.dst == Type::None { Type::Mask } else { info.dst };
                v.alu_reads(op, inst.dst, &inst.src);
                if op.has(Flags::READS_VCC) {
                    v.typed(Read, Sgpr::VCC, Type::Mask);
                }
                if op.has(Flags::READS_EXEC) {
                    v.typed(Read, Sgpr::EXEC, exec);
                }
                if op == Opcode::SSendmsg && inst.imm == super::Message::GS_ALLOC_REQ.0 {
                    v.touch(Read, Sgpr::M0, 1);
                }
                v.typed(Write, inst.dst, info.dst);
                if op.has(Flags::WRITES_EXEC) {
                    v.typed(Write, Sgpr::EXEC, exec);
                }
            }
            Inst::Smem(inst) => {
                v.typed(Read, inst.base, info.src[0]);
                v.touch(Read, inst.soffset, op.has(Flags::LOAD).into());
                v.typed(Write, inst.dst, info.dst);
            }
            Inst::Valu(inst) => v.valu(inst),
            Inst::Dual(pair) => {
                v.alu_reads(pair.x.op, pair.x.dst.into(), &pair.x.src);
                v.alu_reads(pair.y.op, pair.y.dst.into(), &pair.y.src);
                v.touch(Write, pair.x.dst, 1);
                v.touch(Write, pair.y.dst, 1);
            }
            Inst::LdsDir(inst) => v.touch(Write, inst.dst, 1),
            Inst::Ds(inst) => {
                for (register, ty) in [inst.addr, inst.data[0], inst.data[1]].into_iter().zip(info.src) {
                    v.typed(Read, register, ty);
                }
                v.typed(Write, inst.dst, info.dst);
                v.touch(Write, inst.addr, op.has(Flags::WRITES_SOURCE).into());
            }
            Inst::Buffer(inst) if op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) => {
                v.touch(Read, inst.addr, inst.addr_dwords());
                v.touch(Read, inst.resource, 4);
                v.touch(Read, inst.soffset, 1);
                v.data(op, inst.data, inst.data_dwords(), inst.returns());
            }
            Inst::Buffer(_) => {}
            Inst::Flat(inst) => {
                v.touch(Read, inst.addr.map_or(Operand::None, Operand::Vgpr), inst.addr_dwords());
                v.touch(Read, inst.base.unwrap_or(Sgpr::NULL), inst.base_dwords());
                v.typed(Read, inst.data, info.src[0]);
                if inst.returns() {
                    v.typed(Write, inst.dst, info.dst);
                }
            }
            Inst::Image(inst) => {
                inst.addr_runs().for_each(|(first, count)| v.touch(Read, first, count));
                v.touch(Read, inst.resource, inst.resource_dwords());
                v.touch(Read, inst.sampler, 4 * u8::from(op.has(Flags::SAMPLER)));
                v.data(op, inst.data, inst.data_dwords(), inst.returns());
            }
            Inst::Export(inst) => {
                inst.src.iter().flatten().for_each(|&register| v.touch(Read, register, 1));
                v.touch(Read, Sgpr::M0, inst.row.into());
            }
        }
    }
}
