//! What every pass stands on: one sweep that feeds a shader's live instructions to a new builder.
//!
//! That alone removes dead code, folds branches and simplifies. Parameters become the builder's variables, so a pass
//! can change control flow without repairing SSA. The sweep also puts ifs in canonical form: an arm that exits comes
//! first, an empty arm comes last, and a block with a few conditional exits becomes nested ifs.

use smallvec::SmallVec;

use crate::analysis::{Uses, uses_out_of_scope};
use crate::builder::{Builder, Label, Variable};
use crate::op::Op;
use crate::shader::{Flags, Inst, Region, RegionKind, Shader, Value};

/// Each nested if holds a lane mask, where a block needs only one.
const MAX_NESTED_EXITS: usize = 4;

pub trait Pass {
    fn begin(&mut self, _: &mut Rebuild) {}

    fn end(&mut self, _: &mut Rebuild) {}

    /// Emits what replaces an instruction other than a marker or a floating value. `None` copies it.
    fn rewrite(&mut self, _: &mut Rebuild, _: Value) -> Option<Value> {
        None
    }

    /// Whether to run both arms of an if, which has no exits or loops, and select its results.
    fn flattens(&mut self, _: &Rebuild, _: Region) -> bool {
        false
    }

    /// How many copies of a loop's body to put before it. If the last one cannot repeat, the loop is gone.
    fn peels(&mut self, _: &mut Rebuild, _: Region) -> u32 {
        0
    }
}

/// A pass that adds nothing to the sweep.
impl Pass for () {}

/// The state of an old region that is being copied.
enum Open {
    /// `swapped`: the second arm is being copied first.
    If {
        swapped: bool,
    },
    Flat {
        condition: Value,
        first_arm: SmallVec<[Value; 8]>,
    },
    Block,
    /// A block that becomes nested ifs, one for each exit, of which this many have begun.
    BlockAsIfs(u32),
    /// One of the ifs that a block becomes. The rest of the block is its second arm, and the block's end closes it.
    FirstArmOfBlock,
    Loop,
    Peeling {
        copies_left: u32,
    },
}

#[derive(Clone, Copy, Default)]
struct Target {
    /// The first of the variables that stand for the region's live parameters.
    variables: Option<Variable>,
    /// A block's label, unless it becomes ifs.
    label: Option<Label>,
}

/// A value that is used outside its scope. It travels in a variable, as if it were a parameter of each region it leaves.
#[derive(Clone, Copy)]
struct Escape {
    last_use: Value,
    variable: Option<Variable>,
}

pub struct Rebuild<'a> {
    pub old: &'a Shader,
    pub uses: &'a Uses,
    pub b: Builder,
    new_values: Vec<Value>,
    open: Vec<(Region, Open)>,
    targets: Vec<Target>,
    /// By value. Empty if nothing escapes.
    escapes: Vec<Option<Escape>>,
    /// The escaping values that have been made and are still needed, with where they were made.
    escaping: Vec<(Value, Value)>,
}

pub fn rebuild(old: &Shader, uses: &Uses, simplifies: bool, pass: &mut impl Pass) -> Shader {
    let mut b = Builder::new(old.info.clone(), old.value_count());
    b.simplifies = simplifies;
    Shader { scoped: true, ..splice(b, old, uses, pass).finish() }
}

