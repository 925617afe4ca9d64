//! Arithmetic that the hardware lacks, written as formulas over IR values.
//!
//! [`Real`] and [`Int`] overload the operators, and each use emits an instruction. Nothing here knows of SPIR-V.

pub mod bits;
pub mod color;
pub mod convert;
mod divide;
pub mod elementary;
pub mod geometry;
mod int;
pub mod precise;
mod real;

use std::cell::{RefCell, RefMut};

use ochre_ir::Builder;

pub use self::int::Int;
pub use self::real::Real;

/// A builder that the terms of a formula share. As a trait object, it hides the builder's own lifetime.
pub trait Emitter {
    fn builder(&self) -> RefMut<'_, Builder>;
}

impl Emitter for RefCell<&mut Builder> {
    fn builder(&self) -> RefMut<'_, Builder> {
        RefMut::map(self.borrow_mut(), |builder| &mut **builder)
    }
}

/// Runs a formula.
#[inline]
pub fn with<R>(builder: &mut Builder, formula: impl FnOnce(&dyn Emitter) -> R) -> R {
    formula(&RefCell::new(builder))
}
