//! An image's sizes, read from its descriptor with scalar arithmetic. A null descriptor gives zeros.

use ochre_hw::descriptor::ImageDescriptor;
use ochre_ir::IntOp;
use spirv::{Dim, Op};

use super::Translator;
use super::pointers::DESCRIPTOR_SIZE_WORD;
use super::values::Target;
use crate::error::Result;
use crate::few::Few;
use crate::math::{self, Int};
use crate::reader::Inst;
use crate::types::{ImageType, Scalar};

const CUBE_FACES: u32 = 6;

pub fn field(descriptor: Int, (first, width): (u32, u32)) -> Int {
    let (word, shift) = ((first / 32) as u8, first % 32);
    let part = |word, shift, width| {
        descriptor.emit(|b| {
            let word = b.extract(descriptor.value, word);
            b.field(word, shift, width, false)
        })
    };
    if shift + width <= 32 {
        return part(word, shift, width);
    }
    part(word, shift, 32 - shift) + (part(word + 1, 0, shift + width - 32) << i64::from(32 - shift))
}

fn size<'e>(descriptor: Int<'e>, ty: ImageType, level: Int<'e>) -> Few<Int<'e>> {
    let level = field(descriptor, ImageDescriptor::base_level()) + level;
    let extents = [ImageDescriptor::width(), ImageDescriptor::height(), ImageDescriptor::depth()];
    let mut size = Few::from_fn(if ty.dim == Dim::DimCube { 2 } else { ty.axes() }, |axis| {
        let extent = field(descriptor, extents[axis]) + 1;
        if ty.multisampled { extent } else { (extent >> level).apply(IntOp::MaxU, 1) }
    });
    if ty.arrayed {
        let layers = field(descriptor, ImageDescriptor::depth()) + 1 - field(descriptor, ImageDescriptor::base_array());
        size.push(if ty.dim == Dim::DimCube { layers.quotient(layers.word(CUBE_FACES), false) } else { layers });
    }
    size
}

impl Translator<'_> {
    pub(super) fn query_image(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (handle, bits) = (self.handle(inst.first::<1>()?[0])?, self.shape(target.ty)?.int_bits()?);
        let level =
            if inst.op == Op::ImageQuerySizeLod { self.word(inst.first::<2>()?[1], false)? } else { self.b.word(0) };
        let answers = math::with(&mut self.b, |e| {
            let descriptor = Int::new(e, handle.descriptor);
            let word = |index| descriptor.emit(|b| b.extract(handle.descriptor, index));
            let answers = if handle.ty.dim == Dim::DimBuffer {
                Few::one(word(DESCRIPTOR_SIZE_WORD))
            } else {
                let last_level = field(descriptor, ImageDescriptor::last_level());
                let answers = match inst.op {
                    Op::ImageQueryLevels => Few::one(last_level + 1 - field(descriptor, ImageDescriptor::base_level())),
                    Op::ImageQuerySamples => Few::one(last_level.like(1) << last_level),
                    _ => size(descriptor, handle.ty, descriptor.with(level)),
                };
                let has_format = word((ImageDescriptor::format().0 / 32) as u8).differs(0);
                answers.map(|answer| answer.when(has_format, 0))
            };
            answers.map(|answer| answer.resize(32, bits, false).value)
        });
        self.define_components(target, answers, Scalar::Int(bits).times(answers.len() as u8))
    }
}
