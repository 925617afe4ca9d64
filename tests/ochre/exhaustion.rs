//! Memory runs out at each allocation and at each call of the kernel in turn.

use std::alloc::{self, Layout};
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use anyhow::{Context, Result};
use ash::vk;
use ochre_client::{Family, Geometry, Gpu};

use super::scenes;
use super::soak::Footprint;
use crate::objects::shader_module;
use crate::suite::rays;
use crate::suite::sync::fence;
use crate::support::{driver, gpu, in_child};

const NO_HOST_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_HOST_MEMORY;

/// An allocator that refuses one allocation.
pub struct Unreliable(Mutex<Ledger>);

struct Ledger {
    /// How many more succeed first. `None` after the refusal.
    before_refusal: Option<usize>,
    live: HashMap<usize, Layout>,
    /// Vulkan allows callbacks only on the thread that makes the call.
    owner: ThreadId,
}

impl Unreliable {
    pub fn new(before_refusal: usize) -> Self {
        let (live, owner) = (HashMap::new(), thread::current().id());
        Self(Mutex::new(Ledger { before_refusal: Some(before_refusal), live, owner }))
    }

    pub fn callbacks(&self) -> vk::AllocationCallbacks<'static> {
        let callbacks = vk::AllocationCallbacks::default().user_data(std::ptr::from_ref(self).cast_mut().cast());
        callbacks.pfn_allocation(Some(Self::allocate)).pfn_free(Some(Self::free))
    }

    /// Whether the refusal has come. All memory must be back.
    pub fn finish(&self) -> bool {
        let ledger = self.0.lock().unwrap();
        assert!(ledger.live.is_empty(), "{:?} were leaked", ledger.live.values());
        ledger.before_refusal.is_none()
    }

    unsafe extern "system" fn allocate(
        this: *mut c_void,
        size: usize,
        alignment: usize,
        _: vk::SystemAllocationScope,
    ) -> *mut c_void {
        let mut ledger = unsafe { &*this.cast::<Self>() }.0.lock().unwrap();
        assert_eq!(ledger.owner, thread::current().id());
        let is_refused = ledger.before_refusal == Some(0);
        ledger.before_refusal = ledger.before_refusal.and_then(|left| left.checked_sub(1));
        if is_refused {
            return std::ptr::null_mut();
        }
        let layout = Layout::from_size_align(size, alignment).unwrap();
        let memory = unsafe { alloc::alloc(layout) };
        ledger.live.insert(memory.addr(), layout);
        memory.cast()
    }

    unsafe extern "system" fn free(this: *mut c_void, memory: *mut c_void) {
        let mut ledger = unsafe { &*this.cast::<Self>() }.0.lock().unwrap();
        assert_eq!(ledger.owner, thread::current().id());
        unsafe { alloc::dealloc(memory.cast(), ledger.live.remove(&memory.addr()).unwrap()) };
    }
}

/// Runs each scene again and again, with the attempt's number, until `attempt` says that it is the last.
///
/// The simulator reports what is left on a device that closes, and holds a descriptor for each buffer that lives on.
fn sweep(mut attempt: impl FnMut(scenes::Scene, usize) -> Result<bool>) -> Result<()> {
    for scene in scenes::all() {
        // What is made once in a process is no leak.
        attempt(scene, usize::MAX)?;
        let before = Footprint::now()?;
        for number in 1.. {
            eprintln!("attempt");
            let is_last = attempt(scene, number).with_context(|| format!("in attempt {number} of {}", scene.0))?;
            assert_eq!(Footprint::now()?.descriptors, before.descriptors, "attempt {number} of {}", scene.0);
            if is_last {
                eprintln!("swept {} in {number} attempts: {before} became {}", scene.0, Footprint::now()?);
                break;
            }
        }
        assert!(Footprint::now()?.heap_bytes < before.heap_bytes + HEAP_NOISE, "{} leaks", scene.0);
    }
    Ok(())
}

/// The C library keeps some freed blocks for each thread, and counts them as in use.
const HEAP_NOISE: usize = 256 << 10;

