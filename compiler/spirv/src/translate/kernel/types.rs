//! A kernel's types, with the layout that OpenCL C gives them.
//!
//! The rest of the translator sees a vector of 8 or 16 as an array, an event as a number, and every pointer as generic.

use hashbrown::HashMap;
use spirv::{AccessQualifier, Decoration, Op, StorageClass};

use crate::error::{Result, bail, ensure, error};
use crate::reader::{Id, Inst, enumerant};
use crate::translate::Translator;
use crate::translate::values::Meaning;
use crate::types::{Kind, Scalar, Shape, Traits, TypeId};

#[derive(Clone, Copy)]
pub struct CType {
    pub bytes: u32,
    pub align: u32,
    /// For a pointer.
    pub class: Option<StorageClass>,
    /// For a vector of 8 or 16.
    pub wide: Option<Shape>,
    pub holds_pointers: bool,
    /// Where a struct's members start in [`CTypes::offsets`].
    first_offset: u32,
}

impl CType {
    const EMPTY: Self = Self { bytes: 0, align: 1, class: None, wide: None, holds_pointers: false, first_offset: 0 };

    /// Three components take the room of four.
    fn of_numbers(shape: Shape) -> Self {
        let bytes = in_memory(shape.scalar).bytes() * u32::from(shape.count).next_power_of_two();
        Self { bytes, align: bytes, ..Self::EMPTY }
    }
}

pub fn in_memory(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Bool { Scalar::Int(8) } else { scalar }
}

#[derive(Default)]
pub struct CTypes {
    /// By id.
    types: Vec<CType>,
    offsets: Vec<u32>,
    /// Types that the module need not declare.
    shapes: Option<HashMap<Shape, TypeId>>,
}

impl Translator<'_> {
    pub(super) fn c_type(&self, ty: TypeId) -> CType {
        self.kernel.types.types.get(self.types[ty].id as usize).copied().unwrap_or(CType::EMPTY)
    }

    pub(super) fn member_offset(&self, ty: TypeId, index: u32) -> u32 {
        self.kernel.types.offsets[(self.c_type(ty).first_offset + index) as usize]
    }

    /// A pointer type's storage class and pointee.
    pub(super) fn c_pointer(&self, ty: TypeId) -> Result<(StorageClass, TypeId)> {
        let pointee = self.pointer_type(ty)?.1;
        Ok((self.c_type(ty).class.unwrap_or(StorageClass::Generic), pointee))
    }

    pub(super) fn type_of_shape(&mut self, shape: Shape) -> Result<TypeId> {
        if let Some(&ty) = self.kernel.types.shapes.get_or_insert_default().get(&shape) {
            return Ok(ty);
        }
        let kind = match shape.count {
            1 => Kind::Scalar { scalar: shape.scalar, signed: false },
            _ => Kind::Vector { component: self.type_of_shape(shape.scalar.times(1))?, shape },
        };
        let ty = self.types.add(Id::MAX, kind, Traits::default())?;
        self.kernel.types.shapes.get_or_insert_default().insert(shape, ty);
        Ok(ty)
    }

    pub(super) fn declare_c_type(&mut self, inst: Inst) -> Result<()> {
        const GENERIC: u32 = StorageClass::Generic as u32;
        let ([id], operands) = inst.split()?;
        let mut declare_as = |op, operands: &[u32]| self.declare_type(Inst { op, operands, ..inst });
        match (inst.op, operands) {
            (Op::TypeForwardPointer, _) => declare_as(inst.op, &[id, GENERIC])?,
            (Op::TypePointer, &[_, pointee]) => declare_as(inst.op, &[id, GENERIC, pointee])?,
            (Op::TypeEvent, _) => declare_as(Op::TypeInt, &[id, 64, 0])?,
            (Op::TypeOpaque, _) => declare_as(Op::TypeVoid, &[id])?,
            (Op::TypeImage, &[texel, dim, depth, arrayed, multisampled, _, _, ref access @ ..]) => {
                let is_written = access.first().is_some_and(|&access| access != AccessQualifier::ReadOnly as u32);
                declare_as(inst.op, &[id, texel, dim, depth, arrayed, multisampled, 1 + u32::from(is_written)])?;
            }
            (Op::TypeVector, &[component, length @ (8 | 16)]) => {
                let element = self.ty(component)?;
                ensure!(self.shape(element)?.count == 1, "a vector of {}", self.types.describe(element));
                let ty = self.types.add(id, Kind::Array { element, length: Some(length) }, Traits::default())?;
                self.assign(id, Meaning::Type(ty))?;
            }
            _ => self.declare_type(inst)?,
        }
        let c_type = self.lay_out(self.ty(id)?, inst)?;
        self.kernel.types.types.resize(self.module.bound(), CType::EMPTY);
        self.kernel.types.types[id as usize] = c_type;
        Ok(())
    }

    fn lay_out(&mut self, ty: TypeId, inst: Inst) -> Result<CType> {
        let too_large = || error!(TooLarge, "a type takes more than 4 GiB");
        Ok(match (self.types[ty].shape(), self.types[ty].kind) {
            (Some(shape), _) => CType::of_numbers(shape),
            (_, Kind::Pointer { .. }) => {
                let class = Some(enumerant!(StorageClass, inst.first::<2>()?[1])?);
                CType { class, holds_pointers: true, ..CType::of_numbers(Shape::LONG) }
            }
            (_, Kind::Array { element, length: Some(length) }) if inst.op == Op::TypeVector => {
                let shape = self.shape(element)?.scalar.times(length as u8);
                CType { wide: Some(shape), ..CType::of_numbers(shape) }
            }
            (_, Kind::Array { element, length }) => {
                let CType { bytes, align, holds_pointers, .. } = self.c_type(element);
                let bytes = bytes.checked_mul(length.unwrap_or(0)).ok_or_else(too_large)?;
                CType { bytes, align, holds_pointers, ..CType::EMPTY }
            }
            (_, Kind::Struct { count, .. }) => {
                let is_packed = self.module.has(self.types[ty].id, Decoration::CPacked);
                let mut whole = CType { first_offset: self.kernel.types.offsets.len() as u32, ..CType::EMPTY };
                for index in 0..count as usize {
                    let member = self.c_type(self.types.members(ty)[index].ty);
                    let align = if is_packed { 1 } else { member.align };
                    let offset = whole.bytes.checked_next_multiple_of(align).ok_or_else(too_large)?;
                    self.kernel.types.offsets.push(offset);
                    whole.bytes = offset.checked_add(member.bytes).ok_or_else(too_large)?;
                    whole.align = whole.align.max(align);
                    whole.holds_pointers |= member.holds_pointers;
                }
                CType { bytes: whole.bytes.checked_next_multiple_of(whole.align).ok_or_else(too_large)?, ..whole }
            }
            (_, Kind::Void | Kind::Function | Kind::Image(_) | Kind::Sampler | Kind::SampledImage(_)) => CType::EMPTY,
            _ => bail!(Unsupported, "this type, in a kernel"),
        })
    }
}
