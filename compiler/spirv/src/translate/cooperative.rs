//! Cooperative matrices, in the hardware's one size and its layout, which [`LaneOp::MultiplyMatrices`] describes.
//!
//! A matrix's type is the array of one lane's share: a row or column of a factor, in pairs so that f16 stays packed,
//! or a few scalars of an accumulator. So variables, phis and calls need nothing new.

use ochre_ir::{Input, LaneOp, MatrixFormat, Space, Value};
use smallvec::SmallVec;
use spirv::{CooperativeMatrixLayout, CooperativeMatrixOperands as Mask, CooperativeMatrixUse as Use, Op};

use super::Translator;
use super::arithmetic::Translation;
use super::pointers::{BEST_ALIGN, Index, Place, Pointer};
use super::values::{Meaning, Operand, SPARE_IDS, Target};
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::reader::{Id, Inst, enumerant};
use crate::types::{Kind, Scalar, Shape, Traits, TypeId};

const SIDE: u32 = 16;

pub fn is_elementwise(op: Op) -> bool {
    (Op::ConvertFToU..=Op::FConvert).contains(&op)
        || (Op::Bitcast..=Op::FDiv).contains(&op)
        || op == Op::MatrixTimesScalar
}

/// One lane's share of a matrix.
#[derive(Clone, Copy)]
struct Share {
    role: Use,
    scalar: Scalar,
    part: TypeId,
    elements: u32,
}

impl<'a> Translator<'a> {
    pub(super) fn declare_cooperative_matrix(&mut self, inst: Inst) -> Result<()> {
        let [id, component, scope, rows, columns, role] = inst.first()?;
        let (component, role) = (self.ty(component)?, enumerant!(CooperativeMatrixUse, self.literal(role)?)?);
        let (rows, columns, shape) = (self.literal(rows)?, self.literal(columns)?, self.shape(component)?);
        if [rows, columns] != [SIDE; 2] || self.scope(scope)? != ochre_ir::Scope::Subgroup {
            bail!(Unsupported, "a {rows}x{columns} cooperative matrix; only {SIDE}x{SIDE} in a subgroup is supported");
        }
        ensure!(shape.count == 1 && shape.scalar != Scalar::Bool, "a cooperative matrix of {shape}");
        let (element, length) = match role {
            Use::MatrixAccumulatorKHR => (component, SIDE * SIDE / self.b.info.wave_size),
            _ => (
                self.types.add(id, Kind::Vector { component, shape: shape.scalar.times(2) }, Traits::default())?,
                SIDE / 2,
            ),
        };
        let traits = Traits { cooperative: Some(role), ..Traits::default() };
        let ty = self.types.add(id, Kind::Array { element, length: Some(length) }, traits)?;
        self.assign(id, Meaning::Type(ty))
    }

    fn share(&self, ty: TypeId) -> Result<Share> {
        let Some(role) = self.types[ty].traits.cooperative else {
            bail!(Invalid, "{} is not a cooperative matrix", self.types.describe(ty));
        };
        let part = self.types.part(ty, 0)?.0;
        let shape = self.shape(part)?;
        Ok(Share { role, scalar: shape.scalar, part, elements: self.types.part_count(ty) * u32::from(shape.count) })
    }

    /// The shape of a pair, if this is a matrix that holds its elements in pairs.
    #[inline]
    pub(super) fn paired_elements(&self, ty: TypeId) -> Option<Shape> {
        self.types[ty].traits.cooperative.filter(|&role| role != Use::MatrixAccumulatorKHR)?;
        Some(self.share(ty).ok()?.scalar.times(2))
    }

    pub(super) fn matrix_length(&mut self, target: Target, inst: Inst) -> Result<()> {
        let length = self.b.word(self.share(self.ty(inst.first::<1>()?[0])?)?.elements);
        self.define_components(target, Few::one(length), Shape::WORD)
    }

    fn elements(&mut self, matrix: Operand) -> Result<SmallVec<[Value; 16]>> {
        let (shape, mut elements) = (self.shape(self.share(matrix.ty)?.part)?, SmallVec::new());
        for start in self.range(matrix).step_by(shape.slots()) {
            elements.extend_from_slice(&self.unpack(Few::of(&self.slots[start..][..shape.slots()]), shape));
        }
        Ok(elements)
    }

