//! The one way in which the driver and the simulator read their environment.

use std::ffi::OsString;

/// A variable's value, which is empty if it is unset.
///
/// A set-user-ID program, or one with file capabilities, sees none. Its caller could otherwise have it write files and
/// load code with rights that the caller lacks.
pub fn variable(name: &str) -> OsString {
    std::env::var_os(name).filter(|_| !secure_execution::requires_secure_execution()).unwrap_or_default()
}
