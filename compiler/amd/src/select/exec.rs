//! Decides which lanes run. All writes of EXEC are here.
//!
//! A divergent region keeps the mask that entered it, and restores it at its end. Lanes that exit are switched off,
//! and struck from the masks of the regions that they pass through; so no mask of waiting lanes is needed. Whenever
//! EXEC may have become empty, the wave skips to the next place where lanes can be waiting. Code therefore never runs
//! without an active lane, unless a later pass finds it harmless and drops the skip.

use ochre_hw::isa::Opcode::*;
use ochre_ir::{Region, RegionKind, Stage, Type, Value};

use super::Selector;
use super::emit::{AND, AND_NOT, MOVE, OR, Sized};
use crate::Error;
use crate::mir::{EdgeKind, File, Flags, Kind, Label, Operand};

impl Selector<'_> {
    /// Whether some lanes that began the shader may be switched off.
    pub(super) fn is_divergent_here(&self) -> bool {
        self.tables.frames.iter().any(|frame| frame.is_divergent)
    }

    /// Like [`Self::is_divergent_here`], but a block that no lane has left yet does not count.
    pub(super) fn have_lanes_parted(&self) -> bool {
        let is_block = |region: Region| self.shader[region].kind == RegionKind::Block;
        self.tables.frames.iter().any(|it| it.has_waiting || it.is_divergent && !it.region.is_some_and(is_block))
    }

    /// Whether every lane of the wave is active.
    pub(super) fn is_wave_full(&self) -> bool {
        let starts_full = match self.shader.info.stage {
            Stage::Vertex | Stage::Mesh => true,
            Stage::Fragment => false,
            stage if stage.is_function() => false,
            _ => self.shader.info.invocations().is_multiple_of(self.program.wave.lanes()),
        };
        starts_full && !self.is_divergent_here()
    }

    /// EXEC, if a region that starts here need not save it. No lane can exit such a region to an outer one, which would
    /// then be divergent.
    pub(super) fn known_exec(&self) -> Option<Operand> {
        (self.combine && self.is_wave_full()).then(|| self.constant_mask(true))
    }

    /// Switches on every quad that has an active lane.
    pub(super) fn enable_quads(&mut self) {
        self.push(self.for_masks([SWqmB32, SWqmB64]), &[self.exec()], &[self.exec()]);
    }

    /// Leaves only the `live` lanes running, unless a region is open, whose end would bring the others back.
    pub(super) fn dismiss_helpers(&mut self, live: Operand) {
        if self.tables.frames.len() == 1 && self.is_reachable {
            self.restore_exec(live, false);
            self.helpers = None;
        }
    }

    /// Selects one instruction, to run only on the active lanes among `lanes`.
    pub(super) fn on_lanes(&mut self, lanes: Operand, value: Value) -> Result<(), Error> {
        let inst = &self.shader[value];
        let size = if self.uses.count(value) > 0 { inst.ty.words().into() } else { 0 };
        let result = self.program.new_temps(File::Vector, size);
        let end = self.label_with(result.id..result.id + size as u32);
        let entered = self.mask_op([SAndSaveexecB32, SAndSaveexecB64], &[lanes]);
        self.tables.args.extend((0..size).map(|_| Operand::NONE));
        self.edge(EdgeKind::Fork, end);
        self.edge(EdgeKind::Skip, end);

        let outer_scope = self.open_scope();
        self.instruction(value, inst)?;
        let computed = std::mem::replace(&mut self.tables.values[value.index()].operand, result);
        self.tables.args.extend((0..size).map(|offset| computed.part(offset, 1)));
        self.edge(EdgeKind::Jump, end);
        self.close_scope(outer_scope);
        self.place(end);
        self.restore_exec(entered, false);
        Ok(())
    }

    pub(super) fn save_exec(&mut self) -> Operand {
        self.mask_op(MOVE, &[self.exec()])
    }

    /// Enables every lane, and returns the mask to restore.
    pub(super) fn enable_all_lanes(&mut self) -> Operand {
        self.mask_op([SOrSaveexecB32, SOrSaveexecB64], &[self.constant_mask(true)])
    }

    pub(super) fn restore_exec(&mut self, mask: Operand, may_be_empty: bool) {
        self.push(self.for_masks(MOVE), &[self.exec()], &[mask]);
        if may_be_empty {
            self.go_to_waiting(EdgeKind::Skip);
        }
    }

    /// Switches from the first arm of an if to the second.
    pub(super) fn flip_exec(&mut self, entered: Operand) {
        self.push(self.for_masks(AND_NOT), &[self.exec()], &[entered, self.exec()]);
        self.go_to_waiting(EdgeKind::Skip);
    }

    fn go_to_waiting(&mut self, kind: EdgeKind) {
        let waiting = self.tables.frames.iter().rev().find_map(|frame| {
            frame.second_arm.filter(|_| frame.is_divergent).or(frame.label.filter(|_| frame.has_waiting))
        });
        // With nowhere to go, the lanes that are missing are in a loop that never ends.
        if let Some(label) = waiting {
            self.edge(kind, label);
        }
    }

    /// Keeps the lanes in which `condition` equals `keep`, and sends the others to `target` with the gathered arguments.
    pub(super) fn fork(&mut self, condition: Value, keep: bool, save: Option<Operand>, target: Label) {
        let is_only_use = self.uses.count(condition) == 1;
        let (condition, polarity) = self.peel_not(condition);
        let (keep, exec) = (keep == polarity, self.exec());
        let is_absorbed = is_only_use && self.uses.count(condition) == 1 && self.is_near(condition);
        let comparison = if is_absorbed { self.vector_comparison(condition) } else { None };
        let comparison = comparison
            .and_then(|(opcode, srcs)| Some((if keep { opcode } else { opcode.inverted()? }.writing_exec()?, srcs)));
        if let Some((opcode, srcs)) = comparison {
            if let Some(save) = save {
                self.push(self.for_masks(MOVE), &[save], &[exec]);
            }
            self.valu_to(opcode, &[exec], &srcs);
        } else {
            let mask = self.operand(condition);
            let saving =
                if keep { [SAndSaveexecB32, SAndSaveexecB64] } else { [SAndNot0SaveexecB32, SAndNot0SaveexecB64] };
            match save {
                Some(save) => self.push(self.for_masks(saving), &[save], &[mask]),
                None => self.push(self.for_masks(if keep { AND } else { AND_NOT }), &[exec], &[exec, mask]),
            };
        }
        self.edge(EdgeKind::Fork, target);
        self.go_to_waiting(EdgeKind::Skip);
    }

    fn frame_of(&self, block: Region) -> usize {
        self.tables.frames.iter().rposition(|frame| frame.region == Some(block)).expect("an exit is inside its block")
    }

    pub(super) fn exit(&mut self, marker: Value, block: Region) {
        let frame = self.frame_of(block);
        self.accumulate_bools(frame, marker, None);
        let label = self.gather_args(frame, marker);
        if self.divergence.is_divergent(marker) {
            self.edge(EdgeKind::Park, label);
            self.strike_from_crossed(frame, None);
            self.go_to_waiting(EdgeKind::Pass);
        } else {
            self.edge(EdgeKind::Jump, label);
        }
        self.is_reachable = false;
    }

    /// Exits the lanes in which `condition` equals `sense`. Returns false if that takes a branch around the exit.
    pub(super) fn exit_if(&mut self, condition: Value, sense: bool, marker: Value, block: Region) -> bool {
        let frame = self.frame_of(block);
        if self.divergence.is_divergent(condition) {
            self.accumulate_bools(frame, marker, Some((condition, sense)));
            self.strike_from_crossed(frame, Some((condition, sense)));
            let label = self.gather_args(frame, marker);
            self.fork(condition, !sense, None, label);
            return true;
        }
        let has_bools = self.live_params(block).any(|(_, param)| self.shader.ty(param) == Type::Bool);
        let is_plain = !(self.divergence.is_divergent(marker) || self.tables.frames[frame].is_divergent && has_bools);
        if is_plain {
            let label = self.gather_args(frame, marker);
            self.branch_if(condition, sense, label);
        }
        is_plain
    }

    /// The lanes that take an edge: those that meet a condition, or else all active ones.
    fn leaving_lanes(&mut self, only_if: Option<(Value, bool)>) -> Operand {
        only_if.map_or(self.exec(), |(condition, sense)| self.lanes_where(condition, sense))
    }

    pub(super) fn update_mask(&mut self, opcode: Sized, mask: Operand, lanes: Operand) {
        self.push(self.for_masks(opcode), &[mask], &[mask, lanes, mask]).flags |=
            Flags::TIED | Flags::EFFECT | Flags::FENCE;
    }

    fn strike_from_crossed(&mut self, target: usize, only_if: Option<(Value, bool)>) {
        let mut leaving = None;
        for index in target + 1..self.tables.frames.len() {
            if let Some(resume) = self.tables.frames[index].resume {
                self.tables.frames[index].is_crossed = true;
                let lanes = *leaving.get_or_insert_with(|| self.leaving_lanes(only_if));
                self.update_mask(AND_NOT, resume, lanes);
            }
        }
    }

    /// Adds the leaving lanes' bits to each Bool parameter of a divergent region. The masks start empty.
    pub(super) fn accumulate_bools(&mut self, frame: usize, marker: Value, only_if: Option<(Value, bool)>) {
        let Some(region) = self.tables.frames[frame].region.filter(|_| self.tables.frames[frame].is_divergent) else {
            return;
        };
        let mut leaving = None;
        for (&param, &arg) in self.shader.params(region).iter().zip(self.shader.operands(marker)) {
            if !self.uses.is_live(param) || self.shader.ty(param) != Type::Bool {
                continue;
            }
            let bits = self.operand(arg);
            if bits.kind == Kind::Undefined || bits == self.constant_mask(false) {
                continue;
            }
            let lanes = *leaving.get_or_insert_with(|| self.leaving_lanes(only_if));
            let set = match only_if {
                _ if bits.kind == Kind::Constant => lanes,
                None => self.lanes_where(arg, true),
                Some(_) => self.mask_op(AND, &[bits, lanes]),
            };
            self.update_mask(OR, self.tables.values[param.index()].operand, set);
        }
    }
}
