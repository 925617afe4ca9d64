//! Indexes function bodies: where each block's parts lie, and how each variable is used.
//!
//! Every indexed block ends in a terminator, so the walk cannot run out of one.

use std::ops::Range;

use ochre_ir::Hint;
use spirv::Op;

use super::{Module, Role};
use crate::error::{Result, bail, ensure};
use crate::reader::{Id, Inst, Reader};

/// Indexes [`Module::blocks`].
pub type BlockId = u32;

pub struct Function {
    pub result_type: Id,
    /// The position of its first parameter.
    pub parameters: u32,
    pub blocks: Range<BlockId>,
}

#[derive(Clone)]
pub struct Block {
    pub label: Id,
    /// From the first instruction to the end of the last phi, where the body starts.
    pub phis: Range<u32>,
    pub merge: Option<Merge>,
    pub terminator: u32,
    /// Something other than a switch branches here.
    pub branched_to: bool,
}

/// What a header block says about its construct.
#[derive(Clone, Copy)]
pub struct Merge {
    pub label: Id,
    /// Only a loop has one.
    pub continue_target: Option<Id>,
    pub hint: Hint,
}

impl Merge {
    fn read(inst: Inst) -> Result<Self> {
        let (label, continue_target, control) = match inst.op {
            Op::LoopMerge => inst.first().map(|[label, target, control]| (label, Some(target), control))?,
            _ => inst.first().map(|[label, control]| (label, None, control))?,
        };
        // Unrolling and flattening have the same two bits.
        let hint = [Hint::None, Hint::Always, Hint::Never, Hint::None][control as usize & 3];
        Ok(Self { label, continue_target, hint })
    }
}

#[derive(Clone, Copy, Default)]
pub struct VariableUse {
    /// An index into it may not be constant.
    pub indexed: bool,
    pub writes: Writes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Writes {
    #[default]
    None,
    /// Only this constant is ever written, to the whole variable.
    Constant(Id),
    Any,
}

fn is_terminator(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Branch
            | BranchConditional
            | Switch
            | Return
            | ReturnValue
            | Unreachable
            | Kill
            | TerminateInvocation
            | EmitMeshTasksEXT
            | IgnoreIntersectionKHR
            | TerminateRayKHR
    )
}

impl<'a> Module<'a> {
    pub(super) fn index_function(&mut self, function: Inst, reader: &mut Reader<'a>) -> Result<()> {
        let [result_type, id] = function.first()?;
        self.assign(id, Role::Function(self.functions.len() as u32))?;
        let (parameters, first) = (reader.position, self.blocks.len() as BlockId);
        loop {
            let inst = reader.inst()?;
            match inst.op {
                Op::FunctionEnd => break,
                Op::Label => self.index_block(inst.first::<1>()?[0], reader)?,
                Op::FunctionParameter => {}
                op => ensure!(self.is_non_semantic(inst), "Op{op:?} at word {} is outside a block", inst.position),
            }
        }
        self.functions.push(Function { result_type, parameters, blocks: first..self.blocks.len() as BlockId });
        Ok(())
    }

    fn index_block(&mut self, label: Id, reader: &mut Reader<'a>) -> Result<()> {
        self.assign(label, Role::Block(self.blocks.len() as BlockId))?;
        let (mut phis, mut merge) = (reader.position..reader.position, None);
        let terminator = loop {
            let inst = reader.inst()?;
            match inst.op {
                Op::Phi => phis.end = reader.position,
                Op::LoopMerge | Op::SelectionMerge => merge = Some(Merge::read(inst)?),
                Op::Label | Op::FunctionEnd => bail!(Invalid, "block %{label} has no terminator"),
                op if is_terminator(op) => break inst.position,
                _ => self.index_pointer_use(inst).map_err(|error| inst.blame(error))?,
            }
        };
        self.blocks.push(Block { label, phis, merge, terminator, branched_to: false });
        Ok(())
    }

    #[inline]
    fn index_pointer_use(&mut self, inst: Inst) -> Result<()> {
        match (inst.op, inst.operands) {
            (Op::Variable, _) => self.index_variable(inst)?,
            (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, &[_, id, base, ref indices @ ..]) => {
                if let role @ Role::Pointer(variable) = self.role(base) {
                    self.assign(id, role)?;
                    let varies = indices.iter().any(|&index| self.role(index) != Role::Constant);
                    self.variables[variable as usize].indexed |= varies;
                }
            }
            (Op::Store, &[pointer, value, ..]) => self.note_write(pointer, Some(value)),
            (Op::TraceRayKHR | Op::ExecuteCallableKHR, &[.., pointer]) => self.note_write(pointer, None),
            (Op::CopyMemory, &[pointer, ..]) => self.note_write(pointer, None),
            // `Modf` and `Frexp` write through their second operand.
            (Op::ExtInst, &[_, _, set, _, _, pointer]) if self.role(set) == Role::GlslSet => {
                self.note_write(pointer, None)
            }
            (Op::FunctionCall, [_, _, _, arguments @ ..]) => {
                for &argument in arguments {
                    if let Role::Pointer(variable) = self.role(argument) {
                        self.variables[variable as usize] = VariableUse { indexed: true, writes: Writes::Any };
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn index_variable(&mut self, inst: Inst) -> Result<()> {
        let ([_, id, _], initializer) = inst.split()?;
        self.assign(id, Role::Pointer(self.variables.len() as u32))?;
        self.variables.push(VariableUse::default());
        if let &[value] = initializer {
            self.note_write(id, Some(value));
        }
        Ok(())
    }

    /// A constant that is written to only a part is told apart later, by its type.
    fn note_write(&mut self, pointer: Id, value: Option<Id>) {
        if let Role::Pointer(variable) = self.role(pointer) {
            let new = value.filter(|&id| self.role(id) == Role::Constant).map_or(Writes::Any, Writes::Constant);
            let writes = &mut self.variables[variable as usize].writes;
            *writes = if *writes == Writes::None || *writes == new { new } else { Writes::Any };
        }
    }

    pub(super) fn find_branch_targets(&mut self) -> Result<()> {
        for block in 0..self.blocks.len() {
            let terminator = self.reader.at(self.blocks[block].terminator).inst()?;
            let targets = match (terminator.op, terminator.operands) {
                (Op::Branch, targets) | (Op::BranchConditional, [_, targets @ ..]) => targets,
                _ => continue,
            };
            for &target in targets.iter().take(2) {
                if let Role::Block(target) = self.role(target) {
                    self.blocks[target as usize].branched_to = true;
                }
            }
        }
        Ok(())
    }

    pub fn variable_use(&self, id: Id) -> VariableUse {
        if let Role::Pointer(variable) = self.role(id) {
            self.variables[variable as usize]
        } else {
            VariableUse::default()
        }
    }

    pub fn function(&self, id: Id) -> Result<&Function> {
        let Role::Function(index) = self.role(id) else { bail!(Invalid, "%{id} is not a function") };
        let function = &self.functions[index as usize];
        ensure!(!function.blocks.is_empty(), "function %{id} has no body");
        Ok(function)
    }
}
