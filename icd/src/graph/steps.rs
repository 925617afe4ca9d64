//! Records the loop that runs a graph.
//!
//! ```text
//! plan ──> search for the step ──> none ────────────────────────────> done
//!  ^                          ├──> launch the nodes of one level ──┬─> done, if the planner saw that it is the last
//!  │                          └──> copy inputs ──┐                 │
//!  └─────────────────────────────────────────────┴─────────────────┘
//! ```
//!
//! The GPU writes only arguments, never packets, so the command buffer can be submitted again.

use std::ops::Range;

use ochre_hw::pm4;
use ochre_hw::regs::{ComputeUserData, Reg, Register};
use ochre_ir::abi::UserData;
use ochre_nodes::abi::{self, Arguments, Control, QueueState};

use super::flow::{Ending, Flow, Label};
use super::{Code, LinkedGraph};
use crate::command::CommandBuffer;
use crate::command::bindings::BindPoint;
use crate::command::compute::Grid;
use crate::command::flush::Flush;
use crate::command::stream::Stream;
use crate::descriptor::layout::LayoutSizes;
use crate::kernels::Kernel;
use crate::pipeline::program::Program;

/// Before a graph, and between the planner and the nodes.
const BARRIER: Flush = Flush::WAIT_COMPUTE.union(Flush::HOLD_PREFETCH).union(Flush::FOR_SHADERS);
/// The planner reads what nodes wrote past the caches, which the barrier after it invalidates for the next nodes.
const AFTER_NODES: Flush = Flush::WAIT_COMPUTE;
/// More than the launch of a compute node takes.
const LAUNCH_DWORDS: usize = 128;

/// What one queue's workgroups are told.
#[derive(Clone, Copy)]
pub struct Launch {
    scratch: u64,
    routes: u32,
    /// The address of its [`QueueState`].
    state: u64,
}

impl Launch {
    /// The address of its indirect arguments.
    pub fn groups(self) -> u64 {
        self.state + u64::from(QueueState::groups.offset)
    }

    /// Sets the [`UserData::Node`] registers among those that start at `first`.
    pub fn set_registers(self, stream: &mut Stream, first: Reg, contents: &[UserData]) {
        let known = [
            (abi::SCRATCH[0], self.scratch as u32),
            (abi::SCRATCH[1], (self.scratch >> 32) as u32),
            (abi::ROUTES, self.routes),
        ];
        let planned = [(abi::INPUT, QueueState::input.offset), (abi::EXTENT, QueueState::extent.offset)];
        let register = |data| contents.iter().position(|&it| it == data).map(|index| first.plus(index as u32));
        for (register, value) in known.into_iter().filter_map(|(data, value)| Some((register(data)?, value))) {
            stream.set_registers(register, &[value]);
        }
        for (register, offset) in planned.into_iter().filter_map(|(data, offset)| Some((register(data)?, offset))) {
            let address = self.state + u64::from(offset);
            stream.packet(pm4::LoadShRegIndex { address, first_reg: register.offset(), pairs: false, count: 1 });
        }
    }
}

struct Recorder<'a> {
    cmd: &'a mut CommandBuffer,
    graph: &'static LinkedGraph,
    arguments: Arguments,
    flow: Flow,
    plan: Label,
}

/// Records a dispatch of a graph that has at least one node.
pub fn record(cmd: &mut CommandBuffer, graph: &'static LinkedGraph, arguments: Arguments) {
    // Whatever is owed from before must not end up on a path that may be skipped.
    cmd.pending |= BARRIER;
    cmd.flush();
    cmd.wait_for_tasks();
    let (was_drawing, mut flow) = (cmd.graphics.is_busy, Flow::new());
    let (plan, search) = (flow.label(), flow.label());
    let mut recorder = Recorder { cmd, graph, arguments, flow, plan };
    recorder.plan(true);
    recorder.end(Ending::Jump(search), plan);
    AFTER_NODES.emit(&mut recorder.cmd.stream);
    recorder.plan(false);
    recorder.end(Ending::Jump(search), search);
    let deepest = graph.graph.queues().last().map_or(0, |queue| queue.level);
    recorder.search(&Vec::from_iter((abi::STEP_NONE..=deepest).chain([abi::STEP_COPY])), Flow::AFTER);
    recorder.flow.finish(&mut recorder.cmd.stream);
    cmd.graphics.is_busy |= was_drawing;
    cmd.after_launch();
}

