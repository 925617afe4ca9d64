//! The depth bounds, stencil and depth tests of one sample in each of 32 pixels.

use ochre_hw::Chip;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::*;

use super::coverage::Pixels;
use super::shape::Source;
use super::target::Target;
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::order::Client;
use crate::registers::Registers;
use crate::shader::{Lanes, Row, each, mask_where};
use crate::surface::{NO_COMPRESSION, Surface};
use crate::texel;
use crate::texel::access::Near;
use crate::texel::rows::passing;

pub struct DepthStencil {
    depth: Option<Depth>,
    /// With the front face's state, then the back's.
    stencil: Option<(Target, [StencilFace; 2])>,
}

struct Depth {
    target: Target,
    format: FormatInfo,
    test: CompareFunction,
    writes: bool,
    bounds: Option<[f32; 2]>,
}

#[derive(Clone, Copy)]
struct StencilFace {
    test: CompareFunction,
    /// On stencil fail, depth pass and depth fail.
    ops: [StencilOp; 3],
    values: DbStencilrefmask,
}

/// What the samples bring to the tests.
pub struct Candidates<'a> {
    pub source: &'a Source,
    pub pixels: &'a Pixels,
    pub sample: usize,
    pub lanes: u32,
    pub depths: &'a Lanes<f32>,
    /// From the shader, in place of the register's.
    pub stencil_references: Option<&'a Row>,
}

impl Candidates<'_> {
    #[inline(always)]
    fn locate(&self, target: &Target) -> Result<Near> {
        target.locate(self.pixels, self.source.layer, self.sample, self.lanes)
    }
}

impl DepthStencil {
    pub fn new(registers: &Registers, chip: Chip) -> Result<Self> {
        let (control, z) = (registers.get::<DbDepthControl>()?, registers.get::<DbZInfo>()?);
        let render = registers.or_zero::<DbRenderControl>();
        ensure!(!z.tile_surface_enable, "{NO_COMPRESSION}");
        ensure!(!render.depth_clear_enable && !render.stencil_clear_enable, "fast depth clears are not modelled");
        let target = |address, written, mode, element_bytes| {
            ensure!(address == written, "a depth or stencil target with two addresses is not modelled");
            let (size, view) = (registers.get::<DbDepthSizeXy>()?, registers.get::<DbDepthView>()?);
            let (size, levels) = ([size.x_max + 1, size.y_max + 1], z.maxmip + 1);
            let surface =
                Surface { address, mode, is_3d: false, element_bytes, size, levels, samples_log2: z.num_samples };
            let layers = [view.slice_start, view.slice_max | view.slice_max_hi << 11];
            Ok((Target::new(chip, surface, view.mipid, layers)?, view))
        };
        let mut tests = Self { depth: None, stencil: None };
        if z.format != DepthFormat::INVALID && (control.z_enable || control.depth_bounds_enable) {
            let (bytes, number) = match z.format {
                DepthFormat::UNORM16 => (2, NumberType::UNORM),
                DepthFormat::FLOAT32 => (4, NumberType::FLOAT),
                other => return Err(fault!("depth format {other:?} is not modelled")),
            };
            let (read, written) = (
                registers.address::<DbZReadBase, DbZReadBaseHi>(0)?,
                registers.address::<DbZWriteBase, DbZWriteBaseHi>(0)?,
            );
            let (target, view) = target(read, written, z.sw_mode, bytes)?;
            let bounds = || {
                Ok([registers.get::<DbDepthBoundsMin>()?.value, registers.get::<DbDepthBoundsMax>()?.value])
                    as Result<_>
            };
            tests.depth = Some(Depth {
                target,
                format: FormatInfo { encoding: Encoding::Plain([8 * bytes as u8, 0, 0, 0]), number },
                test: if control.z_enable { control.zfunc } else { CompareFunction::ALWAYS },
                writes: control.z_enable && control.z_write_enable && !view.z_read_only,
                bounds: control.depth_bounds_enable.then(bounds).transpose()?,
            });
        }
        if control.stencil_enable
            && let info = registers.get::<DbStencilInfo>()?
            && info.has_stencil
        {
            let read = registers.address::<DbStencilReadBase, DbStencilReadBaseHi>(0)?;
            let (target, view) =
                target(read, registers.address::<DbStencilWriteBase, DbStencilWriteBaseHi>(0)?, info.sw_mode, 1)?;
            let face = |test, ops: [StencilOp; 3], index| {
                ensure!(ops.iter().all(|op| op.name().is_some()), "stencil operations {ops:?} are not modelled");
                let values = registers.at::<DbStencilrefmask>(index)?;
                let write_mask = if view.stencil_read_only { 0 } else { values.write_mask };
                Ok(StencilFace { test, ops, values: DbStencilrefmask { write_mask, ..values } })
            };
            let ops = registers.get::<DbStencilControl>()?;
            let front = face(control.stencilfunc, ops.front, 0)?;
            let back = if control.backface_enable { face(control.stencilfunc_bf, ops.back, 1)? } else { front };
            tests.stencil = Some((target, [front, back]));
        }
        Ok(tests)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.depth.iter().map(|depth| &depth.target).chain(self.stencil.iter().map(|(target, _)| target))
    }

