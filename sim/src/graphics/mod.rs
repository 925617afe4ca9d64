//! The graphics pipeline, from a draw's vertices or mesh workgroups to its pixels in memory.
//!
//! A draw alternates between two parallel phases. Workgroups of the geometry stage run and leave meshlets; then those
//! are set up in order, and drawn tile by tile. Every pixel sees its primitives in the order of submission.

mod assembly;
mod clip;
mod color;
mod coverage;
mod depth;
mod exports;
mod geometry;
mod interpolation;
mod meshlet;
mod pixel;
mod quads;
mod rate;
mod setup;
mod shading;
mod shape;
mod stage;
mod target;
mod tile;
mod viewport;

use assembly::Assembler;
pub use assembly::{IndexBuffer, VertexDraw};
use geometry::{GeometryStage, Workgroup};
use ochre_hw::regs::PaClClipCntl;
use pixel::PixelStage;
use setup::Setup;

use crate::fault::{Result, ensure};
use crate::registers::Registers;
use crate::shader::Environment;
use crate::statistics::Statistics;

/// Workgroups in one round of the two phases: enough to keep threads busy, few enough to bound memory.
const BATCH: usize = 256;

/// The state of one draw packet. Only user data may change while it lives.
pub struct Pipeline<'j> {
    environment: Environment<'j>,
    geometry: GeometryStage<'j>,
    /// `None` if rasterisation is off.
    rasteriser: Option<(Setup, PixelStage<'j>)>,
    pending: Vec<Workgroup>,
    statistics: Statistics,
}

impl<'j> Pipeline<'j> {
    pub fn new(environment: Environment<'j>, registers: &Registers) -> Result<Self> {
        let geometry = GeometryStage::new(environment, registers)?;
        let rasteriser = if registers.get::<PaClClipCntl>()?.dx_rasterization_kill {
            None
        } else {
            Some((Setup::new(registers)?, PixelStage::new(environment, registers, geometry.slots)?))
        };
        Ok(Self { environment, geometry, rasteriser, pending: Vec::new(), statistics: Statistics::default() })
    }

    pub fn draw(&mut self, registers: &Registers, draw: VertexDraw) -> Result<()> {
        let (limit, most) = (self.environment.settings.watchdog, self.environment.chip.max_workgroup_size());
        limit.ensure_grid(&[draw.count, draw.instances], "vertices and instances", most.into())?;
        let user_data = self.geometry.user_data(registers, false)?;
        let vertices = Assembler::new(registers)?.assemble(registers, self.environment, draw, |subgroup| {
            self.push(registers, Workgroup { user_data: user_data.clone(), input: geometry::Input::Vertices(subgroup) })
        })?;
        self.statistics.input_vertices += vertices;
        Ok(())
    }

    pub fn draw_mesh(&mut self, registers: &Registers, groups: [u32; 3]) -> Result<()> {
        if groups.contains(&0) {
            return Ok(());
        }
        ensure!(groups.iter().all(|&count| count <= 1 << 16), "{groups:?} mesh workgroups do not fit 16-bit ids");
        self.environment.settings.watchdog.ensure_grid(&groups, "mesh workgroups", 1)?;
        let user_data = self.geometry.user_data(registers, true)?;
        for z in 0..groups[2] {
            for y in 0..groups[1] {
                for x in 0..groups[0] {
                    self.push(
                        registers,
                        Workgroup { user_data: user_data.clone(), input: geometry::Input::Mesh([x, y, z]) },
                    )?;
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, registers: &Registers, workgroup: Workgroup) -> Result<()> {
        self.pending.push(workgroup);
        if self.pending.len() < BATCH { Ok(()) } else { self.flush(registers).map(drop) }
    }

    /// Draws everything so far. Returns the work done since the pipeline was made.
    pub fn flush(&mut self, registers: &Registers) -> Result<Statistics> {
        let meshlets = self.geometry.run(&std::mem::take(&mut self.pending), &mut self.statistics)?;
        if let Some((setup, pixels)) = &mut self.rasteriser {
            let mut shapes = Vec::new();
            for (number, meshlet) in meshlets.iter().enumerate() {
                self.statistics.primitives_before_clipping += meshlet.primitives.len() as u64;
                self.statistics.primitives_after_clipping += setup.add(registers, meshlet, number, &mut shapes)?;
            }
            self.statistics += tile::draw(pixels, &meshlets, &shapes)?;
        }
        Ok(self.statistics)
    }
}
