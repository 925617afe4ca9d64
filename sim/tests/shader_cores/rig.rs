//! Runs a list of instructions as a compute shader.

use std::sync::atomic::AtomicBool;

use ochre_hw::amdgpu::ip;
use ochre_hw::descriptor::BufferDescriptor;
use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::*;
use ochre_hw::pm4::{self, AcquireMem, CacheControl};
use ochre_hw::{Chip, Layout};
use ochre_sim::fault::Result;
use ochre_sim::memory::View;
use ochre_sim::order::{RingId, Tracker};
use ochre_sim::settings::Settings;
use ochre_sim::shader::{ComputeDispatch, Environment, FloatMode, Launch, Program, Scratch, Stage};
use ochre_sim::statistics::Statistics;

pub const CODE: u64 = 0x10_0000;
/// s[0:3] describe the first `DATA_BYTES` here as a raw buffer. s[0:1] also serve as its address.
pub const DATA: u64 = CODE + 0x1_0000;
pub const DATA_BYTES: u32 = 4096;
pub const END: u64 = CODE + 0x10_0000;
const SCRATCH: u64 = DATA + 0x1_0000;
/// Denormals are kept, and rounding is to nearest.
pub const IEEE_DENORMALS: FloatMode = FloatMode(0x1f0);

pub fn v(index: u8) -> Operand {
    Vgpr(index).into()
}

pub fn s(index: u8) -> Operand {
    Sgpr(index).into()
}

pub fn k(bits: u32) -> Operand {
    Operand::b32(bits)
}

pub fn valu(op: Opcode, dst: Operand, sources: &[Operand]) -> Inst {
    Valu::new(op, dst, sources).into()
}

pub fn salu(op: Opcode, dst: Operand, sources: &[Operand]) -> Inst {
    Salu::new(op, dst, sources).into()
}

pub fn control(op: Opcode, imm: i16) -> Inst {
    Salu::control(op, imm as u16).into()
}

pub fn wait(vm: u8, lgkm: u8) -> Inst {
    control(SWaitcnt, WaitCounts { vm, lgkm, ..WaitCounts::NONE }.encode() as i16)
}

/// An access to the data buffer at the offset in `addr`. Register `data` is the source or the destination.
pub fn global(op: Opcode, data: u8, addr: u8, offset: i16) -> Flat {
    Flat { dst: Vgpr(data), data: Vgpr(data), ..Flat::new(op, Some(Vgpr(addr)), Some(Sgpr(0)), offset) }
}

pub fn lds(op: Opcode, data: u8, addr: u8, offset: u16) -> Inst {
    Ds { dst: Vgpr(data), data: [Vgpr(data); 2], ..Ds::new(op, Vgpr(addr), offset) }.into()
}

/// The shader starts with the thread's id in v0, four times that in v1, and the workgroup's id in s4.
pub struct Rig {
    pub program: Program,
    pub settings: Settings,
    pub threads: u32,
    pub groups: u32,
    pub cancel: AtomicBool,
    pub view: View,
}

impl Rig {
    pub fn new(wave: WaveSize) -> Rig {
        let scratch = Some(Scratch { address: SCRATCH, bytes_per_wave: 16 * wave.lanes(), waves: 8 });
        let (address, mode) = (CODE, IEEE_DENORMALS);
        Rig {
            program: Program {
                stage: Stage::Compute,
                address,
                wave,
                vgprs: 48,
                mode,
                lds_bytes: 1024,
                scratch,
                border_colors: None,
                spans_compute_units: false,
            },
            settings: Settings { strict: true, ..Settings::default() },
            threads: wave.lanes(),
            groups: 1,
            cancel: AtomicBool::new(false),
            view: View::of_zeros(CODE, END - CODE).unwrap(),
        }
    }

    pub fn run(&self, code: &[Inst]) -> Result<Statistics> {
        let mut words = Vec::new();
        let (prologue, epilogue) = ([valu(VLshlrevB32, v(1), &[k(2), v(0)])], [control(SEndpgm, 0)]);
        prologue.iter().chain(code).chain(&epilogue).for_each(|inst| inst.encode(&mut words));
        self.view.port().write_bytes(self.program.address, bytemuck::cast_slice(&words))?;
        let dispatch = ComputeDispatch {
            end: [self.groups, 1, 1],
            group_size: [self.threads, 1, 1],
            last_group_size: [self.threads, 1, 1],
            user_sgprs: BufferDescriptor::raw(DATA, DATA_BYTES).pack().to_vec(),
            group_ids: [true, false, false],
            thread_ids: 1,
            ..ComputeDispatch::default()
        };
        let ring = RingId { ip: ip::COMPUTE, index: 0 };
        let job = Tracker::new(self.settings.rigour()).submit((1, ring), [ring].into_iter(), false);
        let timeline = job.start(ring).filter(|_| self.settings.strict);
        if let Some(timeline) = timeline {
            let all = CacheControl {
                gli_inv: 1,
                glk_inv: true,
                glv_inv: true,
                gl1_inv: true,
                gl2_inv: true,
                ..Default::default()
            };
            timeline.acquire(&AcquireMem::everywhere(all));
            timeline.begin(pm4::Opcode::DISPATCH_DIRECT, 0);
        }
        let environment = Environment {
            chip: Chip::NAVI31,
            settings: self.settings,
            view: &self.view,
            cancel: &self.cancel,
            timeline,
            early_payloads: &Default::default(),
        };
        dispatch.run(&Launch::new(environment, self.program), 0..u64::MAX)
    }

    /// Runs `code`, and returns what it leaves in v2 of each thread.
    pub fn lanes(&self, code: &[Inst]) -> Vec<u32> {
        self.run(&[code, &[wait(0, 0), global(GlobalStoreB32, 2, 1, 0).into()]].concat()).unwrap();
        (0..self.threads).map(|thread| self.dword(4 * thread)).collect()
    }

    pub fn dword(&self, offset: u32) -> u32 {
        self.view.port().read(DATA + u64::from(offset)).unwrap()
    }

    pub fn fill(&self, dword: impl Fn(u32) -> u32) {
        let dwords: Vec<u32> = (0..DATA_BYTES / 2).map(dword).collect();
        self.view.port().write_bytes(DATA, bytemuck::cast_slice(&dwords)).unwrap();
    }

    pub fn each(&self, lane: impl Fn(u32) -> u32) -> Vec<u32> {
        (0..self.threads).map(lane).collect()
    }
}

pub fn depctr(counters: DepCounters) -> Inst {
    control(SWaitcntDepctr, counters.0 as i16)
}

#[track_caller]
pub fn assert_faults(rig: &Rig, code: &[Inst], message: &str) {
    let fault = rig.run(code).expect_err(message).to_string();
    assert!(fault.contains(message), "{fault}");
}

pub fn both_sizes() -> [Rig; 2] {
    [WaveSize::Wave32, WaveSize::Wave64].map(Rig::new)
}
