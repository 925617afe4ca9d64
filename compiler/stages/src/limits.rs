//! The most that task and mesh shaders may declare.

pub const MAX_TASK_INVOCATIONS: u32 = 1024;
pub const MAX_MESH_INVOCATIONS: u32 = 256;
/// Of vertices, and of primitives.
pub const MAX_MESH_OUTPUTS: u32 = 256;
pub const MAX_SHARED_BYTES: u32 = 64 * 1024;
