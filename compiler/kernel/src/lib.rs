//! A typed way to write the driver's own shader code in Rust.
//!
//! Inside [`shader`] or [`extend`], each operation on a [`Word`], [`Real`], [`Long`] or [`Bool`] adds an instruction
//! to the thread's current builder. Rust's own control flow runs while the shader is built, and so unrolls or
//! specialises; [`when`] and [`repeat`] run on the GPU. Floats keep IEEE 754's NaNs and infinities.
//!
//! ```
//! use ochre_kernel::{Place, argument, invocation, record, shader, when};
//!
//! record! {
//!     pub struct Arguments {
//!         numbers: u64,
//!         count: u32,
//!         factor: f32,
//!     }
//! }
//!
//! let scale = shader(ochre_ir::Info::compute("scale", [64, 1, 1], 64), || {
//!     when(invocation(0).lt(argument(Arguments::count)), || {
//!         let number = Place::<f32>::at(argument(Arguments::numbers)).nth(invocation(0));
//!         number.store(number.load() * argument(Arguments::factor));
//!     });
//! });
//! assert!(scale.to_string().contains("fmul f32"));
//! ```

#![forbid(unsafe_code)]

mod control;
mod data;
mod memory;
mod numbers;
mod wave;

use std::cell::RefCell;

use ochre_ir::{Builder, Flags, Info, Shader};

pub use self::control::{Exit, Var, block, choose, for_range, rarely, repeat, when, when_else};
pub use self::data::{Data, Tuple};
pub use self::memory::{Field, Place, Stored, argument};
pub use self::numbers::{Bool, Long, Real, Word};
pub use self::wave::{Mask, fence, input, invocation, lane, synchronise};

thread_local!(static CURRENT: RefCell<Option<Builder>> = const { RefCell::new(None) });

/// Gives access to the current builder. `make` must not use this crate's operations.
pub fn emit<R>(make: impl FnOnce(&mut Builder) -> R) -> R {
    CURRENT.with_borrow_mut(|current| make(current.as_mut().expect("a shader is being built")))
}

fn with_current<R>(mut builder: Builder, body: impl FnOnce() -> R) -> (Builder, R) {
    let flags = std::mem::replace(&mut builder.float_flags, Flags::SPECIALS);
    CURRENT.set(Some(builder));
    let result = body();
    let mut builder = CURRENT.take().expect("shaders are built one at a time");
    builder.float_flags = flags;
    (builder, result)
}

/// Hands over the current builder. Unlike [`emit`], `body` may [`extend`] it.
pub fn lend(body: impl FnOnce(Builder) -> Builder) {
    let mut builder = CURRENT.take().expect("a shader is being built");
    let float_flags = std::mem::take(&mut builder.float_flags);
    builder = body(builder);
    builder.float_flags = float_flags;
    CURRENT.set(Some(builder));
}

/// Builds a whole shader.
pub fn shader(info: Info, body: impl FnOnce()) -> Shader {
    with_current(Builder::new(info, 512), body).0.finish()
}

/// Adds code to a shader that something else is building.
pub fn extend<R>(builder: &mut Builder, body: impl FnOnce() -> R) -> R {
    let result;
    (*builder, result) = with_current(std::mem::replace(builder, Builder::new(Info::compute("", [1; 3], 32), 0)), body);
    result
}
