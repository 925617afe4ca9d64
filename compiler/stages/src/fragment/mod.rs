//! Gives a fragment shader its launch registers and its interpolation.

mod targets;
mod weights;

use std::collections::BTreeMap;

use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{
    Builder, Builtin, Convert, Float, FloatCmp, FloatOp, FragmentModes, Input, IntOp, Op, RasterOp, Shader, Slot,
    Space, Spot, StageOp, Type, Value, Varying,
};

use self::weights::Plane;
use crate::interface::FragmentInterface;
use crate::link::{self, Linkage, Reading, Source};
use crate::state::{SMOOTHING_SAMPLES, State};
use crate::{ngg, uniform};

/// The registers that each bit of `SPI_PS_INPUT_ENA` fills. The enabled ones lie together, in this order.
const INPUT_REGISTERS: [u8; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];
const PERSPECTIVE_CENTER: u32 = 1;
const PULL_MODEL: u32 = 3;
const FIRST_LINEAR: u32 = 4;
const POSITION_X: u32 = 8;
const POSITION_W: u32 = 11;
const FACING: u32 = 12;
/// The logarithms of the fragment's width and height in bits 2 to 5, the sample in 8 to 11, and the layer in 16 to 28.
const ANCILLARY: u32 = 13;
const COVERAGE: u32 = 14;

struct Fragment<'a> {
    /// The vertex or mesh shader.
    producer: &'a Shader,
    linkage: &'a Linkage,
    state: &'a State,
    interface: FragmentInterface,
    outputs: BTreeMap<Varying, Value>,
    /// By interpolation, if the shader interpolates at spots of its own choice. They are taken before any lanes part.
    planes: [Vec<Plane>; 2],
}

pub(crate) fn lower(
    shader: &Shader,
    producer: &Shader,
    linkage: &Linkage,
    state: &State,
    optimise: bool,
) -> (Shader, FragmentInterface) {
    let uses = Uses::of(shader);
    let mut modes = shader.info.fragment;
    modes |= if state.sample_shading { FragmentModes::PER_SAMPLE } else { FragmentModes::empty() };
    let interface = FragmentInterface { parameters: linkage.parameters.clone(), modes, ..FragmentInterface::default() };
    let mut pass =
        Fragment { producer, linkage, state, interface, outputs: BTreeMap::new(), planes: Default::default() };
    for (_, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
        pass.survey(inst.op);
    }
    pass.interface.inputs |= u32::from(state.targets.iter().any(|target| target.is_smoothed)) << COVERAGE;
    // The hardware needs some barycentrics, and perspective ones for the position's w.
    let inputs = &mut pass.interface.inputs;
    let allowed_registers = if *inputs >> POSITION_W & 1 == 1 { FIRST_LINEAR } else { POSITION_X };
    *inputs |= u32::from(inputs.trailing_zeros() >= allowed_registers) << PERSPECTIVE_CENTER;
    (rebuild(shader, &uses, optimise, &mut pass), pass.interface)
}

impl FragmentInterface {
    /// Whether the shader may run once for several pixels. Sample masks, in and out, are only those of one.
    pub fn allows_coarse_shading(&self) -> bool {
        !self.modes.contains(FragmentModes::PER_SAMPLE) && !self.writes_sample_mask && self.inputs >> COVERAGE & 1 == 0
    }
}

