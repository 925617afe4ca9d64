//! Descriptor buffers: sets that the application lays out in its own memory. To a shader they are like any other set.

use ash::vk::{self, DescriptorType as Type};
use ochre_ir::abi::MAX_SETS;
use ochre_ir::layout::IMAGE_DESCRIPTOR_BYTES;

use super::layout::DescriptorSetLayout;
use super::write::{buffer_descriptor, image_descriptor, sampler_descriptor};
use crate::boundary::In;
use crate::device::Device;
use crate::image::view::BufferView;
use crate::object;

/// One for each set.
pub const MAX_DESCRIPTOR_BUFFERS: usize = MAX_SETS;
/// They are uploaded each time that they are bound.
pub const MAX_EMBEDDED_SAMPLERS: u32 = 1 << 12;
/// The share of the 4 GiB window that the application can count on.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 31;

/// `vkGetDescriptorSetLayoutSizeEXT`
pub fn layout_size(_: &Device, layout: &DescriptorSetLayout, bytes: &mut u64) {
    *bytes = layout.bytes(None);
}

/// `vkGetDescriptorSetLayoutBindingOffsetEXT`
pub fn binding_offset(_: &Device, layout: &DescriptorSetLayout, binding: u32, offset: &mut u64) {
    *offset = layout.from(binding).first().map_or(0, |binding| binding.offset.into());
}

/// `vkGetDescriptorEXT`. A null descriptor of any type is all zeros.
pub fn get(_: &Device, info: In<vk::DescriptorGetInfoEXT>, out: &mut [u8]) {
    out.fill(0);
    let mut put = |offset: u32, words: &[u32]| {
        let bytes = bytemuck::cast_slice(words);
        out[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    };
    let (ty, data) = (info.ty, info.data);
    // SAFETY: the type selects the union's member, which is null or valid. Members that point to the same structure
    // are the same pointer.
    unsafe {
        let range = || data.p_storage_buffer.as_ref().filter(|range| range.address != 0);
        match ty {
            Type::SAMPLER => {
                put(0, &sampler_descriptor(data.p_sampler.as_ref().and_then(|&it| object::from_handle(it))))
            }
            Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => {
                put(0, &range().map_or([0; 4], |it| buffer_descriptor(it.address, it.range)));
            }
            Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => {
                let view = range().and_then(|it| BufferView::new(it.address, it.range, it.format).ok());
                put(0, &view.map_or([0; 4], |view| view.0));
            }
            Type::ACCELERATION_STRUCTURE_KHR => put(0, bytemuck::cast_slice(&[data.acceleration_structure])),
            _ => {
                let Some(image) = In::optional(data.p_sampled_image) else { return };
                put(0, image_descriptor(ty, image.image_view()));
                if ty == Type::COMBINED_IMAGE_SAMPLER {
                    put(IMAGE_DESCRIPTOR_BYTES, &sampler_descriptor(image.sampler()));
                }
            }
        }
    }
}