fn assert_clean(output: &str) {
    assert!(!output.contains("leaked") && !output.contains("device lost"), "{output}");
    assert_eq!(output.matches("attempt\nswept").count(), scenes::all().count(), "{output}");
    output.lines().filter(|line| line.starts_with("swept")).for_each(|line| println!("{line}"));
}

#[test]
fn each_allocation_that_fails_gives_its_error_and_leaks_nothing() -> Result<()> {
    let attempt = |(_, run): scenes::Scene, number: usize| {
        let allocator = Unreliable::new(number - 1);
        let outcome = unsafe { Gpu::open_with_callbacks(driver(), allocator.callbacks()) }.and_then(|gpu| run(&gpu));
        match outcome {
            Err(error) if !allocator.finish() || error.downcast_ref() != Some(&NO_HOST_MEMORY) => Err(error),
            Err(_) => Ok(false),
            Ok(()) => Some(true).filter(|_| !allocator.finish()).context("a refusal went unreported"),
        }
    };
    // The simulator counts leaks only when it has a call to refuse.
    in_child(&[("OCHRE_SIM", "fail=0")], || sweep(attempt), assert_clean)
}

#[test]
fn each_call_that_the_kernel_refuses_gives_an_error_that_vulkan_allows_and_leaks_nothing() -> Result<()> {
    /// Some refusals are overcome, and nothing reports those of the last few calls, which close the device.
    const SUCCESSES_AT_THE_END: usize = 12;
    let allowed = [NO_HOST_MEMORY, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, vk::Result::ERROR_MEMORY_MAP_FAILED];
    let mut last_failure = 0;
    let attempt = |(_, run): scenes::Scene, number| {
        // This is the process's only test, and no device is open.
        unsafe { std::env::set_var("OCHRE_SIM", format!("fail={number}")) };
        match gpu().and_then(|gpu| run(&gpu)) {
            Ok(()) => return Ok(number == last_failure + SUCCESSES_AT_THE_END),
            Err(error) if error.downcast_ref().is_some_and(|code| allowed.contains(code)) => last_failure = number,
            Err(error) => return Err(error),
        }
        Ok(false)
    };
    in_child(&[], || sweep(attempt), assert_clean)
}

#[test]
fn interrupted_calls_are_made_again() -> Result<()> {
    let body = || gpu().and_then(|gpu| scenes::all().try_for_each(|(_, run)| run(&gpu)));
    in_child(&[("OCHRE_SIM", "strict,interrupt")], body, |output| assert!(!output.contains("ochre-sim:"), "{output}"))
}

/// Runs `calls` in a process that can have only a little more memory.
fn starved<T>(calls: impl FnOnce() -> T) -> Result<T> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmData:")?.strip_suffix("kB")?.trim().parse().ok());
    let used: u64 = kilobytes.context("the kernel does not give VmData")?;
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    unsafe {
        libc::getrlimit(libc::RLIMIT_DATA, &mut usual);
        assert_eq!(libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: (used + 1024) << 10, ..usual }), 0);
        let outcome = calls();
        libc::setrlimit(libc::RLIMIT_DATA, &usual);
        Ok(outcome)
    }
}

#[test]
fn input_that_the_process_has_no_room_for_is_refused() -> Result<()> {
    const MANY: usize = 1 << 20;
    let body = || unsafe {
        let gpu = gpu()?;
        let (device, queue) = (&gpu.device, gpu.queue(Family::Compute));
        let pool = gpu.own(device.create_command_pool(&Default::default(), None)?, ash::Device::destroy_command_pool);
        let recorded = vec![gpu.record(Family::Compute, vk::CommandBufferLevel::PRIMARY, |_| {})?; MANY];
        let fences = vec![fence(&gpu, vk::FenceCreateFlags::SIGNALED)?; MANY];
        let (code, entries, subpasses) =
            (vec![0; 4 * MANY], vec![Default::default(); MANY], vec![Default::default(); MANY / 16]);
        let bindings = Vec::from_iter((0..MANY as u32).map(|it| vk::DescriptorSetLayoutBinding::default().binding(it)));
        let mut buffers = vec![vk::CommandBuffer::null(); MANY];

        let module = vk::ShaderModuleCreateInfo::default().code(&code);
        let template = vk::DescriptorUpdateTemplateCreateInfo::default().descriptor_update_entries(&entries);
        let layout = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let pass = vk::RenderPassCreateInfo::default().subpasses(&subpasses);
        let allocation = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(MANY as u32);
        let batch = [vk::SubmitInfo::default().command_buffers(&recorded)];
        let errors = starved(|| {
            [
                device.create_shader_module(&module, None).err(),
                device.create_descriptor_update_template(&template, None).err(),
                device.create_descriptor_set_layout(&layout, None).err(),
                device.create_render_pass(&pass, None).err(),
                Some((device.fp_v1_0().allocate_command_buffers)(device.handle(), &allocation, buffers.as_mut_ptr())),
                device.wait_for_fences(&fences, true, 0).err(),
                device.queue_submit(queue, &batch, vk::Fence::null()).err(),
            ]
        })?;
        assert_eq!(errors, [Some(NO_HOST_MEMORY); _]);
        scenes::CONCURRENT[..3].iter().try_for_each(|(_, run)| run(&gpu))
    };
    in_child(&[], body, |_| {})
}

