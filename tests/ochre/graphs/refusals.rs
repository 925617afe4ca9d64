//! Bad graphs are refused when they are created, and bad dispatches when they are recorded.

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, GraphInput, PipelineInfo, Scratch};

use super::source::Source;
use super::{link, thread};
use crate::support::{error_code, gpu, in_child};

fn feeding(target: &str) -> Source {
    thread().output("Next", target, "Word", 1).then("%next = OpAllocateNodePayloadsAMDX %Next_ptr %_4 %_1 %_0")
}

/// Checks that the driver said each of these, in order, and nothing else.
fn check_messages(output: &str, expected: &[&str]) {
    let messages: Vec<_> = output.lines().filter(|line| line.contains("ochre: ")).collect();
    assert!(
        messages.len() == expected.len() && messages.iter().zip(expected).all(|(line, text)| line.contains(text)),
        "{output}"
    );
}

#[test]
fn a_bad_graph_is_refused_with_the_node_and_the_cause() -> Result<()> {
    let wide = Source::compute(1).mode("CoalescingAMDX").payload("Two", &[("u32", 0), ("u32", 4)]).input("Two", 1);
    let mut old = Source::compute(1).mode("CoalescingAMDX").payload("Word", &[("u32", 0)]);
    old.declarations += " %old_ptr = OpTypePointer NodePayloadAMDX %Word  %in = OpVariable %old_ptr NodePayloadAMDX";
    let mut old_output = thread();
    old_output.declarations += " %old_ptr = OpTypePointer !5076 %Word";
    let (to_a, to_b, plain) = (feeding("a"), feeding("b"), thread());
    let (deep, modeless) = (feeding("a").mode("MaxNodeRecursionAMDX %_32"), Source::compute(1));
    let cases: [(&[_], _); 9] = [
        (&[(c"a", 0, &to_b), (c"b", 0, &to_a)], "the nodes form a cycle: a[0] -> b[0] -> a[0]"),
        (&[(c"a", 0, &to_a)], "node a[0] enqueues for itself"),
        (&[(c"a", 0, &to_b), (c"b", 1, &plain)], "node a[0] enqueues for b[0], which is not in the graph"),
        (&[(c"a", 2, &plain), (c"a", 2, &plain)], "there are two nodes called a[2]"),
        (&[(c"a", 0, &to_b), (c"b", 0, &wide)], "a[0] enqueues for b[0], but their payloads differ: 4 bytes against 8"),
        (&[(c"a", 0, &deep)], "node a[0] is at depth 33"),
        (&[(c"a", 1, &old)], "node a[1]: unsupported SPIR-V: revision 1"),
        (&[(c"a", 1, &old_output)], "node a[1]: unsupported SPIR-V: revision 1"),
        (&[(c"a", 0, &modeless)], "node a[0]: invalid SPIR-V: a node needs CoalescingAMDX"),
    ];
    let body = || {
        let gpu = gpu()?;
        for (nodes, cause) in cases {
            let code = error_code(link(&gpu, nodes));
            assert_eq!(code, Some(vk::Result::ERROR_UNKNOWN), "{cause}");
        }
        Ok(())
    };
    in_child(&[], body, |output| check_messages(output, &cases.map(|case| case.1)))
}

#[test]
fn a_node_runs_only_in_a_graph_with_enough_scratch_and_from_an_entry() -> Result<()> {
    let body = || {
        let gpu = gpu()?;
        assert!(gpu.pipeline(PipelineInfo::new(&thread().assemble()?, &[])).is_err());
        let graph = link(&gpu, &[(c"a", 0, &thread().mode("IsApiEntryAMDX %false"))])?;
        assert!(gpu.node_index(graph, c"a", 1).is_err());
        let least = gpu.scratch_sizes(graph)?.min;
        for (bytes, node) in [(least - 1, 0), (least, 0), (least, 1)] {
            let recorded = gpu.record(Family::Compute, vk::CommandBufferLevel::PRIMARY, |commands| {
                commands.bind_graph(graph, &[]);
                commands.dispatch_graph(Scratch(1 << 20, bytes), &[GraphInput::new(node, &[0u32])]);
            });
            assert!(recorded.is_err());
        }
        Ok(())
    };
    let expected = [
        "runs only in an execution graph",
        "no node a[1]",
        "bytes of scratch",
        "a[0] is dispatched, but is not an entry",
        "no node of index 1",
    ];
    in_child(&[], body, |output| check_messages(output, &expected))
}

#[test]
fn a_damaged_node_is_compiled_or_refused_but_never_panics() -> Result<()> {
    let body = || {
        let (gpu, mut rng) = (gpu()?, fastrand::Rng::with_seed(1));
        let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
        for module in super::random::modules(1)?.iter().cycle().take(600) {
            let mut spirv = module.clone();
            let (at, other) = (rng.usize(5..spirv.len()), rng.usize(5..spirv.len()));
            spirv[at] = if rng.bool() { spirv[other] } else { rng.u32(..spirv[3]) };
            let nodes = [ochre_client::NodeInfo::new(&spirv, c"a")];
            let _ = gpu.graph(ochre_client::GraphInfo { nodes: &nodes, layout, ..Default::default() });
        }
        Ok(())
    };
    in_child(&[("OCHRE_DEBUG", "validate")], body, |output| {
        let faults =
            Vec::from_iter(output.lines().filter(|line| line.contains("panicked") || line.contains("after `")));
        assert!(faults.is_empty() && output.contains("invalid SPIR-V"), "{faults:#?}");
    })
}
