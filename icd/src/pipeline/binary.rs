//! `VK_KHR_pipeline_binary`. A binary is one cache entry: the code of one job, or the SPIR-V of one stage.
//!
//! Graphics libraries are compiled when they are linked, and some dynamic state has a pipeline compiled again for a
//! draw. A pipeline that is made from binaries gets no modules, so the binaries of those hold the SPIR-V too.

use super::cache::{Entry, Key, Source};
use super::{CreateInfo, Creation, Kind, Pipeline, compute};
use crate::boundary::{self, Enumeration, In, Out};
use crate::device::Device;
use crate::generated::vk;
use crate::object::{self, Allocator};
use crate::{Error, Result, graph, graphics, rays};

pub struct PipelineBinary {
    entry: Entry,
    /// The entry's, decoded so that stages can borrow it.
    source: Option<Source>,
}

/// The binaries from which a pipeline is being made.
#[derive(Clone, Copy)]
pub struct Supplied<'a>(In<'a, [vk::PipelineBinaryKHR]>);

pub fn supplied<T: CreateInfo>(info: In<'_, T>) -> Option<Supplied<'_>> {
    let binaries = info.next::<vk::PipelineBinaryInfoKHR>()?.pipeline_binaries();
    (!binaries.is_empty()).then_some(Supplied(binaries))
}

impl<'a> Supplied<'a> {
    /// The code of the pipeline's job with this index.
    pub fn code(self, index: usize) -> Option<&'a Entry> {
        self.0.objects().nth(self.sources().count() + index)?.map(|binary| &binary.entry)
    }

    pub fn job_count(self) -> usize {
        self.0.len() - self.sources().count()
    }

    /// Empty if the pipeline will never compile the stage.
    pub fn spirv(self, stage: ochre_ir::Stage) -> &'a [u32] {
        self.sources().find(|source| source.stage == stage).map_or(&[], |source| &source.spirv)
    }

    fn sources(self) -> impl Iterator<Item = &'a Source> {
        self.0.objects().map_while(|binary| binary?.source.as_ref())
    }
}

type Create<'a> = Box<dyn FnOnce(&mut Creation<'a>) -> Result<Kind> + 'a>;

/// Prepares to create the pipeline of whichever kind is chained to `any`.
fn prepare<'a>(device: &'a Device, any: In<'a, vk::PipelineCreateInfoKHR<'a>>) -> Result<(Creation<'a>, Create<'a>)> {
    fn chained<'a, T: CreateInfo>(
        device: &'a Device,
        any: In<'a, vk::PipelineCreateInfoKHR<'a>>,
        create: fn(&'a Device, &mut Creation<'a>, In<'a, T>) -> Result<Kind>,
    ) -> Option<(Creation<'a>, Create<'a>)> {
        let info = any.next::<T>()?;
        Some((Creation::new(device, None, info), Box::new(move |creation| create(device, creation, info))))
    }
    (chained(device, any, compute::create_one))
        .or_else(|| chained(device, any, graphics::pipeline::create_one))
        .or_else(|| chained(device, any, rays::create::create_one))
        .or_else(|| chained(device, any, graph::create_one))
        .ok_or_else(|| Error::UNKNOWN.because("VkPipelineCreateInfoKHR leads to no pipeline's create info"))
}

fn write_key(mut out: Out<vk::PipelineBinaryKeyKHR>, key: Key) {
    (out.key_size, out.key) = (key.len() as u32, key);
}

/// `vkGetPipelineKeyKHR`
pub fn key<'a>(
    device: &'a Device,
    info: Option<In<'a, vk::PipelineCreateInfoKHR<'a>>>,
    out: Out<vk::PipelineBinaryKeyKHR>,
) -> Result {
    let key = match info {
        Some(info) => prepare(device, info).and_then(|(creation, create)| creation.key(create))?,
        None => device.caches.identity.key(&ochre_compiler::settings().switches),
    };
    write_key(out, key);
    Ok(())
}

/// `vkCreatePipelineBinariesKHR`
pub fn create<'a>(
    device: &'a Device,
    info: In<'a, vk::PipelineBinaryCreateInfoKHR<'a>>,
    allocator: Allocator,
    mut out: Out<vk::PipelineBinaryHandlesInfoKHR>,
) -> Result {
    let handles = out.p_pipeline_binaries;
    // SAFETY: in a valid output, the pointer is null or has room for that many.
    let handles: Enumeration<_> = unsafe {
        boundary::slice_mut(handles, out.pipeline_binary_count as usize).fill(Default::default());
        Enumeration::new(&mut out.pipeline_binary_count, handles)
    };
    let mut outcome = Ok(());
    let mut make = |handle: &mut vk::PipelineBinaryKHR, entry: Result<Entry>| {
        let binary = entry.map(|entry| PipelineBinary { source: entry.source(), entry });
        outcome = outcome.and(object::create(binary, allocator, handle));
    };
    let all_fit = if let Some(saved) = info.keys_and_data_info() {
        handles.update(saved.pipeline_binary_data().iter(), |handle, data| make(handle, open(device, data)))
    } else if let Some(any) = info.pipeline_create_info() {
        let entries = prepare(device, any).and_then(|(creation, create)| creation.entries(create));
        let missing = |error| if error == Error::COMPILE_REQUIRED { Error::BINARY_MISSING } else { error };
        handles.update(entries.map_err(missing)?.into_iter().map(Ok), make)
    } else {
        handles.update(info.pipeline().iter().flat_map(|pipeline| &pipeline.captured).cloned().map(Ok), make)
    };
    outcome.and(all_fit)
}

fn open(device: &Device, data: In<vk::PipelineBinaryDataKHR>) -> Result<Entry> {
    // SAFETY: in a valid input, the pointer has that many bytes.
    let entry = device.caches.identity.try_open(unsafe { boundary::slice(data.p_data.cast(), data.data_size) })?;
    entry.ok_or_else(|| Error::INITIALIZATION_FAILED.because("a pipeline binary is damaged, or another driver's"))
}

/// `vkGetPipelineBinaryDataKHR`
pub fn data(
    _: &Device,
    info: In<vk::PipelineBinaryDataInfoKHR>,
    key: Out<vk::PipelineBinaryKeyKHR>,
    out: Enumeration<u8, usize>,
) -> Result {
    let entry = &info.pipeline_binary().entry;
    write_key(key, entry.key());
    out.write_parts(&[entry.bytes()])
}

/// `vkReleaseCapturedPipelineDataKHR`
pub fn release(_: &Device, info: In<vk::ReleaseCapturedPipelineDataInfoKHR>, _: Allocator) -> Result {
    // SAFETY: in a valid input the pipeline is live, and the application keeps other threads from it.
    unsafe { object::from_handle::<_, &mut Pipeline>(info.pipeline) }.captured = Vec::new();
    Ok(())
}
