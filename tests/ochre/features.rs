//! Features that RADV lacks, so that the suite cannot use them, and what Ochre promises of pipeline binaries.

use anyhow::Result;
use ash::vk;

use crate::suite::features::binaries::{BINARIES, Binaries, saved_compute_pipeline};
use crate::suite::features::{instructions, layouts};
use crate::support::{Uses, error_code, in_child};

#[test]
fn a_matrix_is_stored_only_within_its_buffer_s_range() -> Result<()> {
    instructions::store_a_matrix(Uses("cooperativeMatrixRobustBufferAccess robustBufferAccess"), 128)
}

#[test]
fn a_write_that_is_available_to_a_workgroup_is_passed_on_to_the_device() -> Result<()> {
    let uses = Uses("vulkanMemoryModel vulkanMemoryModelDeviceScope vulkanMemoryModelAvailabilityVisibilityChains");
    layouts::exchange(uses, 2)
}

#[test]
fn a_damaged_binary_is_refused_with_a_message() -> Result<()> {
    let body = || {
        let (gpu, mut random) = (BINARIES.gpu()?, fastrand::Rng::with_seed(1));
        let whole = saved_compute_pipeline(&gpu)?;
        for _ in 0..500 {
            let (mut saved, at) = (whole.clone(), random.usize(1..whole[0].1.len()));
            match random.bool() {
                true => saved[0].1.truncate(at),
                false => saved[0].1[at] ^= random.u8(1..),
            }
            let refusal = error_code(Binaries::load(&gpu, &saved));
            assert_eq!(refusal, Some(vk::Result::ERROR_INITIALIZATION_FAILED), "byte {at}");
        }
        Ok(())
    };
    in_child(&[], body, |output| assert_eq!(output.matches("a pipeline binary is damaged").count(), 500))
}
