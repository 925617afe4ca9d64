//! Execution graphs: revision 2 of `VK_AMDX_shader_enqueue`.
//!
//! Each node is compiled on its own, so libraries hold finished code, and linking only makes tables.

pub mod dispatch;
mod flow;
mod inputs;
mod statistics;
mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_compiler::{NodeRequest, settings};
use ochre_ir::node::NodeInfo;
use ochre_nodes::{Graph, Node, ScratchSizes, plain};
use ochre_winsys::Block;

use self::statistics::Statistics;
pub use self::steps::Launch;
use crate::boundary::{In, Out};
use crate::descriptor::layout::{LayoutSizes, PipelineLayout};
use crate::device::Device;
use crate::generated::vk::{self, PipelineCreateFlags2KHR as Flags};
use crate::graphics::pipeline::GraphicsPipeline;
use crate::object::Allocator;
use crate::pipeline::cache::PipelineCache;
use crate::pipeline::executable::Executable;
use crate::pipeline::program::Program;
use crate::pipeline::stage::{self, Info as StageInfo, Stage};
use crate::pipeline::{CreateInfo, Creation, Kind, Pipeline, WORDS_PER_THREAD, create_all, in_parallel, required};
use crate::{Error, Result, fallible};

/// `VK_PIPELINE_CREATE_2_EXECUTION_GRAPH_BIT_AMDX`, which makes a compute or graphics pipeline a library of one node.
pub const AS_NODE: Flags = Flags::from_raw(1 << 32);

/// What the application calls a node, where that differs from its module.
#[derive(Clone, Default)]
pub struct Label {
    pub name: Option<String>,
    pub request: NodeRequest,
}

impl Label {
    pub fn of(stage: StageInfo) -> Self {
        stage.next::<vk::PipelineShaderStageNodeCreateInfoAMDX>().map_or_else(Self::default, |info| Self {
            name: info.name().map(|name| name.to_string_lossy().into_owned()),
            request: NodeRequest { index: Some(info.index).filter(|&index| index != vk::SHADER_INDEX_UNUSED_AMDX) },
        })
    }
}

pub enum Code {
    Compute(Program, LayoutSizes),
    Mesh(Box<GraphicsPipeline>),
}

/// A compiled node. Graphs share it with its library, which may be destroyed first.
#[derive(Clone)]
pub struct Member {
    node: Node,
    code: Arc<Code>,
}

impl Member {
    pub fn new(name: String, info: Option<Arc<NodeInfo>>, code: Code) -> Self {
        let info = info.expect("the shader was compiled as a node");
        Self { node: Node { name, info, is_mesh: matches!(code, Code::Mesh(_)) }, code: Arc::new(code) }
    }
}

pub struct GraphPipeline {
    members: Vec<Member>,
    /// Unless it is a library.
    pub linked: Option<LinkedGraph>,
    /// Of its own stages.
    pub executables: Vec<Executable>,
}

pub struct LinkedGraph {
    graph: Graph,
    /// By queue: its node's code, and the offset of its routes in the tables.
    queues: Vec<(Arc<Code>, u32)>,
    tables: Block,
    statistics: Option<Statistics>,
}

impl LinkedGraph {
    fn new(device: &Device, members: &[Member]) -> Result<Self> {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        let graph = Graph::link(members.iter().map(|member| member.node.clone()));
        let graph = graph.map_err(|cause| Error::UNKNOWN.because(format_args!("cannot link the graph: {cause}")))?;
        if settings().dumps("graph") {
            ochre_compiler::dump(&format!("graph-{:04}.dot", GRAPHS.fetch_add(1, Ordering::Relaxed)), &graph);
        }
        let (words, routes) = graph.tables();
        let queues =
            routes.into_iter().enumerate().map(|(at, routes)| (members[graph.node_of(at).1].code.clone(), routes));
        let (queues, statistics) = (fallible::collect(queues)?, Statistics::if_asked(device, &graph)?);
        Ok(Self { graph, queues, tables: device.heaps.resident.upload(&words)?, statistics })
    }
}

impl Drop for LinkedGraph {
    fn drop(&mut self) {
        self.statistics.iter().for_each(|statistics| statistics.report(&self.graph));
    }
}

impl Kind {
    pub fn of_node(member: Member, executables: Vec<Executable>) -> Self {
        Self::Graph(Box::new(GraphPipeline { members: vec![member], linked: None, executables }))
    }
}

