//! What each format can be used for. The driver has no images or texel buffers, so no format has any use.

use ash::vk;

use super::PhysicalDevice;
use crate::boundary::{Enumeration, In, Out};
use crate::{Error, Result};

/// `vkGetPhysicalDeviceFormatProperties`
pub fn format(_: &PhysicalDevice, _: vk::Format, out: &mut vk::FormatProperties) {
    *out = Default::default();
}

/// `vkGetPhysicalDeviceFormatProperties2`
pub fn format2(physical: &PhysicalDevice, vk_format: vk::Format, mut out: Out<vk::FormatProperties2>) {
    format(physical, vk_format, &mut out.format_properties);
    if let Some(wide) = out.next::<vk::FormatProperties3>() {
        *wide = vk::FormatProperties3 { p_next: wide.p_next, ..Default::default() };
    }
}

/// `vkGetPhysicalDeviceImageFormatProperties`
pub fn image(
    _: &PhysicalDevice,
    _: vk::Format,
    _: vk::ImageType,
    _: vk::ImageTiling,
    _: vk::ImageUsageFlags,
    _: vk::ImageCreateFlags,
    out: &mut vk::ImageFormatProperties,
) -> Result {
    *out = Default::default();
    Err(Error::FORMAT_NOT_SUPPORTED)
}

/// `vkGetPhysicalDeviceImageFormatProperties2`
pub fn image2(
    physical: &PhysicalDevice,
    info: In<vk::PhysicalDeviceImageFormatInfo2>,
    mut out: Out<vk::ImageFormatProperties2>,
) -> Result {
    image(physical, info.format, info.ty, info.tiling, info.usage, info.flags, &mut out.image_format_properties)
}

/// `vkGetPhysicalDeviceSparseImageFormatProperties`
pub fn sparse_image(
    _: &PhysicalDevice,
    _: vk::Format,
    _: vk::ImageType,
    _: vk::SampleCountFlags,
    _: vk::ImageUsageFlags,
    _: vk::ImageTiling,
    out: Enumeration<vk::SparseImageFormatProperties>,
) {
    let _ = out.write([]);
}

/// `vkGetPhysicalDeviceSparseImageFormatProperties2`
pub fn sparse_image2(
    _: &PhysicalDevice,
    _: In<vk::PhysicalDeviceSparseImageFormatInfo2>,
    out: Enumeration<vk::SparseImageFormatProperties2>,
) {
    let _ = out.write([]);
}
