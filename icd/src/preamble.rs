//! What a queue runs before each submission, and the scratch memory that this points the hardware to.
//!
//! The kernel keeps no registers from one submission to the next and invalidates no cache, and another process may have
//! run in between. So the preamble sets every register that commands rely on and do not set themselves.

use std::sync::Arc;

use ochre_hw::Chip;
use ochre_hw::pm4;
use ochre_hw::regs::*;
use ochre_ir::abi::POINTER_HIGH_WORD;
use ochre_winsys::{Address, Buffer, Engine, Gpu, Heap, Placement, Streams};

use crate::Result;
use crate::command::flush::Flush;
use crate::command::stream::Stream;
use crate::graphics::preamble as graphics;
use crate::graphics::rings::TaskRings;
use crate::query::count_statistics;

/// As many as can be resident: two SIMDs of sixteen.
const SCRATCH_WAVES_PER_COMPUTE_UNIT: u32 = 32;
/// Fewer waves get scratch when it would otherwise take more than this share of video memory.
const SCRATCH_SHARE_OF_VRAM: u64 = 8;
/// How many threads of a dispatch go to one shader engine before the next gets any.
const DISPATCH_INTERLEAVE: u32 = 64;

/// What a command buffer needs from the queue that runs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub scratch_bytes_per_wave: u32,
    pub draw_scratch_bytes_per_wave: u32,
    pub task_scratch_bytes_per_wave: u32,
    /// Its address, if anything is drawn.
    pub attribute_ring: Option<u64>,
    /// If there is work for a gang.
    pub task_rings: Option<TaskRings>,
    /// The address of the table, if the device has one.
    pub border_colors: Option<u64>,
}

impl Needs {
    pub fn and(self, other: Self) -> Self {
        Self {
            scratch_bytes_per_wave: self.scratch_bytes_per_wave.max(other.scratch_bytes_per_wave),
            draw_scratch_bytes_per_wave: self.draw_scratch_bytes_per_wave.max(other.draw_scratch_bytes_per_wave),
            task_scratch_bytes_per_wave: self.task_scratch_bytes_per_wave.max(other.task_scratch_bytes_per_wave),
            attribute_ring: self.attribute_ring.or(other.attribute_ring),
            task_rings: self.task_rings.or(other.task_rings),
            border_colors: self.border_colors.or(other.border_colors),
        }
    }
}

pub struct Preamble {
    pub stream: Stream,
    /// For the compute ring that runs task shaders.
    pub gang: Option<Box<Preamble>>,
    pub meets: Needs,
    _scratch: [Option<Buffer>; 2],
}

impl Preamble {
    pub fn new(gpu: &Arc<Gpu>, heap: &Arc<Heap>, engine: Engine, needs: Needs) -> Result<Self> {
        let mut stream = Stream::new(heap, engine);
        if engine == Engine::Graphics {
            stream.packet(pm4::ContextControl { update_load: true, update_shadow: true, ..Default::default() });
            stream.packet(pm4::EventWriteAddress::occlusion_layout(gpu.info.enabled_render_backends));
        }
        set_compute_defaults(&mut stream, gpu.info.chip);
        set_base(&mut stream, TaCsBcBaseAddr::REG, needs.border_colors.unwrap_or(0));
        let compute_registers = [ComputeTmpringSize::REG, ComputeDispatchScratchBaseLo::REG];
        let mut scratch = [set_scratch(&mut stream, gpu, compute_registers, needs.scratch_bytes_per_wave)?, None];
        if let Some(ring) = needs.attribute_ring {
            graphics::set_defaults(&mut stream);
            set_base(&mut stream, TaBcBaseAddr::REG, needs.border_colors.unwrap_or(0));
            graphics::set_attribute_ring(&mut stream, ring);
            let registers = [SpiTmpringSize::REG, SpiGfxScratchBaseLo::REG];
            scratch[1] = set_scratch(&mut stream, gpu, registers, needs.draw_scratch_bytes_per_wave)?;
        }
        let mut gang = None;
        if let Some(rings) = needs.task_rings {
            graphics::set_task_rings(&mut stream, rings.control);
            if engine == Engine::Graphics {
                let Needs { task_scratch_bytes_per_wave: scratch_bytes_per_wave, task_rings, border_colors, .. } =
                    needs;
                let needs = Needs { scratch_bytes_per_wave, task_rings, border_colors, ..Needs::default() };
                gang = Some(Box::new(Self::new(gpu, heap, Engine::Compute, needs)?));
            }
        }
        // The last submission's draws may still be running, but a command buffer's first barrier waits for them.
        (Flush::all() - Flush::WAIT_DRAWS).emit(&mut stream);
        // Queries take differences, so the counters can always run.
        count_statistics(&mut stream, true);
        stream.finish()?;
        Ok(Self { stream, gang, meets: needs, _scratch: scratch })
    }

    pub fn streams(&self) -> Streams {
        Streams { own: self.stream.start(), gang: self.gang.as_ref().map(|it| it.stream.start()).unwrap_or_default() }
    }
}

fn set_compute_defaults(stream: &mut Stream, chip: Chip) {
    let units = |engine: usize| if engine < chip.shader_engines as usize { u32::MAX } else { 0 };
    let units: [u32; 8] = std::array::from_fn(units);
    stream.set_registers(ComputeStaticThreadMgmtSe01::REG, &units[..2]);
    stream.set_registers(ComputeStaticThreadMgmtSe23::REG, &units[2..4]);
    stream.set_registers(ComputeStaticThreadMgmtSe47::REG, &units[4..]);
    stream.set_registers(ComputeUserAccum::REG, &[0; 4]);
    stream.set_registers(ComputeStart::REG, &[0; 3]);
    stream.set(ComputePgmHi { value: POINTER_HIGH_WORD >> 8 & 0xff });
    stream.set(ComputeDispatchInterleave { value: DISPATCH_INTERLEAVE });
    stream.set(ComputeDispatchTunnel { value: 0 });
}

/// Sets a pair of registers that hold address bits 8 to 47.
fn set_base(stream: &mut Stream, low: Reg, address: u64) {
    stream.set_registers(low, &ochre_hw::address::base_registers(address));
}

/// Dispatches and draws each have a size and a base register, of the same layout.
fn set_scratch(
    stream: &mut Stream,
    gpu: &Arc<Gpu>,
    [size_register, base_register]: [Reg; 2],
    bytes_per_wave: u32,
) -> Result<Option<Buffer>> {
    if bytes_per_wave == 0 {
        stream.set_registers(size_register, &[0]);
        return Ok(None);
    }
    let chip = gpu.info.chip;
    let bytes_per_slot = u64::from(bytes_per_wave) * u64::from(chip.shader_engines);
    let resident = SCRATCH_WAVES_PER_COMPUTE_UNIT * chip.compute_units / chip.shader_engines;
    let affordable = gpu.info.memory.vram / SCRATCH_SHARE_OF_VRAM / bytes_per_slot;
    // With fewer slots than the largest workgroup has waves, that workgroup could never start.
    let waves = (affordable.min(resident.into()) as u32).max(chip.max_workgroup_size() / 32);
    let scratch = Buffer::new(gpu, u64::from(waves) * bytes_per_slot, Placement::Vram, Address::Anywhere)?;
    set_base(stream, base_register, scratch.address());
    let size = ComputeTmpringSize { waves, wavesize: bytes_per_wave.div_ceil(chip.scratch_granule()) };
    stream.set_registers(size_register, &[size.bits()]);
    Ok(Some(scratch))
}
