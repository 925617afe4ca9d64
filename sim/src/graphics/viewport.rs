//! The viewport transform, snapping to subpixels, and the scissors.

use ochre_hw::regs::*;

use super::clip::Corner;
use super::shape::{PIXEL, Point, Rect};
use crate::fault::{Result, ensure};
use crate::registers::Registers;

/// Wide enough for the hardware's guard band, and narrow enough that edge equations cannot overflow.
const COORDINATE_LIMIT: f64 = (1 << 17) as f64;

#[derive(Clone, Copy, Debug)]
pub struct Viewport {
    scale: [f64; 3],
    offset: [f64; 3],
    format: PaClVteCntl,
    pub depth_range: [f32; 2],
    pub scissor: Rect,
}

/// A corner on the screen.
#[derive(Clone, Copy, Debug)]
pub struct Projected {
    pub point: Point,
    /// Depth, I/W, J/W and 1/W, which are all linear across the screen.
    pub values: [f64; 4],
}

impl Viewport {
    pub fn new(registers: &Registers, index: u32) -> Result<Self> {
        let format = registers.get::<PaClVteCntl>()?;
        ensure!(format.vtx_w0_fmt, "positions whose W is already inverted are not modelled");
        let term = |number: usize, absent: f32| -> Result<f64> {
            let reg = PaClVportXscale::at(index).plus(number as u32);
            Ok(if format.vport_ena[number] { f32::from_bits(registers.raw(reg)?) } else { absent }.into())
        };
        let depth_range = match registers.or_zero::<DbRenderOverride>().disable_viewport_clamp {
            true => [f32::NEG_INFINITY, f32::INFINITY],
            false => [registers.at::<PaScVportZmin>(index)?.value, registers.at::<PaScVportZmax>(index)?.value],
        };
        Ok(Self {
            scale: [term(0, 1.0)?, term(2, 1.0)?, term(4, 1.0)?],
            offset: [term(1, 0.0)?, term(3, 0.0)?, term(5, 0.0)?],
            format,
            depth_range,
            scissor: scissor(registers, index)?,
        })
    }

    pub fn project(&self, corner: Corner) -> Projected {
        let inverse_w = 1.0 / corner.position[3];
        let screen = |axis: usize, is_divided: bool| {
            let divided = if is_divided { corner.position[axis] } else { corner.position[axis] / corner.position[3] };
            divided * self.scale[axis] + self.offset[axis]
        };
        let [i, j] = corner.weights.map(|weight| weight * inverse_w);
        Projected {
            point: [0, 1].map(|axis| snap(screen(axis, self.format.vtx_xy_fmt))),
            values: [screen(2, self.format.vtx_z_fmt), i, j, inverse_w],
        }
    }
}

pub fn snap(pixels: f64) -> i64 {
    (pixels.clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT) * PIXEL as f64).round_ties_even() as i64
}

fn scissor(registers: &Registers, index: u32) -> Result<Rect> {
    // The scissors all keep a corner in the same 15 bits of each half.
    let rect = |top_left: Reg| -> Result<Rect> {
        let corner = |reg| {
            registers.raw(reg).map(PaScWindowScissorBr::from_bits).map(|corner| [corner.x as i32, corner.y as i32])
        };
        Ok(Rect { min: corner(top_left)?, max: corner(top_left.plus(1))? })
    };
    let mut scissor = rect(PaScScreenScissorTl::REG)?
        .intersect(rect(PaScWindowScissorTl::REG)?)
        .intersect(rect(PaScGenericScissorTl::REG)?);
    if registers.get::<PaScModeCntl0>()?.vport_scissor_enable {
        scissor = scissor.intersect(rect(PaScVportScissorTl::at(index))?);
    }
    Ok(scissor)
}
