//! A kernel's pointers: a 64-bit address, and an [`origin`] that says what it points into.
//!
//! An address is the same number in every storage class, and null is 0. Shared and private memory lie behind two high
//! words that no GPU address has. The origin is an ordinary value that passes through phis, selects and calls, so
//! where the builder can fold it, a generic pointer is resolved. Memory holds only the address. A pointer that comes
//! from there, or from an integer, finds its origin by testing its high word.

use ochre_ir::{AccessFlags, Value};
use spirv::{MemorySemantics, Op, StorageClass};

use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::Int;
use crate::reader::{Id, Inst};
use crate::translate::Translator;
use crate::translate::values::Target;
use crate::types::{Kind, Scalar, Shape, TypeId};

pub const SHARED_HIGH_WORD: u32 = 0x1000_0000;
pub const PRIVATE_HIGH_WORD: u32 = 0x2000_0000;

/// Those below [`origin::SHARED`] are in global memory, and are the objects of their accesses.
pub mod origin {
    /// Anywhere in global memory.
    pub const GLOBAL: u32 = 0;
    /// Anywhere but behind a `restrict` argument. Each of those has one of the next numbers.
    pub const UNRESTRICTED: u32 = 1;
    pub const SHARED: u32 = 64;
    /// Any private variable whose address has been stored or made an integer.
    pub const EXPOSED: u32 = 65;
    /// Each private variable has a number from here on.
    pub const FIRST_VARIABLE: u32 = 66;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Global,
    Shared,
    Private,
}

impl Region {
    /// `None` for a generic pointer.
    pub fn of_class(class: StorageClass) -> Option<Self> {
        match class {
            StorageClass::Generic => None,
            StorageClass::Workgroup => Some(Self::Shared),
            StorageClass::Function | StorageClass::Input => Some(Self::Private),
            _ => Some(Self::Global),
        }
    }

    fn of_origin(origin: u32) -> Self {
        match origin {
            ..origin::SHARED => Self::Global,
            origin::SHARED => Self::Shared,
            _ => Self::Private,
        }
    }

    /// A Bool.
    pub fn holds(self, origin: Int) -> Int {
        match self {
            Self::Global => origin.below(i64::from(origin::SHARED)),
            Self::Shared => origin.equals(i64::from(origin::SHARED)),
            Self::Private => origin.word(origin::SHARED).below(origin),
        }
    }
}

/// A pointer, with what is known about the accesses through it.
#[derive(Clone, Copy)]
pub struct Address {
    pub value: Value,
    pub origin: Value,
    /// `None` if it is found only at run time.
    pub region: Option<Region>,
    pub align: u32,
    pub flags: AccessFlags,
}