/// The same sweep, into the middle of another shader. The pass must translate inputs, local arrays and tables.
pub fn splice(mut b: Builder, old: &Shader, uses: &Uses, pass: &mut impl Pass) -> Builder {
    let (outer_line, lines) = (b.lines.latest(), b.lines_mut().adopt(&old.lines));
    if old.is_too_large() {
        b.inherit_excess(old);
        return b;
    }
    let mut escapes = Vec::new();
    for (value, last_use) in if old.scoped { Vec::new() } else { uses_out_of_scope(old, uses) } {
        escapes.resize(old.value_count(), None);
        escapes[value.index()] = Some(Escape { last_use, variable: None });
    }
    let (new_values, targets) = (vec![Value(0); old.value_count()], vec![Target::default(); old.region_count()]);
    let mut r = Rebuild { old, uses, b, new_values, open: Vec::new(), targets, escapes, escaping: Vec::new() };
    pass.begin(&mut r);
    let mut position = Value(0);
    let depth = r.b.depth();
    while position.index() < old.value_count() {
        if r.b.is_too_large() {
            (depth..r.b.depth()).for_each(|_| r.b.end());
            break;
        }
        if !uses.is_live(position) {
            position = position.next();
            continue;
        }
        if !old.lines.is_empty() {
            r.b.set_line(lines.translate(old.lines.id_at(position.0)));
        }
        position = r.step(position, pass);
    }
    r.b.set_line(outer_line);
    pass.end(&mut r);
    r.b
}

