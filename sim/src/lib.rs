//! A Radeon in software, behind the amdgpu ioctls.

pub mod fault;
pub mod memory;
pub mod settings;
