//! Nodes of execution graphs: what a node shader declares, and what it does with payloads.
//!
//! Payloads are in [`Space::Incoming`](crate::Space) and [`Space::Outgoing`](crate::Space). Those accesses and
//! every [`NodeOp`] are gone before the back end.

use crate::memory::Scope;
use crate::shader::Type;

pub const MAX_OUTPUTS: u32 = 1024;
/// The most payloads that a workgroup receives, or allocates for one output.
pub const MAX_PAYLOADS: u32 = 256;
pub const MAX_PAYLOAD_BYTES: u32 = 32 << 10;
/// The most workgroups along one axis of a grid.
pub const MAX_GRID_SIDE: u32 = 0xffff;
/// The most workgroups in one grid.
pub const MAX_GRID: u32 = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeOp {
    /// `[count, index]` to a Pair: where the payloads of this entry of [`NodeInfo::outputs`] start, and how many
    /// there are. If they cannot be had there are none, and the start is that of room which no node reads.
    Allocate(u16, Scope),
    /// `[start]`: the payloads are complete.
    Enqueue,
    /// `[index]` to a Bool: whether this output can reach that node.
    IsValid(u16),
    /// The number of incoming payloads.
    InputCount,
    /// How many more times the node can enqueue for itself.
    Recursions,
    /// A Bool: whether this is the last of the grid's workgroups to finish writing the incoming payload.
    FinishWriting,
}

impl NodeOp {
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Allocate(..) | Self::Enqueue | Self::FinishWriting)
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Allocate(..) => Type::PAIR,
            Self::Enqueue => Type::Void,
            Self::IsValid(_) | Self::FinishWriting => Type::Bool,
            Self::InputCount | Self::Recursions => Type::WORD,
        }
    }

    pub(crate) fn operand_types(self) -> &'static [Type] {
        match self {
            Self::Allocate(..) => &[Type::WORD; 2],
            Self::Enqueue | Self::IsValid(_) => &[Type::WORD],
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct NodeInfo {
    pub index: u32,
    /// Whether a command can dispatch it.
    pub is_entry: bool,
    pub launch: Launch,
    pub input: Payload,
    /// How many times in a row it can enqueue for itself.
    pub recursions: u32,
    /// The name and index of the node whose payloads launch this one too.
    pub shares: Option<(String, u32)>,
    pub outputs: Vec<Output>,
}

/// How payloads become workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Launch {
    /// Each payload launches this grid.
    Static([u32; 3]),
    /// Each payload holds its own grid, of at most this size.
    Dynamic([u32; 3], GridField),
    /// Each workgroup receives up to this many payloads.
    Coalescing(u32),
    /// Each invocation receives one payload, and a workgroup has this many. Only lowering makes this.
    Threads(u32),
}

impl Default for Launch {
    fn default() -> Self {
        Self::Static([1; 3])
    }
}

/// Where a payload holds its grid. Missing axes are 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GridField {
    pub offset: u32,
    pub axes: u32,
    /// 1, 2 or 4.
    pub bytes_per_axis: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Payload {
    pub bytes: u32,
    /// 4 or 8.
    pub align: u32,
    /// It is followed by a count of the workgroups that have finished writing it.
    pub tracks_writers: bool,
}

impl Default for Payload {
    fn default() -> Self {
        Self { bytes: 0, align: 4, tracks_writers: false }
    }
}

impl Payload {
    pub fn writers_offset(self) -> u32 {
        self.bytes.next_multiple_of(4)
    }

    /// The distance from one to the next. Even an empty one takes room, since payloads are counted by their bytes.
    pub fn stride(self) -> u32 {
        (self.writers_offset() + 4 * u32::from(self.tracks_writers)).max(1).next_multiple_of(self.align)
    }
}

/// The nodes that an allocation can be for.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Output {
    pub name: String,
    pub payload: Payload,
    /// Added to the shader's index.
    pub base: u32,
    /// The declared end of the node array.
    pub end: Option<u32>,
    /// The one node's index, base included, if the shader's index is a constant.
    pub only: Option<u32>,
    /// Nodes may be missing.
    pub is_sparse: bool,
    /// The most payloads from one workgroup, as declared.
    pub limit: u32,
    /// What lowering has made sure of: the most from one of the hardware's workgroups.
    pub burst: Option<u32>,
}
