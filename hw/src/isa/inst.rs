//! Machine instructions with physical operands, one struct per family of formats.
//!
//! Each has a constructor that fills in the usual values; set the rest with struct update syntax. Operand widths come
//! from the opcode. Fields that an opcode does not use are ignored.

use super::{Encoding, Flags, Opcode, Operand, Sgpr, Type, Vgpr};

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inst {
    Salu(Salu),
    Smem(Smem),
    Valu(Valu),
    Dual(Dual),
    LdsDir(LdsDir),
    Ds(Ds),
    Buffer(Buffer),
    Flat(Flat),
    Image(Image),
    Export(Export),
}

macro_rules! into_inst {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Inst {
            #[inline]
            fn from(inst: $kind) -> Inst {
                Inst::$kind(inst)
            }
        }
    )*};
}
into_inst!(Salu, Smem, Valu, Dual, LdsDir, Ds, Buffer, Flat, Image, Export);

impl Inst {
    /// The opcode; of a dual-issue pair, the first.
    #[inline]
    pub fn op(&self) -> Opcode {
        match *self {
            Inst::Salu(Salu { op, .. })
            | Inst::Smem(Smem { op, .. })
            | Inst::Valu(Valu { op, .. })
            | Inst::Dual(Dual { x: DualHalf { op, .. }, .. })
            | Inst::LdsDir(LdsDir { op, .. })
            | Inst::Ds(Ds { op, .. })
            | Inst::Buffer(Buffer { op, .. })
            | Inst::Flat(Flat { op, .. })
            | Inst::Image(Image { op, .. }) => op,
            Inst::Export(_) => Opcode::Exp,
        }
    }
}

#[inline]
fn padded<const N: usize>(operands: &[Operand]) -> [Operand; N] {
    std::array::from_fn(|index| operands.get(index).copied().unwrap_or_default())
}

/// A scalar ALU or control instruction: SOP1, SOP2, SOPC, SOPK or SOPP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Salu {
    pub op: Opcode,
    pub dst: Operand,
    /// The register that `s_cmpk`, `s_setreg` and `s_waitcnt_vscnt` read is the first source.
    pub src: [Operand; 2],
    /// The immediate of SOPK and SOPP, and the message of `s_sendmsg_rtn`.
    pub imm: u16,
}

impl Salu {
    #[inline]
    pub fn new(op: Opcode, dst: impl Into<Operand>, src: &[Operand]) -> Salu {
        Salu { op, dst: dst.into(), src: padded(src), imm: 0 }
    }

    /// An instruction whose only operand is its immediate.
    #[inline]
    pub const fn control(op: Opcode, imm: u16) -> Salu {
        Salu { op, dst: Operand::None, src: [Operand::None; 2], imm }
    }
}

bitflags::bitflags! {
    /// The cache control bits of a memory instruction. On an atomic, `GLC` asks for the old value.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct CachePolicy: u8 {
        const GLC = 1;
        const SLC = 2;
        const DLC = 4;
    }
}

/// A scalar memory instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Smem {
    pub op: Opcode,
    pub dst: Sgpr,
    /// An address or a buffer descriptor.
    pub base: Sgpr,
    /// A byte offset, or [`Sgpr::NULL`].
    pub soffset: Sgpr,
    /// In bytes: 21 bits, signed. Buffer loads need it non-negative.
    pub offset: i32,
    pub cache: CachePolicy,
}

impl Smem {
    pub const fn new(op: Opcode, dst: Sgpr, base: Sgpr, offset: i32) -> Smem {
        Smem { op, dst, base, soffset: Sgpr::NULL, offset, cache: CachePolicy::empty() }
    }
}

/// The factor applied to a floating-point result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputScale {
    #[default]
    One,
    Two,
    Four,
    Half,
}

/// Which lane of its row of 16 each lane reads under DPP16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppControl {
    /// Two bits per lane of a quad.
    QuadPerm(u8),
    /// Lane `i` reads lane `i + n`.
    RowShl(u8),
    /// Lane `i` reads lane `i - n`.
    RowShr(u8),
    RowRor(u8),
    RowMirror,
    RowHalfMirror,
    RowShare(u8),
    RowXmask(u8),
}

