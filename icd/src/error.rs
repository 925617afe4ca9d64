//! Vulkan's result codes as errors, and the messages that say what a code alone cannot.

use std::fmt::Display;

use ochre_winsys as winsys;

use crate::generated::vk;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Any result code but `VK_SUCCESS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(vk::Result);

impl Error {
    pub const NOT_READY: Self = Self(vk::Result::NOT_READY);
    pub const TIMEOUT: Self = Self(vk::Result::TIMEOUT);
    pub const EVENT_SET: Self = Self(vk::Result::EVENT_SET);
    pub const EVENT_RESET: Self = Self(vk::Result::EVENT_RESET);
    pub const INCOMPLETE: Self = Self(vk::Result::INCOMPLETE);
    pub const COMPILE_REQUIRED: Self = Self(vk::Result::PIPELINE_COMPILE_REQUIRED);
    pub const OPERATION_DEFERRED: Self = Self(vk::Result::OPERATION_DEFERRED_KHR);
    pub const THREAD_DONE: Self = Self(vk::Result::THREAD_DONE_KHR);
    pub const BINARY_MISSING: Self = Self(vk::PIPELINE_BINARY_MISSING_KHR);
    pub const NOT_ENOUGH_SPACE: Self = Self(vk::ERROR_NOT_ENOUGH_SPACE_KHR);
    pub const SUBOPTIMAL: Self = Self(vk::Result::SUBOPTIMAL_KHR);
    pub const OUT_OF_HOST_MEMORY: Self = Self(vk::Result::ERROR_OUT_OF_HOST_MEMORY);
    pub const OUT_OF_DEVICE_MEMORY: Self = Self(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    pub const OUT_OF_POOL_MEMORY: Self = Self(vk::Result::ERROR_OUT_OF_POOL_MEMORY);
    pub const FRAGMENTED_POOL: Self = Self(vk::Result::ERROR_FRAGMENTED_POOL);
    pub const INITIALIZATION_FAILED: Self = Self(vk::Result::ERROR_INITIALIZATION_FAILED);
    pub const DEVICE_LOST: Self = Self(vk::Result::ERROR_DEVICE_LOST);
    pub const MEMORY_MAP_FAILED: Self = Self(vk::Result::ERROR_MEMORY_MAP_FAILED);
    pub const LAYER_NOT_PRESENT: Self = Self(vk::Result::ERROR_LAYER_NOT_PRESENT);
    pub const EXTENSION_NOT_PRESENT: Self = Self(vk::Result::ERROR_EXTENSION_NOT_PRESENT);
    pub const FEATURE_NOT_PRESENT: Self = Self(vk::Result::ERROR_FEATURE_NOT_PRESENT);
    pub const FORMAT_NOT_SUPPORTED: Self = Self(vk::Result::ERROR_FORMAT_NOT_SUPPORTED);
    pub const INVALID_EXTERNAL_HANDLE: Self = Self(vk::Result::ERROR_INVALID_EXTERNAL_HANDLE);
    pub const INVALID_CAPTURE_ADDRESS: Self = Self(vk::Result::ERROR_INVALID_OPAQUE_CAPTURE_ADDRESS);
    pub const NOT_PERMITTED: Self = Self(vk::Result::ERROR_NOT_PERMITTED_KHR);
    pub const TOO_MANY_OBJECTS: Self = Self(vk::Result::ERROR_TOO_MANY_OBJECTS);
    pub const SURFACE_LOST: Self = Self(vk::Result::ERROR_SURFACE_LOST_KHR);
    pub const OUT_OF_DATE: Self = Self(vk::Result::ERROR_OUT_OF_DATE_KHR);
    pub const UNKNOWN: Self = Self(vk::Result::ERROR_UNKNOWN);

    pub fn code(self) -> vk::Result {
        self.0
    }

    /// Tells the user the cause of this error.
    pub fn because(self, cause: impl Display) -> Self {
        report(cause);
        self
    }

    /// For a failure to import: if the kernel refuses, the handle is to blame.
    pub fn from_import(error: winsys::Error) -> Self {
        match error {
            winsys::Error::OutOfMemory => Self::OUT_OF_HOST_MEMORY,
            winsys::Error::Refused { .. } => Self::INVALID_EXTERNAL_HANDLE,
            other => other.into(),
        }
    }

    /// For a failure to make a file descriptor, which uses no memory of the device.
    pub fn from_export(error: winsys::Error) -> Self {
        match error {
            winsys::Error::OutOfMemory => Self::OUT_OF_HOST_MEMORY,
            winsys::Error::Refused { errno: winsys::Errno(libc::EMFILE | libc::ENFILE), .. } => Self::TOO_MANY_OBJECTS,
            other => other.into(),
        }
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::FEATURE_NOT_PRESENT.because(format_args!("{what} is not supported"))
    }
}

/// Writes a line to the standard error stream, if that is open.
pub fn report(message: impl Display) {
    ochre_hw::diagnose!("ochre: {message}");
}

impl From<ochre_compiler::Error> for Error {
    fn from(error: ochre_compiler::Error) -> Self {
        Self::UNKNOWN.because(error)
    }
}

impl From<winsys::Error> for Error {
    fn from(error: winsys::Error) -> Self {
        match error {
            winsys::Error::OutOfMemory => Self::OUT_OF_DEVICE_MEMORY,
            winsys::Error::OutOfHostMemory => Self::OUT_OF_HOST_MEMORY,
            winsys::Error::AddressTaken => Self::INVALID_CAPTURE_ADDRESS,
            winsys::Error::NotPermitted => Self::NOT_PERMITTED,
            winsys::Error::Lost => Self::DEVICE_LOST,
            winsys::Error::Setup(_) => Self::INITIALIZATION_FAILED.because(error),
            winsys::Error::Refused { .. } => Self::UNKNOWN.because(error),
        }
    }
}
