//! Descriptor update templates.

use ash::vk;

use super::pool::DescriptorSet;
use super::write::{Destination, Run};
use crate::boundary::In;
use crate::device::Device;
use crate::{Result, fallible};

pub struct UpdateTemplate {
    entries: Vec<vk::DescriptorUpdateTemplateEntry>,
    /// For push descriptors.
    pub bind_point: vk::PipelineBindPoint,
}

impl UpdateTemplate {
    /// # Safety
    /// `data` must hold a valid structure at each place that the template names.
    pub unsafe fn apply(&self, destination: Destination, data: *const u8) {
        for entry in &self.entries {
            let ty = entry.descriptor_type;
            let run =
                Run { ty, binding: entry.dst_binding, element: entry.dst_array_element, count: entry.descriptor_count };
            let stride = if ty == vk::DescriptorType::INLINE_UNIFORM_BLOCK { 1 } else { entry.stride };
            // SAFETY: the caller's promise.
            unsafe { destination.write(run, data.wrapping_add(entry.offset), stride) };
        }
    }
}

/// `vkCreateDescriptorUpdateTemplate`
pub fn create(_: &Device, info: In<vk::DescriptorUpdateTemplateCreateInfo>) -> Result<UpdateTemplate> {
    Ok(UpdateTemplate {
        entries: fallible::copy(info.descriptor_update_entries())?,
        bind_point: info.pipeline_bind_point,
    })
}

/// `vkUpdateDescriptorSetWithTemplate`
///
/// # Safety
/// `data` must suit [`UpdateTemplate::apply`].
pub unsafe fn update(_: &Device, set: &DescriptorSet, template: &UpdateTemplate, data: *const u8) {
    // SAFETY: the caller's promise.
    unsafe { template.apply(set.destination(), data) };
}
