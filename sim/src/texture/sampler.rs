//! Level of detail, addressing modes and filtering.
//!
//! Like the hardware, it keeps eight fractional bits of a coordinate and of the level of detail. Weights are applied
//! in floating point.

use ochre_hw::Layout;
use ochre_hw::descriptor::*;
use ochre_hw::format::Format;
use ochre_hw::regs::NumberType;

use super::cube;
use super::image::{Coordinates, Image};
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::texel::{self, Texel};

const FRACTIONS: f32 = 256.0;

#[derive(Clone, Copy, Debug)]
pub enum Detail {
    Level(f32),
    /// How the coordinates change across and down the screen, and the shader's bias.
    Gradients([[f32; 3]; 2], f32),
}

/// The operands of a sample or gather.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    /// In a cube, x and y run from 1 to 2, and z is the face plus eight times the layer.
    pub position: [f32; 3],
    pub detail: Detail,
    /// The shader's clamp; zero if it gives none.
    pub min_level: f32,
    pub offset: [i32; 3],
    /// The depth to compare with.
    pub reference: Option<f32>,
}

pub struct Sampler {
    descriptor: SamplerDescriptor,
    /// From the table; else the colour depends on the image's number type.
    custom_border: Option<Texel>,
}

/// How much of the image a lookup takes in.
struct Footprint {
    /// Biased, but not clamped.
    level: f32,
    /// Anisotropic filtering spreads this many probes along `axis`.
    probes: u32,
    axis: [f32; 3],
}

/// Weighted texels, combined by a sampler's reduction.
struct Mix {
    reduction: Reduction,
    number: NumberType,
    result: Option<Texel>,
}

impl Mix {
    fn add(&mut self, texel: Texel, weight: f32) {
        let float = f32::from_bits;
        let is_less = |a: u32, b: u32| match self.number {
            NumberType::UINT => a < b,
            NumberType::SINT => (a as i32) < b as i32,
            _ => float(a) < float(b),
        };
        self.result = Some(std::array::from_fn(|i| match (self.reduction, self.result) {
            (Reduction::MIN, Some(old)) if is_less(old[i], texel[i]) => old[i],
            (Reduction::MAX, Some(old)) if is_less(texel[i], old[i]) => old[i],
            (Reduction::MIN | Reduction::MAX, _) => texel[i],
            (_, None) => (float(texel[i]) * weight).to_bits(),
            (_, Some(old)) => (float(texel[i]) * weight + float(old[i])).to_bits(),
        }));
    }
}

impl Image {
    /// The gradients of a quad's positions, in lane order. A cube's are taken on the first lane's face.
    pub fn gradients(&self, mut quad: [[f32; 3]; 4]) -> [[f32; 3]; 2] {
        if self.descriptor.kind == ImageKind::CUBE {
            let home = cube_face(quad[0][2]);
            for position in quad.iter_mut().filter(|position| cube_face(position[2]) != home) {
                let direction = cube::direction(cube_face(position[2]), [0, 1].map(|axis| 2.0 * position[axis] - 3.0));
                position[..2].copy_from_slice(&cube::project(home, direction).map(|value| (value + 3.0) / 2.0));
            }
        }
        [1, 2].map(|lane| std::array::from_fn(|axis| quad[lane][axis] - quad[0][axis]))
    }

    /// How many axes are filtered.
    fn dimensions(&self) -> usize {
        match self.descriptor.kind {
            ImageKind::D1 | ImageKind::D1_ARRAY => 1,
            ImageKind::D3 => 3,
            _ => 2,
        }
    }
}

