//! Vectors and matrices. A vector holds its slots, so f16 arithmetic stays packed.

use ochre_ir::Float;

use super::Real;
use super::convert::flush_if_asked;
use super::elementary::{inverse_sqrt, sqrt};
use crate::few::Few;

pub type Vector<'e> = Few<Real<'e>>;
/// Its columns.
pub type Matrix<'e> = Few<Vector<'e>>;

/// One float for each component.
pub fn unpack(v: Vector) -> Vector {
    if v[0].format != Float::F16x2 {
        return v;
    }
    let count = v.iter().map(|slot| if slot.format == Float::F16x2 { 2 } else { 1 }).sum();
    Few::from_fn(count, |i| v[i / 2].halves()[i % 2])
}

/// The reverse of [`unpack`].
pub fn pack(v: Vector) -> Vector {
    if v[0].format != Float::F16 {
        return v;
    }
    Few::from_fn(v.len().div_ceil(2), |i| v.get(2 * i + 1).map_or(v[2 * i], |&high| Real::pack([v[2 * i], high])))
}

pub fn dot<'e>(a: Vector<'e>, b: Vector<'e>) -> Real<'e> {
    let add_halves =
        |sum: Real<'e>| if sum.format == Float::F16x2 { Few::of(&sum.halves()).reduce(|x, y| x + y) } else { sum };
    add_halves(
        (1..a.len())
            .fold(a[0] * b[0], |sum, i| a[i].mad(b[i], if a[i].format == sum.format { sum } else { add_halves(sum) })),
    )
}

pub fn length(v: Vector) -> Real {
    if v.len() == 1 && v[0].format != Float::F16x2 { flush_if_asked(v[0].abs()) } else { sqrt(dot(v, v)) }
}

pub fn normalize(v: Vector) -> Vector {
    let factor = inverse_sqrt(dot(v, v));
    v.map(|x| x * factor)
}

pub fn cross<'e>(a: Vector<'e>, b: Vector<'e>) -> Vector<'e> {
    let (a, b) = (unpack(a), unpack(b));
    pack(Few::from_fn(3, |i| a[(i + 1) % 3].mad(b[(i + 2) % 3], -(a[(i + 2) % 3] * b[(i + 1) % 3]))))
}

pub fn face_forward<'e>(normal: Vector<'e>, incident: Vector<'e>, reference: Vector<'e>) -> Vector<'e> {
    let faces = dot(reference, incident).less(0.0);
    normal.map(|x| x.when(faces, -x))
}

pub fn reflect<'e>(incident: Vector<'e>, normal: Vector<'e>) -> Vector<'e> {
    let factor = dot(normal, incident) * -2.0;
    incident.zip(normal, |i, n| n.mad(factor, i))
}

pub fn refract<'e>(incident: Vector<'e>, normal: Vector<'e>, eta: Real<'e>) -> Vector<'e> {
    let cosine = dot(normal, incident);
    let k = (-(eta * eta)).mad((-cosine).mad(cosine, 1.0), 1.0);
    let (factor, reflects) = (-eta.mad(cosine, sqrt(k)), k.less(0.0));
    incident.zip(normal, |i, n| i.like(0.0).when(reflects, n.mad(factor, i * eta)))
}

pub fn transform<'e>(m: Matrix<'e>, v: Vector<'e>) -> Vector<'e> {
    let v = unpack(v);
    (1..m.len()).fold(m[0].map(|x| x * v[0]), |sum, i| m[i].zip(sum, |x, sum| x.mad(v[i], sum)))
}

pub fn transpose(m: Matrix) -> Matrix {
    let m = m.map(unpack);
    Few::from_fn(m[0].len(), |row| pack(m.map(|column| column[row])))
}

/// An unpacked matrix without one column and row.
fn minor(m: Matrix, column: usize, row: usize) -> Matrix {
    let skip = |i, skipped| i + usize::from(i >= skipped);
    Few::from_fn(m.len() - 1, |c| Few::from_fn(m.len() - 1, |r| m[skip(c, column)][skip(r, row)]))
}

/// Value numbering shares the small minors among the cofactors.
fn cofactor(m: Matrix, column: usize, row: usize) -> Real {
    let determinant = expand(minor(m, column, row));
    if (column + row).is_multiple_of(2) { determinant } else { -determinant }
}

fn expand(m: Matrix) -> Real {
    if m.len() == 1 { m[0][0] } else { dot(m[0], Few::from_fn(m.len(), |row| cofactor(m, 0, row))) }
}

pub fn determinant(m: Matrix) -> Real {
    expand(m.map(unpack))
}

pub fn inverse(m: Matrix) -> Matrix {
    let (determinant, m) = (determinant(m), m.map(unpack));
    Few::from_fn(m.len(), |column| pack(Few::from_fn(m.len(), |row| cofactor(m, row, column) / determinant)))
}
