//! Converts between elements and texels in 32 lanes at once.

use ochre_hw::descriptor::Select;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::{CompareFunction, NumberType};

use super::{Block, decode_component, encode_component, mask, number_of, one};
use crate::fault::Result;
use crate::shader::{Lanes, ROW_LANES, Row, mask_where, vectorised};

/// A row for each component.
pub type Texels = [Row; 4];
/// Elements, with a row for each dword.
pub type Stored = [Row; 4];

pub const ZEROS: [Row; 4] = [Row::ZERO; 4];

#[inline(always)]
pub fn splat(texel: super::Texel) -> Texels {
    let [x, y, z, w] = texel;
    [Row([x; ROW_LANES]), Row([y; ROW_LANES]), Row([z; ROW_LANES]), Row([w; ROW_LANES])]
}

/// Takes the lanes of `mask` from `other`.
#[inline(always)]
pub fn blend(rows: &mut [Row; 4], other: &[Row; 4], mask: u32) {
    for (row, other) in rows.iter_mut().zip(other) {
        row.blend(other, mask);
    }
}

/// The lanes that pass a depth or stencil test.
#[inline(always)]
pub fn passing<T: PartialOrd + Copy>(function: CompareFunction, own: &Lanes<T>, stored: &Lanes<T>) -> u32 {
    let (less, equal) = (mask_where(|lane| own[lane] < stored[lane]), mask_where(|lane| own[lane] == stored[lane]));
    let greater = mask_where(|lane| own[lane] > stored[lane]);
    let outcomes = [(less, 0.0), (equal, 1.0), (greater, 2.0), (!(less | equal | greater), f32::NAN)];
    outcomes
        .into_iter()
        .fold(0, |passed, (lanes, like)| if function.passes(like, 1.0) { passed | lanes } else { passed })
}

/// Applies a descriptor's swizzle.
#[inline(always)]
pub fn select(selects: [Select; 4], number: NumberType, texels: &mut Texels) {
    if selects == Select::IDENTITY {
        return;
    }
    let stored = *texels;
    for (row, select) in texels.iter_mut().zip(selects) {
        *row = match select.0.checked_sub(Select::X.0) {
            Some(component) => stored[usize::from(component % 4)],
            None if select == Select::ONE => Row([one(number); ROW_LANES]),
            None => Row::ZERO,
        };
    }
}

/// The reverse of [`select`], for stores. The first channel to name a stored component supplies it.
#[inline(always)]
pub fn unselect(selects: [Select; 4], colors: &Texels) -> [&Row; 4] {
    Select::IDENTITY.map(|stored| {
        selects.iter().position(|&select| select == stored).map_or(&Row::ZERO, |channel| &colors[channel])
    })
}

pub(super) fn element_of(elements: &[Row], lane: usize) -> u128 {
    elements.iter().rev().fold(0, |high, row| high << 32 | u128::from(row.0[lane]))
}

pub(super) fn set_lane(rows: &mut [Row], lane: usize, values: [u32; 4]) {
    rows.iter_mut().zip(values).for_each(|(row, value)| row.0[lane] = value);
}

/// Makes a row, with `$number` as a constant. Each type then has a loop of its own, which vectorises.
macro_rules! converted {
    ($number:ident, |$lane:ident| $value:expr) => {
        converted!($number, $lane, $value, UNORM SNORM USCALED SSCALED UINT SINT SRGB FLOAT)
    };
    ($number:ident, $lane:ident, $value:expr, $($known:ident)*) => {{
        let mut row = Row::ZERO;
        match $number {
            $(NumberType::$known => {
                let $number = NumberType::$known;
                for $lane in 0..ROW_LANES {
                    row.0[$lane] = $value;
                }
            })*
            other => unreachable!("no format has the number type {other:?}"),
        }
        row
    }};
}

/// Each component that is present, with its width, its dword and its shift. None lies across two dwords.
#[inline(always)]
fn components(widths: [u8; 4]) -> impl Iterator<Item = (usize, u32, usize, u32)> {
    let mut end = 0;
    (0..4).map_while(move |index| {
        let (width, start) = (u32::from(widths[index]), end);
        end += width;
        (width > 0).then_some((index, width, start as usize / 32 % 4, start % 32))
    })
}

/// `pixels` are the columns and rows in the image, which matter if an element holds several.
pub fn decode(format: FormatInfo, elements: &Stored, pixels: [&Row; 2], texels: &mut Texels) {
    let Encoding::Plain(widths) = format.encoding else { return decode_each(format, elements, pixels, texels) };
    vectorised(
        elements,
        texels,
        #[inline(always)]
        // The commonest formats get code of their own, in which the widths and the type are constants.
        |elements, texels| match (widths, format.number) {
            ([8, 8, 8, 8], NumberType::UNORM) => decode_plain([8; 4], NumberType::UNORM, elements, texels),
            ([16, 16, 16, 16], NumberType::FLOAT) => decode_plain([16; 4], NumberType::FLOAT, elements, texels),
            (_, number) => decode_plain(widths, number, elements, texels),
        },
    )
}

