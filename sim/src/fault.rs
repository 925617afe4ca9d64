//! Why the simulated device was lost. Real hardware would hang or corrupt memory; the simulator says what happened.

use std::fmt;
use std::fs::File;
use std::io::Write;

use ochre_hw::amdgpu::{PAGE_SIZE, VmFaultInfo, fault_status};
use ochre_hw::crash::{Record, Role, Site};

/// Names a file to which every fault is added. `ochre run --strict` sees from it that there was one.
const LOG_VARIABLE: &str = "OCHRE_SIM_LOG";

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// One pointer wide, so that a `Result` costs little on the paths that succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    /// The addresses in the message, for a driver to put names to.
    sites: Vec<Site>,
}

/// Makes a [`Fault`] from a format string.
macro_rules! fault {
    ($($format:tt)*) => { $crate::fault::Fault::new(format_args!($($format)*)) };
}

/// Returns a [`Fault`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::fault::fault!($($format)*));
        }
    };
}

pub(crate) use {ensure, fault};

impl Fault {
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), sites: Vec::new() }))
    }

    /// A page fault, which the kernel interface also reports by address.
    #[cold]
    pub fn at_address(address: u64, is_write: bool, message: impl fmt::Display) -> Self {
        Self::new(message).at(if is_write { Role::Write } else { Role::Read }, address)
    }

    /// Notes an address for the [`Record`]. The message stays as it is.
    #[cold]
    pub fn at(mut self, role: Role, address: u64) -> Self {
        self.0.sites.push(Site::new(role, address));
        self
    }

    /// Adds a line that names earlier work which shares the blame.
    #[cold]
    pub fn after(mut self, work: impl fmt::Display) -> Self {
        self.0.message += &format!("\n  after {work}");
        self
    }

    /// Adds a line that says where the fault happened. Call it from the inside out.
    #[cold]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message += &format!("\n  in {place}");
        self
    }

    pub fn page_fault(&self) -> Option<VmFaultInfo> {
        let Site { role, address } = *self.0.sites.iter().find(|site| matches!(site.role, Role::Read | Role::Write))?;
        let status = fault_status::MAPPING_ERROR | if role == Role::Write { fault_status::WRITE } else { 0 };
        Some(VmFaultInfo { address: address & !(PAGE_SIZE - 1), status, vmhub: 0 })
    }

    pub fn record(&self) -> Record {
        Record::new(self.0.message.lines().next().unwrap_or_default(), &self.0.sites)
    }

    /// Tells the user that this fault has lost the device.
    pub(crate) fn report(&self) {
        let (text, log) = (format!("ochre-sim: device lost: {self}"), ochre_hw::environment::variable(LOG_VARIABLE));
        let line = format!("{text}\n");
        let append = || File::options().append(true).create(true).open(&log)?.write_all(line.as_bytes());
        let failure = if log.is_empty() { None } else { append().err() };
        let failure = failure.map(|error| format!("\n{LOG_VARIABLE}: cannot write {log:?}: {error}"));
        ochre_hw::diagnose!("{text}{}", failure.unwrap_or_default());
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Fault {}

impl From<ochre_hw::pm4::DecodeError> for Fault {
    fn from(error: ochre_hw::pm4::DecodeError) -> Self {
        Self::new(error)
    }
}
