//! What a pixel wave exported, unpacked as the format registers say.

use ochre_hw::regs::*;

use super::stage::Export;
use crate::fault::{Result, ensure, fault};
use crate::registers::Registers;
use crate::texel::{self, Texel};
use ochre_hw::isa::ExportTarget;

const ONE: u32 = 1f32.to_bits();

pub struct ExportFormats {
    colors: [ExportFormat; 8],
    depth: ExportFormat,
}

pub struct PixelExports<'a> {
    formats: &'a ExportFormats,
    colors: [Option<&'a Export>; 8],
    dual_source: [Option<&'a Export>; 2],
    depth: Option<&'a Export>,
    /// The lanes that were not killed.
    pub alive: u64,
}

impl ExportFormats {
    pub fn new(registers: &Registers) -> Result<Self> {
        let (colors, depth) =
            (registers.get::<SpiShaderColFormat>()?.formats, registers.get::<SpiShaderZFormat>()?.format);
        ensure!(
            colors.iter().chain([&depth]).all(|format| format.name().is_some()),
            "{colors:?} and {depth:?} are not all export formats"
        );
        Ok(Self { colors, depth })
    }

    pub fn sort<'a>(&'a self, exports: &'a [Export]) -> Result<PixelExports<'a>> {
        let mut sorted =
            PixelExports { formats: self, colors: [None; 8], dual_source: [None; 2], depth: None, alive: u64::MAX };
        for export in exports {
            let slot = match export.target {
                ExportTarget(color @ ..8) => &mut sorted.colors[usize::from(color)],
                ExportTarget::DEPTH => &mut sorted.depth,
                target if target == ExportTarget::dual_source(0) => &mut sorted.dual_source[0],
                target if target == ExportTarget::dual_source(1) => &mut sorted.dual_source[1],
                ExportTarget(other) => return Err(fault!("a pixel shader cannot export to target {other}")),
            };
            ensure!(slot.replace(export).is_none(), "a pixel shader exports to target {} twice", export.target.0);
            sorted.alive = export.exec;
        }
        let expects_export = self.depth != ExportFormat::ZERO || self.colors != [ExportFormat::ZERO; 8];
        let is_finished = exports.last().map_or(!expects_export, |last| last.done);
        ensure!(is_finished, "hang: a pixel shader ends without an export marked done");
        Ok(sorted)
    }
}

impl PixelExports<'_> {
    /// A colour, and the second source if there is one. `None` if the shader exported none.
    pub fn color(&self, index: usize, lane: usize) -> Option<[Texel; 2]> {
        // Each dual-source export serves every other pixel, with its two colours in neighbouring lanes.
        if let (0, Some(export)) = (index, self.dual_source[lane % 2]) {
            return Some([0, 1].map(|source| unpack(self.formats.colors[0], export.values(lane & !1 | source))));
        }
        let (format, export) = (self.formats.colors[index], self.colors[index]?);
        (format != ExportFormat::ZERO && !export.is_empty).then(|| [unpack(format, export.values(lane)), [0; 4]])
    }

    /// Depth, stencil reference, sample mask, and the alpha for coverage.
    pub fn depth(&self, lane: usize) -> Result<Texel> {
        let export =
            self.depth.ok_or_else(|| fault!("DB_SHADER_CONTROL expects a depth export, but the shader made none"))?;
        Ok(unpack(self.formats.depth, export.values(lane)))
    }

    /// It travels with the depth export if that has room for it.
    pub fn coverage_alpha(&self, lane: usize) -> f32 {
        let with_depth =
            matches!(self.formats.depth, ExportFormat::AR32 | ExportFormat::ABGR32) || self.color(0, lane).is_none();
        let texel = if with_depth { self.depth(lane).ok() } else { self.color(0, lane).map(|[color, _]| color) };
        f32::from_bits(texel.map_or(ONE, |texel| texel[3]))
    }
}

#[inline]
fn unpack(format: ExportFormat, [x, y, z, w]: [u32; 4]) -> Texel {
    match format {
        ExportFormat::R32 => [x, 0, 0, ONE],
        ExportFormat::GR32 => [x, y, 0, ONE],
        ExportFormat::AR32 => [x, 0, 0, y],
        ExportFormat::FP16 => halves(x, y, NumberType::FLOAT),
        ExportFormat::UNORM16 => halves(x, y, NumberType::UNORM),
        ExportFormat::SNORM16 => halves(x, y, NumberType::SNORM),
        ExportFormat::UINT16 => halves(x, y, NumberType::UINT),
        ExportFormat::SINT16 => halves(x, y, NumberType::SINT),
        _ => [x, y, z, w],
    }
}

#[inline(always)]
fn halves(x: u32, y: u32, number: NumberType) -> Texel {
    let decode = |bits| texel::decode_component(bits, 16, number);
    [decode(x & 0xffff), decode(x >> 16), decode(y & 0xffff), decode(y >> 16)]
}