#[test]
fn pipelines_and_builds_that_the_process_has_no_room_for_are_refused() -> Result<()> {
    const MANY: usize = 1 << 18;
    let body = || unsafe {
        let gpu = gpu()?;
        let (layout, mut handles) = (gpu.pipeline_layout(&[])?, vec![vk::Pipeline::null(); MANY]);
        let stage = vk::PipelineShaderStageCreateInfo::default().module(shader_module(&gpu, &rays::shaders()?)?);
        let query = stage.stage(vk::ShaderStageFlags::COMPUTE).name(c"query");
        let generate = stage.stage(vk::ShaderStageFlags::RAYGEN_KHR).name(c"generate");
        let entries = vec![Default::default(); 2 * MANY];
        let constants = vk::SpecializationInfo::default().map_entries(&entries);
        let compute = vk::ComputePipelineCreateInfo::default().layout(layout).stage(query);
        let (batch, stages, groups) = (vec![compute; MANY], vec![generate; MANY], vec![Default::default(); MANY]);
        let tracing = vk::RayTracingPipelineCreateInfoKHR::default().layout(layout);

        let (device, cache, operation) = (gpu.device.handle(), Default::default(), Default::default());
        let (out, no_callbacks) = (handles.as_mut_ptr(), std::ptr::null());
        let create = gpu.device.fp_v1_0().create_compute_pipelines;
        let create_rays = gpu.rays().fp().create_ray_tracing_pipelines_khr;
        let errors = starved(|| {
            [
                create(device, cache, MANY as u32, batch.as_ptr(), no_callbacks, out),
                create(device, cache, 1, &compute.stage(query.specialization_info(&constants)), no_callbacks, out),
                create_rays(device, operation, cache, 1, &tracing.stages(&stages), no_callbacks, out),
                create_rays(
                    device,
                    operation,
                    cache,
                    1,
                    &tracing.stages(&[generate]).groups(&groups),
                    no_callbacks,
                    out,
                ),
            ]
        })?;
        assert_eq!(errors, [NO_HOST_MEMORY; _]);

        let structure = gpu.prepare_build(&[Geometry::Instances(&[])], Default::default(), None)?.structure;
        let build =
            vk::AccelerationStructureBuildGeometryInfoKHR::default().dst_acceleration_structure(structure.handle);
        let (builds, ranges) = (vec![build; MANY], vec![std::ptr::null(); MANY]);
        let functions = ash::khr::acceleration_structure::Device::new(&gpu.instance, &gpu.device);
        let build = functions.fp().cmd_build_acceleration_structures_khr;
        let recorded = gpu.record(Family::Compute, vk::CommandBufferLevel::PRIMARY, |commands| {
            starved(|| build(commands.handle, MANY as u32, builds.as_ptr(), ranges.as_ptr())).unwrap();
        });
        assert_eq!(recorded.err().and_then(|error| error.downcast().ok()), Some(NO_HOST_MEMORY));
        Ok(())
    };
    // Large blocks that are freed must go back to the kernel, or else they would be room for the next call.
    in_child(&[("MALLOC_MMAP_THRESHOLD_", "131072")], body, |_| {})
}
