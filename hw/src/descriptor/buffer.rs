//! Buffer descriptors. All zeros is the null descriptor: loads give zero and stores are dropped.

use super::Select;
use crate::bits::{enumerations, layout};
use crate::format::Format;

enumerations! {
    /// How an access is compared with `num_records`.
    BoundsCheck {
        /// The index against `num_records`, and the offset against the stride.
        STRUCTURED_WITH_OFFSET = 0,
        /// Only the index.
        STRUCTURED = 1,
        /// Everything is in range unless `num_records` is zero.
        DISABLED = 2,
        /// The byte offset.
        RAW = 3,
    }
}

layout!(BufferDescriptor, 4 {
    address: u64 = [0..=47],
    stride: u32 = 1[16..=29],
    /// 0 for none; else elements of `2 << swizzle` bytes are interleaved across `8 << index_stride` indices.
    swizzle: u32 = 1[30..=31],
    num_records: u32 = 2[0..=31],
    select: [Select; 4] = 3[0..=11],
    format: Format = 3[12..=17],
    index_stride: u32 = 3[21..=22],
    add_tid: bool = 3[23],
    bounds_check: BoundsCheck = 3[28..=29],
    /// 0 for a buffer.
    kind: u32 = 3[30..=31],
});

impl BufferDescriptor {
    /// A uniform or storage buffer, addressed and checked in bytes.
    #[inline]
    pub fn raw(address: u64, bytes: u32) -> Self {
        Self { bounds_check: BoundsCheck::RAW, ..Self::typed(address, 0, bytes, Format::R32_FLOAT, Select::IDENTITY) }
    }

    /// A texel or vertex buffer, addressed and checked in elements.
    #[inline]
    pub fn typed(address: u64, stride: u32, elements: u32, format: Format, select: [Select; 4]) -> Self {
        Self { address, stride, num_records: elements, select, format, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bits::Layout;

    #[test]
    fn a_raw_buffer_has_the_known_words() {
        assert_eq!(BufferDescriptor::raw(0xffff_8001_0000_1000, 64).pack(), [0x1000, 0x8001, 64, 0x3001_6fac]);
    }
}
