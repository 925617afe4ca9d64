//! The memory between shader stages. A device has one graphics queue, so it has one of each, made on first use.

use std::sync::OnceLock;

use ochre_stages::rings::{PAYLOAD_RING_OFFSET, TASK_RING_ENTRIES, TASK_RINGS_BYTES};
use ochre_winsys::{Address, Block, Buffer, Placement};

use crate::Result;
use crate::device::Device;
use crate::once::get_or_make;

/// The attribute ring's registers count in these.
pub const ATTRIBUTE_RING_UNIT: u64 = 64 << 10;
/// The size that RADV gives it.
pub const ATTRIBUTE_UNITS_PER_ENGINE: u32 = 22;
/// The firmware's control block, which the draw ring follows.
const CONTROL_BYTES: u32 = 256;

#[derive(Default)]
pub struct Rings {
    attributes: OnceLock<Buffer>,
    /// The control block with the rings, and the words for handshakes.
    tasks: OnceLock<[Block; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRings {
    pub control: u64,
    /// The addresses of two words: one for each direction between the rings of a gang.
    pub handshakes: [u64; 2],
}

impl TaskRings {
    /// For shaders.
    pub fn pointer(self) -> u32 {
        self.control as u32 + CONTROL_BYTES
    }
}

impl Rings {
    /// The address of the attribute ring.
    pub fn attributes(&self, device: &Device) -> Result<u64> {
        let bytes = ATTRIBUTE_RING_UNIT * u64::from(ATTRIBUTE_UNITS_PER_ENGINE * device.chip().shader_engines);
        let make = || Ok(Buffer::new(&device.gpu, bytes, Placement::Vram, Address::Window)?);
        get_or_make(&self.attributes, make).map(Buffer::address)
    }

    pub fn tasks(&self, device: &Device) -> Result<TaskRings> {
        let [rings, words] = get_or_make(&self.tasks, || {
            let rings = device.heaps.resident.allocate((CONTROL_BYTES + TASK_RINGS_BYTES).into())?;
            let draws = rings.span().part(CONTROL_BYTES as usize, PAYLOAD_RING_OFFSET as usize);
            // The write, read and free counters start one round in, when a ready entry is marked with a one.
            let (start, address) = (TASK_RING_ENTRIES, draws.address());
            rings
                .span()
                .write(0, &[start, 0, start, 0, start, 0, TASK_RING_ENTRIES, address as u32, (address >> 32) as u32]);
            draws.fill(0);
            Ok([rings, device.heaps.watched.upload(&[0u32; 2])?])
        })?;
        Ok(TaskRings { control: rings.address(), handshakes: [words.address(), words.address() + 4] })
    }
}
