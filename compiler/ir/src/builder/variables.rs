//! Variables, from which the builder makes SSA in one forward walk.
//!
//! Each variable has a current value, and a log undoes the writes of a finished path. A merge looks only at the
//! variables in the log. A loop's parameter is made when its variable is first read there, or at the loop's end.

use std::ops::Range;

use super::Builder;
use crate::op::Op;
use crate::shader::{Inst, Region, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(u32);

impl Variable {
    /// The variable that was declared `count` after this one.
    pub fn offset(self, count: u32) -> Self {
        Self(self.0 + count)
    }
}

#[derive(Clone, Copy)]
struct State {
    value: Option<Value>,
    /// How many of the open loops `value` already accounts for.
    loop_depth: u32,
    /// One past the position of its latest entry in the log, or 0.
    logged: u32,
}

struct Slot {
    state: State,
    ty: Type,
    forgotten: bool,
    /// Its column in the merge in progress.
    column: Option<u32>,
}

/// A variable's value on a path to a merge. Of several entries, the highest rank counts.
#[derive(Clone, Copy)]
pub(super) struct Write {
    variable: Variable,
    value: Value,
    rank: u32,
}

struct Carried {
    variable: Variable,
    param: Value,
    before: State,
}

struct OpenLoop {
    region: Region,
    /// Variables from this one on were declared inside, and start each iteration undefined.
    first_inner: Variable,
    carried: Vec<Carried>,
}

#[derive(Default)]
pub(super) struct Variables {
    slots: Vec<Slot>,
    log: Vec<(Variable, State)>,
    /// Where the innermost path's part of the log starts. One entry for each variable is enough there.
    path_start: usize,
    loops: Vec<OpenLoop>,
    /// The loop parameters that proved redundant.
    copies: Vec<Value>,
}

/// A place in the log to return to.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    start: usize,
    outer_start: usize,
}

/// A path to a merge.
pub(super) struct Edge {
    /// The marker that receives the path's arguments.
    pub marker: Value,
    pub writes: Vec<Write>,
}

impl Variables {
    fn slot(&mut self, variable: Variable) -> &mut Slot {
        &mut self.slots[variable.0 as usize]
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        let start = self.log.len();
        Checkpoint { start, outer_start: std::mem::replace(&mut self.path_start, start) }
    }

    /// The variables written since `checkpoint`, with their current values.
    fn writes_since(&self, checkpoint: Checkpoint) -> Vec<Write> {
        let positions: Range<usize> = checkpoint.start..self.log.len();
        let write = |position: usize| {
            let variable = self.log[position].0;
            let Slot { state, forgotten, .. } = self.slots[variable.0 as usize];
            let latest = state.logged as usize == position + 1 && !forgotten;
            state.value.filter(|_| latest).map(|value| Write { variable, value, rank: 2 * state.loop_depth + 1 })
        };
        positions.filter_map(write).collect()
    }

    pub fn undo(&mut self, checkpoint: Checkpoint) {
        for (variable, state) in self.log.drain(checkpoint.start..).rev() {
            self.slots[variable.0 as usize].state = state;
        }
    }

    /// Ends the innermost path. Writes that were not undone now belong to the one around it.
    pub fn release(&mut self, checkpoint: Checkpoint) {
        self.path_start = checkpoint.outer_start;
    }

    pub fn open_loop(&mut self, region: Region) {
        self.loops.push(OpenLoop { region, first_inner: Variable(self.slots.len() as u32), carried: Vec::new() });
    }
}

impl Builder {
    /// A new variable. It is undefined each time that the program passes this point.
    pub fn declare(&mut self, ty: Type) -> Variable {
        let state = State { value: None, loop_depth: 0, logged: 0 };
        self.variables.slots.push(Slot { state, ty, forgotten: false, column: None });
        Variable(self.variables.slots.len() as u32 - 1)
    }

