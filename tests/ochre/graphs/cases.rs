//! Graphs that each push one thing to its limit.

use anyhow::Result;
use ash::vk;
use bytemuck::Pod;
use ochre_client::{Family, Gpu, GraphInfo, GraphInput, NodeInfo, Pipeline, PipelineInfo};

use super::source::{Source, for_range, read, when, write};
use super::{Guarded, link, thread};
use crate::support::{gpu, in_child, multiply_add, words};

/// Gives `root[0]` these payloads, in the least scratch memory. Returns the first `count` words of the buffer.
fn run<T: Pod>(gpu: &Gpu, graph: Pipeline, payloads: &[T], count: usize) -> Result<Vec<u32>> {
    run_on(Family::Compute, gpu, graph, payloads, count)
}

fn run_on<T: Pod>(family: Family, gpu: &Gpu, graph: Pipeline, payloads: &[T], count: usize) -> Result<Vec<u32>> {
    let (out, guarded) = (gpu.buffer(&vec![0u32; count])?, Guarded::new(gpu, gpu.scratch_sizes(graph)?.min)?);
    let input = GraphInput::new(gpu.node_index(graph, c"root", 0)?, payloads);
    gpu.run(family, |commands| {
        commands.initialise_graph(graph, guarded.scratch());
        commands.bind_graph(graph, &[out]);
        commands.dispatch_graph(guarded.scratch(), &[input]);
    })?;
    guarded.check()?;
    Ok(out.read())
}

/// Adds 1 to the word that its payload names.
fn counter() -> Source {
    thread().then("%old = OpFunctionCall %u32 %add %n %_1")
}

/// Enqueues `n * fan` up to `n * fan + fan` for the node that `%Next` names.
fn fan_out(source: Source, target: &str, fan: u32) -> Source {
    let fill = format!("%child = OpIAdd %u32 %first %i {}", write("child", "%next", "%i", 0));
    (source.output("Next", target, "Word", fan))
        .then(&format!("%first = OpIMul %u32 %n %_{fan}  %next = OpAllocateNodePayloadsAMDX %Next_ptr %_4 %_{fan} %_0"))
        .then(&for_range("i", ["%_0", &format!("%_{fan}"), "%_1"], &fill))
        .then("OpEnqueueNodePayloadsAMDX %next")
}

/// The smallest graph with an edge.
pub fn check_one_edge(gpu: &Gpu) -> Result<()> {
    let graph = link(gpu, &[(c"root", 0, &fan_out(thread(), "leaf", 3)), (c"leaf", 0, &counter())])?;
    assert_eq!(run(gpu, graph, &[1u32], 7)?, [0, 0, 0, 1, 1, 1, 0]);
    Ok(())
}

/// Three levels on the graphics queue. The last has a workgroup for each payload, so it alone reads with scalar loads.
pub fn check_both_kinds_of_load(gpu: &Gpu) -> Result<()> {
    let group = Source::compute(32).mode("StaticNumWorkgroupsAMDX %_1 %_1 %_1").payload("Word", &[("u32", 0)]);
    let leaf = group.input("Word", 1).then(&read("n", "%in", "%_0", 0)).then("%old = OpFunctionCall %u32 %add %n %_1");
    let [root, middle] = ["middle", "leaf"].map(|target| fan_out(thread(), target, 2));
    let graph = link(gpu, &[(c"root", 0, &root), (c"middle", 0, &middle), (c"leaf", 0, &leaf)])?;
    assert_eq!(run_on(Family::Graphics, gpu, graph, &[1u32], 9)?, [0, 0, 0, 0, 32, 32, 32, 32, 0]);
    Ok(())
}

#[test]
fn one_payload_becomes_a_million_in_the_least_scratch() -> Result<()> {
    let gpu = gpu()?;
    let [root, upper, lower] = ["upper", "lower", "leaf"].map(|target| fan_out(thread(), target, 100));
    let graph =
        link(&gpu, &[(c"root", 0, &root), (c"upper", 0, &upper), (c"lower", 0, &lower), (c"leaf", 0, &counter())])?;
    assert!(gpu.scratch_sizes(graph)?.min < 100 << 10);
    assert!(run(&gpu, graph, &[0u32], 1_000_000)?.iter().all(|&count| count == 1));
    Ok(())
}

#[test]
fn a_grid_that_outgrows_the_list_resumes_though_its_payload_is_overwritten() -> Result<()> {
    let root = Source::compute(1).mode("MaxNumWorkgroupsAMDX %_100 %_50 %_3").payload("Grid", &[("u32x3", 0)]);
    let root = root.decorate("OpMemberDecorate %Grid 0 PayloadDispatchIndirectAMDX").input("Grid", 1).then(
        "%x_at = OpAccessChain %payload_word %in %_0 %_0 %_0  OpStore %x_at %_7
        %layer = OpIMul %u32 %gz %_50  %row = OpIAdd %u32 %layer %gy  %start = OpIMul %u32 %row %_70
        %at = OpIAdd %u32 %start %gx  %size = OpLoad %u32x3 %groups  %width = OpCompositeExtract %u32 %size 0
        %old = OpFunctionCall %u32 %add %at %width",
    );
    let gpu = gpu()?;
    // The last axis is cut down to what the node declares.
    let counts = run(&gpu, link(&gpu, &[(c"root", 0, &root)])?, &[[0u32, 9, 9], [70, 50, 1000]], 10_600)?;
    assert_eq!(counts, words(10_600, |at| if at < 10_500 { 70 } else { 0 }));
    Ok(())
}

