//! The elements that 32 lanes point at, once they are known to lie in one piece of host memory.
//!
//! Lanes nearly always point into one buffer. One check then covers them all, and what is left is a bare copy.

use std::marker::PhantomData;

use crate::fault::Result;
use crate::memory::{Access, Port};
use crate::shader::alu::simd::{store_lanes, transposed};
use crate::shader::wave::{ROW_LANES, Row, lanes_of};

/// Finding them points the offsets of inactive lanes at the element of an active one, unless all are one run of dwords.
pub struct Elements<'m> {
    /// What the offsets count from. It need not itself be in the memory.
    origin: *mut u8,
    offsets: &'m Row,
    lanes: u32,
    memory: PhantomData<&'m mut [u8]>,
}

impl<'m> Elements<'m> {
    /// `None` if any of `lanes`, of which there must be one, reaches outside `memory`.
    #[inline(always)]
    pub fn in_slice(memory: &'m mut [u8], offsets: &'m mut Row, lanes: u32, bytes: u32) -> Option<Self> {
        let last = (memory.len() as u32).checked_sub(bytes)?;
        Self::within(memory.as_mut_ptr(), [0, last], offsets, lanes)
    }

    /// `None` if `lanes`, of which there must be one, do not all point into one mapping. Offsets count from `base`.
    #[inline(always)]
    pub fn in_gpu_memory<'v: 'm>(
        port: &mut Port<'v>,
        (base, access): (u64, Access),
        offsets: &'m mut Row,
        lanes: u32,
        bytes: u32,
    ) -> Result<Option<Self>> {
        let first = u64::from(offsets.first_of(lanes));
        let address = base.wrapping_add(first);
        let window = port.window(address, access)?;
        let Some(host) = window.host(address, bytes.into()) else { return Ok(None) };
        let least = first.saturating_sub(window.bytes_before(address));
        let greatest = (first + window.bytes_from(address) - u64::from(bytes)).min(u32::MAX.into());
        let found = Self::within(host.wrapping_sub(first as usize), [least as u32, greatest as u32], offsets, lanes);
        if let Some(elements) = found.as_ref().filter(|_| port.is_watched()) {
            port.note_each(base, elements.origin, elements.offsets, lanes, bytes as usize, access.into())?;
        }
        Ok(found)
    }

    #[inline(always)]
    fn within(origin: *mut u8, [least, greatest]: [u32; 2], offsets: &'m mut Row, lanes: u32) -> Option<Self> {
        if !(lanes == u32::MAX || has_stride(offsets, 4) && are_within(offsets, [least, greatest])) {
            offsets.blend(Row([offsets.first_of(lanes); _]).opaque(), !lanes);
        }
        are_within(offsets, [least, greatest]).then_some(Self { origin, offsets, lanes, memory: PhantomData })
    }

    /// The address of each lane's element.
    #[inline(always)]
    fn pointers<T>(&self) -> impl Fn(usize) -> *mut T {
        let (origin, offsets) = (self.origin, self.offsets.opaque());
        move |lane| origin.wrapping_add(offsets.0[lane] as usize).cast()
    }

    /// Reads integers that are narrower than a dword.
    ///
    /// # Safety
    /// `T` must be no larger than the elements.
    #[inline(always)]
    pub unsafe fn read_narrow<T: bytemuck::Pod + Into<u32>>(&self) -> Row {
        let pointer = self.pointers::<T>();
        // SAFETY: every lane points at a checked element.
        Row::from_fn(|lane| unsafe { pointer(lane).read_unaligned() }.into())
    }

