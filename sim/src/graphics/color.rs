//! Colour targets: blending, logic operations, write masks and the store.

use ochre_hw::Chip;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::*;

use super::coverage::{Pixel, SampleMask, samples_in};
use super::target::Target;
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::registers::Registers;
use crate::surface::{NO_COMPRESSION, Surface};
use crate::texel::{self, Texel};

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

struct Blend {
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

    /// `sources` are the shader's colour, and its second for dual-source blending.
    pub fn write(
        &self,
        port: &mut Port,
        pixel: Pixel,
        layer: u32,
        mask: SampleMask,
        sources: [Texel; 2],
    ) -> Result<()> {
        let (bytes, unblended) = (self.format.bytes(), self.encode(sources[0])?);
        for sample in samples_in(mask) {
            let (address, mut element) = (self.target.address(pixel, layer, sample)?, unblended);
            if self.blend.is_some() || self.rop != ROP_COPY || self.kept_bits != 0 {
                let stored = texel::read_element(port, address, bytes)?;
                if let Some(blend) = &self.blend {
                    element = self.encode(blend.apply(sources, self.decode(stored)))?;
                }
                element = logic_op(self.rop, element, stored) & !self.kept_bits | stored & self.kept_bits;
            }
            texel::write_element(port, address, bytes, element)?;
        }
        Ok(())
    }

    fn encode(&self, color: Texel) -> Result<u128> {
        texel::encode(
            self.format,
            std::array::from_fn(|component| self.channels.get(component).map_or(0, |&channel| color[channel])),
        )
    }

    fn decode(&self, element: u128) -> Texel {
        let mut color = [0, 0, 0, texel::one(self.format.number)];
        self.channels
            .iter()
            .zip(texel::decode(self.format, element, 0, 0))
            .for_each(|(&channel, value)| color[channel] = value);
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

fn logic_op(table: u32, source: u128, destination: u128) -> u128 {
    let cases = [!source & !destination, !source & destination, source & !destination, source & destination];
    (0..4).filter(|case| table >> case & 1 != 0).fold(0, |result, case| result | cases[case])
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

    fn apply(&self, sources: [Texel; 2], destination: Texel) -> Texel {
        let clamp = |color: [f32; 4]| color.map(|value| value.clamp(self.range[0], self.range[1]));
        let ([source, second], constant) =
            (sources.map(|source| clamp(source.map(f32::from_bits))), clamp(self.constant));
        let mut destination = destination.map(f32::from_bits);
        if self.destination_is_opaque {
            destination[ALPHA] = 1.0;
        }
        std::array::from_fn(|channel| {
            use BlendFactor as F;
            let factor = |factor| match factor {
                F::ONE => 1.0,
                F::SRC_COLOR => source[channel],
                F::ONE_MINUS_SRC_COLOR => 1.0 - source[channel],
                F::SRC_ALPHA => source[ALPHA],
                F::ONE_MINUS_SRC_ALPHA => 1.0 - source[ALPHA],
                F::DST_ALPHA => destination[ALPHA],
                F::ONE_MINUS_DST_ALPHA => 1.0 - destination[ALPHA],
                F::DST_COLOR => destination[channel],
                F::ONE_MINUS_DST_COLOR => 1.0 - destination[channel],
                F::SRC_ALPHA_SATURATE if channel == ALPHA => 1.0,
                F::SRC_ALPHA_SATURATE => source[ALPHA].min(1.0 - destination[ALPHA]),
                F::CONSTANT_COLOR => constant[channel],
                F::ONE_MINUS_CONSTANT_COLOR => 1.0 - constant[channel],
                F::SRC1_COLOR => second[channel],
                F::ONE_MINUS_SRC1_COLOR => 1.0 - second[channel],
                F::SRC1_ALPHA => second[ALPHA],
                F::ONE_MINUS_SRC1_ALPHA => 1.0 - second[ALPHA],
                F::CONSTANT_ALPHA => constant[ALPHA],
                F::ONE_MINUS_CONSTANT_ALPHA => 1.0 - constant[ALPHA],
                _ => 0.0,
            };
            // A factor of zero removes even an infinity.
            let weighted = |value: f32, factor: f32| if factor == 0.0 { 0.0 } else { value * factor };
            let (function, source_factor, destination_factor) = self.equations[usize::from(channel == ALPHA)];
            let (new, old) = (
                weighted(source[channel], factor(source_factor)),
                weighted(destination[channel], factor(destination_factor)),
            );
            f32::to_bits(match function {
                BlendFunction::SUBTRACT => new - old,
                BlendFunction::REVERSE_SUBTRACT => old - new,
                BlendFunction::MIN => source[channel].min(destination[channel]),
                BlendFunction::MAX => source[channel].max(destination[channel]),
                _ => new + old,
            })
        })
    }
}
