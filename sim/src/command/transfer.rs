//! Packets that move data: immediate writes, small copies, the DMA engine and atomics.

use std::sync::atomic::{Ordering, fence};

use ochre_hw::pm4::*;
use ochre_hw::regs::Reg;

use super::ensure_aligned;
use super::ring::Ring;
use crate::clock;
use crate::fault::{Result, ensure, fault};
use crate::order::Client;

/// DMA goes through the host in pieces of this many dwords.
const DMA_CHUNK_DWORDS: usize = 4096;

impl Ring<'_> {
    pub fn write_data(&mut self, packet: WriteData, data: &[u32]) -> Result<()> {
        let data = if packet.one_address { &data[data.len().saturating_sub(1)..] } else { data };
        self.store(writer(packet.engine, packet.confirm), packet.destination, packet.address, data)
    }

    pub fn copy_data(&mut self, packet: CopyData) -> Result<()> {
        let mut words = [0; 2];
        let words = &mut words[..1 + usize::from(packet.is_64_bit)];
        let mut take =
            |value: u64| words.iter_mut().zip([value, value >> 32]).for_each(|(word, half)| *word = half as u32);
        match packet.source {
            CopySource::IMMEDIATE => take(packet.from),
            CopySource::TIMESTAMP => take(clock::ticks()),
            CopySource::MEMORY | CopySource::L2 => {
                self.port_for(writer(packet.engine, true)).read_bytes(packet.from, bytemuck::cast_slice_mut(words))?
            }
            CopySource::REGISTER => {
                for (index, word) in (0..).zip(words.iter_mut()) {
                    let reg = register(packet.from, index);
                    ensure!(reg.info().is_some(), "{reg} is not modelled");
                    *word = self.registers.raw(reg)?;
                }
            }
            source => return Err(fault!("copying from {source:?} is not modelled")),
        }
        self.store(writer(packet.engine, packet.confirm), packet.destination, packet.to, words)
    }

    /// Writes dwords, after everything that the ring did before.
    pub fn store(&mut self, client: Client, destination: Location, address: u64, data: &[u32]) -> Result<()> {
        match destination {
            Location::REGISTER => {
                (0..).zip(data).try_for_each(|(index, &value)| self.write_register(register(address, index), value))
            }
            Location::MEMORY | Location::MEMORY_SYNC | Location::L2 => {
                ensure_aligned(address, 4)?;
                let words = (address..).step_by(4).zip(data.iter().copied());
                self.order(|timeline| timeline.signal(words, client.gate, &[client.unit]));
                fence(Ordering::Release);
                self.port_for(client).write_bytes(address, bytemuck::cast_slice(data))
            }
            _ => Err(fault!("writing to {destination:?} is not modelled")),
        }
    }

    pub fn dma_data(&mut self, packet: DmaData) -> Result<()> {
        let DmaData { source, destination, from, to, bytes, .. } = packet;
        ensure!(
            source != DmaSource::GDS && destination != DmaDestination::GDS,
            "DMA with the global data share is not modelled"
        );
        let is_plain = !(packet.from_register || packet.to_register || packet.fixed_source || packet.fixed_destination);
        ensure!(is_plain, "DMA with registers or fixed addresses is not modelled");
        self.order(|timeline| timeline.dma(&packet));
        if destination == DmaDestination::NOWHERE {
            return Ok(());
        }
        let fills = source == DmaSource::DATA;
        ensure!(
            !fills || (to | u64::from(bytes)).is_multiple_of(4),
            "a fill of {bytes} bytes at {to:#x} is not whole dwords"
        );
        let (mut port, mut chunk) = (self.port_for(Client::DMA), [from as u32; DMA_CHUNK_DWORDS]);
        let chunk: &mut [u8] = bytemuck::cast_slice_mut(&mut chunk);
        for done in (0..u64::from(bytes)).step_by(chunk.len()) {
            let length = chunk.len().min(bytes as usize - done as usize);
            if !fills {
                port.read_bytes(from + done, &mut chunk[..length])?;
            }
            port.write_bytes(to + done, &chunk[..length])?;
        }
        Ok(())
    }

    pub fn atomic(&self, packet: AtomicMem) -> Result<()> {
        const ORDER: Ordering = Ordering::SeqCst;
        const LOOP_UNTIL_SWAPPED: u32 = 1;
        let AtomicMem { op, address, data, compare, .. } = packet;
        let mut port = self.port_for(Client::ENGINE);
        match op {
            AtomicOp::SWAP_32 => _ = port.atomic_u32(address)?.swap(data as u32, ORDER),
            AtomicOp::ADD_32 => _ = port.atomic_u32(address)?.fetch_add(data as u32, ORDER),
            AtomicOp::SUB_32 => _ = port.atomic_u32(address)?.fetch_sub(data as u32, ORDER),
            AtomicOp::ADD_64 => _ = port.atomic_u64(address)?.fetch_add(data, ORDER),
            AtomicOp::CMPSWAP_32 => self.wait(format_args!("{address:#x} to hold {compare:#x}"), || {
                let swapped = port.atomic_u32(address)?.compare_exchange(compare as u32, data as u32, ORDER, ORDER);
                Ok(swapped.is_ok() || packet.command != LOOP_UNTIL_SWAPPED)
            })?,
            _ => return Err(fault!("atomic operation {op:?} is not modelled")),
        }
        Ok(())
    }
}

/// Later packets wait for a write only if it is confirmed.
fn writer(engine: Engine, confirms: bool) -> Client {
    match engine {
        _ if !confirms => Client::POSTED,
        Engine::PFP => Client::PREFETCHER,
        _ => Client::ENGINE,
    }
}

/// Data packets name a register by its address in dwords.
fn register(dword_address: u64, index: u32) -> Reg {
    Reg((dword_address as u32 & 0x3ffff) * 4).plus(index)
}
