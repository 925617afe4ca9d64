//! The middle end: a short, fixed list of sweeps from what the front end built to what the back end accepts.

mod address;
mod atomics;
mod expand;
mod flatten;
mod forward;
pub mod guard;
mod hoist;
mod promote;
mod rebuild;
mod shared;
mod sums;
mod traffic;
mod unroll;
mod user_data;
mod vectorise;
mod waterfall;

pub use self::rebuild::{Pass, Rebuild, rebuild, splice};
use crate::info::Stage;
use crate::observer::Observer;
use crate::op::Op;
use crate::shader::{MAX_SIZE, Shader};
use crate::verify::VerifyError;

/// The passes, in order.
pub const NAMES: &[&str] = &["simplify", "unroll", "promote", "expand", "vectorise"];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Without it, only what the back end needs is done.
    pub optimise: bool,
    /// Verify the shader after each pass.
    pub validate: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A fault in the compiler, found by [`Options::validate`].
    #[error("the IR is invalid after `{pass}`: {cause}")]
    Invalid { pass: &'static str, cause: VerifyError },
    #[error("the shader is too large: `{pass}` makes more than {MAX_SIZE} instructions and merged values of it")]
    TooLarge { pass: &'static str },
}

type Outcome = Result<Shader, Error>;

/// Checks and reports the result of a pass.
pub fn after(pass: &'static str, shader: Shader, options: Options, observer: &mut dyn Observer) -> Outcome {
    if shader.is_too_large() {
        return Err(Error::TooLarge { pass });
    }
    if options.validate {
        let checked = if shader.scoped { shader.verify() } else { shader.verify_types() };
        checked.map_err(|cause| Error::Invalid { pass, cause })?;
    }
    observer.after(pass, &shader);
    Ok(shader)
}

/// [`optimise`], then [`legalise`].
pub fn run(shader: Shader, options: Options, observer: &mut dyn Observer) -> Outcome {
    legalise(optimise(shader, options, observer)?, options, observer)
}

/// The passes that come before graphics stages are linked.
pub fn optimise(mut shader: Shader, options: Options, observer: &mut dyn Observer) -> Outcome {
    // Linking is a rebuild too, and does all else that these would.
    let is_linked_next = matches!(shader.info.stage, Stage::Vertex | Stage::Task | Stage::Mesh | Stage::Fragment);
    let has_loops = shader.regions.iter().any(|region| matches!(shader[region.begin].op, Op::Loop(_)));
    if is_linked_next && !has_loops && shader.info.locals.is_empty() && shader.info.node.is_none() {
        return Ok(shader);
    }
    if options.optimise {
        shader = after("unroll", unroll::run(&shader), options, observer)?;
    } else {
        shader = after("simplify", simplify(&shader, false), options, observer)?;
    }
    if shader.info.locals.is_empty() {
        return Ok(shader);
    }
    after("promote", promote::run(&shader, options.optimise), options, observer)
}

/// The passes that leave only what the back end accepts.
pub fn legalise(shader: Shader, options: Options, observer: &mut dyn Observer) -> Outcome {
    let shader = after("expand", expand::run(&shader, options.optimise), options, observer)?;
    after("vectorise", vectorise::run(&shader, options.optimise), options, observer)
}

/// Runs one of [`NAMES`], optimising.
pub fn run_one(name: &str, shader: &Shader) -> Option<Shader> {
    let scoped = simplify(shader, false);
    Some(match name {
        "simplify" => simplify(shader, true),
        "unroll" => unroll::run(shader),
        "promote" => promote::run(&scoped, true),
        "expand" => expand::run(&scoped, true),
        "vectorise" => vectorise::run(&scoped, true),
        _ => return None,
    })
}

fn simplify(shader: &Shader, optimise: bool) -> Shader {
    rebuild(shader, &crate::analysis::Uses::of(shader), optimise, &mut ())
}
