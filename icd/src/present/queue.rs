//! Presenting to several swapchains at once.

use ash::vk;
use smallvec::SmallVec;

use super::rotation::is_usable;
use crate::boundary::{self, In, Outcome};
use crate::queue::Queue;
use crate::{Error, Result};

/// `vkQueuePresentKHR`
pub fn present(queue: &mut Queue, info: In<vk::PresentInfoKHR>) -> Result {
    let modes = info.next::<vk::SwapchainPresentModeInfoEXT>().map(|it| it.present_modes()).unwrap_or_default();
    let mut fences = info.next::<vk::SwapchainPresentFenceInfoEXT>().into_iter().flat_map(|it| it.fences().objects());
    // The first presentation uses these up, and the rest follow it on the queue.
    let mut waits = info.wait_semaphores().objects().flatten();
    let swapchains = || info.swapchains().objects().flatten();

    let mut results = SmallVec::<[Result; 2]>::new();
    results.try_reserve(info.swapchains().len())?;
    for (i, (swapchain, &image)) in swapchains().zip(info.image_indices()).enumerate() {
        if let Some(&mode) = modes.get(i) {
            swapchain.set_mode(mode);
        }
        results.push(swapchain.present(queue, image, &mut waits, fences.next().flatten()));
    }
    for (result, swapchain) in results.iter_mut().zip(swapchains()) {
        *result = result.and_then(|()| swapchain.outcome());
    }
    // SAFETY: the member of a valid input is null or has room for a result for each swapchain.
    let out = unsafe { boundary::slice_mut(info.p_results, results.len()) };
    out.iter_mut().zip(&results).for_each(|(out, result)| *out = result.into_raw());
    results.into_iter().max_by_key(|&it| (it == Err(Error::DEVICE_LOST), !is_usable(it), it.is_err())).unwrap_or(Ok(()))
}
