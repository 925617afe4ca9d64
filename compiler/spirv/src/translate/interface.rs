//! Reads and writes a stage's inputs and outputs, one scalar cell at a time.
//!
//! The IR names each word of the interface by a constant, so a variable index becomes a choice among the cells that
//! it can reach. Vertex and fragment outputs wait in variables until the shader's end.

use std::ops::Range;

use ochre_ir::{Convert, Hint, Interpolation, Slot, Spot, StageOp, Value, Variable, Varying};
use smallvec::SmallVec;
use spirv::BuiltIn;

use super::Translator;
use super::builtins::QuadShape;
use super::pointers::Pointer;
use crate::error::{Error, Result, bail, ensure, error};
use crate::few::Few;
use crate::types::{Scalar, Shape};

#[derive(Default)]
pub struct Interface {
    /// Each variable's are together, in order of offset.
    pub cells: Vec<Cell>,
    /// Where the instruction being translated wants inputs interpolated, with that spot's operands.
    pub spot: Option<(Spot, Option<Few<Value>>)>,
    /// How a workgroup is divided for derivatives.
    pub quads: Option<QuadShape>,
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub offset: u32,
    pub scalar: Scalar,
    pub signed: bool,
    pub source: Source,
    pub variable: Option<Variable>,
    pub written: bool,
}

/// A 64-bit cell also takes the next word.
#[derive(Clone, Copy)]
pub enum Source {
    /// With its element.
    BuiltIn(BuiltIn, u8),
    /// Four times the location, plus the component.
    Attribute(u8),
    Flat(Varying),
    PerVertex(Varying, u8),
    /// `Interpolate` or `VertexWeight`.
    Interpolated(StageOp, Interpolation, Spot),
    Output(Varying),
    /// Writes are dropped.
    Nothing,
    Unsupported(BuiltIn),
}

/// A variable's run of [`Interface::cells`], and what a pointer into it has been indexed with.
#[derive(Clone, Copy)]
pub struct Cells {
    first: u32,
    count: u16,
    /// It is a mesh output, whose first index is the vertex or primitive.
    arrayed: bool,
    index: Option<Value>,
    /// The variable part of the offset is a multiple of `step`, up to `reach`.
    step: u16,
    reach: u16,
}

impl Cells {
    pub fn new(range: Range<usize>, arrayed: bool) -> Self {
        Self { first: range.start as u32, count: range.len() as u16, arrayed, index: None, step: 0, reach: 0 }
    }

    pub fn awaits_index(self) -> bool {
        self.arrayed && self.index.is_none()
    }

    pub fn at(self, index: Value) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Notes a variable index among `count` elements.
    pub fn spread(&mut self, stride: u32, count: u32) {
        self.reach += (stride * (count - 1)) as u16;
        let mut other = stride as u16;
        while other != 0 {
            (self.step, other) = (other, self.step % other);
        }
    }
}

/// A cell that a pointer may name, and the condition under which it does.
type Choices = SmallVec<[(usize, Value); 4]>;

fn next_word(varying: Varying, word: usize) -> Varying {
    Varying { word: varying.word + word as u8, ..varying }
}

