//! A random graph's nodes as SPIR-V.

use anyhow::Result;

use super::generate::{Graph, Launch, Layout, Node, Output};
use crate::ochre::graphs::source::{Source, for_range, read, when, write};

pub fn modules(graph: &Graph) -> Result<Vec<Vec<u32>>> {
    (0..graph.nodes.len()).map(|position| source(graph, position).assemble()).collect()
}

fn grid_type(layout: Layout) -> &'static str {
    ["u32", "u16x2", "u32x3"][layout.axes - 1]
}

fn declare(source: Source, name: &str, layout: Layout) -> Source {
    let members = [(grid_type(layout), 0), ("u32", 12), ("u32", 16), ("u32", 4 * layout.words - 4)];
    let mut source =
        source.payload(name, &members).decorate(&format!("OpMemberDecorate %{name} 0 PayloadDispatchIndirectAMDX"));
    source.declarations += &format!(" %{name}_grid = OpTypePointer NodePayloadAMDX %{}", grid_type(layout));
    if layout.is_tracked { source.decorate(&format!("OpDecorate %{name} TrackFinishWritingAMDX")) } else { source }
}

/// Mixes `values` into the first of them, as `%NAME`.
fn mixed(name: &str, values: &[&str]) -> String {
    let step = |(at, value)| format!(" %{name}_{} = OpFunctionCall %u32 %mix %{name}_{at} {value}", at + 1);
    let steps: String = values[1..].iter().enumerate().map(step).collect();
    format!(
        "%{name}_0 = OpCopyObject %u32 {} {steps} %{name} = OpCopyObject %u32 %{name}_{}",
        values[0],
        values.len() - 1
    )
}

fn source(graph: &Graph, position: usize) -> Source {
    let node = &graph.nodes[position];
    let (mode, batch) = match node.launch {
        Launch::Static([x, y, z]) => (format!("StaticNumWorkgroupsAMDX %_{x} %_{y} %_{z}"), None),
        Launch::Dynamic => ("MaxNumWorkgroupsAMDX %_65535 %_2 %_9".into(), None),
        Launch::Coalescing(batch) => ("CoalescingAMDX".into(), Some(batch)),
    };
    let mut source = (Source::compute(node.invocations).mode(&mode))
        .mode(&format!("ShaderIndexAMDX %_{}", if node.is_renumbered { 99 } else { node.index }))
        .mode(&format!("MaxNodeRecursionAMDX %_{}", node.recursions));
    if let Some(owner) = node.source.map(|owner| &graph.nodes[owner]) {
        source.declarations += &format!("%owner = OpConstantStringAMDX {:?}", owner.name);
        source = source.mode(&format!("SharesInputWithAMDX %owner %_{}", owner.index));
    }
    let (payload, invocation) = if batch.is_some() { ("%lid", "%_0") } else { ("%_0", "%lid") };
    let report = format!(
        "%a = OpFunctionCall %u32 %add %_{} %_1  %b = OpFunctionCall %u32 %add %_{} %own",
        2 * position,
        2 * position + 1
    );
    source = (declare(source, "Own", graph.layouts[node.family]).input("Own", batch.unwrap_or(1)))
        .then(&format!("%length = OpNodePayloadArrayLengthAMDX %u32 %in  %active = OpULessThan %bool {payload} %length"))
        .then(&read("seed", "%in", payload, 1))
        .then(&read("tail", "%in", payload, 3))
        .then("%left = OpLoad %u32 %levels  %number = OpLoad %u32 %index  %grid = OpLoad %u32x3 %groups")
        .then("%w = OpCompositeExtract %u32 %grid 0  %h = OpCompositeExtract %u32 %grid 1  %d = OpCompositeExtract %u32 %grid 2")
        .then(&mixed("shared", &["%seed", "%tail", "%left", "%number", "%w", "%h", "%d", "%gx", "%gy", "%gz"]))
        .then(&mixed("own", &["%shared", invocation]))
        .then(&when("active", &report));
    if graph.layouts[node.family].is_tracked {
        let add = "%sum_ptr = OpAccessChain %payload_word %in %_0 %_2  %c = OpAtomicIAdd %u32 %sum_ptr %_1 %_0 %shared";
        let (sum, hash) = (read("sum", "%in", "%_0", 2), mixed("total", &["%sum", "%_0"]));
        source = (source
            .then(&format!("%leads = OpIEqual %bool %lid %_{}", node.invocations - 1))
            .then(&when("leads", add)))
        .then("%last = OpFinishWritingNodePayloadAMDX %bool %in  %reports = OpLogicalAnd %bool %last %leads")
        .then(&when("reports", &format!("{sum} {hash} %e = OpFunctionCall %u32 %add %_{} %total", 2 * position + 1)));
    }
    node.outputs
        .iter()
        .enumerate()
        .fold(source, |source, (number, output)| add_output(source, node, number, output, graph.layouts[output.family]))
}