impl Translator<'_> {
    /// With the pointee.
    pub(super) fn address(&mut self, id: Id) -> Result<(Address, TypeId)> {
        let operand = self.operand(id)?;
        let (class, pointee) = self.c_pointer(operand.ty)?;
        let [value, origin] = [0, 1].map(|slot| self.slots[operand.start as usize + slot]);
        let region = Region::of_class(class).or(self.b.constant(origin).map(Region::of_origin));
        let mut flags = AccessFlags::empty();
        flags.set(AccessFlags::READ_ONLY, class == StorageClass::UniformConstant);
        Ok((Address { value, origin, region, align: self.c_type(pointee).align, flags }, pointee))
    }

    pub(super) fn fixed_address(&mut self, value: Value, origin: u32, align: u32) -> Address {
        let region = Some(Region::of_origin(origin));
        Address { value, origin: self.b.word(origin), region, align, flags: AccessFlags::empty() }
    }

    pub(super) fn define_address(&mut self, target: Target, address: Address) -> Result<()> {
        self.pointer_type(target.ty)?;
        self.define_slots(target, &[address.value, address.origin])
    }

    /// The origin of an address that has come without one.
    pub(super) fn recover_origin(&mut self, address: Value, class: StorageClass) -> Value {
        match Region::of_class(class) {
            Some(Region::Global) => self.b.word(origin::GLOBAL),
            Some(Region::Shared) => self.b.word(origin::SHARED),
            Some(Region::Private) => self.b.word(origin::EXPOSED),
            None => self.int_formula(address, |address| {
                let has = |high: u32| address.top().equals(i64::from(high));
                let otherwise = address.word(origin::EXPOSED).when(has(PRIVATE_HIGH_WORD), i64::from(origin::GLOBAL));
                address.word(origin::SHARED).when(has(SHARED_HIGH_WORD), otherwise)
            }),
        }
    }

    /// Notes that an address goes on without its origin.
    pub(super) fn expose(&mut self, origin: Value, class: StorageClass) {
        if matches!(Region::of_class(class), None | Some(Region::Private)) {
            self.kernel.frame.expose(self.b.constant(origin));
        }
    }

    /// Moves on by `stride` bytes for each step of a signed index, which is a Word or a Pair.
    pub(super) fn displaced(&mut self, address: Address, index: Value, stride: u32) -> Address {
        let value = self.int_formula(address.value, |value| match (address.region, value.with(index)) {
            (Some(Region::Shared | Region::Private), index) => {
                (value.bottom() + index.bottom() * i64::from(stride)).with_top(value.top())
            }
            (_, index) => value + index.resize(if index.is_pair() { 64 } else { 32 }, 64, true) * i64::from(stride),
        });
        let step = self.b.wide_constant(index).map_or(stride, |index| stride.wrapping_mul(index as u32));
        Address { value, align: 1 << (address.align | step).trailing_zeros(), ..address }
    }

    pub(super) fn advanced(&mut self, address: Address, bytes: u32) -> Address {
        let one = self.b.word(1);
        self.displaced(address, one, bytes)
    }

    /// An integer of any width, as a Word or a Pair.
    pub(super) fn signed_index(&mut self, id: Id) -> Result<Value> {
        let (index, bits) = self.integer(id)?;
        Ok(self.int_formula(index, |index| index.extend(bits, true)))
    }

    pub(super) fn offset_pointer(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([base], mut indices) = operands.split()?;
        let (mut address, mut ty) = self.address(base)?;
        if matches!(inst.op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain) {
            let ([_, element], rest) = operands.split()?;
            let element = self.signed_index(element)?;
            (address, indices) = (self.displaced(address, element, self.c_type(ty).bytes), rest);
        }
        for &id in indices {
            (address, ty) = match self.types[ty].kind {
                Kind::Struct { .. } => {
                    let index = self.literal(id)?;
                    let member = self.types.part(ty, index)?.0;
                    (self.advanced(address, self.member_offset(ty, index)), member)
                }
                Kind::Array { element, .. } | Kind::Vector { component: element, .. } => {
                    let index = self.signed_index(id)?;
                    (self.displaced(address, index, self.c_type(element).bytes), element)
                }
                _ => bail!(Invalid, "{} cannot be indexed", self.types.describe(ty)),
            };
        }
        self.define_address(target, address)
    }

    pub(super) fn relate_pointers(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [first, second] = operands.first()?;
        let ((a, pointee), (b, _)) = (self.address(first)?, self.address(second)?);
        let result = match inst.op {
            Op::PtrEqual => self.b.equal(a.value, b.value),
            Op::PtrNotEqual => self.b.unequal(a.value, b.value),
            _ => return self.define_distance(target, [a.value, b.value], self.c_type(pointee).bytes.max(1)),
        };
        self.define_components(target, Few::one(result), Shape::BOOL)
    }

    /// Only an explicit cast changes the address: to null, if it lies elsewhere.
    pub(super) fn cast_pointer(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let (mut address, _) = self.address(operands.first::<1>()?[0])?;
        if let (Op::GenericCastToPtrExplicit, Some(region)) = (inst.op, Region::of_class(self.c_pointer(target.ty)?.0))
        {
            let origin = address.origin;
            let fits = self.int_formula(origin, |origin| region.holds(origin));
            address.value = self.int_formula(address.value, |value| value.when(value.with(fits), 0));
            address.origin = self.b.select(fits, origin, origin::GLOBAL);
        }
        self.define_address(target, address)
    }

    /// `get_fence`.
    pub(super) fn fence_of_pointer(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let (address, _) = self.address(operands.first::<1>()?[0])?;
        let semantics = self.int_formula(address.origin, |origin| {
            let global =
                origin.word(MemorySemantics::CROSS_WORKGROUP_MEMORY.bits()).when(Region::Global.holds(origin), 0);
            origin.word(MemorySemantics::WORKGROUP_MEMORY.bits()).when(Region::Shared.holds(origin), global)
        });
        self.define_components(target, Few::one(semantics), Shape::WORD)
    }

    /// A bit cast, or a conversion between a pointer and an integer.
    pub(super) fn reinterpret(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [source] = operands.first()?;
        let operand = self.operand(source)?;
        match [operand.ty, target.ty].map(|ty| self.c_type(ty).class) {
            [Some(_), Some(_)] => self.cast_pointer(inst),
            [Some(class), None] => {
                let (address, _) = self.address(source)?;
                self.expose(address.origin, class);
                if inst.op == Op::Bitcast {
                    return self.define_recast(target, &[address.value], Shape::LONG);
                }
                let bits = self.shape(target.ty)?.int_bits()?;
                let number = self.int_formula(address.value, |value| value.resize(64, bits, false));
                self.define_components(target, Few::one(number), Scalar::Int(bits).times(1))
            }
            [None, Some(class)] => {
                let (components, shape) = self.vector(source)?;
                let value = if inst.op == Op::Bitcast {
                    self.recast(&components, shape, Shape::LONG)?[0]
                } else {
                    let bits = shape.int_bits()?;
                    self.int_formula(components[0], |number| number.resize(bits, 64, false))
                };
                let origin = self.recover_origin(value, class);
                self.define_slots(target, &[value, origin])
            }
            [None, None] if self.has_wide_vector(inst) => {
                let (components, shape) = self.vector(source)?;
                self.define_recast(target, &components, shape)
            }
            [None, None] => {
                ensure!(inst.op == Op::Bitcast, "neither the operand nor the result is a pointer");
                self.execute(inst)
            }
        }
    }
}
