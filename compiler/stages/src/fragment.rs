//! Gives a fragment shader its launch registers and its interpolation.

use std::collections::BTreeMap;

use ochre_ir::abi::UserData;
use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{
    Builder, Builtin, Convert, Float, FloatCmp, FloatOp, FragmentModes, Input, IntOp, Interpolation, Op, RasterOp,
    Shader, Slot, Space, Spot, StageOp, Type, Value, Varying,
};

use crate::interface::FragmentInterface;
use crate::link::{Linkage, Source};
use crate::state::{SMOOTHING_SAMPLES, State};
use crate::{ngg, targets};

/// The registers that each bit of `SPI_PS_INPUT_ENA` fills. The enabled ones lie together, in this order.
const INPUT_REGISTERS: [u8; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];
const PERSPECTIVE_CENTER: u32 = 1;
const FIRST_LINEAR: u32 = 4;
const POSITION_X: u32 = 8;
const POSITION_W: u32 = 11;
const FACING: u32 = 12;
/// The logarithms of the fragment's width and height in bits 2 to 5, the sample in 8 to 11, and the layer in 16 to 28.
const ANCILLARY: u32 = 13;
const COVERAGE: u32 = 14;

/// Vulkan's standard sample positions, in sixteenths of a pixel from its centre. `n` samples start at `n - 1`.
#[rustfmt::skip]
const SAMPLE_OFFSETS: [[i8; 2]; 15] = [
    [0, 0],
    [4, 4], [-4, -4],
    [-2, -6], [6, -2], [-6, 2], [2, 6],
    [1, -3], [-1, 3], [5, 1], [-3, -5], [-5, 5], [-7, -1], [3, 7], [7, -7],
];

/// Where each of a pixel's samples lies, in sixteenths from its centre.
pub fn sample_offsets(samples: u32) -> &'static [[i8; 2]] {
    &SAMPLE_OFFSETS[samples as usize - 1..][..samples as usize]
}

struct Fragment<'a> {
    linkage: &'a Linkage,
    state: &'a State,
    interface: FragmentInterface,
    outputs: BTreeMap<Varying, Value>,
    /// By interpolation: how i and j change along x and y, taken before any lanes part.
    slopes: [Option<[[Value; 2]; 2]>; 2],
}

pub(crate) fn lower(shader: &Shader, linkage: &Linkage, state: &State, optimise: bool) -> (Shader, FragmentInterface) {
    let uses = Uses::of(shader);
    let mut modes = shader.info.fragment;
    modes |= if state.sample_shading { FragmentModes::PER_SAMPLE } else { FragmentModes::empty() };
    let interface = FragmentInterface { parameters: linkage.parameters.clone(), modes, ..FragmentInterface::default() };
    let mut pass = Fragment { linkage, state, interface, outputs: BTreeMap::new(), slopes: [None; 2] };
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
    fn barycentrics_bit(&self, how: Interpolation, spot: Spot) -> u32 {
        let spot = match spot {
            Spot::AtSample | Spot::AtOffset => Spot::Center,
            _ if self.state.sample_shading => Spot::Sample,
            _ => spot,
        };
        spot as u32 + if how == Interpolation::Linear { FIRST_LINEAR } else { 0 }
    }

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

    fn weights(&self, b: &mut Builder, how: Interpolation, spot: Spot) -> [Value; 2] {
        [0, 1].map(|offset| b.input(self.register(self.barycentrics_bit(how, spot), offset)))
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

    fn barycentrics(&self, b: &mut Builder, how: Interpolation, spot: Spot, operands: &[Value]) -> Option<Value> {
        let mut weights = self.weights(b, how, spot);
        let offset = match *operands {
            [] => return Some(b.tuple(&weights)),
            [sample] => sample_offset(b, sample),
            _ => [operands[0], operands[1]],
        };
        for (weight, slopes) in weights.iter_mut().zip(self.slopes[how as usize]?) {
            *weight =
                (0..2).fold(*weight, |sum, axis| b.float(FloatOp::Fma, Float::F32, &[slopes[axis], offset[axis], sum]));
        }
        Some(b.tuple(&weights))
    }

    fn smooth(&mut self, b: &mut Builder) {
        let coverage = self.register(COVERAGE, 0);
        for (location, _) in (0..).zip(self.state.targets).filter(|(_, target)| target.is_smoothed) {
            let Some(alpha) = self.outputs.get_mut(&Varying::new(Slot::Color, 4 * location + 3)) else { continue };
            let mask = b.input(coverage);
            let count = b.int(IntOp::BitCount, &[mask]);
            let count = b.convert(Convert::U32ToF32, &[count]);
            let share = b.float_constant(Float::F32, f64::from(SMOOTHING_SAMPLES).recip());
            let covered = b.fmul(Float::F32, count, share);
            *alpha = b.fmul(Float::F32, *alpha, covered);
        }
    }

    fn varying(&self, b: &mut Builder, varying: Varying, weights: Option<Value>) -> Option<Value> {
        Some(match (*self.linkage.sources.get(&(varying, weights.is_none()))?, weights) {
            (Source::Constant(bits), _) => b.word(bits),
            (Source::Parameter(word), None) => b.raster(RasterOp::Flat(word), &[]),
            (Source::Parameter(word), Some(weights)) => {
                let weights = b.split(weights);
                b.raster(RasterOp::Interpolate(word), &weights)
            }
        })
    }
}

fn sample_offset(b: &mut Builder, sample: Value) -> [Value; 2] {
    let words: Vec<u32> =
        SAMPLE_OFFSETS.as_flattened().iter().map(|&offset| (f32::from(offset) / 16.0).to_bits()).collect();
    let (table, count) = (b.table(&words), b.user_data(UserData::SampleCount));
    let last = b.sub(count, 1);
    let sample = b.min_u(sample, last);
    let entry = b.add(last, sample);
    let offset = b.mul(entry, 8);
    let offset = b.add(offset, table);
    let loaded = b.load_table(offset, 8);
    b.split(loaded)
}

impl Pass for Fragment<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        for (_, inst) in r.old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
            if let Op::Stage(StageOp::Barycentrics(how, spot @ (Spot::AtSample | Spot::AtOffset))) = inst.op
                && self.slopes[how as usize].is_none()
            {
                let weights = self.weights(&mut r.b, how, spot);
                self.slopes[how as usize] =
                    Some(weights.map(|weight| [0, 1].map(|axis| r.b.derivative(weight, axis, false))));
            }
        }
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let Op::Stage(op) = r.old[value].op else { return None };
        let (inst, b) = (r.mapped(value), &mut r.b);
        match op {
            StageOp::Builtin(builtin) => self.builtin(b, builtin),
            StageOp::Barycentrics(how, spot) => self.barycentrics(b, how, spot, inst.operands()),
            StageOp::Flat(Varying { slot: Slot::Layer, .. }) => {
                Some(ngg::input_field(b, self.register(ANCILLARY, 0), 16, 13))
            }
            StageOp::Flat(varying) => self.varying(b, varying, None),
            StageOp::Interpolate(varying) => self.varying(b, varying, Some(inst.args[0])),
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
