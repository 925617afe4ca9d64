//! Whole submissions: packets, and the descriptors, code and data that they lead to.
//!
//! An input is a byte whose low bit chooses strict mode, and then a [`Recording`].

use fastrand::Rng;
use ochre_hw::isa::Opcode;
use ochre_hw::pm4::{self, Header};
use ochre_hw::regs;
use ochre_sim::recording::Recording;

use super::{instructions, replay};
use crate::random::{changes, other_word, pick, pick_mut, rearrange, sparse_word};
use crate::{Outcome, Samples, Target};

pub const PACKETS: Target = Target { name: "packets", run, seeds, mutate };

fn read(input: &[u8]) -> Option<(Recording, bool)> {
    let (mode, rest) = input.split_first()?;
    Some((Recording::from_bytes(rest)?, mode & 1 == 1))
}

fn input(recording: &[u8], is_strict: bool) -> Vec<u8> {
    [&[is_strict.into()], recording].concat()
}

fn run(input: &[u8]) -> Outcome {
    let Some((recording, is_strict)) = read(input) else { return Outcome::Refused };
    recording.commands.iter().for_each(|(_, words)| drop(pm4::describe(words).to_string()));
    replay(&recording, is_strict)
}

fn seeds(samples: &Samples) -> Vec<Vec<u8>> {
    let dispatch = instructions::dispatch(&instructions::seed(&[])).expect("a seed has its header").to_bytes();
    [&dispatch].into_iter().chain(&samples.submissions).map(|recording| input(recording, false)).collect()
}

/// Whatever does not decode stays in one piece, at the end.
fn split(mut stream: &[u32]) -> Vec<Vec<u32>> {
    let next = || {
        let length = pm4::RawPacket::body_dwords(*stream.first()?).map_or(usize::MAX, |body| body + 1);
        stream.split_off(..length.min(stream.len())).map(<[u32]>::to_vec)
    };
    std::iter::from_fn(next).collect()
}

fn register_write(rng: &mut Rng) -> Option<Vec<u32>> {
    let info = rng.choice(Vec::from_iter(regs::all()))?;
    let value = if rng.bool() { sparse_word(rng) } else { other_word(0, rng) };
    Some([&pm4::set_registers(info.at(rng.u32(..info.count)), 1)[..], &[value & !info.unnamed_bits(value)]].concat())
}

/// A packet of any kind, perhaps with an address in or at the edge of the recording's memory.
fn any_packet(recording: &Recording, rng: &mut Rng) -> Option<Vec<u32>> {
    let opcode = std::iter::repeat_with(|| pm4::Opcode(rng.u8(..))).find(|opcode| opcode.name().is_some())?;
    let mut packet = vec![Header::new(opcode, 1).bits()];
    for _ in 0..rng.u32(1..10) {
        let memory = pick(&recording.memory, rng)?;
        let address = memory.address.wrapping_add(if rng.bool() { 0 } else { memory.bytes.wrapping_sub(4) });
        match rng.u32(..4) {
            0 => packet.extend([address as u32, (address >> 32) as u32]),
            1 => packet.push(sparse_word(rng)),
            _ => packet.push(rng.u32(..3)),
        }
    }
    packet[0] = Header::new(opcode, packet.len() - 1).bits();
    Some(packet)
}

fn change_commands(recording: &mut Recording, donor: &Recording, rng: &mut Rng) -> Option<()> {
    let index = rng.choice(0..recording.commands.len())?;
    let mut packets = split(&recording.commands[index].1);
    // The work is near the end, and a register that is set early may be set again.
    let place = rng.usize(..=packets.len()).max(rng.usize(..=packets.len()));
    match rng.u32(..8) {
        0 => packets.insert(place, any_packet(recording, rng)?),
        1 | 2 => packets.insert(place, register_write(rng)?),
        3 => rearrange(&mut packets, &split(&pick(&donor.commands, rng)?.1), rng),
        _ => {
            let packet = packets.get_mut(place)?;
            // Most packets set registers, whose values come after two words.
            let first = if rng.u32(..4) > 0 { 2 } else { 0 };
            let word = pick_mut(packet.get_mut(first..)?, rng)?;
            *word = other_word(*word, rng);
        }
    }
    recording.commands[index].1 = packets.concat();
    Some(())
}

fn change_memory(recording: &mut Recording, rng: &mut Rng) -> Option<()> {
    let memory = pick_mut(&mut recording.memory, rng)?;
    match rng.u32(..32) {
        0 => memory.flags ^= 1 << rng.u32(..5),
        // This brings the fence up to whatever lies beyond.
        1 => {
            let used = memory.runs.last().map_or(1, |(offset, words)| offset.saturating_add(words.len()));
            memory.bytes = (used.min(1 << 24) as u64 * 4).next_multiple_of(4096);
        }
        _ => {
            let (_, run) = pick_mut(&mut memory.runs, rng)?;
            let (is_code, position) =
                (run.contains(&instructions::encoded(Opcode::SEndpgm)), rng.choice(0..run.len())?);
            if is_code && rng.bool() {
                run[position..].iter_mut().zip(instructions::any_instruction(rng)).for_each(|(old, new)| *old = new);
            } else {
                run[position] = other_word(run[position], rng);
            }
        }
    }
    Some(())
}

fn mutate(bytes: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (Some((mut recording, is_strict)), Some((donor, _))) = (read(bytes), read(donor)) else {
        return donor.to_vec();
    };
    for _ in 0..2 * changes(rng) {
        let mut change = |_| {
            if rng.bool() { change_commands(&mut recording, &donor, rng) } else { change_memory(&mut recording, rng) }
        };
        (0..16).find_map(&mut change);
    }
    input(&recording.to_bytes(), is_strict ^ (rng.u32(..8) == 0))
}
