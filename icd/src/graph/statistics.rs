//! With `OCHRE_SIM=stats`, the scheduler counts what each node has run, and the totals are printed when the graph is
//! destroyed. The simulator cannot do that itself: it sees only dispatches.

use bytemuck::Zeroable;
use ochre_hw::word_list::WordList;
use ochre_nodes::{Graph, abi};
use ochre_winsys::Block;

use crate::Result;
use crate::device::Device;
use crate::error::report;

/// An [`abi::Statistics`] for each queue.
pub struct Statistics(Block);

fn blank(graph: &Graph) -> Vec<abi::Statistics> {
    vec![Zeroable::zeroed(); graph.queues().len()]
}

impl Statistics {
    pub fn if_asked(device: &Device, graph: &Graph) -> Result<Option<Self>> {
        // The simulator complains of unknown words, so this does not.
        let list = WordList { variable: "OCHRE_SIM", words: &[("stats", "")] };
        let is_asked = list.parse(&ochre_hw::environment::variable(list.variable).to_string_lossy()).has("stats");
        let totals = (is_asked && !graph.queues().is_empty()).then(|| device.heaps.watched.upload(&blank(graph)));
        Ok(totals.transpose()?.map(Self))
    }

    pub fn address(&self) -> u64 {
        self.0.address()
    }

    pub fn report(&self, graph: &Graph) {
        let mut totals = blank(graph);
        self.0.span().read(0, &mut totals);
        for (node, queues) in graph.nodes() {
            let sum = |count: fn(abi::Statistics) -> u32| -> u64 {
                queues.iter().map(|&queue| u64::from(count(totals[queue as usize]))).sum()
            };
            let (payloads, workgroups) = (sum(|it| it.payloads), sum(|it| it.workgroups));
            report(format_args!("node {node} ran {payloads} payloads in {workgroups} workgroups"));
        }
    }
}
