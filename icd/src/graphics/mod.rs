//! Drawing: graphics pipelines, their state, rendering, and task and mesh shaders.
//!
//! Commands that set state only record it and mark it in one dirty mask. A draw turns what is dirty into registers.

pub mod clear;
pub mod draw;
mod emit;
pub mod gang;
pub mod mesh;
mod node;
pub mod pass;
pub mod pipeline;
pub mod preamble;
pub mod rendering;
pub mod rings;
pub mod samples;
pub mod set;
mod state;
pub mod subpass;
pub mod target;
pub mod vertex;

use ochre_ir::abi::UserData;
use ochre_stages::MAX_ATTRIBUTES;
use ochre_winsys::Span;

use crate::Error;
use crate::command::CommandBuffer;
use crate::command::bindings::BindPoint;
use crate::descriptor::layout::LayoutSizes;
use pipeline::GraphicsPipeline;
use pipeline::shaders::{Shaders, UserRegisters};
use rendering::Rendering;
use state::{Dirty, State};
use vertex::{IndexBuffer, VertexBuffer};

pub const MAX_VIEWPORTS: usize = 16;
/// With more samples, fragments are single pixels. RADV keeps to the same limit.
pub const MAX_COARSE_SAMPLES: u32 = 4;
pub const MAX_COLOR_ATTACHMENTS: usize = 8;
pub const MAX_VERTEX_BUFFERS: usize = MAX_ATTRIBUTES;

/// What decides where attributes lie.
const VERTEX_FETCH: Dirty = Dirty::VERTEX_INPUT.union(Dirty::STRIDES).union(Dirty::VERTEX_BUFFERS);

/// The graphics side of a command buffer.
pub struct Graphics {
    state: State,
    dirty: Dirty,
    pipeline: Option<&'static GraphicsPipeline>,
    /// What the registers describe, if that is known.
    shaders: Option<&'static Shaders>,
    vertex_buffers: [VertexBuffer; MAX_VERTEX_BUFFERS],
    /// The pointer to the descriptors made of them.
    vertex_attributes: u32,
    /// The locations of the attributes that are fetched a channel at a time.
    split_attributes: u32,
    index_buffer: IndexBuffer,
    rendering: Rendering,
    pass: subpass::Instance,
    /// The first vertex, first instance and instance count that the hardware holds, if they are known.
    draw_parameters: Option<[u32; 3]>,
    counts_samples: bool,
    /// Draws may be running, or have results in the colour and depth caches. An earlier command buffer may have drawn.
    pub is_busy: bool,
}

impl Default for Graphics {
    fn default() -> Self {
        Self {
            state: State::default(),
            dirty: Dirty::all(),
            pipeline: None,
            shaders: None,
            vertex_buffers: Default::default(),
            vertex_attributes: 0,
            split_attributes: 0,
            index_buffer: IndexBuffer::default(),
            rendering: Rendering::default(),
            pass: subpass::Instance::default(),
            draw_parameters: None,
            counts_samples: false,
            is_busy: true,
        }
    }
}

impl Graphics {
    pub fn bind(&mut self, pipeline: &'static GraphicsPipeline) {
        if !self.pipeline.is_some_and(|bound| std::ptr::eq(bound, pipeline)) {
            self.pipeline = Some(pipeline);
            self.dirty |= Dirty::PIPELINE;
        }
        self.dirty |= self.state.copy(&pipeline.state, pipeline.fixed);
    }

    pub fn user_data_changed(&mut self) {
        self.dirty |= Dirty::USER_DATA;
    }

    /// After a secondary command buffer.
    pub fn forget_registers(&mut self) {
        (self.dirty, self.shaders, self.is_busy) = (Dirty::all(), None, true);
    }

    /// Turns the counting for occlusion queries on or off.
    pub fn count_samples(&mut self, counts: bool) {
        self.counts_samples = counts;
        self.dirty |= Dirty::OCCLUSION;
    }

    /// How many consecutive queries one use takes.
    pub fn queries_per_use(&self) -> u32 {
        self.rendering.formats.view_mask.count_ones().max(1)
    }
}

