//! A kernel's variables and constants.
//!
//! Constant data lies beside the code. What can change, or has a part in an initializer's pointers, lies among the
//! [`Globals`](crate::Globals) that the launcher provides.

use std::mem::offset_of;

use ochre_ir::{Input, IntOp, Value};
use spirv::{Decoration, Op, StorageClass};

use super::pointers::{Address, PRIVATE_HIGH_WORD, SHARED_HIGH_WORD, origin};
use super::survey::Facts;
use crate::error::{Result, bail, ensure};
use crate::limits;
use crate::reader::{Id, Inst};
use crate::signature::LaunchHeader;
use crate::translate::Translator;
use crate::translate::pointers::{Place, Pointer};
use crate::translate::values::{Operand, Target};
use crate::types::{Kind, Layout, TypeId};

/// That of the argument block and of the globals, and the most that a variable is given.
pub const MOST_ALIGN: u32 = 256;

/// A constant as memory holds it.
#[derive(Default)]
struct Bytes {
    contents: Vec<u8>,
    /// Where it holds offsets into the globals.
    relocations: Vec<u32>,
}

impl Translator<'_> {
    /// Variables come in their turn among the constants, which may point to them.
    pub(super) fn declare_program(&mut self) -> Result<()> {
        for &inst in &self.module.declarations {
            let declared = match inst.op {
                Op::Variable => self.declare_program_variable(inst),
                Op::ConstantSampler => self.declare_sampler(inst),

                // It can only be an initializer, which needs no value.
                Op::ConstantNull
                    if self.target(inst).is_ok_and(|(it, _)| self.types[it.ty].slots() > limits::VALUE_SCALARS) =>
                {
                    Ok(())
                }
                op if op.is_type() => self.declare_c_type(inst),
                _ => self.declare_constant(inst),
            };
            declared.map_err(|error| inst.blame(error))?;
        }
        Ok(())
    }

    /// Takes the operation of an `OpSpecConstantOp`, which in a kernel may also work on pointers.
    pub(in crate::translate) fn declare_expression(&mut self, inst: Inst) -> Result<()> {
        let op = inst.op;
        let is_allowed =
            (Op::AccessChain..=Op::InBoundsPtrAccessChain).contains(&op) || (Op::VectorShuffle..=Op::Not).contains(&op);
        ensure!(is_allowed && !(Op::SampledImage..=Op::ImageQuerySamples).contains(&op), "Op{op:?} is not a constant");
        self.compute_in_kernel(inst)
    }

    pub(super) fn alignment_of(&self, id: Id, ty: TypeId) -> u32 {
        let asked = self.module.decoration(id, Decoration::Alignment).filter(|align| align.is_power_of_two());
        asked.unwrap_or(1).max(self.c_type(ty).align).clamp(4, MOST_ALIGN)
    }

    /// `None` if it starts as zeros.
    fn initializer(&mut self, inst: Inst, ty: TypeId) -> Result<Option<Operand>> {
        let id = inst.operands.get(3).filter(|&&id| !self.kernel.survey.has(id, Facts::NULL));
        let value = id.map(|&id| self.operand_of(id, ty)).transpose()?;
        Ok(value.map(|value| Operand { ty, ..value }))
    }

    fn declare_program_variable(&mut self, inst: Inst) -> Result<()> {
        let (target, _) = self.target(inst)?;
        let (class, ty) = self.c_pointer(target.ty)?;
        let (is_used, align) = (self.kernel.survey.has(target.id, Facts::USED), self.alignment_of(target.id, ty));
        if let Some(name) = self.module.imported_name(target.id).filter(|_| is_used && class != StorageClass::Input) {
            bail!(Unsupported, "the variable {name:?}, which the module imports; link it in first");
        }
        let is_global = class == StorageClass::CrossWorkgroup || self.kernel.survey.has(target.id, Facts::LINKED);
        let (value, origin) = match class {
            StorageClass::Input => return Ok(()),
            StorageClass::Workgroup if is_used => {
                let start = self.reserve_shared(self.c_type(ty).bytes, align)?;
                (self.b.pair(start, SHARED_HIGH_WORD), origin::SHARED)
            }
            StorageClass::CrossWorkgroup | StorageClass::UniformConstant if is_global => {
                (self.add_global(inst, ty, align)?, origin::UNRESTRICTED)
            }
            StorageClass::UniformConstant if is_used => (self.add_table(inst, ty)?, origin::UNRESTRICTED),
            _ if is_used => bail!(Unsupported, "a program-scope variable in {class:?} storage"),
            _ => (self.b.pair(0, 0), origin::GLOBAL),
        };
        let address = self.fixed_address(value, origin, align);
        self.define_address(target, address)
    }

    fn globals_address(&mut self) -> Value {
        self.header_field(offset_of!(LaunchHeader, globals), 8)
    }

    fn initial_bytes(&mut self, inst: Inst, ty: TypeId) -> Result<Bytes> {
        let Some(value) = self.initializer(inst, ty)? else { return Ok(Bytes::default()) };
        let (leaves, globals) = (self.leaves(ty)?, self.globals_address());
        let mut components = self.flatten(value, &leaves).into_iter();
        let mut bytes = Bytes { contents: vec![0; self.c_type(ty).bytes as usize], relocations: Vec::new() };
        for leaf in leaves {
            let size = leaf.shape.scalar.bytes() as usize;
            for (offset, value) in (leaf.offset as usize..).step_by(size).take(leaf.shape.len()).zip(&mut components) {
                let sum = self.b.as_op(value, ochre_ir::Op::Int(IntOp::Add)).filter(|terms| terms[0] == globals);
                let is_relative = value == globals || sum.is_some();
                let bits = match self.b.wide_constant(sum.map_or(value, |terms| terms[1])) {
                    Some(bits) => bits,
                    None if value == globals || self.b[value].op == ochre_ir::Op::Undef => 0,
                    None => bail!(Unsupported, "an initializer that is neither a number nor a variable's address"),
                };
                bytes.relocations.extend(is_relative.then_some(offset as u32));
                bytes.contents[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        Ok(bytes)
    }

    fn add_global(&mut self, inst: Inst, ty: TypeId, align: u32) -> Result<Value> {
        let start = self.kernel.globals.bytes.next_multiple_of(align);
        let end = start.saturating_add(self.c_type(ty).bytes);
        if end > limits::GLOBAL_BYTES {
            bail!(TooLarge, "its program-scope variables take more than {} bytes", limits::GLOBAL_BYTES);
        }
        let (Bytes { contents, relocations }, globals) = (self.initial_bytes(inst, ty)?, &mut self.kernel.globals);
        if !contents.is_empty() {
            globals.contents.resize(start as usize, 0);
            globals.contents.extend(contents);
        }
        globals.bytes = end;
        globals.relocations.extend(relocations.into_iter().map(|offset| start + offset));
        let (base, start) = (self.globals_address(), self.b.pair(start, 0));
        Ok(self.b.add(base, start))
    }

    fn add_table(&mut self, inst: Inst, ty: TypeId) -> Result<Value> {
        let bytes = self.c_type(ty).bytes as usize;
        self.budget.spend(bytes + self.b.info.data.len() / 4)?;
        let mut contents = self.initial_bytes(inst, ty)?.contents;
        contents.resize(bytes.max(1).next_multiple_of(4), 0);
        let start = self.b.table(&bytemuck::pod_collect_to_vec(&contents));
        let (base, start) = (self.b.input(Input::DataAddress), self.b.pair(start, 0));
        Ok(self.b.add(base, start))
    }

    /// Gives a private variable its memory.
    pub(super) fn add_private(&mut self, target: Target, ty: TypeId) -> Result<Address> {
        let align = self.alignment_of(target.id, ty);
        let (origin, start) = self.kernel.frame.add(target.id, self.c_type(ty).bytes, align)?;
        let value = self.b.pair(start, PRIVATE_HIGH_WORD);
        let address = self.fixed_address(value, origin, align);
        self.define_address(target, address).map(|()| address)
    }

    /// A variable that is only ever loaded and stored whole needs no address, and is SSA from the start.
    pub(super) fn define_private(&mut self, target: Target, value: Option<Operand>) -> Result<Option<Address>> {
        let ty = self.pointer_type(target.ty)?.1;
        let is_handle = matches!(self.types[ty].kind, Kind::Image(_) | Kind::Sampler);
        if self.kernel.survey.has(target.id, Facts::ADDRESSED) && !is_handle {
            let address = self.add_private(target, ty)?;
            value.map_or(Ok(()), |value| self.write_value(address, value))?;
            return Ok(Some(address));
        }
        let registers = self.declare_registers(ty)?;
        self.flow.calls.last_mut().into_iter().for_each(|call| call.variables.push(registers));
        value.map_or(Ok(()), |value| self.write_registers(registers, value))?;
        self.define_pointer(target, Pointer::new(Place::Registers(registers), Layout::Slots, ty, 1)).map(|()| None)
    }

    pub(super) fn declare_private(&mut self, inst: Inst) -> Result<()> {
        let (target, _) = self.target(inst)?;
        let (class, ty) = self.c_pointer(target.ty)?;
        ensure!(class == StorageClass::Function, "a {class:?} variable is inside a function");
        let value = self.initializer(inst, ty)?;
        match (self.define_private(target, value)?, inst.operands.get(3), value) {
            (Some(address), Some(_), None) => {
                let bytes = self.b.pair(self.c_type(ty).bytes, 0);
                self.copy_bytes(address, None, bytes)
            }
            (None, Some(&null), None) => self.store_instruction(Inst { operands: &[target.id, null], ..inst }),
            _ => Ok(()),
        }
    }
}
