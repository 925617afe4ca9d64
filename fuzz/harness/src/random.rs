//! The choices that all mutations share.

use fastrand::Rng;

/// Most often one, since each change is another chance to be refused early.
pub fn changes(rng: &mut Rng) -> u32 {
    1 + (rng.u32(..) | 1 << 5).trailing_zeros()
}

pub fn pick<'a, T>(items: &'a [T], rng: &mut Rng) -> Option<&'a T> {
    rng.choice(items)
}

pub fn pick_mut<'a, T>(items: &'a mut [T], rng: &mut Rng) -> Option<&'a mut T> {
    rng.choice(items)
}

/// A word of which between a half and a sixteenth of the bits are set.
pub fn sparse_word(rng: &mut Rng) -> u32 {
    (0..rng.u32(1..5)).fold(u32::MAX, |word, _| word & rng.u32(..))
}

/// A number near an edge, near `old`, or with one of its fields changed.
pub fn other_word(old: u32, rng: &mut Rng) -> u32 {
    const FLOATS: [f32; 8] = [1.0, -1.0, 0.5, -0.0, 1e30, 1e-40, f32::INFINITY, f32::NAN];
    match rng.u32(..8) {
        0 => rng.u32(..6),
        1 => (1u32 << rng.u32(..32)).wrapping_add_signed(rng.i32(-1..=1)),
        2 => rng.u32(1..6).wrapping_neg(),
        3 => old.wrapping_add_signed(rng.i32(-8..=8)),
        4 => FLOATS[rng.usize(..FLOATS.len())].to_bits(),
        5 => old ^ rng.u32(..) >> rng.u32(18..30) << rng.u32(..32),
        _ => old ^ 1 << rng.u32(..32),
    }
}

/// Removes, swaps, replaces or adds a few parts of a list, whatever they are.
pub fn rearrange<T: Clone>(parts: &mut Vec<T>, donor: &[T], rng: &mut Rng) {
    let (this, other) = (rng.usize(..=parts.len()), rng.usize(..=parts.len()));
    let from = rng.usize(..=donor.len());
    let given = donor[from..].iter().take(changes(rng) as usize).cloned();
    let end = parts.len().min(this + changes(rng) as usize);
    match rng.u32(..5) {
        0 => drop(parts.drain(this..end)),
        1 if this.max(other) < parts.len() => parts.swap(this, other),
        2 => drop(parts.splice(this..end, given)),
        _ => drop(parts.splice(this..this, given)),
    }
}

/// Drops any bytes after the last whole word.
pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&bytes[..bytes.len() / 4 * 4])
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    bytemuck::cast_slice(words).to_vec()
}
