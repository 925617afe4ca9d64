//! Vulkan lets a conversion give either neighbour. Ochre gives the nearest.

use anyhow::Result;

use crate::suite::instructions::{CASES, check, decode};
use crate::support::gpu;

#[test]
fn an_f64_is_rounded_to_f16_just_once() -> Result<()> {
    // Just past the middle between two f16, by less than an f32 can tell.
    let between = |i: u64| [0x3c00 + i, 0x3c01 + i].map(|bits| decode("f16", bits));
    let near_ties: Vec<_> =
        (0..CASES as u64).map(|i| [((between(i)[0] + between(i)[1]) / 2.0).to_bits() + 1, 0x3c01 + i]).collect();
    check(&gpu()?, ["f64", "f16"], "%r = OpFConvert %out %a", &near_ties, |_, nearest| Some(nearest))
}
