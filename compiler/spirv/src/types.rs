//! The module's types, with their sizes in each layout.
//!
//! A value is a flat run of *slots*, each one IR value. A scalar takes a slot, except that the f16 components of a
//! vector share one in pairs, as the hardware's packed arithmetic wants. An integer of 8 or 16 bits lies in the low
//! end of a Word whose other bits are unspecified.

use std::fmt;
use std::ops::Index;

use hashbrown::HashMap;
use ochre_ir::{AccessFlags, Float, Type as IrType};
use spirv::{CooperativeMatrixUse, Dim, StorageClass};

use crate::error::{Result, bail};
use crate::limits;
use crate::math::convert::Number;
use crate::reader::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    /// With its width in bits. Operations say whether it is signed.
    Int(u8),
    Float(Float),
}

impl Scalar {
    pub const WORD: Self = Self::Int(32);
    pub const F16: Self = Self::Float(Float::F16);
    pub const F32: Self = Self::Float(Float::F32);

    /// In memory.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Int(bits) => u32::from(bits) / 8,
            Self::Float(Float::F16) => 2,
            Self::Float(Float::F64) => 8,
            Self::Bool | Self::Float(_) => 4,
        }
    }

    pub fn ir_type(self) -> IrType {
        match self {
            Self::Bool => IrType::Bool,
            Self::Int(64) => IrType::PAIR,
            Self::Int(_) => IrType::WORD,
            Self::Float(format) => format.ty(),
        }
    }

    pub fn as_number(self, signed: bool) -> Result<Number> {
        match self {
            Self::Bool => bail!(Invalid, "bool is not a number type"),
            Self::Int(bits) => Ok(Number::Int { bits, signed }),
            Self::Float(format) => Ok(Number::Float(format)),
        }
    }

    pub const fn times(self, count: u8) -> Shape {
        Shape { scalar: self, count }
    }
}

/// A scalar or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub scalar: Scalar,
    /// 1 to 4.
    pub count: u8,
}

impl Shape {
    pub const BOOL: Self = Scalar::Bool.times(1);
    pub const WORD: Self = Scalar::WORD.times(1);
    /// Also an address.
    pub const LONG: Self = Scalar::Int(64).times(1);

    /// As many of another scalar.
    pub fn of(self, scalar: Scalar) -> Self {
        scalar.times(self.count)
    }

    pub fn len(self) -> usize {
        self.count.into()
    }

    pub fn bytes(self) -> u32 {
        self.scalar.bytes() * u32::from(self.count)
    }

    pub fn is_packed(self) -> bool {
        self.scalar == Scalar::F16 && self.count > 1
    }

    pub fn slots(self) -> usize {
        if self.is_packed() { self.len().div_ceil(2) } else { self.len() }
    }

    fn slot_type(self, slot: usize) -> IrType {
        if self.is_packed() && 2 * slot + 1 < self.len() { IrType::WORD } else { self.scalar.ir_type() }
    }

    pub fn int_bits(self) -> Result<u8> {
        let Scalar::Int(bits) = self.scalar else { bail!(Invalid, "{self} is not an integer type") };
        Ok(bits)
    }

