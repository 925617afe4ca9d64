//! Seeded, legal instructions with every kind of operand and modifier.

use fastrand::Rng;
use ochre_hw::isa::*;

/// `count` instructions for each opcode.
pub fn instructions(seed: u64, wave: WaveSize, count: usize) -> Vec<Inst> {
    let mut random = Random { rng: Rng::with_seed(seed), wave, literal: 0 };
    let mut all = Vec::new();
    for &op in Opcode::all() {
        let dual = op.info().dual.is_some() && wave == WaveSize::Wave32;
        for as_dual in [false, true] {
            if (as_dual && !dual) || (!as_dual && op.encoding() == Encoding::Vopd) {
                continue;
            }
            let candidates = (0..count * 2000).map(|_| if as_dual { random.dual(op) } else { random.inst(op) });
            let legal: Vec<Inst> = candidates.filter(|inst| inst.validate(wave).is_ok()).take(count).collect();
            assert_eq!(legal.len(), count, "too few legal forms of {}", op.mnemonic());
            all.extend(legal);
        }
    }
    all
}

struct Random {
    rng: Rng,
    wave: WaveSize,
    literal: u32,
}

impl Random {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn vgpr(&mut self) -> Vgpr {
        Vgpr(self.rng.u8(..=240))
    }

    fn vgpr_if(&mut self, present: bool) -> Vgpr {
        if present { self.vgpr() } else { Vgpr(0) }
    }

    fn sgpr(&mut self, ty: Type) -> Sgpr {
        let dwords = ty.dwords(self.wave).max(1);
        if dwords <= 2 && self.one_in(3) { Sgpr::VCC } else { Sgpr(self.rng.u8(..88) / dwords.min(4) * dwords.min(4)) }
    }

    fn scalar(&mut self, ty: Type) -> Operand {
        let float = self.rng.u32(240..=248);
        match self.rng.u32(..4) {
            _ if ty == Type::None => Operand::None,
            0 if ty.is_float() && ty != Type::Bf16 && ty != Type::PkBf16 => Operand::from_code(float).unwrap(),
            0 | 1 => Operand::Inline(Inline::int(self.rng.i64(-16..=64)).unwrap()),
            2 => Operand::Literal(self.literal),
            _ => self.sgpr(ty).into(),
        }
    }

    fn source(&mut self, ty: Type) -> Operand {
        match ty {
            Type::Mask => self.sgpr(ty).into(),
            _ if ty == Type::None || self.one_in(3) => self.scalar(ty),
            _ => self.vgpr().into(),
        }
    }

    fn cache(&mut self, op: Opcode) -> CachePolicy {
        let cache = CachePolicy::from_bits_truncate(self.rng.u8(..));
        if op.info().atomic == Some(AtomicOp::ClampedSub) { cache | CachePolicy::GLC } else { cache }
    }

    fn inst(&mut self, op: Opcode) -> Inst {
        use Encoding::*;
        self.literal = if self.one_in(4) { self.rng.u32(..64) } else { self.rng.u32(0x100..0x8000) };
        match op.encoding() {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => self.salu(op).into(),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vinterp | Vopd => self.valu(op).into(),
            Smem => self.smem(op).into(),
            Ldsdir => self.lds_dir(op).into(),
            Ds => self.ds(op).into(),
            Mubuf | Mtbuf => self.buffer(op).into(),
            Flat | Global | Scratch => self.flat(op).into(),
            Mimg => self.image(op).into(),
            Exp => {
                let src = [(); 4].map(|()| self.rng.bool().then(|| self.vgpr()));
                Export { target: ExportTarget(self.rng.u8(..23)), src, done: self.rng.bool(), row: self.rng.bool() }
                    .into()
            }
        }
    }

    fn salu(&mut self, op: Opcode) -> Salu {
        use Opcode::*;
        let info = op.info();
        let dst = if info.dst == Type::None { Operand::None } else { self.sgpr(info.dst).into() };
        let first = match op {
            SSetregImm32B32 => Operand::Literal(self.rng.u32(..)),
            SWaitcntVscnt | SWaitcntVmcnt | SWaitcntExpcnt | SWaitcntLgkmcnt => Operand::NULL,
            SSetpcB64 | SRfeB64 | SMovrelsB32 | SMovrelsB64 => self.sgpr(info.src[0]).into(),
            _ if info.encoding == Encoding::Sopk && info.sources() > 0 => self.sgpr(info.src[0]).into(),
            _ => self.scalar(info.src[0]),
        };
        let imm = match info.encoding {
            _ if matches!(op, SSendmsgRtnB32 | SSendmsgRtnB64) => Message::GET_REALTIME.0,
            _ if op == SDelayAlu => self.rng.u16(..1 << 11),
            Encoding::Sopk | Encoding::Sopp if !op.has(Flags::NO_IMMEDIATE) => self.rng.u16(..),
            _ => 0,
        };
        Salu { imm, ..Salu::new(op, dst, &[first, self.scalar(info.src[1])]) }
    }

