//! Descriptor pools and their sets. A pool is one block of GPU memory, and limits only bytes and the number of sets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use ochre_winsys::{Block, Ranges, Span};

use super::layout::{ALIGNMENT, DescriptorSetLayout, descriptor_bytes, mutable_types};
use super::write::Destination;
use crate::boundary::In;
use crate::device::Device;
use crate::object::{self, Allocator, Pooled};
use crate::{Error, Result, fallible};

pub struct DescriptorSet {
    layout: DescriptorSetLayout,
    pub memory: Span<'static>,
    pub dynamic: Box<[DynamicBuffer]>,
}

impl DescriptorSet {
    #[inline]
    pub fn destination(&self) -> Destination<'_> {
        Destination { layout: &self.layout, memory: self.memory, dynamic: &self.dynamic }
    }
}

/// An address, which is zero for a null descriptor, and a length.
#[derive(Default)]
pub struct DynamicBuffer([AtomicU64; 2]);

impl DynamicBuffer {
    pub fn get(&self) -> (u64, u64) {
        (self.0[0].load(Relaxed), self.0[1].load(Relaxed))
    }

    pub fn set(&self, (address, bytes): (u64, u64)) {
        self.0[0].store(address, Relaxed);
        self.0[1].store(bytes, Relaxed);
    }
}

pub struct DescriptorPool {
    sets: Pooled<vk::DescriptorSet>,
    max_sets: usize,
    space: Space,
}

/// A pool's memory. It is handed out in order, and only freed sets cost any bookkeeping.
struct Space {
    block: Block,
    /// Everything from this offset on is unused.
    end: u64,
    /// The gaps below `end`.
    gaps: Ranges,
    used: u64,
}

impl Space {
    fn take(&mut self, bytes: u64) -> Result<Span<'static>> {
        let capacity = self.block.span().bytes() as u64;
        let offset = match self.gaps.take(bytes, 1) {
            Some(offset) => offset,
            None if bytes <= capacity - self.end => {
                self.end += bytes;
                self.end - bytes
            }
            None if bytes <= capacity - self.used => return Err(Error::FRAGMENTED_POOL),
            None => return Err(Error::OUT_OF_POOL_MEMORY),
        };
        self.used += bytes;
        // SAFETY: a set is freed no later than its pool.
        Ok(unsafe { self.block.span().part(offset as usize, bytes as usize).detach() })
    }

    fn give_back(&mut self, set: &DescriptorSet) {
        let (offset, bytes) = (set.memory.address() - self.block.address(), set.memory.bytes() as u64);
        self.used -= bytes;
        if self.used == 0 {
            self.reset();
        } else if offset + bytes == self.end {
            self.end = offset;
        } else if bytes > 0 {
            self.gaps.give_back(offset..offset + bytes);
        }
    }

    fn reset(&mut self) {
        (self.end, self.gaps, self.used) = (0, Ranges::new(0..0), 0);
    }
}

/// `vkCreateDescriptorPool`
pub fn create(device: &Device, info: In<vk::DescriptorPoolCreateInfo>, allocator: Allocator) -> Result<DescriptorPool> {
    let bytes_for = |(index, size): (usize, &vk::DescriptorPoolSize)| {
        u64::from(size.descriptor_count) * u64::from(descriptor_bytes(size.ty, mutable_types(info.next(), index)))
    };
    let inline_blocks = info
        .next::<vk::DescriptorPoolInlineUniformBlockCreateInfo>()
        .map_or(0, |it| it.max_inline_uniform_block_bindings);
    let bytes = info.pool_sizes().iter().enumerate().map(bytes_for).sum::<u64>() + ALIGNMENT * u64::from(inline_blocks);
    let space = Space { block: device.heaps.resident.allocate(bytes)?, end: 0, gaps: Ranges::new(0..0), used: 0 };
    Ok(DescriptorPool { sets: Pooled::new(allocator), max_sets: info.max_sets as usize, space })
}

/// `vkResetDescriptorPool`
pub fn reset(_: &Device, pool: &mut DescriptorPool, _: vk::DescriptorPoolResetFlags) -> Result {
    pool.sets.clear();
    pool.space.reset();
    Ok(())
}

/// `vkAllocateDescriptorSets`
pub fn allocate(_: &Device, info: In<vk::DescriptorSetAllocateInfo>, out: &mut [vk::DescriptorSet]) -> Result {
    // SAFETY: the pool is live, and the application must keep other threads from it.
    let pool: &mut DescriptorPool = unsafe { object::from_handle(info.descriptor_pool) };
    let counts = info
        .next::<vk::DescriptorSetVariableDescriptorCountAllocateInfo>()
        .map_or(&[][..], |it| it.descriptor_counts());
    let room = pool.max_sets - pool.sets.len();
    let mut layouts = info.set_layouts().objects().flatten();
    let make = |space: &mut Space, index: usize| {
        let layout = layouts.next().filter(|_| index < room).ok_or(Error::OUT_OF_POOL_MEMORY)?;
        let dynamic = fallible::collect((0..layout.dynamic_buffers).map(|_| DynamicBuffer::default()))?.into();
        let memory = space.take(layout.bytes(Some(counts.get(index).copied().unwrap_or(0))))?;
        layout.write_immutable_samplers(memory);
        Ok(DescriptorSet { layout: layout.clone(), memory, dynamic })
    };
    pool.sets.insert_all(&mut pool.space, out, make, Space::give_back)
}

/// `vkFreeDescriptorSets`
pub fn free(_: &Device, pool: &mut DescriptorPool, sets: In<[vk::DescriptorSet]>) -> Result {
    pool.sets.remove_all(sets, |set| pool.space.give_back(set));
    Ok(())
}
