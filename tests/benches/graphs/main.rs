//! What execution graphs cost, against the same work written as ordinary pipelines and indirect dispatches.
//!
//! Instructions and barriers are the simulator's own counts, so each workload runs in a child process that traces.

// The tests use more of it.
#[allow(dead_code)]
#[path = "../../ochre/graphs/source.rs"]
mod source;
mod subdivision;
mod tiles;

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ash::vk;
use ochre_client::{Buffer, Commands, Driver, Family, Gpu, GraphInfo, GraphInput, NodeInfo, Pipeline, PipelineInfo};

use self::source::Source;

/// Names the workload of a child process, and then how it is written.
const CHILD: &str = "OCHRE_BENCH_CHILD";
const NODES: u32 = 1000;

/// Runs as a graph or by hand, and returns the results.
type Workload = fn(&Gpu, bool) -> Result<Vec<u32>>;

const WORKLOADS: [(&str, u32, Workload); 2] = [
    ("tile classification", tiles::LEVELS, tiles::run),
    ("recursive subdivision", subdivision::LEVELS, subdivision::run),
];

/// `rounds` of hashing, which stand for a shader's own work.
fn churn(name: &str, seed: &str, rounds: u32) -> String {
    let steps: String =
        (0..rounds).map(|n| format!(" %{name}_{} = OpFunctionCall %u32 %mix %{name}_{n} %_{n}", n + 1)).collect();
    format!("%{name}_0 = OpCopyObject %u32 {seed} {steps} %{name} = OpCopyObject %u32 %{name}_{rounds}")
}

fn load(name: &str, word: &str) -> String {
    format!("%{name}_in = OpAccessChain %buffer_word %out %_0 {word}  %{name} = OpLoad %u32 %{name}_in")
}

fn store(name: &str, word: &str) -> String {
    format!("%{name}_out = OpAccessChain %buffer_word %out %_0 {word}  OpStore %{name}_out %{name}")
}

fn pipeline(gpu: &Gpu, source: &Source) -> Result<Pipeline> {
    gpu.pipeline(PipelineInfo::new(&source.assemble()?, &[gpu.storage_layout(1)?]))
}

fn dispatch_indirect(commands: &Commands, buffer: Buffer, word: u32) {
    // SAFETY: the buffer is being recorded.
    unsafe { commands.gpu.device.cmd_dispatch_indirect(commands.handle, buffer.handle, 4 * u64::from(word)) }
}

/// Gives the first of the nodes one payload, in the most scratch memory.
fn run_graph(gpu: &Gpu, nodes: &[(&std::ffi::CStr, u32, Source)], payload: &[u32], buffer: Buffer) -> Result<()> {
    let modules = nodes.iter().map(|node| node.2.assemble()).collect::<Result<Vec<_>>>()?;
    let infos = nodes
        .iter()
        .zip(&modules)
        .map(|(node, spirv)| NodeInfo { index: Some(node.1), ..NodeInfo::new(spirv, node.0) });
    let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
    let graph = gpu.graph(GraphInfo { nodes: &Vec::from_iter(infos), layout, ..Default::default() })?;
    let scratch = gpu.buffer(&vec![0u8; gpu.scratch_sizes(graph)?.max as usize])?.into();
    let input = GraphInput {
        node: gpu.node_index(graph, nodes[0].0, 0)?,
        count: 1,
        stride: 0,
        bytes: bytemuck::cast_slice(payload),
    };
    gpu.run(Family::Compute, |commands| {
        commands.initialise_graph(graph, scratch);
        commands.bind_graph(graph, &[buffer]);
        commands.dispatch_graph(scratch, &[input]);
    })
}

