//! Describes memory accesses and barriers.

use crate::names::named_enum;

named_enum! {
    /// Where an access goes, and what its base operand is. The offset is always an unsigned Word of bytes.
    pub enum Space {
        /// Base: a 4-word buffer descriptor, which bounds the access.
        Buffer = "buffer",
        /// Base: a 64-bit address.
        Global = "global",
        /// Base: a Word that points into the driver's 4 GiB window. Read-only.
        Constant = "constant",
        /// Base: 0.
        Shared = "shared",
        /// Base: 0. Private to each lane.
        Scratch = "scratch",
        /// Base: what [`Builder::local`](crate::Builder::local) gave. Gone before the back end.
        Local = "local",
        /// Base: 0. What a task shader passes to its mesh shaders. Gone before the back end.
        Payload = "payload",
        /// Base: a Word, the distance of one of a node's input payloads from the first. Gone before the back end.
        Incoming = "incoming",
        /// Base: a Word, the start of a payload that a node has allocated. Gone before the back end.
        Outgoing = "outgoing",
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AccessFlags: u8 {
        /// Nothing writes these bytes while the shader runs.
        const READ_ONLY = 1;
        /// Available or visible to the whole device without a barrier.
        const COHERENT = 1 << 1;
        /// Never removed, merged or reordered.
        const VOLATILE = 1 << 2;
        /// Not worth caching.
        const STREAMING = 1 << 3;
        /// Lanes may hold different descriptors. Gone before the back end, which reads the first lane's.
        const NON_UNIFORM = 1 << 4;
        /// No offset may reach outside the buffer. One that tries may take its neighbours within 16 bytes with it.
        const ROBUST = 1 << 5;
        /// A descriptor, or uniform data behind one, that can be loaded even on paths that do not use it.
        const ALWAYS_THERE = 1 << 6;
        /// With [`AccessFlags::ROBUST`]: the result must be exact next to the bounds, and if the offset wraps.
        const EXACT_BOUNDS = 1 << 7;
    }
}

/// The back end sees 1, 2, 4, 8, 12 or 16 bytes, and 32 or 64 in loads that [`Access::suits_scalar_unit`] and
/// whose operands are uniform. In shared memory, 8 bytes are aligned to 4, 12 bytes to 16, and 16 bytes to 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, or a multiple of 4 up to 64.
    pub bytes: u8,
    /// A power of two that divides the address.
    pub align: u8,
    pub flags: AccessFlags,
    /// Accesses to different objects never overlap. 0 may overlap any.
    pub object: u8,
}

impl Access {
    /// An access that is aligned to its size, or to 4 bytes if it is larger.
    pub fn new(space: Space, bytes: u8) -> Self {
        let flags = if space == Space::Constant { AccessFlags::READ_ONLY } else { AccessFlags::empty() };
        Self { space, bytes, align: bytes.min(4), flags, object: 0 }
    }

    pub fn with(self, flags: AccessFlags) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    /// A set that meets another object's if the two may overlap.
    pub fn overlapping(object: u8) -> u64 {
        if object == 0 { u64::MAX } else { 1 << (object % 64) }
    }

    pub fn may_overlap(self, other: Self) -> bool {
        let is_memory = |space| matches!(space, Space::Buffer | Space::Global);
        let same_space = self.space == other.space || is_memory(self.space) && is_memory(other.space);
        let other_object = self.object != other.object && self.object != 0 && other.object != 0;
        same_space && !other_object && !self.is_read_only() && !other.is_read_only()
    }

    pub fn is_volatile(self) -> bool {
        self.flags.contains(AccessFlags::VOLATILE)
    }

    pub fn is_read_only(self) -> bool {
        self.flags.contains(AccessFlags::READ_ONLY) && !self.is_volatile()
    }

    /// The scalar cache does not see vector stores, and drops the two low address bits.
    pub fn suits_scalar_unit(self) -> bool {
        matches!(self.space, Space::Buffer | Space::Global | Space::Constant)
            && self.is_read_only()
            && self.align >= 4
            && self.bytes >= 4
    }

    pub fn ty(self) -> crate::Type {
        crate::Type::Words(self.bytes.div_ceil(4))
    }
}

named_enum! {
    /// On 4 or 8 bytes. `FloatAdd` takes only 4, and 8-byte `FloatMin` and `FloatMax` only shared memory.
    pub enum AtomicOp {
        Exchange = "exchange",
        CompareExchange = "cmpxchg",
        Add = "add",
        Sub = "sub",
        MinU = "min.u",
        MinS = "min.s",
        MaxU = "max.u",
        MaxS = "max.s",
        And = "and",
        Or = "or",
        Xor = "xor",
        FloatAdd = "fadd",
        FloatMin = "fmin",
        FloatMax = "fmax",
    }
}

named_enum! {
    pub enum Scope {
        Invocation = "invocation",
        Subgroup = "subgroup",
        Workgroup = "workgroup",
        Device = "device",
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Semantics: u8 {
        /// Also makes others' writes visible.
        const ACQUIRE = 1;
        /// Also makes earlier writes available.
        const RELEASE = 1 << 1;
    }

    /// The kinds of memory that a barrier orders.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Modes: u8 {
        /// [`Space::Buffer`] and [`Space::Global`].
        const BUFFER = 1;
        const SHARED = 1 << 1;
        const IMAGE = 1 << 2;
        /// The task payload. Gone before the back end, like the next.
        const PAYLOAD = 1 << 3;
        const OUTPUT = 1 << 4;
    }
}

/// Releases, waits for every invocation in the execution scope, then acquires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub execution: Scope,
    pub memory: Scope,
    pub semantics: Semantics,
    pub modes: Modes,
}
