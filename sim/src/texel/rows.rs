//! Elements and texels in 32 lanes at once.

use ochre_hw::descriptor::Select;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::{CompareFunction, NumberType};

use super::{Block, decode_component, encode_component, mask, number_of, one, read_element, write_element};
use crate::fault::Result;
use crate::memory::{Access, Port};
use crate::shader::{Elements, Lanes, ROW_LANES, Row, each, lanes_of, mask_where, vectorised};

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
pub fn unselect(selects: [Select; 4], colors: &Texels) -> Texels {
    Select::IDENTITY
        .map(|stored| selects.iter().position(|&select| select == stored).map_or(Row::ZERO, |channel| colors[channel]))
}

/// The elements in host memory, if they all lie in one mapping. There must be an active lane.
#[inline(always)]
fn find<'m, 'v: 'm>(
    port: &mut Port<'v>,
    (addresses, access): (&Lanes<u64>, Access),
    offsets: &'m mut Row,
    lanes: u32,
    bytes: u32,
) -> Result<Option<Elements<'m>>> {
    let base = std::hint::black_box(addresses)[lanes.trailing_zeros() as usize % ROW_LANES].wrapping_sub(1 << 31);
    let distances = each(|lane| addresses[lane].wrapping_sub(base));
    if lanes & mask_where(|lane| distances[lane] > u32::MAX.into()) != 0 {
        return Ok(None);
    }
    *offsets = Row::from_fn(|lane| distances[lane] as u32);
    Elements::in_gpu_memory(port, (base, access), offsets, lanes, bytes)
}

fn element_of(elements: &Stored, lane: usize) -> u128 {
    elements.iter().rev().fold(0, |high, row| high << 32 | u128::from(row.0[lane]))
}

fn set_lane(rows: &mut [Row; 4], lane: usize, values: [u32; 4]) {
    rows.iter_mut().zip(values).for_each(|(row, value)| row.0[lane] = value);
}

/// What is left in the other lanes and dwords means nothing.
pub fn read(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut Stored) -> Result<()> {
    if lanes == 0 {
        return Ok(());
    }
    vectorised(
        port,
        elements,
        #[inline(always)]
        |port, elements| {
            let mut offsets = Row::ZERO;
            let Some(memory) = find(port, (addresses, Access::Read), &mut offsets, lanes, bytes)? else {
                return read_each(port, addresses, lanes, bytes, elements);
            };
            // SAFETY: the elements have `bytes` bytes.
            unsafe {
                match bytes {
                    1 => elements[0] = memory.read_narrow::<u8>(),
                    2 => elements[0] = memory.read_narrow::<u16>(),
                    4 => memory.read::<1>(elements, 1),
                    8 => memory.read::<2>(elements, 1),
                    12 => memory.read::<3>(elements, 1),
                    16 => memory.read::<4>(elements, 1),
                    _ => unreachable!("no format has {bytes} bytes"),
                }
            }
            Ok(())
        },
    )
}

#[cold]
fn read_each(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut Stored) -> Result<()> {
    for lane in lanes_of(lanes) {
        set_lane(elements, lane, bytemuck::cast(read_element(port, addresses[lane], bytes)?));
    }
    Ok(())
}

/// Where lanes have the same address, the last wins.
pub fn write(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &Stored) -> Result<()> {
    if lanes == 0 {
        return Ok(());
    }
    vectorised(
        port,
        elements,
        #[inline(always)]
        |port, elements| {
            let mut offsets = Row::ZERO;
            let Some(memory) = find(port, (addresses, Access::Write), &mut offsets, lanes, bytes)? else {
                return write_each(port, addresses, lanes, bytes, elements);
            };
            let rows @ [first, ..] = elements.each_ref();
            // SAFETY: the elements were found for writing, and have `bytes` bytes.
            unsafe {
                match bytes {
                    1 => memory.write_each(|lane| first.0[lane] as u8),
                    2 => memory.write_each(|lane| first.0[lane] as u16),
                    4 => memory.write::<1>(rows),
                    8 => memory.write::<2>(rows),
                    12 => memory.write::<3>(rows),
                    16 => memory.write::<4>(rows),
                    _ => unreachable!("no format has {bytes} bytes"),
                }
            }
            Ok(())
        },
    )
}

#[cold]
fn write_each(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &Stored) -> Result<()> {
    lanes_of(lanes).try_for_each(|lane| write_element(port, addresses[lane], bytes, element_of(elements, lane)))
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
        |elements, texels| {
            if widths[3] == 0 {
                *texels = splat([0, 0, 0, one(format.number)]);
            }
            for (index, width, dword, shift) in components(widths) {
                let bits = Row::from_fn(|lane| elements[dword].0[lane] >> shift & mask(width));
                let number = number_of(format.number, index);
                texels[index] = converted!(number, |lane| decode_component(bits.0[lane], width, number));
            }
        },
    )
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

pub fn encode(format: FormatInfo, texels: &Texels) -> Result<Stored> {
    let mut elements = ZEROS;
    let Encoding::Plain(widths) = format.encoding else {
        for lane in 0..ROW_LANES {
            set_lane(
                &mut elements,
                lane,
                bytemuck::cast(super::encode(format, texels.each_ref().map(|row| row.0[lane]))?),
            );
        }
        return Ok(elements);
    };
    vectorised(
        texels,
        &mut elements,
        #[inline(always)]
        |texels, elements| {
            for (index, width, dword, shift) in components(widths) {
                let (number, values) = (number_of(format.number, index), &texels[index]);
                let bits = converted!(number, |lane| encode_component(values.0[lane], width, number));
                elements[dword] = Row::from_fn(|lane| elements[dword].0[lane] | (bits.0[lane] & mask(width)) << shift);
            }
        },
    );
    Ok(elements)
}

#[cfg(test)]
mod tests {
    use ochre_hw::format::Format;

    use super::*;
    use crate::memory::View;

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
                let encoded = encode(format, &texels).map(|elements| element_of(&elements, lane));
                assert_eq!(encoded, super::super::encode(format, texel), "{format:?}");
            }
        }
    }
}
