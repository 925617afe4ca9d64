//! What a pixel shader starts with: barycentrics and the like in VGPRs, and its primitive's attributes in LDS.

use half::f16;
use ochre_hw::regs::*;

use super::coverage::Sampling;
use super::meshlet::{Meshlet, Primitive};
use super::rate::{Fragment, FragmentMask, Rate};
use super::shape::{PIXEL, Point, Shape};
use crate::fault::{Result, ensure};
use crate::registers::Registers;

/// One run of the pixel shader.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub shape: &'a Shape,
    pub fragment: Fragment,
    pub covered: FragmentMask,
    pub sample: usize,
}

pub struct Interpolation {
    /// Each input that is loaded, with its first VGPR.
    pub inputs: Vec<(PixelInputs, u32)>,
    barycentrics: SpiBarycCntl,
    primitive_type: u32,
    attributes: Vec<SpiPsInputCntl>,
    control: SpiInterpControl0,
}

/// The bit of `SpiPsInputCntl::offset` that stands for no slot.
const NO_SLOT: u32 = 0x20;

impl Interpolation {
    /// `slots` is how many attributes the geometry stage stores.
    pub fn new(registers: &Registers, slots: usize) -> Result<Self> {
        let loaded = PixelInputs::from_bits_retain(registers.get::<SpiPsInputEna>()?.inputs);
        let placed = PixelInputs::from_bits_retain(registers.get::<SpiPsInputAddr>()?.inputs);
        ensure!(placed.contains(loaded), "SPI_PS_INPUT_ADDR lacks {:?}, which SPI_PS_INPUT_ENA loads", loaded - placed);
        let before = |input: PixelInputs| PixelInputs::from_bits_retain(input.bits() - 1);
        ensure!(
            loaded.intersects(before(PixelInputs::POS_X)),
            "the hardware hangs unless SPI_PS_INPUT_ENA loads some barycentrics"
        );
        let has_perspective = loaded.intersects(before(PixelInputs::LINEAR_SAMPLE));
        ensure!(
            has_perspective || !loaded.contains(PixelInputs::POS_W),
            "POS_W needs some perspective barycentrics loaded"
        );
        let counts = registers.get::<SpiPsInControl>()?;
        let count = counts.num_interp + counts.num_prim_interp;
        ensure!(count <= SpiPsInputCntl::INFO.count, "a pixel shader cannot have {count} attributes");
        let attributes = (0..count).map(|index| registers.at::<SpiPsInputCntl>(index)).collect::<Result<Vec<_>>>()?;
        for slot in attributes.iter().filter_map(slot_of) {
            ensure!(slot < slots, "a pixel shader input reads slot {slot}, but the geometry stage stores {slots}");
        }
        Ok(Self {
            inputs: loaded.iter().map(|input| (input, (placed & before(input)).vgprs())).collect(),
            barycentrics: registers.get()?,
            primitive_type: registers.get::<VgtGsOutPrimType>()?.primitive.0.into(),
            attributes,
            control: registers.get()?,
        })
    }

    /// The values of an input's VGPRs.
    #[inline]
    pub fn input(&self, input: PixelInputs, sampling: &Sampling, invocation: Invocation) -> [u32; 3] {
        use PixelInputs as P;
        let Invocation { shape, fragment, covered, sample } = invocation;
        let (pixel, Rate([width, height])) = (fragment.corner, fragment.rate);
        let location = |kind: u32| match kind {
            1 => sampling.centroid(fragment, covered),
            2.. if fragment.rate == Rate::FINE => sampling.position(pixel, sample),
            _ => fragment.centre(),
        };
        let over_w = |point: Point| shape.perspective.map(|plane| plane.at(shape.relative(point)));
        let floats = |values: [f64; 3]| values.map(|value| (value as f32).to_bits());
        let perspective = |kind| {
            let [i, j, inverse_w] = over_w(location(kind));
            floats([i / inverse_w, j / inverse_w, 0.0])
        };
        let linear = |kind| {
            let [i, j, _] = over_w(location(kind));
            floats([i * shape.source.w[0], j * shape.source.w[1], 0.0])
        };
        let position = || location(self.barycentrics.pos_float_location);
        let corner_shift = if self.barycentrics.pos_float_ulc { 0.5 } else { 0.0 };
        match input {
            P::PERSP_CENTER => perspective(0),
            P::PERSP_CENTROID => perspective(1),
            P::PERSP_SAMPLE => perspective(2),
            P::PERSP_PULL_MODEL => floats(over_w(fragment.centre())),
            P::LINEAR_CENTER => linear(0),
            P::LINEAR_CENTROID => linear(1),
            P::LINEAR_SAMPLE => linear(2),
            P::LINE_STIPPLE => {
                floats([shape.stipple.map_or(0.0, |stipple| stipple.bit.at(shape.relative(fragment.centre()))); 3])
            }
            P::POS_X => floats([position()[0] as f64 / PIXEL as f64 - corner_shift; 3]),
            P::POS_Y => floats([position()[1] as f64 / PIXEL as f64 - corner_shift; 3]),
            P::POS_Z => floats([shape.depth.at(shape.relative(position())); 3]),
            P::POS_W => floats([1.0 / over_w(position())[2]; 3]),
            P::FRONT_FACE if self.barycentrics.front_face_all_bits => [shape.source.is_front.into(); 3],
            P::FRONT_FACE => floats([if shape.source.is_front { 1.0 } else { -1.0 }; 3]),
            P::ANCILLARY => {
                let rate = u32::from(height << 2 | width);
                [shape.source.layer << 16 | (sample as u32) << 8 | rate << 2 | self.primitive_type; 3]
            }
            P::SAMPLE_COVERAGE => [covered; 3],
            _ => [(pixel.0[1] << 16 | pixel.0[0]) as u32; 3],
        }
    }

