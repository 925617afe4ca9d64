//! A module's types, constants and decorations, and what they say about a variable.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use ash::vk::DescriptorType as Type;
use spirv::{Decoration, Dim, ImageFormat, Op, StorageClass as Class};

use super::{Contents, Data, ImageType, Number, Scalar, Slot};

/// How many descriptors an unsized (bindless) array is given.
const BINDLESS_COUNT: u32 = 1024;

#[derive(Default)]
pub struct Globals<'a> {
    /// Types by id, with the operands after the id; constants likewise.
    pub definitions: HashMap<u32, (Op, &'a [u32])>,
    pub decorations: HashMap<(u32, u32), u32>,
    /// By struct, member and decoration.
    pub member_decorations: HashMap<[u32; 3], u32>,
}

impl Globals<'_> {
    pub fn get(&self, id: u32) -> Result<(Op, &[u32])> {
        self.definitions.get(&id).copied().context("a type or array length that reflection cannot follow")
    }

    pub fn decoration(&self, id: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(id, decoration as u32)).copied()
    }

    fn member_decoration(&self, id: u32, member: u32, decoration: Decoration) -> Option<u32> {
        self.member_decorations.get(&[id, member, decoration as u32]).copied()
    }

    fn length(&self, id: u32) -> Result<u32> {
        self.get(id)?.1.first().copied().context("an array length without a value")
    }

    pub fn descriptor(&self, id: u32, class: Class) -> Result<(Type, u32)> {
        let texels = |dim: u32| dim == Dim::DimBuffer as u32;
        let kind = match self.get(id)? {
            (Op::TypeArray, &[element, length]) => {
                return Ok((self.descriptor(element, class)?.0, self.length(length)?));
            }
            (Op::TypeRuntimeArray, &[element]) => return Ok((self.descriptor(element, class)?.0, BINDLESS_COUNT)),
            (Op::TypeImage, &[_, dim, ..]) if dim == Dim::DimSubpassData as u32 => bail!("input attachment"),
            (Op::TypeImage, &[_, dim, _, _, _, 2, ..]) if texels(dim) => Type::STORAGE_TEXEL_BUFFER,
            (Op::TypeImage, &[_, dim, ..]) if texels(dim) => Type::UNIFORM_TEXEL_BUFFER,
            (Op::TypeImage, &[_, _, _, _, _, 2, ..]) => Type::STORAGE_IMAGE,
            (Op::TypeImage, _) => Type::SAMPLED_IMAGE,
            (Op::TypeSampler, _) => Type::SAMPLER,
            (Op::TypeSampledImage, &[image]) => match self.descriptor(image, class)?.0 {
                Type::SAMPLED_IMAGE => Type::COMBINED_IMAGE_SAMPLER,
                other => other,
            },
            (Op::TypeAccelerationStructureKHR, _) => Type::ACCELERATION_STRUCTURE_KHR,
            _ if class == Class::StorageBuffer => Type::STORAGE_BUFFER,
            _ if self.decoration(id, Decoration::BufferBlock).is_some() => Type::STORAGE_BUFFER,
            _ => Type::UNIFORM_BUFFER,
        };
        Ok((kind, 1))
    }

    /// Lays a type out from location `next`, which built-ins do not have.
    pub fn place(
        &self,
        id: u32,
        next: &mut Option<u32>,
        components: u32,
        slots: &mut BTreeMap<u32, Slot>,
    ) -> Result<()> {
        let scalar = match self.get(id)? {
            (Op::TypeFloat | Op::TypeInt, _) => self.scalar(id)?,
            (Op::TypeVector, &[element, count]) => return self.place(element, next, count, slots),
            (Op::TypeMatrix, &[column, count]) => {
                return (0..count).try_for_each(|_| self.place(column, next, 1, slots));
            }
            (Op::TypeArray, &[element, length]) => {
                return (0..self.length(length)?).try_for_each(|_| self.place(element, next, 1, slots));
            }
            (Op::TypeStruct, members) => {
                return (0..).zip(members).try_for_each(|(index, &member)| {
                    *next = self.member_decoration(id, index, Decoration::Location).or(*next);
                    self.place(member, next, 1, slots)
                });
            }
            _ => return Ok(()),
        };
        if let Some(location) = next {
            slots.insert(*location, Slot { scalar, components });
            *location += 1;
        }
        Ok(())
    }

    fn scalar(&self, id: u32) -> Result<Scalar> {
        Ok(match self.get(id)? {
            (Op::TypeFloat, _) => Scalar::Float,
            (_, &[_, 1]) => Scalar::Signed,
            _ => Scalar::Unsigned,
        })
    }

    /// What one descriptor of a variable holds, if it is a block or an image that can be described.
    pub fn contents(&self, id: u32) -> Option<Contents> {
        match self.get(id).ok()? {
            (Op::TypeArray | Op::TypeRuntimeArray | Op::TypeSampledImage, &[inner, ..]) => self.contents(inner),
            (Op::TypeImage, &[scalar, dim, depth, arrayed, 0, _, format, ..]) => Some(Contents::Image(ImageType {
                scalar: self.scalar(scalar).ok()?,
                dim: Dim::from_u32(dim)?,
                is_depth: depth == 1,
                is_arrayed: arrayed == 1,
                format: ImageFormat::from_u32(format)?,
            })),
            _ => self.data(id, None).map(Contents::Block),
        }
    }

    /// `member` is the innermost struct around it and its place there, whose decorations lay matrices out.
    pub fn data(&self, id: u32, member: Option<(u32, u32)>) -> Option<Data> {
        let array = |element, stride, length| {
            Some(Data::Array { element: Box::new(self.data(element, member)?), stride, length })
        };
        let stride = self.decoration(id, Decoration::ArrayStride);
        match self.get(id).ok()? {
            (Op::TypeVector, &[element, count]) => array(element, self.number(element)?.bytes(), Some(count)),
            (Op::TypeArray, &[element, length]) => array(element, stride?, Some(self.length(length).ok()?)),
            (Op::TypeRuntimeArray, &[element]) => array(element, stride?, None),
            (Op::TypeMatrix, &[column, columns]) => {
                let ((_, &[element, rows]), (owner, index)) = (self.get(column).ok()?, member?) else { return None };
                let is_row_major = self.member_decoration(owner, index, Decoration::RowMajor).is_some();
                Some(Data::Matrix {
                    number: self.number(element)?,
                    size: if is_row_major { [rows, columns] } else { [columns, rows] },
                    stride: self.member_decoration(owner, index, Decoration::MatrixStride)?,
                })
            }
            (Op::TypeStruct, members) => {
                let placed = |(index, &member)| {
                    Some((
                        self.member_decoration(id, index, Decoration::Offset)?,
                        self.data(member, Some((id, index)))?,
                    ))
                };
                (0..).zip(members).map(placed).collect::<Option<_>>().map(Data::Struct)
            }
            _ => self.number(id).map(Data::Number),
        }
    }

    fn number(&self, id: u32) -> Option<Number> {
        match self.get(id).ok()? {
            (Op::TypeFloat, &[16]) => Some(Number::Half),
            (Op::TypeFloat, &[32]) => Some(Number::Float),
            (Op::TypeInt, &[bits, _]) => Some(Number::Integer(bits / 8)),
            _ => None,
        }
    }
}
