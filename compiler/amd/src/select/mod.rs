//! Selects machine instructions, in one forward sweep over the shader IR.
//!
//! Every live instruction is selected when it is reached. A pattern that absorbs its operand's instruction simply
//! ignores the operand's result, and liveness then removes the unread code. A value is a scalar if the scalar unit can
//! compute it from scalars; so a uniform value may well be a vector, and is read from the first lane where needed.

mod boolean;
mod control;
mod emit;
mod exec;
mod float;
mod image;
mod integer;
mod lanes;
mod launch;
mod matrix;
mod memory;
mod raster;
mod rays;

use ochre_hw::isa::Opcode::*;
use ochre_ir::analysis::{Divergence, Uses};
use ochre_ir::{self as ir, Shader, Type, Value};
use smallvec::SmallVec;

use self::control::Frame;
pub use self::launch::Launch;
use crate::Error;
use crate::mir::{File, Flags, Kind, Label, Op, Operand, Program};
use crate::resources::within_code_limit;

/// A copy in the other register file is shared by uses within this many instructions. Beyond that, the register that
/// it would hold is worth more than the move.
const COPY_REACH: u32 = 96;

/// An arm or region of the shader. What was made inside it is not available after it closes.
#[derive(Clone, Copy)]
struct Scope(u32);

#[derive(Clone, Copy)]
struct Cached {
    operand: Operand,
    scope: Scope,
    position: u32,
}

/// What selection knows about one IR value.
#[derive(Clone, Copy)]
struct Selected {
    /// Of size zero for a tuple that is built only where it is needed whole.
    operand: Operand,
    /// The machine instruction that defines it, while that may still be amended.
    site: u32,
    /// One more than an index in [`Tables::copies`], for each file.
    copies: [u32; 2],
    /// For a Bool: the [`Selector::exec_epoch`] in which inactive lanes' bits are zero.
    masked_in: u32,
    /// For a Bool: its bits are all set or all clear.
    is_whole: bool,
    /// How many of its users could absorb its instruction.
    absorbers: u16,
}

const UNBUILT: Operand = Operand::new(Kind::Undefined, 0, 0);
const UNSELECTED: Selected =
    Selected { operand: UNBUILT, site: u32::MAX, copies: [0; 2], masked_in: 0, is_whole: false, absorbers: 0 };

/// The selector's tables, kept between shaders.
#[derive(Default)]
pub struct Tables {
    values: Vec<Selected>,
    copies: Vec<Cached>,
    is_scope_open: Vec<bool>,
    frames: Vec<Frame>,
    args: Vec<Operand>,
    /// 64-bit addresses made from 32-bit pointers.
    pointers: Vec<(Value, Cached)>,
}

struct Selector<'a> {
    shader: &'a Shader,
    uses: Uses,
    divergence: Divergence,
    program: &'a mut Program,
    tables: &'a mut Tables,
    combine: bool,
    scope: Scope,
    /// The Bool that SCC holds, and the value of SCC that means true.
    scc: Option<(Value, bool)>,
    /// Counts changes of EXEC.
    exec_epoch: u32,
    is_reachable: bool,
    /// The innermost loop, and where it begins.
    current_loop: Option<(Label, Value)>,
    helpers: Option<raster::Helpers>,
}

/// Fills `program`, and returns what the launch must provide.
pub fn select(shader: &Shader, combine: bool, tables: &mut Tables, program: &mut Program) -> Result<Launch, Error> {
    crate::refill(&mut tables.values, shader.value_count(), UNSELECTED);
    program.lines = shader.lines.without_positions();
    tables.copies.clear();
    tables.frames.clear();
    tables.pointers.clear();
    tables.is_scope_open.clear();
    tables.is_scope_open.push(true);
    let mut selector = Selector {
        shader,
        uses: Uses::of(shader),
        divergence: Divergence::of(shader),
        program,
        tables,
        combine,
        scope: Scope(0),
        scc: None,
        exec_epoch: 1,
        is_reachable: true,
        current_loop: None,
        helpers: None,
    };
    let launch = selector.floating_values()?;
    selector.begin_program();
    let mut value = Value(0);
    while value.index() < shader.value_count() {
        let inst = &shader[value];
        if !shader.lines.is_empty() {
            selector.program.lines.mark(selector.program.operands.len() as u32, shader.lines.id_at(value.0));
        }
        if let Some(helpers) = selector.helpers.filter(|helpers| value > helpers.needed_until)
            && selector.minds_helpers(helpers, value, inst)
        {
            selector.dismiss_helpers(helpers.live);
        }
        if inst.op.is_marker() {
            value = selector.marker(value);
        } else if selector.is_reachable && selector.uses.is_live(value) {
            match selector.helpers.filter(|_| raster::is_visible_effect(inst.op)) {
                Some(helpers) => selector.on_lanes(helpers.live, value)?,
                None => selector.instruction(value, inst)?,
            }
        }
        within_code_limit(selector.program.insts.len())?;
        value = value.next();
    }
    selector.end_program();
    Ok(launch)
}

