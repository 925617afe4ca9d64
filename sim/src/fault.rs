//! Why the simulated device was lost. Real hardware would hang or corrupt memory; the simulator says what happened.

use std::fmt;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// One pointer wide, so that a `Result` costs little on the paths that succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    address: Option<u64>,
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
        Self(Box::new(Details { message: message.to_string(), address: None }))
    }

    /// A page fault, which the kernel interface also reports by address.
    #[cold]
    pub fn at_address(address: u64, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), address: Some(address) }))
    }

    /// Adds a line that says where the fault happened. Call it from the inside out.
    #[cold]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message += &format!("\n  in {place}");
        self
    }

    pub fn address(&self) -> Option<u64> {
        self.0.address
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