fn cube_face(z: f32) -> u32 {
    (z as i32 & 7).min(5) as u32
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

    /// What `image_get_lod` returns: the level that would be read, and that before clamping.
    pub fn query_level(&self, image: &Image, lookup: &Lookup) -> [f32; 2] {
        let level = self.footprint(image, lookup).level;
        let (first, fraction) = self.choose_levels(image, self.clamp_level(lookup, level));
        [first as f32 + fraction, level]
    }

    pub fn sample(&self, port: &mut Port, image: &mut Image, lookup: &Lookup) -> Result<Texel> {
        ensure!(!image.descriptor.kind.is_multisampled(), "a multisampled image cannot be sampled");
        let Footprint { level, probes, axis } = self.footprint(image, lookup);
        let level = self.clamp_level(lookup, level);
        let (first, fraction) = self.choose_levels(image, level);
        let filter = if level > 0.0 { self.descriptor.min_filter } else { self.descriptor.mag_filter };
        let is_linear = matches!(filter, Filter::BILINEAR | Filter::ANISO_BILINEAR);
        if (texel::is_integer(image.format.number) && self.descriptor.reduction == Reduction::BLEND)
            || (!is_linear && fraction == 0.0 && probes == 1 && self.descriptor.z_filter != LevelFilter::LINEAR)
        {
            let (corner, _) = self.locate(image, lookup, first, [false; 3]);
            return self.texel(port, image, lookup, first, corner).map(|texel| self.finish(image, lookup, texel));
        }
        let linear_in_z = if self.descriptor.z_filter == LevelFilter::NONE {
            is_linear
        } else {
            self.descriptor.z_filter == LevelFilter::LINEAR
        };
        let mut mix = Mix { reduction: self.descriptor.reduction, number: image.format.number, result: None };
        for (level, weight) in
            [(first, 1.0 - fraction), (first + 1, fraction)].into_iter().filter(|(_, weight)| *weight > 0.0)
        {
            for probe in 0..probes {
                let along = (probe as f32 + 0.5) / probes as f32 - 0.5;
                let lookup =
                    Lookup { position: std::array::from_fn(|i| lookup.position[i] + along * axis[i]), ..*lookup };
                let (corner, fractions) = self.locate(image, &lookup, level, [is_linear, is_linear, linear_in_z]);
                for tap in 0..1 << image.dimensions() {
                    let step = [0, 1, 2].map(|axis| tap >> axis & 1);
                    let share: f32 = (0..3)
                        .map(|axis| if step[axis] == 1 { fractions[axis] } else { 1.0 - fractions[axis] })
                        .product();
                    if share > 0.0 {
                        let texel =
                            self.texel(port, image, &lookup, level, [0, 1, 2].map(|axis| corner[axis] + step[axis]))?;
                        mix.add(texel, share * weight / probes as f32);
                    }
                }
            }
        }
        Ok(self.finish(image, lookup, mix.result.unwrap_or_default()))
    }

    /// One channel of the four texels that bilinear filtering would mix, anticlockwise from the bottom left.
    pub fn gather(&self, port: &mut Port, image: &mut Image, lookup: &Lookup, channel: usize) -> Result<Texel> {
        let (level, _) = self.choose_levels(image, self.clamp_level(lookup, self.footprint(image, lookup).level));
        let ([x, y, z], _) = self.locate(image, lookup, level, [true, true, false]);
        let mut gathered = [0; 4];
        for (value, position) in gathered.iter_mut().zip([[x, y + 1, z], [x + 1, y + 1, z], [x + 1, y, z], [x, y, z]]) {
            let texel = self.texel(port, image, lookup, level, position)?;
            *value = self.finish(image, lookup, texel)[channel];
        }
        Ok(gathered)
    }

    fn finish(&self, image: &Image, lookup: &Lookup, texel: Texel) -> Texel {
        // The result of a comparison is a float, whatever was compared.
        let number = if lookup.reference.is_some() { NumberType::FLOAT } else { image.format.number };
        texel::select(image.descriptor.select, number, texel)
    }

    fn footprint(&self, image: &Image, lookup: &Lookup) -> Footprint {
        let quantised = |level: f32| ((level * FRACTIONS).round() + self.descriptor.lod_bias as f32) / FRACTIONS;
        let (gradients, bias) = match lookup.detail {
            Detail::Level(level) => return Footprint { level: quantised(level), probes: 1, axis: [0.0; 3] },
            Detail::Gradients(gradients, bias) => (gradients, bias),
        };
        let scale = if self.descriptor.unnormalized { [1; 3] } else { image.size(0) };
        let gradients = gradients
            .map(|gradient| std::array::from_fn(|axis| if axis < image.dimensions() { gradient[axis] } else { 0.0 }));
        let length =
            |gradient: [f32; 3]| (0..3).map(|axis| (gradient[axis] * scale[axis] as f32).powi(2)).sum::<f32>().sqrt();
        let [across, down] = gradients.map(length);
        let (axis, major, minor) =
            if across >= down { (gradients[0], across, down) } else { (gradients[1], down, across) };
        let is_anisotropic = matches!(self.descriptor.min_filter, Filter::ANISO_POINT | Filter::ANISO_BILINEAR)
            && !(self.descriptor.aniso_override && image.levels() == 1);
        let limit = if is_anisotropic { (1 << self.descriptor.max_aniso_ratio) as f32 } else { 1.0 };
        let ratio = (major / minor.max(1.0)).min(limit).max(1.0);
        let probes = ratio.ceil() as u32;
        Footprint {
            level: quantised((major / ratio).log2() + bias),
            probes,
            axis: if probes > 1 { axis } else { [0.0; 3] },
        }
    }

    fn clamp_level(&self, lookup: &Lookup, level: f32) -> f32 {
        let [min, max] = [self.descriptor.min_lod, self.descriptor.max_lod].map(|limit| limit as f32 / FRACTIONS);
        level.max(lookup.min_level).max(min).min(max)
    }

    /// A level of the view, and the weight of the next.
    fn choose_levels(&self, image: &Image, level: f32) -> (u32, f32) {
        let lowest = image.descriptor.min_lod as f32 / FRACTIONS - image.descriptor.base_level as f32;
        let level = level.max(lowest).min((image.levels() - 1) as f32);
        match self.descriptor.mip_filter {
            LevelFilter::NONE => (0, 0.0),
            LevelFilter::POINT => ((level + 0.5) as u32, 0.0),
            _ => (level as u32, level.fract()),
        }
    }

    /// The first texel that a lookup reads, and along each axis the weight of the next.
    fn locate(&self, image: &Image, lookup: &Lookup, level: u32, is_linear: [bool; 3]) -> ([i32; 3], [f32; 3]) {
        let (size, is_cube) = (image.size(level), image.descriptor.kind == ImageKind::CUBE);
        let z = lookup.position[2];
        let layer = match is_cube {
            true => 6 * (z as i32 >> 3).min(size[2] as i32 / 6 - 1).max(0) + cube_face(z) as i32,
            false => (z.round_ties_even() as i32).clamp(0, size[2] as i32 - 1),
        };
        let (mut corner, mut fractions) = ([0, 0, layer], [0.0; 3]);
        for axis in 0..image.dimensions() {
            let coordinate = f64::from(lookup.position[axis]) - f64::from(u8::from(is_cube));
            let texels = if self.descriptor.unnormalized { coordinate } else { coordinate * f64::from(size[axis]) };
            let rounded = (texels * f64::from(FRACTIONS)).round() / f64::from(FRACTIONS);
            let texels = match is_linear[axis] {
                true => rounded - 0.5,
                false if self.descriptor.trunc_coord => texels.floor(),
                false => rounded.floor(),
            };
            // The limit leaves room for offsets. A point sample of a cube never leaves its face.
            let (min, max) = if is_cube && !is_linear[axis] { (0, size[axis] as i32 - 1) } else { (-1 << 30, 1 << 30) };
            corner[axis] = (texels.floor() as i32).clamp(min, max) + lookup.offset[axis];
            fractions[axis] = if texels.is_finite() { (texels - texels.floor()) as f32 } else { 0.0 };
        }
        (corner, fractions)
    }

    /// One texel after addressing and comparison, in memory order.
    fn texel(
        &self,
        port: &mut Port,
        image: &mut Image,
        lookup: &Lookup,
        level: u32,
        position: [i32; 3],
    ) -> Result<Texel> {
        let ([x, y, z], size) = (position, image.size(level));
        let position = if image.descriptor.kind == ImageKind::CUBE && !self.descriptor.disable_cube_wrap {
            let Some((face, [x, y])) = cube::wrap(z as u32 % 6, [x, y], size[0]) else {
                return self.cube_corner(port, image, lookup, level, position);
            };
            [x, y, z as u32 / 6 * 6 + face]
        } else {
            let modes = self.descriptor.address_modes;
            [0, 1, 2].map(|axis| if axis < image.dimensions() { address(modes[axis], position[axis], size[axis] as i32) } else { position[axis] } as u32)
        };
        let texel =
            image.fetch(port, Coordinates { position, level, sample: 0 })?.unwrap_or_else(|| self.border(image));
        let Some(reference) = lookup.reference else { return Ok(texel) };
        let is_clamped = image.format.number != NumberType::FLOAT || image.descriptor.format == Format::R32_FLOAT_CLAMP;
        let reference = if is_clamped { reference.clamp(0.0, 1.0) } else { reference };
        Ok([f32::from(self.descriptor.compare.passes(reference, f32::from_bits(texel[0]))).to_bits(); 4])
    }

    /// The mean of the three texels that meet at a corner.
    fn cube_corner(
        &self,
        port: &mut Port,
        image: &mut Image,
        lookup: &Lookup,
        level: u32,
        [x, y, z]: [i32; 3],
    ) -> Result<Texel> {
        let [inner_x, inner_y] = [x, y].map(|coordinate| coordinate.clamp(0, image.size(level)[0] as i32 - 1));
        if texel::is_integer(image.format.number) || (inner_x == x || inner_y == y) {
            return self.texel(port, image, lookup, level, [inner_x, inner_y, z]);
        }
        let mut mix = Mix { reduction: Reduction::BLEND, number: image.format.number, result: None };
        for position in [[inner_x, inner_y, z], [x, inner_y, z], [inner_x, y, z]] {
            mix.add(self.texel(port, image, lookup, level, position)?, 1.0 / 3.0);
        }
        Ok(mix.result.unwrap_or_default())
    }

    fn border(&self, image: &Image) -> Texel {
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

/// The result is out of range where the border colour applies.
fn address(mode: AddressMode, coordinate: i32, size: i32) -> i32 {
    let mirrored = |coordinate: i32| if coordinate < 0 { !coordinate } else { coordinate };
    match mode {
        AddressMode::WRAP => coordinate.rem_euclid(size),
        AddressMode::MIRROR => size - 1 - mirrored(coordinate.rem_euclid(2 * size) - size),
        AddressMode::CLAMP_LAST_TEXEL => coordinate.clamp(0, size - 1),
        AddressMode::MIRROR_ONCE_LAST_TEXEL => mirrored(coordinate).min(size - 1),
        AddressMode::MIRROR_ONCE_BORDER => mirrored(coordinate),
        _ => coordinate,
    }
}

#[cfg(test)]
mod tests {
    use ochre_hw::Chip;

    use super::*;
    use crate::memory::View;

    /// Samples a 2 by 2 image of 0, 1, 2 and 3, whose second level is 8.
    fn sample(sampler: SamplerDescriptor, x: f32, y: f32, detail: Detail) -> f32 {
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
        for (index, value) in (0..).zip([0f32, 1.0, 2.0, 3.0, 8.0]) {
            let at = Coordinates { position: [index % 2, index / 2 % 2, 0], level: index / 4, sample: 0 };
            image.store(port, at, [value.to_bits(); 4]).unwrap();
        }
        let sampler = Sampler::new(port, &SamplerDescriptor { max_lod: 0xf00, ..sampler }.pack(), None).unwrap();
        let lookup = Lookup { position: [x, y, 0.0], detail, min_level: 0.0, offset: [0; 3], reference: None };
        f32::from_bits(sampler.sample(port, &mut image, &lookup).unwrap()[0])
    }

    #[test]
    fn filters_mix_texels_and_levels() {
        let (filter, mip_filter) = (Filter::BILINEAR, LevelFilter::LINEAR);
        let linear = SamplerDescriptor { mag_filter: filter, min_filter: filter, mip_filter, ..Default::default() };
        let base = Detail::Level(0.0);
        assert_eq!(sample(SamplerDescriptor::default(), 1.75, 0.25, base), 1.0);
        assert_eq!(sample(linear, 0.5, 0.5, base), 1.5);
        assert_eq!(sample(linear, 0.25, 0.75, Detail::Level(0.5)), 5.0);
        assert_eq!(sample(linear, 0.25, 0.25, Detail::Gradients([[1.0, 0.0, 0.0], [0.0; 3]], 0.0)), 8.0);
        assert_eq!(sample(SamplerDescriptor { reduction: Reduction::MAX, ..linear }, 0.5, 0.25, base), 1.0);
        let (address_modes, border_color) = ([AddressMode::CLAMP_BORDER; 3], BorderColor::OPAQUE_WHITE);
        assert_eq!(sample(SamplerDescriptor { address_modes, border_color, ..linear }, 0.0, 0.25, base), 0.5);
    }

    #[test]
    fn mirroring_repeats_the_edge_texel() {
        assert_eq!([-2, -1, 0, 2, 3, 5, 6].map(|x| address(AddressMode::MIRROR, x, 3)), [1, 0, 0, 2, 2, 0, 0]);
    }
}