    /// Random bits for those sources whose type passes `test`.
    fn source_bits(&mut self, op: Opcode, test: impl Fn(Type) -> bool) -> u8 {
        let allowed: u8 = op.info().src.iter().enumerate().map(|(index, &ty)| u8::from(test(ty)) << index).sum();
        if self.rng.bool() { self.rng.u8(..) & allowed } else { 0 }
    }

    fn valu(&mut self, op: Opcode) -> Valu {
        let info = op.info();
        let dst = match info.dst {
            Type::None => Operand::None,
            _ if op.has(Flags::WRITES_EXEC) => Operand::EXEC,
            ty if ty == Type::Mask || op.has(Flags::SCALAR_RESULT) => self.sgpr(ty).into(),
            _ => self.vgpr().into(),
        };
        let mut inst = Valu::new(op, dst, &info.src.map(|ty| self.source(ty)));
        if matches!(op, Opcode::VReadlaneB32 | Opcode::VWritelaneB32) && inst.src[1].literal().is_some() {
            inst.src[1] = Operand::M0;
        }
        if op.has(Flags::CARRY_OUT) {
            inst.carry = self.sgpr(Type::Mask);
        }
        let scalar_float = |ty| matches!(ty, Type::F16 | Type::F32 | Type::F64);
        inst.neg = self.source_bits(op, |ty| scalar_float(ty) || ty == Type::PkF16);
        if op.mnemonic().starts_with("v_pk") && info.encoding == Encoding::Vop3p || op.has(Flags::MIXED) {
            inst.opsel = self.source_bits(op, |ty| ty != Type::None);
            inst.opsel_hi ^= self.source_bits(op, |ty| ty != Type::None);
            inst.neg_hi = self.source_bits(op, |ty| ty == Type::PkF16);
            inst.clamp = self.one_in(4) && info.dst == Type::PkF16;
        } else {
            inst.opsel = self.source_bits(op, Type::is_16_bit) | u8::from(info.dst.is_16_bit() && self.rng.bool()) << 3;
        }
        if info.encoding == Encoding::Vinterp {
            inst.wait_exp = self.rng.u8(..8);
        } else if info.encoding != Encoding::Vop3p || op.has(Flags::MIXED) {
            inst.abs = self.source_bits(op, scalar_float);
        }
        if scalar_float(info.dst) && scalar_float(info.src[0]) && info.vop3_number().is_some() && self.one_in(4) {
            inst.clamp = self.rng.bool();
            inst.scale = self.rng.choice([OutputScale::Two, OutputScale::Four, OutputScale::Half]).unwrap();
        }
        for (index, (source, ty)) in inst.src.iter_mut().zip(info.src).enumerate() {
            // The assembler has no syntax for these few, though the hardware defines them.
            if source.literal().is_some_and(|bits| bits <= 64 || ty == Type::F64) {
                inst.abs &= !(1 << index);
                inst.neg &= !(1 << index);
            }
            if !source.is_vgpr() && matches!(op, Opcode::VFmacF16 | Opcode::VCndmaskB16) {
                inst.opsel &= !(1 << index);
            }
            if ty == Type::PkF16 && op.has(Flags::SHORT_ONLY) && !source.is_vgpr() {
                *source = Operand::Literal(self.literal << 12 | 0x100);
            }
        }
        if self.one_in(3) {
            inst.dpp = self.dpp();
        }
        inst.force_long = inst.fits_short() && !op.has(Flags::SHORT_ONLY) && self.one_in(3);
        inst
    }

    fn dpp(&mut self) -> Dpp {
        use DppControl::*;
        let (count, fetch_inactive) = (self.rng.u8(1..16), self.rng.bool());
        if self.one_in(4) {
            return Dpp::octet([(); 8].map(|()| self.rng.u8(..8)), fetch_inactive);
        }
        let counted = [RowShl, RowShr, RowRor, RowShare, RowXmask].map(|control| control(count));
        let controls = [&counted[..], &[QuadPerm(self.rng.u8(..)), RowMirror, RowHalfMirror]].concat();
        let (control, row_mask, bank_mask) = (self.rng.choice(controls).unwrap(), self.rng.u8(..16), self.rng.u8(..16));
        Dpp::Row { control, row_mask, bank_mask, bound_zero: self.rng.bool(), fetch_inactive }
    }

