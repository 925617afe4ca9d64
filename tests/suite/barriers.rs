//! Each way to write memory against each way to use it, with only the barrier that Vulkan asks for between them.

use anyhow::Result;
use ash::vk::{self, AccessFlags2 as Access, ImageUsageFlags as Usage, PipelineStageFlags2 as Stages};
use ochre_client::{Buffer, Canvas, Commands, Family, Gpu, GraphicsInfo, PipelineInfo};

use crate::stages::{self, Flavour, SIDE, Stage, fragment, pushed_point, vertex};
use crate::support::{Shader, Uses};

/// One use of what a pair shares: the first words of a buffer, or a canvas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    ComputeStore,
    VertexStore,
    FragmentStore,
    TaskStore,
    Fill,

    ComputeLoad,
    UniformLoad,
    FragmentLoad,
    TaskLoad,
    Attribute,
    Index,
    DispatchArguments,
    DrawArguments,
    Predicate,
    Copy,

    Render,
    ClearColor,
    CopyColor,
    CopyDepth,
}
use Op::*;

const WRITERS: [Op; 5] = [ComputeStore, VertexStore, FragmentStore, TaskStore, Fill];
const READERS: [Op; 10] = [
    ComputeLoad,
    UniformLoad,
    FragmentLoad,
    TaskLoad,
    Attribute,
    Index,
    DispatchArguments,
    DrawArguments,
    Predicate,
    Copy,
];

/// Every pair that conflicts, in both orders.
pub fn pairs() -> Vec<[Op; 2]> {
    let product = |firsts: &[Op], seconds: &[Op]| {
        Vec::from_iter(firsts.iter().flat_map(|&first| seconds.iter().map(move |&second| [first, second])))
    };
    let on_canvas = [ClearColor, CopyColor, CopyDepth];
    let groups = [(&WRITERS[..], &READERS[..]), (&READERS, &WRITERS), (&WRITERS, &WRITERS)];
    let groups = groups.into_iter().chain([(&[Render][..], &on_canvas[..]), (&on_canvas, &[Render])]);
    groups.flat_map(|(firsts, seconds)| product(firsts, seconds)).collect()
}

pub fn device() -> Result<Gpu> {
    Uses(
        "vertexPipelineStoresAndAtomics fragmentStoresAndAtomics VK_EXT_conditional_rendering conditionalRendering
        drawIndirectFirstInstance",
    )
    .and(Flavour::Ext.uses())
    .gpu()
}

const DECORATIONS: &str = "OpDecorate %items ArrayStride 4  OpDecorate %Data Block  OpMemberDecorate %Data 0 Offset 0
    OpDecorate %data DescriptorSet 0  OpDecorate %data Binding 1";
const DECLARATIONS: &str = "%items = OpTypeRuntimeArray %u32  %Data = OpTypeStruct %items
    %data_ptr = OpTypePointer StorageBuffer %Data  %item_ptr = OpTypePointer StorageBuffer %u32
    %data = OpVariable %data_ptr StorageBuffer";

type Recording<'a> = Box<dyn Fn(&Commands) + 'a>;

impl Op {
    pub fn writes(self) -> bool {
        WRITERS.contains(&self) || matches!(self, Render | ClearColor)
    }

    fn scope(self) -> (Stages, Access) {
        let storage = if self.writes() { Access::SHADER_STORAGE_WRITE } else { Access::SHADER_STORAGE_READ };
        let attachments = Access::COLOR_ATTACHMENT_WRITE | Access::DEPTH_STENCIL_ATTACHMENT_WRITE;
        match self {
            ComputeStore | ComputeLoad | UniformLoad => (Stages::COMPUTE_SHADER, storage),
            VertexStore => (Stages::VERTEX_SHADER, storage),
            FragmentStore | FragmentLoad => (Stages::FRAGMENT_SHADER, storage),
            TaskStore | TaskLoad => (Stages::TASK_SHADER_EXT, storage),
            Fill | ClearColor => (Stages::ALL_TRANSFER, Access::TRANSFER_WRITE),
            // RADV waits for nothing after the two halves of this stage.
            Attribute => (Stages::VERTEX_INPUT, Access::VERTEX_ATTRIBUTE_READ),
            Index => (Stages::VERTEX_INPUT, Access::INDEX_READ),
            DispatchArguments | DrawArguments => (Stages::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ),
            Predicate => (Stages::CONDITIONAL_RENDERING_EXT, Access::CONDITIONAL_RENDERING_READ_EXT),
            Copy | CopyColor | CopyDepth => (Stages::COPY, Access::TRANSFER_READ),
            Render => (
                Stages::EARLY_FRAGMENT_TESTS | Stages::LATE_FRAGMENT_TESTS | Stages::COLOR_ATTACHMENT_OUTPUT,
                attachments,
            ),
        }
    }