impl DppControl {
    pub const fn quad_perm(lanes: [u8; 4]) -> DppControl {
        DppControl::QuadPerm(lanes[0] | lanes[1] << 2 | lanes[2] << 4 | lanes[3] << 6)
    }
}

/// Makes the first source, a VGPR, come from another lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dpp {
    #[default]
    None,
    Row {
        control: DppControl,
        /// Which rows of 16 lanes write their result.
        row_mask: u8,
        /// Which quads of each row write their result.
        bank_mask: u8,
        /// A lane with no valid source reads zero, where otherwise it would not write.
        bound_zero: bool,
        fetch_inactive: bool,
    },
    /// DPP8: three bits per lane of a group of eight, the lowest for lane 0.
    Octet { lanes: [u8; 3], fetch_inactive: bool },
}

impl Dpp {
    /// DPP16 for all lanes, reading zero where there is no active source lane.
    pub const fn row(control: DppControl) -> Dpp {
        Dpp::Row { control, row_mask: 15, bank_mask: 15, bound_zero: true, fetch_inactive: false }
    }

    /// DPP8 in which lane `i` of each eight reads lane `lanes[i]`.
    pub fn octet(lanes: [u8; 8], fetch_inactive: bool) -> Dpp {
        let [a, b, c, _] = lanes.iter().rev().fold(0u32, |bits, &lane| bits << 3 | u32::from(lane)).to_le_bytes();
        Dpp::Octet { lanes: [a, b, c], fetch_inactive }
    }

    /// The inverse of [`Dpp::octet`].
    pub fn octet_lanes([a, b, c]: [u8; 3]) -> [u8; 8] {
        std::array::from_fn(|lane| (u32::from_le_bytes([a, b, c, 0]) >> (3 * lane)) as u8 & 7)
    }
}

/// A vector ALU instruction: VOP1, VOP2, VOPC, VOP3, VOP3P or VINTERP. It encodes in the shortest form that fits.
///
/// Lane masks are always named, even where the short forms imply VCC. In the modifier masks, bit `i` is source `i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Valu {
    pub op: Opcode,
    /// A VGPR; an SGPR for comparisons and lane reads; EXEC for `v_cmpx`.
    pub dst: Operand,
    /// Where a [`Flags::CARRY_OUT`] opcode writes its mask.
    pub carry: Sgpr,
    /// In assembly order: `v_fmamk` has its literal second. The accumulator of `v_fmac` is not listed.
    pub src: [Operand; 3],
    pub abs: u8,
    /// For packed operations, negates the low halves; for `iu8` and `iu4` operations, marks signed sources.
    pub neg: u8,
    pub neg_hi: u8,
    /// Selects the high half of 16-bit sources, and with [`Valu::DST_HIGH`] of the destination. For packed operations,
    /// the half that feeds the low result. For `v_permlane16`, bit 0 fetches inactive lanes and bit 1 is bound control.
    pub opsel: u8,
    /// For packed operations, the half that feeds the high result; for `v_fma_mix`, marks f16 sources.
    pub opsel_hi: u8,
    pub clamp: bool,
    pub scale: OutputScale,
    pub dpp: Dpp,
    /// For VINTERP: waits until at most this many exports and parameter loads are outstanding; 7 does not wait.
    pub wait_exp: u8,
    /// Uses VOP3 although a 32-bit form would fit.
    pub force_long: bool,
}

impl Valu {
    /// The bit of `opsel` that selects the destination's high half.
    pub const DST_HIGH: u8 = 8;

    /// An instruction without modifiers, whose carry goes to VCC.
    #[inline]
    pub fn new(op: Opcode, dst: impl Into<Operand>, src: &[Operand]) -> Valu {
        let packed = op.encoding() == Encoding::Vop3p && !op.has(Flags::MIXED);
        Valu {
            op,
            dst: dst.into(),
            carry: Sgpr::VCC,
            src: padded(src),
            abs: 0,
            neg: 0,
            neg_hi: 0,
            opsel: 0,
            opsel_hi: if packed { 7 } else { 0 },
            clamp: false,
            scale: OutputScale::One,
            dpp: Dpp::None,
            wait_exp: 7,
            force_long: false,
        }
    }

