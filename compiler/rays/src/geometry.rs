//! Vectors, affine transforms and bounding boxes.

use std::array::from_fn;

use ochre_kernel::{Bool, Data, Real, data};

pub type Vector = [Real; 3];
/// Three rows, each ending in its translation.
pub type Matrix = [[Real; 4]; 3];

/// Areas are clamped to this, so that the sum over any tree is finite.
const LARGEST_AREA: f32 = 1e30;

pub fn transform_point(matrix: Matrix, [x, y, z]: Vector) -> Vector {
    matrix.map(|row| row[2].mul_add(z, row[1].mul_add(y, row[0].mul_add(x, row[3]))))
}

pub fn transform_direction(matrix: Matrix, [x, y, z]: Vector) -> Vector {
    matrix.map(|row| row[2].mul_add(z, row[1].mul_add(y, row[0] * x)))
}

pub fn invert(matrix: Matrix) -> Matrix {
    let at = |row: usize, column: usize| matrix[row % 3][column % 3];
    let cofactor = |r: usize, c: usize| at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1);
    let scale = (at(0, 0) * cofactor(0, 0) + at(0, 1) * cofactor(0, 1) + at(0, 2) * cofactor(0, 2)).recip();
    from_fn(|row| {
        let [x, y, z] = from_fn(|column| cofactor(column, row) * scale);
        [x, y, z, -(x * matrix[0][3] + y * matrix[1][3] + z * matrix[2][3])]
    })
}

data! {
    /// An empty box is all NaNs, which minima and maxima pass over and which no ray hits.
    pub struct Bounds {
        low: Vector,
        high: Vector,
    }
}

impl From<[Vector; 2]> for Bounds {
    fn from([low, high]: [Vector; 2]) -> Self {
        Self { low, high }
    }
}

impl From<Bounds> for [Vector; 2] {
    fn from(bounds: Bounds) -> Self {
        [bounds.low, bounds.high]
    }
}

impl Bounds {
    pub fn empty() -> Self {
        [[f32::NAN.into(); 3]; 2].into()
    }

    pub fn unless(self, is_empty: Bool) -> Self {
        Self::empty().or_else(is_empty, self)
    }

    pub fn is_empty(self) -> Bool {
        self.low[0].either_is_nan(self.low[0])
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: from_fn(|i| self.low[i].min(other.low[i])), high: from_fn(|i| self.high[i].max(other.high[i])) }
    }

    pub fn around<const N: usize>(parts: [impl Into<Self>; N]) -> Self {
        parts.into_iter().map(Into::into).reduce(Self::union).unwrap_or_else(Self::empty)
    }

    pub fn centre(self) -> Vector {
        from_fn(|i| self.low[i].mul_add(0.5, self.high[i] * 0.5))
    }

    /// Half of the surface.
    pub fn area(self) -> Real {
        let [x, y, z] = from_fn(|i| self.high[i] - self.low[i]);
        x.mul_add(y + z, y * z).min(LARGEST_AREA)
    }

    /// A box around the transformed box, grown by more than the rounding errors.
    pub fn transformed(self, matrix: Matrix) -> Self {
        let rows = matrix.map(|row| {
            let [low, high] = (0..3).fold([row[3]; 2], |[low, high], axis| {
                let (a, b) = (row[axis] * self.low[axis], row[axis] * self.high[axis]);
                [low + a.min(b), high + a.max(b)]
            });
            let margin = low.abs().max(high.abs()).min(f32::MAX) * (4.0 * f32::EPSILON);
            [low - margin, high + margin]
        });
        Self { low: rows.map(|row| row[0]), high: rows.map(|row| row[1]) }
    }
}
