//! A sampler descriptor, and the levels and positions that it probes for a lookup.

use ochre_hw::Layout;
use ochre_hw::descriptor::*;
use ochre_hw::regs::NumberType;

use super::detail::Footprint;
use super::mix::Mix;
use super::taps::Taps;
use super::{Detail, Floats, Image};
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::shader::{ROW_LANES, Row, each, mask_where, vectorised};
use crate::texel::rows::{self, Texels};
use crate::texel::{self, Texel};

/// The operands of a sample or gather.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub lanes: u32,
    /// In a cube, x and y run from 1 to 2, and z is the face plus eight times the layer.
    pub position: &'a [Floats; 3],
    pub detail: Detail<'a>,
    /// The shader's clamp; zero if it gives none.
    pub min_level: &'a Floats,
    /// For each axis, six signed bits in a byte.
    pub offsets: &'a Row,
    /// The depth to compare with.
    pub reference: Option<&'a Floats>,
}

pub struct Sampler {
    pub(super) descriptor: SamplerDescriptor,
    /// From the table; else the colour depends on the image's number type.
    custom_border: Option<Texel>,
}

impl Sampler {
    /// `border_table` is the address in the stage's border colour base register, if that has been written.
    pub fn new(port: &mut Port, words: &[u32; 4], border_table: Option<u64>) -> Result<Self> {
        let descriptor = SamplerDescriptor::unpack(words);
        ensure!(!descriptor.force_degamma && !descriptor.skip_degamma, "a sampler that overrides sRGB is not modelled");
        let is_half_border =
            |mode| matches!(mode, AddressMode::CLAMP_HALF_BORDER | AddressMode::MIRROR_ONCE_HALF_BORDER);
        ensure!(!descriptor.address_modes.into_iter().any(is_half_border), "half-border addressing is not modelled");
        let custom_border = (descriptor.border_color == BorderColor::TABLE).then(|| {
            let table =
                border_table.ok_or_else(|| fault!("a sampler uses the border colour table, but none is set"))?;
            port.read(table + 16 * u64::from(descriptor.border_color_index))
        });
        Ok(Self { descriptor, custom_border: custom_border.transpose()? })
    }

    /// The same sampler for an instruction that sets `unorm`.
    pub fn unnormalized(self) -> Self {
        Self { descriptor: SamplerDescriptor { unnormalized: true, ..self.descriptor }, ..self }
    }