    pub fn is_active(&self) -> bool {
        self.depth.is_some() || self.stencil.is_some()
    }

    /// Runs the tests and makes their writes. Returns the lanes that passed.
    #[inline(always)]
    pub fn test(&self, port: &mut Port, candidates: &Candidates) -> Result<u32> {
        port.act_as(Client::DEPTH);
        let Some(depth) = &self.depth else { return self.test_stencil(port, candidates, candidates.lanes, u32::MAX) };
        let (places, bytes, mut lanes) = (candidates.locate(&depth.target)?, depth.format.bytes(), candidates.lanes);
        let mut elements = [Row::ZERO];
        places.read(port, lanes, bytes, &mut elements)?;
        let stored = depth.values(&elements[0]);
        if let Some([min, max]) = depth.bounds {
            lanes &= !mask_where(|lane| (stored[lane] < min) | (stored[lane] > max));
        }
        let [least, greatest] = candidates.source.depth_range;
        let clamped = Row::from_fn(|lane| candidates.depths[lane].max(least).min(greatest).to_bits());
        elements[0] = depth.bits(&clamped);
        let own = depth.values(&elements[0]);
        let passed = self.test_stencil(port, candidates, lanes, passing(depth.test, &own, &stored))?;
        places.write(port, if depth.writes { passed } else { 0 }, bytes, &elements)?;
        Ok(passed)
    }

    /// Returns those of `lanes` that pass both tests.
    #[inline(always)]
    fn test_stencil(&self, port: &mut Port, candidates: &Candidates, lanes: u32, depth_passed: u32) -> Result<u32> {
        let Some((target, faces)) = &self.stencil else { return Ok(lanes & depth_passed) };
        faces[usize::from(!candidates.source.is_front)].test(
            port,
            &candidates.locate(target)?,
            candidates.stencil_references,
            lanes,
            depth_passed,
        )
    }
}

impl Depth {
    #[inline(always)]
    fn values(&self, bits: &Row) -> Lanes<f32> {
        let unorm = |lane: usize| texel::decode_component(bits.0[lane], 16, NumberType::UNORM);
        bytemuck::cast(if self.format.number == NumberType::FLOAT { *bits } else { Row::from_fn(unorm) })
    }

    #[inline(always)]
    fn bits(&self, values: &Row) -> Row {
        let unorm = |lane: usize| texel::encode_component(values.0[lane], 16, NumberType::UNORM);
        if self.format.number == NumberType::FLOAT { *values } else { Row::from_fn(unorm) }
    }
}

impl StencilFace {
    #[inline(never)]
    fn test(
        &self,
        port: &mut Port,
        places: &Near,
        references: Option<&Row>,
        lanes: u32,
        depth_passed: u32,
    ) -> Result<u32> {
        let Self { test, ops, values } = *self;
        let mut elements = [Row::ZERO];
        places.read(port, lanes, 1, &mut elements)?;
        let stored = each(|lane| elements[0].0[lane] as u8);
        let references = each(|lane| references.map_or(values.test_value, |row| row.0[lane]) as u8);
        let masked = |bytes: &Lanes<u8>| each(|lane| bytes[lane] & values.mask as u8);
        let passed = passing(test, &masked(&references), &masked(&stored));
        let mut changed = 0;
        for (op, outcome) in ops.into_iter().zip([!passed, passed & depth_passed, passed & !depth_passed]) {
            if op != StencilOp::KEEP && lanes & outcome != 0 {
                let result = |lane: usize| stencil_op(op, stored[lane], references[lane], values.op_value as u8);
                let kept = |lane: usize| u32::from(stored[lane]) & !values.write_mask;
                elements[0]
                    .blend(&Row::from_fn(|lane| u32::from(result(lane)) & values.write_mask | kept(lane)), outcome);
                changed |= lanes & outcome & mask_where(|lane| elements[0].0[lane] as u8 != stored[lane]);
            }
        }
        places.write(port, changed, 1, &elements)?;
        Ok(lanes & passed & depth_passed)
    }
}

#[inline(always)]
fn stencil_op(op: StencilOp, stored: u8, reference: u8, operand: u8) -> u8 {
    match op {
        StencilOp::ZERO => 0,
        StencilOp::ONES => u8::MAX,
        StencilOp::REPLACE_TEST => reference,
        StencilOp::REPLACE_OP => operand,
        StencilOp::ADD_CLAMP => stored.saturating_add(operand),
        StencilOp::SUB_CLAMP => stored.saturating_sub(operand),
        StencilOp::INVERT => !stored,
        StencilOp::ADD_WRAP => stored.wrapping_add(operand),
        StencilOp::SUB_WRAP => stored.wrapping_sub(operand),
        _ => stored,
    }
}
