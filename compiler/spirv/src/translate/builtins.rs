//! The built-in inputs, from what the launch provides.

use ochre_ir::abi::UserData;
use ochre_ir::{Input, Value};
use spirv::BuiltIn::{self, *};

use super::Translator;
use super::values::Operand;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::types::{Scalar, TypeId};

fn component_count(built_in: BuiltIn) -> Option<u32> {
    match built_in {
        NumWorkgroups | WorkgroupSize | WorkgroupId | LocalInvocationId | GlobalInvocationId => Some(3),
        SubgroupEqMask | SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask => Some(4),
        LocalInvocationIndex | SubgroupSize | NumSubgroups | SubgroupId | SubgroupLocalInvocationId | DeviceIndex => {
            Some(1)
        }
        _ => None,
    }
}

impl Translator<'_> {
    /// Loads as many components as `ty` has, from `first` on.
    pub(super) fn load_built_in(&mut self, built_in: BuiltIn, first: u32, ty: TypeId) -> Result<Operand> {
        let Some(count) = component_count(built_in) else {
            bail!(Unsupported, "the {built_in:?} built-in, in a {:?} shader", self.options.stage);
        };
        let shape = self.shape(ty)?;
        let fits = shape.scalar == Scalar::WORD && first + u32::from(shape.count) <= count;
        ensure!(fits, "the {built_in:?} built-in must be {}", Scalar::WORD.times(count as u8));
        let components = Few::from_fn(shape.len(), |i| self.built_in(built_in, first as u8 + i as u8));
        Ok(self.value_from(ty, &components))
    }

    fn built_in(&mut self, built_in: BuiltIn, component: u8) -> Value {
        let b = &mut self.b;
        match built_in {
            NumWorkgroups => b.user_data(UserData::GridSize(component)),
            WorkgroupSize => b.word(b.info.workgroup_size[component as usize]),
            WorkgroupId => b.input(Input::WorkgroupId(component)),
            LocalInvocationId => b.input(Input::LocalId(component)),
            GlobalInvocationId => {
                let [group, size, local] =
                    [WorkgroupId, WorkgroupSize, LocalInvocationId].map(|part| self.built_in(part, component));
                let first = self.b.mul(group, size);
                self.b.add(first, local)
            }
            LocalInvocationIndex => b.local_index(),
            SubgroupSize => b.word(b.info.wave_size),
            NumSubgroups => b.word(b.info.waves()),
            SubgroupId => b.input(Input::WaveId),
            SubgroupLocalInvocationId => b.input(Input::LaneId),
            DeviceIndex => b.word(0),
            _ => {
                let (ones, lane) = (b.typed_constant(b.info.mask_type(), u64::MAX), b.input(Input::LaneId));
                let mask = self.int_formula(ones, |ones| {
                    let lane = ones.with(lane);
                    match built_in {
                        SubgroupEqMask => ones.like(1) << lane,
                        SubgroupGeMask => ones << lane,
                        SubgroupGtMask => ones.like(-2) << lane,
                        SubgroupLeMask => !(ones.like(-2) << lane),
                        _ => !(ones << lane),
                    }
                });
                self.mask_to_vector(mask)[component as usize]
            }
        }
    }
}
