//! Copies and fills of buffers.
//!
//! The command processor's DMA engine starts at once and takes any alignment, but is slow. So it gets what is small or
//! misaligned, and a kernel gets the rest.

use ash::vk;
use ochre_hw::pm4::{self, DmaDestination, DmaSource};

use super::CommandBuffer;
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::kernels::Kernel;
use crate::kernels::transfer::{Arguments, BYTES_PER_INVOCATION};

const SMALLEST_KERNEL_BYTES: u64 = 4096;
/// Kernels address with 32-bit offsets.
const LARGEST_KERNEL_BYTES: u64 = 1 << 30;
/// The most that one packet may move on gfx11, rounded down to the engine's 32-byte unit.
const LARGEST_DMA_BYTES: u64 = 32736;

#[derive(Clone, Copy)]
pub enum Source {
    Address(u64),
    Repeat(u32),
}

impl Source {
    /// What a packet or kernel that starts `offset` bytes in is given.
    fn at(self, offset: u64) -> u64 {
        match self {
            Self::Address(address) => address + offset,
            Self::Repeat(word) => word.into(),
        }
    }
}

/// The offsets and lengths of the pieces of `start..end`.
fn pieces(start: u64, end: u64, largest: u64) -> impl Iterator<Item = (u64, u32)> {
    (start..end).step_by(largest as usize).map(move |offset| (offset, largest.min(end - offset) as u32))
}

impl CommandBuffer {
    pub fn transfer(&mut self, source: Source, to: u64, bytes: u64) {
        let (kernel, aligned) = match source {
            Source::Address(from) => (Kernel::CopyBuffer, (from | to).is_multiple_of(4)),
            Source::Repeat(_) => (Kernel::FillBuffer, true),
        };
        let bulk =
            if aligned && bytes >= SMALLEST_KERNEL_BYTES { bytes - bytes % u64::from(BYTES_PER_INVOCATION) } else { 0 };
        for (offset, bytes) in pieces(0, bulk, LARGEST_KERNEL_BYTES) {
            let count = bytes / BYTES_PER_INVOCATION;
            self.run_kernel(
                kernel,
                &Arguments { from: source.at(offset), to: to + offset, count, unused: 0 },
                [count, 1, 1],
            );
        }
        self.transfer_by_dma(source, to, bulk, bytes);
    }

    /// Moves the bytes from `start` to `end`, and has later commands wait for them.
    pub fn transfer_by_dma(&mut self, source: Source, to: u64, start: u64, end: u64) {
        self.flush();
        for (offset, bytes) in pieces(start, end, LARGEST_DMA_BYTES) {
            self.stream.packet(pm4::DmaData {
                source: if let Source::Repeat(_) = source { DmaSource::DATA } else { DmaSource::L2 },
                destination: DmaDestination::L2,
                from: source.at(offset),
                to: to + offset,
                bytes,
                sync: offset + u64::from(bytes) == end,
                ..Default::default()
            });
        }
    }
}

/// `vkCmdCopyBuffer`
pub fn copy(cmd: &mut CommandBuffer, from: &Buffer, to: &Buffer, regions: &[vk::BufferCopy]) {
    for region in regions {
        cmd.transfer(Source::Address(from.address(region.src_offset)), to.address(region.dst_offset), region.size);
    }
}

/// `vkCmdCopyBuffer2`
pub fn copy2(cmd: &mut CommandBuffer, info: In<vk::CopyBufferInfo2>) {
    for &vk::BufferCopy2 { src_offset, dst_offset, size, .. } in info.regions().get() {
        copy(cmd, info.src_buffer(), info.dst_buffer(), &[vk::BufferCopy { src_offset, dst_offset, size }]);
    }
}

/// `vkCmdFillBuffer`
pub fn fill(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, bytes: u64, word: u32) {
    cmd.transfer(Source::Repeat(word), buffer.address(offset), buffer.range(offset, bytes) & !3);
}

/// `vkCmdUpdateBuffer`
pub fn update(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, data: &[u8]) {
    let staged = cmd.upload(data);
    cmd.transfer(Source::Address(staged), buffer.address(offset), data.len() as u64);
}
