//! Elements and texels in 32 lanes at once.

use ochre_hw::descriptor::Select;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::NumberType;

use super::{Block, decode_component, encode_component, mask, number_of, one, read_element, write_element};
use crate::fault::Result;
use crate::memory::{Access, Port};
use crate::shader::{Lanes, ROW_LANES, Row, each, lanes_of, vectorised};

/// A row for each component.
pub type Texels = [Row; 4];
/// A row for each dword.
pub type Elements = [Row; 4];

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

/// Host memory that holds the element of every lane. Inactive lanes point at the lowest element.
struct Mapped {
    host: *mut u8,
    offsets: Lanes<u64>,
}

impl Mapped {
    /// `None` if the elements do not all lie in one mapping. There must be an active lane.
    #[inline(always)]
    fn new(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, access: Access) -> Result<Option<Self>> {
        let active = Row::of_mask(lanes);
        let active = each(|lane| active.0[lane] as i32 as u64);
        let (mut least, mut greatest) = (u64::MAX, 0);
        for (address, active) in addresses.iter().zip(&active) {
            (least, greatest) = (least.min(address | !active), greatest.max(address & active));
        }
        let host = port.window(least, access)?.host(least, (greatest - least).saturating_add(bytes.into()));
        let Some(host) = host else { return Ok(None) };
        Ok(Some(Self { host, offsets: each(|lane| addresses[lane].wrapping_sub(least) & active[lane]) }))
    }

    #[inline(always)]
    fn pointer<T>(&self, lane: usize, dword: usize) -> *mut T {
        self.host.wrapping_add(4 * dword).wrapping_add(self.offsets[lane] as usize).cast()
    }
}

fn element_of(elements: &Elements, lane: usize) -> u128 {
    elements.iter().rev().fold(0, |high, row| high << 32 | u128::from(row.0[lane]))
}

fn set_lane(rows: &mut [Row; 4], lane: usize, values: [u32; 4]) {
    rows.iter_mut().zip(values).for_each(|(row, value)| row.0[lane] = value);
}

/// What is left in the other lanes and dwords means nothing.
pub fn read(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut Elements) -> Result<()> {
    if lanes == 0 {
        return Ok(());
    }
    vectorised(
        port,
        elements,
        #[inline(always)]
        |port, elements| {
            let Some(memory) = Mapped::new(port, addresses, lanes, bytes, Access::Read)? else {
                return read_each(port, addresses, lanes, bytes, elements);
            };
            for (dword, row) in elements.iter_mut().enumerate().take(bytes.div_ceil(4) as usize) {
                // SAFETY: `bytes` bytes were checked for each lane, and these lie among them.
                *row = unsafe {
                    match bytes {
                        1 => Row::from_fn(|lane| memory.pointer::<u8>(lane, 0).read().into()),
                        2 => Row::from_fn(|lane| memory.pointer::<u16>(lane, 0).read_unaligned().into()),
                        _ => Row::from_fn(|lane| memory.pointer::<u32>(lane, dword).read_unaligned()),
                    }
                };
            }
            Ok(())
        },
    )
}

#[cold]
fn read_each(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut Elements) -> Result<()> {
    for lane in lanes_of(lanes) {
        set_lane(elements, lane, bytemuck::cast(read_element(port, addresses[lane], bytes)?));
    }
    Ok(())
}

/// Where lanes have the same address, the last wins.
pub fn write(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &Elements) -> Result<()> {
    if lanes == 0 {
        return Ok(());
    }
    let memory = vectorised(
        &mut *port,
        addresses,
        #[inline(always)]
        |port, addresses| Mapped::new(port, addresses, lanes, bytes, Access::Write),
    )?;
    let Some(memory) = &memory else {
        return lanes_of(lanes)
            .try_for_each(|lane| write_element(port, addresses[lane], bytes, element_of(elements, lane)));
    };
    for (dword, row) in elements.iter().enumerate().take(bytes.div_ceil(4) as usize) {
        // SAFETY: `bytes` bytes were checked for each lane, and these lie among them.
        lanes_of(lanes).for_each(|lane| unsafe {
            match bytes {
                1 => memory.pointer::<u8>(lane, 0).write(row.0[lane] as u8),
                2 => memory.pointer::<u16>(lane, 0).write_unaligned(row.0[lane] as u16),
                _ => memory.pointer::<u32>(lane, dword).write_unaligned(row.0[lane]),
            }
        });
    }
    Ok(())
}

/// Runs `$body` with `$number` as a constant, so that each type gets a loop of its own, which vectorises.
macro_rules! specialised {
    ($number:ident, $body:expr) => {
        specialised!($number, $body, UNORM SNORM USCALED SSCALED UINT SINT SRGB)
    };
    ($number:ident, $body:expr, $($known:ident)*) => {
        match $number {
            $(NumberType::$known => {
                let $number = NumberType::$known;
                $body
            })*
            _ => {
                let $number = NumberType::FLOAT;
                $body
            }
        }
    };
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
pub fn decode(format: FormatInfo, elements: &Elements, pixels: [&Row; 2], texels: &mut Texels) {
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
                texels[index] =
                    specialised!(number, Row::from_fn(|lane| decode_component(bits.0[lane], width, number)));
            }
        },
    )
}

fn decode_each(format: FormatInfo, elements: &Elements, [xs, ys]: [&Row; 2], texels: &mut Texels) {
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

pub fn encode(format: FormatInfo, texels: &Texels) -> Result<Elements> {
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
                let bits = specialised!(number, Row::from_fn(|lane| encode_component(values.0[lane], width, number)));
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
