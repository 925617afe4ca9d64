//! Colour targets: blending, logic operations, write masks and the store.

use ochre_hw::Chip;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::*;

use super::coverage::{Pixels, lanes_with};
use super::target::Target;
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::order::Client;
use crate::registers::Registers;
use crate::shader::{Lanes, ROW_LANES, Row, each, vectorised};
use crate::surface::{NO_COMPRESSION, Surface};
use crate::texel;
use crate::texel::access::Near;
use crate::texel::rows::{self, Stored, Texels};

const ALPHA: usize = 3;
const ROP_COPY: u32 = 0xcc;

pub struct ColorTarget {
    /// Which of the shader's exports it takes.
    pub export: usize,
    pub target: Target,
    format: FormatInfo,
    /// The channel of red, green, blue and alpha that each stored component holds.
    channels: &'static [usize],
    /// The bits of an element that the write mask protects.
    kept_bits: u128,
    blend: Option<Blend>,
    rop: u32,
}

/// What half a wave puts into one target.
#[derive(Clone, Copy)]
pub enum Paint<'a> {
    Encoded(&'a Stored),
    /// The shader's colour, and its second for dual-source blending.
    Blended(&'a Blend, [&'a Color; 2]),
}

type Color = [Lanes<f32>; 4];

pub struct Blend {
    /// For colour, then alpha: the function, and the source's and destination's factors.
    equations: [(BlendFunction, BlendFactor, BlendFactor); 2],
    constant: [f32; 4],
    range: [f32; 2],
    destination_is_opaque: bool,
}

impl ColorTarget {
    /// The targets that a draw writes.
    pub fn all(registers: &Registers, chip: Chip) -> Result<Vec<Self>> {
        match registers.get::<CbColorControl>()?.mode {
            ColorMode::DISABLE => return Ok(Vec::new()),
            ColorMode::NORMAL => {}
            _ => return Err(fault!("{NO_COMPRESSION}")),
        }
        let (exported, enabled) =
            (registers.get::<CbShaderMask>()?.components, registers.get::<CbTargetMask>()?.components);
        let mut targets = Vec::new();
        for (export, index) in (0..8).filter(|&index| exported[index] != 0).enumerate() {
            let mask = enabled[index] & exported[index];
            if mask != 0 && registers.at::<CbColorInfo>(index as u32)?.format != ColorFormat::INVALID {
                let target = Self::new(registers, chip, index as u32, export, mask);
                targets.push(target.map_err(|fault| fault.within(format_args!("colour target {index}")))?);
            }
        }
        Ok(targets)
    }

    fn new(registers: &Registers, chip: Chip, index: u32, export: usize, mask: u32) -> Result<Self> {
        let (info, attrib) = (registers.at::<CbColorInfo>(index)?, registers.at::<CbColorAttrib>(index)?);
        let (size, layout) = (registers.at::<CbColorAttrib2>(index)?, registers.at::<CbColorAttrib3>(index)?);
        let (view, control) = (registers.at::<CbColorView>(index)?, registers.at::<CbBlendControl>(index)?);
        ensure!(!registers.at::<CbColorFdccControl>(index)?.fdcc_enable, "{NO_COMPRESSION}");
        let encoding =
            info.format.encoding().ok_or_else(|| fault!("colour format {:?} is not modelled", info.format))?;
        let format = FormatInfo { encoding, number: info.number_type };
        let surface = Surface {
            address: registers.address::<CbColorBase, CbColorBaseExt>(index)?,
            mode: layout.color_sw_mode,
            is_3d: layout.resource_type == 2,
            element_bytes: format.bytes(),
            size: [size.mip0_width + 1, size.mip0_height + 1],
            levels: size.max_mip + 1,
            samples_log2: attrib.num_fragments,
        };
        // A shared exponent goes with all three components, so those can only be masked together.
        let widths = if let Encoding::Plain(widths) = encoding { widths } else { [9, 9, 14, 0] };
        let channels = channels(widths.iter().filter(|&&width| width > 0).count(), info.comp_swap);
        let kept_bits = channels.iter().zip(widths).rev().fold(0, |high, (channel, width)| {
            high << width | if mask >> channel & 1 == 0 { (1 << width) - 1 } else { 0 }
        });
        let blends = control.enable && !info.blend_bypass && !texel::is_integer(format.number);
        let has_rop =
            !blends && !control.disable_rop3 && !matches!(format.number, NumberType::FLOAT | NumberType::SRGB);
        Ok(Self {
            export,
            target: Target::new(chip, surface, view.mip_level, [view.slice_start, view.slice_max])?,
            format,
            channels,
            kept_bits,
            blend: blends.then(|| Blend::new(registers, control, info, attrib)).transpose()?,
            rop: if has_rop { registers.get::<CbColorControl>()?.rop3 } else { ROP_COPY },
        })
    }

