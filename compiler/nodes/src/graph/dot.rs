//! Prints a graph for Graphviz.

use std::fmt::{self, Display, Formatter};

use ochre_ir::node::Launch;

use super::{Graph, ScratchSizes};

fn launch(launch: Launch) -> String {
    match launch {
        Launch::Static([x, y, z]) => format!("grid {x}x{y}x{z}"),
        Launch::Dynamic([x, y, z], _) => format!("grid from the payload, up to {x}x{y}x{z}"),
        Launch::Coalescing(batch) => format!("coalescing, up to {batch}"),
        Launch::Threads(lanes) => format!("threads, {lanes} to a wave"),
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let ScratchSizes { min, max, granularity } = self.scratch_sizes();
        writeln!(f, "digraph {{\n  label=\"scratch: {min} to {max} bytes, in steps of {granularity}\"")?;
        for (position, (node, queues)) in self.nodes().enumerate() {
            let name = node.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let levels = match self.queues[queues[0] as usize].level {
                first if queues.len() > 1 => format!("levels {first} to {}", first as usize + queues.len() - 1),
                only => format!("level {only}"),
            };
            let label = format!("{name}\\n{}\\n{} bytes, {levels}", launch(node.info.launch), node.info.input.bytes);
            let (shape, outlines) = (if node.is_mesh { "trapezium" } else { "box" }, 1 + u8::from(node.info.is_entry));
            writeln!(f, "  n{position} [shape={shape} peripheries={outlines} label=\"{label}\"]")?;
            if self.edges.sources[position] != position {
                writeln!(f, "  n{} -> n{position} [style=dashed label=\"shared\"]", self.edges.sources[position])?;
            }
            for (output, target) in self.edges.of(position) {
                let output = &node.info.outputs[output];
                writeln!(
                    f,
                    "  n{position} -> n{target} [label=\"{} x {} bytes\"]",
                    output.limit, output.payload.bytes
                )?;
            }
        }
        writeln!(f, "}}")
    }
}
