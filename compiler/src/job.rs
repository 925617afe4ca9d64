//! Takes one shader through the passes, in two halves. Between them, a pipeline's stages are lowered and linked.

use std::fmt::Display;

use ochre_amd::Binary;
use ochre_hw::Chip;
use ochre_ir::{Observer, Shader, passes};

use crate::dump::Dumper;
use crate::settings::{Switches, TRANSLATE, settings};
use crate::{Error, Request, WaveRequest};

pub(crate) struct Job<'a> {
    chip: Chip,
    switches: Switches,
    observers: Observers<'a>,
}

struct Observers<'a> {
    dumper: Option<Dumper>,
    caller: Option<&'a mut dyn Observer>,
}

impl Observer for Observers<'_> {
    fn after(&mut self, pass: &'static str, program: &dyn Display) {
        self.dumper.after(pass, program);
        if let Some(caller) = &mut self.caller {
            caller.after(pass, program);
        }
    }
}

impl<'a> Job<'a> {
    /// Starts on a shader that was made with the IR's builder.
    pub fn new(chip: Chip, switches: Switches, shader: &Shader) -> Self {
        let dumper =
            settings().dumps_shaders().then(|| Dumper::new(&shader.info.name, &[shader.to_string().as_bytes()]));
        Self { chip, switches, observers: Observers { dumper, caller: None } }
    }

    pub fn translate(request: &Request, caller: Option<&'a mut dyn Observer>) -> Result<(Self, Shader), Error> {
        let dumper = settings().dumps_shaders().then(|| {
            let variant = format!("{:?}", Request { spirv: &[], ..*request });
            let name = if request.label.is_empty() { request.entry } else { request.label };
            let mut dumper = Dumper::new(name, &[bytemuck::cast_slice(request.spirv), variant.as_bytes()]);
            dumper.spirv(request.spirv);
            dumper
        });
        let options = ochre_spirv::Options {
            entry_point: request.entry,
            stage: request.stage,
            specialization: request.specialization,
            layout: request.layout,
            robustness: request.robustness,
            node: request.node,
            kernel: request.kernel,
            wave_size: &|facts| match request.stage.is_function() {
                true => ochre_rays::function::WAVE_SIZE,
                false => request.wave.choose(request.stage, facts, request.switches.preferred_wave).lanes(),
            },
        };
        let mut job = Self { chip: request.chip, switches: request.switches, observers: Observers { dumper, caller } };
        job.after(TRANSLATE, ochre_spirv::translate(request.spirv, &options)?).map(|shader| (job, shader))
    }

    /// Translates and optimises, and lowers a node.
    pub fn from_spirv(request: &Request, caller: Option<&'a mut dyn Observer>) -> Result<(Self, Shader), Error> {
        let (mut job, shader) = Self::translate(request, caller)?;
        let shader = job.optimise(shader)?;
        let Some(node) = &shader.info.node else { return Ok((job, shader)) };
        let thread_wave = request.wave.required.or(request.switches.preferred_wave).unwrap_or(WaveRequest::REPORTED);
        let lowered = ochre_nodes::lower(&shader, node, thread_wave.lanes(), job.options().optimise);
        job.after(ochre_nodes::PASS, lowered).map(|lowered| (job, lowered))
    }

    /// Optimises.
    pub fn from_ir(chip: Chip, shader: Shader) -> Result<(Self, Shader), Error> {
        let mut job = Self::new(chip, settings().switches, &shader);
        let shader = job.after(TRANSLATE, shader)?;
        job.optimise(shader).map(|shader| (job, shader))
    }

    pub fn options(&self) -> passes::Options {
        passes::Options { optimise: !self.switches.no_optimisation, validate: self.switches.validate }
    }

    /// Leaves what other stages have taken meanwhile out of the next pass's time.
    pub fn resume(&mut self) {
        self.observers.dumper.iter_mut().for_each(Dumper::resume);
    }

    pub fn optimise(&mut self, shader: Shader) -> Result<Shader, Error> {
        self.resume();
        Ok(passes::optimise(shader, self.options(), &mut self.observers)?)
    }

    /// Checks and dumps the result of a pass that the caller ran.
    pub fn after(&mut self, pass: &'static str, shader: Shader) -> Result<Shader, Error> {
        Ok(passes::after(pass, shader, self.options(), &mut self.observers)?)
    }

    pub fn legalise(&mut self, mut shader: Shader) -> Result<Shader, Error> {
        self.resume();
        if self.switches.guard {
            shader = self.after(passes::guard::PASS, passes::guard::run(&shader, self.options().optimise))?;
        }
        Ok(passes::legalise(shader, self.options(), &mut self.observers)?)
    }

    /// Legalises, and generates the machine code.
    pub fn finish(mut self, shader: Shader) -> Result<Binary, Error> {
        let shader = self.legalise(shader)?;
        let Switches { validate, force_spill, no_optimisation, .. } = self.switches;
        let options = ochre_amd::Options { chip: self.chip, optimise: !no_optimisation, force_spill, validate };
        let binary = ochre_amd::compile(&shader, &options, &mut self.observers)?;
        if let Some(dumper) = self.observers.dumper {
            dumper.finish(&binary);
        }
        Ok(binary)
    }
}