    /// `second` fills in the second colour if there is one. The result may lie in `spare`.
    #[inline(always)]
    pub fn paint<'a>(
        &'a self,
        color: &'a Texels,
        spare: &'a mut Texels,
        second: impl FnOnce(&mut Texels) -> bool,
    ) -> Result<Paint<'a>> {
        let Some(blend) = &self.blend else { return self.encode(color, spare).map(|()| Paint::Encoded(spare)) };
        let second = if second(spare) { spare } else { &rows::ZEROS };
        Ok(Paint::Blended(blend, [bytemuck::cast_ref(color), bytemuck::cast_ref(second)]))
    }

    /// `masks` has each pixel's samples.
    #[inline(always)]
    pub fn write(&self, port: &mut Port, pixels: &Pixels, layer: u32, masks: &Row, paint: Paint) -> Result<()> {
        port.act_as(Client::COLOR);
        for sample in 0..self.target.samples {
            let lanes = lanes_with(masks, sample);
            if lanes == 0 {
                continue;
            }
            let places = self.target.locate(pixels, layer, sample, lanes)?;
            let elements = match paint {
                Paint::Encoded(elements) if self.rop == ROP_COPY && self.kept_bits == 0 => elements,
                _ => &self.combine(port, &places, lanes, paint)?,
            };
            places.write(port, lanes, self.format.bytes(), elements)?;
        }
        Ok(())
    }

    /// What to store, where that depends on what is stored.
    #[inline(never)]
    fn combine(&self, port: &mut Port, places: &Near, lanes: u32, paint: Paint) -> Result<Stored> {
        let (mut stored, mut elements) = (rows::ZEROS, rows::ZEROS);
        places.read(port, lanes, self.format.bytes(), &mut stored)?;
        match paint {
            Paint::Encoded(encoded) => elements = *encoded,
            Paint::Blended(blend, sources) => {
                self.encode(&blend.apply(&sources, bytemuck::cast(self.decode(&stored))), &mut elements)?
            }
        }
        if self.rop != ROP_COPY || self.kept_bits != 0 {
            for ((new, old), kept) in
                elements.iter_mut().zip(&stored).zip(bytemuck::cast::<_, [u32; 4]>(self.kept_bits))
            {
                *new = Row::from_fn(|lane| logic_op(self.rop, new.0[lane], old.0[lane]) & !kept | old.0[lane] & kept);
            }
        }
        Ok(elements)
    }

    #[inline(always)]
    fn encode(&self, color: &Texels, elements: &mut Stored) -> Result<()> {
        let stored = |component: usize| self.channels.get(component).map_or(&Row::ZERO, |&channel| &color[channel]);
        rows::encode(self.format, [stored(0), stored(1), stored(2), stored(3)], elements)
    }

    fn decode(&self, elements: &Stored) -> Texels {
        let (mut stored, mut color) = (rows::ZEROS, rows::splat([0, 0, 0, texel::one(self.format.number)]));
        rows::decode(self.format, elements, [&Row::ZERO; 2], &mut stored);
        self.channels.iter().zip(&stored).for_each(|(&channel, row)| color[channel] = *row);
        color
    }
}

fn channels(components: usize, swap: ComponentSwap) -> &'static [usize] {
    const BY_SWAP: [[&[usize]; 4]; 4] = [
        [&[0], &[1], &[2], &[3]],
        [&[0, 1], &[0, 3], &[1, 0], &[3, 0]],
        [&[0, 1, 2], &[0, 1, 3], &[2, 1, 0], &[3, 1, 0]],
        [&[0, 1, 2, 3], &[2, 1, 0, 3], &[3, 2, 1, 0], &[3, 0, 1, 2]],
    ];
    BY_SWAP[components - 1][usize::from(swap.0)]
}

#[inline(always)]
fn logic_op(table: u32, source: u32, destination: u32) -> u32 {
    let when = |case: u32, bits: u32| bits & (table >> case & 1).wrapping_neg();
    when(0, !source & !destination)
        | when(1, !source & destination)
        | when(2, source & !destination)
        | when(3, source & destination)
}

