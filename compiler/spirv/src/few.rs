//! One to four things, inline and `Copy`: a vector's components or a matrix's columns.

use std::ops::{Deref, DerefMut};

#[derive(Clone, Copy)]
pub struct Few<T> {
    len: u8,
    /// The unused ones repeat the first.
    items: [T; 4],
}

impl<T: Copy> Few<T> {
    #[inline]
    pub fn one(item: T) -> Self {
        Self { len: 1, items: [item; 4] }
    }

    #[inline]
    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        let mut few = Self::one(item(0));
        (1..len).for_each(|i| few.push(item(i)));
        few
    }

    #[inline]
    pub fn try_from_fn<E>(len: usize, mut item: impl FnMut(usize) -> Result<T, E>) -> Result<Self, E> {
        let mut few = Self::one(item(0)?);
        for i in 1..len {
            few.push(item(i)?);
        }
        Ok(few)
    }

    #[inline]
    pub fn of(items: &[T]) -> Self {
        Self::from_fn(items.len(), |i| items[i])
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.items[self.len as usize] = item;
        self.len += 1;
    }

    #[inline]
    pub fn map<U: Copy>(self, mut f: impl FnMut(T) -> U) -> Few<U> {
        Few::from_fn(self.len(), |i| f(self.items[i]))
    }

    /// A single item in `other` pairs with each of these.
    #[inline]
    pub fn zip<U: Copy, V: Copy>(self, other: Few<U>, mut f: impl FnMut(T, U) -> V) -> Few<V> {
        Few::from_fn(self.len(), |i| f(self.items[i], other.items[i]))
    }

    #[inline]
    pub fn reduce(self, f: impl FnMut(T, T) -> T) -> T {
        self[1..].iter().copied().fold(self.items[0], f)
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[..self.len as usize]
    }
}

impl<T> DerefMut for Few<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len as usize]
    }
}
