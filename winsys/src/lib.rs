//! Buffers, addresses, sync objects and submission over the amdgpu ioctls.