#[test]
fn a_shader_that_breaks_its_promises_harms_no_other_payload() -> Result<()> {
    // Each round asks for `n` payloads of node `n % 3`, and writes them all. Only node 0 exists, and the limit is 8.
    for (invocations, scope) in [(1, "%_4"), (100, "%_2"), (100, "%_4")] {
        let fill = for_range(
            "i",
            ["%_0", "%n", "%_1"],
            &format!("%copy = OpCopyObject %u32 %n {}", write("copy", "%next", "%i", 0)),
        );
        let round = format!(
            "%next = OpAllocateNodePayloadsAMDX %Next_ptr {scope} %n %to {fill} OpEnqueueNodePayloadsAMDX %next"
        );
        let root =
            Source::compute(invocations).mode("StaticNumWorkgroupsAMDX %_1 %_1 %_1").payload("Word", &[("u32", 0)]);
        let root = root.input("Word", 1).output("Next", "leaf", "Word", 8).then(&read("n", "%in", "%_0", 0));
        let root = root.then("%to = OpUMod %u32 %n %_3").then(&for_range("round", ["%_0", "%_5", "%_1"], &round));
        let gpu = gpu()?;
        let graph = link(&gpu, &[(c"root", 0, &root), (c"leaf", 0, &counter())])?;
        let counts = run(&gpu, graph, &[3u32, 300, 1, 6, 9, 2, 0, 3], 301)?;
        assert_eq!(counts, words(301, |n| [(3, 12), (6, 6)].iter().find(|it| it.0 == n).map_or(0, |it| it.1)));
    }
    Ok(())
}

#[test]
fn each_lane_reaches_its_own_node_of_a_large_array() -> Result<()> {
    let root = Source::compute(256).mode("StaticNumWorkgroupsAMDX %_3 %_1 %_1").payload("Word", &[("u32", 0)]);
    let root = root
        .output("Next", "leaf", "Word", 256)
        .decorate("OpDecorateId %Next PayloadNodeArraySizeAMDX %_200")
        .then("%to = OpUMod %u32 %lid %_200  %next = OpAllocateNodePayloadsAMDX %Next_ptr %_4 %_1 %to");
    let root = root.then(&write("lid", "%next", "%_0", 0)).then("OpEnqueueNodePayloadsAMDX %next");
    let (root, leaf) = (
        root.assemble()?,
        thread().then("%own = OpLoad %u32 %index  %old = OpFunctionCall %u32 %add %n %own").assemble()?,
    );
    let leaves = (0..200).rev().map(|index| NodeInfo { index: Some(index), ..NodeInfo::new(&leaf, c"leaf") });
    let nodes: Vec<_> = leaves.chain([NodeInfo::new(&root, c"root")]).collect();
    let gpu = gpu()?;
    let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
    let graph = gpu.graph(GraphInfo { nodes: &nodes, layout, ..Default::default() })?;
    assert_eq!(run(&gpu, graph, &[0u32], 256)?, words(256, |lane| 3 * (lane % 200)));
    Ok(())
}

/// In a workgroup of one invocation every index is uniform, so the shader need not say `NonUniform`.
#[test]
fn invocations_that_share_a_wave_keep_their_own_descriptors() -> Result<()> {
    let mut root = thread()
        .decorate("OpDecorate %pair DescriptorSet 0  OpDecorate %pair Binding 0")
        .then("%which = OpUMod %u32 %n %_2  %to = OpAccessChain %buffer_word %pair %which %_0 %n  OpStore %to %n");
    root.declarations += " %Pair = OpTypeArray %Words %_2  %pair_ptr = OpTypePointer StorageBuffer %Pair
        %pair = OpVariable %pair_ptr StorageBuffer";
    root.interface += " %pair";
    let (gpu, root) = (gpu()?, root.assemble()?);
    let bindings = [(vk::DescriptorType::STORAGE_BUFFER, 2)];
    let set = gpu.set_layout(&bindings, vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)?;
    let (nodes, layout) = (&[NodeInfo::new(&root, c"root")], gpu.pipeline_layout(&[set])?);
    let graph = gpu.graph(GraphInfo { nodes, layout, ..Default::default() })?;
    let (pair, guarded) = ([gpu.buffer(&[0u32; 5])?, gpu.buffer(&[0u32; 5])?], Guarded::new(&gpu, 1 << 16)?);
    let input = GraphInput::new(gpu.node_index(graph, c"root", 0)?, &[1u32, 2, 3, 4]);
    gpu.run(Family::Compute, |commands| {
        commands.initialise_graph(graph, guarded.scratch());
        commands.bind_graph(graph, &pair);
        commands.dispatch_graph(guarded.scratch(), &[input]);
    })?;
    assert_eq!(pair.map(|buffer| buffer.read::<u32>()), [[0, 0, 2, 0, 4], [0, 1, 0, 3, 0]]);
    Ok(())
}

