//! Multisampling that RADV on the simulator does not share.

use anyhow::Result;

use crate::suite::samples::{OPAQUE, alphas};

#[test]
fn a_full_alpha_covers_its_pixel_when_both_alpha_states_are_dynamic() -> Result<()> {
    assert_eq!(alphas()?[7], OPAQUE);
    Ok(())
}

#[test]
fn a_line_is_smoothed_with_a_static_sample_count() -> Result<()> {
    use crate::suite::features::raster::{Samples, smooth_line};
    smooth_line(Samples::Static)
}
