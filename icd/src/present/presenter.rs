//! The thread that waits for the GPU and the display, so that the application need not.
//!
//! The swapchains of a surface share one presenter, so the frames of a retired swapchain keep their place in the order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use ash::vk::PresentModeKHR as Mode;
use ochre_winsys::{Gpu, Point, Until};
use parking_lot::{Condvar, Mutex};

use super::readback::Rows;
use super::rotation::Loan;
use super::window::Output;
use crate::boundary::catch;
use crate::{Error, Result};

pub struct Frame {
    pub gpu: Arc<Gpu>,
    pub rows: Arc<Rows>,
    /// When the GPU has written the rows.
    pub copied: Point,
    pub mode: Mode,
    pub loan: Loan,
}

impl Frame {
    fn show(&self, output: &mut dyn Output) -> Result {
        self.gpu.wait(std::slice::from_ref(&self.copied), Until::AllReached, u64::MAX)?;
        // SAFETY: the copy has finished, and there can be no other while the image is on loan.
        output.show(&unsafe { self.rows.picture() }?, self.mode)
    }
}

pub struct Presenter {
    /// See [`Output::is_synchronous`].
    pub is_synchronous: bool,
    inbox: Arc<Inbox>,
    thread: Option<JoinHandle<()>>,
}

struct Inbox {
    /// `None` once the presenter is closing.
    frames: Mutex<Option<VecDeque<Frame>>>,
    changed: Condvar,
}

impl Presenter {
    pub fn start(mut output: Box<dyn Output>) -> Result<Self> {
        let inbox = Arc::new(Inbox { frames: Mutex::new(Some(VecDeque::new())), changed: Condvar::new() });
        let (is_synchronous, theirs) = (output.is_synchronous(), inbox.clone());
        let thread = std::thread::Builder::new().name("ochre-present".into()).spawn(move || theirs.serve(&mut *output));
        let thread =
            thread.map_err(|error| Error::OUT_OF_HOST_MEMORY.because(format!("cannot start a thread: {error}")))?;
        Ok(Self { is_synchronous, inbox, thread: Some(thread) })
    }

    pub fn push(&self, frame: Frame) {
        if let Some(frames) = &mut *self.inbox.frames.lock() {
            frames.pop_back_if(|waiting| waiting.mode == Mode::MAILBOX && frame.mode == Mode::MAILBOX);
            frames.push_back(frame);
        }
        self.inbox.changed.notify_one();
    }
}

impl Drop for Presenter {
    fn drop(&mut self) {
        *self.inbox.frames.lock() = None;
        self.inbox.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Inbox {
    fn serve(&self, output: &mut dyn Output) {
        // The thread must outlive a panic, or else its swapchains would wait for their images for ever.
        while self.wait_for_frame() {
            // The frame stays in the inbox meanwhile, where a newer one can replace it.
            let refreshed = catch(|| output.wait_for_refresh());
            let Some(frame) = self.frames.lock().as_mut().and_then(VecDeque::pop_front) else { return };
            let outcome = refreshed.and_then(|()| catch(|| frame.show(output)));
            frame.loan.end(outcome);
        }
    }

    /// Tells whether there is one, which there is unless the presenter is closing.
    fn wait_for_frame(&self) -> bool {
        let mut frames = self.frames.lock();
        self.changed.wait_while(&mut frames, |frames| frames.as_ref().is_some_and(VecDeque::is_empty));
        frames.is_some()
    }
}
