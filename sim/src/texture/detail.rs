//! The level of detail, and the probes of anisotropic filtering.

use ochre_hw::descriptor::{Filter, LevelFilter};

use super::{FRACTIONS, Floats, Image, Lookup, Sampler, cube};
use crate::shader::{ROW_LANES, each, lanes_of, log2, mask_where, vectorised, whole_quads};

/// How the coordinates change across and down the screen.
type Gradients = [[Floats; 3]; 2];

#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Level(&'a Floats),
    Gradients(&'a Gradients),
    /// Gradients come from the whole of each quad, active or not. This is the shader's bias.
    Quads(&'a Floats),
}

/// How much of the image a lookup takes in.
pub struct Footprint {
    /// Biased, but not clamped.
    pub level: Floats,
    pub spread: Option<Spread>,
}

/// Anisotropic filtering spreads a whole number of probes along an axis.
pub struct Spread {
    pub probes: Floats,
    axis: [Floats; 3],
}

impl Spread {
    #[inline(always)]
    pub fn place(&self, probe: f32, centre: &[Floats; 3]) -> [Floats; 3] {
        let (along, mut position) = (each(|lane| (probe + 0.5) / self.probes[lane] - 0.5), *centre);
        for (position, axis) in position.iter_mut().zip(&self.axis) {
            *position = each(|lane| position[lane] + if along[lane] == 0.0 { 0.0 } else { along[lane] * axis[lane] });
        }
        position
    }
}

#[inline(always)]
fn across_quads(image: &Image, position: &[Floats; 3]) -> Gradients {
    let mut gradients = [[[0.0; ROW_LANES]; 3]; 2];
    for (axis, values) in position.iter().enumerate().take(image.dimensions()) {
        gradients[0][axis] = each(|lane| values[lane & !3 | 1] - values[lane & !3]);
        gradients[1][axis] = each(|lane| values[lane & !3 | 2] - values[lane & !3]);
    }
    if image.is_cube() {
        across_faces(position, &mut gradients);
    }
    gradients
}

/// Where a quad lies on several faces of a cube, each lane measures it on its own face, as Vulkan's formulas do.
#[inline(never)]
fn across_faces([s, t, z]: &[Floats; 3], gradients: &mut Gradients) {
    let faces = each(|lane| cube::face(z[lane]));
    let split = mask_where(|lane| faces[lane] != faces[lane & !3]);
    for lane in lanes_of(whole_quads(split.into()) as u32) {
        let [first, right, below] = [0, 1, 2].map(|index| lane & !3 | index).map(|other| {
            cube::project(
                faces[lane],
                cube::direction(faces[other], [s[other], t[other]].map(|value| 2.0 * value - 3.0)),
            )
        });
        for (gradient, far) in gradients.iter_mut().zip([right, below]) {
            [gradient[0][lane], gradient[1][lane]] = [0, 1].map(|axis| (far[axis] - first[axis]) / 2.0);
        }
    }
}

/// In texels.
#[inline(always)]
fn length(gradient: &[Floats], scale: [u32; 3]) -> Floats {
    let mut sum = [0.0; ROW_LANES];
    for (values, scale) in gradient.iter().zip(scale) {
        sum = each(|lane| sum[lane] + (values[lane] * scale as f32).powi(2));
    }
    each(|lane| sum[lane].sqrt())
}

impl Sampler {
    fn most_probes(&self, image: &Image) -> u32 {
        let is_anisotropic = matches!(self.descriptor.min_filter, Filter::ANISO_POINT | Filter::ANISO_BILINEAR)
            && !(self.descriptor.aniso_override && image.levels() == 1);
        if is_anisotropic { 1 << self.descriptor.max_aniso_ratio } else { 1 }
    }

    /// Whether every footprint gives the same sample.
    pub(super) fn ignores_detail(&self, image: &Image) -> bool {
        image.levels() == 1 && self.descriptor.min_filter == self.descriptor.mag_filter && self.most_probes(image) == 1
    }

    pub(super) fn footprint(&self, image: &Image, lookup: &Lookup) -> Footprint {
        vectorised(
            image,
            lookup,
            #[inline(always)]
            |image, lookup| {
                let mut footprint = match lookup.detail {
                    Detail::Level(&level) => Footprint { level, spread: None },
                    Detail::Gradients(gradients) => self.measure(image, gradients, &[0.0; ROW_LANES]),
                    Detail::Quads(bias) => self.measure(image, &across_quads(image, lookup.position), bias),
                };
                let bias = self.descriptor.lod_bias as f32;
                footprint.level = each(|lane| ((footprint.level[lane] * FRACTIONS).round() + bias) / FRACTIONS);
                footprint
            },
        )
    }

    #[inline(always)]
    fn measure(&self, image: &Image, [to_right, to_bottom]: &Gradients, bias: &Floats) -> Footprint {
        let (scale, dimensions) =
            (if self.descriptor.unnormalized { [1; 3] } else { image.size(0) }, image.dimensions());
        let (across, down) = (length(&to_right[..dimensions], scale), length(&to_bottom[..dimensions], scale));
        let mut major = each(|lane| if across[lane] >= down[lane] { across[lane] } else { down[lane] });
        let (limit, mut spread) = (self.most_probes(image) as f32, None);
        if limit > 1.0 {
            let ratio = each(|lane| (major[lane] / across[lane].min(down[lane]).max(1.0)).min(limit).max(1.0));
            let mut axis = [[0.0; ROW_LANES]; 3];
            for (index, values) in axis.iter_mut().enumerate().take(dimensions) {
                let (right, bottom) = (&to_right[index], &to_bottom[index]);
                *values = each(|lane| if across[lane] >= down[lane] { right[lane] } else { bottom[lane] });
            }
            spread = Some(Spread { probes: each(|lane| ratio[lane].ceil()), axis });
            major = each(|lane| major[lane] / ratio[lane]);
        }
        Footprint { level: each(|lane| log2(major[lane]) + bias[lane]), spread }
    }

    /// Applies the shader's and the sampler's limits.
    #[inline(always)]
    pub(super) fn clamp_level(&self, lookup: &Lookup, level: &Floats) -> Floats {
        let [min, max] = [self.descriptor.min_lod, self.descriptor.max_lod].map(|limit| limit as f32 / FRACTIONS);
        each(|lane| level[lane].max(lookup.min_level[lane]).max(min).min(max))
    }

    /// A level of the view. Its fraction is the weight of the next.
    #[inline(always)]
    pub(super) fn choose_level(&self, image: &Image, clamped: &Floats) -> Floats {
        let lowest = image.descriptor.min_lod as f32 / FRACTIONS - image.descriptor.base_level as f32;
        let last = (image.levels() - 1) as f32;
        let level = each(|lane| clamped[lane].max(lowest).min(last));
        match self.descriptor.mip_filter {
            LevelFilter::NONE => [0.0; ROW_LANES],
            LevelFilter::POINT => each(|lane| (level[lane] + 0.5).floor()),
            _ => level,
        }
    }

    /// What `image_get_lod` returns: the level that would be read, and that before clamping.
    pub fn query_level(&self, image: &Image, lookup: &Lookup) -> [Floats; 2] {
        let level = self.footprint(image, lookup).level;
        [self.choose_level(image, &self.clamp_level(lookup, &level)), level]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quad_over_the_corner_of_a_cube_is_measured_on_each_lanes_face() {
        // Pixels a tenth apart on the plane of face 4. Only the last is on that face.
        let directions = [[-1.05, 1.04, 1.0], [-0.95, 1.04, 1.0], [-1.05, 0.94, 1.0], [-0.95, 0.94, 1.0]];
        let faces = [1, 2, 1, 4];
        let place = |axis: usize| each(|lane| (cube::project(faces[lane % 4], directions[lane % 4])[axis] + 3.0) / 2.0);
        let mut gradients = [[[0.0; ROW_LANES]; 3]; 2];
        across_faces(&[place(0), place(1), each(|lane| faces[lane % 4] as f32)], &mut gradients);
        let in_hundredths = gradients.map(|[s, t, _]| [s[3], t[3]].map(|change| (100.0 * change).round()));
        assert_eq!(in_hundredths, [[5.0, 0.0], [0.0, 5.0]]);
    }
}
