//! Ray-tracing shaders in GPU memory, and what they ask of the dispatch that may reach them.

use std::sync::OnceLock;

use ochre_compiler::Binary;
use ochre_hw::regs::{ComputePgmRsrc1, ComputePgmRsrc2, Register};
use ochre_ir::Shader;
use ochre_rays::function::WAVE_SIZE;
use ochre_winsys::{Address, Block, Buffer, Placement};

use crate::debug::source::Listed;
use crate::device::Device;
use crate::once::get_or_make;
use crate::{Result, fallible};

/// A shader starts on a cache line.
const ALIGNMENT_WORDS: usize = 32;

/// Some shaders, one after the other.
pub struct Code {
    _listed: Vec<Listed>,
    memory: Memory,
    offsets: Vec<u32>,
}

enum Memory {
    Shared(Block),
    /// At an address that a later run can ask for, so that the handles come out the same.
    Replayable(Buffer),
}

impl Memory {
    fn holding(device: &Device, words: &[u32], replayable: Option<Address>) -> Result<Self> {
        let Some(address) = replayable else { return Ok(Self::Shared(device.heaps.resident.upload(words)?)) };
        let buffer = Buffer::new(&device.gpu, size_of_val(words) as u64, Placement::VisibleVram, address)?;
        // SAFETY: the buffer is new, and has room for the words.
        unsafe { buffer.map()?.cast::<u32>().as_ptr().copy_from(words.as_ptr(), words.len()) };
        Ok(Self::Replayable(buffer))
    }

    fn start(&self) -> u64 {
        match self {
            Self::Shared(block) => block.address(),
            Self::Replayable(buffer) => buffer.address(),
        }
    }
}

impl Code {
    pub fn new(device: &Device, binaries: &[&Binary], replayable: Option<Address>) -> Result<Self> {
        let padded = |binary: &&Binary| binary.code.len().next_multiple_of(ALIGNMENT_WORDS);
        let mut words = fallible::room_for::<u32>(binaries.iter().map(padded).sum())?;
        let offsets = fallible::collect(binaries.iter().map(|binary| {
            let start = words.len();
            words.extend(&binary.code);
            words.resize(start + padded(binary), 0);
            4 * start as u32
        }))?;
        let memory = Memory::holding(device, &words, replayable)?;
        let list =
            |(binary, &offset): (&&Binary, &u32)| Listed::new(device, memory.start() + u64::from(offset), binary);
        Ok(Self { _listed: fallible::collect(binaries.iter().zip(&offsets).map(list))?, memory, offsets })
    }

    pub fn start(&self) -> u64 {
        self.memory.start()
    }

    /// The shaders' 32-bit addresses.
    pub fn entries(&self) -> impl Iterator<Item = u32> {
        self.offsets.iter().map(|offset| self.start() as u32 + offset)
    }
}

/// For each lane.
pub fn frame_bytes(binary: &Binary) -> u32 {
    binary.scratch_bytes_per_wave / WAVE_SIZE
}

/// The most VGPRs and shared memory that any of some shaders needs, in the launch registers' units. Every wave has all
/// the scalar registers.
#[derive(Clone, Copy, Default)]
pub struct Demands {
    vgprs: u32,
    lds_size: u32,
}

impl Demands {
    pub fn of(binary: &Binary) -> Self {
        let (rsrc1, rsrc2) = (ComputePgmRsrc1::from_bits(binary.rsrc1), ComputePgmRsrc2::from_bits(binary.rsrc2));
        Self { vgprs: rsrc1.vgprs, lds_size: rsrc2.lds_size }
    }

    pub fn and(self, other: Self) -> Self {
        Self { vgprs: self.vgprs.max(other.vgprs), lds_size: self.lds_size.max(other.lds_size) }
    }

    /// The prolog, with launch registers that meet these demands too.
    pub fn met_by(self, prolog: &Binary) -> Binary {
        let Self { vgprs, lds_size } = self.and(Self::of(prolog));
        let rsrc1 = ComputePgmRsrc1 { vgprs, ..Register::from_bits(prolog.rsrc1) }.bits();
        let rsrc2 = ComputePgmRsrc2 { lds_size, scratch_en: true, ..Register::from_bits(prolog.rsrc2) }.bits();
        Binary { rsrc1, rsrc2, ..prolog.clone() }
    }
}

pub struct BuiltIn {
    pub binary: Binary,
    pub code: Code,
}

/// The driver's own shaders for ray-tracing pipelines, each compiled when a device first needs it.
#[derive(Default)]
pub struct BuiltIns {
    prolog: OnceLock<Binary>,
    traversals: [OnceLock<BuiltIn>; 2],
}

fn compile(device: &Device, shader: Shader) -> Result<Binary> {
    Ok(ochre_compiler::compile_ir(device.chip(), shader)?)
}

impl BuiltIns {
    pub fn prolog(&self, device: &Device) -> Result<&Binary> {
        get_or_make(&self.prolog, || compile(device, ochre_rays::pipeline::prolog()))
    }

    pub fn traversal(&self, device: &Device, calls_on_the_way: bool) -> Result<&BuiltIn> {
        get_or_make(&self.traversals[usize::from(calls_on_the_way)], || {
            let binary = compile(device, ochre_rays::pipeline::traversal(calls_on_the_way))?;
            Ok(BuiltIn { code: Code::new(device, &[&binary], None)?, binary })
        })
    }
}
