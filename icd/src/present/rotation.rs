//! Which of a swapchain's images are free, and what the window system last said about them.
//!
//! An image is free, or the application's, or on [`Loan`] to the presenter. Images are handed out oldest first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

pub struct Rotation {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    free: VecDeque<u32>,
    loans: u32,
    status: Result,
}

/// Whether a swapchain with this status can still present.
pub fn is_usable(status: Result) -> bool {
    matches!(status, Ok(()) | Err(Error::SUBOPTIMAL))
}

impl Rotation {
    pub fn new(images: u32) -> Arc<Self> {
        let state = State { free: (0..images).collect(), loans: 0, status: Ok(()) };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub fn status(&self) -> Result {
        self.state.lock().status
    }

    /// The image that has been free for longest, or `None` if there is still none at the deadline.
    pub fn take(&self, deadline: Option<Instant>) -> Result<Option<u32>> {
        let mut state = self.state.lock();
        let must_wait = |state: &mut State| state.free.is_empty() && is_usable(state.status);
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut state, must_wait, deadline),
            None => self.changed.wait_while(&mut state, must_wait),
        }
        if is_usable(state.status) { Ok(state.free.pop_front()) } else { state.status.map(|()| None) }
    }

    /// Frees an image that has not been used since it was taken, so that it is taken next.
    pub fn put_back(&self, image: u32) {
        self.state.lock().free.push_front(image);
    }

    pub fn lend(self: &Arc<Self>, image: u32) -> Loan {
        self.state.lock().loans += 1;
        Loan { rotation: self.clone(), image }
    }

    pub fn wait_for_loans(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.loans > 0);
    }
}

/// A presented image, which becomes free when this is dropped.
pub struct Loan {
    rotation: Arc<Rotation>,
    image: u32,
}

impl Loan {
    /// Ends the loan with the outcome of showing the image. A failure is final.
    pub fn end(self, outcome: Result) {
        let status = &mut self.rotation.state.lock().status;
        if is_usable(*status) {
            *status = outcome;
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut state = self.rotation.state.lock();
        state.free.push_back(self.image);
        state.loans -= 1;
        self.rotation.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_now(rotation: &Rotation) -> Result<Option<u32>> {
        rotation.take(Some(Instant::now()))
    }

    #[test]
    fn images_come_back_in_the_order_in_which_their_loans_end() {
        let rotation = Rotation::new(2);
        let [first, second] = [0, 1].map(|image| {
            assert_eq!(take_now(&rotation), Ok(Some(image)));
            rotation.lend(image)
        });
        assert_eq!(take_now(&rotation), Ok(None));
        drop((second, first));
        assert_eq!([take_now(&rotation), take_now(&rotation)], [Ok(Some(1)), Ok(Some(0))]);
    }

    #[test]
    fn only_a_failure_is_final() {
        let rotation = Rotation::new(1);
        let lost = Err(Error::SURFACE_LOST);
        for (outcome, status) in
            [(Err(Error::SUBOPTIMAL), Err(Error::SUBOPTIMAL)), (Ok(()), Ok(())), (lost, lost), (Ok(()), lost)]
        {
            rotation.lend(0).end(outcome);
            assert_eq!(rotation.status(), status);
        }
        assert_eq!(rotation.take(None), Err(Error::SURFACE_LOST));
    }
}
