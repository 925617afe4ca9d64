//! GPU addresses, which have 48 bits.

/// The bits that the hardware heeds.
pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// An address as software writes it: bit 47 fills the bits above.
#[inline]
pub const fn sign_extended(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

/// The values of a pair of registers that hold address bits 8 to 39, and 40 to 47.
#[inline]
pub const fn base_registers(address: u64) -> [u32; 2] {
    [(address >> 8) as u32, (address >> 40) as u32 & 0xff]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_upper_half_is_extended_and_its_extension_reaches_no_register() {
        assert_eq!([0x7fff_0000_0100, 0x8001_0000_0100].map(sign_extended), [0x7fff_0000_0100, 0xffff_8001_0000_0100]);
        assert_eq!(base_registers(0xffff_8001_0000_0100), [0x0100_0001, 0x80]);
    }
}
