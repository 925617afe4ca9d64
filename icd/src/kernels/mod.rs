//! The driver's own compute shaders. Each is built as IR and compiled the first time that a device needs it.
//!
//! A kernel's arguments are a `repr(C)` struct, which reaches it as push constants.

pub mod image;
pub mod mesh;
pub mod query;
pub mod transfer;

use std::sync::OnceLock;

use ochre_ir::{Builder, Info, Input, Shader, Value};
use ochre_rays::build;

use crate::Result;
use crate::device::Device;
use crate::once::get_or_make;
use crate::pipeline::program::Program;
use image::ImageKernel;

#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    CopyBuffer,
    FillBuffer,
    CopyQueries,
    WidenMeshDraws,
    PlanGraph,
    CopyGraphInputs,
    Image(ImageKernel),
    Rays(build::Kernel),
}

impl Kernel {
    const COUNT: usize = 6 + ImageKernel::COUNT + build::Kernel::ALL.len();

    fn index(self) -> usize {
        match self {
            Self::CopyBuffer => 0,
            Self::FillBuffer => 1,
            Self::CopyQueries => 2,
            Self::WidenMeshDraws => 3,
            Self::PlanGraph => 4,
            Self::CopyGraphInputs => 5,
            Self::Image(kernel) => 6 + kernel.index(),
            Self::Rays(kernel) => Self::COUNT - 1 - kernel.index(),
        }
    }

    fn build(self) -> Shader {
        match self {
            Self::CopyBuffer => transfer::copy(),
            Self::FillBuffer => transfer::fill(),
            Self::CopyQueries => query::copy(),
            Self::WidenMeshDraws => mesh::widen_draws(),
            Self::PlanGraph => ochre_nodes::scheduler::plan(),
            Self::CopyGraphInputs => ochre_nodes::scheduler::copy(),
            Self::Image(kernel) => kernel.build(),
            Self::Rays(kernel) => kernel.build(),
        }
    }
}

pub struct Kernels([OnceLock<Box<Program>>; Kernel::COUNT]);

impl Default for Kernels {
    fn default() -> Self {
        Self([const { OnceLock::new() }; _])
    }
}

impl Kernels {
    pub fn get(&self, device: &Device, kernel: Kernel) -> Result<&Program> {
        let make = || Program::new(device, &ochre_compiler::compile_ir(device.chip(), kernel.build())?).map(Box::new);
        Ok(get_or_make(&self.0[kernel.index()], make)?)
    }
}

/// Builds a kernel whose body is given each invocation's position in the whole grid.
fn kernel(name: &str, workgroup_size: [u32; 3], body: impl FnOnce(&mut Builder, [Value; 3])) -> Shader {
    let mut b = Builder::new(Info::compute(name, workgroup_size, 64), 128);
    let position = [0, 1, 2].map(|axis| {
        let group = b.input(Input::WorkgroupId(axis));
        let first = b.mul(group, workgroup_size[usize::from(axis)]);
        let local = if workgroup_size[usize::from(axis)] > 1 { b.input(Input::LocalId(axis)) } else { b.word(0) };
        b.add(first, local)
    });
    body(&mut b, position);
    b.finish()
}

/// Loads the words of one field of a kernel's arguments.
fn load_argument<A, F>(b: &mut Builder, offset: usize, _field: fn(&A) -> &F) -> Value {
    let words: Vec<_> = (offset..offset + size_of::<F>()).step_by(4).map(|at| b.push_constant(at as u32, 4)).collect();
    if let [word] = words[..] { word } else { b.tuple(&words) }
}

/// `argument!(b, Arguments.field)` is that field's value: a Word, a Pair or a tuple.
macro_rules! argument {
    ($builder:expr, $arguments:ident.$field:ident) => {
        $crate::kernels::load_argument($builder, std::mem::offset_of!($arguments, $field), |it: &$arguments| &it.$field)
    };
}
use argument;