    pub fn sample(&self, port: &mut Port, image: &mut Image, lookup: &Lookup, result: &mut Texels) -> Result<()> {
        const BASE: Footprint = Footprint { level: [0.0; ROW_LANES], spread: None };
        ensure!(!image.descriptor.kind.is_multisampled(), "a multisampled image cannot be sampled");
        let footprint = if self.ignores_detail(image) { &BASE } else { &self.footprint(image, lookup) };
        vectorised(
            &mut *image,
            result,
            #[inline(always)]
            |image, result| {
                let mix = &mut Mix::new(self.descriptor.reduction, image, lookup, result);
                self.filter(port, image, lookup, footprint, mix)?;
                finish(image, lookup, result);
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn filter(
        &self,
        port: &mut Port,
        image: &mut Image,
        lookup: &Lookup,
        footprint: &Footprint,
        mix: &mut Mix,
    ) -> Result<()> {
        if self.ignores_detail(image) && !texel::is_integer(image.format.number) {
            let mut taps = Taps::new(self, image, port, lookup, 0)?;
            return mix.probe(&mut taps, lookup.position, self.linear_lanes(0), &[1.0; _], lookup.lanes);
        }
        let clamped = self.clamp_level(lookup, &footprint.level);
        let (mut levels, mut spread) = (self.choose_level(image, &clamped), footprint.spread.as_ref());
        let mut linear = self.linear_lanes(mask_where(|lane| clamped[lane] > 0.0));
        // Integers cannot be blended.
        if texel::is_integer(image.format.number) && self.descriptor.reduction == Reduction::BLEND {
            (levels, spread, linear) = (each(|lane| levels[lane].floor()), None, [0; 3]);
        }
        for number in 0..image.levels() {
            let weights = each(|lane| 1.0 - (levels[lane] - number as f32).abs());
            let lanes = lookup.lanes & mask_where(|lane| weights[lane] > 0.0);
            if lanes == 0 {
                continue;
            }
            let mut taps = Taps::new(self, image, port, lookup, number)?;
            let Some(spread) = spread else {
                mix.probe(&mut taps, lookup.position, linear, &weights, lanes)?;
                continue;
            };
            let weights = each(|lane| weights[lane] / spread.probes[lane]);
            for probe in (0u8..).map(f32::from) {
                match lanes & mask_where(|lane| probe < spread.probes[lane]) {
                    0 => break,
                    lanes => mix.probe(&mut taps, &spread.place(probe, lookup.position), linear, &weights, lanes)?,
                }
            }
        }
        Ok(())
    }

    /// For each axis, the lanes that are interpolated along it.
    fn linear_lanes(&self, minified: u32) -> [u32; 3] {
        let of = |filter, lanes| if matches!(filter, Filter::BILINEAR | Filter::ANISO_BILINEAR) { lanes } else { 0 };
        let linear = of(self.descriptor.min_filter, minified) | of(self.descriptor.mag_filter, !minified);
        let in_depth = match self.descriptor.z_filter {
            LevelFilter::NONE => linear,
            LevelFilter::LINEAR => u32::MAX,
            _ => 0,
        };
        [linear, linear, in_depth]
    }

    /// One channel of the four texels that bilinear filtering would mix, anticlockwise from the bottom left.
    pub fn gather(&self, port: &mut Port, image: &mut Image, lookup: &Lookup, channel: usize) -> Result<Texels> {
        let [levels, _] = self.query_level(image, lookup);
        let mut gathered = rows::ZEROS;
        for number in 0..image.levels() {
            let lanes = lookup.lanes & mask_where(|lane| (0.0..1.0).contains(&(levels[lane] - number as f32)));
            if lanes == 0 {
                continue;
            }
            let (mut taps, mut four) = (Taps::new(self, image, port, lookup, number)?, [rows::ZEROS; 4]);
            let locate = |axis, linear| taps.locate(axis, &lookup.position[axis], linear, &mut [0.0; ROW_LANES]);
            let ([x, y], z) = ([0, 1].map(|axis| locate(axis, lanes)), taps.step(2, &locate(2, 0), 0));
            let [[left, right], [top, bottom]] =
                [(0, x), (1, y)].map(|(axis, first)| [0, 1].map(|next| taps.step(axis, &first, next)));
            for (texels, [x, y]) in
                four.iter_mut().zip([[&left, &bottom], [&right, &bottom], [&right, &top], [&left, &top]])
            {
                taps.read([x, y, &z], lanes, texels)?;
            }
            for (row, texels) in gathered.iter_mut().zip(&mut four) {
                finish(image, lookup, texels);
                row.blend(&texels[channel], lanes);
            }
        }
        Ok(gathered)
    }

    /// In memory order.
    pub(super) fn border(&self, image: &Image) -> Texel {
        let one = texel::one(image.format.number);
        let color = self.custom_border.unwrap_or(match self.descriptor.border_color {
            BorderColor::OPAQUE_BLACK => [0, 0, 0, one],
            BorderColor::OPAQUE_WHITE => [one; 4],
            _ => [0; 4],
        });
        let order = match image.descriptor.border_swizzle {
            BorderSwizzle::XWYZ => [0, 3, 1, 2],
            BorderSwizzle::WZYX => [3, 2, 1, 0],
            BorderSwizzle::WXYZ => [3, 0, 1, 2],
            BorderSwizzle::ZYXW => [2, 1, 0, 3],
            BorderSwizzle::YXWZ => [1, 0, 3, 2],
            _ => [0, 1, 2, 3],
        };
        order.map(|channel| color[channel])
    }
}

#[inline(always)]
fn finish(image: &Image, lookup: &Lookup, texels: &mut Texels) {
    // The result of a comparison is a float, whatever was compared.
    let number = if lookup.reference.is_some() { NumberType::FLOAT } else { image.format.number };
    rows::select(image.descriptor.select, number, texels);
}

#[cfg(test)]
mod tests {
    use ochre_hw::Chip;
    use ochre_hw::format::Format;

    use super::*;
    use crate::memory::View;
    use crate::texture::Coordinates;

    const ZEROS: Floats = [0.0; ROW_LANES];

    /// Samples a 2 by 2 image of 0, 1, 2 and 3, whose second level is 8.
    fn sample_lanes(sampler: SamplerDescriptor, [x, y]: [Floats; 2], detail: Detail, lanes: u32) -> Floats {
        let view = View::of_zeros(0x1000, 4096).unwrap();
        let port = &mut view.port();
        let (format, select, kind) = (Format::R32_FLOAT, Select::IDENTITY, ImageKind::D2);
        let descriptor = ImageDescriptor {
            base: 0x10,
            width: 1,
            height: 1,
            max_mip: 1,
            last_level: 1,
            format,
            select,
            kind,
            ..Default::default()
        };
        let mut image = Image::new(Chip::NAVI31, &descriptor.pack()).unwrap().unwrap();
        let [columns, rows, level] = [0, 1, 2].map(|bit| Row::from_fn(|lane| lane as u32 >> bit & 1));
        let at = Coordinates { position: [columns, rows, Row::ZERO], level, sample: Row::ZERO };
        let values = Row::from_fn(|lane| [0f32, 1.0, 2.0, 3.0, 8.0][lane % 5].to_bits());
        image.store(port, &at, 0x1f, &[values; 4]).unwrap();
        let sampler = Sampler::new(port, &SamplerDescriptor { max_lod: 0xf00, ..sampler }.pack(), None).unwrap();
        let position = &[x, y, ZEROS];
        let lookup = Lookup { lanes, position, detail, min_level: &ZEROS, offsets: &Row::ZERO, reference: None };
        let mut result = rows::ZEROS;
        sampler.sample(port, &mut image, &lookup, &mut result).unwrap();
        result[0].0.map(f32::from_bits)
    }

    fn sample(sampler: SamplerDescriptor, x: f32, y: f32, detail: Detail) -> f32 {
        sample_lanes(sampler, [[x; _], [y; _]], detail, 1)[0]
    }

    fn random_sampler(random: &mut fastrand::Rng) -> SamplerDescriptor {
        SamplerDescriptor {
            address_modes: [(); 3].map(|()| AddressMode([0, 1, 2, 3, 6][random.usize(..5)])),
            mag_filter: Filter(random.u8(..4)),
            min_filter: Filter(random.u8(..4)),
            mip_filter: LevelFilter(random.u8(..3)),
            reduction: Reduction(random.u8(..3)),
            max_aniso_ratio: random.u32(..5),
            ..Default::default()
        }
    }

    #[test]
    fn filters_mix_texels_and_levels() {
        let (filter, mip_filter) = (Filter::BILINEAR, LevelFilter::LINEAR);
        let linear = SamplerDescriptor { mag_filter: filter, min_filter: filter, mip_filter, ..Default::default() };
        let base = Detail::Level(&ZEROS);
        assert_eq!(sample(SamplerDescriptor::default(), 1.75, 0.25, base), 1.0);
        assert_eq!(sample(linear, 0.5, 0.5, base), 1.5);
        assert_eq!(sample(linear, 0.25, 0.75, Detail::Level(&[0.5; _])), 5.0);
        assert_eq!(sample(linear, 0.25, 0.25, Detail::Gradients(&[[[1.0; _], ZEROS, ZEROS], [ZEROS; 3]])), 8.0);
        assert_eq!(sample(SamplerDescriptor { reduction: Reduction::MAX, ..linear }, 0.5, 0.25, base), 1.0);
        let (address_modes, border_color) = ([AddressMode::CLAMP_BORDER; 3], BorderColor::OPAQUE_WHITE);
        assert_eq!(sample(SamplerDescriptor { address_modes, border_color, ..linear }, 0.0, 0.25, base), 0.5);
    }

    #[test]
    fn the_path_for_bytes_gives_the_same_bits_as_the_general_one() {
        let (view, mut random) = (View::of_zeros(0x1000, 1 << 16).unwrap(), fastrand::Rng::with_seed(12));
        let port = &mut view.port();
        port.write_bytes(0x1000, &Vec::from_iter((0..1 << 16).map(|_| random.u8(..)))).unwrap();
        for _ in 0..300 {
            let descriptor = ImageDescriptor {
                base: 0x10,
                width: random.u32(3..9),
                height: random.u32(3..9),
                depth: random.u32(..3),
                max_mip: 2,
                last_level: random.u32(..3),
                format: [Format::RGBA8_UNORM, Format::RGBA8_SRGB][random.usize(..2)],
                select: Select::IDENTITY,
                kind: ImageKind::D2_ARRAY,
                ..Default::default()
            };
            let sampler =
                SamplerDescriptor { max_lod: 0xf00, reduction: Reduction::BLEND, ..random_sampler(&mut random) };
            let sampler = Sampler::new(port, &sampler.pack(), None).unwrap();
            let mut noise = || each(|_| 4.0 * random.f32().powi(3) - 1.0);
            let (position, gradients) = (&[noise(), noise(), noise()], [(); 2].map(|()| [noise(), noise(), ZEROS]));
            let (detail, offsets) = (Detail::Gradients(&gradients), &Row::ZERO);
            let lookup = Lookup { lanes: u32::MAX, position, detail, min_level: &ZEROS, offsets, reference: None };
            // Asking for residency takes the general path.
            let [plain, general] = [None, Some(0)].map(|met_absent| {
                let (mut image, mut result) =
                    (Image::new(Chip::NAVI31, &descriptor.pack()).unwrap().unwrap(), rows::ZEROS);
                image.met_absent = met_absent;
                sampler.sample(port, &mut image, &lookup, &mut result).map(|()| result).unwrap()
            });
            assert_eq!(plain, general, "{descriptor:?} {:?}", sampler.descriptor);
        }
    }

    #[test]
    fn a_sample_does_not_depend_on_the_other_lanes() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..50 {
            let sampler = random_sampler(&mut random);
            let mut noise = || each(|_| 4.0 * random.f32().powi(3) - 1.0);
            let (position, gradients) = ([noise(), noise()], [(); 2].map(|()| [noise(), noise(), ZEROS]));
            let sample = |lanes| sample_lanes(sampler, position, Detail::Gradients(&gradients), lanes);
            assert_eq!(each(|lane| sample(1 << lane)[lane]), sample(u32::MAX), "{sampler:?}");
        }
    }
}
