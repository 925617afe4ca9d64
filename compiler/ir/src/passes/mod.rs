//! The middle end: a short, fixed list of sweeps from what the front end built to what the back end accepts.

mod address;
mod expand;
mod flatten;
mod promote;
mod rebuild;
mod unroll;
mod user_data;
mod vectorise;
mod waterfall;

use crate::observer::Observer;
use crate::shader::Shader;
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
#[error("the IR is invalid after `{pass}`: {cause}")]
pub struct InvalidIr {
    pass: &'static str,
    cause: VerifyError,
}

/// Loops that nest deeper than this are unrolled only on request.
const UNROLL_ROUNDS: usize = 3;

pub fn run(mut shader: Shader, options: Options, observer: &mut dyn Observer) -> Result<Shader, InvalidIr> {
    let Options { optimise, validate } = options;
    if validate {
        shader.verify_types().map_err(|cause| InvalidIr { pass: "translate", cause })?;
    }
    let mut after = |pass: &'static str, shader: Shader| {
        if validate {
            shader.verify().map_err(|cause| InvalidIr { pass, cause })?;
        }
        observer.after(pass, &shader);
        Ok(shader)
    };
    if optimise {
        for _ in 0..UNROLL_ROUNDS {
            let (unrolled, more) = unroll::run(&shader);
            shader = after("unroll", unrolled)?;
            if !more {
                break;
            }
        }
    } else {
        shader = after("simplify", simplify(&shader, false))?;
    }
    if !shader.info.locals.is_empty() {
        shader = after("promote", promote::run(&shader, optimise))?;
    }
    shader = after("expand", expand::run(&shader, optimise))?;
    after("vectorise", vectorise::run(&shader, optimise))
}

/// Runs one of [`NAMES`], optimising.
pub fn run_one(name: &str, shader: &Shader) -> Option<Shader> {
    let scoped = simplify(shader, false);
    Some(match name {
        "simplify" => simplify(shader, true),
        "unroll" => unroll::run(shader).0,
        "promote" => promote::run(&scoped, true),
        "expand" => expand::run(&scoped, true),
        "vectorise" => vectorise::run(&scoped, true),
        _ => return None,
    })
}

fn simplify(shader: &Shader, optimise: bool) -> Shader {
    rebuild::rebuild(shader, &crate::analysis::Uses::of(shader), optimise, &mut ())
}
