//! Sampler Y'CbCr conversions. One is only a description, which set layouts hand to the compiler.

use ash::vk::{self, SamplerYcbcrModelConversion as VulkanModel};
pub use ochre_ir::ycbcr::Conversion;
use ochre_ir::ycbcr::{ChromaFilter, Component, Model};

use crate::boundary::In;
use crate::device::Device;
use crate::format::swizzle;
use crate::format::ycbcr::Ycbcr;
use crate::{Error, Result};

/// `vkCreateSamplerYcbcrConversion`
pub fn create(_: &Device, info: In<vk::SamplerYcbcrConversionCreateInfo>) -> Result<Conversion> {
    let format = Ycbcr::of(info.format)
        .ok_or_else(|| Error::unsupported(format_args!("a Y'CbCr conversion of format {:?}", info.format)))?;
    let offsets = [info.x_chroma_offset, info.y_chroma_offset];
    let is_cosited = [0, 1].map(|axis| format.is_halved[axis] && offsets[axis] == vk::ChromaLocation::COSITED_EVEN);
    let filter = match info.chroma_filter {
        vk::Filter::NEAREST => ChromaFilter::Nearest,
        _ => ChromaFilter::Linear { is_cosited },
    };
    Ok(Conversion {
        components: swizzle(format.components(), [Component::Zero, Component::One], info.components),
        bits: format.bits,
        padding: format.stored_bits() - format.bits,
        model: match info.ycbcr_model {
            VulkanModel::YCBCR_IDENTITY => Model::Ycbcr,
            VulkanModel::YCBCR_601 => Model::Bt601,
            VulkanModel::YCBCR_709 => Model::Bt709,
            VulkanModel::YCBCR_2020 => Model::Bt2020,
            _ => Model::Rgb,
        },
        is_narrow: info.ycbcr_range == vk::SamplerYcbcrRange::ITU_NARROW,
        chroma_filter: format.is_halved.contains(&true).then_some(filter),
    })
}