    fn define_elements(&mut self, target: Target, elements: &[Value]) -> Result<()> {
        let (shape, value) = (self.shape(self.share(target.ty)?.part)?, self.begin_value(target.ty)?);
        for part in elements.chunks(shape.len()) {
            let slots = self.pack(Few::of(part), shape);
            self.slots.extend_from_slice(&slots);
        }
        self.define(target.id, value)
    }

    pub(super) fn fill_matrix(&mut self, target: Target, parts: &[Id]) -> Result<()> {
        let (share, [scalar, ..]) = (self.share(target.ty)?, parts) else { bail!(Invalid, "no scalar is given") };
        let scalar = self.slots_of(*scalar, share.scalar.times(1))?[0];
        self.define_elements(target, &[scalar; SIDE as usize][..share.elements as usize])
    }

    /// Applies an instruction for scalars and vectors to each part in turn.
    pub(super) fn each_element(&mut self, translate: Translation<'a>, target: Target, inst: Inst) -> Result<()> {
        let (share, mut results) = (self.share(target.ty)?, SmallVec::<[Value; 16]>::new());
        let mut ids: SmallVec<[Id; SPARE_IDS]> = inst.operands.iter().copied().take(SPARE_IDS).collect();
        let mut matrices = SmallVec::<[(usize, Operand); SPARE_IDS]>::new();
        for (position, &id) in ids.iter().enumerate() {
            let operand = self.operand(id)?;
            if let Some(role) = self.types[operand.ty].traits.cooperative {
                ensure!(role == share.role, "%{id} is a matrix of another use than the result");
                matrices.push((position, operand));
            }
        }
        for index in 0..self.types.part_count(target.ty) {
            for &(position, matrix) in &matrices {
                let (ty, offset) = self.types.part(matrix.ty, index)?;
                ids[position] = self.spare_value(position, Operand { ty, start: matrix.start + offset });
            }
            translate(self, Target { ty: share.part, ..target }, Inst { operands: &ids, ..inst })?;
            let result = self.operand(target.id)?;
            results.extend_from_slice(&self.slots[self.range(result)]);
        }
        let value = self.value_from(target.ty, &results);
        self.define(target.id, value)
    }

    /// Pointers to this lane's elements, in runs that lie together in memory. `operands` start with the layout.
    fn runs(&mut self, share: Share, pointer: Id, operands: Inst) -> Result<SmallVec<[(Pointer, Shape); 16]>> {
        let ([layout], rest) = operands.split()?;
        let mut pointer = self.pointer(pointer)?;
        let in_memory = matches!(pointer.place, Place::Memory(Space::Buffer | Space::Global | Space::Shared, _));
        ensure!(in_memory, "the matrix is not in a buffer or shared memory");
        self.apply_memory_operands(&mut pointer, rest.get(1..).unwrap_or_default())?;
        let row_major = match enumerant!(CooperativeMatrixLayout, self.literal(layout)?)? {
            CooperativeMatrixLayout::RowMajorKHR => true,
            CooperativeMatrixLayout::ColumnMajorKHR => false,
            other => bail!(Unsupported, "the {other:?} layout"),
        };
        let stride = match rest.first() {
            Some(&stride) => self.word(stride, false)?,
            None => self.b.word(0),
        };
        let (size, stride) = (share.scalar.bytes(), self.b.mul(stride, self.shape(pointer.pointee)?.bytes()));
        let lane = self.b.input(Input::LaneId);
        let (line, group) = (self.b.and(lane, SIDE - 1), self.b.shr_u(lane, SIDE.ilog2()));

        // A lane's elements all lie in one row or column. `across` leads to the next lane's, `along` to the next element.
        let size_value = self.b.word(size);
        let is_contiguous = row_major == (share.role == Use::MatrixAKHR);
        let (across, along) = if is_contiguous { (stride, size_value) } else { (size_value, stride) };
        let start = self.b.mul(line, across);
        self.advance(&mut pointer, Index::Word(start), 1)?;
        let (mut run, step) = (1, SIDE / share.elements);
        if step > 1 {
            let first = self.b.mul(group, along);
            self.advance(&mut pointer, Index::Word(first), 1)?;
        } else if is_contiguous {
            // Vulkan requires this of the pointer and the stride.
            pointer.assume_aligned(BEST_ALIGN);
            run = 4;
        }
        (0..share.elements)
            .step_by(run.into())
            .map(|element| {
                let (mut pointer, distance) = (pointer, self.b.mul(along, element * step));
                self.advance(
                    &mut pointer,
                    self.b.constant(distance).map_or(Index::Word(distance), Index::Constant),
                    1,
                )?;
                Ok((pointer, share.scalar.times(run)))
            })
            .collect()
    }

