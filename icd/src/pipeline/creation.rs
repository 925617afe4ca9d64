//! What the creation of every kind of pipeline shares: where its code comes from, and what is noted about that.
//!
//! Code comes from the first of these that has it: the application's binaries, its cache, the disk, the compiler.

use std::hash::Hash;
use std::time::Instant;

use ochre_compiler::{Binary, Linked, RayCode, RayRequest, Request, Stages, State, settings};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::binary::{self, Supplied};
use super::cache::{self, Caches, Entry, Key, PipelineCache, Source};
use super::executable::Executable;
use super::{CreateInfo, Kind, Pipeline};
use crate::boundary::{self, In};
use crate::device::Device;
use crate::generated::vk::{self, PipelineCreateFlags2KHR as Flags, PipelineCreationFeedbackFlags as Feedback};
use crate::{Error, Result, fallible};

/// The arguments of one call of the compiler. Their hash is the key of its result, so the key cannot miss an input.
pub trait Job: Hash {
    type Code: Serialize + DeserializeOwned;

    fn compile(&self) -> std::result::Result<Self::Code, ochre_compiler::Error>;
}

impl Job for Request<'_> {
    type Code = Binary;

    fn compile(&self) -> std::result::Result<Binary, ochre_compiler::Error> {
        ochre_compiler::compile(self)
    }
}

impl Job for (Stages<Request<'_>>, State) {
    type Code = Linked<Binary>;

    fn compile(&self) -> std::result::Result<Linked<Binary>, ochre_compiler::Error> {
        ochre_compiler::compile_graphics(self.0.clone(), &self.1)
    }
}

impl Job for RayRequest<'_> {
    type Code = RayCode;

    fn compile(&self) -> std::result::Result<RayCode, ochre_compiler::Error> {
        ochre_compiler::compile_rays(self)
    }
}

pub struct Creation<'a> {
    pub flags: Flags,
    caches: &'a Caches,
    cache: Option<&'a PipelineCache>,
    supplied: Option<Supplied<'a>>,
    /// The number of the pipeline's next job.
    index: usize,
    /// Whether the application's cache has had all the code, unless none has been looked up.
    was_cached: Option<bool>,
    captured: Vec<Entry>,
    /// If present, only the keys are wanted, and no job gives its code.
    keys: Option<Vec<Key>>,
}

impl<'a> Creation<'a> {
    /// For code that is needed after its pipeline was created.
    pub fn late(device: &'a Device) -> Self {
        Self::with(&device.caches, Flags::empty())
    }

    pub fn new<T: CreateInfo>(device: &'a Device, cache: Option<&'a PipelineCache>, info: In<'a, T>) -> Self {
        Self { cache, supplied: binary::supplied(info), ..Self::with(&device.caches, super::flags(info)) }
    }

    fn with(caches: &'a Caches, flags: Flags) -> Self {
        Self {
            flags,
            caches,
            cache: None,
            supplied: None,
            index: 0,
            was_cached: None,
            captured: Vec::new(),
            keys: None,
        }
    }

    /// For one of the next jobs, counted from zero. Each has a part of its own, so any thread can run it.
    pub fn part(&self, number: usize) -> Self {
        let (cache, supplied, index) = (self.cache, self.supplied, self.index + number);
        Self {
            cache,
            supplied,
            index,
            keys: self.keys.as_ref().map(|_| Vec::new()),
            ..Self::with(self.caches, self.flags)
        }
    }

