//! Compiles SPIR-V to AMD machine code: the front end, the middle passes and the back end, in one call.
//!
//! The same request always gives the same bytes. Nothing here knows about Vulkan objects, and the only I/O is the
//! dumps that `OCHRE_DUMP` asks for.

#![forbid(unsafe_code)]

mod dump;
mod settings;
mod wave;

pub use dump::dump;
pub use ochre_amd::{Binary, Statistic, Statistics};
use ochre_hw::Chip;
use ochre_ir::layout::PipelineLayout;
use ochre_ir::{Observer, Shader, Stage, passes};
pub use ochre_spirv::{EntryPoint, Robustness, Specialization, entry_points};
pub use settings::{Settings, Switches, settings};
pub use wave::WaveRequest;

use crate::dump::Dumper;

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub chip: Chip,
    pub spirv: &'a [u32],
    pub entry: &'a str,
    pub stage: Stage,
    pub specialization: &'a [Specialization],
    /// `None` lays out the module's own descriptors densely.
    pub layout: Option<PipelineLayout<'a>>,
    pub robustness: Robustness,
    pub wave: WaveRequest,
    pub switches: Switches,
}

impl<'a> Request<'a> {
    /// A request with no specialization, layout or robustness, and with the switches in `OCHRE_DEBUG`.
    pub fn new(chip: Chip, spirv: &'a [u32], entry: &'a str, stage: Stage) -> Self {
        let (robustness, wave, switches) = (Robustness::default(), WaveRequest::default(), settings().switches);
        Self { chip, spirv, entry, stage, specialization: &[], layout: None, robustness, wave, switches }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Spirv(#[from] ochre_spirv::Error),
    #[error(transparent)]
    Ir(#[from] passes::InvalidIr),
    #[error(transparent)]
    BackEnd(#[from] ochre_amd::Error),
}

pub fn compile(request: &Request) -> Result<Binary, Error> {
    let run = |observer: &mut dyn Observer| generate(request.chip, translate(request)?, request.switches, observer);
    if !settings().dumps_shaders() {
        return run(&mut ());
    }
    let variant = format!("{:?}", Request { spirv: &[], ..*request });
    let mut dumper = Dumper::new(request.entry, &[bytemuck::cast_slice(request.spirv), variant.as_bytes()]);
    dumper.spirv(request.spirv);
    run(&mut dumper).inspect(|binary| dumper.finish(binary))
}

/// Compiles a shader that was made with the IR's builder, such as a built-in kernel.
pub fn compile_ir(chip: Chip, shader: Shader) -> Result<Binary, Error> {
    let switches = settings().switches;
    if !settings().dumps_shaders() {
        return generate(chip, shader, switches, &mut ());
    }
    let mut dumper = Dumper::new(&shader.info.name, &[shader.to_string().as_bytes()]);
    generate(chip, shader, switches, &mut dumper).inspect(|binary| dumper.finish(binary))
}

/// The IR as the back end would receive it.
pub fn optimised_ir(request: &Request) -> Result<Shader, Error> {
    optimise(translate(request)?, request.switches, &mut ())
}

fn translate(request: &Request) -> Result<Shader, Error> {
    let options = ochre_spirv::Options {
        entry_point: request.entry,
        stage: request.stage,
        specialization: request.specialization,
        layout: request.layout,
        robustness: request.robustness,
        wave_size: &|facts| request.wave.choose(facts, request.switches.preferred_wave).lanes(),
    };
    Ok(ochre_spirv::translate(request.spirv, &options)?)
}

fn optimise(shader: Shader, switches: Switches, observer: &mut dyn Observer) -> Result<Shader, Error> {
    let options = passes::Options { optimise: !switches.no_optimisation, validate: switches.validate };
    let shader = passes::after(settings::TRANSLATE, shader, options, observer)?;
    Ok(passes::run(shader, options, observer)?)
}

fn generate(chip: Chip, shader: Shader, switches: Switches, observer: &mut dyn Observer) -> Result<Binary, Error> {
    let shader = optimise(shader, switches, observer)?;
    let Switches { validate, force_spill, no_optimisation, .. } = switches;
    let options = ochre_amd::Options { chip, optimise: !no_optimisation, force_spill, validate };
    Ok(ochre_amd::compile(&shader, &options, observer)?)
}