impl CommandBuffer {
    /// Does all that comes before a draw with the bound pipeline.
    #[inline(always)]
    fn prepare_draw(&mut self) -> Option<&'static Shaders> {
        self.flush();
        self.graphics.is_busy = true;
        if self.graphics.dirty.is_empty() { self.graphics.shaders } else { self.load_graphics_pipeline() }
    }

    #[inline(never)]
    fn load_graphics_pipeline(&mut self) -> Option<&'static Shaders> {
        let Some(pipeline) = self.graphics.pipeline else {
            self.fail(Error::UNKNOWN.because("a draw was recorded with no graphics pipeline bound"));
            return None;
        };
        if self.graphics.dirty.intersects(VERTEX_FETCH) {
            let split = self.graphics.state.split_attributes(&self.graphics.vertex_buffers);
            if std::mem::replace(&mut self.graphics.split_attributes, split) != split {
                self.graphics.dirty |= Dirty::PIPELINE;
            }
        }
        let shaders = match self.graphics.shaders {
            Some(shaders) if !self.graphics.dirty.intersects(Dirty::PIPELINE | pipeline.selects_code) => shaders,
            _ => self.check(pipeline.shaders(self.device, &self.graphics.state, self.graphics.split_attributes))?,
        };
        self.emit_state(shaders, pipeline.sizes)?;
        Some(shaders)
    }

    /// Writes the registers of everything that is dirty.
    fn emit_state(&mut self, shaders: &'static Shaders, sizes: LayoutSizes) -> Option<()> {
        let mut dirty = std::mem::take(&mut self.graphics.dirty);
        if !self.graphics.shaders.is_some_and(|loaded| std::ptr::eq(loaded, shaders)) {
            self.needs.attribute_ring = Some(self.check(self.device.rings.attributes(self.device))?);
            self.needs = self.needs.and(shaders.needs);
            self.stream.emit(&shaders.packets);
            self.graphics.shaders = Some(shaders);
            dirty |= Dirty::SHADERS;
        }
        // Most draws change nothing but their descriptors and push constants.
        if dirty != Dirty::USER_DATA {
            emit::registers(&mut self.stream, self.device, &self.graphics, shaders, dirty);
        }
        if shaders.attributes != 0 && dirty.intersects(Dirty::SHADERS | VERTEX_FETCH) {
            self.graphics.vertex_attributes = self.describe_attributes(shaders.attributes)?;
            dirty |= Dirty::USER_DATA;
        }
        if dirty.intersects(Dirty::SHADERS | Dirty::USER_DATA | shaders.fragment.state) {
            self.graphics.draw_parameters = None;
            if let Some(task) = &shaders.task {
                self.load_task_shader(task, sizes)?;
            }
            for registers in [&shaders.geometry, &shaders.fragment] {
                let place = registers.reserve(&mut self.stream);
                self.fill_graphics_registers(place, registers, sizes);
            }
        }
        Some(())
    }

    #[inline]
    fn fill_graphics_registers(&mut self, place: Option<Span>, registers: &UserRegisters, sizes: LayoutSizes) {
        self.fill_user_registers(place, &registers.contents, |cmd, data| match data {
            UserData::VertexAttributes => cmd.graphics.vertex_attributes,
            UserData::AttributeRing => cmd.needs.attribute_ring.unwrap_or(0) as u32,
            UserData::TaskRings => cmd.needs.task_rings.map_or(0, rings::TaskRings::pointer),
            UserData::SampleLocations(word) => cmd.graphics.state.sample_locations().words()[usize::from(word)],
            UserData::PrimitiveVertices => cmd.graphics.state.assembled().vertices().into(),
            _ => cmd.user_register(BindPoint::Graphics, data, sizes),
        });
    }

    /// Records a draw once for each view.
    #[inline(always)]
    fn for_each_view(&mut self, shaders: &Shaders, mut draw: impl FnMut(&mut Self)) {
        let mut views = self.graphics.rendering.formats.view_mask;
        loop {
            if views != 0 {
                self.set_view(shaders, views.trailing_zeros());
                views &= views - 1;
            }
            draw(self);
            if views == 0 {
                return self.after_launch();
            }
        }
    }

    #[cold]
    fn set_view(&mut self, shaders: &Shaders, view: u32) {
        for register in [shaders.geometry.view_index, shaders.fragment.view_index].into_iter().flatten() {
            self.stream.set_registers(register, &[view]);
        }
        if let Some(register) = shaders.task.as_ref().and_then(|task| task.registers.view_index) {
            self.gang.stream.set_registers(register, &[view]);
        }
    }
}

/// The numbers of the set bits, lowest first.
fn bits(mask: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(u32::trailing_zeros)
}