impl Rebuild<'_> {
    /// The new value for an old one.
    #[inline]
    pub fn map(&mut self, value: Value) -> Value {
        let new = self.new_values[value.index()];
        if self.b.is_visible(new) {
            return new;
        }
        let inst = self.old[value];
        if inst.op.floats() {
            self.new_values[value.index()] = self.b.emit(inst);
            return self.new_values[value.index()];
        }
        // Only a use that its definition does not dominate comes here.
        self.b.undef(inst.ty)
    }

    /// The old instruction with new operands.
    #[inline]
    pub fn mapped(&mut self, value: Value) -> Inst {
        let mut inst = self.old[value];
        inst.operands_mut().iter_mut().for_each(|operand| *operand = self.map(*operand));
        inst
    }

    /// Where the innermost old region around the sweep begins.
    pub(super) fn region_start(&self) -> Value {
        self.open.last().map_or(Value(0), |&(region, _)| self.old[region].begin)
    }

    /// The same, for loops only.
    pub(super) fn loop_start(&self) -> Value {
        let regions = self.open.iter().rev().map(|&(region, _)| &self.old[region]);
        regions.filter(|data| data.kind == RegionKind::Loop).map(|data| data.begin).next().unwrap_or_default()
    }

    /// Says what an old floating value becomes.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.new_values[old.index()] = new;
    }

    #[inline]
    fn define(&mut self, old: Value, new: Value, position: Value) {
        self.new_values[old.index()] = new;
        if let Some(Some(escape)) = self.escapes.get_mut(old.index()) {
            let variable = *escape.variable.get_or_insert_with(|| self.b.declare(self.old.ty(old)));
            self.b.set(variable, new);
            self.escaping.push((old, position));
        }
    }

    /// Handles one live instruction, and returns the position of the next.
    #[inline]
    fn step(&mut self, position: Value, pass: &mut impl Pass) -> Value {
        let next = match self.old[position].op {
            Op::Param { .. } | Op::Const(_) | Op::Undef | Op::Input(_) => return position.next(),
            Op::If(region) => self.begin_if(region, pass),
            Op::Else(region) | Op::End(region) => self.end_path(region, position),
            Op::Block(region) => {
                if self.can_become_ifs(region) {
                    self.open(region, Open::BlockAsIfs(0));
                } else {
                    self.open(region, Open::Block);
                    self.targets[region.index()].label = Some(self.b.begin_block());
                }
                position.next()
            }
            Op::Loop(region) => {
                let copies_left = pass.peels(self, region);
                self.open(region, Open::Peeling { copies_left });
                self.pass_arguments(position, region);
                self.begin_iteration(region)
            }
            Op::Exit(region) => {
                self.pass_arguments(position, region);
                if let Some(label) = self.targets[region.index()].label {
                    self.b.exit(label);
                }
                position.next()
            }
            _ => {
                let new = pass.rewrite(self, position).unwrap_or_else(|| {
                    let inst = self.mapped(position);
                    self.b.emit(inst)
                });
                self.define(position, new, position);
                return position.next();
            }
        };
        if self.b.is_reachable() { next } else { self.end_of_path(next) }
    }

    /// Where the path that `position` is on ends.
    fn end_of_path(&self, position: Value) -> Value {
        match self.open.last() {
            Some(&(region, _)) if position <= self.old[region].middle => self.old[region].middle,
            Some(&(region, _)) => self.old[region].end,
            None => Value(self.old.value_count() as u32),
        }
    }

    fn live_params(&self, region: Region) -> impl Iterator<Item = (usize, Value)> + use<'_> {
        self.old.params(region).iter().copied().enumerate().filter(|&(_, param)| self.uses.is_live(param))
    }

    /// Calls `visit` with the variable, index and old value of each live parameter.
    fn each_param(&mut self, region: Region, mut visit: impl FnMut(&mut Self, Variable, usize, Value)) {
        let Some(mut variable) = self.targets[region.index()].variables else { return };
        let (old, uses) = (self.old, self.uses);
        for (index, &param) in old.params(region).iter().enumerate().filter(|&(_, &param)| uses.is_live(param)) {
            visit(self, variable, index, param);
            variable = variable.offset(1);
        }
    }

    fn open(&mut self, region: Region, state: Open) {
        let live = self.old.params(region).iter().filter(|&&param| self.uses.is_live(param));
        let variables = live.map(|&param| self.b.declare(self.old.ty(param))).min();
        self.targets[region.index()] = Target { variables, label: None };
        self.open.push((region, state));
    }

    fn pass_arguments(&mut self, marker: Value, region: Region) {
        if self.b.is_reachable() && !self.old[marker].flags.contains(Flags::UNREACHED) {
            self.each_param(region, |r, variable, index, _| {
                let argument = r.map(r.old.operands(marker)[index]);
                r.b.set(variable, argument);
            });
        }
    }

    fn read_params(&mut self, region: Region, position: Value) {
        self.each_param(region, |r, variable, _, param| {
            let value = r.b.get(variable);
            r.define(param, value, position);
        });
    }

    /// Whether a block has few exits, each of which ends an if that stands directly in it and has no second arm.
    fn can_become_ifs(&self, block: Region) -> bool {
        let (old, data) = (self.old, self.old[block]);
        let mut position = data.begin;
        let mut ends_own_if = |exit: Value| {
            let next_live = old.range(exit.next()..data.end).find(|&(value, inst)| self.has_place(value, inst));
            let Some((_, &Inst { op: Op::Else(region), .. })) = next_live else { return false };
            while position < old[region].begin {
                position = match old[position.next()].op {
                    Op::If(other) | Op::Block(other) | Op::Loop(other) if other != region => old[other].end,
                    _ => position.next(),
                };
            }
            let is_direct = std::mem::replace(&mut position, old[region].end) == old[region].begin;
            is_direct && old.params(region).is_empty() && self.is_empty(old[region].middle, old[region].end)
        };
        let edges = old.edges(block);
        edges.len() <= MAX_NESTED_EXITS + 1 && edges.iter().all(|&edge| edge == data.end || ends_own_if(edge))
    }

    fn has_place(&self, value: Value, inst: &Inst) -> bool {
        self.uses.is_live(value) && !inst.op.floats() && !matches!(inst.op, Op::Param { .. })
    }

    /// Whether nothing happens between two markers.
    fn is_empty(&self, after: Value, before: Value) -> bool {
        !self.old.range(after.next()..before).any(|(value, inst)| self.has_place(value, inst))
    }

    fn begin_if(&mut self, region: Region, pass: &mut impl Pass) -> Value {
        let data = self.old[region];
        let condition = self.map(self.old[data.begin].args[0]);
        if let Some(&mut (block, Open::BlockAsIfs(ref mut begun))) = self.open.last_mut()
            && let Some(&exit) = self.old.edges(block).iter().find(|&&edge| data.contains(edge))
        {
            *begun += 1;
            if self.is_empty(data.begin, exit) {
                self.pass_arguments(exit, block);
                let stays = self.b.not(condition);
                self.b.begin_if(stays, data.hint);
                return data.end.next();
            }
            self.open(region, Open::FirstArmOfBlock);
            self.b.begin_if(condition, data.hint);
            return data.begin.next();
        }
        let in_flat = matches!(self.open.last(), Some((_, Open::Flat { .. })));
        if in_flat || self.b.truth(condition).is_none() && pass.flattens(self, region) {
            self.open.push((region, Open::Flat { condition, first_arm: SmallVec::new() }));
            return data.begin.next();
        }
        let exits = |marker: Value| self.old[marker].flags.contains(Flags::UNREACHED);
        let swapped = !exits(data.middle)
            && (exits(data.end) || self.is_empty(data.begin, data.middle) && !self.is_empty(data.middle, data.end));
        let condition = if swapped { self.b.not(condition) } else { condition };
        self.open(region, Open::If { swapped });
        self.b.begin_if(condition, data.hint);
        if swapped { data.middle.next() } else { data.begin.next() }
    }

    fn begin_iteration(&mut self, region: Region) -> Value {
        let data = self.old[region];
        let (_, state) = self.open.last_mut().expect("the loop is open");
        match state {
            Open::Peeling { copies_left: left @ 1.. } => *left -= 1,
            _ => {
                *state = Open::Loop;
                self.b.begin_loop(data.hint);
            }
        }
        self.read_params(region, data.begin);
        data.begin.next()
    }

    /// Handles an `Else` or an `End`.
    fn end_path(&mut self, region: Region, marker: Value) -> Value {
        let data = self.old[region];
        if let Some((_, Open::Flat { .. })) = self.open.last() {
            return self.end_flat_arm(region, marker);
        }
        self.pass_arguments(marker, region);
        match self.open.last().expect("the region is open").1 {
            Open::FirstArmOfBlock => {
                self.b.begin_else();
                self.close(region);
                return data.end.next();
            }
            Open::If { swapped } if swapped == (marker == data.end) => {
                self.b.begin_else();
                self.update_escapes(data.begin, data.begin);
                return if swapped { data.begin.next() } else { marker.next() };
            }
            Open::Peeling { .. } if self.b.is_reachable() => return self.begin_iteration(region),
            Open::Peeling { .. } => {}
            Open::BlockAsIfs(begun) => (0..begun).for_each(|_| self.b.end()),
            _ => self.b.end(),
        }
        self.update_escapes(data.begin, data.end);
        if data.kind != RegionKind::Loop {
            self.read_params(region, data.end);
        }
        self.close(region);
        data.end.next()
    }

    fn close(&mut self, region: Region) {
        self.each_param(region, |r, variable, _, _| r.b.forget(variable));
        self.open.pop();
    }

    fn end_flat_arm(&mut self, region: Region, marker: Value) -> Value {
        let params: SmallVec<[(usize, Value); 8]> = self.live_params(region).collect();
        let arguments = params.iter().map(|&(index, _)| self.map(self.old.operands(marker)[index])).collect();
        let Some((_, Open::Flat { condition, first_arm })) = self.open.pop() else { unreachable!("the if is flat") };
        if marker == self.old[region].middle {
            self.open.push((region, Open::Flat { condition, first_arm: arguments }));
        } else {
            for ((&(_, param), if_true), if_false) in params.iter().zip(first_arm).zip(arguments) {
                let value = self.b.select(condition, if_true, if_false);
                self.define(param, value, marker);
            }
        }
        marker.next()
    }

    /// Re-reads the escaping values that were made in the region that starts at `begin`.
    fn update_escapes(&mut self, begin: Value, position: Value) {
        let inside = self.escaping.iter().rev().take_while(|(_, defined)| *defined >= begin).count();
        for (value, defined) in self.escaping.split_off(self.escaping.len() - inside) {
            let Some(Escape { last_use, variable: Some(variable) }) = self.escapes[value.index()] else { continue };
            self.new_values[value.index()] = self.b.get(variable);
            if last_use > position {
                self.escaping.push((value, defined));
            }
        }
    }
}
