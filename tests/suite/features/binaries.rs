//! Pipelines that one device saves as binaries, and another makes from those without any shader module.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use anyhow::Result;
use ash::vk::{self, PipelineCreateFlags2KHR as Flags};
use ochre_client::{Gpu, Pipeline};

use super::compute::{assemble, create, describe, dispatch};
use super::drawing::{Drawing, paint_with, tiles};
use super::vertices::{LIBRARIES, PARTS, library, link_and_draw};
use super::{append, commands_of};
use crate::stages::SIDE;
use crate::support::{Uses, words};

pub const BINARIES: Uses = Uses("VK_KHR_pipeline_binary pipelineBinaries VK_KHR_maintenance5 maintenance5");
pub const CAPTURE: Flags = Flags::from_raw(1 << 31);

/// A structure of the extension, which `ash` lacks: its tag, its chain and its members.
#[repr(C)]
pub struct Tagged<T>(i32, *const c_void, T);

fn tagged<T>(number: i32, members: T) -> Tagged<T> {
    Tagged(1_000_483_000 + number, null(), members)
}

#[repr(C)]
pub struct List<T>(u32, *mut T);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Key(u32, [u8; 32]);

#[repr(C)]
struct Data(usize, *const u8);

#[repr(C)]
struct KeysAndData(u32, *const Tagged<Key>, *const Data);

/// Saved binaries, a pipeline or a pipeline's create info.
#[repr(C)]
struct Origin(*const KeysAndData, vk::Pipeline, *const Tagged<()>);

type Binary = u64;
pub type Saved = Vec<(Key, Vec<u8>)>;

unsafe fn command<F>(gpu: &Gpu, name: &CStr) -> F {
    unsafe { std::mem::transmute_copy(&gpu.instance.get_device_proc_addr(gpu.device.handle(), name.as_ptr()).unwrap()) }
}

/// They are destroyed with this.
pub struct Binaries<'a>(&'a Gpu, Vec<Binary>);

impl<'a> Binaries<'a> {
    fn new(gpu: &'a Gpu, origin: Origin) -> Result<Self> {
        type Create = unsafe extern "system" fn(
            vk::Device,
            &Tagged<Origin>,
            *const c_void,
            &mut Tagged<List<Binary>>,
        ) -> vk::Result;
        let (create, info): (Create, _) = (unsafe { command(gpu, c"vkCreatePipelineBinariesKHR") }, tagged(1, origin));
        let mut handles = tagged(9, List(0, null_mut()));
        unsafe { create(gpu.device.handle(), &info, null(), &mut handles) }.result()?;
        let mut binaries = Self(gpu, vec![0; handles.2.0 as usize]);
        handles.2.1 = binaries.1.as_mut_ptr();
        unsafe { create(gpu.device.handle(), &info, null(), &mut handles) }.result()?;
        Ok(binaries)
    }

    pub fn of(gpu: &'a Gpu, pipeline: Pipeline) -> Result<Self> {
        Self::new(gpu, Origin(null(), pipeline.handle, null()))
    }

    pub fn load(gpu: &'a Gpu, saved: &Saved) -> Result<Self> {
        if saved.is_empty() {
            return Ok(Self(gpu, Vec::new()));
        }
        let keys = Vec::from_iter(saved.iter().map(|it| tagged(3, it.0)));
        let data = Vec::from_iter(saved.iter().map(|it| Data(it.1.len(), it.1.as_ptr())));
        Self::new(
            gpu,
            Origin(&KeysAndData(saved.len() as u32, keys.as_ptr(), data.as_ptr()), Default::default(), null()),
        )
    }

    pub fn save(&self) -> Result<Saved> {
        type Get =
            unsafe extern "system" fn(vk::Device, &Tagged<Binary>, &mut Tagged<Key>, &mut usize, *mut u8) -> vk::Result;
        let (get, device): (Get, _) =
            (unsafe { command(self.0, c"vkGetPipelineBinaryDataKHR") }, self.0.device.handle());
        let save = |&binary| unsafe {
            let (info, mut key, mut size) = (tagged(6, binary), tagged(3, Key::default()), 0);
            get(device, &info, &mut key, &mut size, null_mut()).result()?;
            let mut data = vec![0; size];
            get(device, &info, &mut key, &mut size, data.as_mut_ptr()).result()?;
            Ok((key.2, data))
        };
        self.1.iter().map(save).collect()
    }

    /// What to chain to a pipeline's create info.
    pub fn info(&self) -> Tagged<List<Binary>> {
        tagged(2, List(self.1.len() as u32, self.1.as_ptr().cast_mut()))
    }
}

impl Drop for Binaries<'_> {
    fn drop(&mut self) {
        let destroy: unsafe extern "system" fn(vk::Device, Binary, *const c_void) =
            unsafe { command(self.0, c"vkDestroyPipelineBinaryKHR") };
        self.1.iter().for_each(|&binary| unsafe { destroy(self.0.device.handle(), binary, null()) });
    }
}

