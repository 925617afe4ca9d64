//! Draws of an execution graph's mesh nodes.

use ochre_hw::regs::{Register, SpiShaderUserDataGs};

use super::draw::Indirect;
use super::pipeline::GraphicsPipeline;
use crate::command::CommandBuffer;
use crate::graph::Launch;

impl CommandBuffer {
    /// Draws with the node's own pipeline and the command buffer's dynamic state, and leaves both of the command
    /// buffer's as they were. The draw may be skipped, so it neither relies on registers nor leaves any known.
    pub fn draw_node(&mut self, pipeline: &'static GraphicsPipeline, launch: Launch) {
        let theirs = (self.graphics.state.clone(), self.graphics.pipeline);
        self.graphics.forget_registers();
        self.graphics.bind(pipeline);
        if let Some(shaders) = self.prepare_draw() {
            launch.set_registers(&mut self.stream, SpiShaderUserDataGs::REG, &shaders.geometry.contents);
            self.draw_meshes_indirectly(Indirect {
                address: launch.groups(),
                count: 1,
                stride: 0,
                count_address: None,
            });
        }
        (self.graphics.state, self.graphics.pipeline) = theirs;
        self.graphics.forget_registers();
    }
}
