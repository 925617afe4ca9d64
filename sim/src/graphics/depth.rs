//! The depth bounds, stencil and depth tests of one sample.

use ochre_hw::Chip;
use ochre_hw::regs::*;

use super::coverage::Pixel;
use super::shape::Source;
use super::target::Target;
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::registers::Registers;
use crate::surface::{NO_COMPRESSION, Surface};
use crate::texel;

pub struct DepthStencil {
    depth: Option<Depth>,
    /// With the front face's state, then the back's.
    stencil: Option<(Target, [StencilFace; 2])>,
}

struct Depth {
    target: Target,
    bytes: u32,
    number: NumberType,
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

/// What a sample brings to the tests.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub pixel: Pixel,
    pub sample: usize,
    pub depth: f32,
    /// From the shader, in place of the register's.
    pub stencil_reference: Option<u8>,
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
                bytes,
                number,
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

    /// Runs the tests and makes their writes. Returns whether the sample passed.
    pub fn test(&self, port: &mut Port, source: &Source, candidate: Candidate) -> Result<bool> {
        let address = |target: &Target| target.address(candidate.pixel, source.layer, candidate.sample);
        let (mut depth_passes, mut depth_write) = (true, None);
        if let Some(depth) = &self.depth {
            let (address, width) = (address(&depth.target)?, 8 * depth.bytes);
            let value = |bits| f32::from_bits(texel::decode_component(bits, width, depth.number));
            let stored = value(texel::read_element(port, address, depth.bytes)? as u32);
            if depth.bounds.is_some_and(|[min, max]| stored < min || stored > max) {
                return Ok(false);
            }
            let clamped = candidate.depth.max(source.depth_range[0]).min(source.depth_range[1]);
            let bits = texel::encode_component(clamped.to_bits(), width, depth.number);
            depth_passes = depth.test.passes(value(bits), stored);
            depth_write = (depth.writes && depth_passes).then_some((address, depth.bytes, bits));
        }
        if let Some((target, faces)) = &self.stencil {
            let (address, StencilFace { test, ops, values }) = (address(target)?, faces[usize::from(!source.is_front)]);
            let (stored, mask) = (port.read::<u8>(address)?, values.mask as u8);
            let reference = candidate.stencil_reference.unwrap_or(values.test_value as u8);
            let passes = test.passes(reference & mask, stored & mask);
            let op = ops[if passes { 2 - usize::from(depth_passes) } else { 0 }];
            let changed = (stencil_op(op, stored, reference, values.op_value as u8) ^ stored) & values.write_mask as u8;
            if changed != 0 {
                port.write(address, stored ^ changed)?;
            }
            if !passes {
                return Ok(false);
            }
        }
        if let Some((address, bytes, bits)) = depth_write {
            texel::write_element(port, address, bytes, bits.into())?;
        }
        Ok(depth_passes)
    }
}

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
