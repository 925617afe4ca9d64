//! Sampling and gathering: does to the coordinates what the hardware does not, and orders the address.

use ochre_ir::{AccessFlags, Dim, Extras, Float, FloatCmp, FloatOp, Image, ImageOp, Level, Value};
use spirv::Op;

use super::Translator;
use super::formulas::reals;
use super::images::{Address, Extra, Handle};
use super::values::Target;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::geometry::Vector;
use crate::math::{self, Real, convert};
use crate::reader::{Id, Inst};
use crate::types::Scalar;

/// The hardware numbers a cube array's faces in steps of this.
const FACES_PER_LAYER: f64 = 8.0;
/// In a gather's result, the texel at the lowest coordinates.
const BASE_TEXEL: u8 = 3;

/// Where to sample.
#[derive(Clone, Copy)]
pub struct Position<T> {
    pub coordinates: Few<T>,
    pub reference: Option<T>,
    gradients: Option<[Few<T>; 2]>,
}

impl<T: Copy> Position<T> {
    fn map<U: Copy>(self, f: impl Fn(T) -> U + Copy) -> Position<U> {
        let gradients = self.gradients.map(|gradients| gradients.map(|gradient| gradient.map(f)));
        Position { coordinates: self.coordinates.map(f), reference: self.reference.map(f), gradients }
    }
}

/// Turns a direction into a face and a place from 1 to 2 on it, and its gradients into that place's.
fn project_onto_cube<'e>(
    direction: Vector<'e>,
    layer: Option<Real<'e>>,
    gradients: &mut Option<[Vector<'e>; 2]>,
) -> Vector<'e> {
    let cube = |op| Real::apply(op, [direction[0], direction[1], direction[2]]);
    let (face, major) = (cube(FloatOp::CubeFace), cube(FloatOp::CubeMajor));
    let inverse = major.abs().unary(FloatOp::Rcp);
    let place = [FloatOp::CubeS, FloatOp::CubeT].map(cube);
    for gradient in gradients.iter_mut().flatten() {
        let (along_x, along_z) = (face.less(2.0), face.like(3.0).less(face));
        let (sign, [x, y, z]) = (major.like(1.0).with_sign_of(major), [0, 1, 2].map(|axis| gradient[axis]));
        let s = (-z * sign).when(along_x, (x * sign).when(along_z, x));
        let t = (-y).when(along_x | along_z, z * sign);
        let growth = x.when(along_x, z.when(along_z, y)) * sign * (inverse * 2.0);
        *gradient = Few::from_fn(2, |axis| (-place[axis]).fma(growth, [s, t][axis]) * inverse);
    }
    let [s, t] = place.map(|coordinate| coordinate.fma(inverse, 1.5));
    Few::of(&[s, t, layer.map_or(face, |layer| layer.max(0.0).fma(FACES_PER_LAYER, face))])
}

