//! Execution graphs. `ash` has revision 1 of `VK_AMDX_shader_enqueue`, so what revision 2 changed is declared here.

use std::ffi::{CStr, c_void};

use anyhow::{Context, Result};
use ash::vk;
use bytemuck::Pod;

use crate::pipeline::{required_subgroup_size, word_constants};
use crate::{Buffer, Canvas, Commands, Gpu, GraphicsInfo, Pipeline};

/// Makes a compute or graphics pipeline a library of one node.
const NODE_LIBRARY: vk::PipelineCreateFlags2KHR =
    vk::PipelineCreateFlags2KHR::from_raw(1 << 32 | vk::PipelineCreateFlags2KHR::LIBRARY.as_raw());

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ScratchSizes {
    pub min: u64,
    pub max: u64,
    pub granularity: u64,
}

#[repr(C)]
struct ScratchQuery(vk::StructureType, *mut c_void, ScratchSizes);

/// An address and a size.
#[derive(Clone, Copy)]
pub struct Scratch(pub u64, pub u64);

impl From<Buffer<'_>> for Scratch {
    fn from(buffer: Buffer) -> Self {
        Self(buffer.address, buffer.bytes)
    }
}

#[derive(Clone, Copy)]
pub struct NodeInfo<'a> {
    pub spirv: &'a [u32],
    pub entry: &'a CStr,
    /// These two replace the module's own.
    pub name: Option<&'a CStr>,
    pub index: Option<u32>,
    /// The values of specialization constants 0, 1 and so on.
    pub constants: &'a [u32],
    pub subgroup_size: Option<u32>,
}

impl<'a> NodeInfo<'a> {
    pub fn new(spirv: &'a [u32], name: &'a CStr) -> Self {
        Self { spirv, entry: c"main", name: Some(name), index: None, constants: &[], subgroup_size: None }
    }

    /// Gives `create` a stage for each node.
    pub fn with_stages<R>(nodes: &[Self], create: impl FnOnce(&[vk::PipelineShaderStageCreateInfo]) -> R) -> R {
        let entries = word_constants(nodes.iter().map(|node| node.constants.len()).max().unwrap_or(0));
        let mut parts = Vec::from_iter(nodes.iter().map(|node| {
            let constants = vk::SpecializationInfo::default().map_entries(&entries[..node.constants.len()]);
            let label = vk::PipelineShaderStageNodeCreateInfoAMDX::default();
            (
                vk::ShaderModuleCreateInfo::default().code(node.spirv),
                constants.data(bytemuck::cast_slice(node.constants)),
                node.name
                    .map_or(label, |name| label.name(name))
                    .index(node.index.unwrap_or(vk::SHADER_INDEX_UNUSED_AMDX)),
                node.subgroup_size.map(required_subgroup_size),
            )
        }));
        create(&Vec::from_iter(nodes.iter().zip(&mut parts).map(|(node, (module, constants, label, subgroup))| {
            let stage =
                vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(node.entry);
            let stage = stage.specialization_info(constants).push_next(module).push_next(label);
            subgroup.as_mut().map_or(stage, |subgroup| stage.push_next(subgroup))
        })))
    }
}

#[derive(Clone, Copy, Default)]
pub struct GraphInfo<'a> {
    pub nodes: &'a [NodeInfo<'a>],
    pub libraries: &'a [vk::Pipeline],
    pub layout: vk::PipelineLayout,
    pub flags: vk::PipelineCreateFlags,
    pub cache: vk::PipelineCache,
}

/// Payloads in host memory, for one node.
#[derive(Clone, Copy)]
pub struct GraphInput<'a> {
    pub node: u32,
    pub count: u32,
    pub stride: u64,
    pub bytes: &'a [u8],
}

impl<'a> GraphInput<'a> {
    pub fn new<T: Pod>(node: u32, payloads: &'a [T]) -> Self {
        Self {
            node,
            count: payloads.len() as u32,
            stride: size_of::<T>() as u64,
            bytes: bytemuck::cast_slice(payloads),
        }
    }
}

impl Gpu {
    /// # Safety
    /// `F` must be the command's type.
    unsafe fn command<F>(&self, name: &CStr) -> F {
        // SAFETY: the caller's promise.
        unsafe {
            let function = self.instance.get_device_proc_addr(self.device.handle(), name.as_ptr());
            std::mem::transmute_copy(&function.expect("the device has VK_AMDX_shader_enqueue"))
        }
    }

    pub fn graph(&self, info: GraphInfo) -> Result<Pipeline> {
        let libraries = vk::PipelineLibraryCreateInfoKHR::default().libraries(info.libraries);
        let create = vk::ExecutionGraphPipelineCreateInfoAMDX::default().flags(info.flags).layout(info.layout);
        let mut handle = vk::Pipeline::null();
        // SAFETY: the call is valid if the shaders are, and Ochre checks those.
        unsafe {
            let function: vk::PFN_vkCreateExecutionGraphPipelinesAMDX =
                self.command(c"vkCreateExecutionGraphPipelinesAMDX");
            NodeInfo::with_stages(info.nodes, |stages| {
                let create = create.stages(stages).library_info(&libraries);
                function(self.device.handle(), info.cache, 1, &create, std::ptr::null(), &mut handle).result()
            })?;
            Ok(Pipeline { handle: self.own(handle, ash::Device::destroy_pipeline), layout: info.layout })
        }
    }

    /// A compute pipeline that a graph can link.
    pub fn compute_node(&self, node: NodeInfo, layout: vk::PipelineLayout) -> Result<vk::Pipeline> {
        let mut flags = vk::PipelineCreateFlags2CreateInfoKHR::default().flags(NODE_LIBRARY);
        // SAFETY: as for a graph.
        NodeInfo::with_stages(&[node], |stages| unsafe {
            let info = vk::ComputePipelineCreateInfo::default().stage(stages[0]).layout(layout).push_next(&mut flags);
            let created = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            Ok(self.own(created.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline))
        })
    }