impl Fragment<'_> {
    fn is_per_sample(&self) -> bool {
        self.interface.modes.contains(FragmentModes::PER_SAMPLE)
    }

    fn survey(&mut self, op: Op) {
        let inputs = match op {
            Op::Stage(StageOp::Barycentrics(how, spot)) => 1 << self.barycentrics_bit(how, spot),
            Op::Stage(StageOp::Flat(Varying { slot: Slot::Layer, .. })) => 1 << ANCILLARY,
            Op::Stage(StageOp::Builtin(builtin)) => match builtin {
                Builtin::FragCoordX | Builtin::SamplePositionX => 1 << POSITION_X,
                Builtin::FragCoordY | Builtin::SamplePositionY => 2 << POSITION_X,
                Builtin::FragCoordZ => 4 << POSITION_X,
                Builtin::FragCoordW => 1 << POSITION_W,
                Builtin::FrontFacing => 1 << FACING,
                Builtin::SampleId | Builtin::ShadingRate => 1 << ANCILLARY,
                Builtin::SampleMask => 1 << COVERAGE | u32::from(self.is_per_sample()) << ANCILLARY,
                _ => 0,
            },
            _ => 0,
        };
        self.interface.inputs |= inputs;
        self.interface.demotes |= op == Op::Raster(RasterOp::Demote);
        self.interface.writes_memory |= match op {
            Op::Store(access) | Op::Atomic(_, access) => matches!(access.space, Space::Buffer | Space::Global),
            Op::Image(image) => image.writes(),
            _ => false,
        };
    }

    fn register(&self, bit: u32, offset: u8) -> Input {
        let below = (0..bit).filter(|lower| self.interface.inputs >> lower & 1 == 1);
        Input::Vector(below.map(|lower| INPUT_REGISTERS[lower as usize]).sum::<u8>() + offset)
    }

    fn builtin(&self, b: &mut Builder, builtin: Builtin) -> Option<Value> {
        let input = |b: &mut Builder, bit: u32| b.input(self.register(bit, 0));
        let of_input = |b: &mut Builder, op: FloatOp, bit: u32| {
            let value = input(b, bit);
            b.float(op, Float::F32, &[value])
        };
        Some(match builtin {
            Builtin::FragCoordX => input(b, POSITION_X),
            Builtin::FragCoordY => input(b, POSITION_X + 1),
            Builtin::FragCoordZ => input(b, POSITION_X + 2),
            Builtin::FragCoordW => of_input(b, FloatOp::Rcp, POSITION_W),
            Builtin::SamplePositionX => of_input(b, FloatOp::Fract, POSITION_X),
            Builtin::SamplePositionY => of_input(b, FloatOp::Fract, POSITION_X + 1),
            Builtin::FrontFacing => {
                let (zero, facing) = (b.word(0), input(b, FACING));
                b.fcompare(FloatCmp::Lt, Float::F32, zero, facing)
            }
            Builtin::SampleId => ngg::input_field(b, self.register(ANCILLARY, 0), 8, 4),
            Builtin::ShadingRate => {
                let [width, height] = [2, 4].map(|offset| ngg::input_field(b, self.register(ANCILLARY, 0), offset, 2));
                let width = b.shl(width, 2);
                b.or(width, height)
            }
            Builtin::SampleMask if self.is_per_sample() => {
                let (sample, coverage) = (self.builtin(b, Builtin::SampleId)?, input(b, COVERAGE));
                let own = b.shl(1, sample);
                b.and(coverage, own)
            }
            Builtin::SampleMask => input(b, COVERAGE),
            _ => return ngg::draw_parameter(b, builtin, self.state),
        })
    }

    fn smooth(&mut self, b: &mut Builder) {
        let coverage = self.register(COVERAGE, 0);
        for location in self.state.targets.iter().filter(|target| target.is_smoothed).map(|target| target.location) {
            let Some(alpha) = self.outputs.get_mut(&Varying::new(Slot::Color, 4 * location + 3)) else { continue };
            let mask = b.input(coverage);
            let count = b.int(IntOp::BitCount, &[mask]);
            let count = b.convert(Convert::U32ToF32, &[count]);
            let share = b.float_constant(Float::F32, f64::from(SMOOTHING_SAMPLES).recip());
            let covered = b.fmul(Float::F32, count, share);
            *alpha = b.fmul(Float::F32, *alpha, covered);
        }
    }

    /// `read` is given the word of the parameters that holds the input.
    fn varying(
        &self,
        b: &mut Builder,
        input: link::Input,
        read: impl FnOnce(&mut Builder, u8) -> Value,
    ) -> Option<Value> {
        Some(match *self.linkage.sources.get(&input)? {
            Source::Constant(bits) => b.word(bits),
            Source::Uniform(value) => uniform::copy(b, self.producer, value),
            Source::Parameter(word) => read(b, word),
        })
    }
}

impl Pass for Fragment<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        for (_, inst) in r.old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
            if let Op::Stage(StageOp::Barycentrics(how, Spot::AtSample | Spot::AtOffset)) = inst.op
                && self.planes[how as usize].is_empty()
            {
                self.planes[how as usize] = self.measure_planes(&mut r.b, how);
            }
        }
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let Op::Stage(op) = r.old[value].op else { return None };
        let (inst, b) = (r.mapped(value), &mut r.b);
        match op {
            StageOp::Builtin(builtin) => self.builtin(b, builtin),
            StageOp::Barycentrics(how, spot) => Some(self.barycentrics(b, how, spot, inst.operands())),
            StageOp::VertexWeight(vertex) => Some(self.vertex_weight(b, inst.args[0], vertex)),
            StageOp::Flat(Varying { slot: Slot::Layer, .. }) => {
                Some(ngg::input_field(b, self.register(ANCILLARY, 0), 16, 13))
            }
            StageOp::Flat(varying) => self
                .varying(b, (varying, Reading::Flat), |b, word| b.raster(RasterOp::Parameter { word, vertex: 0 }, &[])),
            StageOp::PerVertex(varying, vertex) => self.varying(b, (varying, Reading::PerVertex), |b, word| {
                b.raster(RasterOp::Parameter { word, vertex }, &[])
            }),
            StageOp::Interpolate(varying) => self.varying(b, (varying, Reading::Interpolated), |b, word| {
                let weights = b.split(inst.args[0]);
                b.raster(RasterOp::Interpolate(word), &weights)
            }),
            StageOp::Output(varying) => {
                if b[inst.args[0]].op != Op::Undef {
                    self.outputs.insert(varying, inst.args[0]);
                }
                Some(b.undef(Type::Void))
            }
            _ => None,
        }
    }

    fn end(&mut self, r: &mut Rebuild) {
        self.smooth(&mut r.b);
        targets::export(&mut r.b, &self.outputs, self.state, &mut self.interface);
    }
}
