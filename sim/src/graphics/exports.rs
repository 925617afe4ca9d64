//! What a pixel wave exported, unpacked as the format registers say.

use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::isa::ExportTarget;
use ochre_hw::regs::*;

use super::stage::Export;
use crate::fault::{Result, ensure, fault};
use crate::registers::Registers;
use crate::shader::{ROW_LANES, Row};
use crate::texel::rows::{self, Texels};

const ONES: Row = Row([1f32.to_bits(); ROW_LANES]);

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

/// Each method is about one half of the wave.
impl PixelExports<'_> {
    /// False if the shader exported no such colour.
    #[inline(always)]
    pub fn color(&self, index: usize, half: usize, color: &mut Texels) -> bool {
        if self.dual_source(index, half, 0, color) {
            return true;
        }
        let format = self.formats.colors[index];
        let export = self.colors[index].filter(|export| format != ExportFormat::ZERO && !export.is_empty);
        export.map(|export| unpack(format, &export.halves[half], color)).is_some()
    }

    /// Each dual-source export serves every other pixel, with its two colours in neighbouring lanes.
    #[inline(never)]
    pub fn dual_source(&self, index: usize, half: usize, source: usize, color: &mut Texels) -> bool {
        let (0, [Some(even), Some(odd)]) = (index, self.dual_source) else { return false };
        let component =
            |index: usize| Row::from_fn(|lane| [even, odd][lane % 2].halves[half][index].0[lane & !1 | source]);
        unpack(self.formats.colors[0], &std::array::from_fn(component), color);
        true
    }

    /// Depth, stencil reference, sample mask, and the alpha for coverage.
    pub fn depth(&self, half: usize) -> Result<Texels> {
        let export =
            self.depth.ok_or_else(|| fault!("DB_SHADER_CONTROL expects a depth export, but the shader made none"))?;
        let mut values = rows::ZEROS;
        unpack(self.formats.depth, &export.halves[half], &mut values);
        Ok(values)
    }

    /// It travels with the depth export if that has room for it.
    pub fn coverage_alpha(&self, half: usize) -> Row {
        let has_room = matches!(self.formats.depth, ExportFormat::AR32 | ExportFormat::ABGR32);
        let mut color = rows::ZEROS;
        if !has_room && self.color(0, half, &mut color) { color[3] } else { self.depth(half).map_or(ONES, |it| it[3]) }
    }
}

#[inline]
fn unpack(format: ExportFormat, exported: &Texels, texels: &mut Texels) {
    let number = match format {
        ExportFormat::R32 => return *texels = [exported[0], Row::ZERO, Row::ZERO, ONES],
        ExportFormat::GR32 => return *texels = [exported[0], exported[1], Row::ZERO, ONES],
        ExportFormat::AR32 => return *texels = [exported[0], Row::ZERO, Row::ZERO, exported[1]],
        ExportFormat::FP16 => NumberType::FLOAT,
        ExportFormat::UNORM16 => NumberType::UNORM,
        ExportFormat::SNORM16 => NumberType::SNORM,
        ExportFormat::UINT16 => NumberType::UINT,
        ExportFormat::SINT16 => NumberType::SINT,
        _ => return *texels = *exported,
    };
    rows::decode(FormatInfo { encoding: Encoding::Plain([16; 4]), number }, exported, [&Row::ZERO; 2], texels);
}