/// `@` stands for the output's own prefix.
fn add_output(source: Source, node: &Node, number: usize, output: &Output, layout: Layout) -> Source {
    let Output { family, ref indices, most, chance, .. } = *output;
    let name = format!("o{number}");
    let (hash, scope, first, step, askers) = match output.is_per_invocation {
        true => ("%own", "%_4", "%_0", 1, node.invocations),
        false => ("%shared", "%_2", "%lid", node.invocations, 1),
    };
    let mut source = declare(source, &format!("{name}_payload"), layout)
        .output(&name, &format!("f{family}"), &format!("{name}_payload"), most * askers)
        .decorate(&format!("OpDecorateId %{name} PayloadNodeBaseIndexAMDX %_{}", indices.start))
        .decorate(&format!("OpDecorateId %{name} PayloadNodeArraySizeAMDX %_{}", indices.end));
    if output.is_sparse {
        source = source.decorate(&format!("OpDecorate %{name} PayloadNodeSparseArrayAMDX"));
    }
    let (array, alias) = if output.is_aliased {
        ("%@_copy", "%@_value = OpLoad %@ %@_new  OpStore %@_copy %@_value")
    } else {
        ("%@_new", "")
    };
    source.declarations += &format!(" %{name}_local = OpTypePointer Function %{name}");
    source.variables += &format!(" %{name}_copy = OpVariable %{name}_local Function");
    let grid = [
        "%@_grid = OpCopyObject %u32 %@_x",
        "%@_x16 = OpUConvert %u16 %@_x  %@_y16 = OpUConvert %u16 %@_y  %@_grid = OpCompositeConstruct %u16x2 %@_x16 %@_y16",
        "%@_grid = OpCompositeConstruct %u32x3 %@_x %@_y %@_z",
    ][layout.axes - 1];
    let members: String = (1..)
        .zip(["@_seed", "@_sum", "@_tail"])
        .map(|(member, name)| write(name, array, "%@_i", member) + " ")
        .collect();
    let fill = format!(
        "%@_seed = OpFunctionCall %u32 %mix %@_hash %@_i  %@_tail = OpNot %u32 %@_seed  %@_sum = OpCopyObject %u32 %_0
        %@_x = OpBitFieldUExtract %u32 %@_seed %_4 %_2
        %@_y0 = OpBitFieldUExtract %u32 %@_seed %_8 %_1  %@_y = OpIAdd %u32 %@_y0 %_1
        %@_z0 = OpBitFieldUExtract %u32 %@_seed %_12 %_1  %@_z = OpIAdd %u32 %@_z0 %_1
        {grid} %@_grid_to = OpAccessChain %@_payload_grid {array} %@_i %_0  OpStore %@_grid_to %@_grid {members}"
    );
    let text = format!(
        "%@_hash = OpFunctionCall %u32 %mix {hash} %_{number}
        %@_pick = OpFunctionCall %u32 %mix %@_hash %_7  %@_index = OpUMod %u32 %@_pick %_{span}
        %@_low = OpBitwiseAnd %u32 %@_hash %_65535  %@_lucky = OpULessThan %bool %@_low %_{chance}
        %@_valid = OpIsNodePayloadValidAMDX %bool %@ %@_index  %@_wants = OpLogicalAnd %bool %@_lucky %active
        %@_fires = OpLogicalAnd %bool %@_wants {valid}
        %@_high = OpShiftRightLogical %u32 %@_hash %_16  %@_fewer = OpUMod %u32 %@_high %_{most}  %@_some = OpIAdd %u32 %@_fewer %_1
        %@_count = OpSelect %u32 %@_fires {count} %_0
        %@_new = OpAllocateNodePayloadsAMDX %@_ptr {scope} %@_count %@_index {alias} {fill} OpEnqueueNodePayloadsAMDX {array}",
        span = indices.len(),
        valid = if output.is_careful { "%@_valid" } else { "%true" },
        count = if output.is_fixed { format!("%_{most}") } else { "%@_some".into() },
        fill = for_range("@_i", [first, "%@_count", &format!("%_{step}")], &fill),
    );
    source.then(&text.replace('@', &name))
}
