//! The kernels that write images: each invocation gets a texel in one of a few ways, and stores it.

use bytemuck::{Pod, Zeroable};
use ochre_ir::Float::F32;
use ochre_ir::{Builder, Convert, Dim, FloatCmp, FloatOp, Image, ImageOp, Shader, Type, Value};

use super::{argument, kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// Takes `Arguments::operand`.
    Constant,
    Load,
    /// Samples with `Arguments::operand`.
    Filter,
    /// The least of a pixel's samples. Stencil values and depths both have the order of their bits.
    Least,
    Greatest,
    /// Averages a pixel's samples.
    Average,
}

impl Read {
    pub fn combines_samples(self) -> bool {
        matches!(self, Self::Least | Self::Greatest | Self::Average)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ImageKernel {
    pub read: Read,
    /// Each is one of [`DIMS`].
    pub from: Dim,
    pub to: Dim,
}

const DIMS: [Dim; 5] = [Dim::Buffer, Dim::D1Array, Dim::D2Array, Dim::D3, Dim::D2SamplesArray];

/// An image or a texel buffer, and a region's place in it.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Side {
    pub descriptor: [u32; 8],
    /// For an image, the corner. For a buffer, the elements from one column, row and slice to the next.
    pub place: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Arguments {
    pub size: [u32; 2],
    pub samples_log2: u32,
    pub encodes_srgb: u32,
    pub operand: [u32; 4],
    pub from: Side,
    pub to: Side,
    /// The sampling coordinates of the first texel's centre, and what each step along an axis adds.
    pub start: [f32; 3],
    pub step: [f32; 3],
}

/// Where an invocation works, from the region's corner.
#[derive(Clone, Copy)]
struct Texel {
    at: [Value; 3],
    sample: Value,
}

impl ImageKernel {
    pub const COUNT: usize = (Read::Average as usize + 1) * DIMS.len() * DIMS.len();

    pub fn index(self) -> usize {
        let place = |dim| DIMS.iter().position(|&other| other == dim).unwrap_or(0);
        (self.read as usize * DIMS.len() + place(self.from)) * DIMS.len() + place(self.to)
    }

    /// If the target is multisampled, the grid's z counts its samples within its layers.
    pub fn build(self) -> Shader {
        let Self { read, from, to } = self;
        let workgroup = if [from, to].contains(&Dim::D1Array) { [64, 1, 1] } else { [8, 8, 1] };
        kernel(&format!("{read:?}_{from:?}_to_{to:?}").to_lowercase(), workgroup, |b, [x, y, z]| {
            let size = argument!(b, Arguments.size);
            let [width, height] = b.split(size);
            let inside = [b.lt_u(x, width), b.lt_u(y, height)];
            let inside = b.and(inside[0], inside[1]);
            b.if_then(inside, |b| {
                let sample_bits =
                    if to == Dim::D2SamplesArray { argument!(b, Arguments.samples_log2) } else { b.word(0) };
                let texel = Texel { at: [x, y, b.shr_u(z, sample_bits)], sample: b.field(z, 0, sample_bits, false) };
                let color = self.read(b, texel);
                let color = if matches!(read, Read::Load | Read::Least | Read::Greatest) {
                    color
                } else {
                    encode_srgb(b, color)
                };
                let side = argument!(b, Arguments.to);
                access(b, ImageOp::Store, to, side, texel, Some(color));
            });
        })
    }

    fn read(self, b: &mut Builder, texel: Texel) -> Value {
        let (operand, side) = (argument!(b, Arguments.operand), argument!(b, Arguments.from));
        match self.read {
            Read::Constant => operand,
            Read::Load => access(b, ImageOp::Load, self.from, side, texel, None),
            Read::Least => combine(b, side, texel, u32::MAX, |b, so_far, sample| b.min_u(so_far, sample)),
            Read::Greatest => combine(b, side, texel, 0, |b, so_far, sample| b.max_u(so_far, sample)),
            Read::Average => average(b, side, texel),
            Read::Filter => {
                let (start, step) = (argument!(b, Arguments.start), argument!(b, Arguments.step));
                let at = [0, 1, 2].map(|axis| {
                    let steps = b.convert(Convert::U32ToF32, &[texel.at[usize::from(axis)]]);
                    let operands = [steps, b.extract(step, axis), b.extract(start, axis)];
                    b.float(FloatOp::Fma, F32, &operands)
                });
                let descriptor = b.slice(side, 0, 8);
                b.image(
                    Image::new(ImageOp::Sample, self.from),
                    descriptor,
                    &coordinates(self.from, Texel { at, ..texel }),
                    Some(operand),
                )
            }
        }
    }
}

fn coordinates(dim: Dim, Texel { at: [x, y, z], sample }: Texel) -> Vec<Value> {
    match dim {
        Dim::D1Array => vec![x, z],
        Dim::D2SamplesArray => vec![x, y, z, sample],
        _ => vec![x, y, z],
    }
}

/// Loads or stores a texel of a [`Side`].
fn access(b: &mut Builder, op: ImageOp, dim: Dim, side: Value, texel: Texel, data: Option<Value>) -> Value {
    let place = [8, 9, 10].map(|word| b.extract(side, word));
    let (words, address) = if dim == Dim::Buffer {
        let [x, y, z] = [0, 1, 2].map(|axis| b.mul(texel.at[axis], place[axis]));
        let in_slice = b.add(x, y);
        (4, vec![b.add(in_slice, z)])
    } else {
        (8, coordinates(dim, Texel { at: [0, 1, 2].map(|axis| b.add(texel.at[axis], place[axis])), ..texel }))
    };
    let descriptor = b.slice(side, 0, words);
    b.image(Image::new(op, dim), descriptor, &address, data)
}

/// Folds each channel of a pixel's samples.
fn combine(
    b: &mut Builder,
    side: Value,
    texel: Texel,
    start: u32,
    step: fn(&mut Builder, Value, Value) -> Value,
) -> Value {
    let samples_log2 = argument!(b, Arguments.samples_log2);
    let samples = b.shl(1, samples_log2);
    let [next, results @ ..] = [0, start, start, start, start].map(|start| {
        let (variable, start) = (b.declare(Type::WORD), b.word(start));
        b.set(variable, start);
        variable
    });
    b.repeat(|b, done| {
        let sample = b.get(next);
        let color = access(b, ImageOp::Load, Dim::D2SamplesArray, side, Texel { sample, ..texel }, None);
        for (channel, variable) in (0..).zip(results) {
            let (so_far, value) = (b.get(variable), b.extract(color, channel));
            let result = step(b, so_far, value);
            b.set(variable, result);
        }
        let following = b.add(sample, 1);
        b.set(next, following);
        let is_last = b.equal(following, samples);
        b.exit_if(is_last, done);
    });
    let results = results.map(|variable| b.get(variable));
    b.tuple(&results)
}

fn average(b: &mut Builder, side: Value, texel: Texel) -> Value {
    let sums = combine(b, side, texel, 0, |b, sum, sample| b.fadd(F32, sum, sample));
    let samples_log2 = argument!(b, Arguments.samples_log2);
    let exponent = b.negate(samples_log2);
    let means = [0, 1, 2, 3].map(|channel| {
        let sum = b.extract(sums, channel);
        b.float(FloatOp::Ldexp, F32, &[sum, exponent])
    });
    b.tuple(&means)
}

/// Stores cannot encode sRGB, so the kernel does if it is asked to.
fn encode_srgb(b: &mut Builder, color: Value) -> Value {
    let flag = argument!(b, Arguments.encodes_srgb);
    let is_wanted = b.unequal(flag, 0);
    let [knee, slope, gamma, scale, bias] =
        [0.003_130_8, 12.92, 1.0 / 2.4, 1.055, -0.055].map(|it| b.float_constant(F32, it));
    let mut channels = [0, 1, 2, 3].map(|channel| b.extract(color, channel));
    for linear in &mut channels[..3] {
        let log = b.float(FloatOp::Log2, F32, &[*linear]);
        let scaled_log = b.fmul(F32, log, gamma);
        let power = b.float(FloatOp::Exp2, F32, &[scaled_log]);
        let (curve, line) = (b.float(FloatOp::Fma, F32, &[power, scale, bias]), b.fmul(F32, *linear, slope));
        let is_dark = b.fcompare(FloatCmp::Lt, F32, *linear, knee);
        let encoded = b.select(is_dark, line, curve);
        *linear = b.select(is_wanted, encoded, *linear);
    }
    b.tuple(&channels)
}
