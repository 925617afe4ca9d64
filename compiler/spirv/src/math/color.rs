//! Range expansion and model conversion of Y'CbCr samples, by the Vulkan specification's chapter on textures.

use ochre_ir::ycbcr::{Component, Conversion, Model};

use super::Real;

const LUMA: usize = 1;
const ALPHA: usize = 3;

/// Takes the components as they were sampled.
pub fn convert<'e>(conversion: &Conversion, sampled: [Real<'e>; 4]) -> [Real<'e>; 4] {
    let [cr, y, cb, alpha] = std::array::from_fn(|index| match expansion(conversion, index) {
        (1.0, 0.0) => sampled[index],
        (scale, offset) => sampled[index].fma(scale, offset),
    });
    // The shares of red and blue in luma.
    let (red, blue) = match conversion.model {
        Model::Rgb | Model::Ycbcr => return [cr, y, cb, alpha],
        Model::Bt601 => (0.299, 0.114),
        Model::Bt709 => (0.2126, 0.0722),
        Model::Bt2020 => (0.2627, 0.0593),
    };
    let (from_cr, from_cb, green) = (2.0 - 2.0 * red, 2.0 - 2.0 * blue, 1.0 - red - blue);
    let less_blue = cb.fma(-from_cb * blue / green, y);
    [cr.fma(from_cr, y), cr.fma(-from_cr * red / green, less_blue), cb.fma(from_cb, y), alpha]
}

/// The scale and offset that take luma to 0..1, and chroma to -0.5..0.5.
fn expansion(conversion: &Conversion, index: usize) -> (f64, f64) {
    let [steps, padding] = [conversion.bits, conversion.padding].map(|bits| f64::from(bits).exp2());
    let largest = steps - 1.0;
    // The hardware normalises a component as if its padding were significant.
    let to_code = match conversion.components[index] {
        Component::Stored { .. } => (steps * padding - 1.0) / padding,
        Component::Zero | Component::One => largest,
    };
    let (zero, span) = match (index, conversion.is_narrow) {
        _ if index == ALPHA || conversion.model == Model::Rgb => (0.0, largest),
        (LUMA, false) => (0.0, largest),
        (_, false) => (steps / 2.0, largest),
        (LUMA, true) => (steps * 16.0 / 256.0, steps * 219.0 / 256.0),
        (_, true) => (steps / 2.0, steps * 224.0 / 256.0),
    };
    (to_code / span, -zero / span)
}
