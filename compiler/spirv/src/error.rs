//! Why a module was refused.

use std::fmt;

use spirv::Op;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The module breaks a rule of SPIR-V or Vulkan.
    Invalid,
    /// The module needs something that Ochre lacks.
    Unsupported,
    /// The module passes one of the translator's limits.
    TooLarge,
    /// The module does not fit the options: its entry point, or a descriptor that it uses, is missing.
    Mismatch,
}

/// Boxed, so that the results on the translator's hot paths fit in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: String,
    /// The instruction, and its offset in words.
    place: Option<(Op, u32)>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: fmt::Arguments) -> Self {
        Self(Box::new(Details { kind, cause: cause.to_string(), place: None }))
    }

    /// Blames an instruction, unless one is blamed already.
    #[cold]
    pub(crate) fn at(mut self, op: Op, position: u32) -> Self {
        self.0.place.get_or_insert((op, position));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let heading = match self.0.kind {
            ErrorKind::Invalid => "invalid SPIR-V",
            ErrorKind::Unsupported => "unsupported SPIR-V",
            ErrorKind::TooLarge => "the shader is too large",
            ErrorKind::Mismatch => "the shader does not fit its pipeline",
        };
        write!(f, "{heading}: {}", self.0.cause)?;
        self.0.place.map_or(Ok(()), |(op, position)| write!(f, " (Op{op:?} at word {position})"))
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from a kind and a formatted cause.
macro_rules! error {
    ($kind:ident, $($cause:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($cause)*))
    };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($error:tt)*) => {
        return Err($crate::error::error!($($error)*))
    };
}

/// Returns an [`ErrorKind::Invalid`] error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)*) => {
        if !$condition {
            $crate::error::bail!(Invalid, $($cause)*);
        }
    };
}

pub(crate) use {bail, ensure, error};
