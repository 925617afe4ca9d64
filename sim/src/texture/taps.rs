//! The texels of one level that a filter reads: their coordinates, addressing modes, borders and comparison.
//!
//! A tap takes one step along each axis. What depends on a single axis is worked out once for each step.

use ochre_hw::descriptor::AddressMode;
use ochre_hw::format::Format;
use ochre_hw::regs::NumberType;

use super::{Coordinates, FRACTIONS, Floats, Image, Lookup, Sampler, cube};
use crate::fault::Result;
use crate::memory::Port;
use crate::shader::{ROW_LANES, Row, each, lanes_of, mask_where, vectorised};
use crate::surface::{Level, Terms};
use crate::texel::access::Near;
use crate::texel::rows::{self, Texels};
use crate::texel::{self, round_to_integer};

/// Leaves room for offsets.
const FARTHEST_TEXEL: f64 = (1 << 30) as f64;

pub struct Taps<'a, 'v> {
    sampler: &'a Sampler,
    image: &'a mut Image,
    port: &'a mut Port<'v>,
    lookup: &'a Lookup<'a>,
    number: u32,
    level: Level,
    size: [u32; 3],
}

/// A column, row or slice in each lane.
pub struct Step {
    coordinates: Row,
    /// The lanes in which it lies within the level.
    inside: u32,
    terms: Terms,
}

impl<'a, 'v> Taps<'a, 'v> {
    #[inline(always)]
    pub fn new(
        sampler: &'a Sampler,
        image: &'a mut Image,
        port: &'a mut Port<'v>,
        lookup: &'a Lookup<'a>,
        number: u32,
    ) -> Result<Self> {
        Ok(Self { level: image.level(number)?, size: image.size(number), sampler, image, port, lookup, number })
    }

    #[inline]
    fn is_seamless(&self) -> bool {
        self.image.is_cube() && !self.sampler.descriptor.disable_cube_wrap
    }

    /// Along an axis, the first texel that is read and the weight of the next. Only the lanes of `linear` have a next.
    pub fn locate(&self, axis: usize, position: &Floats, linear: u32, fractions: &mut Floats) -> Row {
        vectorised(
            position,
            fractions,
            #[inline(always)]
            |position, fractions| {
                if axis < self.image.dimensions() {
                    return self.locate_filtered(axis, position, linear, fractions);
                }
                *fractions = [0.0; ROW_LANES];
                if axis == 2 { self.layers(position) } else { Row::ZERO }
            },
        )
    }

    /// The four texels of a bilinear filter as they are stored, row by row, and the weights of the second column and
    /// row. Texels must be dwords, in a 2D image. False if a lane reaches a border or another face.
    #[inline(always)]
    pub fn read_square(
        &mut self,
        position: &[Floats; 3],
        (linear, lanes): (u32, u32),
        square: &mut [Row; 4],
        [across, down]: &mut [Floats; 2],
    ) -> Result<bool> {
        let (x, y) = (
            self.locate_filtered(0, &position[0], linear, across),
            self.locate_filtered(1, &position[1], linear, down),
        );
        let [right, lower] = [mask_where(|lane| across[lane] > 0.0), mask_where(|lane| down[lane] > 0.0)];
        let (left, next_column) = (self.wrapped(0, &x), self.wrapped(0, &x.plus(1)));
        let (top, next_row) = (self.wrapped(1, &y), self.wrapped(1, &y.plus(1)));
        let layers = if self.size[2] > 1 { &self.locate(2, &position[2], 0, &mut [0.0; _]) } else { &Row::ZERO };
        let outside = self.outside(0, &left) | self.outside(1, &top) | self.outside(2, layers);
        if lanes & (outside | self.outside(0, &next_column) & right | self.outside(1, &next_row) & lower) != 0 {
            return Ok(false);
        }
        let level = &self.level;
        let columns = [level.near_terms(0, &left), level.near_terms(0, &next_column)];
        let rows = [level.near_terms(1, &top), level.near_terms(1, &next_row)];
        let mut pending = lanes;
        while pending != 0 {
            let layer = layers.first_of(pending);
            let own = pending & layers.lanes_where(|other| other == layer);
            // The largest slice of dwords has 1 GiB.
            let slice = level.slice_around([0, 0, self.image.first_slice() + layer], 0);
            for (tap, texels) in square.iter_mut().enumerate() {
                let places = Near { base: slice.base, offsets: slice.join(&columns[tap % 2], &rows[tap / 2]) };
                let lanes_read = own & [u32::MAX, right, lower, right & lower][tap];
                let earlier = (pending != lanes).then_some(*texels);
                places.read(self.port, lanes_read, 4, std::slice::from_mut(texels))?;
                earlier.inspect(|earlier| texels.blend(earlier, !own));
            }
            pending &= !own;
        }
        Ok(true)
    }

