//! The descriptor sets and push constants that a command buffer has bound, and the user registers that come of them.

use ash::vk;
use ochre_ir::abi::{MAX_PUSH_CONSTANT_BYTES, MAX_SETS, UserData};
use ochre_winsys::Span;

use super::CommandBuffer;
use super::stream::Stream;
use crate::Error;
use crate::boundary::In;
use crate::descriptor::layout::{LayoutSizes, PipelineLayout};
use crate::descriptor::template::UpdateTemplate;
use crate::descriptor::write::{Destination, buffer_descriptor};

/// A table's 32-bit pointer and its length, if there is a copy in GPU memory that is up to date.
type Uploaded = Option<(u32, usize)>;

pub struct PushConstants {
    words: [u32; MAX_PUSH_CONSTANT_BYTES as usize / 4],
    pub(super) uploaded: Uploaded,
}

impl Default for PushConstants {
    fn default() -> Self {
        Self { words: [0; _], uploaded: None }
    }
}

#[derive(Clone, Copy)]
pub enum BindPoint {
    Compute,
    Graph,
    Graphics,
    Rays,
}

impl BindPoint {
    pub const COUNT: usize = 4;
}

/// The descriptors of one bind point.
pub struct Bindings {
    sets: [u32; MAX_SETS],
    sets_uploaded: Uploaded,
    dynamic: Vec<[u32; 4]>,
    dynamic_uploaded: Uploaded,
    /// The latest contents of the push descriptor set.
    pushed: Span<'static>,
}

impl Default for Bindings {
    fn default() -> Self {
        Self { sets: [0; _], sets_uploaded: None, dynamic: Vec::new(), dynamic_uploaded: None, pushed: Span::EMPTY }
    }
}

impl Bindings {
    /// Forgets the memory of an earlier recording. Stale pointers to sets can stay, as no shader may use them.
    pub(super) fn reset(&mut self) {
        (self.sets_uploaded, self.dynamic_uploaded, self.pushed) = (None, None, Span::EMPTY);
    }
}

/// Grows the table of dynamic buffers to the size that a layout gives it.
fn at_least(dynamic: &mut Vec<[u32; 4]>, length: usize) -> &mut [[u32; 4]] {
    dynamic.resize(dynamic.len().max(length), [0; 4]);
    dynamic
}

impl CommandBuffer {
    /// What a user register must hold. What differs from one launch to the next is left to the launch.
    #[inline(always)]
    pub fn user_register(&mut self, point: BindPoint, data: UserData, sizes: LayoutSizes) -> u32 {
        match data {
            UserData::Set(set) => self.bindings[point as usize].sets[usize::from(set)],
            UserData::PushWord(word) => self.push_constants.words[usize::from(word)],
            _ => self.table_pointer(point as usize, data, sizes),
        }
    }

    /// Writes the values of user registers to the place that a stream has reserved for them.
    #[inline(always)]
    pub fn fill_user_registers(
        &mut self,
        place: Option<Span>,
        contents: &[UserData],
        mut value: impl FnMut(&mut Self, UserData) -> u32,
    ) {
        let Some(place) = place else { return };
        for (index, &data) in contents.iter().enumerate() {
            place.write(4 * index, &[value(self, data)]);
        }
    }

    /// The push constants that a pipeline can read, and the pointers to its sets.
    #[inline]
    pub fn bound_words(&self, point: BindPoint, sizes: LayoutSizes) -> (&[u32], &[u32; MAX_SETS]) {
        (&self.push_constants.words[..sizes.push_constant_words], &self.bindings[point as usize].sets)
    }

    #[inline(never)]
    fn table_pointer(&mut self, point: usize, data: UserData, sizes: LayoutSizes) -> u32 {
        match data {
            UserData::PushConstants => self
                .table(sizes.push_constant_words, |cmd| (&mut cmd.push_constants.uploaded, &cmd.push_constants.words)),
            UserData::SetTable => self.table(MAX_SETS, |cmd| {
                let Bindings { sets_uploaded, sets, .. } = &mut cmd.bindings[point];
                (sets_uploaded, sets)
            }),
            UserData::DynamicBuffers => self.table(4 * sizes.dynamic_buffers, |cmd| {
                let Bindings { dynamic_uploaded, dynamic, .. } = &mut cmd.bindings[point];
                (dynamic_uploaded, at_least(dynamic, sizes.dynamic_buffers).as_flattened())
            }),
            _ => 0,
        }
    }

    /// Has draws use the execution graph's descriptors.
    pub fn with_graph_bindings(&mut self, record: impl FnOnce(&mut Self)) {
        self.bindings.swap(BindPoint::Graph as usize, BindPoint::Graphics as usize);
        record(self);
        self.bindings.swap(BindPoint::Graph as usize, BindPoint::Graphics as usize);
    }

    /// Lends the first push constants to one of the driver's own shaders.
    pub fn with_push_constants(&mut self, words: [u32; 4], record: impl FnOnce(&mut Self)) {
        let theirs: [u32; 4] = std::array::from_fn(|i| self.push_constants.words[i]);
        push(self, 0, bytemuck::bytes_of(&words));
        record(self);
        push(self, 0, bytemuck::bytes_of(&theirs));
    }