    pub(super) fn load_matrix(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let mut elements = SmallVec::<[Value; 16]>::new();
        for (pointer, shape) in self.runs(self.share(target.ty)?, operands.first::<1>()?[0], operands.skip(1))? {
            let start = self.slots.len();
            self.load_leaf(pointer, shape)?;
            elements.extend_from_slice(&self.unpack(Few::of(&self.slots[start..]), shape));
        }
        self.define_elements(target, &elements)
    }

    /// Lanes that hold the same part of a factor store the same bytes.
    pub(super) fn store_matrix(&mut self, inst: Inst) -> Result<()> {
        let [pointer, matrix] = inst.first()?;
        let matrix = self.operand(matrix)?;
        let (runs, elements) = (self.runs(self.share(matrix.ty)?, pointer, inst.skip(2))?, self.elements(matrix)?);
        for (&(pointer, shape), elements) in runs.iter().zip(elements.chunks(runs[0].1.len())) {
            let slots = self.pack(Few::of(elements), shape);
            self.store_leaf(pointer, shape, slots)?;
        }
        Ok(())
    }

    pub(super) fn multiply_matrices(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([a, b, c], mask) = operands.split()?;
        let mask = Mask::from_bits_retain(mask.first().copied().unwrap_or(0));
        let matrices = [self.operand(a)?, self.operand(b)?, self.operand_of(c, target.ty)?];
        let shares @ [a, b, c] = [self.share(matrices[0].ty)?, self.share(matrices[1].ty)?, self.share(target.ty)?];
        let roles = [Use::MatrixAKHR, Use::MatrixBKHR, Use::MatrixAccumulatorKHR];
        ensure!(shares.map(|share| share.role) == roles, "the matrices are not an A, a B and an accumulator");
        let format = match [a.scalar, b.scalar, c.scalar] {
            [Scalar::F16, Scalar::F16, Scalar::F32] => MatrixFormat::F16ToF32,
            [Scalar::F16, Scalar::F16, Scalar::F16] => MatrixFormat::F16ToF16,
            [Scalar::Int(8), Scalar::Int(8), Scalar::WORD] => MatrixFormat::of_bytes(
                [Mask::MATRIX_A_SIGNED_COMPONENTS_KHR, Mask::MATRIX_B_SIGNED_COMPONENTS_KHR]
                    .map(|bit| mask.contains(bit)),
                mask.contains(Mask::SATURATING_ACCUMULATION_KHR),
            ),
            _ => bail!(
                Unsupported,
                "a product of {} and {} matrices in {}",
                a.scalar.times(1),
                b.scalar.times(1),
                c.scalar.times(1)
            ),
        };

        let mut tuples = [Value::default(); 3];
        for ((tuple, matrix), per_word) in
            tuples.iter_mut().zip(matrices).zip([4 / a.scalar.bytes(), 4 / b.scalar.bytes(), 1])
        {
            let shape = self.share(matrix.ty)?.scalar.times(per_word as u8);
            let elements = self.elements(matrix)?;
            let words = elements.chunks(shape.len()).map(|group| self.words_from_components(Few::of(group), shape)[0]);
            let words: SmallVec<[Value; 8]> = words.collect();
            *tuple = self.b.tuple(&words);
        }
        let sums = self.b.lanes(LaneOp::MultiplyMatrices(format), &tuples);
        let element = |index| {
            let word = self.b.extract(sums, index);
            self.slot_from_words(Few::one(word), c.scalar.ir_type())
        };
        let elements: SmallVec<[Value; 8]> = (0..c.elements as u8).map(element).collect();
        self.define_elements(target, &elements)
    }
}
