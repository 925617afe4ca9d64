//! Y'CbCr images and conversions, against the Vulkan specification's formulas.

use anyhow::Result;
use ash::vk::{self, ChromaLocation, Filter, Format, ImageAspectFlags as Aspects, ImageUsageFlags as Usage};
use ash::vk::{SamplerYcbcrModelConversion as Model, SamplerYcbcrRange as Range};
use ochre_client::{Family, Gpu, Image};

use super::sampling::{POINTS, Sampler, sample, view};
use crate::objects::sampler;
use crate::support::{Uses, gpu};

pub const CONVERSIONS: Uses = Uses("VK_KHR_sampler_ycbcr_conversion samplerYcbcrConversion");
const SIZE: [usize; 2] = [12, 6];
const PLANES: [Aspects; 3] = [Aspects::PLANE_0, Aspects::PLANE_1, Aspects::PLANE_2];

/// A format, its bits, the pixels that share a chroma sample, and the components in each plane's elements.
pub type Layout = (Format, u32, [usize; 2], &'static [&'static str]);

/// Random components, and an image that holds them.
struct Picture {
    layout: Layout,
    /// Cr, Y' and Cb, in rows.
    codes: [Vec<u32>; 3],
    image: Image,
}

impl Picture {
    fn new(gpu: &Gpu, layout: Layout, is_disjoint: bool, random: &mut fastrand::Rng) -> Result<Self> {
        let (format, bits, shared, planes) = layout;
        let chroma_size = [0, 1].map(|axis| SIZE[axis] / shared[axis]);
        let codes = [chroma_size, SIZE, chroma_size]
            .map(|[width, height]| Vec::from_iter((0..width * height).map(|_| random.u32(..1 << bits))));
        let mut info = Image::info(format, SIZE[0] as u32, SIZE[1] as u32).usage(Usage::SAMPLED | Usage::TRANSFER_DST);
        if planes.len() > 1 {
            info.flags = vk::ImageCreateFlags::MUTABLE_FORMAT;
        }
        let image = match is_disjoint && planes.len() > 1 {
            true => gpu.disjoint_image(info, &PLANES[..planes.len()])?,
            false => gpu.image(info)?,
        };
        for (plane, letters) in planes.iter().enumerate() {
            let mut next = codes.each_ref().map(|codes| codes.iter());
            let stored = letters.chars().cycle().map_while(|letter| next["RGB".find(letter)?].next());
            let bytes = bits.div_ceil(8) as usize;
            let padded = stored.map(|code| code << (8 * bytes as u32 - bits));
            let source =
                gpu.buffer(&Vec::from_iter(padded.flat_map(|code| code.to_le_bytes().into_iter().take(bytes))))?;
            let mut region = image.level(0);
            if planes.len() > 1 {
                region.image_subresource.aspect_mask = PLANES[plane];
                let [width, height] = if plane == 0 { SIZE } else { chroma_size }.map(|size| size as u32);
                region.image_extent = vk::Extent3D { width, height, depth: 1 };
            }
            gpu.run(Family::Compute, |commands| commands.copy_to_image(source, image, region))?;
        }
        Ok(Self { layout, codes, image })
    }

    /// One component's code at the centre of a pixel.
    fn reconstruct(&self, info: &vk::SamplerYcbcrConversionCreateInfo, component: usize, pixel: [usize; 2]) -> f64 {
        let shared = if component == 1 { [1; 2] } else { self.layout.2 };
        let offsets = [info.x_chroma_offset, info.y_chroma_offset];
        let [across, down] = [0, 1].map(|axis| {
            let at = match (shared[axis], info.chroma_filter, offsets[axis]) {
                (1, ..) | (_, Filter::NEAREST, _) => (pixel[axis] / shared[axis]) as f64,
                (.., ChromaLocation::COSITED_EVEN) => pixel[axis] as f64 / 2.0,
                _ => (pixel[axis] as f64 - 0.5) / 2.0,
            };
            let clamped = |at: f64| (at as usize).min(SIZE[axis] / shared[axis] - 1);
            [(clamped(at), 1.0 - (at - at.floor())), (clamped(at + 1.0), at - at.floor())]
        });
        let code = |x: usize, y: usize| f64::from(self.codes[component][y * SIZE[0] / shared[0] + x]);
        down.iter().flat_map(|&(y, weight)| across.map(|(x, share)| code(x, y) * weight * share)).sum()
    }

    fn color(&self, info: &vk::SamplerYcbcrConversionCreateInfo, pixel: [usize; 2]) -> [f64; 4] {
        let swaps_chroma = info.components.r == vk::ComponentSwizzle::B;
        let [cr, y, cb] = if swaps_chroma { [2, 1, 0] } else { [0, 1, 2] }.map(|it| self.reconstruct(info, it, pixel));
        let unit = f64::from(1 << (self.layout.1 - 8));
        let largest = 256.0 * unit - 1.0;
        let (y, [cr, cb]) = match (info.ycbcr_model, info.ycbcr_range) {
            (Model::RGB_IDENTITY, _) => (y / largest, [cr, cb].map(|it| it / largest)),
            (_, Range::ITU_FULL) => (y / largest, [cr, cb].map(|it| (it - 128.0 * unit) / largest)),
            _ => ((y / unit - 16.0) / 219.0, [cr, cb].map(|it| (it / unit - 128.0) / 224.0)),
        };
        let [red, green_of_cr, green_of_cb, blue] = match info.ycbcr_model {
            Model::YCBCR_601 => [1.402, 0.714_136, 0.344_136, 1.772],
            Model::YCBCR_709 => [1.5748, 0.468_124, 0.187_324, 1.8556],
            Model::YCBCR_2020 => [1.4746, 0.571_353, 0.164_553, 1.8814],
            _ => return [cr, y, cb, 1.0],
        };
        [y + red * cr, y - green_of_cr * cr - green_of_cb * cb, y + blue * cb, 1.0]
    }
}