    /// A pointer to a copy of the first `words` of a table, which is uploaded again only when it has to be.
    fn table(&mut self, words: usize, table: impl Fn(&mut Self) -> (&mut Uploaded, &[u32])) -> u32 {
        if let Some((pointer, _)) = table(self).0.filter(|&(_, length)| length >= words) {
            return pointer;
        }
        let Some(space) = self.allocate(4 * words.max(1)) else { return 0 };
        let (uploaded, contents) = table(self);
        space.write(0, &contents[..words]);
        uploaded.insert((space.address() as u32, words)).0
    }

    /// The bindings of a bind point, about to be changed.
    #[inline(always)]
    fn bindings(&mut self, point: vk::PipelineBindPoint) -> Option<&mut Bindings> {
        let bindings = match point {
            vk::PipelineBindPoint::COMPUTE => {
                self.compute.user_data_changed();
                &mut self.bindings[BindPoint::Compute as usize]
            }
            vk::PipelineBindPoint::EXECUTION_GRAPH_AMDX => &mut self.bindings[BindPoint::Graph as usize],
            vk::PipelineBindPoint::GRAPHICS => {
                self.graphics.user_data_changed();
                &mut self.bindings[BindPoint::Graphics as usize]
            }
            vk::PipelineBindPoint::RAY_TRACING_KHR => &mut self.bindings[BindPoint::Rays as usize],
            _ => {
                refuse(&mut self.stream, point);
                return None;
            }
        };
        bindings.sets_uploaded = None;
        Some(bindings)
    }

    /// Binds a new copy of the push descriptor set, since earlier commands still point to the old one.
    fn push_set(
        &mut self,
        point: vk::PipelineBindPoint,
        layout: &PipelineLayout,
        set: u32,
        write: impl FnOnce(Destination),
    ) {
        let Some(layout) = &layout.sets[set as usize].layout else { return };
        let Some(memory) = self.allocate(layout.bytes(None) as usize) else { return };
        let Some(bindings) = self.bindings(point) else { return };
        memory.copy_from(bindings.pushed.part(0, bindings.pushed.bytes().min(memory.bytes())));
        layout.write_immutable_samplers(memory);
        write(Destination { layout, memory, dynamic: &[] });
        (bindings.pushed, bindings.sets[set as usize]) = (memory, memory.address() as u32);
    }
}

#[cold]
fn refuse(stream: &mut Stream, point: vk::PipelineBindPoint) {
    stream.fail(Error::unsupported(format_args!("the {point:?} bind point")));
}

/// The bind points that `VK_KHR_maintenance6` means by a set of stages.
fn bind_points(stages: vk::ShaderStageFlags) -> impl Iterator<Item = vk::PipelineBindPoint> {
    use vk::{PipelineBindPoint as Point, ShaderStageFlags as Stages};
    let graphics = Stages::ALL_GRAPHICS | Stages::TASK_EXT | Stages::MESH_EXT;
    let points = [
        (Stages::COMPUTE, Point::COMPUTE),
        (Stages::COMPUTE, Point::EXECUTION_GRAPH_AMDX),
        (graphics, Point::GRAPHICS),
        (crate::rays::pipeline::ALL_STAGES, Point::RAY_TRACING_KHR),
    ];
    points.into_iter().filter(move |(own, _)| stages.intersects(*own)).map(|(_, point)| point)
}

/// `vkCmdBindDescriptorSets`
#[inline]
pub fn bind_sets(
    cmd: &mut CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    first: u32,
    sets: In<[vk::DescriptorSet]>,
    offsets: &[u32],
) {
    let Some(bindings) = cmd.bindings(point) else { return };
    for (pointer, set) in bindings.sets[first as usize..].iter_mut().zip(sets.objects()) {
        if let Some(set) = set {
            *pointer = set.memory.address() as u32;
        }
    }
    if !offsets.is_empty() {
        bind_dynamic_buffers(bindings, layout, first, sets, offsets);
    }
}

#[inline(never)]
fn bind_dynamic_buffers(
    bindings: &mut Bindings,
    layout: &PipelineLayout,
    first: u32,
    sets: In<[vk::DescriptorSet]>,
    offsets: &[u32],
) {
    let (table, mut offsets) = (at_least(&mut bindings.dynamic, layout.sizes.dynamic_buffers), offsets.iter());
    for (place, set) in layout.sets[first as usize..].iter().zip(sets.objects()) {
        let Some(set) = set else { continue };
        for (index, (buffer, &offset)) in set.dynamic.iter().zip(&mut offsets).enumerate() {
            table[place.first_dynamic as usize + index] = match buffer.get() {
                (0, _) => [0; 4],
                (address, bytes) => buffer_descriptor(address + u64::from(offset), bytes),
            };
        }
    }
    bindings.dynamic_uploaded = None;
}

