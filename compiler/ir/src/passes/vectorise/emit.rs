//! Replaces each load and store by its share of the planned chunks.

use smallvec::SmallVec;

use super::chunks::MAX_PAIR_OFFSET;
use super::{Chunk, Plan};
use crate::builder::Builder;
use crate::memory::Space;
use crate::op::Op;
use crate::passes::rebuild::{Pass, Rebuild};
use crate::shader::{Inst, Type, Value};

/// Constant offsets below this fit in a buffer or scratch instruction.
const INSTRUCTION_OFFSETS: u32 = 4096;

/// Data as position, size and a Word whose low bytes hold it.
type Piece = (u8, u8, Value);

impl Pass for Plan {
    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let inst = r.old[value];
        if let Op::Image(image) = inst.op {
            return super::channels::trim(r, value, image, self.words_read[value.index()]);
        }
        let (Op::Load(access) | Op::Store(access)) = inst.op else { return None };
        let cut = self.cuts[value.index()].clone();
        let mut pieces = SmallVec::<[Piece; 16]>::new();
        for atom in &self.atoms[cut.start as usize..cut.end as usize] {
            let Some((chunk, position)) = atom.home else { continue };
            let chunk = &mut self.chunks[chunk as usize];
            if let Op::Load(_) = inst.op {
                let loaded = chunk.loaded.unwrap_or_else(|| chunk.issue(r, None));
                chunk.loaded = Some(loaded);
                pieces.push((atom.in_access, atom.bytes, bytes_of(&mut r.b, loaded, position, atom.bytes)));
            } else {
                let data = r.map(inst.args[2]);
                let word = r.b.extract(data, atom.in_access / 4);
                chunk.stored.push((position, atom.bytes, r.b.shr_u(word, u32::from(atom.in_access % 4) * 8)));
                if chunk.stored.len() == chunk.awaited.into() {
                    let words = chunk.access.ty().words() << u8::from(chunk.distance.is_some());
                    let data = assemble(&mut r.b, &chunk.stored, words);
                    chunk.issue(r, Some(data));
                }
            }
        }
        Some(if pieces.is_empty() { r.b.undef(inst.ty) } else { assemble(&mut r.b, &pieces, access.ty().words()) })
    }
}

/// Up to a word of `data`, zero-extended.
fn bytes_of(b: &mut Builder, data: Value, position: u8, bytes: u8) -> Value {
    let word = b.extract(data, position / 4);
    if bytes == 4 { word } else { b.field(word, u32::from(position % 4) * 8, u32::from(bytes) * 8, false) }
}

/// Single bytes must be zero-extended. Words that no piece covers are undefined.
fn assemble(b: &mut Builder, pieces: &[Piece], words: u8) -> Value {
    let word = |index: u8| {
        let mut parts: SmallVec<[Piece; 4]> = pieces.iter().copied().filter(|piece| piece.0 / 4 == index).collect();
        parts.sort_unstable_by_key(|piece| piece.0);
        match parts[..] {
            [] => b.undef(Type::WORD),
            [(_, 2, low), (_, 2, high)] => {
                let halves = [b.low(low), b.low(high)];
                b.pack(halves[0], halves[1])
            }
            [(.., first), ref rest @ ..] => rest.iter().fold(first, |word, &(position, _, byte)| {
                let moved = b.shl(byte, u32::from(position % 4) * 8);
                b.or(word, moved)
            }),
        }
    };
    let all: SmallVec<[Value; 16]> = (0..words).map(word).collect();
    b.tuple(&all)
}

impl Chunk {
    /// Emits the load, or the store of `data`.
    fn issue(&self, r: &mut Rebuild, data: Option<Value>) -> Value {
        let (access, [base, offset]) = (self.access, self.address(r));
        let b = &mut r.b;
        let words = access.ty().words();
        let inst = match (self.distance.map(|distance| b.word(distance)), data) {
            (None, None) => Inst::new(Op::Load(access), access.ty(), &[base, offset]),
            (None, Some(data)) => Inst::new(Op::Store(access), Type::Void, &[base, offset, data]),
            (Some(distance), None) => Inst::new(Op::LoadPair(access), Type::Words(2 * words), &[distance, offset]),
            (Some(distance), Some(data)) => {
                let operands = [distance, offset, b.slice(data, 0, words), b.slice(data, words, words)];
                Inst::new(Op::StorePair(access), Type::Void, &operands)
            }
        };
        b.emit(inst)
    }

    fn address(&self, r: &mut Rebuild) -> [Value; 2] {
        let (base, variable) = (r.map(self.place.base), self.place.offset.map(|offset| r.map(offset)));
        let (b, constant) = (&mut r.b, self.offset as u32);
        let fits_offset = u32::try_from(self.offset)
            .ok()
            .and_then(|constant| constant.checked_add(variable.map_or(0, |variable| b.bits(variable).max)));
        if self.access.space == Space::Global && fits_offset.is_none() {
            let displacement = b.typed_constant(Type::PAIR, self.offset as u64);
            return [b.add(base, displacement), variable.unwrap_or_else(|| b.word(0))];
        }
        let Some(variable) = variable else { return [base, b.word(constant)] };
        // What does not fit in the instruction is added apart, in round steps that neighbours share.
        let inner = self.in_instruction(constant);
        let shared = b.add(variable, constant - inner);
        if inner == 0 {
            return [base, shared];
        }
        let simplifies = std::mem::replace(&mut b.simplifies, false);
        let offset = b.add(shared, inner);
        b.simplifies = simplifies;
        [base, offset]
    }

    /// The part of a constant offset that the instruction can hold.
    fn in_instruction(&self, constant: u32) -> u32 {
        match (self.distance, self.access.space) {
            (Some(distance), _) => {
                let element = u32::from(self.access.bytes);
                let fits = |first: u32| {
                    let holds =
                        |unit: u32, offset: u32| offset.is_multiple_of(unit) && offset / unit <= MAX_PAIR_OFFSET;
                    [element, 64 * element].iter().any(|&unit| holds(unit, first) && holds(unit, first + distance))
                };
                let rounded = [constant, constant % (256 * element), constant % (128 * element)];
                let strided = constant - constant % (64 * element);
                rounded.into_iter().chain([strided]).find(|&first| self.offset >= 0 && fits(first)).unwrap_or(0)
            }
            (None, Space::Buffer | Space::Scratch) if self.offset >= 0 && !self.access.suits_scalar_unit() => {
                constant % INSTRUCTION_OFFSETS
            }
            _ => constant,
        }
    }
}
