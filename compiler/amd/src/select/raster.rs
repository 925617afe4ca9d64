//! What the graphics stages say to the fixed-function hardware, and a fragment shader's helper lanes.
//!
//! A fragment shader that needs its quads starts with their helper lanes switched on, and keeps the mask of live lanes
//! aside; demotion strikes lanes from that mask. Until the last such need is past, each effect runs under it as if in
//! an if. From then on only live lanes run.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{CachePolicy, Dpp, DppControl, ExportTarget, Message};
use ochre_ir::{self as ir, LaneOp, RasterOp, Space, Value};

use super::Selector;
use super::emit::{AND_NOT, NOT};
use crate::mir::{File, Flags, Operand, Reg};

/// A fragment shader's state while lanes that are not live may be running.
#[derive(Clone, Copy)]
pub(super) struct Helpers {
    pub live: Operand,
    /// The last instruction that needs them.
    pub needed_until: Value,
    /// Whether they can export too. They cover no sample, but a demoted lane does.
    can_export: bool,
}

/// Whether a helper lane must not run this.
pub(super) fn is_visible_effect(op: ir::Op) -> bool {
    match op {
        ir::Op::Store(access) | ir::Op::Atomic(_, access) => access.space != Space::Scratch,
        ir::Op::Image(image) => image.writes(),
        _ => false,
    }
}

/// Such an export takes half of a pixel's data from the neighbouring lane, which may be a helper.
fn is_dual_source(target: u8) -> bool {
    target >= ExportTarget::dual_source(0).0
}