impl Translator<'_> {
    /// At least `count` floats, as that many f32.
    pub(super) fn float_coordinates(&mut self, id: Id, count: usize) -> Result<Few<Value>> {
        let (components, shape) = self.any_components(id)?;
        let format = shape.format()?;
        ensure!(shape.len() >= count, "%{id} is {shape}, where {count} coordinates are needed");
        Ok(math::with(&mut self.b, |e| {
            reals(e, format, Few::of(&components[..count])).map(|x| convert::to_f32(x).value)
        }))
    }

    fn float_operand(&mut self, id: Option<Id>) -> Result<Option<Value>> {
        id.map(|id| Ok(self.float_coordinates(id, 1)?[0])).transpose()
    }

    /// An image that can be sampled, with its sampler and its instruction so far.
    fn sampled(&mut self, id: Id, op: ImageOp) -> Result<(Handle, Image)> {
        let handle = self.handle(id)?;
        let dim = handle.ty.hardware_dim()?;
        let can_sample =
            handle.sampler.is_some() && !handle.ty.multisampled && !handle.ty.storage && dim != Dim::Buffer;
        ensure!(can_sample && handle.ty.dim != spirv::Dim::DimSubpassData, "%{id} cannot be sampled");
        let flags = handle.flags & AccessFlags::NON_UNIFORM | AccessFlags::READ_ONLY;
        Ok((handle, Image { flags, ..Image::new(op, dim) }))
    }

    /// The coordinates are the axes, then a layer or a projective divisor if there is one.
    fn for_hardware(&mut self, position: Position<Value>, handle: Handle, dim: Dim) -> Position<Value> {
        math::with(&mut self.b, |e| {
            let Position { coordinates: given, mut reference, mut gradients } =
                position.map(|x| Real::new(e, Float::F32, x));
            let (mut coordinates, last) = (Few::of(&given[..handle.ty.axes()]), given.get(handle.ty.axes()).copied());
            let layer = last.filter(|_| handle.ty.arrayed).map(|layer| layer.unary(FloatOp::RoundEven));
            if let (Some(divisor), None) = (last, layer) {
                (coordinates, reference) = (coordinates.map(|x| x / divisor), reference.map(|x| x / divisor));
            }
            match layer {
                _ if dim == Dim::Cube => coordinates = project_onto_cube(coordinates, layer, &mut gradients),
                Some(layer) => coordinates.push(layer),
                None => {}
            }
            Position { coordinates, reference, gradients }.map(|x| x.value)
        })
    }

    fn pack_offsets(&mut self, offsets: &[Value]) -> Value {
        self.int_formula(offsets[0], |any| {
            Few::from_fn(offsets.len(), |axis| (any.with(offsets[axis]) & 0x3f) << (8 * axis as i64))
                .reduce(|a, b| a | b)
        })
    }

    pub(super) fn sample(&mut self, target: Target, inst: Inst) -> Result<()> {
        use Op::*;
        let projects = (ImageSampleProjImplicitLod..=ImageSampleProjDrefExplicitLod).contains(&inst.op);
        let compares = matches!(
            inst.op,
            ImageSampleDrefImplicitLod
                | ImageSampleDrefExplicitLod
                | ImageSampleProjDrefImplicitLod
                | ImageSampleProjDrefExplicitLod
                | ImageDrefGather
        );
        let gathers = matches!(inst.op, ImageGather | ImageDrefGather);
        let [image, coordinates] = inst.first()?;
        let third = if compares || gathers { Some(inst.first::<3>()?[2]) } else { None };
        let extra = self.image_operands(inst.skip(2 + usize::from(third.is_some())))?;
        let (handle, mut image) = self.sampled(image, if gathers { ImageOp::Gather } else { ImageOp::Sample })?;
        ensure!(!(projects && handle.ty.arrayed), "an array cannot be sampled projectively");
        image.channels = match third {
            _ if compares => 1,
            Some(component) => 1 << (self.literal(component)? % 4),
            None => 0xf,
        };

        self.use_float_controls(target.id, Float::F32);
        let axes = handle.ty.axes();
        let position = Position {
            coordinates: self.float_coordinates(coordinates, axes + usize::from(projects || handle.ty.arrayed))?,
            reference: self.float_operand(third.filter(|_| compares))?,
            gradients: match extra.gradients {
                Some([x, y]) => Some([self.float_coordinates(x, axes)?, self.float_coordinates(y, axes)?]),
                None => None,
            },
        };
        let position = self.for_hardware(position, handle, image.dim);
        if let Some(conversion) = handle.conversion {
            let color = self.sample_converted(conversion, handle, image, position, &extra)?;
            return self.define_texel(target, color);
        }
        let address = self.sampler_address(&mut image, position, &extra)?;

        let issue = |this: &mut Self, offsets: Option<Few<Value>>| {
            let packed = offsets.map(|offsets| this.pack_offsets(&offsets)).filter(|&x| this.b.constant(x) != Some(0));
            let extras = image.extras | if packed.is_some() { Extras::OFFSET } else { Extras::empty() };
            let address: Address = packed.into_iter().chain(address.iter().copied()).collect();
            this.b.image(ochre_ir::Image { extras, ..image }, handle.descriptor, &address, handle.sampler)
        };
        let texel = if let Some(id) = extra.offsets {
            let (operand, pair) = (self.operand(id)?, Scalar::WORD.times(2));
            ensure!(gathers && self.types.part_count(operand.ty) == 4, "%{id} is not the four offsets of a gather");
            let texels = Few::try_from_fn(4, |i| {
                let (ty, start) = self.types.part(operand.ty, i as u32)?;
                self.expect_shape(ty, pair)?;
                let four = issue(self, Some(Few::of(&self.slots[(operand.start + start) as usize..][..pair.len()])));
                Ok(self.b.extract(four, BASE_TEXEL))
            })?;
            self.b.tuple(&texels)
        } else {
            let offsets = extra.offset.map(|id| self.int_coordinates(id, axes)).transpose()?;
            issue(self, offsets)
        };
        self.define_texel(target, texel)
    }

    /// All of the address but the offsets. Tells `image` what is in it.
    pub(super) fn sampler_address(
        &mut self,
        image: &mut Image,
        position: Position<Value>,
        extra: &Extra,
    ) -> Result<Address> {
        let (bias, level, clamp) =
            (self.float_operand(extra.bias)?, self.float_operand(extra.level)?, self.float_operand(extra.min_level)?);
        image.level = match (bias, level, position.gradients) {
            (None, None, None) if image.op == ImageOp::Gather && clamp.is_none() => Level::Zero,
            _ if image.op == ImageOp::Gather => bail!(Unsupported, "a gather with a level of detail"),
            (None, None, None) => Level::Implicit,
            (Some(_), None, None) => Level::Bias,
            (None, None, Some(_)) => Level::Gradients,
            (None, Some(level), None) if clamp.is_none() => {
                if self.b.constant(level) == Some(0) {
                    Level::Zero
                } else {
                    Level::Explicit
                }
            }
            _ => bail!(Invalid, "the image operands choose the level of detail in two ways"),
        };
        if image.needs_quad() {
            self.expect_quads()?;
        }
        image.extras.set(Extras::COMPARE, position.reference.is_some());
        image.extras.set(Extras::CLAMP, clamp.is_some());
        let mut address: Address = bias.into_iter().chain(position.reference).collect();
        position.gradients.iter().flatten().for_each(|gradient| address.extend_from_slice(gradient));
        address.extend_from_slice(&position.coordinates);
        address.extend(level.filter(|_| image.level == Level::Explicit).or(clamp));
        Ok(address)
    }

    pub(super) fn query_level(&mut self, target: Target, inst: Inst) -> Result<()> {
        self.expect_quads()?;
        self.use_float_controls(target.id, Float::F32);
        let [image, coordinates] = inst.first()?;
        let (handle, image) = self.sampled(image, ImageOp::QueryLevel)?;
        let given = self.float_coordinates(coordinates, handle.ty.axes())?;
        let mut coordinates = given;
        if handle.ty.arrayed {
            coordinates.push(self.b.word(0));
        }
        let address = self
            .for_hardware(Position { coordinates, reference: None, gradients: None }, handle, image.dim)
            .coordinates;
        let image = Image { level: Level::Implicit, channels: 0b11, ..image };
        let levels = self.b.image(image, handle.descriptor, &address, handle.sampler);
        let [clamped, unclamped] = self.b.split(levels);

        // The hardware's answer has a floor, where coordinates that do not change should give the lowest of all.
        let widths = given.map(|x| self.total_change(x, false));
        let unclamped = math::with(&mut self.b, |e| {
            let is_flat = reals(e, Float::F32, widths).reduce(|a, b| a + b).compare(FloatCmp::Eq, 0.0);
            let unclamped = Real::new(e, Float::F32, unclamped);
            unclamped.like(f32::MIN.into()).when(is_flat, unclamped).value
        });
        self.define_components(target, Few::of(&[clamped, unclamped]), Scalar::F32.times(2))
    }
}
