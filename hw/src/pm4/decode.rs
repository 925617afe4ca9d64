//! Splits a command stream into packets and prints them. No input makes it panic.

use std::fmt;

use super::packets::describe_body;
use super::{Header, NOP_PAD, Opcode, Packet};
use crate::bits::Layout;
use crate::regs::{Reg, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    NotAPacket { header: u32 },
    Truncated { opcode: Opcode, needs: usize, has: usize },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotAPacket { header } => write!(f, "{header:#010x} is not the header of a type-3 packet"),
            Self::Truncated { opcode, needs, has } => write!(f, "{opcode:?} needs {needs} dwords but has {has}"),
        }
    }
}

impl std::error::Error for DecodeError {}

/// A packet whose body has not been interpreted. It prints with named fields.
#[derive(Clone, Copy, Debug)]
pub struct RawPacket<'a> {
    pub header: Header,
    pub body: &'a [u32],
}

impl<'a> RawPacket<'a> {
    /// The length of the body that follows `header`.
    pub fn body_dwords(header: u32) -> Result<usize, DecodeError> {
        match Header::unpack(&[header]) {
            _ if header == NOP_PAD => Ok(0),
            Header { kind: 3, count, .. } => Ok(count as usize + 1),
            _ => Err(DecodeError::NotAPacket { header }),
        }
    }

    pub fn parse<P: Packet>(&self) -> Result<P, DecodeError> {
        self.check_length(P::DWORDS).map(|()| P::unpack(self.body))
    }

    fn check_length(&self, needs: usize) -> Result<(), DecodeError> {
        let has = self.body.len();
        if has < needs { Err(DecodeError::Truncated { opcode: self.header.opcode, needs, has }) } else { Ok(()) }
    }

    /// The registers and values of any `SET_*_REG*` packet; `None` for other packets.
    pub fn register_writes(&self) -> Option<impl Iterator<Item = (Reg, u32)> + use<'a>> {
        #[derive(Clone, Copy)]
        enum Form {
            Range,
            Pairs,
            /// A count, then for every two registers their offsets in one dword and their values.
            PackedPairs,
        }
        let (space, form) = match self.header.opcode {
            Opcode::SET_SH_REG | Opcode::SET_SH_REG_INDEX => (Space::Sh, Form::Range),
            Opcode::SET_CONTEXT_REG => (Space::Context, Form::Range),
            Opcode::SET_UCONFIG_REG | Opcode::SET_UCONFIG_REG_INDEX => (Space::Uconfig, Form::Range),
            Opcode::SET_SH_REG_PAIRS => (Space::Sh, Form::Pairs),
            Opcode::SET_CONTEXT_REG_PAIRS => (Space::Context, Form::Pairs),
            Opcode::SET_SH_REG_PAIRS_PACKED | Opcode::SET_SH_REG_PAIRS_PACKED_N => (Space::Sh, Form::PackedPairs),
            Opcode::SET_CONTEXT_REG_PAIRS_PACKED => (Space::Context, Form::PackedPairs),
            _ => return None,
        };
        let body = self.body;
        Some((0..).map_while(move |i: usize| match form {
            Form::Range => Some((space.reg(*body.first()?).plus(i as u32), *body.get(1 + i)?)),
            Form::Pairs => Some((space.reg(*body.get(2 * i)?), *body.get(2 * i + 1)?)),
            Form::PackedPairs => {
                let group = body.get(1 + i / 2 * 3..)?;
                Some((space.reg(group.first()? >> (i % 2 * 16)), *group.get(1 + i % 2)?))
            }
        }))
    }
}

impl fmt::Display for RawPacket<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}{}", self.header.opcode, if self.header.predicated { " (predicated)" } else { "" })?;
        if let Some(mut writes) = self.register_writes() {
            return writes.try_for_each(|(reg, value)| write!(f, "\n    {}", reg.describe(value)));
        }
        match describe_body(self.header.opcode, self.body, f)? {
            tail if tail.is_empty() || self.header.opcode == Opcode::NOP => Ok(()),
            tail => write!(f, " {tail:x?}"),
        }
    }
}

/// The packets of a stream. It ends after the first error.
pub fn packets(mut stream: &[u32]) -> impl Iterator<Item = Result<RawPacket<'_>, DecodeError>> {
    std::iter::from_fn(move || {
        let (&first, rest) = std::mem::take(&mut stream).split_first()?;
        Some(RawPacket::body_dwords(first).and_then(|length| {
            let mut packet = RawPacket { header: Header::unpack(&[first]), body: rest };
            packet.check_length(length)?;
            (packet.body, stream) = rest.split_at(length);
            Ok(packet)
        }))
    })
}

/// Prints a stream, a packet or register to a line, without following indirect buffers.
pub fn describe(stream: &[u32]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        packets(stream).try_for_each(|packet| match packet {
            Ok(packet) => writeln!(f, "{packet}"),
            Err(error) => writeln!(f, "error: {error}"),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pm4::*;

    #[test]
    fn packets_match_known_encodings() {
        assert_eq!(EventWrite::new(Event::CS_PARTIAL_FLUSH).encode(), [0xc000_4600, 0x407]);
        let dispatch = DispatchDirect { groups: [2, 3, 4], ..Default::default() };
        assert_eq!(dispatch.encode(), [0xc003_1502, 2, 3, 4, 0]);
        let write = WriteData { destination: Location::MEMORY, confirm: true, address: 1 << 32, ..Default::default() };
        assert_eq!(write.encode_with_tail(1), [0xc003_3700, 0x10_0500, 0, 1]);
    }

    #[test]
    fn packed_pairs_name_both_registers() {
        let stream = [Header::new(Opcode::SET_CONTEXT_REG_PAIRS_PACKED, 4).bits(), 2, 0x0009_0008, 0, 1f32.to_bits()];
        let expected =
            "SET_CONTEXT_REG_PAIRS_PACKED\n    DB_DEPTH_BOUNDS_MIN <- 0\n    DB_DEPTH_BOUNDS_MAX <- value=1.0\n";
        assert_eq!(describe(&stream).to_string(), expected);
    }

    #[test]
    fn broken_streams_end_in_an_error() {
        assert_eq!(describe(&[NOP_PAD, 0xc003_1502, 1]).to_string().lines().count(), 2);
        assert_eq!(packets(&[7]).next().unwrap().unwrap_err(), DecodeError::NotAPacket { header: 7 });
    }

    #[test]
    fn any_body_prints() {
        let mut random = fastrand::Rng::with_seed(1);
        for opcode in 0..=255 {
            for length in 1..12 {
                let mut stream = vec![Header::new(Opcode(opcode), length).bits()];
                stream.extend((0..length).map(|_| random.u32(..)));
                assert!(describe(&stream).to_string().starts_with(&format!("{:?}", Opcode(opcode))));
            }
        }
    }
}