    fn dual(&mut self, op: Opcode) -> Inst {
        let other = Opcode::from_number(Encoding::Vopd, self.rng.u32(..14)).unwrap();
        self.literal = self.rng.u32(0x100..0x3000);
        let [x, y] = [other, op].map(|op| {
            let mut src = op.info().src.map(|ty| self.source(ty));
            for (flag, index) in [(Flags::LITERAL_FACTOR, 1), (Flags::LITERAL_ADDEND, 2)] {
                if op.has(flag) {
                    src[index] = Operand::Literal(self.literal);
                }
            }
            DualHalf { op, dst: self.vgpr(), src }
        });
        Dual { x, y }.into()
    }

    fn smem(&mut self, op: Opcode) -> Smem {
        if !op.has(Flags::LOAD) {
            return Smem::new(op, Sgpr(0), Sgpr(0), 0);
        }
        let soffset = if self.rng.bool() { Sgpr::NULL } else { self.sgpr(Type::B32) };
        let (dst, base, offset) = (self.sgpr(op.info().dst), self.sgpr(op.info().src[0]), self.rng.i32(-999..1 << 20));
        Smem { op, dst, base, soffset, offset, cache: self.cache(op) - CachePolicy::SLC }
    }

    fn lds_dir(&mut self, op: Opcode) -> LdsDir {
        let (attribute, channel) =
            if op == Opcode::LdsParamLoad { (self.rng.u8(..32), self.rng.u8(..4)) } else { (0, 0) };
        LdsDir { op, dst: self.vgpr(), attribute, channel, wait_vdst: self.rng.u8(..16) }
    }

    fn ds(&mut self, op: Opcode) -> Ds {
        let [addr, data0, data1] = op.info().src.map(|ty| self.vgpr_if(ty != Type::None));
        let offset = if op == Opcode::DsNop { 0 } else { self.rng.u16(..) };
        Ds { dst: self.vgpr_if(op.info().dst != Type::None), data: [data0, data1], ..Ds::new(op, addr, offset) }
    }

    fn buffer(&mut self, op: Opcode) -> Buffer {
        if !op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) {
            return Buffer::new(op, Vgpr(0), Sgpr(0), 0);
        }
        let (offen, idxen, typed) = (self.rng.bool(), self.rng.bool(), op.encoding() == Encoding::Mtbuf);
        Buffer {
            addr: self.vgpr_if(offen || idxen),
            soffset: self.scalar(Type::B32),
            offen,
            idxen,
            format: if typed { self.rng.u8(..64) } else { 0 },
            tfe: !typed && op.has(Flags::LOAD) && !op.has(Flags::D16) && self.one_in(4),
            cache: self.cache(op),
            ..Buffer::new(op, self.vgpr(), self.sgpr(Type::B128), self.rng.u16(..4096))
        }
    }

    fn flat(&mut self, op: Opcode) -> Flat {
        let (addr, base) = (self.rng.bool().then(|| self.vgpr()), self.rng.bool().then(|| self.sgpr(Type::B64)));
        let mut inst = Flat { cache: self.cache(op), ..Flat::new(op, addr, base, self.rng.i16(-4096..4096)) };
        (inst.dst, inst.data) = (self.vgpr_if(inst.returns()), self.vgpr_if(op.info().sources() > 0));
        inst
    }

    fn image(&mut self, op: Opcode) -> Image {
        let (dim, dmask) = match op.info().atomic {
            _ if op.has(Flags::BVH) => (Dim::D1, 15),
            _ if op == Opcode::ImageMsaaLoad => (Dim::D2Msaa, 1),
            Some(atomic) => (Dim::D2, if atomic == AtomicOp::CompareSwap { 3 } else { 1 }),
            None => (
                Dim::ALL[self.rng.usize(..if op.has(Flags::SAMPLER | Flags::LOD) { 6 } else { 8 })],
                self.rng.u8(1..16),
            ),
        };
        let mut inst = Image::new(op, dim, self.vgpr(), dmask, self.vgpr(), self.sgpr(Type::B256));
        inst.a16 = self.one_in(4);
        if op.has(Flags::BVH) {
            inst.resource = self.sgpr(Type::B128);
        } else {
            let plain = !op.has(Flags::ATOMIC | Flags::PACKED) && !op.mnemonic().starts_with("image_get");
            (inst.unorm, inst.d16, inst.cache) = (self.rng.bool(), plain && self.one_in(4), self.cache(op));
            inst.tfe = op.has(Flags::LOAD) && !(inst.d16 && op.has(Flags::GATHER)) && self.one_in(4);
        }
        if op.has(Flags::SAMPLER) {
            inst.sampler = self.sgpr(Type::B128);
        }
        inst.nsa = inst.addr_dwords() > 1 && self.rng.bool();
        for run in 1..inst.addr_runs().count() {
            inst.addr[run] = self.vgpr();
        }
        inst
    }
}
