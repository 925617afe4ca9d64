//! The waits, hazard fixes and invalidations of a shader.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{self, DepCounters, Inst, LdsDir, Message, Salu, Valu, WaitCounts, WaveSize};

use crate::Mutation;
use crate::memory::Memory;

/// How many of the following instructions a place shows.
const CONTEXT: usize = 3;

fn encoded(inst: impl Into<Inst>) -> Vec<u32> {
    let mut words = Vec::new();
    inst.into().encode(&mut words);
    words
}

pub fn trap() -> Vec<u32> {
    encoded(Salu::control(STrap, 0))
}

pub fn find(memory: &mut Memory, start: u64, mutations: &mut Vec<Mutation>) {
    let (mut code, mut address) = (Vec::new(), start);
    while let Ok((inst, dwords)) = isa::decode(&memory.read(address, 3))
        && inst.op() != SCodeEnd
    {
        code.push((address, inst));
        address += 4 * dwords as u64;
    }
    for (index, &(address, inst)) in code.iter().enumerate() {
        let following = || code[index + 1..].iter().map(|(_, inst)| inst);
        for (kind, words) in weakened(inst, following()) {
            let shown = std::iter::once(&inst).chain(following().take(CONTEXT));
            let place = Vec::from_iter(shown.map(|inst| inst.display(WaveSize::Wave64).to_string())).join(" / ");
            mutations.push(Mutation { kind, place, address, words });
        }
    }
}

/// The instruction without each of the things that it does.
fn weakened<'a>(inst: Inst, mut following: impl Iterator<Item = &'a Inst>) -> Vec<(&'static str, Vec<u32>)> {
    // Unlike `s_nop`, this cures nothing.
    let nothing = encoded(Salu::control(SDelayAlu, 0));
    let next = following.find(|inst| !matches!(inst.op(), SWaitcnt | SWaitcntVscnt | SDelayAlu));
    let deallocates = matches!(next, Some(Inst::Salu(send)) if Message(send.imm) == Message::DEALLOC_VGPRS);
    match inst {
        Inst::Salu(wait @ Salu { op: SWaitcnt, imm, .. }) => {
            let (counts, none) = (WaitCounts::decode(imm), WaitCounts::NONE);
            let weak = [
                ("load wait", WaitCounts { vm: none.vm, ..counts }),
                ("LDS or scalar wait", WaitCounts { lgkm: none.lgkm, ..counts }),
                ("export wait", WaitCounts { exp: none.exp, ..counts }),
            ];
            let changed = weak.into_iter().filter(|(_, weak)| *weak != counts);
            changed.map(|(kind, weak)| (kind, encoded(Salu { imm: weak.encode(), ..wait }))).collect()
        }
        Inst::Salu(Salu { op: SWaitcntVscnt, .. }) => vec![("store wait", nothing)],
        Inst::Salu(Salu { op: SWaitcntDepctr, imm, .. }) if DepCounters(imm) != DepCounters::NONE => {
            vec![("ALU hazard", nothing)]
        }
        Inst::Salu(Salu { op: SNop, .. }) if deallocates => vec![("message hazard", nothing)],
        Inst::Valu(Valu { op: VNop, .. }) => vec![("ALU hazard", nothing)],
        Inst::Valu(valu) if valu.wait_exp < WaitCounts::NONE.exp => {
            vec![("parameter wait", encoded(Valu { wait_exp: WaitCounts::NONE.exp, ..valu }))]
        }
        Inst::LdsDir(load) if load.wait_vdst < 15 => {
            vec![("parameter hazard", encoded(LdsDir { wait_vdst: 15, ..load }))]
        }
        _ if inst.op() == BufferGl0Inv => vec![("vector cache in a fence", nothing.repeat(2))],
        _ if inst.op() == BufferGl1Inv => vec![("L1 cache in a fence", nothing.repeat(2))],
        _ => Vec::new(),
    }
}
