//! What a barrier becomes: a place for its waits, `s_barrier`, and invalidations.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{self, Buffer, Salu, Sgpr, Vgpr};
use ochre_ir::{Barrier, Modes, Scope, Semantics};

use super::Lowering;
use crate::machine::{Class, Node};
use crate::mir::{self, Flags, Program};
use crate::schedule::Unit;

impl Lowering<'_> {
    /// A wave's own accesses stay in order. The waves of a compute unit share a first-level cache, and those of a
    /// shader array the second.
    pub(super) fn barrier(&mut self, barrier: Barrier) {
        let has_other_waves = self.resources.waves_per_workgroup > 1;
        let modes = match barrier.memory {
            _ if barrier.semantics.is_empty() => Modes::empty(),
            Scope::Device | Scope::Workgroup if has_other_waves => barrier.modes,
            Scope::Device => barrier.modes - Modes::SHARED,
            _ => Modes::empty(),
        };
        self.code.nodes.push(Node::without_inst(Class::Fence(Barrier { modes, ..barrier })));
        if barrier.execution >= Scope::Workgroup && has_other_waves {
            self.push(Salu::control(SBarrier, 0));
            // GLSL puts its memory barrier first, but until all waves arrive one may fetch a stale line again.
            let earlier = self.code.nodes.iter().rev().skip(2);
            let invalidations =
                earlier.take_while(|node| matches!(node.inst.op(), BufferGl0Inv | BufferGl1Inv)).count();
            let first = self.code.nodes.len() - 2 - invalidations;
            self.code.nodes[first..].rotate_left(invalidations);
        }
        let acquires = barrier.semantics.contains(Semantics::ACQUIRE) && modes.intersects(Modes::BUFFER | Modes::IMAGE);
        if acquires && *self.can_read_stale.get_or_insert_with(|| can_read_stale(self.program)) {
            let is_device = barrier.memory == Scope::Device;
            let caches = [(BufferGl1Inv, is_device), (BufferGl0Inv, is_device || self.resources.spans_compute_units)];
            for (opcode, _) in caches.into_iter().filter(|&(_, is_stale)| is_stale) {
                self.push(Buffer::new(opcode, Vgpr(0), Sgpr(0), 0));
            }
        }
    }
}

/// Whether any load could find in a cache what another wave has since overwritten. If none can, nothing need be
/// invalidated.
fn can_read_stale(program: &Program) -> bool {
    let is_cached =
        |inst: &mir::Inst| !inst.flags.contains(Flags::READ_ONLY) && !inst.cache.contains(isa::CachePolicy::GLC);
    let is_load = |inst: &mir::Inst| inst.opcode().is_some_and(|opcode| opcode.has(isa::Flags::LOAD));
    program.uses_stack
        || program.insts.iter().any(|inst| Unit::of(inst) == Some(Unit::Vector) && is_load(inst) && is_cached(inst))
}
