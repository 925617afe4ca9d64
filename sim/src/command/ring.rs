//! One ring's fetch loop, control flow and register packets.

use std::sync::atomic::AtomicBool;

use bytemuck::Pod;
use ochre_hw::Layout;
use ochre_hw::amdgpu::ChunkIb;
use ochre_hw::crash::Role;
use ochre_hw::pm4::*;
use ochre_hw::regs::{Reg, Space};

use super::draw::IndexState;
use super::events::Counters;
use super::task::TaskRing;
use super::wait::Executing;
use super::{Job, RingId, ensure_aligned};
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::order::{Client, Timeline};
use crate::registers::Registers;
use crate::shader::{EarlyPayloads, Environment};
use crate::watchdog::ensure_not_cancelled;

pub struct Ring<'j> {
    pub id: RingId,
    pub job: &'j Job,
    pub cancel: &'j AtomicBool,
    pub early_payloads: &'j EarlyPayloads,
    pub registers: Registers,
    pub counters: Counters,
    /// Only in strict mode.
    pub timeline: Option<Timeline<'j>>,
    pub indices: IndexState,
    pub task_ring: Option<TaskRing>,
    /// The bases of indirect arguments: for draws, and for dispatches.
    argument_bases: [Option<u64>; 2],
    skips_predicated: bool,
    jumps: u64,
}

/// The rest of a command buffer.
#[derive(Clone, Copy)]
struct Cursor {
    address: u64,
    dwords: u32,
}

/// Where to go after a packet.
enum Flow {
    Next,
    Skip(u32),
    Call(Cursor),
    Jump(Cursor),
    /// A jump that must end its command buffer.
    Branch(Cursor),
}

impl<'j> Ring<'j> {
    pub fn new(id: RingId, job: &'j Job, cancel: &'j AtomicBool, early_payloads: &'j EarlyPayloads) -> Self {
        let registers = Registers::new(job.settings.strict);
        Self {
            id,
            job,
            cancel,
            early_payloads,
            registers,
            counters: Counters::default(),
            timeline: job.order.as_ref().and_then(|submission| submission.start(id)),
            indices: IndexState::default(),
            task_ring: None,
            argument_bases: [None; 2],
            skips_predicated: false,
            jumps: 0,
        }
    }

