//! What only graphics stages do: exports, and loads of pixel parameters.

use ochre_hw::isa::{self, ExportTarget, LdsDir, Opcode};

use super::control::Unit;
use super::wave::{ROW_LANES, Row, Wave, slot, whole_quads};
use crate::fault::{Result, ensure, fault};

/// One `exp` instruction.
pub struct Export<'w> {
    /// The wave's place in its workgroup.
    pub wave_index: usize,
    pub target: ExportTarget,
    pub exec: u64,
    pub done: bool,
    /// M0, if the instruction has `row_en`.
    pub row: Option<u32>,
    /// In strict mode, whether the wave has stores that it has not waited for.
    pub stores_pending: bool,
    sources: [Option<isa::Vgpr>; 4],
    wave: &'w Wave,
}

impl Export<'_> {
    /// The value of a component in each lane of the wave, if the component is enabled.
    pub fn component(&self, index: usize) -> Option<&[u32]> {
        let first = Wave::row_of(self.sources[index]?, self.wave.halves);
        Some(bytemuck::cast_slice(&self.wave.rows[first..first + self.wave.halves]))
    }
}

/// The fixed-function hardware that a stage talks to. By default there is none.
pub trait Outputs {
    fn export(&mut self, _export: &Export) -> Result<()> {
        Err(fault!("this stage cannot export"))
    }

    /// `GS_ALLOC_REQ`, with the value of M0.
    fn allocate(&mut self, _request: u32) -> Result<()> {
        Err(fault!("only a geometry stage can allocate output space"))
    }

    /// Adds to one of the 16 streamout and statistics registers, and returns its old value.
    fn add_to_counter(&mut self, _register: usize, _amount: i64) -> Result<u64> {
        Err(fault!("the geometry registers are not modelled for this stage"))
    }
}

/// The outputs of a compute shader.
pub struct NoOutputs;

impl Outputs for NoOutputs {}

impl Unit<'_, '_> {
    pub(super) fn export(&mut self, inst: &isa::Export) -> Result<()> {
        self.outputs.export(&Export {
            wave_index: self.index,
            target: inst.target,
            exec: self.wave.mask(slot::EXEC),
            done: inst.done,
            row: inst.row.then(|| self.wave.sgpr(slot::M0)),
            stores_pending: self.checker.as_ref().is_some_and(|checker| checker.timing.stores_pending()),
            sources: inst.src,
            wave: self.wave,
        })
    }

    /// Both loads write whole quads.
    #[inline(always)]
    pub(super) fn lds_direct(&mut self, inst: &LdsDir) -> Result<()> {
        let m0 = self.wave.sgpr(slot::M0);
        let lds = &*self.lds;
        let beyond = || fault!("M0 is {m0:#x}, which puts the value past the {} bytes of LDS", lds.len());
        for (half, exec) in self.wave.active_halves() {
            let (quads, mut row) = (whole_quads(exec.into()) as u32, Row::ZERO);
            if inst.op == Opcode::LdsDirectLoad {
                let value = u32::from_le_bytes(*bytes_at(lds, m0 & 0xffff).ok_or_else(beyond)?);
                let extended = [value & 0xff, value & 0xffff, value, 0, value as i8 as u32, value as i16 as u32];
                ensure!(matches!(m0 >> 16 & 7, 0..=2 | 4 | 5), "M0 is {m0:#x}, which names a reserved type");
                row.0.fill(extended[m0 as usize >> 16 & 7]);
            } else {
                // Each bit marks a quad, from the second on, that starts a new primitive. A primitive has 12 dwords per
                // attribute: the four channels of P0, then of P1 - P0, then of P2 - P0.
                let starts = m0 >> 16 & 0x7fff;
                let attribute = u32::from(inst.attribute) * (starts.count_ones() + 1);
                let first = |quad: usize| {
                    let primitive = (starts & !(u32::MAX << (8 * half + quad))).count_ones();
                    (m0 & 0xffff) + 4 * (12 * (attribute + primitive) + u32::from(inst.channel))
                };
                if starts >> (8 * half) & 0x7f == 0 {
                    let values = parameters(lds, first(0)).ok_or_else(beyond)?;
                    row = bytemuck::cast([values; ROW_LANES / 4]);
                } else {
                    for (quad, values) in row.0.as_chunks_mut().0.iter_mut().enumerate() {
                        *values = parameters(lds, first(quad)).ok_or_else(beyond)?;
                    }
                }
            }
            self.wave.vgpr_mut(inst.dst, 0, half).blend(&row, quads);
        }
        Ok(())
    }
}

#[inline(always)]
fn bytes_at<const COUNT: usize>(lds: &[u8], address: u32) -> Option<&[u8; COUNT]> {
    lds.get(address as usize..)?.first_chunk()
}

/// What the lanes of a quad get.
#[inline(always)]
fn parameters(lds: &[u8], first: u32) -> Option<[u32; 4]> {
    let dwords: [u32; 9] = bytemuck::cast(*bytes_at::<36>(lds, first)?);
    Some([dwords[0], dwords[4], dwords[8], 0])
}