fn centre(pixel: [usize; 2], size: [usize; 2]) -> [f32; 3] {
    let [x, y] = [0, 1].map(|axis| (pixel[axis] as f32 + 0.5) / size[axis] as f32);
    [x, y, 0.0]
}

/// Samples random pictures through random conversions. Luma is filtered as chroma is, unless `luma_filter` is given.
pub fn check_conversions(gpu: Gpu, layouts: &[Layout], luma_filter: Option<Filter>, tolerance: f64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(8);
    for (round, &layout) in (0..5).flat_map(|round| layouts.iter().map(move |layout| (round, layout))) {
        let picture = Picture::new(&gpu, layout, random.bool(), &mut random)?;
        let chroma_filter = if random.u8(..3) == 0 { Filter::NEAREST } else { Filter::LINEAR };
        // Where nearest chroma is cosited, a driver may choose either of two samples.
        let mut location = || match chroma_filter == Filter::LINEAR && random.bool() {
            true => ChromaLocation::COSITED_EVEN,
            false => ChromaLocation::MIDPOINT,
        };
        let swapped = vk::ComponentMapping::default().r(vk::ComponentSwizzle::B).b(vk::ComponentSwizzle::R);
        let info = vk::SamplerYcbcrConversionCreateInfo::default()
            .format(layout.0)
            .x_chroma_offset(location())
            .y_chroma_offset(location())
            .chroma_filter(chroma_filter)
            .ycbcr_model(Model::from_raw(round))
            .ycbcr_range(if random.bool() { Range::ITU_FULL } else { Range::ITU_NARROW })
            .components(if random.bool() { swapped } else { Default::default() });
        let conversion = unsafe {
            let conversion = gpu.device.create_sampler_ycbcr_conversion(&info, None)?;
            gpu.own(conversion, ash::Device::destroy_sampler_ycbcr_conversion)
        };
        let [mut for_sampler, mut for_view] = [vk::SamplerYcbcrConversionInfo::default().conversion(conversion); 2];
        let (edge, filter) = (vk::SamplerAddressMode::CLAMP_TO_EDGE, luma_filter.unwrap_or(chroma_filter));
        let clamping = vk::SamplerCreateInfo::default().address_mode_u(edge).address_mode_v(edge).address_mode_w(edge);
        let sampler = sampler(&gpu, clamping.mag_filter(filter).min_filter(filter).push_next(&mut for_sampler))?;
        let view = view(&gpu, whole_view(picture.image).push_next(&mut for_view))?;

        let pixels: [_; POINTS] = std::array::from_fn(|_| SIZE.map(|size| random.usize(..size)));
        let colors = sample(&gpu, view, (Sampler::Immutable(sampler), "f32"), pixels.map(|pixel| centre(pixel, SIZE)))?;
        for (pixel, color) in pixels.into_iter().zip(colors) {
            let (color, expected) = (color.map(f32::from_bits), picture.color(&info, pixel));
            let is_close = color.iter().zip(expected).all(|(&got, wanted)| (f64::from(got) - wanted).abs() < tolerance);
            assert!(is_close, "{color:?} at {pixel:?} should be {expected:?}, with {info:?}");
        }
    }
    Ok(())
}

fn whole_view(image: Image) -> vk::ImageViewCreateInfo<'static> {
    let info = vk::ImageViewCreateInfo::default().image(image.handle).view_type(vk::ImageViewType::TYPE_2D);
    info.format(image.info.format).subresource_range(image.whole())
}

const NV12: Layout = (Format::G8_B8R8_2PLANE_420_UNORM, 8, [2, 2], &["G", "BR"]);

#[test]
fn planes_are_reconstructed_and_converted() -> Result<()> {
    let layouts = [
        NV12,
        (Format::G8_B8_R8_3PLANE_420_UNORM, 8, [2, 2], &["G", "B", "R"]),
        (Format::G16_B16_R16_3PLANE_422_UNORM, 16, [2, 1], &["G", "B", "R"]),
    ];
    check_conversions(CONVERSIONS.gpu()?, &layouts, None, 1e-3)
}

#[test]
fn a_plane_is_viewed_at_its_own_size() -> Result<()> {
    let gpu = gpu()?;
    for is_disjoint in [false, true] {
        let picture = Picture::new(&gpu, NV12, is_disjoint, &mut fastrand::Rng::with_seed(1))?;
        let range = picture.image.whole().aspect_mask(Aspects::PLANE_1);
        let view = view(&gpu, whole_view(picture.image).format(Format::R8G8_UINT).subresource_range(range))?;
        let [width, height] = SIZE.map(|size| size / 2);
        let points = std::array::from_fn(|index| centre([index % width, index / width], [width, height]));
        let expected = (0..POINTS).map(|index| [picture.codes[2][index], picture.codes[0][index], 0, 1]);
        assert_eq!(
            sample(&gpu, view, (Sampler::Written(sampler(&gpu, Default::default())?), "u32"), points)?,
            Vec::from_iter(expected)
        );
    }
    Ok(())
}