impl Recorder<'_> {
    /// No block may count on the registers that another has set.
    fn end(&mut self, ending: Ending, next: Label) {
        self.cmd.flush();
        self.cmd.forget_compute_registers();
        self.flow.end(&mut self.cmd.stream, ending, next);
    }

    fn in_scratch(&self, offset: u32) -> u64 {
        self.arguments.scratch + u64::from(offset)
    }

    fn plan(&mut self, is_first: bool) {
        self.cmd.run_kernel(Kernel::PlanGraph, &Arguments { is_first: is_first.into(), ..self.arguments }, [1; 3]);
        BARRIER.emit(&mut self.cmd.stream);
    }

    /// Halves `steps` until one is left, and records that. Leaves `next` open.
    fn search(&mut self, steps: &[u32], next: Label) {
        let (lower, upper) = steps.split_at(steps.len() / 2);
        if lower.is_empty() {
            let ending = self.step(upper[0]);
            return self.end(ending, next);
        }
        let to = [self.flow.label(), self.flow.label()];
        self.end(Ending::Branch { address: self.in_scratch(Control::step.offset), bound: upper[0], to }, to[0]);
        self.search(lower, to[1]);
        self.search(upper, next);
    }

    fn step(&mut self, step: u32) -> Ending {
        match step {
            abi::STEP_NONE => return Ending::Jump(Flow::AFTER),
            abi::STEP_COPY => self.copy_inputs(),
            level => {
                let before = |level| self.graph.graph.queues().partition_point(|queue| queue.level < level);
                self.launch_level(before(level)..before(level + 1));
            }
        }
        Ending::Branch { address: self.in_scratch(Control::is_last.offset), bound: 1, to: [self.plan, Flow::AFTER] }
    }

    fn copy_inputs(&mut self) {
        let (device, grid) = (self.cmd.device, Grid::InvocationsAt(self.in_scratch(Control::copy_invocations.offset)));
        if let Some(program) = self.cmd.check(device.kernels.get(device, Kernel::CopyGraphInputs)) {
            self.cmd.run_program(program, bytemuck::cast_slice(&[self.arguments]), grid);
        }
    }

    fn launch_level(&mut self, queues: Range<usize>) {
        let mut draws = false;
        for queue in queues {
            let (code, routes) = &self.graph.queues[queue];
            let (scratch, state) = (self.arguments.scratch, self.in_scratch(self.graph.graph.state(queue)));
            let launch = Launch { scratch, routes: self.arguments.queues + routes, state };
            match &**code {
                Code::Compute(program, sizes) => self.dispatch(program, *sizes, launch),
                Code::Mesh(pipeline) => {
                    // A draw's state is too long to jump over with one packet.
                    let to @ [after, draw] = [self.flow.label(), self.flow.label()];
                    self.end(Ending::Branch { address: launch.groups(), bound: 1, to }, draw);
                    self.cmd.with_graph_bindings(|cmd| cmd.draw_node(pipeline, launch));
                    self.end(Ending::Jump(after), after);
                    draws = true;
                }
            }
        }
        // The next step, or the next dispatch, overwrites what the draws read.
        if draws {
            Flush::WAIT_DRAWS.emit(&mut self.cmd.stream);
        }
    }

    fn dispatch(&mut self, program: &Program, sizes: LayoutSizes, launch: Launch) {
        let cmd = &mut *self.cmd;
        cmd.flush();
        let skip = cmd.stream.begin_skip(LAUNCH_DWORDS);
        cmd.load(program);
        cmd.set_user_data(program, |cmd, data| cmd.user_register(BindPoint::Graph, data, sizes));
        launch.set_registers(&mut cmd.stream, ComputeUserData::REG, &program.user_data);
        cmd.launch_indirect(launch.groups(), program.initiator());
        cmd.stream.end_skip(skip, launch.groups());
        cmd.forget_compute_registers();
    }
}
