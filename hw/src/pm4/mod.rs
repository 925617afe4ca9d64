//! PM4, the command processor's language: typed packets, a reader and a printer.
//!
//! ```
//! use ochre_hw::pm4::{self, Packet};
//! use ochre_hw::regs::ComputePgmLo;
//!
//! let mut stream = Vec::new();
//! stream.extend(pm4::set_register(ComputePgmLo { value: 0x100 }));
//! stream.extend(pm4::DispatchDirect { groups: [4, 1, 1], ..Default::default() }.encode());
//! assert!(pm4::describe(&stream).to_string().contains("COMPUTE_PGM_LO <- value=0x100"));
//! ```

mod decode;
mod launch;
mod packets;
mod values;

pub use decode::{DecodeError, RawPacket, describe, packets};
pub use launch::ComputeLaunch;
pub use packets::*;
pub use values::*;

use crate::bits::{Layout, layout};
use crate::regs::{Reg, Register, Space};

/// A packet of one dword that does nothing, for padding.
pub const NOP_PAD: u32 = 0xffff_1000;

/// Or this into a packet's first dword to make it obey [`SetPredication`].
pub const PREDICATED: u32 = 1;

layout!(
    /// A packet's first dword.
    Header, 1 {
        predicated: bool = [0], compute: bool = [1], reset_filter_cam: bool = [2], opcode: Opcode = [8..=15],
        /// Dwords in the body, less one.
        count: u32 = [16..=29],
        /// Always 3.
        kind: u32 = [30..=31],
    }
);

impl Header {
    #[inline]
    pub fn new(opcode: Opcode, body_dwords: usize) -> Self {
        use Opcode as O;
        Self {
            predicated: false,
            compute: matches!(
                opcode,
                O::DISPATCH_DIRECT
                    | O::DISPATCH_INDIRECT
                    | O::DISPATCH_TASK_STATE_INIT
                    | O::DISPATCH_TASKMESH_DIRECT_ACE
                    | O::DISPATCH_TASKMESH_INDIRECT_MULTI_ACE
            ),
            reset_filter_cam: matches!(opcode, O::DISPATCH_MESH_INDIRECT_MULTI | O::DISPATCH_TASKMESH_GFX),
            opcode,
            count: body_dwords as u32 - 1,
            kind: 3,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.pack()[0]
    }
}

/// A packet's body. `Layout::DWORDS` does not count the header.
pub trait Packet: Layout {
    const OPCODE: Opcode;
    /// An array of the header and the body.
    type Encoded: AsRef<[u32]> + AsMut<[u32]> + IntoIterator<Item = u32>;

    /// Encodes a packet, such as [`WriteData`], that the caller will follow with `tail` dwords of data.
    fn encode_with_tail(self, tail: usize) -> Self::Encoded;

    #[inline]
    fn encode(self) -> Self::Encoded {
        self.encode_with_tail(0)
    }
}

/// Starts a packet that sets `count` consecutive registers. The caller follows it with their values.
#[inline]
pub fn set_registers(first: Reg, count: usize) -> [u32; 2] {
    let opcode = match first.space() {
        Space::Sh => Opcode::SET_SH_REG,
        Space::Context => Opcode::SET_CONTEXT_REG,
        Space::Uconfig => Opcode::SET_UCONFIG_REG,
    };
    [Header::new(opcode, 1 + count).bits(), first.offset()]
}

#[inline]
pub fn set_register<R: Register>(value: R) -> [u32; 3] {
    let [header, offset] = set_registers(R::REG, 1);
    [header, offset, value.bits()]
}

/// Sets a register that the firmware must see go by. `selector` is 1 for the primitive type, 2 for the index type,
/// and 3 for a shader register that holds a compute unit mask.
#[inline]
pub fn set_register_indexed<R: Register>(selector: u32, value: R) -> [u32; 3] {
    debug_assert_ne!(R::REG.space(), Space::Context);
    let opcode = if R::REG.space() == Space::Sh { Opcode::SET_SH_REG_INDEX } else { Opcode::SET_UCONFIG_REG_INDEX };
    [Header::new(opcode, 2).bits(), R::REG.offset() | selector << 28, value.bits()]
}