    /// Applies the sampler's addressing mode, if the axis has one.
    #[inline(always)]
    fn wrapped(&self, axis: usize, coordinates: &Row) -> Row {
        match axis < self.image.dimensions() && !self.is_seamless() {
            true => address(self.sampler.descriptor.address_modes[axis], coordinates.opaque(), self.size[axis] as i32),
            false => *coordinates,
        }
    }

    #[inline(always)]
    fn outside(&self, axis: usize, coordinates: &Row) -> u32 {
        coordinates.lanes_where(|coordinate| coordinate >= self.size[axis])
    }

    #[inline(always)]
    fn locate_filtered(&self, axis: usize, position: &Floats, linear: u32, fractions: &mut Floats) -> Row {
        let (sampler, size, is_cube) = (&self.sampler.descriptor, f64::from(self.size[axis]), self.image.is_cube());
        let (start, scale) = (f64::from(u8::from(is_cube)), if sampler.unnormalized { 1.0 } else { size });
        let (mut exact, mut texels) = ([0.0; ROW_LANES], [0.0; ROW_LANES]);
        for lane in 0..ROW_LANES {
            let scaled = (f64::from(position[lane]) - start) * scale;
            exact[lane] = if scaled.is_nan() { 0.0 } else { scaled.clamp(-FARTHEST_TEXEL, FARTHEST_TEXEL) };
            texels[lane] = (exact[lane] * f64::from(FRACTIONS)).round() / f64::from(FRACTIONS) - 0.5;
        }
        if linear != u32::MAX {
            let (is_linear, truncates) = (Row::of_mask(linear), sampler.trunc_coord);
            for lane in 0..ROW_LANES {
                let point = (if truncates { exact[lane] } else { texels[lane] + 0.5 }).floor();
                // A point sample of a cube never leaves its face.
                let point = if is_cube { point.min(size - 1.0).max(0.0) } else { point };
                texels[lane] = if is_linear.0[lane] != 0 { texels[lane] } else { point };
            }
        }
        *fractions = each(|lane| (texels[lane] - texels[lane].floor()) as f32);
        Row::from_fn(|lane| {
            let offset = (self.lookup.offsets.0[lane] << (26 - 8 * axis)) as i32 >> 26;
            round_to_integer(texels[lane].floor()).wrapping_add_signed(offset)
        })
    }

    #[inline(always)]
    fn layers(&self, z: &Floats) -> Row {
        let count = self.size[2];
        if self.image.is_cube() {
            let last = (count / 6).saturating_sub(1);
            return Row::from_fn(|lane| 6 * (z[lane] as u32 / 8).min(last) + cube::face(z[lane]));
        }
        Row::from_fn(|lane| round_to_integer(z[lane].max(0.0).min((count - 1) as f32).into()))
    }

    /// The texels that lie `distance` after `first`.
    pub fn step(&self, axis: usize, first: &Row, distance: u32) -> Step {
        vectorised(
            first,
            distance,
            #[inline(always)]
            |first, distance| {
                let coordinates = self.wrapped(axis, &first.plus(distance));
                let terms = self.level.terms(axis, &self.image.in_surface(axis, &coordinates));
                Step { inside: !self.outside(axis, &coordinates), coordinates, terms }
            },
        )
    }

    /// Texels after addressing and comparison, in memory order.
    pub fn read(&mut self, [x, y, z]: [&Step; 3], lanes: u32, texels: &mut Texels) -> Result<()> {
        let inside = lanes & x.inside & y.inside & z.inside;
        let addresses = vectorised(
            &self.level,
            [&x.terms, &y.terms, &z.terms],
            #[inline(always)]
            |level, terms| level.join(terms),
        );
        self.image.read(self.port, &addresses, [&x.coordinates, &y.coordinates], inside, texels)?;
        if inside != lanes {
            rows::blend(texels, &rows::splat(self.sampler.border(self.image)), !inside);
        }
        self.compare(texels);
        let past_edges = lanes & z.inside & !inside;
        if past_edges != 0 && self.is_seamless() {
            let others = self.past_edges([x, y, z].map(|step| step.coordinates), past_edges)?;
            rows::blend(texels, &others, past_edges);
        }
        Ok(())
    }

    fn compare(&self, texels: &mut Texels) {
        let Some(references) = self.lookup.reference else { return };
        let (image, function) = (&*self.image, self.sampler.descriptor.compare);
        let is_clamped = image.format.number != NumberType::FLOAT || image.descriptor.format == Format::R32_FLOAT_CLAMP;
        let references = if is_clamped { &each(|lane| references[lane].clamp(0.0, 1.0)) } else { references };
        let passed = Row::of_mask(rows::passing(function, references, bytemuck::cast_ref(&texels[0].0)));
        *texels = [Row::from_fn(|lane| passed.0[lane] & 1f32.to_bits()); 4];
    }

