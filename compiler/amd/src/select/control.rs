//! Turns regions into labels and edges. [`super::exec`] decides which lanes run.
//!
//! An if whose arm only exits becomes one conditional edge, and an empty arm becomes the edge around the other. A
//! divergent region that ends where a divergent region around it ends shares that one's label.

use ochre_hw::isa::Opcode::SEndpgm;
use ochre_ir::{self as ir, Region, RegionKind, Type, Value};

use super::{Scope, Selector};
use crate::mir::{Edge, EdgeKind, File, Flags, Label, LabelInfo, Op, Operand};

/// An open region. The first frame stands for the whole shader.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub region: Option<Region>,
    /// A loop's header; the end of anything else. Nothing for an if that became a conditional exit.
    pub label: Option<Label>,
    /// The start of an arm that is still to come.
    pub second_arm: Option<Label>,
    /// The frame at whose label this one's lanes meet again.
    pub merge: usize,
    pub is_divergent: bool,
    /// Whether any lanes have been sent to `label`.
    pub is_reached: bool,
    /// Whether lanes may be waiting at `label` by now.
    pub has_waiting: bool,
    /// The lanes that entered and have not left through an outer block.
    pub resume: Option<Operand>,
    /// Whether lanes may have left through an outer block.
    pub is_crossed: bool,
    /// The position of its first machine instruction.
    start: u32,
    outer_scope: Scope,
    outer_loop: Option<(Label, Value)>,
}