    pub fn environment(&self) -> Environment<'j> {
        Environment {
            chip: self.job.chip,
            settings: self.job.settings,
            view: &self.job.view,
            cancel: self.cancel,
            timeline: self.timeline,
            early_payloads: self.early_payloads,
        }
    }

    /// For accesses that need no barriers: to commands, and to words that are polled.
    pub fn port(&self) -> Port<'j> {
        self.job.view.port()
    }

    pub fn port_for(&self, client: Client) -> Port<'j> {
        self.job.view.port_for(self.timeline, client)
    }

    /// Reads a packet's arguments, as the prefetch parser does.
    pub fn fetch<T: Pod>(&self, address: u64) -> Result<T> {
        self.port_for(Client::PREFETCHER).read(address)
    }

    /// Tells strict mode what a packet does for the order of work.
    pub fn order(&self, tell: impl FnOnce(&Timeline)) {
        self.timeline.inspect(tell);
    }

    pub fn run(mut self, buffers: &[ChunkIb]) -> Result<()> {
        let _executing = Executing::begin();
        let started = std::time::Instant::now();
        for buffer in buffers {
            self.run_buffer(Cursor { address: buffer.address, dwords: buffer.bytes / 4 }, false)?;
        }
        if self.job.settings.stats {
            ochre_hw::diagnose!("ochre-sim: {} ran {} in {:.1?}", self.id, self.counters, started.elapsed());
        }
        Ok(())
    }

    fn run_buffer(&mut self, mut cursor: Cursor, is_called: bool) -> Result<()> {
        let (mut port, mut words) = (self.port(), Vec::new());
        while cursor.dwords > 0 {
            ensure_not_cancelled(self.cancel)?;
            let (id, address) = (self.id, cursor.address);
            let packet = cursor.fetch(&mut port, &mut words).map_err(|fault| {
                fault.within(format_args!("the commands at {address:#x} on {id}")).at(Role::Packet, address)
            })?;
            if self.job.settings.trace {
                ochre_hw::diagnose!("ochre-sim: {id}, {address:#x}: {packet}");
            }
            self.counters.packets += 1;
            let followed = self.execute(packet, address).and_then(|flow| {
                match flow {
                    Flow::Next => {}
                    Flow::Skip(dwords) => cursor.advance(dwords)?,
                    Flow::Jump(target) => cursor = self.jump(target)?,
                    Flow::Branch(target) => {
                        ensure!(cursor.dwords == 0, "a branch is not the last packet of its command buffer");
                        cursor = self.jump(target)?;
                    }
                    Flow::Call(target) => {
                        ensure!(id.has_graphics(), "a compute ring can chain command buffers, but cannot call them");
                        ensure!(!is_called, "a called command buffer cannot call another");
                        self.run_buffer(target, true)?;
                    }
                }
                Ok(())
            });
            followed.map_err(|fault| {
                fault
                    .within(format_args!("{:?} at {address:#x} on {id}", packet.header.opcode))
                    .at(Role::Packet, address)
            })?;
        }
        Ok(())
    }

    fn jump(&mut self, target: Cursor) -> Result<Cursor> {
        self.jumps += 1;
        self.job.settings.watchdog.ensure_ring(self.jumps, self.counters.instructions()).map(|()| target)
    }

    fn execute(&mut self, packet: RawPacket, address: u64) -> Result<Flow> {
        if packet.header.predicated && self.skips_predicated {
            return Ok(Flow::Next);
        }
        if let Some(mut writes) = packet.register_writes() {
            return writes.try_for_each(|(reg, value)| self.write_register(reg, value)).map(|()| Flow::Next);
        }
        self.order(|timeline| timeline.begin(packet.header.opcode, address));
        match packet.header.opcode {
            Opcode::NOP => {}
            Opcode::INDIRECT_BUFFER if packet.body.len() == CondIndirectBuffer::DWORDS => {
                return self.branch(packet.parse()?).map(Flow::Branch);
            }
            Opcode::INDIRECT_BUFFER => {
                let IndirectBuffer { address, dwords, chain, valid } = packet.parse()?;
                ensure!(valid || self.id.has_graphics(), "a compute ring needs the valid bit");
                return Ok(if chain { Flow::Jump } else { Flow::Call }(Cursor { address, dwords }));
            }
            Opcode::COND_EXEC => {
                let CondExec { address, dwords } = packet.parse()?;
                return Ok(Flow::Skip(if self.fetch::<u32>(address)? == 0 { dwords } else { 0 }));
            }
            Opcode::LOAD_SH_REG_INDEX => self.load_registers(Space::Sh, packet.parse()?)?,
            Opcode::WRITE_DATA => self.write_data(packet.parse()?, &packet.body[WriteData::DWORDS..])?,
            Opcode::COPY_DATA => self.copy_data(packet.parse()?)?,
            Opcode::DMA_DATA => self.dma_data(packet.parse()?)?,
            Opcode::ATOMIC_MEM => self.atomic(packet.parse()?)?,
            Opcode::WAIT_REG_MEM => self.wait_for_memory(packet.parse()?)?,
            Opcode::EVENT_WRITE => self.event(packet)?,
            Opcode::RELEASE_MEM => self.release(packet.parse()?)?,
            Opcode::ACQUIRE_MEM => self.acquire(packet.parse()?)?,
            Opcode::DISPATCH_DIRECT => {
                let DispatchDirect { groups, initiator } = packet.parse()?;
                self.dispatch(groups, initiator)?;
            }
            Opcode::DISPATCH_INDIRECT => self.dispatch_indirect(packet)?,
            Opcode::DISPATCH_TASK_STATE_INIT => self.init_task_ring(packet.parse()?)?,
            _ if self.id.has_graphics() => self.execute_on_graphics_ring(packet)?,
            Opcode::DISPATCH_TASKMESH_DIRECT_ACE => self.dispatch_tasks_direct(packet.parse()?)?,
            Opcode::DISPATCH_TASKMESH_INDIRECT_MULTI_ACE => self.dispatch_tasks_indirect(packet.parse()?)?,
            opcode => return Err(fault!("packet {opcode:?} is unknown to a compute ring")),
        }
        Ok(Flow::Next)
    }

    /// As PAL uses the packet. RADV never does.
    fn branch(&self, packet: CondIndirectBuffer) -> Result<Cursor> {
        ensure!(packet.mode == CondIndirectBuffer::IF_THEN_ELSE, "a branch of mode {} is not modelled", packet.mode);
        ensure_aligned(packet.address, 8)?;
        let value = self.fetch::<u64>(packet.address)? & packet.mask;
        Ok(match super::wait::holds(value, packet.function, packet.reference)? {
            true => Cursor { address: packet.then_address, dwords: packet.then_dwords },
            false => Cursor { address: packet.else_address, dwords: packet.else_dwords },
        })
    }

    fn execute_on_graphics_ring(&mut self, packet: RawPacket) -> Result<()> {
        match packet.header.opcode {
            Opcode::PFP_SYNC_ME => self.order(|timeline| timeline.hold_prefetcher()),
            Opcode::CONTEXT_CONTROL => {
                let ContextControl { load, shadow, .. } = packet.parse()?;
                ensure!(load == 0 && shadow == 0, "register shadowing is not modelled");
            }
            Opcode::CLEAR_STATE => self.registers.clear_context(),
            Opcode::CONTEXT_REG_RMW => {
                let ContextRegRmw { target_reg, mask, value } = packet.parse()?;
                let reg = Space::Context.reg(target_reg);
                self.write_register(reg, self.registers.raw(reg)? & !mask | value & mask)?;
            }
            // The two load packets have the same body.
            Opcode::LOAD_CONTEXT_REG_INDEX => self.load_registers(Space::Context, packet.parse()?)?,
            Opcode::SET_BASE => {
                let SetBase { index, address } = packet.parse()?;
                ensure!(index == 1, "base {index} is not modelled");
                self.argument_bases[usize::from(packet.header.compute)] = Some(address);
            }
            Opcode::SET_PREDICATION => self.set_predication(packet.parse()?)?,
            Opcode::EVENT_WRITE_ZPASS => self.write_occlusion_counts(packet.parse::<EventWriteZpass>()?.address)?,
            _ => self.execute_draw(packet)?,
        }
        Ok(())
    }

    pub fn write_register(&mut self, reg: Reg, value: u32) -> Result<()> {
        ensure!(self.id.has_graphics() || reg.space() != Space::Context, "a compute ring has no {reg}");
        self.registers.write(reg, value)
    }

    /// The address of the indirect arguments that a graphics ring's packet names by `offset`.
    pub fn arguments(&self, header: Header, offset: u32) -> Result<u64> {
        let kind = if header.compute { "dispatches" } else { "draws" };
        let base = self.argument_bases[usize::from(header.compute)];
        base.map(|base| base + u64::from(offset)).ok_or_else(|| fault!("no SET_BASE has given the base for {kind}"))
    }

    fn load_registers(&mut self, space: Space, packet: LoadShRegIndex) -> Result<()> {
        let mut port = self.port_for(Client::PREFETCHER);
        for index in 0..packet.count {
            let [offset, value] = if packet.pairs {
                port.read(packet.address + 8 * u64::from(index))?
            } else {
                [packet.first_reg + index, port.read(packet.address + 4 * u64::from(index))?]
            };
            self.write_register(space.reg(offset), value)?;
        }
        Ok(())
    }

    fn set_predication(&mut self, packet: SetPredication) -> Result<()> {
        let is_set = match packet.source {
            PredicateSource::CLEAR => packet.run_if_set,
            PredicateSource::BOOL_32 => self.fetch::<u32>(packet.address)? != 0,
            PredicateSource::BOOL_64 => self.fetch::<u64>(packet.address)? != 0,
            source => return Err(fault!("predication on {source:?} is not modelled")),
        };
        self.skips_predicated = is_set != packet.run_if_set;
        Ok(())
    }
}

impl Cursor {
    /// Reads one packet only, since earlier packets may write later ones.
    fn fetch<'w>(&mut self, port: &mut Port, words: &'w mut Vec<u32>) -> Result<RawPacket<'w>> {
        let address = self.address;
        ensure_aligned(address, 4)?;
        let header = port.read(address)?;
        words.resize(RawPacket::body_dwords(header)?, 0);
        self.advance(1 + words.len() as u32)?;
        port.read_bytes(address + 4, bytemuck::cast_slice_mut(words))?;
        Ok(RawPacket { header: Header::unpack(&[header]), body: words })
    }

    fn advance(&mut self, dwords: u32) -> Result<()> {
        ensure!(
            dwords <= self.dwords,
            "a packet needs {dwords} dwords, but its command buffer has {} left",
            self.dwords
        );
        *self = Self { address: self.address + 4 * u64::from(dwords), dwords: self.dwords - dwords };
        Ok(())
    }
}