impl Pipeline {
    fn linked_graph(&self) -> Result<&LinkedGraph> {
        let linked = if let Kind::Graph(pipeline) = &self.kind { pipeline.linked.as_ref() } else { None };
        linked.ok_or_else(|| Error::UNKNOWN.because("the pipeline is not a linked execution graph"))
    }
}

pub fn compile_node<'a, T: CreateInfo>(
    device: &Device,
    creation: &mut Creation,
    info: StageInfo<'a>,
    layout: &'a PipelineLayout,
    pipeline: In<'a, T>,
) -> Result<(Member, Executable)> {
    let Label { name, request } = Label::of(info);
    let stage = Stage::new(device, info, layout, pipeline)?.into_node(request);
    let name = name.unwrap_or_else(|| stage.request().entry.to_owned());
    let refuse = |cause: &dyn std::fmt::Display| {
        let index = request.index.map_or(String::new(), |index| format!("[{index}]"));
        Error::UNKNOWN.because(format_args!("node {}{index}: {cause}", plain(&name)))
    };
    if info.stage != vk::ShaderStageFlags::COMPUTE {
        return Err(refuse(&"a graph's own stages are compute shaders; a mesh node comes in a library"));
    }
    let binary = creation.code_or(&stage.request(), |cause| refuse(&cause))?;
    let member = Member::new(name, binary.node.clone(), Code::Compute(Program::new(device, &binary)?, layout.sizes));
    Ok((member, creation.executable(info.stage, binary)))
}

pub fn create_one<'a>(
    device: &Device,
    creation: &mut Creation,
    info: In<'a, vk::ExecutionGraphPipelineCreateInfoAMDX<'a>>,
) -> Result<Kind> {
    let words: usize = info.stages().iter().map(|stage| stage::words(stage, info)).sum();
    let parts = in_parallel(info.stages().iter().enumerate(), words / WORDS_PER_THREAD, |(number, stage)| {
        let mut part = creation.part(number);
        (required(info.layout()).and_then(|layout| compile_node(device, &mut part, stage, layout, info)), part)
    })?;
    let compiled = creation.join(parts)?;
    let mut lists = (fallible::room_for(compiled.len())?, fallible::room_for(compiled.len())?);
    lists.extend(compiled);
    let (mut members, executables) = lists;
    for library in info.library_info().into_iter().flat_map(|it| it.libraries().objects()).flatten() {
        let Kind::Graph(library) = &library.kind else {
            return Err(
                Error::UNKNOWN.because("a graph's library was made without the execution graph flag, or in part")
            );
        };
        fallible::extend(&mut members, library.members.iter().cloned())?;
    }
    let linked = (!creation.flags.contains(Flags::LIBRARY)).then(|| LinkedGraph::new(device, &members)).transpose()?;
    Ok(Kind::Graph(Box::new(GraphPipeline { members, linked, executables })))
}

/// `vkCreateExecutionGraphPipelinesAMDX`
pub fn create<'a>(
    device: &Device,
    cache: Option<&PipelineCache>,
    infos: In<'a, [vk::ExecutionGraphPipelineCreateInfoAMDX<'a>]>,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    // Each graph spreads its own nodes over the threads.
    create_all(device, cache, infos, 1, allocator, out, create_one)
}

/// `vkGetExecutionGraphPipelineScratchSizeAMDX`
pub fn scratch_size(
    _: &Device,
    pipeline: &Pipeline,
    mut out: Out<vk::ExecutionGraphPipelineScratchSizeAMDX>,
) -> Result {
    let ScratchSizes { min, max, granularity } = pipeline.linked_graph()?.graph.scratch_sizes();
    (out.min_size, out.max_size, out.size_granularity) = (min, max, granularity);
    Ok(())
}

/// `vkGetExecutionGraphPipelineNodeIndexAMDX`. A node's index is that of its first queue.
pub fn node_index(
    _: &Device,
    pipeline: &Pipeline,
    info: In<vk::PipelineShaderStageNodeCreateInfoAMDX>,
    out: &mut u32,
) -> Result {
    let (name, index) = (info.name().unwrap_or_default().to_string_lossy(), info.index);
    let queue = pipeline.linked_graph()?.graph.first_queue(&name, index);
    *out =
        queue.ok_or_else(|| Error::UNKNOWN.because(format_args!("the graph has no node {}[{index}]", plain(&name))))?;
    Ok(())
}