impl Selector<'_> {
    pub(super) fn begin_program(&mut self) {
        let label = self.new_label(None);
        self.open(None, Some(label), false);
    }

    pub(super) fn end_program(&mut self) {
        if let Frame { label: Some(label), is_reached: true, .. } = self.tables.frames[0] {
            if self.is_reachable {
                self.edge(EdgeKind::Jump, label);
            }
            self.place(label);
        }
        if self.program.insts.last().is_none_or(|last| last.op != Op::Return) {
            self.push(SEndpgm, &[], &[]).flags |= Flags::EFFECT | Flags::FENCE;
        }
    }

    /// Returns the last position that it has dealt with.
    pub(super) fn marker(&mut self, position: Value) -> Value {
        use ir::Op::*;
        let is_selected = self.is_reachable && self.uses.is_live(position);
        match self.shader[position].op {
            If(region) | Block(region) | Loop(region) if !is_selected => return self.shader[region].end,
            If(region) => return self.open_if(region),
            Block(region) => {
                let is_divergent = self.divergence.is_region_divergent(region);
                let (known, frame) = (self.known_exec(), self.open_merging(region, is_divergent));
                if is_divergent && frame == self.tables.frames[frame].merge {
                    self.tables.frames[frame].resume = known.or_else(|| Some(self.save_exec()));
                }
            }
            Loop(region) => self.open_loop(region),
            Exit(target) if self.is_reachable => self.exit(position, target),
            Else(_) if self.innermost().second_arm.is_some() => self.switch_arms(position),
            Else(region) | End(region) => {
                self.close(region, position);
                return self.shader[region].end;
            }
            _ => {}
        }
        position
    }

    pub(super) fn innermost(&mut self) -> &mut Frame {
        self.tables.frames.last_mut().expect("the shader's own frame never closes")
    }

    /// The next marker, or instruction that needs code, after `position`.
    fn next_live(&self, position: Value) -> Option<Value> {
        let mut position = position.next();
        while position.index() < self.shader.value_count() {
            match self.shader[position].op {
                ir::Op::If(region) | ir::Op::Block(region) | ir::Op::Loop(region) if !self.uses.is_live(position) => {
                    position = self.shader[region].end;
                }
                ir::Op::Param { .. } => {}
                op if op.is_marker() || self.uses.is_live(position) && !op.floats() => return Some(position),
                _ => {}
            }
            position = position.next();
        }
        None
    }

    pub(super) fn live_params(&self, region: Region) -> impl Iterator<Item = (usize, Value)> {
        self.shader.params(region).iter().copied().enumerate().filter(|&(_, param)| self.uses.is_live(param))
    }

    fn open(&mut self, region: Option<Region>, label: Option<Label>, is_divergent: bool) -> usize {
        let merge = self.tables.frames.len();
        self.tables.frames.push(Frame {
            region,
            label,
            second_arm: None,
            merge,
            is_divergent,
            is_reached: false,
            has_waiting: false,
            resume: None,
            is_crossed: false,
            start: self.program.insts.len() as u32,
            outer_scope: self.scope,
            outer_loop: self.current_loop,
        });
        merge
    }

    /// Returns the scope that was current.
    pub(super) fn open_scope(&mut self) -> Scope {
        self.tables.is_scope_open.push(true);
        std::mem::replace(&mut self.scope, Scope(self.tables.is_scope_open.len() as u32 - 1))
    }

    pub(super) fn close_scope(&mut self, outer: Scope) {
        self.tables.is_scope_open[std::mem::replace(&mut self.scope, outer).0 as usize] = false;
    }

    /// Opens an if or a block, and returns its frame.
    fn open_merging(&mut self, region: Region, is_divergent: bool) -> usize {
        let shared = if is_divergent && self.combine { self.frame_ending_with(region) } else { None };
        let label = shared.is_none().then(|| self.new_label(Some((region, is_divergent))));
        let frame = self.open(Some(region), label, is_divergent);
        self.tables.frames[frame].merge = shared.unwrap_or(frame);
        self.open_scope();
        frame
    }

    /// The frame where lanes next meet, if nothing happens between there and the end of `region`.
    fn frame_ending_with(&self, mut region: Region) -> Option<usize> {
        let has_params = |region| self.live_params(region).next().is_some();
        if has_params(region) {
            return None;
        }
        for frame in self.tables.frames.iter().rev() {
            let next = self.next_live(self.shader[region].end);
            let Some(outer) = frame.region else { return next.is_none().then_some(0) };
            let data = &self.shader[outer];
            let ends_here = next == Some(data.end)
                || next == Some(data.middle) && (!frame.is_divergent || frame.second_arm.is_none());
            if !ends_here || data.kind == RegionKind::Loop || has_params(outer) {
                return None;
            }
            if frame.is_divergent {
                return Some(frame.merge);
            }
            region = outer;
        }
        None
    }

    fn open_if(&mut self, region: Region) -> Value {
        let ir::RegionData { begin, middle, end, .. } = self.shader[region];
        let condition = self.shader[begin].args[0];
        let is_divergent = self.divergence.is_divergent(condition);
        let [first, second] = [begin, middle].map(|start| self.next_live(start).unwrap_or(end));
        for (marker, sense, resume_at) in [(first, true, middle), (second, false, begin)] {
            if let ir::Op::Exit(target) = self.shader[marker].op
                && self.exit_if(condition, sense, marker, target)
            {
                self.open(Some(region), None, false);
                return resume_at;
            }
        }

        let (known, frame) = (self.known_exec(), self.open_merging(region, is_divergent));
        let (sense, empty_arm, resume_at) = match (first == middle, second == end) {
            (_, true) => (true, Some(end), begin),
            (true, _) => (false, Some(middle), middle),
            _ => (true, None, begin),
        };
        let target = match empty_arm {
            Some(marker) => {
                self.accumulate_bools(frame, marker, Some((condition, !sense)));
                self.gather_args(frame, marker)
            }
            None => {
                let label = self.new_label(None);
                *self.tables.frames[frame].second_arm.insert(label)
            }
        };
        if is_divergent {
            let is_saved = empty_arm.is_none() || self.tables.frames[frame].merge == frame;
            let save = (is_saved && known.is_none()).then(|| self.new_mask());
            self.tables.frames[frame].resume = save.or(known.filter(|_| is_saved));
            self.fork(condition, sense, save, target);
        } else {
            self.branch_if(condition, !sense, target);
        }
        resume_at
    }

    pub(super) fn branch_if(&mut self, condition: Value, sense: bool, target: Label) {
        let scc = self.load_scc(condition) == sense;
        self.edge(EdgeKind::Branch(scc), target);
    }

    fn switch_arms(&mut self, marker: Value) {
        let index = self.tables.frames.len() - 1;
        let frame = self.tables.frames[index];
        let Some(second_arm) = frame.second_arm else { return };
        if self.is_reachable {
            self.accumulate_bools(index, marker, None);
            let end = self.gather_args(index, marker);
            self.edge(if frame.is_divergent { EdgeKind::Park } else { EdgeKind::Jump }, end);
            if frame.is_divergent {
                self.edge(EdgeKind::Pass, second_arm);
            }
        }
        self.tables.frames[index].second_arm = None;
        self.close_scope(frame.outer_scope);
        self.open_scope();
        self.place(second_arm);
        if let Some(entered) = frame.resume {
            self.flip_exec(entered);
        }
    }

    fn open_loop(&mut self, region: Region) {
        let ir::RegionData { begin, end, .. } = self.shader[region];
        // In a later iteration, lanes may wait where an exit further down the loop sent them.
        for index in 1..self.tables.frames.len() {
            let Frame { region: Some(outer), is_divergent: true, merge, .. } = self.tables.frames[index] else {
                continue;
            };
            let edges = self.shader.edges(outer);
            let mut inside =
                edges[edges.partition_point(|&edge| edge < begin)..].iter().take_while(|&&edge| edge < end);
            self.tables.frames[merge].has_waiting |= inside.any(|&exit| self.divergence.is_divergent(exit));
        }
        let header = self.new_label(Some((region, false)));
        self.program.labels[header.index()].is_loop = true;
        let frame = self.open(Some(region), Some(header), false);
        self.gather_args(frame, begin);
        self.edge(EdgeKind::Jump, header);
        self.open_scope();
        self.place(header);
        self.current_loop = Some((header, begin));
    }

    /// Ends a region whose last arm ends at `marker`.
    fn close(&mut self, region: Region, marker: Value) {
        let index = self.tables.frames.len() - 1;
        let frame = self.tables.frames[index];
        let is_loop = self.shader[region].kind == RegionKind::Loop;
        match frame.label {
            None if frame.merge == index => {
                for (&param, &arg) in self.shader.params(region).iter().zip(self.shader.operands(marker)) {
                    if self.is_reachable && self.uses.is_live(param) {
                        let operand = self.operand(arg);
                        self.tables.values[param.index()] =
                            super::Selected { operand, site: u32::MAX, ..self.tables.values[arg.index()] };
                    }
                }
                self.tables.frames.pop();
                return;
            }
            Some(label) if self.is_reachable => {
                self.accumulate_bools(index, marker, None);
                self.gather_args(index, marker);
                if is_loop {
                    self.detach_args_from(label);
                }
                self.push_edge(Edge { target: label, kind: EdgeKind::Jump, is_backward: is_loop });
                self.is_reachable = false;
            }
            _ => {}
        }
        let frame = self.tables.frames.pop().unwrap_or(frame);
        self.close_scope(frame.outer_scope);
        self.current_loop = frame.outer_loop;
        if let Some(label) = frame.label.filter(|_| frame.is_reached && !is_loop) {
            self.place(label);
            if let Some(resume) = frame.resume {
                self.restore_exec(resume, frame.is_crossed);
            }
            if self.combine && self.is_aside(region) {
                self.program.asides.push(frame.start..self.program.insts.len() as u32);
            }
        }
    }

    fn is_aside(&self, region: Region) -> bool {
        /// No load would move further.
        const MAX_VALUES: u32 = 256;
        let ir::RegionData { begin, end, .. } = self.shader[region];
        end.0 - begin.0 <= MAX_VALUES
            && self.shader.range(begin..end).all(|(_, inst)| match inst.op {
                ir::Op::Exit(target) => self.shader[target].begin >= begin,
                op => !matches!(op, ir::Op::Loop(_) | ir::Op::Ray(_) | ir::Op::Clock(_)),
            })
    }

    /// Copies arguments that are other parameters of the same loop, so that no spill slot is both read and written.
    fn detach_args_from(&mut self, header: Label) {
        let params = self.program.labels[header.index()].params.clone();
        for (index, param) in params.clone().enumerate() {
            let arg = self.tables.args[index];
            if let Some(file) = arg.file().filter(|_| params.contains(&arg.id) && arg.id != param) {
                self.tables.args[index] = self.build(file, &[arg]);
            }
        }
    }

    /// A label with the live parameters of a region. Where lanes arrive separately, parameters are vectors, and Bools
    /// are gathered by [`Self::accumulate_bools`].
    fn new_label(&mut self, merging: Option<(Region, bool)>) -> Label {
        let first = self.program.temps.len() as u32;
        let mut end = first;
        if let Some((region, is_divergent)) = merging {
            let (shader, is_gathered) = (self.shader, |ty| is_divergent && ty == Type::Bool);
            for &param in shader.params(region) {
                let ty = shader.ty(param);
                if self.uses.is_live(param) && !is_gathered(ty) {
                    let is_vector = ty != Type::Bool && (is_divergent || self.suits_vector(param, 2));
                    let operand =
                        self.program.new_temps(if is_vector { File::Vector } else { File::Scalar }, self.size_of(ty));
                    let selected = &mut self.tables.values[param.index()];
                    (selected.operand, selected.is_whole) = (operand, !self.divergence.is_divergent(param));
                }
            }
            end = self.program.temps.len() as u32;
            for &param in shader.params(region) {
                if self.uses.is_live(param) && is_gathered(shader.ty(param)) {
                    let none = [Operand::ZERO; 2];
                    self.tables.values[param.index()].operand =
                        self.build(File::Scalar, &none[..self.program.mask_size()]);
                }
            }
        }
        self.label_with(first..end)
    }

    pub(super) fn label_with(&mut self, params: std::ops::Range<u32>) -> Label {
        let outer_loop = self.current_loop.map(|(header, _)| header);
        self.program.labels.push(LabelInfo { params, is_loop: false, outer_loop });
        Label(self.program.labels.len() as u32 - 1)
    }

    /// Whether a value is divergent or, looking `depth` steps back, will be computed by the vector unit anyway.
    fn suits_vector(&self, value: Value, depth: u32) -> bool {
        let inst = &self.shader[value];
        self.divergence.is_divergent(value)
            || match inst.op {
                ir::Op::Float(..) => true,
                ir::Op::Convert(to) => !matches!(to, ir::Convert::F32ToU32 | ir::Convert::F32ToS32),
                _ if depth == 0 => false,
                ir::Op::Select => inst.args[1..3].iter().any(|&arm| self.suits_vector(arm, depth - 1)),
                ir::Op::Param { region, index } => {
                    self.shader.incoming(region, index).take(4).any(|arg| self.suits_vector(arg, depth - 1))
                }
                _ => false,
            }
    }

    /// Prepares the arguments that `marker` passes to a frame for the next edge, and returns the label to go to.
    pub(super) fn gather_args(&mut self, frame: usize, marker: Value) -> Label {
        let Frame { region, merge, is_divergent, .. } = self.tables.frames[frame];
        let (shader, args) = (self.shader, self.shader.operands(marker));
        for (index, &param) in region.map_or(&[][..], |region| shader.params(region)).iter().enumerate() {
            let is_bool = shader.ty(param) == Type::Bool;
            if !self.uses.is_live(param) || is_bool && is_divergent {
                continue;
            }
            let to = self.tables.values[param.index()];
            let whole = args.get(index).filter(|_| is_bool && to.is_whole).map(|&arg| self.whole_mask(arg));
            for offset in 0..to.operand.size() {
                let word = match (whole, args.get(index)) {
                    (Some(mask), _) => mask.part(offset, 1),
                    (_, Some(&arg)) => self.part(arg, offset),
                    _ => Operand::NONE,
                };
                let word = if to.operand.is_vector() { word } else { self.first_lane(word) };
                self.tables.args.push(word);
            }
        }
        let meeting = &mut self.tables.frames[merge];
        meeting.is_reached = true;
        meeting.label.expect("lanes meet at a label")
    }

    pub(super) fn edge(&mut self, kind: EdgeKind, target: Label) {
        self.push_edge(Edge { target, kind, is_backward: false });
    }

    fn push_edge(&mut self, edge: Edge) {
        let inst = self.program.push(Op::Edge(edge), &[], &self.tables.args);
        inst.flags.set(Flags::READS_SCC, matches!(edge.kind, EdgeKind::Branch(_)));
        self.tables.args.clear();
        if matches!(edge.kind, EdgeKind::Fork | EdgeKind::Park)
            && let Some(frame) = self.tables.frames.iter_mut().rfind(|frame| frame.label == Some(edge.target))
        {
            frame.has_waiting = true;
        }
    }

    pub(super) fn place(&mut self, label: Label) {
        self.program.push(Op::Label(label), &[], &[]);
        self.exec_epoch += 1;
        (self.scc, self.is_reachable) = (None, true);
    }
}
