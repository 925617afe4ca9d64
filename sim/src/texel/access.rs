//! Reads and writes the elements of 32 lanes at once. They have a row for each dword.
//!
//! After a read, what is in the other lanes and rows means nothing. Where lanes write to one address, the last wins.

use super::rows::{element_of, set_lane};
use super::{read_element, write_element};
use crate::fault::Result;
use crate::memory::{Access, Port};
use crate::shader::{Elements, Lanes, ROW_LANES, Row, each, lanes_of, mask_where, vectorised};

/// Elements that lie within 4 GiB, as they nearly always do.
#[derive(Clone, Copy)]
pub struct Near {
    pub base: u64,
    pub offsets: Row,
}

impl Near {
    #[inline(always)]
    fn of(addresses: &Lanes<u64>, lanes: u32) -> Option<Self> {
        let base = std::hint::black_box(addresses)[lanes.trailing_zeros() as usize % ROW_LANES].wrapping_sub(1 << 31);
        let distances = each(|lane| addresses[lane].wrapping_sub(base));
        let are_near = lanes & mask_where(|lane| distances[lane] > u32::MAX.into()) == 0;
        are_near.then_some(Self { base, offsets: Row::from_fn(|lane| distances[lane] as u32) })
    }

    #[cold]
    fn addresses(&self) -> Lanes<u64> {
        each(|lane| self.base.wrapping_add(self.offsets.0[lane].into()))
    }

    /// For a vectorised caller. Only the commonest size is read in place.
    #[inline(always)]
    pub fn read(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &mut [Row]) -> Result<()> {
        match bytes {
            _ if lanes == 0 => Ok(()),
            4 => self.read_inline(port, lanes, 4, elements),
            _ => self.read_any(port, lanes, bytes, elements),
        }
    }

    #[inline(never)]
    fn read_any(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &mut [Row]) -> Result<()> {
        vectorised(
            port,
            elements,
            #[inline(always)]
            |port, elements| self.read_inline(port, lanes, bytes, elements),
        )
    }

    #[inline(always)]
    fn read_inline(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &mut [Row]) -> Result<()> {
        let mut offsets = self.offsets;
        let Some(memory) = Elements::in_gpu_memory(port, (self.base, Access::Read), &mut offsets, lanes, bytes)? else {
            return read_each(port, &self.addresses(), lanes, bytes, elements);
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
    }

    /// As [`Self::read`].
    #[inline(always)]
    pub fn write(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &[Row]) -> Result<()> {
        match bytes {
            _ if lanes == 0 => Ok(()),
            4 => self.write_inline(port, lanes, 4, elements),
            _ => self.write_any(port, lanes, bytes, elements),
        }
    }

    #[inline(never)]
    fn write_any(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &[Row]) -> Result<()> {
        vectorised(
            port,
            elements,
            #[inline(always)]
            |port, elements| self.write_inline(port, lanes, bytes, elements),
        )
    }

    #[inline(always)]
    fn write_inline(&self, port: &mut Port, lanes: u32, bytes: u32, elements: &[Row]) -> Result<()> {
        let mut offsets = self.offsets;
        let Some(memory) = Elements::in_gpu_memory(port, (self.base, Access::Write), &mut offsets, lanes, bytes)?
        else {
            return write_each(port, &self.addresses(), lanes, bytes, elements);
        };
        let row = |dword: usize| elements.get(dword).unwrap_or(&Row::ZERO);
        let rows @ [first, ..] = [row(0), row(1), row(2), row(3)];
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
    }
}

pub fn read(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut [Row]) -> Result<()> {
    vectorised(
        port,
        elements,
        #[inline(always)]
        |port, elements| match &Near::of(addresses, lanes) {
            Some(near) => near.read(port, lanes, bytes, elements),
            None => read_each(port, addresses, lanes, bytes, elements),
        },
    )
}

#[cold]
fn read_each(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &mut [Row]) -> Result<()> {
    for lane in lanes_of(lanes) {
        set_lane(elements, lane, bytemuck::cast(read_element(port, addresses[lane], bytes)?));
    }
    Ok(())
}

pub fn write(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &[Row]) -> Result<()> {
    vectorised(
        port,
        elements,
        #[inline(always)]
        |port, elements| match &Near::of(addresses, lanes) {
            Some(near) => near.write(port, lanes, bytes, elements),
            None => write_each(port, addresses, lanes, bytes, elements),
        },
    )
}

#[cold]
fn write_each(port: &mut Port, addresses: &Lanes<u64>, lanes: u32, bytes: u32, elements: &[Row]) -> Result<()> {
    lanes_of(lanes).try_for_each(|lane| write_element(port, addresses[lane], bytes, element_of(elements, lane)))
}
