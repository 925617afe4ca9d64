//! The one way to make IR. It folds and value-numbers each instruction as it arrives, and builds SSA from variables.
//!
//! Any value that dominates a use may be used. The first rebuild then routes the values that leave an arm or a loop
//! through parameters. Where no path leads, the builder drops what it is given and returns undefined values.

mod control;
mod numbering;
mod ops;
mod variables;

use std::ops::Deref;

pub use self::control::Label;
use self::numbering::Numbering;
pub use self::ops::IntoValue;
pub use self::variables::Variable;
use crate::bits::Bits;
use crate::fold;
use crate::info::Info;
use crate::lines::{LineId, Lines};
use crate::op::Op;
use crate::shader::{Flags, Inst, Shader, Type, Value};

pub struct Builder {
    shader: Shader,
    /// Given to every float operation and comparison that the typed helpers make.
    pub float_flags: Flags,
    /// Whether to apply algebraic rules. Constants always fold.
    pub(crate) simplifies: bool,
    /// How many rules are building their replacements.
    pub(crate) fold_depth: u32,
    reachable: bool,
    numbering: Numbering,
    /// By value: whether its scope has closed.
    hidden: Vec<bool>,
    /// The values whose scope is open and may close, in order.
    in_scope: Vec<Value>,
    /// What the conditions of ifs are on this path, and since where.
    truths: hashbrown::HashMap<Value, bool>,
    truths_since: Vec<(Value, Value)>,
    control: control::Stack,
    variables: variables::Variables,
}

/// Lets the shader's queries, such as [`Shader::constant`] and [`Shader::ty`], be asked of the builder.
impl Deref for Builder {
    type Target = Shader;

    fn deref(&self) -> &Shader {
        &self.shader
    }
}

impl Builder {
    /// `capacity` is a guess at the number of instructions.
    pub fn new(info: Info, capacity: usize) -> Self {
        let mut builder = Self {
            shader: Shader::new(info, capacity),
            float_flags: Flags::empty(),
            simplifies: true,
            fold_depth: 0,
            reachable: true,
            numbering: Numbering::new(capacity),
            hidden: Vec::with_capacity(capacity),
            in_scope: Vec::with_capacity(capacity),
            truths: hashbrown::HashMap::new(),
            truths_since: Vec::new(),
            control: control::Stack::default(),
            variables: variables::Variables::default(),
        };
        // Unused operand slots hold value 0, so it must exist.
        builder.append(Inst::new(Op::Nop, Type::Void, &[]));
        builder.hidden[0] = true;
        builder
    }

    /// Turns the algebraic rules off, to tell their faults from others.
    pub fn without_simplifying(mut self) -> Self {
        self.simplifies = false;
        self
    }

    pub fn finish(mut self) -> Shader {
        assert!(self.control.is_empty(), "a region is still open");
        self.remove_copies();
        self.shader
    }

    /// Makes this shader too large, as it would be with all of another that is.
    pub(crate) fn inherit_excess(&mut self, other: &Shader) {
        self.shader.merge_work += 4 * other.size();
    }

    pub fn info_mut(&mut self) -> &mut Info {
        &mut self.shader.info
    }

    pub fn lines_mut(&mut self) -> &mut Lines {
        &mut self.shader.lines
    }

    /// Says which source line the coming instructions are made from.
    #[inline]
    pub fn set_line(&mut self, line: LineId) {
        self.shader.lines.mark(self.shader.insts.len() as u32, line);
    }

    /// Whether any path leads here.
    pub fn is_reachable(&self) -> bool {
        self.reachable
    }

    /// Adds an instruction other than a marker or parameter, or returns an equal value.
    pub fn emit(&mut self, mut inst: Inst) -> Value {
        if let Op::Input(_) = inst.op
            && Bits::of(self, &inst).max == 0
        {
            return self.word(0);
        }
        if inst.op.floats() {
            return self.number(inst);
        }
        if !self.reachable {
            return self.undef(inst.ty);
        }
        self.fold_depth += 1;
        let folded = fold::fold(self, &mut inst);
        self.fold_depth -= 1;
        match folded {
            Some(value) => value,
            None if inst.op.is_pure() => self.number(inst),
            None => self.append_scoped(inst),
        }
    }

    fn number(&mut self, inst: Inst) -> Value {
        let (next, known) = (Value(self.value_count() as u32), self.numbering.entry(&self.shader.insts, &inst));
        if *known != next && !self.hidden[known.index()] {
            return *known;
        }
        *known = next;
        if inst.op.floats() { self.append(inst) } else { self.append_scoped(inst) }
    }

    fn append(&mut self, inst: Inst) -> Value {
        self.hidden.push(false);
        self.shader.push(inst, Bits::of(&self.shader, &inst))
    }

    fn append_scoped(&mut self, inst: Inst) -> Value {
        let value = self.append(inst);
        self.in_scope.push(value);
        value
    }

    /// Closes the scope of every value made after `position`.
    fn hide_after(&mut self, position: Value) {
        while let Some(value) = self.in_scope.pop_if(|value| *value > position) {
            self.hidden[value.index()] = true;
        }
        while let Some((condition, _)) = self.truths_since.pop_if(|(_, since)| *since > position) {
            self.truths.remove(&condition);
        }
    }

    /// Records a condition's value, for as long as a value made now would be in scope.
    fn assume(&mut self, condition: Value, truth: bool) {
        if self.simplifies && self.truths.insert(condition, truth).is_none() {
            self.truths_since.push((condition, Value(self.value_count() as u32)));
        }
    }

    /// A Bool's value, if it is constant or this path has tested it.
    pub(crate) fn truth(&self, condition: Value) -> Option<bool> {
        self.constant(condition).map(|bits| bits != 0).or_else(|| self.truths.get(&condition).copied())
    }

    /// Whether a value can still be used without passing through a parameter.
    pub(crate) fn is_visible(&self, value: Value) -> bool {
        !self.hidden[value.index()]
    }
}