    pub fn format(self) -> Result<Float> {
        let Scalar::Float(format) = self.scalar else { bail!(Invalid, "{self} is not a float type") };
        Ok(format)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.scalar {
            Scalar::Bool => write!(f, "bool")?,
            Scalar::Int(bits) => write!(f, "i{bits}")?,
            Scalar::Float(_) => write!(f, "f{}", self.scalar.bytes() * 8)?,
        }
        if self.count > 1 { write!(f, "x{}", self.count) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    Scalar {
        scalar: Scalar,
        signed: bool,
    },
    Vector {
        component: TypeId,
        shape: Shape,
    },
    Matrix {
        column: TypeId,
        columns: u8,
    },
    /// Without a length, a runtime array.
    Array {
        element: TypeId,
        length: Option<u32>,
    },
    /// An array of the payloads of a node.
    Payloads {
        element: TypeId,
    },
    /// A run of [`Types::members`].
    Struct {
        first: u32,
        count: u32,
    },
    /// The pointee is an id, since a forward pointer comes before it. Until then it is 0.
    Pointer {
        class: StorageClass,
        pointee: Id,
    },
    Image(ImageType),
    Sampler,
    SampledImage(ImageType),
    AccelerationStructure,
    RayQuery,
    Function,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageType {
    pub dim: Dim,
    pub arrayed: bool,
    pub multisampled: bool,
    pub storage: bool,
}

/// A way to place a composite's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Counted in slots.
    Slots,
    /// In bytes, with a Word or two for each slot.
    Words,
    /// In bytes, with each scalar aligned to its size.
    Natural,
    /// In bytes, as decorated.
    Explicit,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MatrixLayout {
    pub stride: u32,
    pub row_major: bool,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub ty: TypeId,
    /// By [`Layout`].
    pub offsets: [u32; 4],
    pub matrix: MatrixLayout,
    pub flags: AccessFlags,
}

/// What the decorations say about a type.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub array_stride: Option<u32>,
    pub block: bool,
    pub buffer_block: bool,
    /// A cooperative matrix is the array of one lane's share of it.
    pub cooperative: Option<CooperativeMatrixUse>,
}

#[derive(Clone, Copy)]
pub struct Type {
    pub id: Id,
    pub kind: Kind,
    pub traits: Traits,
    /// By [`Layout`]. Sizes saturate, and a runtime array's is the largest.
    sizes: [u32; 4],
    /// In [`Layout::Natural`].
    pub align: u32,
    /// Equal for types whose values are interchangeable, whatever their decorations and signedness.
    pub structure: u32,
    /// It holds an array or matrix, which an index can select from at run time.
    pub indexable: bool,
    depth: u32,
}

impl Type {
    pub fn size(&self, layout: Layout) -> u32 {
        self.sizes[layout as usize]
    }

    pub fn slots(&self) -> u32 {
        self.size(Layout::Slots)
    }

    #[inline]
    pub fn shape(&self) -> Option<Shape> {
        match self.kind {
            Kind::Scalar { scalar, .. } => Some(scalar.times(1)),
            Kind::Vector { shape, .. } => Some(shape),
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Structure {
    Empty,
    Shape(Shape),
    Pointer(StorageClass),
    Handle(&'static [IrType]),
    Repeat(u32, u32),
    /// A struct's earlier members, and its last.
    Append(u32, u32),
}

/// The slots of a pointer, image or sampler. Pointers to other storage classes cannot be held as values.
///
/// Each descriptor is followed by a constant, the [`AccessFlags`] of the variable that it came from.
fn handle_slots(kind: Kind) -> &'static [IrType] {
    const WORD: IrType = IrType::WORD;
    const SHORT: IrType = IrType::Words(4);
    const LONG: IrType = IrType::Words(8);
    match kind {
        Kind::Pointer { class: StorageClass::PhysicalStorageBuffer, .. } => &[IrType::PAIR],
        // A descriptor's words and an offset.
        Kind::Pointer { class: StorageClass::StorageBuffer, .. } => &[WORD; 5],
        Kind::Pointer { class: StorageClass::Workgroup, .. } => &[WORD],
        // Any pointer of a kernel: an address and its origin.
        Kind::Pointer { class: StorageClass::Generic, .. } => &[IrType::PAIR, WORD],
        Kind::Payloads { .. } => &[WORD, WORD],
        Kind::Sampler | Kind::Image(ImageType { dim: Dim::DimBuffer, .. }) => &[SHORT, WORD],
        Kind::AccelerationStructure => &[IrType::PAIR],
        Kind::RayQuery => &[WORD; ochre_rays::query::Query::WORDS as usize],
        Kind::Image(_) => &[LONG, WORD],
        Kind::SampledImage(ImageType { dim: Dim::DimBuffer, .. }) => &[SHORT, WORD, SHORT, WORD],
        Kind::SampledImage(_) => &[LONG, WORD, SHORT, WORD],
        _ => &[],
    }
}

#[derive(Default)]
pub struct Types {
    types: Vec<Type>,
    members: Vec<Member>,
    structures: HashMap<Structure, u32>,
}

impl Index<TypeId> for Types {
    type Output = Type;

    #[inline]
    fn index(&self, ty: TypeId) -> &Type {
        &self.types[ty.0 as usize]
    }
}

impl Types {
    fn intern(&mut self, structure: Structure) -> u32 {
        let next = self.structures.len() as u32;
        *self.structures.entry(structure).or_insert(next)
    }

    /// Adds any type but a struct.
    pub fn add(&mut self, id: Id, kind: Kind, traits: Traits) -> Result<TypeId> {
        let mut ty = self.empty(id, kind, traits);
        if let Some(shape) = ty.shape() {
            let words = shape.slots() as u32 * u32::from(shape.scalar.ir_type().words());
            ty.sizes = [shape.slots() as u32, 4 * words, shape.bytes(), shape.bytes()];
            (ty.align, ty.structure) = (shape.scalar.bytes(), self.intern(Structure::Shape(shape)));
        }
        let repeated = match kind {
            Kind::Matrix { column, columns } => Some((column, columns.into())),
            Kind::Array { element, length } => Some((element, length.unwrap_or(u32::MAX))),
            _ => None,
        };
        if let Some((element, count)) = repeated {
            let element = self[element];
            ty.sizes = element.sizes.map(|size| size.saturating_mul(count));
            if let Some(stride) = traits.array_stride {
                ty.sizes[Layout::Explicit as usize] = stride.saturating_mul(count);
            }
            (ty.align, ty.indexable, ty.depth) = (element.align, true, element.depth + 1);
            ty.structure = self.intern(Structure::Repeat(element.structure, count));
        }
        if let Kind::Pointer { class, .. } = kind {
            let slots = handle_slots(kind);
            let bytes = slots.iter().map(|slot| 4 * u32::from(slot.words())).sum();
            ty.sizes = [slots.len() as u32, bytes, bytes, bytes];
            (ty.align, ty.structure) = (8, self.intern(Structure::Pointer(class)));
        } else if let slots @ [_, ..] = handle_slots(kind) {
            // Descriptors can only be held in registers.
            let words = if kind == Kind::RayQuery { 4 * slots.len() as u32 } else { u32::MAX };
            ty.sizes = [slots.len() as u32, words, u32::MAX, u32::MAX];
            ty.structure = self.intern(Structure::Handle(slots));
        }
        self.push(ty)
    }

    /// `members` come with their explicit offsets only.
    pub fn add_struct(&mut self, id: Id, members: &[Member], traits: Traits) -> Result<TypeId> {
        let mut ty =
            self.empty(id, Kind::Struct { first: self.members.len() as u32, count: members.len() as u32 }, traits);
        const NATURAL: usize = Layout::Natural as usize;
        let aligned = |size: u32, align| size.checked_next_multiple_of(align).unwrap_or(u32::MAX);
        for &(mut member) in members {
            let inner = self[member.ty];
            ty.sizes[NATURAL] = aligned(ty.sizes[NATURAL], inner.align);
            member.offsets[..=NATURAL].copy_from_slice(&ty.sizes[..=NATURAL]);
            let mut sizes = inner.sizes;
            if let Kind::Matrix { column, columns } = inner.kind {
                let rows = self[column].shape().map_or(1, |shape| shape.count);
                let lines = if member.matrix.row_major { rows } else { columns };
                sizes[Layout::Explicit as usize] = member.matrix.stride.saturating_mul(lines.into());
            }
            ty.sizes = std::array::from_fn(|i| ty.sizes[i].max(member.offsets[i].saturating_add(sizes[i])));
            (ty.align, ty.depth) = (ty.align.max(inner.align), ty.depth.max(inner.depth + 1));
            ty.indexable |= inner.indexable;
            ty.structure = self.intern(Structure::Append(ty.structure, inner.structure));
            self.members.push(member);
        }
        ty.sizes[NATURAL] = aligned(ty.sizes[NATURAL], ty.align);
        self.push(ty)
    }

    fn empty(&mut self, id: Id, kind: Kind, traits: Traits) -> Type {
        let structure = self.intern(Structure::Empty);
        Type { id, kind, traits, sizes: [0; 4], align: 1, structure, indexable: false, depth: 0 }
    }

    fn push(&mut self, ty: Type) -> Result<TypeId> {
        if ty.depth > limits::TYPE_DEPTH {
            bail!(TooLarge, "types are nested more than {} deep", limits::TYPE_DEPTH);
        }
        self.types.push(ty);
        Ok(TypeId(self.types.len() as u32 - 1))
    }

    /// Gives a forward pointer its pointee. False for any other type.
    pub fn complete_pointer(&mut self, ty: TypeId, id: Id) -> bool {
        let Kind::Pointer { pointee: pointee @ 0, .. } = &mut self.types[ty.0 as usize].kind else { return false };
        *pointee = id;
        true
    }

    /// Empty for all but a struct.
    pub fn members(&self, ty: TypeId) -> &[Member] {
        match self[ty].kind {
            Kind::Struct { first, count } => &self.members[first as usize..][..count as usize],
            _ => &[],
        }
    }

    /// How many members, elements or columns an aggregate or matrix has.
    pub fn part_count(&self, ty: TypeId) -> u32 {
        match self[ty].kind {
            Kind::Matrix { columns, .. } => columns.into(),
            Kind::Array { length, .. } => length.unwrap_or(0),
            Kind::Struct { count, .. } => count,
            _ => 0,
        }
    }

    /// The type and the first slot of one of the [`Types::part_count`] parts.
    pub fn part(&self, ty: TypeId, index: u32) -> Result<(TypeId, u32)> {
        match self[ty].kind {
            _ if index >= self.part_count(ty) => bail!(Invalid, "{} has no part {index}", self.describe(ty)),
            Kind::Matrix { column: element, .. } | Kind::Array { element, .. } => {
                Ok((element, index.saturating_mul(self[element].slots())))
            }
            _ => Ok(self.members(ty)[index as usize]).map(|member| (member.ty, member.offsets[Layout::Slots as usize])),
        }
    }

    /// Visits each slot in order, with its IR type and the scalar, vector or pointer type that it belongs to.
    /// Returns the number of steps taken.
    pub fn for_each_slot(&self, ty: TypeId, visit: &mut impl FnMut(IrType, &Type)) -> usize {
        let this = &self[ty];
        let mut steps = 1;
        match this.kind {
            _ if this.slots() == 0 => {}
            Kind::Scalar { scalar, .. } => visit(scalar.ir_type(), this),
            Kind::Vector { shape, .. } => (0..shape.slots()).for_each(|slot| visit(shape.slot_type(slot), this)),
            kind if !handle_slots(kind).is_empty() => handle_slots(kind).iter().for_each(|&slot| visit(slot, this)),
            _ => {
                for (part, _) in (0..self.part_count(ty)).flat_map(|index| self.part(ty, index)) {
                    steps += self.for_each_slot(part, visit);
                    if steps > limits::STEPS {
                        break;
                    }
                }
            }
        }
        steps
    }

    pub fn describe(&self, ty: TypeId) -> String {
        let noun = match self[ty].kind {
            Kind::Void => return "void".to_owned(),
            Kind::Scalar { scalar, .. } => return scalar.times(1).to_string(),
            Kind::Vector { shape, .. } => return shape.to_string(),
            Kind::Matrix { .. } => "matrix",
            _ if self[ty].traits.cooperative.is_some() => "cooperative matrix",
            Kind::Array { .. } => "array",
            Kind::Struct { .. } => "struct",
            Kind::Pointer { .. } => "pointer",
            Kind::Image(_) => "image",
            Kind::Payloads { .. } => "payload array",
            Kind::Sampler => "sampler",
            Kind::AccelerationStructure => "acceleration structure",
            Kind::RayQuery => "ray query",
            Kind::SampledImage(_) => "sampled image",
            Kind::Function => "function type",
        };
        format!("{noun} %{}", self[ty].id)
    }
}
