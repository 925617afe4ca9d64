//! What a pixel shader starts with: barycentrics and the like in VGPRs, and its primitive's attributes in LDS.

use half::f16;
use ochre_hw::regs::*;

use super::coverage::Sampling;
use super::meshlet::{Meshlet, Primitive};
use super::rate::{Fragments, Rate};
use super::shape::{PIXEL, Points};
use crate::fault::{Result, ensure};
use crate::registers::Registers;
use crate::shader::{Lanes, Row, each, lanes_of};

/// Runs of the pixel shader for one shape.
#[derive(Clone, Copy)]
pub struct Invocations<'a> {
    pub fragments: Fragments<'a>,
    /// A [`FragmentMask`](super::rate::FragmentMask) for each.
    pub covered: &'a Row,
    pub samples: &'a Row,
}

/// Where in a fragment an input is taken. The hardware numbers these in this order.
#[derive(Clone, Copy, PartialEq)]
enum Location {
    Centre,
    Centroid,
    Sample,
}

impl Invocations<'_> {
    /// Moves `centres` to another location.
    #[inline(never)]
    fn relocate(self, location: Location, sampling: &Sampling, centres: &mut Points) {
        for lane in lanes_of(self.fragments.lanes) {
            let fragment = self.fragments.at(lane);
            let point = match location {
                Location::Centroid => sampling.centroid(fragment, self.covered.0[lane]),
                Location::Sample if fragment.rate == Rate::FINE => {
                    sampling.position(fragment.corner, self.samples.0[lane] as usize)
                }
                _ => fragment.centre(),
            };
            (centres[0][lane], centres[1][lane]) = (point[0] as i32, point[1] as i32);
        }
    }
}

#[inline(always)]
fn floats(value: impl Fn(usize) -> f64) -> Row {
    Row::from_fn(|lane| (value(lane) as f32).to_bits())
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

    fn location(&self, input: PixelInputs) -> Location {
        use PixelInputs as P;
        let is_position = (P::POS_X | P::POS_Y | P::POS_Z | P::POS_W).contains(input);
        match (input, self.barycentrics.pos_float_location) {
            (P::PERSP_CENTROID | P::LINEAR_CENTROID, _) => Location::Centroid,
            (P::PERSP_SAMPLE | P::LINEAR_SAMPLE, _) => Location::Sample,
            (_, 1) if is_position => Location::Centroid,
            (_, 2..) if is_position => Location::Sample,
            _ => Location::Centre,
        }
    }

    /// Fills the invocations' lanes of an input's VGPRs.
    #[inline(always)]
    pub fn input(&self, input: PixelInputs, sampling: &Sampling, invocations: Invocations, vgprs: &mut [Row; 3]) {
        use PixelInputs as P;
        let Invocations { fragments: fragments @ Fragments { shape, corners, lanes }, covered, samples } = invocations;
        let (source, location, mut points) = (&shape.source, self.location(input), fragments.centres());
        if location != Location::Centre && (sampling.samples > 1 || source.rate != Rate::FINE) {
            invocations.relocate(location, sampling, &mut points);
        }
        let [i, j, inverse_w] = shape.perspective;
        let first = match input {
            P::PERSP_CENTER | P::PERSP_CENTROID | P::PERSP_SAMPLE => {
                let inverse_w = shape.values(inverse_w, &points);
                let w: Lanes<f64> = each(|lane| inverse_w[lane].recip());
                let (i, j) = (shape.values(i, &points), shape.values(j, &points));
                vgprs[1].blend(&floats(|lane| j[lane] * w[lane]), lanes);
                floats(|lane| i[lane] * w[lane])
            }
            P::FRONT_FACE if self.barycentrics.front_face_all_bits => Row([source.is_front.into(); _]),
            P::FRONT_FACE => floats(|_| if source.is_front { 1.0 } else { -1.0 }),
            P::POS_X | P::POS_Y => {
                let (points, shift) =
                    (&points[usize::from(input == P::POS_Y)], if self.barycentrics.pos_float_ulc { 0.5 } else { 0.0 });
                floats(|lane| f64::from(points[lane]) / PIXEL as f64 - shift)
            }
            P::POS_W => {
                let inverse_w = shape.values(inverse_w, &points);
                floats(|lane| inverse_w[lane].recip())
            }
            P::ANCILLARY => {
                let rate = u32::from(source.rate.0[1] << 2 | source.rate.0[0]);
                Row::from_fn(|lane| source.layer << 16 | samples.0[lane] << 8 | rate << 2 | self.primitive_type)
            }
            P::SAMPLE_COVERAGE => *covered,
            P::POS_FIXED => Row::from_fn(|lane| corners.0[1].0[lane] << 16 | corners.0[0].0[lane]),
            _ => {
                let planes: &[_] = match input {
                    P::PERSP_PULL_MODEL => &[(i, 1.0), (j, 1.0), (inverse_w, 1.0)],
                    P::LINE_STIPPLE => &[(shape.stipple.map(|stipple| stipple.bit).unwrap_or_default(), 1.0)],
                    P::POS_Z => &[(shape.depth, 1.0)],
                    _ => &[(i, source.w[0]), (j, source.w[1])],
                };
                for (vgpr, &(plane, scale)) in vgprs.iter_mut().zip(planes) {
                    let values = shape.values(plane, &points);
                    vgpr.blend(&floats(|lane| values[lane] * scale), lanes);
                }
                return;
            }
        };
        vgprs[0].blend(&first, lanes);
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