    /// The source that goes in the VGPR-only field of VOP2 and VOPC.
    #[inline]
    pub(super) const fn short_second_source(op: Opcode) -> usize {
        if op.has(Flags::LITERAL_FACTOR) { 2 } else { 1 }
    }

    /// Whether VOP1, VOP2 or VOPC can express the instruction.
    #[inline]
    pub fn fits_short(&self) -> bool {
        let info = self.op.info();
        let registers_fit = match info.encoding {
            Encoding::Vop1 => true,
            Encoding::Vop2 => {
                self.src[Self::short_second_source(self.op)].is_vgpr()
                    && (info.src[2] != Type::Mask || self.src[2] == Operand::VCC)
                    && (!self.op.has(Flags::CARRY_OUT) || self.carry == Sgpr::VCC)
            }
            Encoding::Vopc => self.src[1].is_vgpr() && (self.dst == Operand::VCC || self.op.has(Flags::WRITES_EXEC)),
            _ => false,
        };
        // The short forms spend the top bit of a 16-bit operand's register number on its half.
        let half_fits = |operand: Operand, ty: Type, select: u8| match operand {
            Operand::Vgpr(Vgpr(index)) if ty.is_16_bit() => index < 128,
            _ => self.opsel & select == 0,
        };
        registers_fit
            && !self.clamp
            && self.scale == OutputScale::One
            && (self.abs | self.neg == 0 || matches!(self.dpp, Dpp::Row { .. }))
            && half_fits(self.dst, info.dst, Self::DST_HIGH)
            && (0..info.sources()).all(|index| half_fits(self.src[index], info.src[index], 1 << index))
    }

    /// Whether the instruction encodes as VOP1, VOP2 or VOPC.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.op.has(Flags::SHORT_ONLY) || (!self.force_long && self.fits_short())
    }
}

/// One operation of a dual-issue pair. Its sources are those of the same [`Valu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DualHalf {
    pub op: Opcode,
    pub dst: Vgpr,
    pub src: [Operand; 3],
}

impl DualHalf {
    pub fn new(op: Opcode, dst: Vgpr, src: &[Operand]) -> DualHalf {
        DualHalf { op, dst, src: padded(src) }
    }

    /// The same operation as an instruction of its own.
    pub fn alone(&self) -> Valu {
        Valu::new(self.op, self.dst, &self.src)
    }
}

/// Two vector operations issued together (VOPD, wave32 only). Both read their sources before either writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dual {
    pub x: DualHalf,
    pub y: DualHalf,
}

/// `lds_param_load` or `lds_direct_load`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LdsDir {
    pub op: Opcode,
    pub dst: Vgpr,
    pub attribute: u8,
    pub channel: u8,
    /// Waits until at most this many vector ALU instructions are outstanding; 15 does not wait.
    pub wait_vdst: u8,
}

/// An LDS or GDS instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ds {
    pub op: Opcode,
    pub dst: Vgpr,
    pub addr: Vgpr,
    /// For `ds_cmpstore`, the new value and then the one to compare with.
    pub data: [Vgpr; 2],
    /// In bytes; with [`Flags::TWO_ADDRESSES`], two 8-bit offsets in elements, the first in the low byte.
    pub offset: u16,
    pub gds: bool,
}

impl Ds {
    pub const fn new(op: Opcode, addr: Vgpr, offset: u16) -> Ds {
        Ds { op, dst: Vgpr(0), addr, data: [Vgpr(0); 2], offset, gds: op.has(Flags::GDS_ONLY) }
    }
}

/// A buffer instruction: MUBUF or MTBUF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub op: Opcode,
    /// The source, the destination, or for an atomic both.
    pub data: Vgpr,
    /// The index if `idxen`, then the offset if `offen`.
    pub addr: Vgpr,
    pub resource: Sgpr,
    /// An SGPR or an inline constant.
    pub soffset: Operand,
    /// In bytes: 12 bits.
    pub offset: u16,
    pub offen: bool,
    pub idxen: bool,
    /// The data format of an MTBUF instruction.
    pub format: u8,
    /// Also loads the residency status.
    pub tfe: bool,
    pub cache: CachePolicy,
}

