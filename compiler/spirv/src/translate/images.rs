//! What all image instructions share, and those that need no sampler.

use ochre_ir::ycbcr::Conversion;
use ochre_ir::{
    AccessFlags, Builtin, Convert, Dim, Image, ImageOp, Level, Scope, Slot, Stage, StageOp, Value, Varying,
};
use smallvec::SmallVec;
use spirv::{Dim as SpirvDim, ImageOperands as Mask, Op};

use super::Translator;
use super::pointers::{Place, Pointer};
use super::values::{Operand, Target};
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::reader::{Id, Inst};
use crate::types::{ImageType, Kind, Layout, Scalar, Shape};

/// An image operand.
#[derive(Clone, Copy)]
pub struct Handle {
    pub ty: ImageType,
    pub descriptor: Value,
    pub sampler: Option<Value>,
    pub conversion: Option<Conversion>,
    pub flags: AccessFlags,
}

impl ImageType {
    /// The coordinates that place a texel in a layer. A cube's are a direction.
    pub(super) fn axes(self) -> usize {
        match self.dim {
            SpirvDim::Dim1D | SpirvDim::DimBuffer => 1,
            SpirvDim::Dim3D | SpirvDim::DimCube => 3,
            _ => 2,
        }
    }

    /// A storage image's cubes are arrays of faces.
    pub(super) fn hardware_dim(self) -> Result<Dim> {
        let layered = self.arrayed || self.dim == SpirvDim::DimSubpassData;
        Ok(match (self.dim, layered, self.multisampled) {
            (SpirvDim::DimBuffer, false, false) => Dim::Buffer,
            (SpirvDim::Dim1D, false, false) => Dim::D1,
            (SpirvDim::Dim1D, true, false) => Dim::D1Array,
            (SpirvDim::Dim2D, false, false) => Dim::D2,
            (SpirvDim::Dim2D, false, true) => Dim::D2Samples,
            (SpirvDim::Dim2D | SpirvDim::DimSubpassData, true, false) => Dim::D2Array,
            (SpirvDim::Dim2D | SpirvDim::DimSubpassData, true, true) => Dim::D2SamplesArray,
            (SpirvDim::Dim3D, false, false) => Dim::D3,
            (SpirvDim::DimCube, _, false) => {
                if self.storage {
                    Dim::D2Array
                } else {
                    Dim::Cube
                }
            }
            _ => bail!(Invalid, "Vulkan has no such image: {self:?}"),
        })
    }
}

/// The optional operands that end an image instruction.
#[derive(Default)]
pub struct Extra {
    pub bias: Option<Id>,
    pub level: Option<Id>,
    pub gradients: Option<[Id; 2]>,
    pub offset: Option<Id>,
    /// One for each texel of a gather.
    pub offsets: Option<Id>,
    pub sample: Option<Id>,
    pub min_level: Option<Id>,
    pub flags: AccessFlags,
}

/// The words of an image instruction's address.
pub type Address = SmallVec<[Value; 12]>;

