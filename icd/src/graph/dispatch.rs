//! The commands that run an execution graph.

use ash::vk;
use ochre_nodes::ScratchLayout;
use ochre_nodes::abi::Arguments;
use ochre_winsys::Engine;

use super::statistics::Statistics;
use super::{LinkedGraph, inputs, steps};
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::pipeline::Pipeline;
use crate::{Error, Result};

impl LinkedGraph {
    fn layout(&self, bytes: u64) -> Result<ScratchLayout> {
        self.graph.scratch_layout(bytes).ok_or_else(|| {
            let least = self.graph.scratch_sizes().min;
            Error::UNKNOWN.because(format_args!("the graph needs {least} bytes of scratch memory, and has {bytes}"))
        })
    }
}

/// `inputs` gives the device address of a `VkDispatchGraphCountInfoAMDX`.
fn run(
    cmd: &mut CommandBuffer,
    scratch: u64,
    bytes: u64,
    inputs: impl FnOnce(&mut CommandBuffer, &LinkedGraph) -> Result<u64>,
) {
    let record = |cmd: &mut CommandBuffer| {
        let graph = cmd.graph.ok_or_else(|| Error::UNKNOWN.because("no linked execution graph is bound"))?;
        let ScratchLayout { states, list, list_length, payloads, units } = graph.layout(bytes)?;
        let mut mesh_nodes = graph.graph.nodes().filter(|(node, _)| node.is_mesh);
        if let Some((node, _)) = mesh_nodes.next().filter(|_| cmd.stream.engine() == Engine::Compute) {
            return Err(Error::UNKNOWN.because(format_args!("node {node} draws, so its graph needs a graphics queue")));
        }
        let arguments = Arguments {
            scratch,
            inputs: inputs(cmd, graph)?,
            statistics: graph.statistics.as_ref().map_or(0, Statistics::address),
            queues: graph.tables.address() as u32,
            queue_count: graph.queues.len() as u32,
            states,
            list,
            list_length,
            payloads,
            units,
            is_first: 0,
        };
        if arguments.queue_count > 0 {
            steps::record(cmd, graph, arguments);
        }
        Ok(())
    };
    let outcome = record(cmd);
    cmd.check(outcome);
}

/// `vkCmdInitializeGraphScratchMemoryAMDX`. The first step of every dispatch sets up all that the scheduler reads,
/// so this has only to check the size.
pub fn initialise(cmd: &mut CommandBuffer, pipeline: &Pipeline, _: u64, bytes: u64) {
    cmd.check(pipeline.linked_graph().and_then(|graph| graph.layout(bytes)));
}

/// `vkCmdDispatchGraphAMDX`
pub fn direct(cmd: &mut CommandBuffer, scratch: u64, bytes: u64, list: In<vk::DispatchGraphCountInfoAMDX>) {
    run(cmd, scratch, bytes, |cmd, graph| inputs::copy(cmd, &graph.graph, list));
}

/// `vkCmdDispatchGraphIndirectAMDX`
pub fn indirect(cmd: &mut CommandBuffer, scratch: u64, bytes: u64, list: In<vk::DispatchGraphCountInfoAMDX>) {
    run(cmd, scratch, bytes, |cmd, _| Ok(inputs::refer(cmd, list)));
}

/// `vkCmdDispatchGraphIndirectCountAMDX`
pub fn counted(cmd: &mut CommandBuffer, scratch: u64, bytes: u64, list: u64) {
    run(cmd, scratch, bytes, |_, _| Ok(list));
}
