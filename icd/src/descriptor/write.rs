//! Writes and copies descriptors. Plain updates, templates and push descriptors all come down to one run of them.

use ash::vk::{self, DescriptorType as Type};
use ochre_hw::Layout;
use ochre_hw::descriptor::BufferDescriptor;
use ochre_ir::layout::{
    BUFFER_DESCRIPTOR_BYTES, Binding, BindingKind, COMBINED_DESCRIPTOR_BYTES, IMAGE_DESCRIPTOR_BYTES,
    SAMPLER_DESCRIPTOR_BYTES,
};
use ochre_winsys::Span;

use super::layout::{SetLayout, sampler_offset};
use super::pool::DynamicBuffer;
use crate::boundary::In;
use crate::device::Device;
use crate::image::sampler::Sampler;
use crate::image::view::{BufferView, ImageView};
use crate::object;
use crate::rays::structure::Structure;

/// Bounds are checked a dword at a time, so a range is rounded up to one.
#[inline]
pub fn buffer_descriptor(address: u64, bytes: u64) -> [u32; 4] {
    BufferDescriptor::raw(address, bytes.next_multiple_of(4).min(u32::MAX.into()) as u32).pack()
}

#[inline]
pub fn image_descriptor(ty: Type, view: Option<&ImageView>) -> &[u32; 8] {
    view.map_or(&[0; 8], |view| if ty == Type::STORAGE_IMAGE { &view.storage } else { &view.sampled })
}

#[inline]
pub fn sampler_descriptor(sampler: Option<&Sampler>) -> [u32; 4] {
    sampler.map_or([0; 4], |sampler| sampler.descriptor)
}

/// A set, or a push descriptor set.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub layout: &'a SetLayout,
    pub memory: Span<'a>,
    pub dynamic: &'a [DynamicBuffer],
}

/// Consecutive descriptors of one type. A run that passes the end of its binding goes on into the next.
#[derive(Clone, Copy)]
pub struct Run {
    pub ty: Type,
    pub binding: u32,
    pub element: u32,
    pub count: u32,
}

/// The place of one descriptor.
#[derive(Clone, Copy)]
struct Slot<'a> {
    binding: &'a Binding,
    /// In bytes, into the set's memory or its dynamic buffers.
    offset: usize,
}

impl Slot<'_> {
    fn dynamic_index(self) -> usize {
        self.offset / BUFFER_DESCRIPTOR_BYTES as usize
    }

    /// Where shaders look for a sampler, if the slot has room for an image before it.
    #[inline]
    fn combined_sampler(self) -> Option<usize> {
        (self.binding.stride == COMBINED_DESCRIPTOR_BYTES).then_some(self.offset + IMAGE_DESCRIPTOR_BYTES as usize)
    }
}

