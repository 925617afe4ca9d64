//! The built-in inputs, from what the launch provides.

use ochre_ir::abi::UserData;
use ochre_ir::{Builtin, Info, Input, RasterOp, Stage, StageOp, Type, Value};
use spirv::BuiltIn::{self, *};

use super::Translator;
use super::modes::has_workgroup;
use crate::types::Scalar;

/// Which invocations of a workgroup are the four lanes of a quad.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QuadShape {
    Rows,
    Squares,
}

/// The type and the greatest number of a built-in's elements, if the stage has it.
pub fn size(built_in: BuiltIn, stage: Stage) -> Option<(Scalar, u32)> {
    let (in_workgroup, draws) = (has_workgroup(stage), matches!(stage, Stage::Vertex | Stage::Task | Stage::Mesh));
    let is_fragment = stage == Stage::Fragment;
    let words = |count| Some((Scalar::WORD, count));
    match built_in {
        SubgroupEqMask | SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask => words(4),
        SubgroupSize | SubgroupLocalInvocationId | DeviceIndex => words(1),
        NumWorkgroups | WorkgroupSize | WorkgroupId | LocalInvocationId | GlobalInvocationId if in_workgroup => {
            words(3)
        }
        LocalInvocationIndex | NumSubgroups | SubgroupId if in_workgroup => words(1),
        ShaderIndexAMDX | RemainingRecursionLevelsAMDX if in_workgroup => words(1),
        VertexIndex | InstanceIndex | BaseVertex | BaseInstance if stage == Stage::Vertex => words(1),
        DrawIndex | MeshViewCountNV if draws => words(1),
        MeshViewIndicesNV if draws => words(u8::MAX.into()),
        ViewIndex if draws || is_fragment => words(1),
        FragCoord if is_fragment => Some((Scalar::F32, 4)),
        SamplePosition if is_fragment => Some((Scalar::F32, 2)),
        FrontFacing | HelperInvocation if is_fragment => Some((Scalar::Bool, 1)),
        SampleId | SampleMask | ShadingRateKHR if is_fragment => words(1),
        _ => super::rays::built_in_size(built_in, stage),
    }
}

/// A ray-tracing stage cannot ask for a size, so it is told the device's. The lanes that its wave lacks are inactive.
pub fn subgroup_size(info: &Info) -> u32 {
    if info.stage.is_function() { 64 } else { info.wave_size }
}

/// Those that the lowering of a graphics stage provides.
fn from_stage(built_in: BuiltIn, element: usize) -> Option<Builtin> {
    Some(match built_in {
        VertexIndex => Builtin::VertexIndex,
        InstanceIndex => Builtin::InstanceIndex,
        BaseVertex => Builtin::BaseVertex,
        BaseInstance => Builtin::BaseInstance,
        DrawIndex => Builtin::DrawIndex,
        // Each view is drawn on its own.
        ViewIndex | MeshViewIndicesNV => Builtin::ViewIndex,
        FragCoord => [Builtin::FragCoordX, Builtin::FragCoordY, Builtin::FragCoordZ, Builtin::FragCoordW][element],
        SamplePosition => [Builtin::SamplePositionX, Builtin::SamplePositionY][element],
        FrontFacing => Builtin::FrontFacing,
        SampleId => Builtin::SampleId,
        SampleMask => Builtin::SampleMask,
        ShadingRateKHR => Builtin::ShadingRate,
        _ => return None,
    })
}

impl Translator<'_> {
    /// One element of a built-in that has a [`size`].
    pub(super) fn built_in(&mut self, built_in: BuiltIn, element: u8) -> Value {
        if let Some(value) = self.ray_built_in(built_in, element) {
            return value;
        }
        let b = &mut self.b;
        if let Some(provided) = from_stage(built_in, element.into()) {
            return b.stage(StageOp::Builtin(provided), &[]);
        }
        let in_squares = self.interface.quads == Some(QuadShape::Squares);
        match built_in {
            NumWorkgroups => b.user_data(UserData::GridSize(element)),
            WorkgroupSize => b.word(b.info.workgroup_size[element as usize]),
            WorkgroupId => b.input(Input::WorkgroupId(element)),
            LocalInvocationId if in_squares => self.position_in_squares(element),
            LocalInvocationId => b.input(Input::LocalId(element)),
            GlobalInvocationId => {
                let [group, size, local] =
                    [WorkgroupId, WorkgroupSize, LocalInvocationId].map(|part| self.built_in(part, element));
                let first = self.b.mul(group, size);
                self.b.add(first, local)
            }
            LocalInvocationIndex if in_squares => {
                let [width, height, _] = b.info.workgroup_size.map(i64::from);
                let [x, y, z] = [0, 1, 2].map(|axis| self.position_in_squares(axis));
                self.int_formula(z, |z| (z * height + z.with(y)) * width + z.with(x))
            }
            LocalInvocationIndex => b.local_index(),
            SubgroupSize => b.word(subgroup_size(&b.info)),
            NumSubgroups => b.word(b.info.waves()),
            SubgroupId => b.input(Input::WaveId),
            SubgroupLocalInvocationId => b.input(Input::LaneId),
            DeviceIndex => b.word(0),
            ShaderIndexAMDX => b.word(self.nodes.info.index),
            RemainingRecursionLevelsAMDX if self.nodes.info.recursions == 0 => b.word(0),
            RemainingRecursionLevelsAMDX => b.node(ochre_ir::node::NodeOp::Recursions, &[]),
            MeshViewCountNV => b.word(1),
            HelperInvocation => b.raster(RasterOp::IsHelper, &[]),
            _ => self.lane_mask(built_in, element),
        }
    }

    /// Numbers the invocations so that each four lanes in a row make a square.
    fn position_in_squares(&mut self, axis: u8) -> Value {
        let ([width, height, _], index) = (self.b.info.workgroup_size, self.b.local_index());
        self.int_formula(index, |index| {
            let (quad, across, down) = (index >> 2, index.word(width / 2), index.word(height / 2));
            match axis {
                0 => quad.remainder(across, false) * 2 + (index & 1),
                1 => quad.quotient(across, false).remainder(down, false) * 2 + ((index >> 1) & 1),
                _ => quad.quotient(across * down, false),
            }
        })
    }

    fn lane_mask(&mut self, built_in: BuiltIn, element: u8) -> Value {
        let mask_type = Type::Words((subgroup_size(&self.b.info) / 32) as u8);
        let (ones, lane) = (self.b.typed_constant(mask_type, u64::MAX), self.b.input(Input::LaneId));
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
        self.mask_to_vector(mask)[element as usize]
    }
}
