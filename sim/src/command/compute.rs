//! Compute dispatches: from registers to a launch on the shader cores.

use ochre_hw::pm4::{DispatchIndirect, DispatchIndirectCompute, RawPacket};
use ochre_hw::regs::*;

use super::ring::Ring;
use crate::fault::{Result, ensure, fault};

impl Ring<'_> {
    pub fn dispatch_indirect(&mut self, packet: RawPacket) -> Result<()> {
        let (address, initiator) = if self.id.has_graphics() {
            let DispatchIndirect { offset, initiator } = packet.parse()?;
            (self.arguments(packet.header, offset)?, initiator)
        } else {
            let DispatchIndirectCompute { address, initiator } = packet.parse()?;
            (address, initiator)
        };
        ensure!(address.is_multiple_of(4), "{address:#x} is not aligned to a dword");
        self.dispatch(self.port().read(address)?, initiator)
    }

    pub fn dispatch(&mut self, groups: [u32; 3], initiator: ComputeDispatchInitiator) -> Result<()> {
        Err(fault!("a dispatch of {groups:?} ({initiator}) needs the shader cores"))
    }
}