    /// Promises that the variable is not read again, which spares later merges some work.
    pub fn forget(&mut self, variable: Variable) {
        self.variables.slot(variable).forgotten = true;
    }

    pub fn set(&mut self, variable: Variable, value: Value) {
        if !self.reachable {
            return;
        }
        let variables = &mut self.variables;
        let slot = &mut variables.slots[variable.0 as usize];
        debug_assert_eq!(slot.ty, self.shader.ty(value));
        if slot.state.logged as usize <= variables.path_start {
            variables.log.push((variable, slot.state));
            slot.state.logged = variables.log.len() as u32;
        }
        slot.state.value = Some(value);
        slot.state.loop_depth = variables.loops.len() as u32;
    }

    /// Counts work that is about to be done, and tells whether the shader still has room for it.
    pub(super) fn affords(&mut self, work: usize) -> bool {
        self.shader.merge_work += work;
        !self.is_too_large()
    }

    /// The path from `checkpoint` to here, which ends at `marker`.
    pub(super) fn edge(&mut self, checkpoint: Checkpoint, marker: Value) -> Edge {
        let is_afforded = self.affords(self.variables.log.len() - checkpoint.start);
        Edge { marker, writes: if is_afforded { self.variables.writes_since(checkpoint) } else { Vec::new() } }
    }

    pub fn get(&mut self, variable: Variable) -> Value {
        let Slot { mut state, ty, .. } = *self.variables.slot(variable);
        for depth in state.loop_depth as usize..self.variables.loops.len() {
            let open = &self.variables.loops[depth];
            if variable < open.first_inner && (depth + 1 == self.variables.loops.len() || !self.is_too_large()) {
                let op = Op::Param { region: open.region, index: 0 };
                let param = self.append(Inst::new(op, ty, &[]));
                self.variables.loops[depth].carried.push(Carried { variable, param, before: state });
                // Not logged: the parameter is the variable's value from the top of the loop, on every path.
                state = State { value: Some(param), loop_depth: depth as u32 + 1, ..state };
                self.variables.slot(variable).state = state;
            }
        }
        state.value.unwrap_or_else(|| self.undef(ty))
    }

    /// Makes the parameters of an if or block whose writes have been undone, and sets the variables to them.
    pub(super) fn merge(&mut self, region: Region, edges: &[Edge]) {
        let mut merged = Vec::new();
        for write in edges.iter().flat_map(|edge| &edge.writes) {
            let slot = self.variables.slot(write.variable);
            if slot.column.is_none() && !slot.forgotten {
                slot.column = Some(merged.len() as u32);
                merged.push(write.variable);
            }
        }
        if !self.affords(merged.len() * edges.len()) {
            merged.drain(..).for_each(|variable| self.variables.slot(variable).column = None);
        }
        let mut table: Vec<Option<Write>> = vec![None; merged.len() * edges.len()];
        for (row, edge) in edges.iter().enumerate() {
            for write in &edge.writes {
                if let Some(column) = self.variables.slot(write.variable).column {
                    let cell = &mut table[column as usize * edges.len() + row];
                    *cell = cell.filter(|other| other.rank > write.rank).or(Some(*write));
                }
            }
        }

        let (mut params, mut arguments) = (Vec::new(), Vec::new());
        for (&variable, cells) in merged.iter().zip(table.chunks(edges.len().max(1))) {
            self.variables.slot(variable).column = None;
            let start = arguments.len();
            arguments.extend(cells.iter().map(|cell| cell.map_or_else(|| self.get(variable), |write| write.value)));
            let value = if let Some(value) = self.sole_value(&arguments[start..]) {
                arguments.truncate(start);
                value
            } else {
                let op = Op::Param { region, index: params.len() as u32 };
                let param = self.append_scoped(Inst::new(op, self.ty(arguments[start]), &[]));
                let bits = arguments[start..].iter().map(|&value| self.bits(value)).reduce(|a, b| a.either(b));
                self.shader.bits[param.index()] = bits.expect("a merged variable has an edge");
                params.push(param);
                param
            };
            self.set(variable, value);
        }
        let markers: smallvec::SmallVec<[Value; 4]> = edges.iter().map(|edge| edge.marker).collect();
        self.connect(region, &params, &markers, &arguments);
    }

