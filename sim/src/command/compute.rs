//! Compute dispatches: from registers to a launch on the shader cores.

use std::ops::Range;

use ochre_hw::WaveSize;
use ochre_hw::pm4::{DispatchIndirect, DispatchIndirectCompute, RawPacket};
use ochre_hw::regs::*;

use super::ensure_aligned;
use super::ring::Ring;
use crate::fault::{Result, ensure};
use crate::registers::Work;
use crate::shader::{ComputeDispatch, FloatMode, Launch, Program, Scratch, Stage};

impl Ring<'_> {
    pub fn dispatch_indirect(&mut self, packet: RawPacket) -> Result<()> {
        let (address, initiator) = if self.id.has_graphics() {
            let DispatchIndirect { offset, initiator } = packet.parse()?;
            (self.arguments(packet.header, offset)?, initiator)
        } else {
            let DispatchIndirectCompute { address, initiator } = packet.parse()?;
            (address, initiator)
        };
        ensure_aligned(address, 4)?;
        self.dispatch(self.fetch(address)?, initiator)
    }

    pub fn dispatch(&mut self, groups: [u32; 3], initiator: ComputeDispatchInitiator) -> Result<()> {
        self.counters.dispatches += 1;
        self.run_workgroups(groups, initiator, 0..u64::MAX)
    }

    /// Runs those workgroups whose place in the grid is in `range`.
    pub fn run_workgroups(
        &mut self,
        groups: [u32; 3],
        initiator: ComputeDispatchInitiator,
        range: Range<u64>,
    ) -> Result<()> {
        ensure!(initiator.compute_shader_en, "the dispatch does not set COMPUTE_SHADER_EN");
        self.registers.check_for(Work::Dispatch)?;
        let launch = Launch::new(self.environment(), self.compute_program(initiator)?);
        self.counters.add(self.compute_dispatch(groups, initiator)?.run(&launch, range)?);
        if launch.program.stage == Stage::Task {
            self.early_payloads.learn_from(&launch);
        }
        Ok(())
    }

    fn compute_program(&self, initiator: ComputeDispatchInitiator) -> Result<Program> {
        let (registers, chip) = (&self.registers, self.job.chip);
        let (rsrc1, rsrc2) = (registers.get::<ComputePgmRsrc1>()?, registers.get::<ComputePgmRsrc2>()?);
        let wave = if initiator.cs_w32_en { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let scratch = || -> Result<Scratch> {
            let ring = registers.get::<ComputeTmpringSize>()?;
            Ok(Scratch {
                address: registers.address::<ComputeDispatchScratchBaseLo, ComputeDispatchScratchBaseHi>(0)?,
                bytes_per_wave: ring.wavesize * chip.scratch_granule(),
                waves: ring.waves * chip.shader_engines,
            })
        };
        Ok(Program {
            stage: if initiator.amp_shader_en { Stage::Task } else { Stage::Compute },
            address: registers.address::<ComputePgmLo, ComputePgmHi>(0)?,
            wave,
            vgprs: (rsrc1.vgprs + 1) * wave.vgpr_encoding_granule(),
            mode: FloatMode::new(rsrc1.float_mode, rsrc1.dx10_clamp, rsrc1.ieee_mode, rsrc1.fp16_ovfl),
            lds_bytes: rsrc2.lds_size * chip.lds_encoding_granule(),
            scratch: rsrc2.scratch_en.then(scratch).transpose()?,
            border_colors: registers.address::<TaCsBcBaseAddr, TaCsBcBaseAddrHi>(0).ok(),
            spans_compute_units: rsrc1.wgp_mode,
        })
    }

    fn compute_dispatch(&self, counts: [u32; 3], initiator: ComputeDispatchInitiator) -> Result<ComputeDispatch> {
        let rsrc2 = self.registers.get::<ComputePgmRsrc2>()?;
        let mut dispatch = ComputeDispatch {
            end: counts,
            user_sgprs: self.registers.user_data::<ComputeUserData>(rsrc2.user_sgpr)?,
            group_ids: rsrc2.tgid_en,
            group_info: rsrc2.tg_size_en,
            thread_ids: rsrc2.tidig_comp_cnt + 1,
            ..ComputeDispatch::default()
        };
        for (axis, count) in counts.into_iter().enumerate() {
            let ComputeNumThread { full, partial } = self.registers.at(axis as u32)?;
            ensure!(full > 0, "the workgroup's size is zero");
            if !initiator.force_start_at_000 {
                dispatch.first[axis] = self.registers.at::<ComputeStart>(axis as u32)?.value;
            }
            let mut last = if initiator.partial_tg_en { partial } else { 0 };
            if initiator.use_thread_dimensions {
                (dispatch.end[axis], last) = (count.div_ceil(full), count % full);
            }
            (dispatch.group_size[axis], dispatch.last_group_size[axis]) = (full, if last == 0 { full } else { last });
        }
        Ok(dispatch)
    }
}