    pub fn attribute_count(&self) -> usize {
        self.attributes.len()
    }

    /// An attribute at the first vertex, and its differences to the second and third.
    pub fn parameters(
        &self,
        attribute: usize,
        meshlet: &Meshlet,
        primitive: &Primitive,
        is_sprite: bool,
    ) -> [[u32; 4]; 3] {
        let input = &self.attributes[attribute];
        if input.pt_sprite_tex && self.control.pnt_sprite_ena && is_sprite {
            return self.sprite_parameters();
        }
        let constant = |value| [value, [0; 4], [0; 4]];
        let Some(slot) = slot_of(input) else { return constant(default_value(input)) };
        let start = if input.rotate_pc_ptr { primitive.rotation } else { 0 };
        let [first, second, third] =
            [0, 1, 2].map(|corner| meshlet.attribute(primitive.vertices[(start + corner) % 3], slot));
        match input {
            SpiPsInputCntl { prim_attr: true, .. } => constant(meshlet.attribute(primitive.row, slot)),
            SpiPsInputCntl { offset: NO_SLOT.., .. } => [first, second, third],
            SpiPsInputCntl { flat_shade: true, .. } if self.control.flat_shade_ena => {
                constant(meshlet.attribute(primitive.provoking, slot))
            }
            _ => {
                let from_first =
                    |other: [u32; 4]| std::array::from_fn(|i| difference(other[i], first[i], input.fp16_interp_mode));
                [first, from_first(second), from_first(third)]
            }
        }
    }

    fn sprite_parameters(&self) -> [[u32; 4]; 3] {
        let components = self.control.pnt_sprite_ovrd.map(|source| match source {
            SpriteSource::ONE => [1.0, 0.0, 0.0],
            SpriteSource::S => [0.0, 1.0, 0.0],
            SpriteSource::T if self.control.pnt_sprite_top_1 => [1.0, 0.0, -1.0],
            SpriteSource::T => [0.0, 0.0, 1.0],
            _ => [0f32; 3],
        });
        [0, 1, 2].map(|term| components.map(|component| component[term].to_bits()))
    }
}

fn slot_of(input: &SpiPsInputCntl) -> Option<usize> {
    (input.offset < NO_SLOT || input.flat_shade).then_some((input.offset % NO_SLOT) as usize)
}

fn default_value(input: &SpiPsInputCntl) -> [u32; 4] {
    [2, 2, 2, 1].map(|bit| match input.fp16_interp_mode {
        true => bytemuck::cast(
            [input.default_val, input.default_val_attr1].map(|ones| f16::from(u8::from(ones & bit != 0)).to_bits()),
        ),
        false => f32::from(input.default_val & bit != 0).to_bits(),
    })
}

fn difference(to: u32, from: u32, is_pair_of_halves: bool) -> u32 {
    if is_pair_of_halves {
        let [to, from] = [to, from].map(|pair| bytemuck::cast::<_, [u16; 2]>(pair).map(f16::from_bits));
        bytemuck::cast([0, 1].map(|half| (to[half] - from[half]).to_bits()))
    } else {
        (f32::from_bits(to) - f32::from_bits(from)).to_bits()
    }
}
