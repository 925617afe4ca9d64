//! Inlines calls. A function's body is a block that a return exits, and its result passes through variables.

use std::ops::Range;

use ochre_ir::{Label, LineId};
use smallvec::SmallVec;
use spirv::Op;

use super::Translator;
use super::control::{Next, Origin, Step};
use super::values::{Registers, Target};
use crate::error::{Result, bail, ensure};
use crate::module::{BlockId, Function};
use crate::reader::{Id, Inst};
use crate::types::TypeId;

pub struct Call {
    pub blocks: Range<BlockId>,
    pub serial: u32,
    /// Its `Function` variables that live in registers.
    pub variables: Vec<Registers>,
    exit: Label,
    result: Registers,
    result_type: TypeId,
    /// `None` for the entry point.
    caller: Option<Caller>,
}

/// Where to go on after a call.
#[derive(Clone, Copy)]
pub struct Caller {
    target: Target,
    origin: Origin,
    position: u32,
    next: Next,
    line: LineId,
}

impl Translator<'_> {
    pub(super) fn call(&self) -> &Call {
        self.flow.calls.last().expect("blocks are walked inside a call")
    }

    pub(super) fn call_instruction(&mut self, inst: Inst, origin: Origin, position: u32, next: Next) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([function], arguments) = operands.split()?;
        self.begin_call(
            function,
            arguments,
            Some(Caller { target, origin, position, next, line: self.b.lines.latest() }),
        )
    }

    pub(super) fn parameters(&mut self, function: &Function) -> Result<SmallVec<[Target; 8]>> {
        let (mut parameters, mut reader) = (SmallVec::new(), self.module.reader.at(function.parameters));
        while let inst = reader.inst()?
            && inst.op != Op::Label
        {
            self.budget.spend(1)?;
            if inst.op == Op::FunctionParameter {
                parameters.push(self.target(inst)?.0);
            }
        }
        Ok(parameters)
    }

    pub(super) fn begin_call(&mut self, id: Id, arguments: &[Id], caller: Option<Caller>) -> Result<()> {
        let function = self.module.function(id)?;
        let is_called = &mut self.flow.blocks[function.blocks.start as usize].is_called;
        ensure!(!std::mem::replace(is_called, true), "function %{id} is recursive");
        let result_type = self.ty(function.result_type)?;
        if let Some(caller) = caller {
            self.expect_type(result_type, caller.target.ty)?;
        }

        let parameters = self.parameters(function)?;
        let (wanted, given) = (parameters.len(), arguments.len());
        ensure!(wanted == given, "function %{id} takes {wanted} arguments, and is given {given}");
        for (parameter, &argument) in parameters.into_iter().zip(arguments) {
            if self.module.is_kernel {
                self.pass_argument(parameter, argument)?;
            } else {
                self.copy_object(parameter, argument)?;
            }
        }

        let (result, serial) = (self.declare_registers(result_type)?, self.flow.next_serial());
        let (blocks, exit) = (function.blocks.clone(), self.b.begin_block());
        self.flow.nest()?;
        self.flow.calls.push(Call { blocks, serial, variables: Vec::new(), exit, result, result_type, caller });
        self.flow.schedule(&[Step::Enter(function.blocks.start), Step::Return]);
        if self.module.is_kernel { self.find_structure() } else { Ok(()) }
    }

    /// `OpUnreachable` returns too: the path must not go on to the merge block, where it would break dominance.
    pub(super) fn leave_function(&mut self, inst: Inst, next: Next) -> Result<()> {
        let &Call { exit, result, result_type, .. } = self.call();
        match inst.op {
            Op::ReturnValue => {
                let value = self.operand_of(inst.first::<1>()?[0], result_type)?;
                self.write_registers(result, value)?;
            }
            Op::Return if self.types[result_type].slots() > 0 => bail!(Invalid, "the function must return a value"),
            _ => {}
        }
        if next != Next::Return {
            self.b.exit(exit);
        }
        Ok(())
    }

    pub(super) fn shader_exit(&self) -> Label {
        self.flow.calls[0].exit
    }

    /// Returns from every call at once.
    pub(super) fn leave_shader(&mut self, next: Next) {
        if next != Next::Return || self.flow.calls.len() > 1 {
            self.b.exit(self.shader_exit());
        }
    }

    pub(super) fn end_call(&mut self) -> Result<()> {
        let call = self.flow.calls.pop().expect("each return step has its call");
        self.flow.blocks[call.blocks.start as usize].is_called = false;
        call.variables.into_iter().for_each(|variable| self.forget_registers(variable));
        self.end_region();
        let Some(caller) = call.caller.filter(|_| self.b.is_reachable()) else { return Ok(()) };
        self.budget.spend(self.dominance.move_to(caller.origin.node))?;
        let value = self.read_registers(call.result, caller.target.ty)?;
        self.forget_registers(call.result);
        self.define(caller.target.id, value)?;
        self.b.set_line(caller.line);
        self.run_block(caller.origin.block, caller.position, caller.next)
    }
}
