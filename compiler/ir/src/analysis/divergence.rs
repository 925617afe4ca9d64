//! Finds the values that may differ between the active lanes of a wave, and the regions where lanes part.
//!
//! Needs every value that leaves a loop to do so through a parameter, as after any pass. One forward sweep, in which
//! a loop is swept again if its back edge changed a parameter. Facts only ever turn divergent, so that is rare. Where
//! sweeps add up all the same, as along a chain of parameters, a worklist takes the facts the rest of the way.

use crate::memory::Space;
use crate::op::{Input, LaneOp, Op};
use crate::ray::RayOp;
use crate::shader::{Inst, Region, RegionKind, Shader, Value};
use crate::stage::{Builtin, StageOp};

/// How many sweeps' worth of instructions are visited before the worklist is worth its cost.
const SWEEPS: usize = 16;

pub struct Divergence {
    values: Vec<bool>,
    regions: Vec<bool>,
    across_waves: bool,
}

impl Divergence {
    pub fn of(shader: &Shader) -> Self {
        Self::find(shader, false)
    }

    /// Also counts what may differ only between the waves of a workgroup.
    pub fn in_workgroup(shader: &Shader) -> Self {
        Self::find(shader, shader.info.waves() > 1)
    }

    fn find(shader: &Shader, across_waves: bool) -> Self {
        let (values, regions) = (vec![false; shader.value_count()], vec![false; shader.region_count()]);
        let mut facts = Self { values, regions, across_waves };
        let mut open: Vec<Region> = Vec::new();
        // By region: the latest exit that passed through it.
        let mut last_crossed = vec![Value(0); shader.region_count()];
        let mut position = Value(0);
        let (mut visits, mut patience) = (0, SWEEPS * shader.value_count());
        while position.index() < shader.value_count() {
            visits += 1;
            if visits == patience {
                facts.spread(shader);
                // Only a sweep follows exits.
                (position, patience) = (Value(0), 2 * patience);
                open.clear();
            }
            let inst = &shader[position];
            match inst.op {
                Op::If(region) => {
                    facts.regions[region.index()] = facts.is_divergent(inst.args[0]);
                    open.push(region);
                }
                Op::Block(region) => open.push(region),
                Op::Loop(region) => {
                    facts.merge(shader, region, false);
                    open.push(region);
                }
                Op::Exit(target) => {
                    let depth = open.iter().rposition(|&region| region == target).map_or(0, |i| i + 1);
                    let was_divergent = facts.is_region_divergent(target);
                    facts.exit(shader, position, target, &open[depth..]);
                    open[depth..].iter().for_each(|region| last_crossed[region.index()] = position);
                    // In the next iteration, an earlier exit through this block finds lanes waiting at its end.
                    if facts.is_region_divergent(target) != was_divergent
                        && let Some(inner) = open[depth..].iter().position(|&r| shader[r].kind == RegionKind::Loop)
                        && last_crossed[target.index()] > shader[open[depth + inner]].begin
                    {
                        position = shader[open[depth + inner]].begin;
                        open.truncate(depth + inner + 1);
                    }
                }
                Op::End(region) if shader[region].kind == RegionKind::Loop => {
                    if facts.merge(shader, region, false) {
                        position = shader[region].begin;
                    } else {
                        open.pop();
                    }
                }
                Op::End(region) => {
                    let lanes_took_different_paths = facts.regions[region.index()] && Self::paths_mix(shader, region);
                    facts.merge(shader, region, lanes_took_different_paths);
                    open.pop();
                }
                Op::Param { .. } => {}
                _ => facts.values[position.index()] = facts.of_inst(shader, inst),
            }
            position = position.next();
        }
        facts
    }

