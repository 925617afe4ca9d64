//! Translates SPIR-V to the shader IR.
//!
//! A first sweep indexes the module. One walk over the entry point then inlines calls, specialises, scalarises,
//! builds SSA and lowers descriptors. Functions that are never called, and branches that specialization rules out,
//! are skipped.
//!
//! The words may be anything. The result is valid IR or an [`Error`], and the [`limits`] bound time and memory. This is no
//! validator, though: a fault that does no harm may pass.

#![forbid(unsafe_code)]

mod constants;
mod error;
mod few;
pub mod limits;
mod math;
mod module;
mod options;
mod reader;
mod signature;
mod source;
mod translate;
mod types;

pub use constants::{ConstantType, SpecConstant, specialization_constants};
pub use error::{Error, ErrorKind};
pub use options::{Bounds, EntryFacts, EntryPoint, NodeRequest, Options, Robustness, Specialization};
pub use signature::{Argument, ArgumentKind, Globals, KernelRequest, LaunchHeader, Signature};

/// Translates one entry point, and the functions that it calls.
pub fn translate(words: &[u32], options: &Options) -> Result<ochre_ir::Shader, Error> {
    let module = module::Module::index(words, options.kernel.is_some())?;
    if module.is_kernel { translate::kernel::translate(&module, options) } else { translate::run(&module, options) }
}

/// Says what the launcher of a kernel must give it.
pub fn kernel_signature(words: &[u32], options: &Options) -> Result<Signature, Error> {
    translate::kernel::signature(&module::Module::index(words, true)?, options)
}

/// Lists a module's entry points, whether or not they can be translated.
pub fn entry_points(words: &[u32]) -> Result<Vec<EntryPoint>, Error> {
    let (mut found, mut nodes) = (Vec::new(), hashbrown::HashSet::new());
    let mut reader = reader::Header::read(words)?.instructions;
    while let Some(inst) = reader.next_inst()? {
        if inst.op == spirv::Op::EntryPoint {
            found.push(module::Entry::read(inst)?);
        } else if let (spirv::Op::ExecutionMode | spirv::Op::ExecutionModeId, &[function, mode, ..]) =
            (inst.op, inst.operands)
            && spirv::ExecutionMode::from_u32(mode).is_some_and(translate::is_node_mode)
        {
            nodes.insert(function);
        }
    }
    let describe = |entry: module::Entry| EntryPoint {
        stage: entry.stage(),
        model: format!("{:?}", entry.model),
        is_node: nodes.contains(&entry.function),
        is_kernel: entry.model == spirv::ExecutionModel::Kernel,
        name: entry.name,
    };
    Ok(found.into_iter().map(describe).collect())
}
