//! The instructions of the fragment, task and mesh stages.

use ochre_ir::{Float, FloatOp, RasterOp, Slot, Spot, Stage, StageOp, Value, Varying};
use spirv::{GlslStd450Op as Glsl, Op};

use super::Translator;
use super::control::Next;
use super::pointers::Place;
use super::values::{Operand, Target};
use crate::error::{Result, ensure};
use crate::few::Few;
use crate::math::{self, Real, convert};
use crate::reader::Inst;
use crate::types::{Scalar, Shape};

impl Translator<'_> {
    pub(super) fn expect_quads(&self) -> Result<()> {
        let has_quads = self.options.stage == Stage::Fragment || self.interface.quads.is_some();
        ensure!(has_quads, "derivatives need a fragment shader or a derivative group");
        Ok(())
    }

    /// The sum of the magnitudes of an f32's two derivatives.
    pub(super) fn total_change(&mut self, x: Value, fine: bool) -> Value {
        let [along_x, along_y] = [0, 1].map(|axis| {
            let change = self.b.derivative(x, axis, fine);
            self.b.float(FloatOp::Abs, Float::F32, &[change])
        });
        self.b.fadd(Float::F32, along_x, along_y)
    }

    pub(super) fn derivative(&mut self, inst: Inst) -> Result<()> {
        self.expect_quads()?;
        let (target, operands) = self.target(inst)?;
        let shape = self.shape(target.ty)?;
        let (format, fine) = (shape.format()?, (Op::DPdxFine..=Op::FwidthFine).contains(&inst.op));
        self.use_float_controls(target.id, format);
        let wide = self.each_float(operands, shape, |[x]| convert::to_f32(x).value)?;
        let changes = wide.map(|x| {
            let change = match inst.op {
                Op::DPdx | Op::DPdxFine | Op::DPdxCoarse => self.b.derivative(x, 0, fine),
                Op::DPdy | Op::DPdyFine | Op::DPdyCoarse => self.b.derivative(x, 1, fine),
                _ => self.total_change(x, fine),
            };
            math::with(&mut self.b, |e| convert::float_to_float(Real::new(e, Float::F32, change), format).value)
        });
        self.define_components(target, changes, shape)
    }

    pub(super) fn interpolate_at(&mut self, target: Target, inst: Inst, op: Glsl) -> Result<()> {
        self.expect_stage(Stage::Fragment)?;
        let pointer = self.pointer(inst.first::<1>()?[0])?;
        ensure!(matches!(pointer.place, Place::Interface(_)), "only an input can be interpolated");
        self.interface.spot = Some(match op {
            Glsl::InterpolateAtCentroid => (Spot::Centroid, None),
            Glsl::InterpolateAtSample => (Spot::AtSample, Some(Few::one(self.word(inst.first::<2>()?[1], false)?))),
            _ => (Spot::AtOffset, Some(self.float_coordinates(inst.first::<2>()?[1], 2)?)),
        });
        let value = self.load(pointer)?;
        self.interface.spot = None;
        self.expect_type(value.ty, target.ty)?;
        self.define(target.id, Operand { ty: target.ty, ..value })
    }

    fn demote(&mut self) -> Result<()> {
        self.expect_stage(Stage::Fragment)?;
        let always = self.b.bool(true);
        self.b.raster(RasterOp::Demote, &[always]);
        Ok(())
    }

    pub(super) fn helper_instruction(&mut self, inst: Inst) -> Result<()> {
        if inst.op == Op::DemoteToHelperInvocation {
            return self.demote();
        }
        self.expect_stage(Stage::Fragment)?;
        let is_helper = self.b.raster(RasterOp::IsHelper, &[]);
        self.define_components(self.target(inst)?.0, Few::one(is_helper), Shape::BOOL)
    }

    /// A terminator that ends the whole shader, from any depth of calls.
    pub(super) fn end_invocation(&mut self, inst: Inst, next: Next) -> Result<()> {
        if inst.op == Op::EmitMeshTasksEXT {
            self.expect_stage(Stage::Task)?;
            let [x, y, z] = inst.first()?;
            let counts = [self.word(x, false)?, self.word(y, false)?, self.word(z, false)?];
            self.b.stage(StageOp::Launch, &counts);
        } else {
            self.demote()?;
        }
        self.leave_shader(next);
        Ok(())
    }

    pub(super) fn set_mesh_counts(&mut self, inst: Inst) -> Result<()> {
        self.expect_stage(Stage::Mesh)?;
        let [vertices, primitives] = inst.first()?;
        let counts = [self.word(vertices, false)?, self.word(primitives, false)?];
        self.b.stage(StageOp::MeshCounts, &counts);
        Ok(())
    }

    pub(super) fn write_packed_indices(&mut self, inst: Inst) -> Result<()> {
        ensure!(
            self.options.stage == Stage::Mesh && self.b.info.mesh.is_nv,
            "only an NV mesh shader has packed indices"
        );
        let [first, packed] = inst.first()?;
        let (first, packed) = (self.word(first, false)?, self.word(packed, false)?);
        for (position, &vertex) in (0..).zip(&*self.components_from_words(&[packed], Scalar::Int(8).times(4))) {
            let index = self.b.add(first, position);
            self.b.stage(StageOp::MeshOutput(Varying::new(Slot::FlatIndices, 0)), &[index, vertex]);
        }
        Ok(())
    }
}
