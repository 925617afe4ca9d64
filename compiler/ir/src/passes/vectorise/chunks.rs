//! Packs a group's atoms into the fewest accesses that the hardware has.

use std::cmp::Reverse;

use super::groups::Group;
use super::{Atom, Chunk, Plan};
use crate::memory::{Access, AccessFlags, Space};

const SCALAR_SIZES: &[u8] = &[64, 32, 16, 8, 4];
const VECTOR_SIZES: &[u8] = &[16, 12, 8, 4, 2, 1];
/// A pair's two offsets are a byte each, in elements or in 64 elements.
pub(super) const MAX_PAIR_OFFSET: u32 = 255;
/// How many chunks back to look for the other half of a pair.
const PARTNER_SEARCH: usize = 4;

impl Group {
    fn alignment_at(&self, offset: i64) -> u8 {
        (1 << (offset - self.anchor.0).trailing_zeros().min(6)).min(self.anchor.1) as u8
    }

    fn allows(&self, offset: i64, bytes: u8) -> bool {
        let needed = match (self.access.space, bytes) {
            (Space::Shared, 12) => 16,
            (Space::Shared, 8 | 16) => bytes / 2,
            (Space::Shared | Space::Scratch, _) => bytes.min(4),
            _ if self.access.flags.contains(AccessFlags::EXACT_BOUNDS) => bytes.min(4),
            _ => 1,
        };
        self.alignment_at(offset) >= needed
    }

    /// How many of the sorted atoms an access of `bytes` at the first one serves, if it is worth making.
    fn served(&self, atoms: &[Atom], sorted: &[u32], bytes: u8) -> Option<usize> {
        let start = atoms[sorted[0] as usize].offset;
        let (mut covered, mut count) = (0u64, 0);
        for atom in sorted.iter().map(|&atom| &atoms[atom as usize]) {
            let (position, size) = (atom.offset - start, i64::from(atom.bytes));
            // Assembling a word from bytes costs more than storing them.
            let stores_byte = self.is_store && size == 1 && count > 0;
            if position + size > bytes.into() || position % size != 0 || stores_byte {
                break;
            }
            covered |= ((1 << size) - 1) << position;
            count += 1;
        }
        let (needed, reach, bytes) = (covered.count_ones(), 64 - covered.leading_zeros(), u32::from(bytes));
        // Reading past the last byte that is needed could fault, unless a descriptor bounds it.
        let may_overshoot = self.is_scalar && self.access.space == Space::Buffer && reach > bytes / 2;
        let worthwhile =
            if self.is_store { needed == bytes } else { 2 * needed > bytes || self.is_scalar && 4 * needed > bytes };
        (worthwhile && (reach == bytes || may_overshoot)).then_some(count)
    }
}

pub(super) fn pack(plan: &mut Plan, mut group: Group) {
    let mut sorted = std::mem::take(&mut group.atoms);
    let Plan { atoms, chunks, .. } = plan;
    sorted.sort_unstable_by_key(|&atom| {
        (atoms[atom as usize].offset, Reverse(atoms[atom as usize].bytes), Reverse(atom))
    });
    if group.is_store {
        sorted.dedup_by_key(|atom| atoms[*atom as usize].offset);
    }
    let first_chunk = chunks.len();
    let mut rest = &sorted[..];
    while let Some(&first) = rest.first() {
        let Atom { offset, bytes: least, .. } = atoms[first as usize];
        let sizes = if group.is_scalar { SCALAR_SIZES } else { VECTOR_SIZES };
        let mut legal = sizes.iter().filter(|&&bytes| bytes == least || group.allows(offset, bytes));
        let (bytes, count) = legal
            .find_map(|&bytes| Some((bytes, group.served(atoms, rest, bytes)?)))
            .expect("an atom fits an access of its own size");
        let mut access = Access { bytes, align: group.alignment_at(offset), ..group.access };
        let mut distance = None;
        if access.space == Space::Shared && access.align < bytes && bytes != 12 && bytes > 4 {
            access.bytes /= 2;
            distance = Some(access.bytes.into());
        }

        let awaited = if group.is_store { count as u8 } else { 0 };
        let recent = first_chunk.max(chunks.len().saturating_sub(PARTNER_SEARCH));
        let partner = chunks[recent..].iter().rposition(|other| distance.is_none() && can_pair(other, offset, access));
        let (chunk, start) = if let Some(index) = partner {
            let other = &mut chunks[recent + index];
            other.distance = Some((offset - other.offset) as u32);
            other.awaited += awaited;
            (recent + index, bytes)
        } else {
            let (place, stored) = (group.place, smallvec::SmallVec::new());
            chunks.push(Chunk { place, offset, access, distance, loaded: None, stored, awaited });
            (chunks.len() - 1, 0)
        };
        for &atom in &rest[..count] {
            let atom = &mut atoms[atom as usize];
            atom.home = Some((chunk as u32, start + (atom.offset - offset) as u8));
        }
        rest = &rest[count..];
    }
}

fn can_pair(first: &Chunk, offset: i64, access: Access) -> bool {
    let (element, distance) = (i64::from(access.bytes), offset - first.offset);
    let fits = |unit: i64| distance > 0 && distance % unit == 0 && distance / unit <= MAX_PAIR_OFFSET.into();
    access.space == Space::Shared
        && matches!(access.bytes, 4 | 8)
        && !access.is_volatile()
        && (first.distance, first.access.bytes) == (None, access.bytes)
        && (fits(element) || fits(64 * element))
}
