//! Compiles SPIR-V to AMD machine code: the front end, the middle passes and the back end, in one call.
//!
//! The same request always gives the same bytes. Nothing here knows about Vulkan objects, and the only I/O is the
//! dumps that `OCHRE_DUMP` asks for.

#![forbid(unsafe_code)]
#![deny(clippy::print_stderr, reason = "`diagnose!` cannot panic in the host program")]

mod dump;
mod job;
mod rays;
mod settings;
mod wave;

pub use dump::dump;
pub use ochre_amd::{Binary, Statistic, Statistics};
use ochre_hw::Chip;
use ochre_ir::layout::PipelineLayout;
pub use ochre_ir::{Lines, SourceLine};
use ochre_ir::{Observer, Shader, Stage, passes};
pub use ochre_spirv::{Argument, ArgumentKind, Globals, KernelRequest, LaunchHeader, Signature};
pub use ochre_spirv::{Bounds, ConstantType, EntryPoint, NodeRequest, Robustness, SpecConstant, Specialization};
pub use ochre_spirv::{entry_points, specialization_constants};
pub use ochre_stages::{self as stages, Linked, Stages, State};
pub use rays::{RayCode, RayRequest, RayShader, Traversal, compile_rays};
pub use settings::{Settings, Switches, settings};
pub use wave::WaveRequest;

use crate::job::Job;

/// Everything that decides a shader's machine code. Caches rely on that, as their key is its hash.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Request<'a> {
    pub chip: Chip,
    pub spirv: &'a [u32],
    pub entry: &'a str,
    /// What the module's author calls it, if that is known and there are dumps to name.
    pub label: &'a str,
    pub stage: Stage,
    pub specialization: &'a [Specialization],
    /// `None` lays out the module's own descriptors densely.
    pub layout: Option<PipelineLayout<'a>>,
    pub robustness: Robustness,
    /// Makes the shader a node of an execution graph.
    pub node: Option<NodeRequest>,
    /// Asks for an OpenCL-style kernel, whose stage is `Compute`.
    pub kernel: Option<KernelRequest>,
    pub wave: WaveRequest,
    pub switches: Switches,
}

impl<'a> Request<'a> {
    /// A request with no specialization, layout or robustness, and with the switches in `OCHRE_DEBUG`.
    pub fn new(chip: Chip, spirv: &'a [u32], entry: &'a str, stage: Stage) -> Self {
        let (robustness, wave, switches) = (Robustness::default(), WaveRequest::default(), settings().switches);
        Self {
            chip,
            spirv,
            entry,
            label: "",
            stage,
            specialization: &[],
            layout: None,
            robustness,
            node: None,
            kernel: None,
            wave,
            switches,
        }
    }

    /// The same, without anything that it borrows.
    pub fn detached(self) -> Request<'static> {
        let Self {
            chip,
            stage,
            robustness,
            node,
            kernel,
            wave,
            switches,
            spirv: _,
            entry: _,
            label: _,
            specialization: _,
            layout: _,
        } = self;
        Request { robustness, node, kernel, wave, switches, ..Request::new(chip, &[], "", stage) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Spirv(#[from] ochre_spirv::Error),
    #[error(transparent)]
    Ir(#[from] passes::Error),
    #[error(transparent)]
    Link(#[from] ochre_stages::Error),
    #[error(transparent)]
    BackEnd(#[from] ochre_amd::Error),
}

/// A graphics stage is compiled as if its neighbours used all its inputs and outputs; see [`compile_graphics`].
pub fn compile(request: &Request) -> Result<Binary, Error> {
    let (job, shader) = start_alone(request, None)?;
    job.finish(shader)
}

/// What the launcher of a kernel must give it.
pub fn kernel_signature(request: &Request) -> Result<Signature, Error> {
    let Request { specialization, kernel, .. } = *request;
    let options =
        ochre_spirv::Options { specialization, kernel, ..ochre_spirv::Options::new(request.entry, request.stage) };
    Ok(ochre_spirv::kernel_signature(request.spirv, &options)?)
}

/// Like [`compile`], and shows `observer` the program after each pass.
pub fn compile_observed(request: &Request, observer: &mut dyn Observer) -> Result<Binary, Error> {
    let (job, shader) = start_alone(request, Some(observer))?;
    job.finish(shader)
}

fn start_alone<'a>(request: &Request, observer: Option<&'a mut dyn Observer>) -> Result<(Job<'a>, Shader), Error> {
    let (mut job, mut shader) = Job::from_spirv(request, observer)?;
    if let Some(lowered) = ochre_stages::lower_alone(&shader, job.options().optimise)? {
        shader = job.after(ochre_stages::PASS, lowered)?;
    }
    Ok((job, shader))
}

/// Compiles a shader that was made with the IR's builder, such as a built-in kernel.
pub fn compile_ir(chip: Chip, shader: Shader) -> Result<Binary, Error> {
    let (job, shader) = Job::from_ir(chip, shader)?;
    job.finish(shader)
}

/// Compiles a graphics pipeline's stages together, so that nothing passes between them that is not needed.
pub fn compile_graphics(requests: Stages<Request>, state: &State) -> Result<Linked<Binary>, Error> {
    link(requests.try_map(|request| Job::from_spirv(&request, None))?, state)
}

/// Like [`compile_graphics`], for shaders that were made with the IR's builder.
pub fn compile_graphics_ir(chip: Chip, shaders: Stages<Shader>, state: &State) -> Result<Linked<Binary>, Error> {
    link(shaders.try_map(|shader| Job::from_ir(chip, shader))?, state)
}

fn link(mut started: Stages<(Job, Shader)>, state: &State) -> Result<Linked<Binary>, Error> {
    let optimise = started.geometry.0.options().optimise;
    started
        .task
        .iter_mut()
        .chain([&mut started.geometry])
        .chain(&mut started.fragment)
        .for_each(|(job, _)| job.resume());
    let shaders = Stages {
        task: started.task.as_ref().map(|stage| &stage.1),
        geometry: &started.geometry.1,
        fragment: started.fragment.as_ref().map(|stage| &stage.1),
    };
    let Linked { stages, geometry, fragment } = ochre_stages::link(shaders, state, optimise)?;
    let paired = Stages {
        task: started.task.zip(stages.task),
        geometry: (started.geometry, stages.geometry),
        fragment: started.fragment.zip(stages.fragment),
    };
    let linked = paired.try_map(|((mut job, _), shader)| job.after(ochre_stages::PASS, shader).map(|it| (job, it)))?;
    let stages = linked.try_map(|(job, shader)| job.finish(shader))?;
    Ok(Linked { stages, geometry, fragment })
}

/// The IR as the back end would receive it.
pub fn optimised_ir(request: &Request) -> Result<Shader, Error> {
    let (mut job, shader) = start_alone(request, None)?;
    job.legalise(shader)
}
