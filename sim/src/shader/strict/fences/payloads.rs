//! A task workgroup hands its stores to its mesh workgroups by marking its ring entry ready, which is its last signal.

use std::ops::Range;

use super::blame;
use super::stores::Published;
use crate::fault::Result;
use crate::shader::Launch;

/// The stores that a job's task shaders had not waited for by then. Its rings share this.
#[derive(Default)]
pub struct EarlyPayloads(Published);

impl EarlyPayloads {
    /// Comes after a launch of task workgroups, and before their entries are announced.
    pub fn learn_from(&self, tasks: &Launch) {
        for (bytes, handover) in tasks.published.lock().iter() {
            if handover.is_early {
                self.0.lock().set(bytes.clone(), *handover);
            } else if self.0.is_used() {
                self.0.lock().remove(bytes);
            }
        }
    }

    /// Comes after a draw. Later ones need a barrier to see its stores, and that waits for them.
    pub fn forget(&self) {
        if self.0.is_used() {
            self.0.lock().clear();
        }
    }

    #[inline]
    pub(super) fn may_exist(&self) -> bool {
        self.0.is_used()
    }

    pub(super) fn check_read(&self, bytes: &Range<u64>) -> Result<()> {
        let lack = "a task shader, which did not wait for it before it launched its meshes (s_waitcnt_vscnt)";
        self.0.lock().of(bytes).next().map_or(Ok(()), |(address, handover)| Err(blame(address, handover, lack)))
    }
}
