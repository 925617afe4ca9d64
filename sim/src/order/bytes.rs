//! A set of the bytes of one page.

use std::ops::Range;

pub const PAGE_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Bytes {
    words: [u64; PAGE_BYTES / 64],
    /// Which words are not zero, so that small sets are cheap to combine.
    used: u64,
}

fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize % 64);
        bits &= bits.wrapping_sub(1);
        index
    })
}

impl Bytes {
    pub const NONE: Self = Self { words: [0; _], used: 0 };
    pub const ALL: Self = Self { words: [u64::MAX; _], used: u64::MAX };

    pub fn is_empty(&self) -> bool {
        self.used == 0
    }

    pub fn contains(&self, byte: usize) -> bool {
        self.words[byte / 64] >> (byte % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn insert(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let (word, count) = (start / 64 % 64, (end - start).min(64 - start % 64));
            self.words[word] |= u64::MAX >> (64 - count) << (start % 64);
            self.used |= 1 << word;
            start += count;
        }
    }

    pub fn add(&mut self, other: &Self) {
        ones(other.used).for_each(|word| self.words[word] |= other.words[word]);
        self.used |= other.used;
    }

    pub fn remove(&mut self, other: &Self) {
        for word in ones(self.used & other.used) {
            self.words[word] &= !other.words[word];
            self.used &= !(u64::from(self.words[word] == 0) << word);
        }
    }

    /// Adds each cache line, of 128 bytes, of which `other` has any part.
    pub fn add_lines(&mut self, other: &Self) {
        ones(other.used).for_each(|word| self.insert(word / 2 * 128..word / 2 * 128 + 128));
    }

    pub fn within(&self, other: &Self) -> Self {
        let (mut inside, mut outside) = (self.clone(), self.clone());
        outside.remove(other);
        inside.remove(&outside);
        inside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_agree_with_their_ranges() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let [(a, first), (b, second)] = [(); 2].map(|()| {
                let (start, mut set) = (random.usize(..PAGE_BYTES), Bytes::NONE);
                let range = start..random.usize(start..=PAGE_BYTES);
                set.insert(range.clone());
                (range, set)
            });
            let (both, mut either) = (first.within(&second), first.clone());
            either.add(&second);
            for byte in 0..PAGE_BYTES {
                assert_eq!(both.contains(byte), a.contains(&byte) && b.contains(&byte));
                assert_eq!(either.contains(byte), a.contains(&byte) || b.contains(&byte));
            }
            assert_eq!(both.is_empty(), a.start.max(b.start) >= a.end.min(b.end));
        }
    }
}
