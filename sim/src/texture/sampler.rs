//! Filtering: the weights of a lookup's texels, and how they are combined. Weights are applied in floating point.

use ochre_hw::Layout;
use ochre_hw::descriptor::*;
use ochre_hw::format::Encoding;
use ochre_hw::regs::NumberType;

use super::detail::Footprint;
use super::taps::{Step, Taps};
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

/// One or two along an axis, each with its weights and the lanes that take it.
type Steps = [Option<(Step, Floats, u32)>; 2];

/// Weighted texels, combined by a sampler's reduction.
struct Mix<'r> {
    reduction: Reduction,
    number: NumberType,
    /// Whether the image is flat, and has four bytes that stand for fractions and are simply blended.
    is_plain: bool,
    result: &'r mut Texels,
    /// The lanes that have had a texel.
    started: u32,
}

impl Mix<'_> {
    #[inline(always)]
    fn add(&mut self, texels: &Texels, weights: &Floats, lanes: u32) {
        if self.reduction != Reduction::BLEND {
            return self.keep_extremes(texels, lanes);
        }
        for (sum, texels) in self.result.iter_mut().zip(texels) {
            let added = Row::from_fn(|lane| {
                let mixed = f32::from_bits(texels.0[lane]) * weights[lane] + f32::from_bits(sum.0[lane]);
                // A lone texel keeps its bits, and may be an integer.
                if weights[lane] == 1.0 { texels.0[lane] } else { mixed.to_bits() }
            });
            sum.blend(&added, lanes);
        }
    }

    #[inline(never)]
    fn keep_extremes(&mut self, texels: &Texels, lanes: u32) {
        let is_less = |a: u32, b: u32| match self.number {
            NumberType::UINT => a < b,
            NumberType::SINT => (a as i32) < b as i32,
            _ => f32::from_bits(a) < f32::from_bits(b),
        };
        for (old, new) in self.result.iter_mut().zip(texels) {
            let (low, high) = if self.reduction == Reduction::MIN { (&*old, new) } else { (new, &*old) };
            let kept = self.started & mask_where(|lane| is_less(low.0[lane], high.0[lane]));
            old.blend(new, lanes & !kept);
        }
        self.started |= lanes;
    }

    /// Adds the texels around one position. `linear` has the lanes that are interpolated along each axis.
    #[inline(never)]
    fn probe(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        linear: [u32; 3],
        weights: &Floats,
        lanes: u32,
    ) -> Result<()> {
        let is_done = self.is_plain
            && vectorised(
                &mut *self,
                &mut *taps,
                #[inline(always)]
                |mix, taps| mix.add_square(taps, position, (linear[0], lanes), weights),
            )?;
        if is_done { Ok(()) } else { self.add_each_tap(taps, position, linear, weights, lanes) }
    }

    /// Gives what [`Self::add_each_tap`] does, without unpacking each texel on its own. As they are finite, texels of
    /// no weight need not be left out. False if it does not apply.
    #[inline(always)]
    fn add_square(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        lanes: (u32, u32),
        scale: &Floats,
    ) -> Result<bool> {
        let (mut square, mut fractions) = (rows::ZEROS, [[0.0; ROW_LANES]; 2]);
        if !taps.read_square(position, lanes, &mut square, &mut fractions)? {
            return Ok(false);
        }
        let [across, down] = &fractions;
        let weights = [
            each(|lane| (1.0 - across[lane]) * (1.0 - down[lane]) * scale[lane]),
            each(|lane| across[lane] * (1.0 - down[lane]) * scale[lane]),
            each(|lane| (1.0 - across[lane]) * down[lane] * scale[lane]),
            each(|lane| across[lane] * down[lane] * scale[lane]),
        ];
        #[inline(always)]
        fn add(sum: &Row, square: &[Row; 4], weights: &[Floats; 4], shift: usize, number: NumberType) -> Row {
            let mut sum = *sum;
            for (texels, weights) in square.iter().zip(weights) {
                for lane in 0..ROW_LANES {
                    let value = f32::from_bits(texel::decode_component(texels.0[lane] >> shift & 0xff, 8, number));
                    sum.0[lane] = (value * weights[lane] + f32::from_bits(sum.0[lane])).to_bits();
                }
            }
            sum
        }
        for (component, sum) in self.result.iter_mut().enumerate() {
            let added = match texel::number_of(self.number, component) {
                NumberType::SRGB => add(sum, &square, &weights, 8 * component, NumberType::SRGB),
                _ => add(sum, &square, &weights, 8 * component, NumberType::UNORM),
            };
            sum.blend(&added, lanes.1);
        }
        Ok(true)
    }

    #[inline(never)]
    fn add_each_tap(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        linear: [u32; 3],
        weights: &Floats,
        lanes: u32,
    ) -> Result<()> {
        let mut fractions = [[0.0; ROW_LANES]; 3];
        let first = [0, 1, 2].map(|axis| taps.locate(axis, &position[axis], linear[axis], &mut fractions[axis]));
        vectorised(
            self,
            taps,
            #[inline(always)]
            |mix, taps| {
                let (mut x, mut y, mut z) = ([None, None], [None, None], [None, None]);
                for (axis, steps) in [&mut x, &mut y, &mut z].into_iter().enumerate() {
                    let fractions = &fractions[axis];
                    steps[0] = Some((taps.step(axis, &first[axis], 0), each(|lane| 1.0 - fractions[lane]), lanes));
                    let with_second = lanes & mask_where(|lane| fractions[lane] > 0.0);
                    if with_second != 0 {
                        steps[1] = Some((taps.step(axis, &first[axis], 1), *fractions, with_second));
                    }
                }
                mix.add_taps(taps, [&x, &y, &z], weights)
            },
        )
    }

    #[inline(always)]
    fn add_taps(&mut self, taps: &mut Taps, [x, y, z]: [&Steps; 3], weights: &Floats) -> Result<()> {
        let mut texels = rows::ZEROS;
        for (z, z_weights, z_lanes) in z.iter().flatten() {
            for (y, y_weights, y_lanes) in y.iter().flatten() {
                for (x, x_weights, x_lanes) in x.iter().flatten() {
                    let lanes = x_lanes & y_lanes & z_lanes;
                    taps.read([x, y, z], lanes, &mut texels)?;
                    self.add(
                        &texels,
                        &each(|lane| x_weights[lane] * y_weights[lane] * z_weights[lane] * weights[lane]),
                        lanes,
                    );
                }
            }
        }
        Ok(())
    }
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
        let (reduction, number) = (self.descriptor.reduction, image.format.number);
        let is_plain = image.format.encoding == Encoding::Plain([8; 4])
            && matches!(number, NumberType::UNORM | NumberType::SRGB)
            && (image.dimensions(), reduction) == (2, Reduction::BLEND)
            && lookup.reference.is_none()
            && image.met_absent.is_none();
        vectorised(
            &mut *image,
            result,
            #[inline(always)]
            |image, result| {
                // Negative zero is the one number that adding changes nothing by.
                *result = rows::splat([(-0f32).to_bits(); 4]);
                self.filter(
                    port,
                    image,
                    lookup,
                    footprint,
                    &mut Mix { reduction, number, is_plain, result, started: 0 },
                )?;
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
        if texel::is_integer(image.format.number) && mix.reduction == Reduction::BLEND {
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
    fn a_sample_does_not_depend_on_the_other_lanes() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..50 {
            let sampler = SamplerDescriptor {
                address_modes: [(); 3].map(|()| AddressMode([0, 1, 2, 3, 6][random.usize(..5)])),
                mag_filter: Filter(random.u8(..4)),
                min_filter: Filter(random.u8(..4)),
                mip_filter: LevelFilter(random.u8(..3)),
                reduction: Reduction(random.u8(..3)),
                max_aniso_ratio: random.u32(..5),
                ..Default::default()
            };
            let mut noise = || each(|_| 4.0 * random.f32().powi(3) - 1.0);
            let (position, gradients) = ([noise(), noise()], [(); 2].map(|()| [noise(), noise(), ZEROS]));
            let sample = |lanes| sample_lanes(sampler, position, Detail::Gradients(&gradients), lanes);
            assert_eq!(each(|lane| sample(1 << lane)[lane]), sample(u32::MAX), "{sampler:?}");
        }
    }
}
