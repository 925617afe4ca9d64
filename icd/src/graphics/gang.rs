//! The second stream of a command buffer that has task shaders. A compute ring runs it beside the graphics ring.
//!
//! The task rings order each draw's two halves. For everything else the streams meet at handshakes: task shaders start
//! only after the barriers before them, and a wait for draws waits for task shaders too. A handshake leaves its word as
//! it found it, so a recording can be replayed, or copied into another, as it is.

use std::sync::Arc;

use ochre_winsys::{Engine, Heap};

use crate::command::CommandBuffer;
use crate::command::flush::{Flush, drain_compute_ring};
use crate::command::stream::Stream;

pub struct Gang {
    pub stream: Stream,
    /// The graphics ring has waited for something that later task shaders may depend on.
    pub is_behind: bool,
    /// The compute ring has been given work that the graphics ring has not waited for.
    is_running: bool,
}

impl Gang {
    pub fn new(heap: &Arc<Heap>) -> Self {
        Self { stream: Stream::new(heap, Engine::Compute), is_behind: true, is_running: false }
    }

    pub fn reset(&mut self, release: bool) {
        self.stream.reset(release);
        (self.is_behind, self.is_running) = (true, false);
    }
}

/// Holds `to` back until `from` has come this far.
fn handshake(word: u64, from: &mut Stream, to: &mut Stream) {
    from.wait_for_word(word, 0);
    from.write_word(word, 1);
    to.wait_for_word(word, 1);
    to.write_word(word, 0);
}

impl CommandBuffer {
    /// Has the queue run this command buffer as a gang.
    pub(super) fn form_gang(&mut self) -> Option<()> {
        self.needs.task_rings = Some(self.check(self.device.rings.tasks(self.device))?);
        Some(())
    }

    /// Comes before any work in the second stream.
    pub(super) fn release_tasks(&mut self) {
        if let Some(rings) = self.needs.task_rings
            && std::mem::take(&mut self.gang.is_behind)
        {
            handshake(rings.handshakes[0], &mut self.stream, &mut self.gang.stream);
            Flush::FOR_SHADERS.emit(&mut self.gang.stream);
        }
        self.gang.is_running = true;
    }

    /// Has the graphics ring wait for all that the second stream holds so far.
    #[inline]
    pub fn wait_for_tasks(&mut self) {
        if let Some(rings) = self.needs.task_rings
            && std::mem::take(&mut self.gang.is_running)
        {
            Flush::WAIT_COMPUTE.emit(&mut self.gang.stream);
            handshake(rings.handshakes[1], &mut self.gang.stream, &mut self.stream);
        }
    }

    /// Records on the compute ring, after all that has been recorded and before all that will be.
    pub fn among_tasks(&mut self, record: impl FnOnce(&mut Stream)) {
        if self.form_gang().is_some() {
            self.gang.is_behind = true;
            self.release_tasks();
            Flush::WAIT_COMPUTE.emit(&mut self.gang.stream);
            record(&mut self.gang.stream);
            let word = self.upload(&[0u32]);
            drain_compute_ring(&mut self.gang.stream, word);
            self.wait_for_tasks();
        }
    }

    /// The kernel signals a submission's end when its graphics ring is done, so that ring must be the last.
    pub fn disband_gang(&mut self) {
        self.gang.is_running = self.needs.task_rings.is_some();
        self.wait_for_tasks();
    }
}