impl<'a> Destination<'a> {
    /// The slots from one element of a binding to the end of the set.
    #[inline]
    fn slots(self, binding: u32, mut element: u32) -> impl Iterator<Item = Slot<'a>> {
        let mut bindings = self.layout.from(binding);
        std::iter::from_fn(move || {
            while element >= bindings.first()?.count {
                element -= bindings[0].count;
                bindings = &bindings[1..];
            }
            let binding = &bindings[0];
            element += 1;
            Some(Slot { binding, offset: (binding.offset + (element - 1) * binding.stride) as usize })
        })
    }

    /// Writes a run from the application's structures, which lie `stride` bytes apart.
    ///
    /// # Safety
    /// Each must be a valid structure of the kind that the run's type calls for.
    #[inline]
    pub unsafe fn write(self, run: Run, first: *const u8, stride: usize) {
        let slots = self.slots(run.binding, run.element).take(run.count as usize).enumerate();
        // SAFETY: for all that follow, the caller's promise.
        let sources = slots.map(|(index, slot)| (slot, unsafe { first.add(index * stride) }));
        match run.ty {
            Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => sources.for_each(|(slot, source)| {
                // SAFETY: see above.
                let descriptor =
                    unsafe { buffer_range(source) }.map(|(address, bytes)| buffer_descriptor(address, bytes));
                self.memory.write(slot.offset, &descriptor.unwrap_or_default());
            }),
            Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC => sources.for_each(|(slot, source)| {
                // SAFETY: see above.
                self.dynamic[slot.dynamic_index()].set(unsafe { buffer_range(source) }.unwrap_or_default());
            }),
            Type::INLINE_UNIFORM_BLOCK => {
                // SAFETY: see above.
                sources.for_each(|(slot, source)| self.memory.write(slot.offset, &[unsafe { *source }]))
            }
            Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => sources.for_each(|(slot, source)| {
                // SAFETY: see above.
                let view: Option<&BufferView> =
                    unsafe { object::from_handle(source.cast::<vk::BufferView>().read_unaligned()) };
                self.memory.write(slot.offset, &view.map_or([0; 4], |view| view.0));
            }),
            Type::ACCELERATION_STRUCTURE_KHR => sources.for_each(|(slot, source)| {
                // SAFETY: see above.
                let structure: Option<&Structure> =
                    unsafe { object::from_handle(source.cast::<vk::AccelerationStructureKHR>().read_unaligned()) };
                self.memory.write(slot.offset, &[structure.map_or(0, Structure::address)]);
            }),
            _ => sources.for_each(|(slot, source)| {
                // SAFETY: see above.
                unsafe {
                    self.write_image(run.ty, slot, In::new(&source.cast::<vk::DescriptorImageInfo>().read_unaligned()))
                }
            }),
        }
    }

    /// Writes an image, a sampler or both.
    #[inline]
    fn write_image(self, ty: Type, slot: Slot, info: In<vk::DescriptorImageInfo>) {
        if ty != Type::SAMPLER {
            // SAFETY: the type has an image.
            self.memory.write(slot.offset, image_descriptor(ty, unsafe { info.image_view() }));
        }
        if let Some(offset) = sampler_offset(ty).map(|within| slot.offset + within)
            && !self.layout.has_immutable_sampler_at(offset)
        {
            // SAFETY: the type has a sampler, and the layout does not.
            let sampler = sampler_descriptor(unsafe { info.sampler() });
            self.memory.write(offset, &sampler);
            // In a mutable slot, a lone sampler is in both places: one for shaders, and one for copies.
            if let Some(second) = slot.combined_sampler().filter(|_| ty == Type::SAMPLER) {
                self.memory.write(second, &sampler);
            }
        }
    }

    #[inline]
    pub fn apply(self, write: In<vk::WriteDescriptorSet>) {
        let ty = write.descriptor_type;
        let (first, stride) = match ty {
            Type::UNIFORM_BUFFER
            | Type::STORAGE_BUFFER
            | Type::UNIFORM_BUFFER_DYNAMIC
            | Type::STORAGE_BUFFER_DYNAMIC => (write.p_buffer_info.cast(), size_of::<vk::DescriptorBufferInfo>()),
            Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => {
                (write.p_texel_buffer_view.cast(), size_of::<vk::BufferView>())
            }
            Type::INLINE_UNIFORM_BLOCK => match write.next::<vk::WriteDescriptorSetInlineUniformBlock>() {
                Some(block) => (block.data().as_ptr(), 1),
                None => return,
            },
            Type::ACCELERATION_STRUCTURE_KHR => match write.next::<vk::WriteDescriptorSetAccelerationStructureKHR>() {
                Some(list) => (list.p_acceleration_structures.cast(), size_of::<vk::AccelerationStructureKHR>()),
                None => return,
            },
            _ => (write.p_image_info.cast(), size_of::<vk::DescriptorImageInfo>()),
        };
        let run =
            Run { ty, binding: write.dst_binding, element: write.dst_array_element, count: write.descriptor_count };
        // SAFETY: in a valid write, the array that the type selects is valid.
        unsafe { self.write(run, first, stride) };
    }
}

/// The address and length that a valid `VkDescriptorBufferInfo` gives, unless it is null.
#[inline]
unsafe fn buffer_range(source: *const u8) -> Option<(u64, u64)> {
    // SAFETY: the caller's promise. Templates may place the structure anywhere.
    let info = unsafe { source.cast::<vk::DescriptorBufferInfo>().read_unaligned() };
    // SAFETY: as above.
    let buffer = unsafe { In::new(&info) }.buffer()?;
    Some((buffer.address(info.offset), buffer.range(info.offset, info.range)))
}

fn copy(info: In<vk::CopyDescriptorSet>) {
    let (from, to) = (info.src_set().destination(), info.dst_set().destination());
    let pairs =
        from.slots(info.src_binding, info.src_array_element).zip(to.slots(info.dst_binding, info.dst_array_element));
    for (source, target) in pairs.take(info.descriptor_count as usize) {
        if source.binding.kind == BindingKind::Dynamic {
            to.dynamic[target.dynamic_index()].set(from.dynamic[source.dynamic_index()].get());
        } else {
            // Mutable bindings can differ in stride, but each has room for the descriptor.
            let bytes = source.binding.stride.min(target.binding.stride) as usize;
            let carry = |offset, bytes| to.memory.part(offset, bytes).copy_from(from.memory.part(source.offset, bytes));
            match target.combined_sampler() {
                Some(sampler) if to.layout.has_immutable_sampler_at(sampler) => {
                    carry(target.offset, sampler - target.offset);
                }
                // What comes from a narrower slot may be a lone sampler.
                Some(sampler) if source.combined_sampler().is_none() => {
                    carry(target.offset, bytes);
                    carry(sampler, SAMPLER_DESCRIPTOR_BYTES as usize);
                }
                _ => carry(target.offset, bytes),
            }
        }
    }
}

/// `vkUpdateDescriptorSets`
pub fn update(_: &Device, writes: In<[vk::WriteDescriptorSet]>, copies: In<[vk::CopyDescriptorSet]>) {
    for write in writes.iter() {
        // SAFETY: only push descriptors ignore the set.
        if let Some(set) = unsafe { write.dst_set() } {
            set.destination().apply(write);
        }
    }
    copies.iter().for_each(copy);
}