impl Buffer {
    /// An access at a constant offset.
    pub const fn new(op: Opcode, data: Vgpr, resource: Sgpr, offset: u16) -> Buffer {
        let (addr, soffset, cache) = (Vgpr(0), Operand::ZERO, CachePolicy::empty());
        Buffer { op, data, addr, resource, soffset, offset, offen: false, idxen: false, format: 0, tfe: false, cache }
    }
}

/// A flat, global or scratch instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flat {
    pub op: Opcode,
    pub dst: Vgpr,
    pub data: Vgpr,
    /// A 64-bit address, or a 32-bit offset with `base` or in scratch. Only scratch can do without.
    pub addr: Option<Vgpr>,
    /// A 64-bit address for global memory, a 32-bit offset for scratch.
    pub base: Option<Sgpr>,
    /// In bytes: 13 bits, signed. Flat instructions need it non-negative.
    pub offset: i16,
    pub cache: CachePolicy,
}

impl Flat {
    pub const fn new(op: Opcode, addr: Option<Vgpr>, base: Option<Sgpr>, offset: i16) -> Flat {
        Flat { op, dst: Vgpr(0), data: Vgpr(0), addr, base, offset, cache: CachePolicy::empty() }
    }
}

/// Which coordinates an image instruction supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dim {
    D1,
    D2,
    D3,
    Cube,
    D1Array,
    D2Array,
    D2Msaa,
    D2MsaaArray,
}

impl Dim {
    pub const ALL: [Dim; 8] =
        [Dim::D1, Dim::D2, Dim::D3, Dim::Cube, Dim::D1Array, Dim::D2Array, Dim::D2Msaa, Dim::D2MsaaArray];

    /// How many coordinates, counting layer, face and sample.
    pub const fn coordinates(self) -> u8 {
        [1, 2, 3, 3, 2, 3, 3, 4][self as usize]
    }

    /// How many coordinates have derivatives.
    pub const fn gradients(self) -> u8 {
        [1, 2, 3, 2, 1, 2, 2, 2][self as usize]
    }
}

/// An image or BVH instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub op: Opcode,
    /// The source, the destination, or for an atomic both.
    pub data: Vgpr,
    /// With `nsa`, one register per address dword, the last starting all that remain; for BVH, one per field.
    /// Otherwise the first starts them all.
    pub addr: [Vgpr; 5],
    pub nsa: bool,
    pub resource: Sgpr,
    pub sampler: Sgpr,
    pub dmask: u8,
    pub dim: Dim,
    pub unorm: bool,
    pub r128: bool,
    pub a16: bool,
    pub d16: bool,
    pub tfe: bool,
    pub lwe: bool,
    pub cache: CachePolicy,
}

impl Image {
    /// An instruction with consecutive address registers.
    pub const fn new(op: Opcode, dim: Dim, data: Vgpr, dmask: u8, addr: Vgpr, resource: Sgpr) -> Image {
        let bvh = op.has(Flags::BVH);
        Image {
            op,
            data,
            addr: [addr, Vgpr(0), Vgpr(0), Vgpr(0), Vgpr(0)],
            nsa: false,
            resource,
            sampler: Sgpr(0),
            dmask,
            dim,
            unorm: bvh,
            r128: bvh,
            a16: false,
            d16: false,
            tfe: false,
            lwe: false,
            cache: CachePolicy::empty(),
        }
    }
}

/// Where an export goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExportTarget(pub u8);

impl ExportTarget {
    pub const DEPTH: ExportTarget = ExportTarget(8);
    pub const PRIMITIVE: ExportTarget = ExportTarget(20);

    /// Colour attachment 0 to 7.
    pub const fn colour(index: u8) -> ExportTarget {
        ExportTarget(index)
    }

    /// Position vector 0 to 4.
    pub const fn position(index: u8) -> ExportTarget {
        ExportTarget(12 + index)
    }

    /// Blend source 0 or 1.
    pub const fn dual_source(index: u8) -> ExportTarget {
        ExportTarget(21 + index)
    }
}

/// `exp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export {
    pub target: ExportTarget,
    pub src: [Option<Vgpr>; 4],
    pub done: bool,
    /// Takes the row from M0.
    pub row: bool,
}