impl Translator<'_> {
    pub(super) fn image_instruction(&mut self, inst: Inst) -> Result<()> {
        if inst.op == Op::ImageWrite {
            return self.write_texel(inst);
        }
        let (target, inst) = self.target(inst)?;
        match inst.op {
            Op::SampledImage | Op::Image => self.combine(target, inst),
            Op::ImageFetch | Op::ImageRead => self.read_texel(target, inst),
            Op::ImageQuerySizeLod | Op::ImageQuerySize | Op::ImageQueryLevels | Op::ImageQuerySamples => {
                self.query_image(target, inst)
            }
            Op::ImageQueryLod => self.query_level(target, inst),
            Op::ImageQueryFormat | Op::ImageQueryOrder => bail!(Invalid, "Vulkan does not have this query"),
            _ => self.sample(target, inst),
        }
    }

    /// Joins an image and a sampler, or takes the image out again.
    fn combine(&mut self, target: Target, inst: Inst) -> Result<()> {
        let image = self.operand(inst.first::<1>()?[0])?;
        let (from, to) = (self.types[image.ty].kind, self.types[target.ty].kind);
        let (Kind::Image(a), Kind::SampledImage(b)) = (if inst.op == Op::Image { (to, from) } else { (from, to) })
        else {
            bail!(Invalid, "{} does not give {}", self.types.describe(image.ty), self.types.describe(target.ty));
        };
        ensure!(a.dim == b.dim, "the image's dimensions differ from the sampled image's");
        if inst.op == Op::Image {
            return self.define(target.id, Operand { ty: target.ty, ..image });
        }
        let sampler = self.operand(inst.first::<2>()?[1])?;
        ensure!(self.types[sampler.ty].kind == Kind::Sampler, "{} is not a sampler", self.types.describe(sampler.ty));
        let value = self.begin_value(target.ty)?;
        [image, sampler].into_iter().for_each(|part| self.slots.extend_from_within(self.range(part)));
        self.define(target.id, value)
    }

    pub(super) fn handle(&mut self, id: Id) -> Result<Handle> {
        let operand = self.operand(id)?;
        let mut handle = self.handle_in(operand)?;
        handle.flags |= self.decorated_flags(id) & AccessFlags::NON_UNIFORM;
        Ok(handle)
    }

    fn handle_in(&self, operand: Operand) -> Result<Handle> {
        let (Kind::Image(ty) | Kind::SampledImage(ty)) = self.types[operand.ty].kind else {
            bail!(Invalid, "{} is not an image", self.types.describe(operand.ty));
        };
        // Flags that differ from path to path are taken at their most careful.
        let careful = AccessFlags::NON_UNIFORM | if ty.storage { AccessFlags::COHERENT } else { AccessFlags::empty() };
        let known = |slot| self.b.constant(slot).map_or(careful, |bits| AccessFlags::from_bits_truncate(bits as u8));
        let slots = &self.slots[self.range(operand)];
        let mut flags: AccessFlags = slots.iter().copied().skip(1).step_by(2).map(known).collect();
        if !ty.storage {
            flags |= AccessFlags::READ_ONLY;
        }
        let conversion = slots.get(3).and_then(|&slot| self.tagged_conversion(slot));
        Ok(Handle { ty, descriptor: slots[0], sampler: slots.get(2).copied(), conversion, flags })
    }

    pub(super) fn image_operands(&mut self, inst: Inst) -> Result<Extra> {
        let (mut words, mut extra) = (inst.operands.iter().copied(), Extra::default());
        let mask = Mask::from_bits_retain(words.next().unwrap_or(0));
        let mut next = || words.next().ok_or_else(|| error!(Invalid, "an image operand is missing"));
        for bit in mask.iter() {
            match bit {
                Mask::BIAS => extra.bias = Some(next()?),
                Mask::LOD => extra.level = Some(next()?),
                Mask::GRAD => extra.gradients = Some([next()?, next()?]),
                Mask::CONST_OFFSET | Mask::OFFSET => extra.offset = Some(next()?),
                Mask::CONST_OFFSETS | Mask::OFFSETS => extra.offsets = Some(next()?),
                Mask::SAMPLE => extra.sample = Some(next()?),
                Mask::MIN_LOD => extra.min_level = Some(next()?),
                Mask::MAKE_TEXEL_AVAILABLE | Mask::MAKE_TEXEL_VISIBLE => {
                    if self.scope(next()?)? > Scope::Invocation {
                        extra.flags |= AccessFlags::COHERENT;
                    }
                }
                Mask::VOLATILE_TEXEL => extra.flags |= AccessFlags::VOLATILE | AccessFlags::COHERENT,
                Mask::NONTEMPORAL => extra.flags |= AccessFlags::STREAMING,
                // The view's format decides how texels are extended.
                Mask::NON_PRIVATE_TEXEL | Mask::SIGN_EXTEND | Mask::ZERO_EXTEND => {}
                _ => bail!(Unsupported, "the image operands {:#x}", bit.bits()),
            }
        }
        Ok(extra)
    }

    /// At least `count` integers, as that many Words.
    pub(super) fn int_coordinates(&mut self, id: Id, count: usize) -> Result<Few<Value>> {
        let (components, shape) = self.any_components(id)?;
        let bits = shape.int_bits()?;
        ensure!(shape.len() >= count, "%{id} is {shape}, where {count} coordinates are needed");
        Ok(Few::from_fn(count, |i| self.int_formula(components[i], |x| x.resize(bits, 32, true))))
    }

    /// The instruction and address for one texel.
    fn locate_texel(
        &mut self,
        op: ImageOp,
        handle: Handle,
        coordinates: Id,
        extra: &Extra,
    ) -> Result<(Image, Address)> {
        let (ty, mut image) = (handle.ty, Image::new(op, handle.ty.hardware_dim()?));
        ensure!(image.dim != Dim::Cube, "the texels of a sampled cube cannot be fetched");
        image.flags = handle.flags | extra.flags;
        if image.writes() || image.flags.contains(AccessFlags::COHERENT) {
            image.flags -= AccessFlags::READ_ONLY;
        }
        let has_layer = ty.arrayed && !matches!(ty.dim, SpirvDim::DimCube | SpirvDim::DimSubpassData);
        let mut address = Address::from_slice(&self.int_coordinates(coordinates, ty.axes() + usize::from(has_layer))?);
        if let Some(offset) = extra.offset {
            for (coordinate, &offset) in address.iter_mut().zip(&*self.int_coordinates(offset, ty.axes())?) {
                *coordinate = self.b.add(*coordinate, offset);
            }
        }
        if ty.dim == SpirvDim::DimSubpassData {
            self.expect_stage(Stage::Fragment)?;
            for (coordinate, axis) in address.iter_mut().zip([Builtin::FragCoordX, Builtin::FragCoordY]) {
                let position = self.b.stage(StageOp::Builtin(axis), &[]);
                let pixel = self.b.convert(Convert::F32ToS32, &[position]);
                *coordinate = self.b.add(pixel, *coordinate);
            }
            address.push(self.b.stage(StageOp::Flat(Varying::new(Slot::Layer, 0)), &[]));
        }
        if ty.multisampled {
            address.push(self.word(extra.sample.ok_or_else(|| error!(Invalid, "no sample is named"))?, false)?);
        } else if let Some(level) = extra.level.filter(|_| image.dim != Dim::Buffer) {
            let level = self.word(level, true)?;
            if self.b.constant(level) != Some(0) {
                image.level = Level::Explicit;
                address.push(level);
            }
        }
        Ok((image, address))
    }

    /// Defines a result from a word for each component.
    pub(super) fn define_texel(&mut self, target: Target, texel: Value) -> Result<()> {
        let shape = self.shape(target.ty)?;
        ensure!(matches!(shape.scalar, Scalar::WORD | Scalar::F32), "a texel cannot be {shape}");
        let count = self.b.ty(texel).words();
        let components = Few::from_fn(count.into(), |i| self.b.extract(texel, i as u8));
        self.define_components(target, components, shape.scalar.times(count))
    }

    fn read_texel(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([image, coordinates], shape) = (inst.first()?, self.shape(target.ty)?);
        let (handle, extra) = (self.handle(image)?, self.image_operands(inst.skip(2))?);
        let (mut image, address) = self.locate_texel(ImageOp::Load, handle, coordinates, &extra)?;
        let is_wide = shape.scalar == Scalar::Int(64);
        image.channels = if is_wide { 0b111 } else { (1 << shape.count) - 1 };
        let texel = self.b.image(image, handle.descriptor, &address, None);
        if !is_wide {
            return self.define_texel(target, texel);
        }
        // The 64-bit formats have one channel. Their descriptors select a third word of 1, which a null one lacks.
        let (value, alpha, zero) = (self.b.slice(texel, 0, 2), self.b.extract(texel, 2), self.b.pair(0, 0));
        let channels = [value, zero, zero, self.b.pair(alpha, 0)];
        let components = Few::from_fn(shape.len(), |i| channels.get(i).copied().unwrap_or(zero));
        self.define_components(target, components, shape)
    }

    fn write_texel(&mut self, inst: Inst) -> Result<()> {
        let [image, coordinates, texel] = inst.first()?;
        let (handle, extra) = (self.handle(image)?, self.image_operands(inst.skip(3))?);
        let (mut image, address) = self.locate_texel(ImageOp::Store, handle, coordinates, &extra)?;
        let data = match self.any_components(texel)? {
            (components, Shape { scalar: Scalar::Int(64), .. }) => components[0],
            (components, Shape { scalar: Scalar::WORD | Scalar::F32, .. }) => self.b.tuple(&components),
            (_, shape) => bail!(Invalid, "a texel cannot be {shape}"),
        };
        image.channels = (1 << self.b.ty(data).words()) - 1;
        self.b.image(image, handle.descriptor, &address, Some(data));
        Ok(())
    }

    pub(super) fn texel_pointer(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [image, coordinates, sample] = operands.first()?;
        let image = self.pointer(image).and_then(|pointer| self.load(pointer))?;
        let (handle, extra) = (self.handle_in(image)?, Extra { sample: Some(sample), ..Extra::default() });
        let (image, address) = self.locate_texel(ImageOp::Store, handle, coordinates, &extra)?;
        let (pointee, address) = (self.pointer_type(target.ty)?.1, self.b.tuple(&address));
        ensure!(matches!(self.types[pointee].kind, Kind::Scalar { .. }), "a texel pointer must point to a scalar");
        let place = Place::Texel { dim: image.dim, descriptor: handle.descriptor, address };
        let mut pointer = Pointer::new(place, Layout::Natural, pointee, 1);
        pointer.flags = image.flags;
        self.define_pointer(target, pointer)
    }
}
