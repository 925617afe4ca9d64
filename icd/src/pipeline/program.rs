//! A compute shader in GPU memory, with the packets that select it already encoded.

use ochre_compiler::Binary;
use ochre_hw::WaveSize;
use ochre_hw::pm4::{set_register, set_registers};
use ochre_hw::regs::*;
use ochre_ir::abi::UserData;

use crate::Result;
use crate::debug::source::ShaderCode;
use crate::device::Device;

const PACKET_DWORDS: usize = 18;

pub struct Program {
    code: ShaderCode,
    pub packets: [u32; PACKET_DWORDS],
    wave_size: WaveSize,
    pub user_data: Box<[UserData]>,
    /// The first of the three user registers that take the dispatch's size.
    pub grid_size: Option<Reg>,
    pub workgroup_size: [u32; 3],
    pub scratch_bytes_per_wave: u32,
}

impl Program {
    pub fn new(device: &Device, binary: &Binary) -> Result<Self> {
        let code = ShaderCode::upload(device, binary)?;
        let chip = device.chip();
        let waves = binary.workgroup_size.iter().product::<u32>().div_ceil(binary.wave_size.lanes());
        // These spread workgroups evenly over a processor's SIMDs, as RADV's values do.
        let limits = ComputeResourceLimits {
            simd_dest_cntl: waves.is_multiple_of(4),
            force_simd_dist: waves == 1 && !(chip.compute_units / chip.shader_engines).is_multiple_of(4),
            cu_group_count: (waves == 1).into(),
            ..Default::default()
        };
        let parts: [&[u32]; _] = [
            &set_register(ComputePgmLo { value: (code.address() >> 8) as u32 }),
            &set_registers(ComputePgmRsrc1::REG, 2),
            &[binary.rsrc1, binary.rsrc2],
            &set_registers(ComputePgmRsrc3::REG, 1),
            &[binary.rsrc3],
            &set_register(limits),
            &set_registers(ComputeNumThread::REG, 3),
            &binary.workgroup_size,
        ];
        let mut packets = [0; PACKET_DWORDS];
        packets.iter_mut().zip(parts.into_iter().flatten()).for_each(|(slot, &word)| *slot = word);
        let grid_size = binary.user_data.iter().position(|&data| data == UserData::GridSize(0));
        Ok(Self {
            code,
            packets,
            wave_size: binary.wave_size,
            user_data: binary.user_data.as_slice().into(),
            grid_size: grid_size.map(|index| ComputeUserData::at(index as u32)),
            workgroup_size: binary.workgroup_size,
            scratch_bytes_per_wave: binary.scratch_bytes_per_wave,
        })
    }

    #[inline]
    pub fn initiator(&self) -> ComputeDispatchInitiator {
        ComputeDispatchInitiator {
            compute_shader_en: true,
            force_start_at_000: true,
            order_mode: true,
            tunnel_enable: true,
            cs_w32_en: self.wave_size == WaveSize::Wave32,
            ..Default::default()
        }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.code.address()
    }
}