/// `vkCmdBindDescriptorSets2`
pub fn bind_sets2(cmd: &mut CommandBuffer, info: In<vk::BindDescriptorSetsInfoKHR>) {
    let Some(layout) = info.layout() else { return };
    for point in bind_points(info.stage_flags) {
        bind_sets(cmd, point, layout, info.first_set, info.descriptor_sets(), info.dynamic_offsets());
    }
}

#[inline]
fn push(cmd: &mut CommandBuffer, offset: u32, data: &[u8]) {
    bytemuck::bytes_of_mut(&mut cmd.push_constants.words)[offset as usize..][..data.len()].copy_from_slice(data);
    cmd.push_constants.uploaded = None;
    cmd.compute.user_data_changed();
    cmd.graphics.user_data_changed();
}

/// `vkCmdPushConstants`
#[inline]
pub fn push_constants(
    cmd: &mut CommandBuffer,
    _: vk::PipelineLayout,
    _: vk::ShaderStageFlags,
    offset: u32,
    data: &[u8],
) {
    push(cmd, offset, data);
}

/// `vkCmdPushConstants2`
pub fn push_constants2(cmd: &mut CommandBuffer, info: In<vk::PushConstantsInfoKHR>) {
    push(cmd, info.offset, info.values());
}

/// `vkCmdPushDescriptorSet`
pub fn push_descriptors(
    cmd: &mut CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    set: u32,
    writes: In<[vk::WriteDescriptorSet]>,
) {
    cmd.push_set(point, layout, set, |destination| writes.iter().for_each(|write| destination.apply(write)));
}

/// `vkCmdPushDescriptorSet2`
pub fn push_descriptors2(cmd: &mut CommandBuffer, info: In<vk::PushDescriptorSetInfoKHR>) {
    let Some(layout) = info.layout() else { return };
    bind_points(info.stage_flags)
        .for_each(|point| push_descriptors(cmd, point, layout, info.set, info.descriptor_writes()));
}

/// `vkCmdPushDescriptorSetWithTemplate`
///
/// # Safety
/// `data` must suit [`UpdateTemplate::apply`].
pub unsafe fn push_with_template(
    cmd: &mut CommandBuffer,
    template: &UpdateTemplate,
    layout: &PipelineLayout,
    set: u32,
    data: *const u8,
) {
    // SAFETY: the caller's promise.
    cmd.push_set(template.bind_point, layout, set, |destination| unsafe { template.apply(destination, data) });
}

/// `vkCmdPushDescriptorSetWithTemplate2`
pub fn push_with_template2(cmd: &mut CommandBuffer, info: In<vk::PushDescriptorSetWithTemplateInfoKHR>) {
    let Some(layout) = info.layout() else { return };
    // SAFETY: the data of a valid input suits its template.
    unsafe { push_with_template(cmd, info.descriptor_update_template(), layout, info.set, info.p_data.cast()) };
}

/// `vkCmdBindDescriptorBuffersEXT`
pub fn bind_buffers(cmd: &mut CommandBuffer, infos: In<[vk::DescriptorBufferBindingInfoEXT]>) {
    cmd.descriptor_buffers.iter_mut().zip(infos.get()).for_each(|(pointer, info)| *pointer = info.address as u32);
}

/// `vkCmdSetDescriptorBufferOffsetsEXT`
pub fn set_offsets(
    cmd: &mut CommandBuffer,
    point: vk::PipelineBindPoint,
    _: vk::PipelineLayout,
    first: u32,
    buffers: &[u32],
    offsets: &[u64],
) {
    let starts = cmd.descriptor_buffers;
    let Some(bindings) = cmd.bindings(point) else { return };
    for (set, (&buffer, &offset)) in bindings.sets[first as usize..].iter_mut().zip(buffers.iter().zip(offsets)) {
        *set = starts[buffer as usize] + offset as u32;
    }
}

/// `vkCmdSetDescriptorBufferOffsets2EXT`
pub fn set_offsets2(cmd: &mut CommandBuffer, info: In<vk::SetDescriptorBufferOffsetsInfoEXT>) {
    for point in bind_points(info.stage_flags) {
        set_offsets(cmd, point, info.layout, info.first_set, info.buffer_indices(), info.offsets());
    }
}

/// `vkCmdBindDescriptorBufferEmbeddedSamplersEXT`
pub fn bind_samplers(cmd: &mut CommandBuffer, point: vk::PipelineBindPoint, layout: &PipelineLayout, set: u32) {
    let Some(layout) = &layout.sets[set as usize].layout else { return };
    let Some(memory) = cmd.allocate(layout.bytes(None) as usize) else { return };
    layout.write_immutable_samplers(memory);
    if let Some(bindings) = cmd.bindings(point) {
        bindings.sets[set as usize] = memory.address() as u32;
    }
}

/// `vkCmdBindDescriptorBufferEmbeddedSamplers2EXT`
pub fn bind_samplers2(cmd: &mut CommandBuffer, info: In<vk::BindDescriptorBufferEmbeddedSamplersInfoEXT>) {
    let Some(layout) = info.layout() else { return };
    bind_points(info.stage_flags).for_each(|point| bind_samplers(cmd, point, layout, info.set));
}
