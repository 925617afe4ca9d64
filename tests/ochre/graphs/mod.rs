//! Execution graphs. No other driver runs them and the conformance suite has no test of them, so these stand alone.

pub mod cases;
mod mesh;
mod random;
mod refusals;
mod source;

use anyhow::{Result, ensure};
use ochre_client::{Buffer, Gpu, GraphInfo, NodeInfo, Pipeline, Scratch};

use self::source::Source;

const GUARD_WORDS: usize = 4096;
const JUNK: u32 = 0xdead_beef;

/// Scratch memory that starts full of junk, between two guards.
struct Guarded<'a>(Buffer<'a>);

impl<'a> Guarded<'a> {
    fn new(gpu: &'a Gpu, bytes: u64) -> Result<Self> {
        gpu.buffer(&vec![JUNK; bytes as usize / 4 + 2 * GUARD_WORDS]).map(Self)
    }

    fn scratch(&self) -> Scratch {
        Scratch(self.0.address + 4 * GUARD_WORDS as u64, self.0.bytes - 8 * GUARD_WORDS as u64)
    }

    fn check(&self) -> Result<()> {
        let words = self.0.read::<u32>();
        let mut guards = words[..GUARD_WORDS].iter().chain(&words[words.len() - GUARD_WORDS..]);
        ensure!(guards.all(|&word| word == JUNK), "the graph wrote outside its scratch memory");
        Ok(())
    }
}

/// Links nodes, each given with its name and index, that use one storage buffer.
pub fn link(gpu: &Gpu, nodes: &[(&std::ffi::CStr, u32, &Source)]) -> Result<Pipeline> {
    let modules = nodes.iter().map(|node| node.2.assemble()).collect::<Result<Vec<_>>>()?;
    let describe = |(node, spirv): (&(_, _, _), _)| NodeInfo { index: Some(node.1), ..NodeInfo::new(spirv, node.0) };
    let nodes: Vec<_> = nodes.iter().zip(modules.iter().map(Vec::as_slice)).map(describe).collect();
    gpu.graph(GraphInfo {
        nodes: &nodes,
        layout: gpu.pipeline_layout(&[gpu.storage_layout(1)?])?,
        ..Default::default()
    })
}

/// A node that gets one payload of one word, `%n`, for its one invocation.
pub fn thread() -> Source {
    let source = Source::compute(1).mode("CoalescingAMDX").payload("Word", &[("u32", 0)]).input("Word", 1);
    source.then(&source::read("n", "%in", "%_0", 0))
}
