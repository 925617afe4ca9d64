//! Samplers.

use ash::vk;
use ochre_hw::Layout;
use ochre_hw::descriptor::{AddressMode, BorderColor, Filter, LevelFilter, Reduction, SamplerDescriptor};
use ochre_hw::regs::CompareFunction;
use ochre_ir::ycbcr::Conversion;

use super::border::BorderEntry;
use crate::boundary::In;
use crate::device::Device;
use crate::{Error, Result};

pub struct Sampler {
    pub descriptor: [u32; 4],
    pub conversion: Option<Conversion>,
    _border: Option<BorderEntry>,
}

/// With eight fractional bits.
fn fixed_point(value: f32, least: f32, most: f32) -> i32 {
    (value.clamp(least, most) * 256.0) as i32
}

fn address_mode(mode: vk::SamplerAddressMode) -> AddressMode {
    match mode {
        vk::SamplerAddressMode::REPEAT => AddressMode::WRAP,
        vk::SamplerAddressMode::MIRRORED_REPEAT => AddressMode::MIRROR,
        vk::SamplerAddressMode::CLAMP_TO_BORDER => AddressMode::CLAMP_BORDER,
        vk::SamplerAddressMode::MIRROR_CLAMP_TO_EDGE => AddressMode::MIRROR_ONCE_LAST_TEXEL,
        _ => AddressMode::CLAMP_LAST_TEXEL,
    }
}

pub fn describe(info: &vk::SamplerCreateInfo) -> SamplerDescriptor {
    use vk::BorderColor as Border;
    let anisotropy =
        if info.anisotropy_enable != vk::FALSE { (info.max_anisotropy as u32).clamp(1, 16).ilog2() } else { 0 };
    let filter = |filter| match (filter == vk::Filter::LINEAR, anisotropy > 0) {
        (false, false) => Filter::POINT,
        (true, false) => Filter::BILINEAR,
        (false, true) => Filter::ANISO_POINT,
        (true, true) => Filter::ANISO_BILINEAR,
    };
    SamplerDescriptor {
        address_modes: [info.address_mode_u, info.address_mode_v, info.address_mode_w].map(address_mode),
        max_aniso_ratio: anisotropy,
        aniso_threshold: anisotropy / 2,
        aniso_bias: anisotropy,
        perf_mip: if anisotropy > 0 { anisotropy + 6 } else { 0 },
        // Vulkan numbers its comparisons as the hardware does.
        compare: CompareFunction(if info.compare_enable != vk::FALSE { info.compare_op.as_raw() as u8 } else { 0 }),
        unnormalized: info.unnormalized_coordinates != vk::FALSE,
        trunc_coord: [info.min_filter, info.mag_filter] == [vk::Filter::NEAREST; 2],
        min_lod: fixed_point(info.min_lod, 0.0, 15.0) as u32,
        max_lod: fixed_point(info.max_lod, 0.0, 15.0) as u32,
        lod_bias: fixed_point(info.mip_lod_bias, -16.0, 16.0),
        mag_filter: filter(info.mag_filter),
        min_filter: filter(info.min_filter),
        mip_filter: if info.mipmap_mode == vk::SamplerMipmapMode::LINEAR {
            LevelFilter::LINEAR
        } else {
            LevelFilter::POINT
        },
        border_color: match info.border_color {
            Border::FLOAT_OPAQUE_BLACK | Border::INT_OPAQUE_BLACK => BorderColor::OPAQUE_BLACK,
            Border::FLOAT_OPAQUE_WHITE | Border::INT_OPAQUE_WHITE => BorderColor::OPAQUE_WHITE,
            _ => BorderColor::TRANSPARENT_BLACK,
        },
        ..Default::default()
    }
}

/// `vkCreateSampler`
pub fn create(device: &Device, info: In<vk::SamplerCreateInfo>) -> Result<Sampler> {
    let reduction = match info.next::<vk::SamplerReductionModeCreateInfo>().map(|it| it.reduction_mode) {
        Some(vk::SamplerReductionMode::MIN) => Reduction::MIN,
        Some(vk::SamplerReductionMode::MAX) => Reduction::MAX,
        _ => Reduction::BLEND,
    };
    let mut descriptor = SamplerDescriptor { reduction, ..describe(&info) };
    // Otherwise it would also truncate array layers, which Vulkan rounds, and move gathers by half a texel.
    descriptor.trunc_coord &= device.gpu.info.has_conformant_truncation;
    let border = custom_border(device, info)?;
    if let Some(entry) = &border {
        (descriptor.border_color, descriptor.border_color_index) = (BorderColor::TABLE, entry.index);
    }
    let conversion = info.next::<vk::SamplerYcbcrConversionInfo>().map(|it| *it.conversion());
    Ok(Sampler { descriptor: descriptor.pack(), conversion, _border: border })
}

/// The table holds red, green, blue and alpha, and a view says how to reorder them, so the format is not needed.
fn custom_border(device: &Device, info: In<vk::SamplerCreateInfo>) -> Result<Option<BorderEntry>> {
    let is_custom = matches!(info.border_color, vk::BorderColor::FLOAT_CUSTOM_EXT | vk::BorderColor::INT_CUSTOM_EXT);
    let is_used = [info.address_mode_u, info.address_mode_v, info.address_mode_w]
        .contains(&vk::SamplerAddressMode::CLAMP_TO_BORDER);
    let Some(custom) = info.next::<vk::SamplerCustomBorderColorCreateInfoEXT>().filter(|_| is_custom && is_used) else {
        return Ok(None);
    };
    let table = device.border_colors.as_ref();
    let table =
        table.ok_or_else(|| Error::UNKNOWN.because("a custom border colour needs the customBorderColors feature"))?;
    // SAFETY: each member of the union is four words.
    table.insert(unsafe { custom.custom_border_color.uint32 }).map(Some)
}
