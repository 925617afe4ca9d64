//! Multisampling that RADV on the simulator does not share.

use anyhow::Result;

use crate::suite::samples::{OPAQUE, alphas};

#[test]
fn a_full_alpha_covers_its_pixel_when_both_alpha_states_are_dynamic() -> Result<()> {
    assert_eq!(alphas()?[7], OPAQUE);
    Ok(())
}
