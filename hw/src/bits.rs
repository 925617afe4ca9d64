//! Structs that pack into hardware words: the one mechanism behind registers, packets and descriptors.
//!
//! A layout is a plain struct with public fields. Build one with `..Default::default()`, which is all zeros.
//! Packing inlines to shifts and masks.

use std::fmt;

/// A value that fits a bit range.
pub trait Field: Copy + Default + PartialEq {
    /// Whether bits beyond the range may be dropped: true of sign-extended numbers and addresses.
    const TRUNCATES: bool = false;

    fn to_bits(self, width: u32) -> u128;
    fn from_bits(bits: u128, width: u32) -> Self;
    fn describe(self, f: &mut fmt::Formatter) -> fmt::Result;
}

/// A struct with a fixed encoding in dwords.
pub trait Layout: Copy + Default + fmt::Display {
    type Words: AsRef<[u32]>;
    const DWORDS: usize;

    fn pack(self) -> Self::Words;

    /// Reads the first `DWORDS` of `words`. Bits that no field covers are ignored.
    fn unpack(words: &[u32]) -> Self;
}

macro_rules! fields {
    ($($type:ty, $truncates:literal, $format:literal, |$value:ident| $to:expr, |$bits:ident, $width:pat_param| $from:expr;)*) => {$(
        impl Field for $type {
            const TRUNCATES: bool = $truncates;

            #[inline]
            fn to_bits(self, _: u32) -> u128 {
                let $value = self;
                $to
            }

            #[inline]
            fn from_bits($bits: u128, $width: u32) -> Self {
                $from
            }

            fn describe(self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, $format, self)
            }
        }
    )*};
}

fields! {
    bool, false, "{}", |value| value.into(), |bits, _| bits != 0;
    u32, false, "{:#x}", |value| value.into(), |bits, _| bits as u32;
    u64, true, "{:#x}", |value| value.into(), |bits, _| bits as u64;
    i32, true, "{}", |value| value as u128, |bits, width| (bits as i32) << (32 - width) >> (32 - width);
    f32, false, "{:?}", |value| value.to_bits().into(), |bits, _| f32::from_bits(bits as u32);
}

/// An array divides its range evenly, first element lowest.
impl<T: Field, const N: usize> Field for [T; N]
where
    Self: Default,
{
    #[inline]
    fn to_bits(self, width: u32) -> u128 {
        let each = width / N as u32;
        self.iter().rev().fold(0, |high, element| high << each | fitted(*element, each))
    }

    #[inline]
    fn from_bits(bits: u128, width: u32) -> Self {
        let each = width / N as u32;
        std::array::from_fn(|i| T::from_bits((bits >> (each * i as u32)) & mask(each), each))
    }

    fn describe(self, f: &mut fmt::Formatter) -> fmt::Result {
        for (i, element) in self.iter().enumerate() {
            f.write_str(if i == 0 { "[" } else { ", " })?;
            element.describe(f)?;
        }
        f.write_str("]")
    }
}

#[inline(always)]
fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

#[inline(always)]
fn fitted<T: Field>(value: T, width: u32) -> u128 {
    let bits = value.to_bits(width);
    debug_assert!(T::TRUNCATES || bits & !mask(width) == 0, "{bits:#x} does not fit in {width} bits");
    bits & mask(width)
}

#[inline(always)]
pub(crate) fn insert<T: Field>(words: &mut [u32], first_bit: u32, width: u32, value: T) {
    let shifted = fitted(value, width) << (first_bit % 32);
    for (i, word) in words[spanned(first_bit, width)].iter_mut().enumerate() {
        *word |= (shifted >> (32 * i)) as u32;
    }
}

#[inline(always)]
pub(crate) fn extract<T: Field>(words: &[u32], first_bit: u32, width: u32) -> T {
    let joined = words[spanned(first_bit, width)].iter().rev().fold(0, |high, &word| high << 32 | u128::from(word));
    T::from_bits((joined >> (first_bit % 32)) & mask(width), width)
}

#[inline(always)]
fn spanned(first_bit: u32, width: u32) -> std::ops::Range<usize> {
    (first_bit / 32) as usize..(first_bit + width).div_ceil(32) as usize
}

