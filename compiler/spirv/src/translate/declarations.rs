//! Types and constants. Specialization happens here, and the builder's folding evaluates `OpSpecConstantOp`.

use ochre_ir::{AccessFlags, Float};
use smallvec::SmallVec;
use spirv::{Decoration, Op};

use super::Translator;
use super::values::{Meaning, Target};
use super::variables::access_flags;
use crate::error::{Result, bail, ensure};

use crate::reader::{Id, Inst, enumerant};
use crate::types::{ImageType, Kind, Layout, MatrixLayout, Member, Scalar, Traits};

impl Translator<'_> {
    pub(super) fn declare_types_and_constants(&mut self) -> Result<()> {
        for &inst in &self.module.declarations {
            let declared = match inst.op {
                Op::Variable => continue,
                op if op.is_type() => self.declare_type(inst),
                _ => self.declare_constant(inst),
            };
            declared.map_err(|error| inst.blame(error))?;
        }
        Ok(())
    }

    pub(super) fn declare_type(&mut self, inst: Inst) -> Result<()> {
        let ([id], operands) = inst.split()?;
        let count_of = |count: u32, what: &str| match count {
            2..=4 => Ok(count as u8),
            _ => bail!(Unsupported, "{count} {what}; there can be 2 to 4"),
        };
        let kind = match (inst.op, operands) {
            (Op::TypeVoid, _) => Kind::Void,
            (Op::TypeBool, _) => Kind::Scalar { scalar: Scalar::Bool, signed: false },
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), signed]) => {
                Kind::Scalar { scalar: Scalar::Int(bits as u8), signed: signed != 0 }
            }
            (Op::TypeFloat, &[bits @ (16 | 32 | 64)]) => {
                let format = [Float::F16, Float::F32, Float::F64][bits as usize / 32];
                Kind::Scalar { scalar: Scalar::Float(format), signed: false }
            }
            (Op::TypeInt | Op::TypeFloat, &[bits, ..]) => bail!(Unsupported, "this kind of {bits}-bit number"),
            (Op::TypeVector, &[component, count]) => {
                let component = self.ty(component)?;
                let Kind::Scalar { scalar, .. } = self.types[component].kind else {
                    bail!(Invalid, "a vector of {}", self.types.describe(component));
                };
                Kind::Vector { component, shape: scalar.times(count_of(count, "components")?) }
            }
            (Op::TypeMatrix, &[column, count]) => {
                let column = self.ty(column)?;
                let shape = self.shape(column)?;
                ensure!(shape.count > 1 && shape.format().is_ok(), "a matrix with columns of {shape}");
                Kind::Matrix { column, columns: count_of(count, "columns")? }
            }
            (Op::TypeArray, &[element, length]) => {
                let length = self.literal(length)?;
                ensure!(length > 0, "an array of length 0");
                Kind::Array { element: self.ty(element)?, length: Some(length) }
            }
            (Op::TypeRuntimeArray, &[element]) => Kind::Array { element: self.ty(element)?, length: None },
            (Op::TypeNodePayloadArrayAMDX, &[element]) => Kind::Payloads { element: self.ty(element)? },
            (Op::TypeCooperativeMatrixKHR, _) => return self.declare_cooperative_matrix(inst),
            (Op::TypeStruct, members) => return self.declare_struct(id, members),
            (Op::TypeForwardPointer, &[class]) => Kind::Pointer { class: enumerant!(StorageClass, class)?, pointee: 0 },
            (Op::TypePointer, &[class, pointee]) => {
                if let Meaning::Type(forward) = self.meaning(id) {
                    ensure!(self.types.complete_pointer(forward, pointee), "%{id} is defined twice");
                    return Ok(());
                }
                Kind::Pointer { class: enumerant!(StorageClass, class)?, pointee }
            }
            (Op::TypeFunction, _) => Kind::Function,
            (Op::TypeImage, &[_, dim, _, arrayed, multisampled, sampled, ..]) => Kind::Image(ImageType {
                dim: enumerant!(Dim, dim)?,
                arrayed: arrayed != 0,
                multisampled: multisampled != 0,
                storage: sampled == 2,
            }),
            (Op::TypeSampler, _) => Kind::Sampler,
            (Op::TypeAccelerationStructureKHR, _) => Kind::AccelerationStructure,
            (Op::TypeRayQueryKHR, _) => {
                self.rays.declares_queries = true;
                Kind::RayQuery
            }
            (Op::TypeSampledImage, &[image]) => match self.types[self.ty(image)?].kind {
                Kind::Image(image) => Kind::SampledImage(image),
                _ => bail!(Invalid, "%{image} is not an image type"),
            },
            (op, _) if op as u32 <= Op::TypeForwardPointer as u32 => bail!(Invalid, "a malformed or non-Vulkan type"),
            _ => bail!(Unsupported, "this type"),
        };
        let traits = Traits { array_stride: self.module.decoration(id, Decoration::ArrayStride), ..Traits::default() };
        let ty = self.types.add(id, kind, traits)?;
        self.assign(id, Meaning::Type(ty))
    }

    fn declare_struct(&mut self, id: Id, member_types: &[Id]) -> Result<()> {
        let blank = |ty| Member { ty, offsets: [0; 4], matrix: MatrixLayout::default(), flags: AccessFlags::empty() };
        let members = member_types.iter().map(|&ty| self.ty(ty).map(blank));
        let (mut members, mut traits) = (members.collect::<Result<SmallVec<[Member; 8]>>>()?, Traits::default());
        for decoration in self.module.decorations_with_members(id) {
            let Some(index) = decoration.member else {
                traits.block |= decoration.kind == Decoration::Block;
                traits.buffer_block |= decoration.kind == Decoration::BufferBlock;
                continue;
            };
            let Some(member) = members.get_mut(index as usize) else {
                bail!(Invalid, "a decoration names member {index}, which the struct lacks");
            };
            match decoration.kind {
                Decoration::Offset => member.offsets[Layout::Explicit as usize] = decoration.value,
                Decoration::MatrixStride => member.matrix.stride = decoration.value,
                Decoration::RowMajor => member.matrix.row_major = true,
                kind => member.flags |= access_flags(kind),
            }
        }
        let ty = self.types.add_struct(id, &members, traits)?;
        self.assign(id, Meaning::Type(ty))
    }

    fn specialization(&self, id: Id) -> Option<u64> {
        let spec_id = self.module.decoration(id, Decoration::SpecId)?;
        self.options.specialization.iter().find(|constant| constant.id == spec_id).map(|constant| constant.bits)
    }

    pub(super) fn declare_constant(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        match inst.op {
            Op::ConstantTrue | Op::ConstantFalse | Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let default = matches!(inst.op, Op::ConstantTrue | Op::SpecConstantTrue);
                self.expect_shape(target.ty, Scalar::Bool.times(1))?;
                let truth = self.b.bool(self.specialization(target.id).map_or(default, |bits| bits != 0));
                self.define_slots(target, &[truth])
            }
            Op::Constant | Op::SpecConstant => self.declare_number(target, operands),
            Op::ConstantComposite | Op::SpecConstantComposite => self.construct(target, operands.operands),
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                self.replicate(target, operands)
            }
            Op::Undef => self.composite(target, operands),
            Op::ConstantNull => {
                let value = self.filled(target.ty, true)?;
                self.define(target.id, value)
            }
            Op::SpecConstantOp => {
                let ([op], rest) = operands.split()?;
                let operands: SmallVec<[u32; 8]> = inst.operands[..2].iter().chain(rest).copied().collect();
                let operation = Inst { op: enumerant!(Op, op)?, operands: &operands, ..inst };
                if self.module.is_kernel { self.declare_expression(operation) } else { self.compute(operation) }
            }
            _ => bail!(Unsupported, "this kind of constant"),
        }
    }

    fn declare_number(&mut self, target: Target, literal: Inst) -> Result<()> {
        let (scalar, signed) = match self.types[target.ty].kind {
            Kind::Scalar { scalar, signed } if scalar != Scalar::Bool => (scalar, signed),
            _ => bail!(Invalid, "a number of type {}", self.types.describe(target.ty)),
        };
        let [low, high] = if scalar.bytes() == 8 { literal.first()? } else { [literal.first::<1>()?[0], 0] };
        let bits = self.specialization(target.id).unwrap_or(u64::from(high) << 32 | u64::from(low));
        // Either extension is right. A small negative number makes an inline constant.
        let unused = 64 - 8 * scalar.bytes();
        let bits = if signed { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused };
        let value = self.b.typed_constant(scalar.ir_type(), bits);
        self.define_slots(target, &[value])
    }
}