#[inline(always)]
fn decode_plain(widths: [u8; 4], number: NumberType, elements: &Stored, texels: &mut Texels) {
    if widths[3] == 0 {
        *texels = splat([0, 0, 0, one(number)]);
    }
    for (index, width, dword, shift) in components(widths) {
        let bits = Row::from_fn(|lane| elements[dword].0[lane] >> shift & mask(width));
        let number = number_of(number, index);
        texels[index] = converted!(number, |lane| decode_component(bits.0[lane], width, number));
    }
}

fn decode_each(format: FormatInfo, elements: &Stored, [xs, ys]: [&Row; 2], texels: &mut Texels) {
    // Neighbouring lanes mostly share a compressed block.
    let mut last: Option<(u128, Block)> = None;
    for lane in 0..ROW_LANES {
        let (element, x, y) =
            (element_of(elements, lane) & u128::MAX >> (128 - 8 * format.bytes()), xs.0[lane], ys.0[lane]);
        let texel = match (format.encoding, &last) {
            (_, Some((known, block))) if *known == element => block.texel(x, y),
            (Encoding::Compressed(kind), _) => {
                last.insert((element, Block::new(kind, format.number, element))).1.texel(x, y)
            }
            _ => super::decode(format, element, x, y),
        };
        set_lane(texels, lane, texel);
    }
}

pub fn encode(format: FormatInfo, texels: [&Row; 4], elements: &mut Stored) -> Result<()> {
    let Encoding::Plain(widths) = format.encoding else {
        for lane in 0..ROW_LANES {
            set_lane(elements, lane, bytemuck::cast(super::encode(format, texels.map(|row| row.0[lane]))?));
        }
        return Ok(());
    };
    vectorised(
        &texels,
        elements,
        #[inline(always)]
        |texels, elements| match (widths, format.number) {
            ([8, 8, 8, 8], NumberType::UNORM) => encode_plain([8; 4], NumberType::UNORM, texels, elements),
            (_, number) => encode_plain(widths, number, texels, elements),
        },
    );
    Ok(())
}

#[inline(always)]
fn encode_plain(widths: [u8; 4], number: NumberType, texels: &[&Row; 4], elements: &mut Stored) {
    *elements = ZEROS;
    for (index, width, dword, shift) in components(widths) {
        let (number, values) = (number_of(number, index), texels[index]);
        let bits = converted!(number, |lane| encode_component(values.0[lane], width, number));
        elements[dword] = Row::from_fn(|lane| elements[dword].0[lane] | (bits.0[lane] & mask(width)) << shift);
    }
}

#[cfg(test)]
mod tests {
    use ochre_hw::format::Format;

    use super::*;
    use crate::memory::View;
    use crate::shader::{each, lanes_of};
    use crate::texel::access::{read, write};

    #[test]
    fn rows_are_stored_loaded_and_converted_as_single_texels_are() {
        let (view, mut random) = (View::of_zeros(0x1000, 4096).unwrap(), fastrand::Rng::with_seed(6));
        let port = &mut view.port();
        for format in (0..=u8::MAX).filter_map(|number| Format(number).info()) {
            let mut noise = || Row::from_fn(|_| random.u32(..));
            let (stored, [xs, ys]) = ([(); 4].map(|()| noise()), [(); 2].map(|()| noise()));
            let (lanes, bytes) = (random.u32(..), format.bytes());
            // An inactive lane's address need not be mapped.
            let addresses = each(|lane| if lanes >> lane & 1 != 0 { 0x1f00 - 17 * lane as u64 } else { 0 });
            let (mut elements, mut texels) = (ZEROS, ZEROS);
            write(port, &addresses, lanes, bytes, &stored).unwrap();
            read(port, &addresses, lanes, bytes, &mut elements).unwrap();
            decode(format, &elements, [&xs, &ys], &mut texels);
            for lane in lanes_of(lanes) {
                let texel = super::super::decode(format, element_of(&stored, lane), xs.0[lane], ys.0[lane]);
                assert_eq!(texels.map(|row| row.0[lane]), texel, "{format:?}");
                let encoded = encode(format, texels.each_ref(), &mut elements).map(|()| element_of(&elements, lane));
                assert_eq!(encoded, super::super::encode(format, texel), "{format:?}");
            }
        }
    }
}