    /// Fills every `step`th of `rows` with a dword of the elements.
    ///
    /// # Safety
    /// The elements must have that many dwords.
    #[inline(always)]
    pub unsafe fn read<const DWORDS: usize>(&self, rows: &mut [Row], step: usize) {
        let pointer = self.pointers::<[u32; DWORDS]>();
        let mut rows = rows.iter_mut().step_by(step);
        let mut rows: [&mut Row; DWORDS] = std::array::from_fn(|_| rows.next().expect("there is a row for each dword"));
        let element = |lane| {
            let mut padded = [0; 4];
            // SAFETY: every lane points at a checked element.
            padded[..DWORDS].copy_from_slice(&unsafe { pointer(lane).read_unaligned() });
            padded
        };
        if has_stride(self.offsets, 0) {
            rows.iter_mut().zip(element(0)).for_each(|(row, dword)| **row = Row([dword; _]));
        } else if DWORDS == 1 && has_stride(self.offsets, 4) {
            // SAFETY: the lanes' elements are exactly these bytes.
            *rows[0] = unsafe { pointer(0).cast::<Row>().read_unaligned() };
        } else {
            for quad in 0..ROW_LANES / 4 {
                let lane = 4 * quad;
                let dwords = transposed([element(lane), element(lane + 1), element(lane + 2), element(lane + 3)]);
                rows.iter_mut().zip(dwords).for_each(|(row, four)| row.0.as_chunks_mut().0[quad] = four);
            }
        }
    }

    /// Writes the element of each active lane, in ascending order.
    ///
    /// # Safety
    /// The elements must have been found for writing, and `T` must be no larger than they are.
    #[inline(always)]
    pub unsafe fn write_each<T>(&self, element: impl Fn(usize) -> T) {
        // Lanes that all set one flag make one write. With more, a late one could undo another thread's answer.
        let lanes = if has_stride(self.offsets, 0) { 1 << self.lanes.ilog2() } else { self.lanes };
        let pointer = self.pointers::<T>();
        // SAFETY: every lane points at a checked element.
        let write = |lane| unsafe { pointer(lane).write_unaligned(element(lane)) };
        if lanes == u32::MAX { (0..ROW_LANES).for_each(write) } else { lanes_of(lanes).for_each(write) }
    }

    /// Writes elements from the first `DWORDS` of `rows`.
    ///
    /// # Safety
    /// The elements must have been found for writing, and have that many dwords.
    #[inline(always)]
    pub unsafe fn write<const DWORDS: usize>(&self, rows: [&Row; 4]) {
        if DWORDS == 1 && has_stride(self.offsets, 4) {
            // SAFETY: the lanes' elements are exactly these bytes.
            return unsafe { store_lanes(self.pointers()(0), rows[0], self.lanes) };
        } else if DWORDS == 1 {
            // SAFETY: as the caller promises.
            return unsafe { self.write_each(|lane| rows[0].0[lane]) };
        }
        let mut quads = [[[0; 4]; 4]; ROW_LANES / 4];
        for (quad, elements) in quads.iter_mut().enumerate() {
            let four = |dword: usize| rows[dword].0.as_chunks().0[quad];
            *elements = transposed([four(0), four(1), four(2), four(3)]);
        }
        let elements = quads.as_flattened();
        // SAFETY: as the caller promises.
        unsafe { self.write_each(|lane| std::array::from_fn::<u32, DWORDS, _>(|dword| elements[lane][dword])) }
    }
}

#[inline(always)]
fn are_within(offsets: &Row, [least, greatest]: [u32; 2]) -> bool {
    offsets.lanes_where(|offset| offset.wrapping_sub(least) > greatest - least) == 0
}

/// Whether each lane's element is `stride` bytes after that of the lane before.
#[inline(always)]
fn has_stride(offsets: &Row, stride: u32) -> bool {
    let offsets = offsets.opaque();
    let (first, last) = (offsets.0[0], offsets.0[ROW_LANES - 1]);
    if u64::from(last) != u64::from(first) + u64::from(stride) * (ROW_LANES as u64 - 1) {
        return false;
    }
    let offsets = offsets.opaque();
    Row::from_fn(|lane| offsets.0[lane].wrapping_sub(lane as u32 * stride)).lanes_where(|start| start != first) == 0
}
