//! A kernel's built-in variables. Ids and sizes have 64 bits.

use std::mem::offset_of;

use ochre_ir::{Input, Value};
use spirv::BuiltIn::{self, *};
use spirv::{Decoration, Op, StorageClass};

use super::survey::Facts;
use super::vectors::Components;
use crate::error::{Result, bail, ensure, error};
use crate::reader::{Inst, enumerant};
use crate::signature::LaunchHeader;
use crate::translate::Translator;

impl Translator<'_> {
    /// Makes each that is used a private variable, with its value.
    pub(super) fn declare_built_ins(&mut self) -> Result<()> {
        for &inst in &self.module.declarations {
            if let (Op::Variable, &[_, id, class, ..]) = (inst.op, inst.operands)
                && class == StorageClass::Input as u32
                && self.kernel.survey.has(id, Facts::USED)
            {
                self.declare_built_in(inst).map_err(|error| inst.blame(error))?;
            }
        }
        Ok(())
    }

    fn declare_built_in(&mut self, inst: Inst) -> Result<()> {
        let (target, _) = self.target(inst)?;
        let (ty, built_in) = (self.pointer_type(target.ty)?.1, self.module.decoration(target.id, Decoration::BuiltIn));
        let built_in = enumerant!(BuiltIn, built_in.ok_or_else(|| error!(Invalid, "an input is no built-in"))?)?;
        let (shape, is_mask) = (self.shape(ty)?, (SubgroupEqMask..=SubgroupLtMask).contains(&built_in));
        ensure!(shape.count <= 3 || is_mask, "the {built_in:?} built-in has the wrong type");
        let (bits, mut components) = (shape.int_bits()?, Components::new());
        for axis in 0..shape.count {
            let value = self.kernel_built_in(built_in, axis)?;
            components.push(self.int_formula(value, |x| x.resize(64, bits, false)));
        }
        let value = self.vector_value(ty, &components);
        self.define_private(target, Some(value)).map(drop)
    }

    /// A Pair.
    fn kernel_built_in(&mut self, built_in: BuiltIn, axis: u8) -> Result<Value> {
        let (along, info) = (usize::from(axis), &self.b.info);
        let (invocations, wave) = (info.invocations(), info.wave_size);
        let word = match built_in {
            GlobalOffset => return Ok(self.header_field(offset_of!(LaunchHeader, global_offset) + 8 * along, 8)),
            GlobalSize => return self.in_invocations(NumWorkgroups, axis),
            GlobalInvocationId => {
                let (position, offset) = (self.grid_position(axis)?, self.kernel_built_in(GlobalOffset, axis)?);
                return Ok(self.b.add(position, offset));
            }
            GlobalLinearId => {
                return (0..2).rev().try_fold(self.grid_position(2)?, |outer, axis| {
                    let (size, position) = (self.kernel_built_in(GlobalSize, axis)?, self.grid_position(axis)?);
                    Ok(self.int_formula(outer, |outer| outer * outer.with(size) + outer.with(position)))
                });
            }
            NumWorkgroups => self.header_field(offset_of!(LaunchHeader, workgroups) + 4 * along, 4),
            WorkDim => self.header_field(offset_of!(LaunchHeader, dimensions), 4),
            EnqueuedWorkgroupSize => self.built_in(WorkgroupSize, axis),
            NumEnqueuedSubgroups => self.built_in(NumSubgroups, axis),
            SubgroupMaxSize => self.b.word(wave),
            SubgroupSize if invocations.is_multiple_of(wave) => self.b.word(wave),
            SubgroupSize => {
                let index = self.b.input(Input::WaveId);
                self.int_formula(index, |index| {
                    (index.word(invocations) - index * i64::from(wave)).apply(ochre_ir::IntOp::MinU, i64::from(wave))
                })
            }
            WorkgroupSize
            | WorkgroupId
            | LocalInvocationId
            | LocalInvocationIndex
            | NumSubgroups
            | SubgroupId
            | SubgroupLocalInvocationId
            | SubgroupEqMask
            | SubgroupGeMask
            | SubgroupGtMask
            | SubgroupLeMask
            | SubgroupLtMask => self.built_in(built_in, axis),
            _ => bail!(Unsupported, "the {built_in:?} built-in, in a kernel"),
        };
        Ok(self.b.pair(word, 0))
    }

    /// Multiplies a number of workgroups by their size.
    fn in_invocations(&mut self, groups: BuiltIn, axis: u8) -> Result<Value> {
        let (groups, size) = (self.kernel_built_in(groups, axis)?, self.kernel_built_in(WorkgroupSize, axis)?);
        Ok(self.b.mul(groups, size))
    }

    /// The global id without the offset.
    fn grid_position(&mut self, axis: u8) -> Result<Value> {
        let (first, local) = (self.in_invocations(WorkgroupId, axis)?, self.kernel_built_in(LocalInvocationId, axis)?);
        Ok(self.b.add(first, local))
    }
}
