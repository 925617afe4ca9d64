//! Gives each local array a home: a constant table, registers, or scratch.
//!
//! Runs after unrolling, which makes most indices constant. In registers, a variable index selects among the words
//! that it can reach.

use super::rebuild::{Pass, Rebuild, rebuild};
use crate::analysis::Uses;
use crate::builder::{Builder, Variable};
use crate::fold::scaled;
use crate::memory::{Access, Space};
use crate::op::Op;
use crate::shader::{Inst, Shader, Type, Value};

/// A variable index may choose among this many elements,
const MAX_CHOICES: u32 = 16;
/// of an array of at most this many bytes.
const MAX_SELECTED_BYTES: u32 = 256;
/// Larger arrays would only be spilled.
const MAX_REGISTER_BYTES: u32 = 4096;

#[derive(Clone, Default)]
struct Usage {
    used: bool,
    /// The most elements that one index can reach.
    choices: u32,
    needs_memory: bool,
    /// The words, while every store has put the same constant in the same place.
    contents: Option<Vec<Option<u32>>>,
}

#[derive(Clone, Copy)]
enum Home {
    Unused,
    Table { start: u32 },
    Registers(Variable),
    Scratch { start: u32 },
}

struct Promote {
    usages: Vec<Usage>,
    homes: Vec<Home>,
    optimise: bool,
}

pub(super) fn run(shader: &Shader, optimise: bool) -> Shader {
    let uses = Uses::of(shader);
    let usage = |&bytes: &u32| Usage { contents: (bytes <= 1 << 16).then(Vec::new), ..Usage::default() };
    let mut usages: Vec<Usage> = shader.info.locals.iter().map(usage).collect();
    for (_, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
        if let Some((local, access)) = local_access(shader, inst) {
            usages[local].record(shader, inst, access, shader.info.locals[local]);
        }
    }
    let mut promoted = rebuild(shader, &uses, optimise, &mut Promote { usages, homes: Vec::new(), optimise });
    promoted.info.locals.clear();
    promoted
}

fn local_access(shader: &Shader, inst: &Inst) -> Option<(usize, Access)> {
    let access = inst.op.access().filter(|access| access.space == Space::Local)?;
    Some((shader.constant(inst.args[0])? as usize, access))
}

/// An offset as `index * stride + constant`, where the index is a multiple of `step`.
struct Indexing {
    index: Value,
    stride: u32,
    step: u32,
    constant: u32,
    max_index: u32,
}

impl Indexing {
    fn of(shader: &Shader, offset: Value) -> Option<Self> {
        let (variable, constant) = shader.split_constant(offset);
        // A product that may wrap does not tell its factor. The builder drops a mask on the bits that it shifts out.
        let is_exact = |&(index, by): &(Value, u32)| by < 1 << 16 && shader.bits(index).max.checked_mul(by).is_some();
        let (index, stride) = scaled(shader, variable?).filter(is_exact).unwrap_or((variable?, 1));
        Some(Self {
            index,
            stride,
            step: 1 << shader.bits(index).trailing_zeros().min(12),
            constant,
            max_index: shader.bits(index).max,
        })
    }

    /// Each word of the array that the offset can name, with the index that does.
    fn choices(&self, bytes: u32) -> impl Iterator<Item = (u32, u32)> {
        let reached = (0..bytes / 4).filter_map(|word| {
            let distance = (word * 4).wrapping_sub(self.constant) as i32;
            (distance % (self.stride * self.step).max(1) as i32 == 0)
                .then(|| (word, (distance / self.stride.max(1) as i32) as u32))
        });
        reached.filter(|&(_, index)| index <= self.max_index)
    }
}

fn constant_word(shader: &Shader, value: Value, index: u8) -> Option<u32> {
    let Some(parts) = shader.as_op(value, Op::Tuple) else { return shader.constant(value) };
    let mut index = index;
    for part in parts {
        match index.checked_sub(shader.ty(part).words()) {
            Some(rest) => index = rest,
            None => return constant_word(shader, part, index),
        }
    }
    None
}

impl Usage {
    fn record(&mut self, shader: &Shader, inst: &Inst, access: Access, bytes: u32) {
        self.needs_memory |= access.bytes < 4 || access.align < 4;
        if let Some(indexing) = Indexing::of(shader, inst.args[1]) {
            let choices = if bytes <= MAX_SELECTED_BYTES { indexing.choices(bytes).count() as u32 } else { u32::MAX };
            self.choices = self.choices.max(choices);
        }
        if let Op::Load(_) = inst.op {
            self.used = true;
        } else if self.record_store(shader, inst, access, bytes).is_none() {
            self.contents = None;
        }
    }

