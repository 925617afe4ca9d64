//! Why the simulated device was lost. Real hardware would hang or corrupt memory; the simulator says what happened.

use std::fmt;

use ochre_hw::amdgpu::{PAGE_SIZE, VmFaultInfo, fault_status};

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// One pointer wide, so that a `Result` costs little on the paths that succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    /// The address of a page fault, and whether it was a write.
    access: Option<(u64, bool)>,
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
        Self(Box::new(Details { message: message.to_string(), access: None }))
    }

    /// A page fault, which the kernel interface also reports by address.
    #[cold]
    pub fn at_address(address: u64, is_write: bool, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), access: Some((address, is_write)) }))
    }

    /// Adds a line that says where the fault happened. Call it from the inside out.
    #[cold]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message += &format!("\n  in {place}");
        self
    }

    pub fn page_fault(&self) -> Option<VmFaultInfo> {
        let (address, is_write) = self.0.access?;
        let status = fault_status::MAPPING_ERROR | if is_write { fault_status::WRITE } else { 0 };
        Some(VmFaultInfo { address: address & !(PAGE_SIZE - 1), status, vmhub: 0 })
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