#[test]
fn device_payloads_may_be_smaller_than_a_word_and_for_no_entry() -> Result<()> {
    let mut root = Source::compute(1).mode("CoalescingAMDX").payload("Half", &[("u16", 0)]).input("Half", 1).then(
        "%at = OpAccessChain %half_ptr %in %_0 %_0  %half = OpLoad %u16 %at  %n = OpUConvert %u32 %half
        %old = OpFunctionCall %u32 %add %n %_1",
    );
    root.declarations += " %half_ptr = OpTypePointer NodePayloadAMDX %u16";
    let gpu = gpu()?;
    let graph = link(&gpu, &[(c"root", 0, &root), (c"inner", 0, &counter().mode("IsApiEntryAMDX %false"))])?;
    let (out, payloads) = (gpu.buffer(&[0u32; 2048])?, gpu.buffer(&Vec::from_iter(0..2048u16))?);
    let nodes = [gpu.node_index(graph, c"inner", 0)?, 77, gpu.node_index(graph, c"root", 0)?];
    let infos = gpu.buffer(&nodes.map(|node| [u64::from(node) | 2048 << 32, payloads.address, 2]))?;
    let guarded = Guarded::new(&gpu, 1 << 16)?;
    gpu.run(Family::Graphics, |commands| {
        commands.bind_graph(graph, &[out]);
        commands.dispatch_graph_indirect(guarded.scratch(), 3, infos.address, 24);
    })?;
    assert_eq!(out.read::<u32>(), [1; 2048]);
    guarded.check()
}

#[test]
fn a_graph_leaves_the_compute_bindings_alone_and_comes_back_from_a_cache() -> Result<()> {
    let (gpu, plain) = (gpu()?, multiply_add().assemble()?);
    let sets = [gpu.storage_layout(1)?];
    let (pipeline, cache) =
        (gpu.pipeline(PipelineInfo::new(&plain, &sets))?, crate::suite::pipelines::cache(&gpu, &[])?);
    let (root, leaf) = (fan_out(thread(), "leaf", 4).assemble()?, counter().assemble()?);
    let nodes = [NodeInfo::new(&root, c"root"), NodeInfo::new(&leaf, c"leaf")];
    let first = GraphInfo { nodes: &nodes, layout: pipeline.layout, cache, ..Default::default() };
    let again = GraphInfo { flags: vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED, ..first };
    assert!(gpu.graph(again).is_err());
    let graph = gpu.graph(first).and_then(|_| gpu.graph(again))?;

    let (ours, theirs, guarded) = (gpu.buffer(&[0u32; 8])?, gpu.buffer(&[1u32; 64])?, Guarded::new(&gpu, 1 << 16)?);
    let root = gpu.node_index(graph, c"root", 0)?;
    gpu.run(Family::Graphics, |commands| {
        commands.bind(pipeline, &[theirs]);
        commands.push(pipeline, &[2u32]);
        commands.dispatch([1; 3]);
        commands.barrier();
        commands.bind_graph(graph, &[ours]);
        commands.dispatch_graph(guarded.scratch(), &[]);
        commands.dispatch_graph(guarded.scratch(), &[GraphInput::new(root, &[1u32])]);
        commands.dispatch([1; 3]);
    })?;
    assert_eq!((ours.read::<u32>(), theirs.read::<u32>()), (vec![0, 0, 0, 0, 1, 1, 1, 1], words(64, |x| 4 + 3 * x)));
    Ok(())
}

#[test]
fn the_graph_is_dumped_and_its_work_is_counted_on_request() -> Result<()> {
    let body = || {
        let again = "%next = OpAllocateNodePayloadsAMDX %Self_ptr %_4 %_1 %_0  OpEnqueueNodePayloadsAMDX %next";
        let leaf = thread().mode("MaxNodeRecursionAMDX %_2").output("Self", "leaf", "Word", 1);
        let leaf = leaf.then("%can = OpIsNodePayloadValidAMDX %bool %Self %_0").then(&when("can", again));
        let gpu = gpu()?;
        run(&gpu, link(&gpu, &[(c"root", 0, &fan_out(thread(), "leaf", 100)), (c"leaf", 0, &leaf)])?, &[0u32], 1)
            .map(drop)
    };
    in_child(&[("OCHRE_DUMP", "graph,translate"), ("OCHRE_SIM", "strict, Stats")], body, |output| {
        let expected = [
            r"leaf[0]\nthreads, 64 to a wave\n4 bytes, levels 2 to 4",
            r#"n1 -> n0 [label="100 x 4 bytes"]"#,
            r#"enqueues "leaf" payload=4,4 base=0 only=0 limit=100"#,
            "node root[0] ran 1 payloads in 1 workgroups",
            "node leaf[0] ran 300 payloads in 6 workgroups",
        ];
        assert!(expected.iter().all(|text| output.contains(text)), "{output}");
    })
}