pub fn capturing(flags: Flags) -> vk::PipelineCreateFlags2CreateInfoKHR<'static> {
    vk::PipelineCreateFlags2CreateInfoKHR::default().flags(CAPTURE | flags)
}

/// The stages are the client's own, and it does not read them again.
fn drop_modules(info: &vk::GraphicsPipelineCreateInfo) {
    (0..info.stage_count as usize)
        .for_each(|i| unsafe { (*info.p_stages.cast_mut().add(i)).module = Default::default() });
}

fn multiplying(gpu: &Gpu, factor: u32) -> Result<vk::ComputePipelineCreateInfo<'static>> {
    describe(gpu, &assemble(&format!("%result = OpIMul %u32 %x %_{factor}"))?, None)
}

/// One that triples x.
pub fn saved_compute_pipeline(gpu: &Gpu) -> Result<Saved> {
    let (info, mut flags): (vk::ComputePipelineCreateInfo, _) = (multiplying(gpu, 3)?, capturing(Flags::empty()));
    Binaries::of(gpu, create(gpu, info.push_next(&mut flags))?)?.save()
}

#[test]
fn a_compute_pipeline_comes_back_under_the_same_key() -> Result<()> {
    type GetKey = unsafe extern "system" fn(vk::Device, &Tagged<()>, &mut Tagged<Key>) -> vk::Result;
    let (first, second) = (BINARIES.gpu()?, BINARIES.gpu()?);
    let key = |gpu, factor| unsafe {
        let (info, mut any, mut key) = (multiplying(gpu, factor)?, tagged(7, ()), tagged(3, Key::default()));
        any.1 = (&raw const info).cast();
        command::<GetKey>(gpu, c"vkGetPipelineKeyKHR")(gpu.device.handle(), &any, &mut key).result()?;
        anyhow::Ok(key.2)
    };
    assert!(key(&first, 3)? == key(&second, 3)? && key(&first, 3)? != key(&first, 4)?);

    let (binaries, mut info) = (Binaries::load(&second, &saved_compute_pipeline(&first)?)?, multiplying(&second, 3)?);
    let mut supplied = binaries.info();
    append(&mut info.p_next, &raw mut supplied);
    info.stage.module = vk::ShaderModule::null();
    assert_eq!(dispatch(&second, create(&second, info)?, None, || {})?, words(64, |x| 3 * x));
    Ok(())
}

/// Alpha to coverage changes what the fragment shader exports, so a driver may have to compile it again for the draw.
#[test]
fn a_graphics_pipeline_comes_back_and_follows_dynamic_state() -> Result<()> {
    let uses = BINARIES.and(Uses("VK_EXT_extended_dynamic_state3 extendedDynamicState3AlphaToCoverageEnable"));
    let (first, second) = (uses.gpu()?, uses.gpu()?);
    let drawing = Drawing::triangles(&[vk::DynamicState::ALPHA_TO_COVERAGE_ENABLE_EXT]);
    let flags = Cell::new(capturing(Flags::empty()));
    let capture = |info: &mut vk::GraphicsPipelineCreateInfo| append(&mut info.p_next, flags.as_ptr());
    let saved =
        Binaries::of(&first, drawing.adjusted(&capture).pipeline(&first, &first.canvas([SIDE; 2], 1, 0)?)?)?.save()?;

    let (binaries, canvas) = (Binaries::load(&second, &saved)?, second.canvas([SIDE; 2], 1, 0)?);
    let supplied = Cell::new(binaries.info());
    let supply = |info: &mut vk::GraphicsPipelineCreateInfo| {
        append(&mut info.p_next, supplied.as_ptr());
        drop_modules(info);
    };
    let pipeline = drawing.adjusted(&supply).pipeline(&second, &canvas)?;
    drop(binaries);
    let picture = paint_with(&second, &canvas, pipeline, &tiles(&[1, 2]), |pen| {
        for index in 0..2 {
            unsafe {
                commands_of!(second, ext::extended_dynamic_state3)
                    .cmd_set_alpha_to_coverage_enable(pen.handle, index == 1)
            };
            pen.triangle(index);
        }
    })?;
    assert_eq!(picture[..2], [1, 0]);
    Ok(())
}

#[test]
fn graphics_libraries_come_back_and_are_linked() -> Result<()> {
    let (first, second) = (BINARIES.and(LIBRARIES).gpu()?, BINARIES.and(LIBRARIES).gpu()?);
    let canvases = [first.canvas([SIDE; 2], 1, 0)?, second.canvas([SIDE; 2], 1, 0)?];
    let pass_on = |part| {
        let flags = Cell::new(capturing(Flags::LIBRARY));
        let original = library(&first, &canvases[0], part, |info| append(&mut info.p_next, flags.as_ptr()))?;
        let binaries = Binaries::load(&second, &Binaries::of(&first, original)?.save()?)?;
        let supplied = Cell::new(binaries.info());
        library(&second, &canvases[1], part, |info| {
            append(&mut info.p_next, supplied.as_ptr());
            drop_modules(info);
        })
    };
    link_and_draw(&second, &canvases[1], &PARTS.into_iter().map(pass_on).collect::<Result<Vec<_>>>()?)
}