    /// A graphics pipeline that a graph can link, from a mesh and a fragment shader. Its viewport is dynamic.
    pub fn mesh_node(
        &self,
        canvas: &Canvas,
        shaders: [NodeInfo; 2],
        layout: vk::PipelineLayout,
    ) -> Result<vk::Pipeline> {
        let mut flags = vk::PipelineCreateFlags2CreateInfoKHR::default().flags(NODE_LIBRARY);
        NodeInfo::with_stages(&shaders, |stages| {
            let stages =
                [stages[0].stage(vk::ShaderStageFlags::MESH_EXT), stages[1].stage(vk::ShaderStageFlags::FRAGMENT)];
            let create = vk::GraphicsPipelineCreateInfo::default().stages(&stages).layout(layout).push_next(&mut flags);
            let info = GraphicsInfo { dynamic: &[vk::DynamicState::VIEWPORT], ..Default::default() };
            Ok(self.graphics_pipeline_from(create, canvas, info)?.handle)
        })
    }

    pub fn scratch_sizes(&self, graph: Pipeline) -> Result<ScratchSizes> {
        type Query = unsafe extern "system" fn(vk::Device, vk::Pipeline, &mut ScratchQuery) -> vk::Result;
        let tag = vk::StructureType::EXECUTION_GRAPH_PIPELINE_SCRATCH_SIZE_AMDX;
        let mut query = ScratchQuery(tag, std::ptr::null_mut(), ScratchSizes::default());
        // SAFETY: the call is valid.
        unsafe {
            let function: Query = self.command(c"vkGetExecutionGraphPipelineScratchSizeAMDX");
            Ok(function(self.device.handle(), graph.handle, &mut query).result_with_success(query.2)?)
        }
    }

    pub fn node_index(&self, graph: Pipeline, name: &CStr, index: u32) -> Result<u32> {
        let (info, mut found) = (vk::PipelineShaderStageNodeCreateInfoAMDX::default().name(name).index(index), 0);
        // SAFETY: the call is valid.
        let result = unsafe {
            let function: vk::PFN_vkGetExecutionGraphPipelineNodeIndexAMDX =
                self.command(c"vkGetExecutionGraphPipelineNodeIndexAMDX");
            function(self.device.handle(), graph.handle, &info, &mut found)
        };
        result.result_with_success(found).with_context(|| format!("there is no node {name:?}[{index}]"))
    }
}

impl Commands<'_> {
    /// A square at the canvas's corner, for mesh nodes.
    pub fn set_viewport(&self, side: u32) {
        let viewport = vk::Viewport::default().width(side as f32).height(side as f32).max_depth(1.0);
        // SAFETY: the buffer is being recorded.
        unsafe { self.gpu.device.cmd_set_viewport(self.handle, 0, &[viewport]) }
    }

    /// Like [`Commands::bind`].
    pub fn bind_graph(&self, graph: Pipeline, buffers: &[Buffer]) {
        self.bind_at(vk::PipelineBindPoint::EXECUTION_GRAPH_AMDX, graph, buffers);
    }

    pub fn initialise_graph(&self, graph: Pipeline, Scratch(address, bytes): Scratch) {
        type Initialise = unsafe extern "system" fn(vk::CommandBuffer, vk::Pipeline, u64, u64);
        // SAFETY: the buffer is being recorded.
        unsafe {
            self.gpu.command::<Initialise>(c"vkCmdInitializeGraphScratchMemoryAMDX")(
                self.handle,
                graph.handle,
                address,
                bytes,
            )
        }
    }

    /// `list` is the last argument of the command: a pointer or an address.
    fn dispatch_with<T>(&self, name: &CStr, Scratch(address, bytes): Scratch, list: T) {
        // SAFETY: the buffer is being recorded, and the callers give each command the argument that it takes.
        unsafe {
            self.gpu.command::<unsafe extern "system" fn(vk::CommandBuffer, u64, u64, T)>(name)(
                self.handle,
                address,
                bytes,
                list,
            )
        }
    }

    pub fn dispatch_graph(&self, scratch: Scratch, inputs: &[GraphInput]) {
        let infos = Vec::from_iter(inputs.iter().map(|input| vk::DispatchGraphInfoAMDX {
            node_index: input.node,
            payload_count: input.count,
            payloads: vk::DeviceOrHostAddressConstAMDX { host_address: input.bytes.as_ptr().cast() },
            payload_stride: input.stride,
        }));
        let list = vk::DispatchGraphCountInfoAMDX {
            count: infos.len() as u32,
            infos: vk::DeviceOrHostAddressConstAMDX { host_address: infos.as_ptr().cast() },
            stride: size_of::<vk::DispatchGraphInfoAMDX>() as u64,
        };
        self.dispatch_with(c"vkCmdDispatchGraphAMDX", scratch, &list);
    }

    pub fn dispatch_graph_indirect(&self, scratch: Scratch, count: u32, device_address: u64, stride: u64) {
        let infos = vk::DeviceOrHostAddressConstAMDX { device_address };
        self.dispatch_with(
            c"vkCmdDispatchGraphIndirectAMDX",
            scratch,
            &vk::DispatchGraphCountInfoAMDX { count, infos, stride },
        );
    }

    pub fn dispatch_graph_counted(&self, scratch: Scratch, list: u64) {
        self.dispatch_with(c"vkCmdDispatchGraphIndirectCountAMDX", scratch, list);
    }
}