    fn record_store(&mut self, shader: &Shader, inst: &Inst, access: Access, bytes: u32) -> Option<()> {
        let contents = self.contents.as_mut()?;
        contents.resize(bytes as usize / 4, None);
        let first = shader.constant(inst.args[1])? as usize / 4;
        (0..access.ty().words()).try_for_each(|index| {
            let word = constant_word(shader, inst.args[2], index)?;
            (*contents.get_mut(first + usize::from(index))?.get_or_insert(word) == word).then_some(())
        })
    }
}

impl Pass for Promote {
    fn begin(&mut self, r: &mut Rebuild) {
        let b = &mut r.b;
        for (usage, &bytes) in self.usages.iter().zip(&r.old.info.locals) {
            let is_table = !usage.needs_memory && usage.choices > 4;
            let fits_registers = usage.choices <= MAX_CHOICES && bytes <= MAX_REGISTER_BYTES && !usage.needs_memory;
            self.homes.push(match &usage.contents {
                _ if !usage.used => Home::Unused,
                Some(words) if is_table && !words.is_empty() && self.optimise => {
                    Home::Table { start: b.table(&words.iter().map(|word| word.unwrap_or(0)).collect::<Vec<_>>()) }
                }
                _ if fits_registers && self.optimise => {
                    (0..bytes / 4).map(|_| b.declare(Type::WORD)).min().map_or(Home::Unused, Home::Registers)
                }
                _ => {
                    let start = b.info.scratch_bytes;
                    b.info_mut().scratch_bytes = start.saturating_add(bytes.next_multiple_of(4));
                    Home::Scratch { start }
                }
            });
        }
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let (local, access) = local_access(r.old, &r.old[value])?;
        let (mut inst, bytes) = (r.mapped(value), r.old.info.locals[local]);
        let (b, offset, is_load) = (&mut r.b, inst.args[1], inst.ty != Type::Void);
        // An index out of bounds may reach any element, but no memory beyond the array.
        let clamped = |b: &mut Builder, start: u32| {
            let inside = b.min_u(offset, bytes.saturating_sub(access.bytes.into()));
            b.add(inside, start)
        };
        Some(match self.homes[local] {
            Home::Table { start } if is_load => {
                let offset = clamped(b, start);
                b.load_table(offset, access.bytes)
            }
            Home::Unused | Home::Table { .. } => b.undef(inst.ty),
            Home::Scratch { start } => {
                let access = Access { space: Space::Scratch, object: (local % 255) as u8 + 1, ..access };
                inst.op = inst.op.with_access(access);
                [inst.args[0], inst.args[1]] = [b.word(0), clamped(b, start)];
                b.emit(inst)
            }
            Home::Registers(first) => in_registers(b, &inst, access.bytes / 4, first, bytes),
        })
    }
}

fn in_registers(b: &mut Builder, inst: &Inst, words: u8, first: Variable, bytes: u32) -> Value {
    let mut places: Vec<(u32, Value)> = match Indexing::of(b, inst.args[1]) {
        Some(indexing) => indexing.choices(bytes).map(|(word, index)| (word, b.equal(indexing.index, index))).collect(),
        None => vec![(b.split_constant(inst.args[1]).1 / 4, b.bool(true))],
    };
    places.retain(|&(word, chosen)| word + u32::from(words) <= bytes / 4 && b.constant(chosen) != Some(0));
    let mut loaded = smallvec::SmallVec::<[Value; 4]>::new();
    for index in 0..words {
        let mut word = if let Op::Store(_) = inst.op { b.extract(inst.args[2], index) } else { b.undef(Type::WORD) };
        for &(place, chosen) in &places {
            let variable = first.offset(place + u32::from(index));
            if let Op::Load(_) = inst.op {
                let held = b.get(variable);
                word = if b[word].op == Op::Undef { held } else { b.select(chosen, held, word) };
            } else if b.constant(chosen).is_some() {
                b.set(variable, word);
            } else {
                let held = b.get(variable);
                let kept = b.select(chosen, word, held);
                b.set(variable, kept);
            }
        }
        loaded.push(word);
    }
    b.tuple(&loaded)
}