impl Selector<'_> {
    pub(super) fn start_helpers(&mut self) {
        let (mut last_quad_use, mut last_query, mut first_export) = (None, None, None);
        let (mut last_lane_op, mut runs_to_exports) = (None, false);
        for (value, inst) in self.shader.iter().filter(|&(value, _)| self.uses.is_live(value)) {
            match inst.op {
                ir::Op::Image(image) if image.needs_quad() || image.op == ir::ImageOp::QueryLevel => {
                    last_quad_use = Some(value)
                }
                ir::Op::Lanes(LaneOp::QuadPermute(_) | LaneOp::Reduce(_, 4)) => last_quad_use = Some(value),
                op if op.loads_parameter() => last_quad_use = Some(value),
                ir::Op::Lanes(_) => last_lane_op = Some(value),
                ir::Op::Raster(RasterOp::IsHelper) => last_query = Some(value),
                // No lane may be left, and only the exports can run like that.
                ir::Op::Raster(RasterOp::Demote) => runs_to_exports = true,
                ir::Op::Raster(RasterOp::Export { target, .. }) => {
                    first_export = first_export.or(Some(value));
                    if is_dual_source(target) {
                        (last_quad_use, runs_to_exports) = (Some(value), true);
                    }
                }
                _ => {}
            }
        }
        // Once there are helpers, they take part in every subgroup operation, so that all agree on who is active.
        if last_quad_use.is_some() || self.shader.info.fragment.contains(ir::FragmentModes::FULL_QUADS) {
            last_quad_use = last_quad_use.max(last_lane_op);
        }
        let before_exports = Value(first_export.map_or(u32::MAX, |export| export.0 - 1));
        let needed_until = if runs_to_exports { Some(before_exports) } else { last_quad_use.max(last_query) };
        let Some(needed_until) = needed_until else { return };
        self.helpers = Some(Helpers {
            live: self.save_exec(),
            needed_until: needed_until.min(before_exports),
            can_export: !runs_to_exports,
        });
        if last_quad_use.is_some() {
            self.enable_quads();
        }
    }

    /// Whether helper lanes that are no longer needed should leave before this. Until then they do no harm, and loads
    /// can move up past the point where they are last needed.
    pub(super) fn minds_helpers(&self, helpers: Helpers, value: Value, inst: &ir::Inst) -> bool {
        match inst.op {
            // A helper's address may be anything.
            ir::Op::Load(access) if access.space != Space::Buffer => self.divergence.is_divergent(value),
            ir::Op::Raster(RasterOp::Export { .. }) => !helpers.can_export,
            op => op.is_marker() || op.has_effect() || matches!(op, ir::Op::Lanes(_)),
        }
    }

    pub(super) fn set_m0(&mut self, word: Operand) {
        self.push(SMovB32, &[Operand::fixed(Reg::M0, 1)], &[word]).flags |= Flags::EFFECT | Flags::FENCE;
    }

    pub(super) fn raster(&mut self, op: RasterOp, inst: &ir::Inst) -> Option<Operand> {
        let [a, b, c, d] = inst.args;
        match op {
            RasterOp::Interpolate(word) => {
                let (i, j) = (self.vector(a), self.vector(b));
                let parameter = self.load_parameter(word);
                let partial = self.valu(VInterpP10F32, &[parameter, i, parameter]);
                return Some(self.valu(VInterpP2F32, &[parameter, j, partial]));
            }
            RasterOp::Parameter { word, vertex } => {
                let (parameter, def) = (self.load_parameter(word), self.program.new_temps(File::Vector, 1));
                let control = DppControl::quad_perm([vertex % 3; 4]);
                self.push(VMovB32, &[def], &[parameter]).dpp =
                    Dpp::Row { control, row_mask: 0xf, bank_mask: 0xf, bound_zero: true, fetch_inactive: true };
                return Some(def);
            }
            RasterOp::IsHelper => return Some(self.mask_op(NOT, &[self.helpers?.live])),
            RasterOp::Demote => {
                let demoted = self.lanes_where(a, true);
                self.update_mask(AND_NOT, self.helpers?.live, demoted);
            }
            RasterOp::Export { target, channels, done } => {
                let is_enabled = |channel: usize| channels >> channel & 1 != 0;
                let copies = (0..4).any(|channel| is_enabled(channel) && !self.part(a, channel).is_vector());
                let live = (copies && is_dual_source(target)).then(|| self.save_exec());
                if live.is_some() {
                    self.enable_quads();
                }
                let srcs: [Operand; 4] = std::array::from_fn(|channel| match is_enabled(channel) {
                    false => Operand::NONE,
                    true => self.word_in_vector(self.part(a, channel)),
                });
                if let Some(live) = live {
                    self.restore_exec(live, false);
                }
                let has_row = inst.operands().len() > 1;
                if has_row {
                    let row = self.scalar(b);
                    self.set_m0(row);
                }
                let export = self.push(Exp, &[], &srcs);
                export.imm = i32::from(target) | i32::from(done) << 8 | i32::from(has_row) << 9;
                export.flags |= Flags::EFFECT | Flags::FENCE;
            }
            RasterOp::Allocate => {
                let counts = self.scalar(a);
                self.set_m0(counts);
                let message = self.push(SSendmsg, &[], &[]);
                message.imm = Message::GS_ALLOC_REQ.0.into();
                message.flags |= Flags::EFFECT | Flags::FENCE;
            }
            RasterOp::StoreAttribute(parameter) => {
                let srcs = [self.scalar_register(a), self.vector(b), self.scalar_register(c), self.vector(d)];
                let store = self.push(BufferStoreB128, &[], &srcs);
                (store.imm, store.cache) = (16 * i32::from(parameter), CachePolicy::GLC);
                store.flags |= Flags::EFFECT | Flags::INDEXED;
            }
        }
        Some(Operand::NONE)
    }

    /// The load writes whole quads. Where a quad may be split, its other lanes' values must not be in the way.
    fn load_parameter(&mut self, word: u8) -> Operand {
        let def =
            if self.have_lanes_parted() { self.whole_wave(0, 1) } else { self.program.new_temps(File::Vector, 1) };
        let load = self.push(LdsParamLoad, &[def], &[]);
        load.imm = word.into();
        load.flags |= Flags::READ_ONLY;
        def
    }
}
