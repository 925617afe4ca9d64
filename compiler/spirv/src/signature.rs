//! What a launcher must give an OpenCL-style kernel. `docs/kernels.md` describes a launch.

use std::fmt;

/// What the caller decides about a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelRequest {
    /// `None` takes the size that the kernel requires, else its hint, else 64x1x1.
    pub workgroup_size: Option<[u32; 3]>,
}

/// The start of the argument block.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LaunchHeader {
    pub global_offset: [u64; 3],
    pub workgroups: [u32; 3],
    /// What `get_work_dim` gives.
    pub dimensions: u32,
    /// The address of the module's [`Globals`].
    pub globals: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub workgroup_size: [u32; 3],
    pub arguments: Vec<Argument>,
    /// The size of the argument block, with its [`LaunchHeader`].
    pub block_bytes: u32,
    pub globals: Globals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub kind: ArgumentKind,
    /// In the argument block.
    pub offset: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// A number, vector or struct, as C lays it out.
    Value,
    /// A 64-bit address in global or constant memory.
    Address,
    /// A 32-bit offset in the workgroup's shared memory.
    Local,
    /// An image descriptor, or a buffer descriptor for an `image1d_buffer_t`.
    Image,
    /// A sampler descriptor.
    Sampler,
}

/// The program-scope variables that cannot lie beside the code. All kernels of a module agree on them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Globals {
    pub bytes: u32,
    /// Their first values. Zeros follow.
    pub contents: Vec<u8>,
    /// The offsets of the 64-bit numbers to which their own address must be added.
    pub relocations: Vec<u32>,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.workgroup_size;
        writeln!(f, "Workgroup: {x}x{y}x{z}\nArgument block: {} bytes", self.block_bytes)?;
        for (index, Argument { kind, offset, bytes }) in self.arguments.iter().enumerate() {
            writeln!(f, "Argument {index}: {kind:?}, {bytes} bytes at {offset}")?;
        }
        let Globals { bytes, contents, relocations } = &self.globals;
        writeln!(f, "Globals: {bytes} bytes")?;
        for (row, bytes) in contents.chunks(16).enumerate().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)) {
            writeln!(
                f,
                "Globals at {}: {}",
                16 * row,
                Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
            )?;
        }
        relocations.iter().try_for_each(|offset| writeln!(f, "Relocation at {offset}"))
    }
}
