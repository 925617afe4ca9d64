//! What the driver passes to a shader in its user registers.

/// The high word of every 32-bit pointer.
pub const POINTER_HIGH_WORD: u32 = 0xffff_8000;

pub const FIRST_TASK_STRIDE: u32 = 16;

pub const MAX_SETS: usize = 32;
pub const MAX_PUSH_CONSTANT_BYTES: u32 = 256;
/// The number of [`UserData::Node`] words.
pub const NODE_WORDS: u8 = 5;

/// A ray-tracing shader has no user registers. This scalar argument points to the push constants, which the set
/// pointers and then [`UserData::DynamicBuffers`] follow.
pub const LAUNCH_REGISTER: u8 = 2;
/// The scalar argument that holds the payload's address on the stack.
pub const PAYLOAD_REGISTER: u8 = 3;
pub const LAUNCH_SETS_AT: u32 = MAX_PUSH_CONSTANT_BYTES;
pub const LAUNCH_DYNAMIC_BUFFERS_AT: u32 = LAUNCH_SETS_AT + 4 * MAX_SETS as u32;

/// The contents of one user register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum UserData {
    /// Points to an array of [`UserData::Set`] pointers, indexed by set. For shaders with too many sets.
    SetTable,
    /// Points to this descriptor set.
    Set(u8),
    /// Points to the pipeline layout's dynamic buffer descriptors, 16 bytes each, with their offsets applied.
    DynamicBuffers,
    /// Points to the push constants.
    PushConstants,
    /// The dispatch's workgroup count along an axis. If one is listed, all three are, in order.
    GridSize(u8),
    /// The first vertex, or an indexed draw's vertex offset. This and the next are listed together or not at all.
    BaseVertex,
    BaseInstance,
    DrawIndex,
    /// The task ring's counter, which the command processor writes.
    TaskRingEntry,
    /// Points to the `firstTask` of each draw of a `VK_NV_mesh_shader` command, [`FIRST_TASK_STRIDE`] bytes apart.
    FirstTask,
    ViewIndex,
    /// Points to a typed buffer descriptor for each vertex attribute in use, in order of location.
    VertexAttributes,
    /// Points to the attribute ring.
    AttributeRing,
    /// Points to the task draw ring, which the payload ring follows.
    TaskRings,
    /// Where the first or the last four samples lie: for each, x and then y in four signed bits, in sixteenths of a
    /// pixel from its centre.
    SampleLocations(u8),
    /// How many vertices the primitives that are drawn have.
    PrimitiveVertices,
    /// This word of what the scheduler of an execution graph tells a node.
    Node(u8),
    /// This word of the push constants.
    PushWord(u8),
}