    /// Shader text that stores 1 to the word at `index`, or loads that, and leaves it in `result`.
    fn access(self, index: &str, result: &str) -> String {
        let at = format!("%item = OpAccessChain %item_ptr %data %_0 {index}");
        match self.writes() {
            true => format!("{at}  OpStore %item %_1  {result} = OpCopyObject %u32 %_1"),
            false => format!("{at}  {result} = OpLoad %u32 %item"),
        }
    }

    fn decorations(self) -> String {
        format!("{DECORATIONS}  {}", if self.writes() { "" } else { "OpDecorate %data NonWritable" })
    }

    fn stages(self) -> Vec<Stage> {
        let with_data = |stage: Stage| stage.with("", &self.decorations(), DECLARATIONS);
        let point = |value: &str| {
            vertex(&format!("%pixel = OpCopyObject %u32 %VertexIndex  %depth = OpCopyObject %u32 %_0  {value}"))
        };
        match self {
            VertexStore => vec![with_data(point(&self.access("%VertexIndex", "%value")))],
            Attribute => vec![point("%value = OpCopyObject %u32 %attribute")],
            FragmentStore | FragmentLoad => {
                let body = format!("%index = OpLoad %u32 %value  {}", self.access("%index", "%word"));
                vec![point("%value = OpCopyObject %u32 %VertexIndex"), with_data(fragment(&body))]
            }
            TaskStore | TaskLoad => {
                let body = self.access("%LocalInvocationIndex", "%word")
                    + "  %groups = OpGroupNonUniformBroadcastFirst %u32 %_3 %word";
                let task = Flavour::Ext.task(8, None, &body).with("OpCapability GroupNonUniformBallot", "", "");
                vec![
                    with_data(task),
                    Flavour::Ext.point(None, "%pixel = OpCopyObject %u32 %_0  %value = OpCopyObject %u32 %_1"),
                ]
            }
            _ => vec![pushed_point()],
        }
    }

