//! Radeon chips as tables.

#![forbid(unsafe_code)]
