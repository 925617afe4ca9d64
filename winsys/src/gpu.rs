//! An open device: the state that its buffers, timelines and queues share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use ochre_hw::amdgpu::{Ctx, VmFaultInfo, ctx_op, ctx_state, fault_status, query};
use ochre_hw::crash::Record;
use parking_lot::{Mutex, RwLock};

use crate::address::AddressSpace;
use crate::buffer::SharedBuffers;
use crate::kernel::Kernel;
use crate::{Error, Info, Result};

/// After any of these, work may have been dropped. The reset of a single ring ends waits before it is counted, and until
/// then only the guilt shows.
const LOSSES: u64 = ctx_state::RESET | ctx_state::VRAM_LOST | ctx_state::GUILTY;

/// An access to an address that leads nowhere.
#[derive(Clone, Copy, Debug)]
pub struct PageFault {
    pub page: u64,
    pub is_write: bool,
}

type Witness = Box<dyn Fn(Option<PageFault>, Option<Record>) + Send + Sync>;

pub struct Gpu {
    pub info: Info,
    pub(crate) kernel: Box<dyn Kernel>,
    pub(crate) addresses: Mutex<AddressSpace>,
    pub(crate) shared: RwLock<SharedBuffers>,
    /// The kernel contexts of the live queues.
    pub(crate) contexts: RwLock<Vec<u32>>,
    lost: AtomicBool,
    witness: OnceLock<Witness>,
    witnessed: Once,
}

impl Gpu {
    pub(crate) fn new(kernel: Box<dyn Kernel>, info: Info) -> Self {
        let addresses = Mutex::new(AddressSpace::new(info.addresses.clone()));
        Self {
            info,
            kernel,
            addresses,
            shared: RwLock::default(),
            contexts: RwLock::default(),
            lost: false.into(),
            witness: OnceLock::new(),
            witnessed: Once::new(),
        }
    }

    /// Has `witness` see the loss of the device before any call reports it, and so before anything is torn down.
    pub fn on_loss(&self, witness: impl Fn(Option<PageFault>, Option<Record>) + Send + Sync + 'static) {
        self.witness.get_or_init(|| Box::new(witness));
    }

    /// Kernels older than interface 3.55 do not tell.
    fn page_fault(&self) -> Option<PageFault> {
        let VmFaultInfo { address, status, .. } = self.kernel.query(query::GPUVM_FAULT, [0; 4]).ok()?;
        // The kernel gives 48 bits, and ours are the upper half of the space.
        let page = ochre_hw::address::sign_extended(address);
        (status != 0).then_some(PageFault { page, is_write: status & fault_status::WRITE != 0 })
    }

    /// The clock that timestamp packets read.
    pub fn timestamp(&self) -> Result<u64> {
        self.kernel.query(query::TIMESTAMP, [0; 4])
    }

    /// Fails if the device is already known to be lost.
    pub fn alive(&self) -> Result {
        if self.lost.load(Ordering::Relaxed) { Err(self.lose()) } else { Ok(()) }
    }

    /// Asks the kernel whether the device has been reset. A reset ends waits as if the work had finished.
    pub fn check_for_reset(&self) -> Result {
        self.alive()?;
        for &id in self.contexts.read().iter() {
            match self.kernel.request(Ctx { op: ctx_op::QUERY_STATE2, id, ..Default::default() }) {
                // Linux clears the id. Mesa's no-op shim leaves the request, whose operation would read as guilt.
                Ok(reply) if reply.state() & LOSSES == 0 || reply.id == id => {}
                Err(Error::OutOfMemory) => return Err(Error::OutOfMemory),
                _ => return Err(self.lose()),
            }
        }
        Ok(())
    }

    /// Gives the device up: from now on every wait and submission fails.
    #[cold]
    pub fn lose(&self) -> Error {
        self.lost.store(true, Ordering::SeqCst);
        self.witnessed.call_once_force(|_| {
            _ = self.witness.get().inspect(|witness| witness(self.page_fault(), self.kernel.crash_record()))
        });
        Error::Lost
    }
}
