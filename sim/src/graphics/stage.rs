//! The two graphics shader stages on the shader cores: their programs, and a record of what a workgroup sends out.

use ochre_hw::WaveSize;
use ochre_hw::isa::ExportTarget;
use ochre_hw::regs::*;

use crate::fault::{Result, ensure};
use crate::memory::Port;
use crate::registers::Registers;
use crate::shader::{self, Core, Environment, FloatMode, Launch, Program, ROW_LANES, Scratch, WaveStart, Workgroup};
use crate::statistics::Statistics;
use crate::texel::rows::{Texels, ZEROS};

/// An attribute of one primitive: three vertices of four dwords.
const PARAMETER_BYTES: u32 = 48;

pub struct Stage<'j> {
    launch: Launch<'j>,
    /// Where a pixel wave's parameters start in LDS. What lies before is the shader's own.
    pub parameter_offset: u32,
}

/// A copy of one `exp` instruction's data.
pub struct Export {
    pub target: ExportTarget,
    /// The first vertex or primitive that it is for, in waves.
    pub row: usize,
    pub exec: u64,
    pub done: bool,
    pub is_empty: bool,
    /// Known only in strict mode.
    pub stores_pending: bool,
    /// For each half of the wave.
    pub halves: [Texels; 2],
}

impl Export {
    #[inline]
    pub fn values(&self, lane: usize) -> [u32; 4] {
        self.halves[lane / ROW_LANES].each_ref().map(|row| row.0[lane % ROW_LANES])
    }
}

/// Reused from one workgroup to the next.
#[derive(Default)]
pub struct Record {
    pub exports: Vec<Export>,
    /// The `GS_ALLOC_REQ` message.
    pub allocation: Option<u32>,
    pub work: Statistics,
}

impl shader::Outputs for Record {
    fn export(&mut self, export: &shader::Export) -> Result<()> {
        const MOST_EXPORTS: usize = 1024;
        ensure!(self.exports.len() < MOST_EXPORTS, "hang: the workgroup exports more than any buffer holds");
        let record = self.exports.push_mut(Export {
            target: export.target,
            row: export.row.map_or(export.wave_index, |m0| m0 as usize % 256),
            exec: export.exec,
            done: export.done,
            is_empty: true,
            stores_pending: export.stores_pending,
            halves: [ZEROS; 2],
        });
        for (index, rows) in (0..4).filter_map(|index| Some((index, export.component(index)?))) {
            record.halves.iter_mut().zip(rows.as_chunks().0).for_each(|(half, &row)| half[index].0 = row);
            record.is_empty = false;
        }
        Ok(())
    }

    fn allocate(&mut self, request: u32) -> Result<()> {
        ensure!(self.allocation.replace(request).is_none(), "GS_ALLOC_REQ is sent twice by one workgroup");
        Ok(())
    }
}

impl<'j> Stage<'j> {
    pub fn geometry(environment: Environment<'j>, registers: &Registers) -> Result<Self> {
        let (first, second) = (registers.get::<SpiShaderPgmRsrc1Gs>()?, registers.get::<SpiShaderPgmRsrc2Gs>()?);
        let stages = registers.get::<VgtShaderStagesEn>()?;
        let wave = wave_size(stages.gs_w32_en);
        let program = Program {
            stage: if stages.gs_fast_launch == 0 { shader::Stage::Vertex } else { shader::Stage::Mesh },
            address: registers.address::<SpiShaderPgmLoEs, SpiShaderPgmHiEs>(0)?,
            wave,
            vgprs: (first.vgprs + 1) * wave.vgpr_encoding_granule(),
            mode: FloatMode::new(first.float_mode, first.dx10_clamp, first.ieee_mode, first.fp16_ovfl),
            lds_bytes: second.lds_size * environment.chip.lds_encoding_granule(),
            scratch: second.scratch_en.then(|| scratch(environment, registers)).transpose()?,
            border_colors: border_colors(registers),
            spans_compute_units: first.wgp_mode,
        };
        Ok(Self { launch: Launch::new(environment, program), parameter_offset: 0 })
    }

    pub fn pixel(environment: Environment<'j>, registers: &Registers, attributes: usize) -> Result<Self> {
        let (first, second) = (registers.get::<SpiShaderPgmRsrc1Ps>()?, registers.get::<SpiShaderPgmRsrc2Ps>()?);
        let wave = wave_size(registers.get::<SpiPsInControl>()?.ps_w32_en);
        let parameter_offset = second.extra_lds_size * environment.chip.lds_allocation_granule();
        let program = Program {
            stage: shader::Stage::Pixel,
            address: registers.address::<SpiShaderPgmLoPs, SpiShaderPgmHiPs>(0)?,
            wave,
            vgprs: (first.vgprs + 1) * wave.vgpr_encoding_granule(),
            mode: FloatMode::new(first.float_mode, first.dx10_clamp, first.ieee_mode, first.fp16_ovfl),
            lds_bytes: parameter_offset + attributes as u32 * PARAMETER_BYTES,
            scratch: second.scratch_en.then(|| scratch(environment, registers)).transpose()?,
            border_colors: border_colors(registers),
            spans_compute_units: false,
        };
        Ok(Self { launch: Launch::new(environment, program), parameter_offset })
    }

    #[inline]
    pub fn lanes(&self) -> usize {
        self.launch.program.wave.lanes() as usize
    }

    /// Runs one workgroup on this thread, replacing what `record` held. `id` is for messages.
    pub fn run(
        &self,
        port: &mut Port,
        record: &mut Record,
        (id, waves): ([u32; 3], usize),
        lds: &[u32],
        mut start: impl FnMut(usize, &mut WaveStart),
    ) -> Result<()> {
        record.exports.clear();
        record.allocation = None;
        let mut work = Statistics::default();
        let group = Workgroup { id, waves, lds, start: &mut start, outputs: record };
        Core::with(|core| core.run(&self.launch, port, group, &mut work)).map(|()| record.work = work)
    }
}

fn wave_size(is_wave32: bool) -> WaveSize {
    if is_wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 }
}

fn scratch(Environment { chip, .. }: Environment, registers: &Registers) -> Result<Scratch> {
    let SpiTmpringSize { waves, wavesize } = registers.get()?;
    Ok(Scratch {
        address: registers.address::<SpiGfxScratchBaseLo, SpiGfxScratchBaseHi>(0)?,
        bytes_per_wave: wavesize * chip.scratch_granule(),
        waves: waves * chip.shader_engines,
    })
}

fn border_colors(registers: &Registers) -> Option<u64> {
    registers.written(TaBcBaseAddr::REG).and_then(|_| registers.address::<TaBcBaseAddr, TaBcBaseAddrHi>(0).ok())
}
