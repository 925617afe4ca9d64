//! The waits and flushes of a command stream.

use std::collections::{BTreeMap, BTreeSet};

use ochre_hw::Layout;
use ochre_hw::pm4::{self, *};
use ochre_hw::regs::*;

use crate::Mutation;
use crate::memory::Memory;

/// The registers with the low and high bits of each stage's code address.
const PROGRAMS: [[Reg; 2]; 3] = [
    [ComputePgmLo::REG, ComputePgmHi::REG],
    [SpiShaderPgmLoEs::REG, SpiShaderPgmHiEs::REG],
    [SpiShaderPgmLoPs::REG, SpiShaderPgmHiPs::REG],
];

/// A visit to all that a submission can reach.
#[derive(Default)]
pub struct Walk {
    pub mutations: Vec<Mutation>,
    pub shaders: Vec<u64>,
    registers: BTreeMap<Reg, u32>,
    visited: BTreeSet<u64>,
}

impl Walk {
    pub fn buffer(&mut self, memory: &mut Memory, part: &str, mut address: u64, dwords: u32) {
        if !self.visited.insert(address) {
            return;
        }
        for packet in pm4::packets(&memory.read(address, dwords as usize)).map_while(Result::ok) {
            for (reg, value) in packet.register_writes().into_iter().flatten() {
                self.registers.insert(reg, value);
            }
            for [low, high] in PROGRAMS {
                if let Some(&high) = self.registers.get(&high)
                    && let Some(low) = self.registers.remove(&low)
                {
                    self.shaders.push(u64::from(high) << 40 | u64::from(low) << 8);
                }
            }
            for (kind, words) in weakened(packet).unwrap_or_default() {
                self.mutations.push(Mutation { kind, place: part.into(), address, words });
            }
            if packet.header.opcode == Opcode::INDIRECT_BUFFER {
                if let Ok(CondIndirectBuffer { then_address, then_dwords, else_address, else_dwords, .. }) =
                    packet.parse()
                {
                    self.buffer(memory, part, then_address, then_dwords);
                    self.buffer(memory, part, else_address, else_dwords);
                } else if let Ok(IndirectBuffer { address, dwords, .. }) = packet.parse() {
                    self.buffer(memory, part, address, dwords);
                }
            }
            address += 4 * (1 + packet.body.len() as u64);
        }
    }
}

/// The packet without each of the things that it does.
fn weakened(packet: RawPacket) -> Result<Vec<(&'static str, Vec<u32>)>, DecodeError> {
    let with = |body: &[u32]| [&[packet.header.bits()], body].concat();
    let removed = |kind| vec![(kind, vec![Header::new(Opcode::NOP, packet.body.len()).bits()])];
    Ok(match packet.header.opcode {
        Opcode::PFP_SYNC_ME => removed("prefetch hold"),
        Opcode::WAIT_REG_MEM => removed("word wait"),
        Opcode::EVENT_WRITE => match packet.parse::<EventWrite>()?.event {
            Event::CS_PARTIAL_FLUSH => removed("dispatch wait"),
            Event::VS_PARTIAL_FLUSH | Event::PS_PARTIAL_FLUSH => removed("draw wait"),
            _ => Vec::new(),
        },
        Opcode::DMA_DATA => {
            let dma @ DmaData { sync, .. } = packet.parse()?;
            Vec::from_iter(sync.then(|| ("DMA wait", with(&DmaData { sync: false, ..dma }.pack()))))
        }
        Opcode::RELEASE_MEM => {
            let (release @ ReleaseMem { event, .. }, plain) = (packet.parse()?, Event::BOTTOM_OF_PIPE_TS);
            let flushes = event != plain && event.index() == plain.index();
            Vec::from_iter(flushes.then(|| ("attachment flush", with(&ReleaseMem { event: plain, ..release }.pack()))))
        }
        Opcode::ACQUIRE_MEM => {
            let acquire = packet.parse()?;
            let changed = weakened_acquires(acquire).into_iter().filter(|(_, weak)| *weak != acquire);
            changed.map(|(kind, weak)| (kind, with(&weak.pack()))).collect()
        }
        _ => Vec::new(),
    })
}

fn weakened_acquires(whole: AcquireMem) -> [(&'static str, AcquireMem); 8] {
    let (caches, only) = (whole.caches, |caches| AcquireMem { caches, ..whole });
    let unheld = match whole.pws_stage {
        _ if !whole.pws_enable => AcquireMem { in_me: true, ..whole },
        WaitStage::PFP => AcquireMem { pws_stage: WaitStage::ME, ..whole },
        _ => whole,
    };
    [
        ("draw wait", if whole.pws_enable { AcquireMem::everywhere(caches) } else { whole }),
        ("prefetch hold", unheld),
        ("instruction cache", only(CacheControl { gli_inv: 0, ..caches })),
        ("scalar cache", only(CacheControl { glk_inv: false, ..caches })),
        ("vector cache", only(CacheControl { glv_inv: false, ..caches })),
        ("L1 cache", only(CacheControl { gl1_inv: false, ..caches })),
        ("L2 invalidation", only(CacheControl { gl2_inv: false, ..caches })),
        ("L2 write-back", only(CacheControl { gl2_wb: false, ..caches })),
    ]
}