impl Translator<'_> {
    fn choices(&mut self, cells: Cells, pointer: Pointer, scalar: Scalar) -> Result<Choices> {
        let (first, mut choices) = (cells.first as usize, Choices::new());
        for distance in (0..=u32::from(cells.reach)).step_by(cells.step.max(1).into()) {
            self.budget.spend(1)?;
            let all = &self.interface.cells[first..][..cells.count.into()];
            if let Ok(found) = all.binary_search_by_key(&(pointer.constant + distance), |cell| cell.offset)
                && all[found].scalar == scalar
            {
                let condition = match pointer.variable {
                    Some(variable) => self.b.equal(variable, distance),
                    None => self.b.bool(true),
                };
                choices.push((first + found, condition));
            }
        }
        ensure!(!choices.is_empty(), "an input or output is used as another type than its own");
        Ok(choices)
    }

    /// Pushes the slots of a scalar or vector.
    pub(super) fn load_cells(&mut self, cells: Cells, pointer: Pointer, shape: Shape) -> Result<()> {
        let components = Few::try_from_fn(shape.len(), |i| {
            let choices = self.choices(cells, pointer.advanced(i as u32 * shape.scalar.bytes()), shape.scalar)?;
            choices[1..].iter().try_fold(self.read_cell(choices[0].0, cells.index)?, |otherwise, &(cell, condition)| {
                let value = self.read_cell(cell, cells.index)?;
                Ok::<_, Error>(self.b.select(condition, value, otherwise))
            })
        })?;
        let slots = self.pack(components, shape);
        self.slots.extend_from_slice(&slots);
        Ok(())
    }

    pub(super) fn store_cells(
        &mut self,
        cells: Cells,
        pointer: Pointer,
        shape: Shape,
        components: Few<Value>,
    ) -> Result<()> {
        for (i, &value) in (0..).zip(&*components) {
            for (cell, condition) in self.choices(cells, pointer.advanced(i * shape.scalar.bytes()), shape.scalar)? {
                self.write_cell(cell, cells.index, condition, value)?;
            }
        }
        Ok(())
    }

    fn unsupported_built_in(&self, built_in: BuiltIn) -> Error {
        error!(Unsupported, "this use of the {built_in:?} built-in, in a {:?} shader", self.options.stage)
    }

    fn read_cell(&mut self, cell: usize, index: Option<Value>) -> Result<Value> {
        let Cell { scalar, source, variable, .. } = self.interface.cells[cell];
        let (b, count) = (&mut self.b, scalar.ir_type().words().into());
        let words = match (source, variable) {
            (_, Some(variable)) => return Ok(b.get(variable)),
            (Source::BuiltIn(built_in, element), _) => return Ok(self.built_in(built_in, element)),
            (Source::Nothing, _) => return Ok(b.undef(scalar.ir_type())),
            (Source::Unsupported(built_in), _) => return Err(self.unsupported_built_in(built_in)),
            (Source::Attribute(first), _) => Few::from_fn(count, |i| {
                let word = first + i as u8;
                let attribute = b.stage(StageOp::Attribute(word / 4), &[]);
                b.extract(attribute, word % 4)
            }),
            (Source::Flat(varying), _) => Few::from_fn(count, |i| b.stage(StageOp::Flat(next_word(varying, i)), &[])),
            (Source::PerVertex(varying, vertex), _) => {
                Few::from_fn(count, |i| b.stage(StageOp::PerVertex(next_word(varying, i), vertex), &[]))
            }
            (Source::Interpolated(op, interpolation, spot), _) => {
                let (spot, operands) = self.interface.spot.unwrap_or((spot, None));
                let weights =
                    b.stage(StageOp::Barycentrics(interpolation, spot), operands.as_deref().unwrap_or_default());
                Few::one(b.stage(op, &[weights]))
            }
            (Source::Output(varying), _) => {
                let index = index.unwrap_or_else(|| b.word(0));
                Few::from_fn(count, |i| b.stage(StageOp::ReadMeshOutput(next_word(varying, i)), &[index]))
            }
        };
        Ok(if scalar == Scalar::F16 {
            self.b.convert(Convert::F32ToF16, &words)
        } else {
            self.slot_from_words(words, scalar.ir_type())
        })
    }

    fn write_cell(&mut self, cell: usize, index: Option<Value>, condition: Value, value: Value) -> Result<()> {
        self.interface.cells[cell].written = true;
        let cell = self.interface.cells[cell];
        match (cell.source, cell.variable) {
            (_, Some(variable)) => {
                let old = if self.b.constant(condition) == Some(1) { value } else { self.b.get(variable) };
                let new = self.b.select(condition, value, old);
                self.b.set(variable, new);
            }
            (Source::Output(varying), _) => {
                let (index, words) =
                    (index.unwrap_or_else(|| self.b.word(0)), self.interface_words(cell, varying, value));
                self.b.begin_if(condition, Hint::None);
                for (i, &word) in words.iter().enumerate() {
                    self.b.stage(StageOp::MeshOutput(next_word(varying, i)), &[index, word]);
                }
                self.b.end();
            }
            (Source::Nothing, _) => {}
            (Source::Unsupported(built_in), _) => return Err(self.unsupported_built_in(built_in)),
            _ => bail!(Invalid, "an input cannot be written"),
        }
        Ok(())
    }

    /// The next shader ignores what lies above a narrow integer, but an attachment does not.
    fn interface_words(&mut self, cell: Cell, varying: Varying, value: Value) -> Few<Value> {
        match cell.scalar {
            Scalar::F16 => Few::one(self.b.convert(Convert::F16ToF32, &[value])),
            Scalar::Int(bits @ ..32) if varying.slot == Slot::Color => {
                Few::one(self.int_formula(value, |x| x.extend(bits, cell.signed)))
            }
            _ => self.slot_words(value),
        }
    }

    pub(super) fn export_outputs(&mut self) {
        self.b.float_flags = ochre_ir::Flags::SPECIALS;
        for cell in std::mem::take(&mut self.interface.cells) {
            if let Cell { source: Source::Output(varying), variable: Some(variable), written: true, .. } = cell {
                let value = self.b.get(variable);
                for (i, &word) in self.interface_words(cell, varying, value).iter().enumerate() {
                    self.b.stage(StageOp::Output(next_word(varying, i)), &[word]);
                }
            }
        }
    }
}
