//! What a debugger can do to a real GPU, and its kernel interface cannot: read the halted chip, and watch addresses.

use ochre_hw::crash::Record;

use super::Device;
use crate::memory::ADDRESS_MASK;

impl Device {
    /// Of the fault that lost one of the live contexts.
    pub fn crash_record(&self) -> Option<Record> {
        self.contexts.all().iter().find_map(|(_, context)| context.crash_record())
    }

    /// Makes any access to these bytes a fault, until they are mapped again.
    pub fn forbid(&self, address: u64, bytes: u64) {
        let start = address & ADDRESS_MASK;
        self.space.forbid(start..start.saturating_add(bytes));
    }
}
