//! An open device: the state that its buffers, timelines and queues share.

use std::sync::atomic::{AtomicBool, Ordering};

use ochre_hw::amdgpu::{Ctx, ctx_op, ctx_state, query};
use parking_lot::{Mutex, RwLock};

use crate::address::AddressSpace;
use crate::buffer::SharedBuffers;
use crate::kernel::Kernel;
use crate::{Error, Info, Result};

pub struct Gpu {
    pub info: Info,
    pub(crate) kernel: Box<dyn Kernel>,
    pub(crate) addresses: Mutex<AddressSpace>,
    pub(crate) shared: RwLock<SharedBuffers>,
    /// The kernel contexts of the live queues.
    pub(crate) contexts: RwLock<Vec<u32>>,
    lost: AtomicBool,
}

impl Gpu {
    pub(crate) fn new(kernel: Box<dyn Kernel>, info: Info) -> Self {
        let addresses = Mutex::new(AddressSpace::new(info.addresses.clone()));
        Self { info, kernel, addresses, shared: RwLock::default(), contexts: RwLock::default(), lost: false.into() }
    }

    /// The clock that timestamp packets read.
    pub fn timestamp(&self) -> Result<u64> {
        self.kernel.query(query::TIMESTAMP, [0; 4])
    }

    /// Fails if the device is already known to be lost.
    pub fn alive(&self) -> Result {
        if self.lost.load(Ordering::Relaxed) { Err(Error::Lost) } else { Ok(()) }
    }

    /// Asks the kernel whether the device has been reset. A reset ends waits as if the work had finished.
    pub fn check_for_reset(&self) -> Result {
        self.alive()?;
        for &id in self.contexts.read().iter() {
            let reply = self.kernel.request(Ctx { op: ctx_op::QUERY_STATE2, id, ..Default::default() });
            if !reply.is_ok_and(|reply| reply.state() & ctx_state::RESET == 0) {
                return Err(self.lose());
            }
        }
        Ok(())
    }

    pub(crate) fn lose(&self) -> Error {
        self.lost.store(true, Ordering::Relaxed);
        Error::Lost
    }
}