    /// For an `Exit`: whether other lanes wait to run, or to go on, inside its block. If none do, it is a plain jump.
    #[inline]
    pub fn is_divergent(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    /// An if with a divergent condition, a block with a divergent exit, or a loop that a divergent exit leaves.
    pub fn is_region_divergent(&self, region: Region) -> bool {
        self.regions[region.index()]
    }

    /// Follows every divergent value to all that it reaches through operands, arguments and the conditions of ifs.
    #[cold]
    fn spread(&mut self, shader: &Shader) {
        let mut flows: Vec<(Value, Value)> = Vec::new();
        for (value, inst) in shader.iter() {
            match inst.op {
                Op::If(region) if Self::paths_mix(shader, region) => {
                    flows.extend(shader.params(region).iter().map(|&param| (inst.args[0], param)));
                }
                Op::Else(region) | Op::Loop(region) | Op::End(region) | Op::Exit(region) => {
                    flows.extend(shader.operands(value).iter().copied().zip(shader.params(region).iter().copied()));
                }
                op if op.is_marker() => {}
                _ => flows.extend(inst.operands().iter().map(|&operand| (operand, value))),
            }
        }
        flows.sort_unstable();
        let mut pending =
            Vec::from_iter(shader.iter().map(|(value, _)| value).filter(|&value| self.is_divergent(value)));
        while let Some(source) = pending.pop() {
            let first = flows.partition_point(|flow| flow.0 < source);
            for &(_, user) in flows[first..].iter().take_while(|flow| flow.0 == source) {
                let inst = &shader[user];
                if !self.is_divergent(user) && (matches!(inst.op, Op::Param { .. }) || self.of_inst(shader, inst)) {
                    self.values[user.index()] = true;
                    pending.push(user);
                }
            }
        }
    }

    /// An if with one arm that reaches its end gives all remaining lanes that arm's values.
    fn paths_mix(shader: &Shader, region: Region) -> bool {
        shader[region].kind == RegionKind::Block || shader.edges(region).len() > 1
    }

    fn exit(&mut self, shader: &Shader, marker: Value, target: Region, crossed: &[Region]) {
        let parts_lanes = |region: &Region| self.regions[region.index()] && shader[*region].kind != RegionKind::Loop;
        let Some(innermost) = crossed.iter().rposition(parts_lanes) else { return };
        self.values[marker.index()] = true;
        self.regions[target.index()] = true;
        for &region in crossed[..innermost].iter().filter(|&&region| shader[region].kind == RegionKind::Loop) {
            self.regions[region.index()] = true;
        }
    }

    /// Returns whether a parameter became divergent.
    fn merge(&mut self, shader: &Shader, region: Region, all: bool) -> bool {
        let mut changed = false;
        for (index, &param) in shader.params(region).iter().enumerate() {
            if !self.is_divergent(param)
                && (all || shader.incoming(region, index as u32).any(|argument| self.is_divergent(argument)))
            {
                self.values[param.index()] = true;
                changed = true;
            }
        }
        changed
    }

    fn of_inst(&self, shader: &Shader, inst: &Inst) -> bool {
        match inst.op {
            Op::Input(Input::LocalId(_) | Input::WaveId) | Op::Lanes(_) | Op::Clock(_) if self.across_waves => true,
            Op::Stage(StageOp::Builtin(Builtin::DrawIndex | Builtin::ViewIndex)) => false,
            Op::Input(Input::LocalId(axis)) => {
                // Waves are filled in x, then y, then z, so whole waves can share an outer coordinate.
                let inner: u32 = shader.info.workgroup_size[..axis as usize].iter().product();
                !inner.is_multiple_of(shader.info.wave_size)
            }
            Op::Input(Input::LaneId | Input::Vector(_)) | Op::Atomic(..) | Op::Stage(_) | Op::Raster(_) => true,
            Op::Ray(op) => !matches!(op, RayOp::Descriptor | RayOp::Frame),
            Op::Node(_) => true,
            Op::Image(image) if image.writes() || image.needs_quad() => true,
            Op::Load(access) if matches!(access.space, Space::Scratch | Space::Local) => true,
            Op::Lanes(LaneOp::Ballot | LaneOp::ReadFirst | LaneOp::ReadLane) => false,
            Op::Lanes(LaneOp::Reduce(_, cluster)) => u32::from(cluster) < shader.info.wave_size,
            Op::Lanes(LaneOp::Shuffle) => self.is_divergent(inst.args[0]) && self.is_divergent(inst.args[1]),
            Op::Lanes(LaneOp::ShuffleXor(_) | LaneOp::QuadPermute(_)) => self.is_divergent(inst.args[0]),
            Op::Lanes(_) => true,
            _ => inst.operands().iter().any(|&operand| self.is_divergent(operand)),
        }
    }
}
