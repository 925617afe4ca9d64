//! The largest modules that are translated. Passing a limit is an [`ErrorKind::TooLarge`](crate::ErrorKind).

use crate::error::{Result, bail};

/// A module's length.
pub const WORDS: usize = 1 << 24;
/// SPIR-V's own limit on the id bound.
pub const IDS: u32 = 0x3f_ffff;
/// Composite types inside one another.
pub const TYPE_DEPTH: u32 = 255;
/// Regions inside one another. A call takes one, a selection two and a loop four.
pub const NESTING: usize = 4096;
/// Scalars in one value.
pub const VALUE_SCALARS: u32 = 1 << 18;
/// Instructions read and scalars handled, counting a function again for each call.
pub const STEPS: usize = 1 << 24;
/// Instructions and merged values in the translated shader.
pub const IR_SIZE: usize = ochre_ir::MAX_SIZE;
/// Invocations in a workgroup.
pub const INVOCATIONS: u64 = 1024;
pub const SHARED_BYTES: u32 = 64 << 10;
/// Vertices, or primitives, from one mesh workgroup.
pub const MESH_OUTPUTS: u32 = 256;
pub const TASK_PAYLOAD_BYTES: u32 = 16 << 10;
/// Of a stage's inputs, or its outputs.
pub const LOCATIONS: u32 = 32;
/// One `Function` or `Private` variable.
pub const VARIABLE_BYTES: u32 = 1 << 20;
/// All the variables of a kernel that have addresses in private memory.
pub const FRAME_BYTES: u32 = 16 << 20;
/// A kernel's program-scope variables.
pub const GLOBAL_BYTES: u32 = 256 << 20;
/// A kernel's argument block.
pub const ARGUMENT_BYTES: u32 = 64 << 10;

/// What is left of [`STEPS`]. All work that the module's length does not bound is charged here.
pub(crate) struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(STEPS)
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        match self.0.checked_sub(steps) {
            Some(left) => self.0 = left,
            None => bail!(TooLarge, "it takes more than {STEPS} steps to translate, with its calls inlined"),
        }
        Ok(())
    }
}
