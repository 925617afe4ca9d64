//! The rings between stages, as the shaders and the driver both see them.

use ochre_hw::bits::Layout;
use ochre_hw::descriptor::BufferDescriptor;
use ochre_ir::abi::{POINTER_HIGH_WORD, UserData};
use ochre_ir::{Builder, Value};

/// A power of two.
pub const TASK_RING_ENTRIES: u32 = 1024;
/// A mesh grid's x, y and z, and a word that marks the entry ready.
pub const DRAW_ENTRY_BYTES: u32 = 16;
pub const MAX_PAYLOAD_BYTES: u32 = 16 * 1024;
/// Where the payloads start, from [`UserData::TaskRings`].
pub const PAYLOAD_RING_OFFSET: u32 = TASK_RING_ENTRIES * DRAW_ENTRY_BYTES;
pub const TASK_RINGS_BYTES: u32 = PAYLOAD_RING_OFFSET + TASK_RING_ENTRIES * MAX_PAYLOAD_BYTES;

/// `template`, at a 32-bit pointer.
pub(crate) fn descriptor(b: &mut Builder, pointer: Value, template: BufferDescriptor) -> Value {
    let words = BufferDescriptor { address: u64::from(POINTER_HIGH_WORD) << 32, ..template }.pack();
    let parts = [pointer, b.word(words[1]), b.word(words[2]), b.word(words[3])];
    b.tuple(&parts)
}

/// A buffer that holds just one element of a task ring, so that no offset can reach another.
fn element(b: &mut Builder, counter: Value, start: u32, stride: u32, bytes: u32) -> Value {
    let (rings, index) = (b.user_data(UserData::TaskRings), b.and(counter, TASK_RING_ENTRIES - 1));
    let offset = b.mul(index, stride);
    let pointer = b.add(rings, offset);
    let pointer = b.add(pointer, start);
    descriptor(b, pointer, BufferDescriptor::raw(0, bytes))
}

pub(crate) fn draw_entry(b: &mut Builder, counter: Value) -> Value {
    element(b, counter, 0, DRAW_ENTRY_BYTES, DRAW_ENTRY_BYTES)
}

pub(crate) fn payload(b: &mut Builder, counter: Value, bytes: u32) -> Value {
    element(b, counter, PAYLOAD_RING_OFFSET, MAX_PAYLOAD_BYTES, bytes.next_multiple_of(4))
}