impl Blend {
    fn new(registers: &Registers, control: CbBlendControl, info: CbColorInfo, attrib: CbColorAttrib) -> Result<Self> {
        let color = (control.color_comb_fcn, control.color_srcblend, control.color_destblend);
        let alpha = (control.alpha_comb_fcn, control.alpha_srcblend, control.alpha_destblend);
        let equations = [color, if control.separate_alpha_blend { alpha } else { color }];
        let mut constant = [0.0; 4];
        for (function, source, destination) in equations {
            let is_known = function.name().and(source.name()).and(destination.name()).is_some();
            ensure!(is_known, "{function:?} of {source:?} and {destination:?} is not a blend equation");
            use BlendFactor as F;
            let constants =
                [F::CONSTANT_COLOR, F::ONE_MINUS_CONSTANT_COLOR, F::CONSTANT_ALPHA, F::ONE_MINUS_CONSTANT_ALPHA];
            if constants.contains(&source) || constants.contains(&destination) {
                for (channel, value) in (0..).zip(&mut constant) {
                    *value = registers.at::<CbBlendConstant>(channel)?.value;
                }
            }
        }
        let range = match info.number_type {
            _ if !info.blend_clamp => [f32::NEG_INFINITY, f32::INFINITY],
            NumberType::SNORM => [-1.0, 1.0],
            _ => [0.0, 1.0],
        };
        Ok(Self { equations, constant, range, destination_is_opaque: attrib.force_dst_alpha_1 })
    }

    fn apply(&self, sources: &[&Color; 2], mut destination: Color) -> Texels {
        if self.destination_is_opaque {
            destination[ALPHA] = [1.0; ROW_LANES];
        }
        let mut blended = rows::ZEROS;
        vectorised(
            &destination,
            &mut blended,
            #[inline(always)]
            |destination, blended| {
                for (channel, row) in blended.iter_mut().enumerate() {
                    *row = bytemuck::cast(self.channel(channel, sources, destination));
                }
            },
        );
        blended
    }

    #[inline(always)]
    fn channel(&self, channel: usize, sources: &[&Color; 2], destination: &Color) -> Lanes<f32> {
        let (function, source_factor, destination_factor) = self.equations[usize::from(channel == ALPHA)];
        let (source, stored) = (&self.clamped(&sources[0][channel]), &destination[channel]);
        let mut terms = [*source, *stored];
        for (term, factor) in terms.iter_mut().zip([source_factor, destination_factor]) {
            let factors = self.factors(factor, channel, sources, destination);
            // A factor of zero removes even an infinity.
            *term = each(|lane| if factors[lane] == 0.0 { 0.0 } else { term[lane] * factors[lane] });
        }
        let [new, old] = &terms;
        match function {
            BlendFunction::SUBTRACT => each(|lane| new[lane] - old[lane]),
            BlendFunction::REVERSE_SUBTRACT => each(|lane| old[lane] - new[lane]),
            BlendFunction::MIN => each(|lane| source[lane].min(stored[lane])),
            BlendFunction::MAX => each(|lane| source[lane].max(stored[lane])),
            _ => each(|lane| new[lane] + old[lane]),
        }
    }

    #[inline(always)]
    fn clamped(&self, values: &Lanes<f32>) -> Lanes<f32> {
        let [min, max] = self.range;
        each(|lane| values[lane].clamp(min, max))
    }

    #[inline(always)]
    fn factors(
        &self,
        factor: BlendFactor,
        channel: usize,
        [source, second]: &[&Color; 2],
        destination: &Color,
    ) -> Lanes<f32> {
        use BlendFactor as F;
        let given = match factor {
            F::SRC_COLOR | F::ONE_MINUS_SRC_COLOR => &source[channel],
            F::SRC_ALPHA | F::ONE_MINUS_SRC_ALPHA | F::SRC_ALPHA_SATURATE => &source[ALPHA],
            F::SRC1_COLOR | F::ONE_MINUS_SRC1_COLOR => &second[channel],
            F::SRC1_ALPHA | F::ONE_MINUS_SRC1_ALPHA => &second[ALPHA],
            F::CONSTANT_COLOR | F::ONE_MINUS_CONSTANT_COLOR => &[self.constant[channel]; _],
            F::CONSTANT_ALPHA | F::ONE_MINUS_CONSTANT_ALPHA => &[self.constant[ALPHA]; _],
            _ => &[0.0; _],
        };
        let values = match factor {
            F::DST_COLOR | F::ONE_MINUS_DST_COLOR => destination[channel],
            F::DST_ALPHA | F::ONE_MINUS_DST_ALPHA => destination[ALPHA],
            _ => self.clamped(given),
        };
        match factor {
            F::SRC_ALPHA_SATURATE if channel == ALPHA => [1.0; _],
            F::SRC_ALPHA_SATURATE => each(|lane| values[lane].min(1.0 - destination[ALPHA][lane])),
            F::ONE
            | F::ONE_MINUS_SRC_COLOR
            | F::ONE_MINUS_SRC_ALPHA
            | F::ONE_MINUS_SRC1_COLOR
            | F::ONE_MINUS_SRC1_ALPHA
            | F::ONE_MINUS_CONSTANT_COLOR
            | F::ONE_MINUS_CONSTANT_ALPHA
            | F::ONE_MINUS_DST_COLOR
            | F::ONE_MINUS_DST_ALPHA => each(|lane| 1.0 - values[lane]),
            _ => values,
        }
    }
}