    /// Takes account of every part, in order, and gives what they made.
    pub fn join<T>(&mut self, parts: impl IntoIterator<Item = (Result<T>, Creation<'a>)>) -> Result<Vec<T>> {
        let mut made = Ok(Vec::new());
        // A failure does not end the loop, as a part that gives only its keys counts as one.
        for (outcome, part) in parts {
            self.index += 1;
            part.was_cached.inspect(|&was_cached| self.note_cached(was_cached));
            fallible::extend(&mut self.captured, part.captured)?;
            if let (Some(keys), Some(more)) = (&mut self.keys, part.keys) {
                fallible::extend(keys, more)?;
            }
            made = made.and_then(|mut made| fallible::push(&mut made, outcome?).map(|()| made));
        }
        made
    }

    pub fn code<J: Job>(&mut self, job: &J) -> Result<J::Code> {
        self.code_or(job, Error::from)
    }

    /// Like [`Self::code`], with the caller's own words for a shader that the compiler refuses.
    pub fn code_or<J: Job>(&mut self, job: &J, refuse: impl FnOnce(ochre_compiler::Error) -> Error) -> Result<J::Code> {
        self.index += 1;
        if let Some(supplied) = self.supplied {
            let found = supplied.code(self.index - 1).and_then(|entry| Some((entry.code()?, entry)));
            let (code, entry) = found.ok_or_else(|| Error::UNKNOWN.because("the binaries are another pipeline's"))?;
            self.capture(|| entry.clone());
            return Ok(code);
        }
        let identity = self.caches.identity;
        if let Some(keys) = &mut self.keys {
            keys.push(identity.key(job));
            return Err(Error::COMPILE_REQUIRED);
        }
        let may_compile = !self.flags.contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
        let compile = || if may_compile { job.compile().map_err(refuse) } else { Err(Error::COMPILE_REQUIRED) };
        let (cache, disk) = (self.cache.filter(|_| cache::is_on()), self.caches.disk());
        if cache.is_none() && disk.is_none() && !self.is_capturing() {
            return compile();
        }

        let key = identity.key(job);
        let cached = cache.and_then(|cache| cache.get(&key));
        let was_cached = cached.is_some();
        self.note_cached(was_cached);
        let (code, entry) = match cached.or_else(|| disk?.get(&key)).and_then(|entry| Some((entry.code()?, entry))) {
            Some(hit) => hit,
            None => {
                let code = compile()?;
                let entry = identity.seal_code(key, &code);
                disk.inspect(|disk| disk.insert(&entry));
                (code, entry)
            }
        };
        cache.filter(|_| !was_cached).inspect(|cache| cache.insert(entry.clone()));
        self.capture(|| entry);
        Ok(code)
    }

    /// Notes SPIR-V that the pipeline keeps, and that its binaries must therefore hold. It comes before any job.
    pub fn keep(&mut self, source: Source<&[u32]>) {
        let identity = self.caches.identity;
        self.keys.iter_mut().for_each(|keys| keys.push(identity.key(&source)));
        self.capture(|| identity.seal_source(&source));
    }

    fn note_cached(&mut self, was_cached: bool) {
        self.was_cached = Some(was_cached && self.was_cached != Some(false));
    }

    fn is_capturing(&self) -> bool {
        self.flags.contains(vk::PIPELINE_CREATE_2_CAPTURE_DATA_BIT_KHR)
    }

    fn capture(&mut self, entry: impl FnOnce() -> Entry) {
        if self.is_capturing() {
            self.captured.push(entry());
        }
    }

    pub fn executable(&self, stage: vk::ShaderStageFlags, binary: Binary) -> Executable {
        let captures = self.flags.intersects(Flags::CAPTURE_STATISTICS | Flags::CAPTURE_INTERNAL_REPRESENTATIONS);
        Executable {
            stage,
            wave_size: binary.wave_size,
            captured: (captures || settings().hang).then(|| Box::new(binary)),
        }
    }

    /// Makes a pipeline with `create`, and gives the feedback that the application has asked for.
    pub fn run<T: CreateInfo>(
        mut self,
        info: In<T>,
        create: impl FnOnce(&mut Self) -> Result<Kind>,
    ) -> Result<Pipeline> {
        let feedback = info.next().map(|feedback| (feedback, Instant::now()));
        let kind = create(&mut self)?;
        feedback.inspect(|&(feedback, start)| self.report(feedback, start));
        Ok(Pipeline { kind, captured: self.captured })
    }

    /// The entries that `create` would capture, if it needs to compile nothing.
    pub fn entries(mut self, create: impl FnOnce(&mut Self) -> Result<Kind>) -> Result<Vec<Entry>> {
        self.flags |= vk::PIPELINE_CREATE_2_CAPTURE_DATA_BIT_KHR | Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
        create(&mut self).map(|_| self.captured)
    }

    /// The key of all the entries that `create` would capture. Nothing is compiled or looked up.
    pub fn key(mut self, create: impl FnOnce(&mut Self) -> Result<Kind>) -> Result<Key> {
        self.keys = Some(Vec::new());
        match create(&mut self) {
            Ok(_) | Err(Error::COMPILE_REQUIRED) => Ok(self.caches.identity.key(&self.keys)),
            Err(error) => Err(error),
        }
    }

    fn report(&self, feedback: In<vk::PipelineCreationFeedbackCreateInfo>, start: Instant) {
        let hit =
            if self.was_cached == Some(true) { Feedback::APPLICATION_PIPELINE_CACHE_HIT } else { Feedback::empty() };
        let report =
            vk::PipelineCreationFeedback { flags: Feedback::VALID | hit, duration: start.elapsed().as_nanos() as u64 };
        let stages = feedback.pipeline_stage_creation_feedback_count as usize;
        // SAFETY: in a valid input, these point to one report and to that many.
        unsafe {
            feedback.p_pipeline_creation_feedback.write(report);
            boundary::slice_mut(feedback.p_pipeline_stage_creation_feedbacks, stages).fill(report);
        }
    }
}