/// Instructions, barriers, and a hash of the results.
fn measure(workload: usize, as_graph: bool) -> Result<(u64, usize, Vec<u8>)> {
    let variables =
        [(CHILD, &*format!("{workload} {as_graph}")), ("OCHRE_SIM", "stats,trace"), ("OCHRE_DEVICE", "sim")];
    let output = Command::new(std::env::current_exe()?).envs(variables).output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{log}");
    let counts =
        log.lines().filter_map(|line| line.split_once(" instructions")?.0.rsplit(' ').next()?.parse::<u64>().ok());
    Ok((counts.sum(), log.matches("CS_PARTIAL_FLUSH").count(), output.stdout))
}

/// The best of several turns, in seconds: as a graph, and as one batch of compute pipelines.
fn time_creation() -> Result<[f64; 2]> {
    let gpu = Gpu::open(Driver::Ochre)?;
    let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
    let mut best = [f64::MAX; 2];
    let modules = [true, false].map(|as_graph| tiles::array(as_graph, NODES).iter().map(Source::assemble).collect());
    let [as_nodes, as_shaders]: [Result<Vec<_>>; 2] = modules;
    let (as_nodes, as_shaders) = (as_nodes?, as_shaders?);
    let shades = (0..)
        .zip(&as_nodes[1..])
        .map(|(index, spirv)| NodeInfo { index: Some(index), ..NodeInfo::new(spirv, c"shade") });
    let nodes = Vec::from_iter(shades.chain([NodeInfo::new(&as_nodes[0], c"classify")]));
    let shaders = Vec::from_iter(as_shaders.iter().map(|spirv| NodeInfo::new(spirv, c"")));
    for _ in 0..7 {
        let start = Instant::now();
        gpu.graph(GraphInfo { nodes: &nodes, layout, ..Default::default() })?;
        let middle = Instant::now();
        let pipelines = NodeInfo::with_stages(&shaders, |stages| {
            let infos = Vec::from_iter(
                stages.iter().map(|&stage| vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)),
            );
            // SAFETY: the call is valid.
            unsafe { gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None) }
        });
        best = [best[0].min((middle - start).as_secs_f64()), best[1].min(middle.elapsed().as_secs_f64())];
        for pipeline in pipelines.map_err(|(_, error)| error)? {
            // SAFETY: nothing else destroys it.
            unsafe { gpu.own(pipeline, ash::Device::destroy_pipeline) };
        }
    }
    Ok(best)
}

fn main() -> Result<()> {
    // Creation must be timed without the disk cache.
    // SAFETY: no other thread has been started.
    unsafe { std::env::set_var("OCHRE_CACHE_SIZE", "0") };
    if let Ok(task) = std::env::var(CHILD) {
        let (workload, as_graph) = task.split_once(' ').context("a task has two words")?;
        let results = WORKLOADS[workload.parse::<usize>()?].2(&Gpu::open(Driver::Ochre)?, as_graph.parse()?)?;
        ensure!(results.iter().any(|&word| word != 0), "nothing was written");
        println!("{}", results.into_iter().fold(0, source::mix));
        return Ok(());
    }
    for (number, (name, levels, _)) in WORKLOADS.iter().enumerate() {
        let (graph, by_hand) = (measure(number, true)?, measure(number, false)?);
        ensure!(graph.2 == by_hand.2, "the two versions of {name} give different results");
        println!("{name}, {levels} levels");
        println!(
            "  instructions  {:>9} against {:>9} by hand: {:.3} times",
            graph.0,
            by_hand.0,
            graph.0 as f64 / by_hand.0 as f64
        );
        let extra = (graph.1 as f64 - by_hand.1 as f64) / f64::from(*levels);
        println!("  barriers      {:>9} against {:>9} by hand: {extra:.2} more for each level", graph.1, by_hand.1);
    }
    let [graph, pipelines] = time_creation()?.map(|seconds| 1e3 * seconds);
    println!(
        "creating {NODES} nodes: {graph:.1} ms against {pipelines:.1} ms as compute pipelines: {:.3} times",
        graph / pipelines
    );
    Ok(())
}