    /// Besides `data` and `shared`, it uses only what it makes itself.
    fn prepare<'a>(self, gpu: &'a Gpu, data: Buffer<'a>, shared: &'a Canvas) -> Result<Recording<'a>> {
        let (own, device) = (gpu.buffer(&[0u32; stages::PIXELS])?, &gpu.device);
        let sets = [gpu.storage_layout(2)?];
        Ok(match self {
            Fill => Box::new(move |it| unsafe { device.cmd_fill_buffer(it.handle, data.handle, 0, 32, 1) }),
            Copy => Box::new(move |it| unsafe {
                device.cmd_copy_buffer(it.handle, data.handle, own.handle, &[vk::BufferCopy::default().size(32)])
            }),
            CopyColor => Box::new(move |it| it.copy_from_image(shared.picture, own, shared.picture.level(0))),
            CopyDepth => Box::new(move |it| it.copy_from_image(shared.depth, own, shared.depth.level(0))),
            ClearColor => Box::new(move |it| unsafe {
                let (image, layout) = (shared.picture, vk::ImageLayout::GENERAL);
                device.cmd_clear_color_image(it.handle, image.handle, layout, &Default::default(), &[image.whole()])
            }),
            Render => Box::new(move |it| it.render(shared, 1, || {})),
            ComputeStore | ComputeLoad | UniformLoad | DispatchArguments | Predicate => {
                let body = match self {
                    ComputeStore | ComputeLoad => self.access("%x", "%result"),
                    UniformLoad => self.access("%_0", "%result"),
                    _ => "%result = OpCopyObject %u32 %x".into(),
                };
                let decorations = &self.decorations();
                let shader = Shader { interface: "%data", decorations, declarations: DECLARATIONS, body: &body };
                let pipeline = gpu.pipeline(PipelineInfo::new(&shader.assemble()?, &sets))?;
                Box::new(move |it| {
                    it.bind(pipeline, &[own, data]);
                    match self {
                        DispatchArguments => unsafe { device.cmd_dispatch_indirect(it.handle, data.handle, 0) },
                        Predicate => it.conditionally(data, false, || it.dispatch([1; 3])),
                        _ => it.dispatch([1; 3]),
                    }
                })
            }
            _ => self.prepare_draw(gpu, [own, data], &sets)?,
        })
    }

    fn prepare_draw<'a>(
        self,
        gpu: &'a Gpu,
        buffers @ [_, data]: [Buffer<'a>; 2],
        sets: &[vk::DescriptorSetLayout],
    ) -> Result<Recording<'a>> {
        let (canvas, device) = (gpu.canvas([SIDE; 2], 1, 0)?, &gpu.device);
        let bindings = [vk::VertexInputBindingDescription::default().stride(4)];
        let attributes = [vk::VertexInputAttributeDescription::default().format(vk::Format::R32_UINT)];
        let mut info = GraphicsInfo { sets, ..Default::default() };
        if self == Attribute {
            info.vertex_input =
                info.vertex_input.vertex_binding_descriptions(&bindings).vertex_attribute_descriptions(&attributes);
        }
        let pipeline = stages::pipeline(gpu, &canvas, &self.stages(), info)?;
        Ok(Box::new(move |it| unsafe {
            it.bind_graphics(pipeline, &buffers);
            it.push(pipeline, &[0u32; 2]);
            device.cmd_bind_vertex_buffers(it.handle, 0, &[data.handle], &[0]);
            device.cmd_bind_index_buffer(it.handle, data.handle, 0, vk::IndexType::UINT32);
            it.render(&canvas, 0, || match self {
                TaskStore | TaskLoad => it.draw_meshes([1; 3]),
                Index => device.cmd_draw_indexed(it.handle, 8, 1, 0, 0, 0),
                DrawArguments => device.cmd_draw_indirect(it.handle, data.handle, 0, 1, 0),
                _ => device.cmd_draw(it.handle, 8, 1, 0, 0),
            });
        }))
    }
}

/// Runs both in one command buffer, and returns the first word of the buffer that they share.
pub fn run(gpu: &Gpu, pair: [Op; 2], has_barrier: bool) -> Result<u32> {
    let data = gpu.buffer(&[0u32; 64])?;
    let canvas = gpu.canvas_with([SIDE; 2], 1, 0, vk::Format::D32_SFLOAT, Usage::TRANSFER_SRC | Usage::TRANSFER_DST)?;
    let (first, second) = (pair[0].prepare(gpu, data, &canvas)?, pair[1].prepare(gpu, data, &canvas)?);
    let [(after, writes), (before, uses)] = pair.map(Op::scope);
    let barrier = vk::MemoryBarrier2::default().src_stage_mask(after).dst_stage_mask(before);
    let barriers = [if pair[0].writes() { barrier.src_access_mask(writes).dst_access_mask(uses) } else { barrier }];
    gpu.run(Family::Graphics, |commands| {
        first(commands);
        if has_barrier {
            let info = vk::DependencyInfo::default().memory_barriers(&barriers);
            unsafe { gpu.device.cmd_pipeline_barrier2(commands.handle, &info) };
        }
        second(commands);
    })?;
    Ok(data.read()[0])
}

#[test]
fn the_narrowest_barrier_orders_each_pair() -> Result<()> {
    for pair in pairs() {
        println!("{pair:?}");
        let written = run(&device()?, pair, true)?;
        assert_eq!(written, u32::from(pair.iter().any(|op| WRITERS.contains(op))), "{pair:?}");
    }
    Ok(())
}
