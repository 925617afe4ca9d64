//! Queries about formats and images.

use ash::vk::{self, FormatFeatureFlags2 as Features, ImageCreateFlags as Create, ImageUsageFlags as Usage};
use ochre_hw::surface::MAX_LEVELS;

use super::PhysicalDevice;
use crate::boundary::{Enumeration, In, Out};
use crate::format::{Format, Planes};
use crate::{Error, Result};

pub const MAX_IMAGE_SIZE: u32 = 1 << (MAX_LEVELS - 1);
/// Also the most layers.
pub const MAX_VOLUME_SIZE: u32 = 8192;
/// 1, 2, 4 and 8.
pub const SAMPLE_COUNTS: vk::SampleCountFlags = vk::SampleCountFlags::from_raw(0xf);

const ATTACHMENT: Features =
    Features::from_raw(Features::COLOR_ATTACHMENT.as_raw() | Features::DEPTH_STENCIL_ATTACHMENT.as_raw());

/// Each usage, with features of which it needs one.
const NEEDS: [(Usage, Features); 10] = [
    (Usage::TRANSFER_SRC, Features::TRANSFER_SRC),
    (Usage::TRANSFER_DST, Features::TRANSFER_DST),
    (Usage::SAMPLED, Features::SAMPLED_IMAGE),
    (Usage::STORAGE, Features::STORAGE_IMAGE),
    (Usage::HOST_TRANSFER_EXT, Features::HOST_IMAGE_TRANSFER_EXT),
    (Usage::COLOR_ATTACHMENT, Features::COLOR_ATTACHMENT),
    (Usage::DEPTH_STENCIL_ATTACHMENT, Features::DEPTH_STENCIL_ATTACHMENT),
    (Usage::INPUT_ATTACHMENT, ATTACHMENT),
    (Usage::ATTACHMENT_FEEDBACK_LOOP_EXT, ATTACHMENT),
    (Usage::TRANSIENT_ATTACHMENT, ATTACHMENT),
];

/// For linear images, optimal images and buffers.
fn features(format: vk::Format) -> [Features; 3] {
    let all = |planes: Planes| {
        [
            planes.image_features(vk::ImageTiling::LINEAR),
            planes.image_features(vk::ImageTiling::OPTIMAL),
            planes.buffer_features(),
        ]
    };
    let mut features = Planes::of(format).map(all).unwrap_or_default();
    if Format::for_vertices(format).is_some() {
        features[2] |= Features::VERTEX_BUFFER;
    }
    if crate::rays::build::vertex_format(format).is_some() {
        features[2] |= Features::ACCELERATION_STRUCTURE_VERTEX_BUFFER_KHR;
    }
    features
}

/// `vkGetPhysicalDeviceFormatProperties`
pub fn format(_: &PhysicalDevice, format: vk::Format, out: &mut vk::FormatProperties) {
    let narrow = |features: Features| vk::FormatFeatureFlags::from_raw(features.as_raw() as u32 & u32::MAX >> 1);
    [out.linear_tiling_features, out.optimal_tiling_features, out.buffer_features] = features(format).map(narrow);
}

/// `vkGetPhysicalDeviceFormatProperties2`
pub fn format2(physical: &PhysicalDevice, vk_format: vk::Format, mut out: Out<vk::FormatProperties2>) {
    format(physical, vk_format, &mut out.format_properties);
    if let Some(wide) = out.next::<vk::FormatProperties3>() {
        [wide.linear_tiling_features, wide.optimal_tiling_features, wide.buffer_features] = features(vk_format);
    }
}