fn unsupported(inst: &ir::Inst) -> Error {
    Error::Unsupported(format!("`{:?}` with a result of type {:?}", inst.op, inst.ty))
}

impl Selector<'_> {
    fn instruction(&mut self, value: Value, inst: &ir::Inst) -> Result<(), Error> {
        use ir::Op::*;
        let [a, b, ..] = inst.args;
        let first_emitted = self.program.insts.len();
        let result = match inst.op {
            Nop | Const(_) | Undef | Input(_) | Param { .. } => return Ok(()),
            Copy | Low | Widen => Some(self.operand(a)),
            Tuple => Some(self.tuple(value)),
            Extract(offset) => Some(self.extract(a, offset.into(), inst.ty.words().into())),
            High => Some(self.high_half(a)),
            Pack => Some(self.pack(a, b)),
            Select | Int(_) if inst.ty == Type::Bool => self.logic(value, inst),
            Select => Some(self.choose(inst)),
            Int(op) => self.integer(op, inst),
            IntCmp(_) | FloatCmp(..) => self.compare(value),
            Dot2 => Some(self.dot2(inst)),
            Dot4 { a_signed, b_signed, saturate } => Some(self.dot4(inst, [a_signed, b_signed], saturate)),
            Float(op, format) => self.float(op, format, inst),
            Convert(conversion) => Some(self.convert(value, conversion, inst)),
            Load(access) => self.load(value, access, inst),
            Store(access) => self.store(access, inst),
            LoadPair(access) | StorePair(access) => self.shared_pair(access, inst),
            Atomic(op, access) => self.atomic(value, op, access, inst),
            Barrier(barrier) => {
                self.program.push(Op::Barrier(barrier), &[], &[]);
                Some(Operand::NONE)
            }
            Trap => {
                self.push(STrap, &[], &[]).flags |= Flags::EFFECT | Flags::FENCE;
                Some(Operand::NONE)
            }
            Clock(clock) => Some(self.clock(clock)),
            Ray(op) => Some(self.ray(op, inst)),
            Lanes(op) => self.lanes(value, op, inst),
            Image(image) => self.image(value, image, inst),
            Raster(op) => self.raster(op, inst),
            _ => None,
        };
        let result = result.ok_or_else(|| unsupported(inst))?;
        let selected = &mut self.tables.values[value.index()];
        selected.operand = result;
        if let Some(last) = self.program.insts[first_emitted..].last()
            && self.program.defs(last).first() == Some(&result)
        {
            selected.site = self.program.insts.len() as u32 - 1;
            if matches!(inst.op, Int(_) | Float(..)) {
                self.absorb_lane_move(inst);
            }
        }
        Ok(())
    }

    /// The value as it is kept. A tuple is built as a scalar if all its parts are.
    #[inline]
    fn operand(&mut self, value: Value) -> Operand {
        match self.tables.values[value.index()].operand {
            operand if operand.size() != 0 => operand,
            _ => self.copy_in(if self.is_vector(value) { File::Vector } else { File::Scalar }, value),
        }
    }

    #[inline]
    fn is_vector(&self, value: Value) -> bool {
        match self.tables.values[value.index()].operand {
            operand if operand.size() != 0 => operand.is_vector(),
            _ => self.parts(value).iter().any(Operand::is_vector),
        }
    }

    /// How many dwords hold a value of this type.
    fn size_of(&self, ty: Type) -> usize {
        if ty == Type::Bool { self.program.mask_size() } else { ty.words().into() }
    }

    /// One dword of a value. This never builds a tuple.
    fn part(&self, value: Value, mut offset: usize) -> Operand {
        let (operand, inst) = (self.tables.values[value.index()].operand, &self.shader[value]);
        if operand.size() != 0 {
            return operand.part(offset, 1);
        }
        if let ir::Op::Extract(start) = inst.op {
            return self.part(inst.args[0], usize::from(start) + offset);
        }
        for &member in inst.operands() {
            match offset.checked_sub(self.shader.ty(member).words().into()) {
                Some(rest) => offset = rest,
                None => return self.part(member, offset),
            }
        }
        Operand::NONE
    }

    fn parts(&self, value: Value) -> SmallVec<[Operand; 4]> {
        (0..self.size_of(self.shader.ty(value))).map(|offset| self.part(value, offset)).collect()
    }

    /// The run of temporaries that `parts` are, if they were created in this order and suitably aligned.
    fn as_run(&self, parts: &[Operand]) -> Option<Operand> {
        let (first, file) = (parts[0], parts[0].file()?);
        let info = self.program.temps[first.temp().index()];
        let start = usize::from(info.tuple_offset);
        let fits = start + parts.len() <= info.tuple_size.into() && start % file.alignment(parts.len()) == 0;
        let is_run = parts.iter().zip(first.id..).all(|(part, id)| part.kind == first.kind && part.id == id);
        (fits && is_run).then(|| Operand::temps_of(file, first.temp(), parts.len()))
    }

    fn tuple(&self, value: Value) -> Operand {
        self.as_run(&self.parts(value)).unwrap_or(UNBUILT)
    }

    fn extract(&self, tuple: Value, offset: usize, size: usize) -> Operand {
        if size == 1 {
            return self.part(tuple, offset);
        }
        let parts: SmallVec<[Operand; 4]> = (offset..offset + size).map(|offset| self.part(tuple, offset)).collect();
        self.as_run(&parts).unwrap_or(UNBUILT)
    }

    /// The value in vector registers.
    fn vector(&mut self, value: Value) -> Operand {
        match self.tables.values[value.index()].operand {
            operand if operand.is_vector() => operand,
            _ => self.copy_in(File::Vector, value),
        }
    }

    /// The first lane's value in scalar registers.
    fn scalar_register(&mut self, value: Value) -> Operand {
        match self.tables.values[value.index()].operand {
            operand if operand.kind == Kind::Scalar => operand,
            _ => self.copy_in(File::Scalar, value),
        }
    }

    /// Like [`Self::scalar_register`], but a one-dword constant stays a constant.
    fn scalar(&mut self, value: Value) -> Operand {
        match self.tables.values[value.index()].operand {
            operand if operand.kind == Kind::Constant => operand,
            _ => self.scalar_register(value),
        }
    }

    fn copy_in(&mut self, file: File, value: Value) -> Operand {
        let index = self.tables.values[value.index()].copies[file as usize] as usize;
        // The first lane of a divergent value changes with EXEC.
        if let Some(&cached) = index.checked_sub(1).map(|index| &self.tables.copies[index])
            && self.is_available(cached, if file == File::Vector { COPY_REACH } else { u32::MAX })
            && (file == File::Vector || !self.divergence.is_divergent(value))
        {
            return cached.operand;
        }
        let copy = self.build(file, &self.parts(value));
        self.remember_copy(value, file, copy);
        copy
    }

    fn remember_copy(&mut self, value: Value, file: File, copy: Operand) {
        self.tables.copies.push(self.cached(copy));
        self.tables.values[value.index()].copies[file as usize] = self.tables.copies.len() as u32;
    }

    fn cached(&self, operand: Operand) -> Cached {
        Cached { operand, scope: self.scope, position: self.program.insts.len() as u32 }
    }

    fn is_available(&self, cached: Cached, reach: u32) -> bool {
        self.tables.is_scope_open[cached.scope.0 as usize] && self.program.insts.len() as u32 - cached.position <= reach
    }

    /// New consecutive registers that hold `parts`.
    fn build(&mut self, file: File, parts: &[Operand]) -> Operand {
        let mut parts = SmallVec::<[Operand; 4]>::from_slice(parts);
        for part in &mut parts {
            match part.kind {
                // Otherwise a store could leak what another shader left in the register.
                Kind::Undefined => *part = Operand::ZERO,
                _ if file == File::Scalar => *part = self.first_lane(*part),
                _ => {}
            }
        }
        let def = self.program.new_temps(file, parts.len());
        self.program.push(Op::Copy, &[def], &parts);
        def
    }

    fn word_in_vector(&mut self, word: Operand) -> Operand {
        if word.is_vector() { word } else { self.copy_to(File::Vector, word) }
    }

    fn first_lane(&mut self, word: Operand) -> Operand {
        if word.is_vector() { self.valu(VReadfirstlaneB32, &[word]) } else { word }
    }

    /// The operands of `value` if it is an `op` that its user can absorb at no cost: nothing else needs it, and it
    /// does not stand outside the current loop.
    #[inline]
    fn absorb(&self, value: Value, op: ir::Op) -> Option<[Value; 4]> {
        self.shader.as_op(value, op).filter(|_| self.uses.count(value) == 1 && self.is_near(value))
    }

    #[inline]
    fn is_near(&self, value: Value) -> bool {
        self.combine && self.current_loop.is_none_or(|(_, begin)| value > begin)
    }

    /// The machine instruction that defines `value`, if the only user may amend it.
    fn amendable(&mut self, value: Value) -> Option<&mut crate::mir::Inst> {
        let site = self.tables.values[value.index()].site as usize;
        self.program.insts.get_mut(site).filter(|_| self.combine && self.uses.count(value) == 1)
    }
}
