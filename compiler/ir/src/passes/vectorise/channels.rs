//! Stops image reads from fetching channels that nothing uses.

use smallvec::SmallVec;

use crate::image::{Dim, Image, ImageOp};
use crate::op::Op;
use crate::passes::rebuild::Rebuild;
use crate::shader::{Inst, Type, Value};

pub(super) fn trim(r: &mut Rebuild, value: Value, image: Image, words_read: u16) -> Option<Value> {
    let read = words_read as u8 & 0xf;
    if !matches!(image.op, ImageOp::Sample | ImageOp::Load) || image.channels != 0xf || read == 0 {
        return None;
    }
    // A typed buffer load always starts at the first channel.
    let channels = if image.dim == Dim::Buffer { u8::MAX >> read.leading_zeros() } else { read };
    let trimmed = Image { channels, ..image };
    let inst = Inst { op: Op::Image(trimmed), ty: trimmed.ty(), ..r.mapped(value) };
    let (b, mut taken) = (&mut r.b, 0..);
    let texel = b.emit(inst);
    let word = |channel: u8| match (channels >> channel & 1 == 1).then(|| taken.next()).flatten() {
        Some(index) => b.extract(texel, index),
        None => b.undef(Type::WORD),
    };
    let words: SmallVec<[Value; 4]> = (0..4).map(word).collect();
    Some(b.tuple(&words))
}
