//! A Radeon in software, behind the amdgpu ioctls.