/// Defines a [`Layout`]. A field is `name: Type = dword[low..=high]`; `dword` defaults to 0, and `high` may run on
/// into later dwords. It prints as its non-zero fields.
macro_rules! layout {
    ($(#[$doc:meta])* $name:ident, $dwords:literal {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $($dword:literal)? [$low:literal $(..=$high:literal)?]),* $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        /// Each field's first bit and width, for code that reads the layout on the GPU.
        impl $name {
            $(pub const fn $field() -> (u32, u32) {
                ($low $(+ 32 * $dword)?, 1 $(+ $high - $low)?)
            })*
        }

        impl $crate::bits::Layout for $name {
            type Words = [u32; $dwords];
            const DWORDS: usize = $dwords;

            #[inline]
            fn pack(self) -> [u32; $dwords] {
                let mut words = [0; $dwords];
                $($crate::bits::insert(&mut words, $low $(+ 32 * $dword)?, 1 $(+ $high - $low)?, self.$field);)*
                words
            }

            #[inline]
            fn unpack(words: &[u32]) -> Self {
                Self { $($field: $crate::bits::extract(words, $low $(+ 32 * $dword)?, 1 $(+ $high - $low)?),)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                let mut list = $crate::bits::FieldList::new(f);
                $(list.field(stringify!($field), self.$field)?;)*
                list.finish()
            }
        }
    };
}

/// Lets a one-dword layout be a field of another.
macro_rules! nested_field {
    ($name:ident) => {
        impl $crate::bits::Field for $name {
            #[inline]
            fn to_bits(self, _: u32) -> u128 {
                $crate::bits::Layout::pack(self)[0].into()
            }

            #[inline]
            fn from_bits(bits: u128, _: u32) -> Self {
                $crate::bits::Layout::unpack(&[bits as u32])
            }

            fn describe(self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(f, "({self})")
            }
        }
    };
}

/// Defines enumerated fields. They are open: hardware words can hold values that have no name.
macro_rules! enumerations {
    ($($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident = $number:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u8);

        impl $name {
            $($(#[$value_doc])* pub const $value: Self = Self($number);)*

            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($value)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "{:#x}", self.0),
                }
            }
        }

        impl $crate::bits::Field for $name {
            #[inline]
            fn to_bits(self, _: u32) -> u128 {
                self.0.into()
            }

            #[inline]
            fn from_bits(bits: u128, _: u32) -> Self {
                Self(bits as u8)
            }

            fn describe(self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(f, "{self:?}")
            }
        }
    )*};
}

pub(crate) use {enumerations, layout, nested_field};

/// Prints `name=value` for each non-zero field, or `0` if there is none.
pub(crate) struct FieldList<'a, 'b> {
    f: &'a mut fmt::Formatter<'b>,
    empty: bool,
}

impl<'a, 'b> FieldList<'a, 'b> {
    pub fn new(f: &'a mut fmt::Formatter<'b>) -> Self {
        Self { f, empty: true }
    }

    pub fn field<T: Field>(&mut self, name: &str, value: T) -> fmt::Result {
        if value == T::default() {
            return Ok(());
        }
        write!(self.f, "{}{name}=", if std::mem::take(&mut self.empty) { "" } else { " " })?;
        value.describe(self.f)
    }

    pub fn finish(self) -> fmt::Result {
        if self.empty { self.f.write_str("0") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    layout!(Sample, 3 { flag: bool = [0], signed: i32 = [1..=4], nibbles: [i32; 2] = [8..=15], wide: u64 = 1[16..=63] });

    #[test]
    fn fields_land_on_their_bits_and_come_back() {
        let sample = Sample { flag: true, signed: -2, nibbles: [-1, 3], wide: 0x8765_4321_abcd };
        assert_eq!(sample.pack(), [0x3f1d, 0xabcd_0000, 0x8765_4321]);
        assert_eq!(Sample::unpack(&sample.pack()), sample);
        let places = [Sample::flag(), Sample::signed(), Sample::nibbles(), Sample::wide()];
        assert_eq!(places, [(0, 1), (1, 4), (8, 8), (48, 48)]);
    }

    #[test]
    fn only_set_fields_print() {
        assert_eq!(Sample { signed: -2, nibbles: [0, 1], ..Sample::default() }.to_string(), "signed=-2 nibbles=[0, 1]");
        assert_eq!(Sample::default().to_string(), "0");
    }
}