fn limits(physical: &PhysicalDevice, info: &vk::PhysicalDeviceImageFormatInfo2) -> Option<vk::ImageFormatProperties> {
    let planes = Planes::of(info.format)?;
    let is_optimal = info.tiling == vk::ImageTiling::OPTIMAL;
    let own = Some(planes.image_features(info.tiling)).filter(|features| !features.is_empty())?;
    let features = match planes {
        Planes::DepthStencil { .. } if info.ty == vk::ImageType::TYPE_3D => return None,
        Planes::Color(color) if color.parts() > 1 && info.ty == vk::ImageType::TYPE_3D => return None,
        Planes::Color(color) if color.parts() > 1 => own,
        // Extended usage is for views, which may have any format of this size.
        Planes::Color(_) | Planes::Ycbcr(_) if info.flags.contains(Create::EXTENDED_USAGE) => {
            own | features(vk::Format::R32_UINT)[1]
        }
        _ => own,
    };
    let met = NEEDS
        .iter()
        .filter(|(_, needs)| features.intersects(*needs))
        .fold(Usage::empty(), |all, (usage, _)| all | *usage);
    let absent = Create::SPARSE_BINDING | Create::SPARSE_RESIDENCY | Create::SPARSE_ALIASED | Create::PROTECTED;
    let lacks_planes = info.flags.contains(Create::DISJOINT)
        && !info.flags.contains(Create::ALIAS)
        && !own.contains(Features::DISJOINT);
    // A linear level has no padding for a view of its blocks to claim.
    let lacks_views = info.ty == vk::ImageType::TYPE_3D
        && info.flags.contains(Create::BLOCK_TEXEL_VIEW_COMPATIBLE)
        && (!is_optimal || info.flags.contains(Create::TYPE_2D_ARRAY_COMPATIBLE));
    if !met.contains(info.usage) || info.flags.intersects(absent) || lacks_planes || lacks_views {
        return None;
    }
    let ([width, height, depth], max_array_layers) = match info.ty {
        vk::ImageType::TYPE_1D => ([MAX_IMAGE_SIZE, 1, 1], MAX_VOLUME_SIZE),
        vk::ImageType::TYPE_2D => ([MAX_IMAGE_SIZE, MAX_IMAGE_SIZE, 1], MAX_VOLUME_SIZE),
        _ => ([MAX_VOLUME_SIZE; 3], 1),
    };
    let can_multisample = is_optimal
        && info.ty == vk::ImageType::TYPE_2D
        && own.intersects(ATTACHMENT)
        && !info.flags.contains(Create::CUBE_COMPATIBLE)
        && !info.usage.contains(Usage::HOST_TRANSFER_EXT);
    let is_flat = matches!(planes, Planes::Ycbcr(_)) || planes.iter().any(|(_, format)| format.parts() > 1);
    Some(vk::ImageFormatProperties {
        max_extent: vk::Extent3D { width, height, depth },
        max_mip_levels: if is_flat { 1 } else { width.ilog2() + 1 },
        max_array_layers: if is_flat { 1 } else { max_array_layers },
        sample_counts: if can_multisample { SAMPLE_COUNTS } else { vk::SampleCountFlags::TYPE_1 },
        max_resource_size: physical.memory.largest_allocation(),
    })
}

/// `vkGetPhysicalDeviceImageFormatProperties`
pub fn image(
    physical: &PhysicalDevice,
    format: vk::Format,
    ty: vk::ImageType,
    tiling: vk::ImageTiling,
    usage: Usage,
    flags: Create,
    out: &mut vk::ImageFormatProperties,
) -> Result {
    let limits = limits(
        physical,
        &vk::PhysicalDeviceImageFormatInfo2 { format, ty, tiling, usage, flags, ..Default::default() },
    );
    *out = limits.unwrap_or_default();
    limits.map(drop).ok_or(Error::FORMAT_NOT_SUPPORTED)
}

/// `vkGetPhysicalDeviceImageFormatProperties2`
pub fn image2(
    physical: &PhysicalDevice,
    info: In<vk::PhysicalDeviceImageFormatInfo2>,
    mut out: Out<vk::ImageFormatProperties2>,
) -> Result {
    out.image_format_properties = Default::default();
    let handle = info.next::<vk::PhysicalDeviceExternalImageFormatInfo>().map(|it| it.handle_type).unwrap_or_default();
    let sharing = super::external::memory(handle);
    // Host memory is aligned only to pages, which is too little for a tiled image.
    let is_misaligned =
        handle == vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT && info.tiling != vk::ImageTiling::LINEAR;
    if is_misaligned || (!handle.is_empty() && sharing.external_memory_features.is_empty()) {
        return Err(Error::FORMAT_NOT_SUPPORTED);
    }
    let usage =
        info.usage | info.next::<vk::ImageStencilUsageCreateInfo>().map(|it| it.stencil_usage).unwrap_or_default();
    image(physical, info.format, info.ty, info.tiling, usage, info.flags, &mut out.image_format_properties)?;
    if let Some(host) = out.next::<vk::HostImageCopyDevicePerformanceQueryEXT>() {
        // Host transfers change only which of two equally good swizzles a large image gets.
        let same_anyway = info.tiling == vk::ImageTiling::LINEAR || !usage.contains(Usage::HOST_TRANSFER_EXT);
        (host.optimal_device_access, host.identical_memory_layout) = (vk::TRUE, same_anyway.into());
    }
    if let Some(conversion) = out.next::<vk::SamplerYcbcrConversionImageFormatProperties>() {
        conversion.combined_image_sampler_descriptor_count = 1;
    }
    if let Some(external) = out.next::<vk::ExternalImageFormatProperties>() {
        external.external_memory_properties = sharing;
    }
    Ok(())
}

/// `vkGetPhysicalDeviceSparseImageFormatProperties`
pub fn sparse_image(
    _: &PhysicalDevice,
    _: vk::Format,
    _: vk::ImageType,
    _: vk::SampleCountFlags,
    _: Usage,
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