    /// Past an edge lies the next face. Past a corner lies the mean of the three texels that meet there.
    #[inline(never)]
    fn past_edges(&mut self, [x, y, z]: [Row; 3], lanes: u32) -> Result<Texels> {
        let [inner_x, inner_y] = [&x, &y].map(|row| address(AddressMode::CLAMP_LAST_TEXEL, row, self.size[0] as i32));
        let corners = lanes & mask_where(|lane| x.0[lane] != inner_x.0[lane] && y.0[lane] != inner_y.0[lane]);
        let mut texels = self.on_any_face([x, y, z], lanes)?;
        if corners != 0 && !texel::is_integer(self.image.format.number) {
            let sides = [self.on_any_face([x, inner_y, z], corners)?, self.on_any_face([inner_x, y, z], corners)?];
            for (channel, own) in texels.iter_mut().enumerate() {
                let three = [&*own, &sides[0][channel], &sides[1][channel]];
                let mean = |lane| three.iter().map(|row| f32::from_bits(row.0[lane]) * (1.0 / 3.0)).sum::<f32>();
                own.blend(&Row::from_fn(|lane| mean(lane).to_bits()), corners);
            }
        }
        Ok(texels)
    }

    /// Past a corner, this gives the texel in that corner.
    fn on_any_face(&mut self, position: [Row; 3], lanes: u32) -> Result<Texels> {
        let (mut at, size) = (Coordinates { position, level: Row([self.number; _]), sample: Row::ZERO }, self.size[0]);
        for lane in lanes_of(lanes) {
            let [x, y, z] = &mut at.position.each_mut().map(|row| &mut row.0[lane]);
            let (place, own) = ([**x as i32, **y as i32], **z % 6);
            let nearest = || (own, place.map(|coordinate| coordinate.clamp(0, size as i32 - 1) as u32));
            let (face, place) = cube::wrap(own, place, size).unwrap_or_else(nearest);
            [**x, **y, **z] = [place[0], place[1], **z - own + face];
        }
        let mut texels = self.image.fetch(self.port, &at, lanes)?;
        self.compare(&mut texels);
        Ok(texels)
    }
}

/// Coordinates are signed. The result is out of range where the border colour applies.
#[inline(always)]
fn address(mode: AddressMode, coordinates: &Row, size: i32) -> Row {
    #[inline(always)]
    fn map(row: &Row, change: impl Fn(i32) -> i32) -> Row {
        Row::from_fn(|lane| change(row.0[lane] as i32) as u32)
    }
    let mirrored = |coordinate: i32| coordinate ^ coordinate >> 31;
    match mode {
        AddressMode::WRAP if size.count_ones() == 1 => map(coordinates, |coordinate| coordinate & (size - 1)),
        AddressMode::WRAP => map(coordinates, |coordinate| remainder(coordinate, size)),
        AddressMode::MIRROR => {
            map(coordinates, |coordinate| size - 1 - mirrored(remainder(coordinate, 2 * size) - size))
        }
        AddressMode::CLAMP_LAST_TEXEL => map(coordinates, |coordinate| coordinate.min(size - 1).max(0)),
        AddressMode::MIRROR_ONCE_LAST_TEXEL => map(coordinates, |coordinate| mirrored(coordinate).min(size - 1)),
        AddressMode::MIRROR_ONCE_BORDER => map(coordinates, mirrored),
        _ => *coordinates,
    }
}

/// `rem_euclid`, in a form that vectorises. The half keeps the quotient clear of whole numbers.
#[inline(always)]
fn remainder(value: i32, divisor: i32) -> i32 {
    let quotient = ((f64::from(value) + 0.5) * f64::from(divisor).recip()).floor();
    value.wrapping_sub((round_to_integer(quotient) as i32).wrapping_mul(divisor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirroring_repeats_the_edge_texel() {
        let mirrored = address(AddressMode::MIRROR, &Row::from_fn(|lane| (lane as u32).wrapping_sub(2)), 3);
        assert_eq!(mirrored.0[..9], [1, 0, 0, 1, 2, 2, 1, 0, 0]);
    }

    #[test]
    fn remainders_are_exact() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..10_000 {
            let divisor = random.i32(1..=1 << 15);
            let value = random.i32(-1 << 30..1 << 30) / divisor * divisor + random.i32(-1..=1);
            assert_eq!(remainder(value, divisor), value.rem_euclid(divisor), "{value} by {divisor}");
        }
    }
}
