//! The record that a simulated GPU leaves of the fault that lost it.
//!
//! It holds what a debugger would read from a halted chip: addresses, and no names. The simulator cannot know what they
//! mean to an application. The driver that chose them can, and any driver may ask for the record.

/// What an address has to do with a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Role {
    #[default]
    Unused,
    /// The page tables refused to read here.
    Read,
    /// The page tables refused to write here.
    Write,
    /// Mapped memory that was misused.
    Data,
    Instruction,
    /// The instruction is an `s_trap`.
    Trap,
    /// A packet that was running. A called command buffer's comes before its caller's.
    Packet,
    /// An instruction that had already run, and that shares the blame.
    EarlierInstruction,
    /// A packet that had already started, and that shares the blame.
    EarlierPacket,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Site {
    pub role: Role,
    /// Sign-extended from 48 bits, as software writes it.
    pub address: u64,
}

impl Site {
    pub fn new(role: Role, address: u64) -> Self {
        Self { role, address: crate::address::sign_extended(address) }
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Record {
    sites: [Site; 16],
    /// UTF-8, and then zeros.
    cause: [u8; 256],
}

impl Record {
    pub const EMPTY: Self = Self { sites: [Site { role: Role::Unused, address: 0 }; _], cause: [0; _] };

    /// Keeps as much as fits.
    pub fn new(cause: &str, sites: &[Site]) -> Self {
        let mut record = Self::EMPTY;
        let kept = cause.floor_char_boundary(record.cause.len() - 1);
        record.cause[..kept].copy_from_slice(&cause.as_bytes()[..kept]);
        record.sites.iter_mut().zip(sites).for_each(|(slot, site)| *slot = *site);
        record
    }

    /// One line.
    pub fn cause(&self) -> &str {
        std::str::from_utf8(&self.cause).unwrap_or_default().trim_end_matches('\0')
    }

    /// The first address with this role.
    pub fn address(&self, role: Role) -> Option<u64> {
        self.sites.iter().find(|site| site.role == role).map(|site| site.address)
    }
}