    /// The one defined value among `arguments`, if it can be used after the merge as it is.
    fn sole_value(&self, arguments: &[Value]) -> Option<Value> {
        let mut defined = arguments.iter().map(|&value| self.resolve(value)).filter(|&v| self[v].op != Op::Undef);
        let first = defined.next().unwrap_or(self.resolve(arguments[0]));
        (defined.all(|value| value == first) && self.is_visible(first)).then_some(first)
    }

    /// Looks through parameters that proved redundant.
    fn resolve(&self, mut value: Value) -> Value {
        while self[value].op == Op::Copy {
            value = self[value].args[0];
        }
        value
    }

    pub(super) fn remove_copies(&mut self) {
        let Some(&first) = self.variables.copies.iter().min() else { return };
        for position in first.index()..self.value_count() {
            for index in 0..self.insts[position].operands().len() {
                self.shader.insts[position].args[index] = self.resolve(self.insts[position].args[index]);
            }
        }
        for index in 0..self.lists.len() {
            self.shader.lists[index] = self.resolve(self.lists[index]);
        }
        for &copy in &self.variables.copies {
            self.shader[copy] = Inst::new(Op::Nop, Type::Void, &[]);
        }
    }

    /// Records a region's parameters and edges. `arguments` has, for each parameter, one value for each edge.
    fn connect(&mut self, region: Region, params: &[Value], markers: &[Value], arguments: &[Value]) {
        let shader = &mut self.shader;
        shader.regions[region.index()].params = shader.add_list(params.iter().copied());
        shader.regions[region.index()].edges = shader.add_list(markers.iter().copied());
        for (row, &marker) in markers.iter().enumerate() {
            let list = shader.add_list(arguments.iter().skip(row).step_by(markers.len()).copied());
            shader[marker].set_arguments(list);
        }
    }

    /// Makes the innermost loop's parameters, given the writes that reach its end and have been undone.
    /// Returns the entries to add to each exit that left the loop.
    pub(super) fn close_loop(&mut self, markers: &[Value], writes: &[Write]) -> Vec<Write> {
        let depth = self.variables.loops.len() as u32;
        let first_inner = self.variables.loops[depth as usize - 1].first_inner;
        for (column, write) in writes.iter().enumerate().filter(|(_, write)| write.variable < first_inner) {
            self.get(write.variable);
            self.variables.slot(write.variable).column = Some(column as u32);
        }

        let OpenLoop { region, carried, .. } = self.variables.loops.pop().expect("a loop is open");
        let (mut params, mut arguments, mut at_exits) = (Vec::new(), Vec::new(), Vec::new());
        for Carried { variable, param, before } in carried {
            let (slot, ty) = (self.variables.slot(variable), self.shader.ty(param));
            slot.state = before;
            let next = slot.column.take().map(|column| writes[column as usize].value);
            let first = before.value.unwrap_or_else(|| self.undef(ty));
            self.hidden[param.index()] = true;
            match next.filter(|&next| ![param, self.resolve(first)].contains(&self.resolve(next))) {
                Some(next) => {
                    self.shader[param].op = Op::Param { region, index: params.len() as u32 };
                    params.push(param);
                    arguments.extend([first, next]);
                    at_exits.push(Write { variable, value: param, rank: 2 * depth });
                }
                None => {
                    self.shader[param] = Inst::new(Op::Copy, ty, &[first]);
                    self.variables.copies.push(param);
                }
            }
        }
        self.connect(region, &params, markers, &arguments);
        at_exits
    }
}
