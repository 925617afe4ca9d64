//! Gives a home to the private variables that have addresses.
//!
//! The walk emits their accesses with an origin as the base and an address as the offset. Once the origins are folded,
//! a variable that only its own accesses reach becomes a local array, which `promote` may put in registers. One that
//! shares an access with another lies in scratch, at its address.

use hashbrown::HashMap;
use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{Access, Builder, Inst, Op, Shader, Space, Value};

use super::pointers::origin;
use crate::error::{Result, bail};
use crate::limits;
use crate::reader::Id;

/// In a variable up to this size, bytes are accessed as parts of words, so that it can stay in registers.
const MOST_PACKED_BYTES: u32 = 64;

struct Variable {
    start: u32,
    bytes: u32,
    is_exposed: bool,
    in_scratch: bool,
}

#[derive(Default)]
pub struct Frame {
    /// By origin, from the first variable's.
    variables: Vec<Variable>,
    /// Nothing is recursive, so each inlined copy of a variable can have the same address.
    starts: Option<HashMap<Id, u32>>,
    bytes: u32,
    /// A pointer of unknown origin was exposed.
    exposes_any: bool,
}

fn private_access(inst: &Inst) -> Option<Access> {
    inst.op.access().filter(|access| access.space == Space::Local)
}

impl Frame {
    /// Returns the variable's origin and address.
    pub fn add(&mut self, id: Id, bytes: u32, align: u32) -> Result<(u32, u32)> {
        if bytes > limits::VARIABLE_BYTES || self.bytes > limits::FRAME_BYTES {
            bail!(
                TooLarge,
                "a private variable may take {} bytes, and all {}",
                limits::VARIABLE_BYTES,
                limits::FRAME_BYTES
            );
        }
        let bytes = bytes.max(1).next_multiple_of(4);
        let start = *self.starts.get_or_insert_default().entry(id).or_insert_with(|| {
            self.bytes = self.bytes.next_multiple_of(align) + bytes;
            self.bytes - bytes
        });
        self.variables.push(Variable { start, bytes, is_exposed: false, in_scratch: false });
        Ok((origin::FIRST_VARIABLE + self.variables.len() as u32 - 1, start))
    }

    fn index(&self, origin: u32) -> Option<usize> {
        origin
            .checked_sub(origin::FIRST_VARIABLE)
            .map(|index| index as usize)
            .filter(|&index| index < self.variables.len())
    }

    pub fn expose(&mut self, origin: Option<u32>) {
        self.exposes_any |= origin.is_none();
        if let Some(index) = origin.and_then(|origin| self.index(origin)) {
            self.variables[index].is_exposed = true;
        }
    }

    pub fn settle(mut self, mut shader: Shader) -> Shader {
        let bases = |shader: &Shader, uses: &Uses| {
            let accesses = shader.iter().filter(|&(value, inst)| private_access(inst).is_some() && uses.is_live(value));
            Vec::from_iter(accesses.map(|(_, inst)| inst.args[0]))
        };
        let mut uses = Uses::of(&shader);
        let mut origins = bases(&shader, &uses);
        if origins.is_empty() {
            return shader;
        }
        if origins.iter().any(|&origin| shader.constant(origin).is_none()) {
            // Inside a loop, the walk cannot yet tell that an origin never changes.
            shader = rebuild(&shader, &uses, true, &mut ());
            uses = Uses::of(&shader);
            origins = bases(&shader, &uses);
        }
        origins.retain(|&origin| shader.constant(origin).and_then(|origin| self.index(origin)).is_none());
        self.move_to_scratch(&shader, origins);
        shader.info.locals = self.variables.iter().map(|variable| variable.bytes).collect();
        let ends = self.variables.iter().filter(|variable| variable.in_scratch).map(|it| it.start + it.bytes);
        shader.info.scratch_bytes = ends.max().unwrap_or(0);
        rebuild(&shader, &uses, true, &mut self)
    }

    /// Finds each variable that these origins may name.
    fn move_to_scratch(&mut self, shader: &Shader, mut pending: Vec<Value>) {
        let mut seen = vec![false; shader.value_count()];
        let (mut reaches_exposed, mut reaches_any) = (false, false);
        while let Some(value) = pending.pop() {
            match shader[value].op {
                _ if std::mem::replace(&mut seen[value.index()], true) => {}
                Op::Const(origin) => match self.index(origin) {
                    Some(index) => self.variables[index].in_scratch = true,
                    None => reaches_exposed |= origin == origin::EXPOSED,
                },
                Op::Select => pending.extend(&shader[value].args[1..3]),
                Op::Param { region, index } => pending.extend(shader.incoming(region, index)),
                Op::Undef => {}
                _ => reaches_any = true,
            }
        }
        for variable in &mut self.variables {
            variable.in_scratch |= reaches_any || reaches_exposed && (variable.is_exposed || self.exposes_any);
        }
    }
}

impl Pass for Frame {
    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let mut access = private_access(&r.old[value])?;
        let own = r.old.constant(r.old[value].args[0]).and_then(|origin| self.index(origin));
        let (mut inst, b) = (r.mapped(value), &mut r.b);
        access.align = access.align.min(4);
        let Some(index) = own.filter(|&index| !self.variables[index].in_scratch) else {
            if b.info.scratch_bytes == 0 {
                // No variable could be meant, so no lane comes here.
                return Some(b.undef(inst.ty));
            }
            (inst.op, inst.args[0]) = (inst.op.with_access(Access { space: Space::Scratch, ..access }), b.word(0));
            return Some(b.emit(inst));
        };
        let Variable { start, bytes, .. } = self.variables[index];
        [inst.args[0], inst.args[1]] = [b.word(index as u32), b.sub(inst.args[1], start)];
        access.align = access.align.max(1 << b.bits(inst.args[1]).trailing_zeros().min(2));
        inst.op = inst.op.with_access(access);
        let is_part = access.bytes < 4 && access.align >= access.bytes && bytes <= MOST_PACKED_BYTES;
        Some(if is_part { within_word(b, &inst, access.bytes) } else { b.emit(inst) })
    }
}

/// Makes an access to one or two bytes through the word that holds them.
fn within_word(b: &mut Builder, inst: &Inst, bytes: u8) -> Value {
    let ([base, offset, data, _], access, bits) = (inst.args, Access::new(Space::Local, 4), 8 * u32::from(bytes));
    let (start, byte) = (b.and(offset, !3), b.and(offset, 3));
    let (word, shift) = (b.load(access, base, start), b.shl(byte, 3));
    if let Op::Load(_) = inst.op {
        return b.field(word, shift, bits, false);
    }
    let (mask, placed) = (b.shl((1 << bits) - 1, shift), b.shl(data, shift));
    let merged = b.int(ochre_ir::IntOp::BitSelect, &[mask, placed, word]);
    b.store(access, base, start, merged);
    b.undef(inst.ty)
}
