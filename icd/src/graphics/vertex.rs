//! Vertex and index buffers.
//!
//! A vertex shader fetches each attribute through a typed buffer descriptor of its own, written when a draw needs it.
//! So formats, offsets and strides never reach the compiler, and every fetch is bounds-checked.
//!
//! The exception is an attribute that is split: it has a descriptor for each channel, and the code depends on that.
//! The hardware has no format of three 8- or 16-bit components. And it needs an element aligned to its size, up to four
//! bytes, where Vulkan asks only that each component be.

use ash::vk;
use ochre_hw::Layout;
use ochre_hw::descriptor::{BoundsCheck, BufferDescriptor, Select};
use ochre_hw::format::{Encoding, Format as Data, FormatInfo};
use ochre_hw::regs::IndexType;
use ochre_ir::layout::BUFFER_DESCRIPTOR_BYTES;
use ochre_stages::{MAX_ATTRIBUTES, Rate, attribute_descriptors};

use super::state::{Dirty, State, fill};
use super::{MAX_VERTEX_BUFFERS, bits};
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::command::CommandBuffer;
use crate::format::Format;
use crate::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct VertexInput {
    /// By location.
    attributes: [Attribute; MAX_ATTRIBUTES],
    /// By binding.
    rates: [Rate; MAX_VERTEX_BUFFERS],
    /// The locations of the attributes that have no format in the hardware.
    triples: u32,
    /// The locations of those that Vulkan allows to be misaligned.
    narrow: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Attribute {
    offset: u32,
    binding: u8,
    bytes: u8,
    /// In a triple, that of one component.
    data: Data,
    select: [Select; 4],
}

/// One component of a format whose components are all alike.
fn component_of(format: FormatInfo) -> Option<FormatInfo> {
    let Encoding::Plain(widths @ [first, ..]) = format.encoding else { return None };
    let are_alike = widths.iter().all(|&width| width == first || width == 0);
    are_alike.then_some(FormatInfo { encoding: Encoding::Plain([first, 0, 0, 0]), ..format })
}

/// A descriptor for each channel. All are in range exactly when the whole attribute is.
#[cold]
fn split_up(whole: BufferDescriptor) -> [BufferDescriptor; 4] {
    let component = whole.format.info().and_then(component_of);
    let format = (0..=u8::MAX).map(Data).find(|it| it.info() == component).unwrap_or(whole.format);
    whole.select.map(|channel| {
        // A channel that the format lacks selects a constant.
        let (stored, select) = channel.0.checked_sub(Select::X.0).map_or((0, channel), |stored| (stored, Select::X));
        let address = whole.address + u64::from(u32::from(stored) * component.map_or(0, FormatInfo::bytes));
        BufferDescriptor { address, format, select: [select, Select::ZERO, Select::ZERO, Select::ONE], ..whole }
    })
}

impl VertexInput {
    pub fn rates_by_location(&self) -> [Rate; MAX_ATTRIBUTES] {
        let rate = |it: Attribute| if it.bytes == 0 { Rate::Vertex } else { self.rates[usize::from(it.binding)] };
        self.attributes.map(rate)
    }

    /// Whether the buffers and strides of a draw can decide which attributes are split.
    pub fn may_be_misaligned(&self) -> bool {
        self.narrow != 0
    }
}

impl State {
    /// The locations of the attributes that must be split to be fetched from these buffers.
    #[inline]
    pub(super) fn split_attributes(&self, buffers: &[VertexBuffer; MAX_VERTEX_BUFFERS]) -> u32 {
        let is_misaligned = |&location: &u32| {
            let Attribute { offset, binding, bytes, .. } = self.vertex_input.attributes[location as usize];
            let first = (buffers[usize::from(binding)].address as u32).wrapping_add(offset);
            (first | self.strides[usize::from(binding)]) & (u32::from(bytes.min(4)) - 1) != 0
        };
        let VertexInput { triples, narrow, .. } = self.vertex_input;
        bits(narrow).filter(is_misaligned).fold(triples, |split, location| split | 1 << location)
    }

    pub(super) fn set_binding(&mut self, binding: u32, stride: u32, rate: vk::VertexInputRate, divisor: u32) {
        self.strides[binding as usize] = stride;
        self.vertex_input.rates[binding as usize] =
            if rate == vk::VertexInputRate::INSTANCE { Rate::Instance { divisor } } else { Rate::Vertex };
    }

    pub(super) fn set_attribute(&mut self, location: u32, binding: u32, format: vk::Format, offset: u32) -> Result {
        let first = Format::for_vertices(format)
            .ok_or_else(|| Error::unsupported(format_args!("a vertex attribute of format {format:?}")))?;
        let parts = [(first, offset)]
            .into_iter()
            .chain(Format::for_second_location(format).map(|it| (it, offset + first.bytes())));
        let is_triple = Format::is_split_for_vertices(format);
        let attribute = |(Format { data, select, info, .. }, offset)| Attribute {
            offset,
            binding: binding as u8,
            bytes: info.bytes() as u8 * if is_triple { 3 } else { 1 },
            data,
            select,
        };
        let is_narrow = component_of(first.info).is_some_and(|it| it.bytes() < first.info.buffer_alignment());
        self.vertex_input.triples |= u32::from(is_triple) << location;
        self.vertex_input.narrow |= u32::from(is_narrow) << location;
        fill(&mut self.vertex_input.attributes, location, parts.map(attribute));
        Ok(())
    }
}

/// A null buffer is empty.
#[derive(Clone, Copy, Default)]
pub struct VertexBuffer {
    address: u64,
    bytes: u64,
}

impl VertexBuffer {
    fn new(buffer: Option<&Buffer>, offset: u64, bytes: u64) -> Self {
        buffer.map_or(Self::default(), |it| Self { address: it.address(offset), bytes: it.range(offset, bytes) })
    }

    fn describe(self, attribute: Attribute, stride: u32) -> BufferDescriptor {
        let size = u64::from(attribute.bytes);
        let spare = self.bytes.checked_sub(u64::from(attribute.offset) + size);
        // With no stride, every index is the first element, so bytes are checked instead.
        let (bounds_check, records) = match stride {
            0 => (BoundsCheck::RAW, spare.map(|spare| spare + size)),
            _ => (BoundsCheck::STRUCTURED, spare.map(|spare| spare / u64::from(stride) + 1)),
        };
        let records = records.unwrap_or(0).try_into().unwrap_or(u32::MAX);
        let address = self.address + u64::from(attribute.offset);
        BufferDescriptor {
            bounds_check,
            ..BufferDescriptor::typed(address, stride, records, attribute.data, attribute.select)
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct IndexBuffer {
    pub address: u64,
    pub indices: u32,
    pub index_bytes: u32,
    pub kind: IndexType,
}

impl CommandBuffer {
    /// Uploads a descriptor for each of the locations, and returns the pointer to them.
    pub(super) fn describe_attributes(&mut self, locations: u32) -> Option<u32> {
        let split = self.graphics.split_attributes;
        let table = self.allocate((attribute_descriptors(locations, split) * BUFFER_DESCRIPTOR_BYTES) as usize)?;
        let (state, mut written) = (&self.graphics.state, 0);
        let mut write = |descriptor: BufferDescriptor| {
            table.write(written, &descriptor.pack());
            written += BUFFER_DESCRIPTOR_BYTES as usize;
        };
        for location in bits(locations) {
            let attribute = state.vertex_input.attributes[location as usize];
            let binding = usize::from(attribute.binding);
            let whole = self.graphics.vertex_buffers[binding].describe(attribute, state.strides[binding]);
            match split >> location & 1 {
                0 => write(whole),
                _ => split_up(whole).into_iter().for_each(&mut write),
            }
        }
        Some(table.address() as u32)
    }
}

/// `vkCmdBindVertexBuffers`
pub fn bind_buffers(cmd: &mut CommandBuffer, first: u32, buffers: In<[vk::Buffer]>, offsets: &[u64]) {
    bind_buffers2(cmd, first, buffers, offsets, &[], &[]);
}

/// `vkCmdBindVertexBuffers2`
pub fn bind_buffers2(
    cmd: &mut CommandBuffer,
    first: u32,
    buffers: In<[vk::Buffer]>,
    offsets: &[u64],
    sizes: &[u64],
    strides: &[u64],
) {
    let sizes = sizes.iter().copied().chain(std::iter::repeat(vk::WHOLE_SIZE));
    let ranges = buffers.objects().zip(offsets).zip(sizes);
    let bound = ranges.map(|((buffer, &offset), bytes)| VertexBuffer::new(buffer, offset, bytes));
    fill(&mut cmd.graphics.vertex_buffers, first, bound);
    fill(&mut cmd.change(Dirty::VERTEX_BUFFERS).strides, first, strides.iter().map(|&stride| stride as u32));
}

/// `vkCmdSetVertexInputEXT`
pub fn set_input(
    cmd: &mut CommandBuffer,
    bindings: In<[vk::VertexInputBindingDescription2EXT]>,
    attributes: In<[vk::VertexInputAttributeDescription2EXT]>,
) {
    let state = cmd.change(Dirty::VERTEX_INPUT);
    state.vertex_input = VertexInput::default();
    bindings.iter().for_each(|it| state.set_binding(it.binding, it.stride, it.input_rate, it.divisor));
    let outcome =
        attributes.iter().try_for_each(|it| state.set_attribute(it.location, it.binding, it.format, it.offset));
    cmd.check(outcome);
}

/// `vkCmdBindIndexBuffer`
pub fn bind_indices(cmd: &mut CommandBuffer, buffer: Option<&Buffer>, offset: u64, kind: vk::IndexType) {
    bind_indices2(cmd, buffer, offset, vk::WHOLE_SIZE, kind);
}

/// `vkCmdBindIndexBuffer2`
pub fn bind_indices2(cmd: &mut CommandBuffer, buffer: Option<&Buffer>, offset: u64, bytes: u64, kind: vk::IndexType) {
    let (kind, index_bytes) = match kind {
        vk::IndexType::UINT8_KHR => (IndexType::U8, 1),
        vk::IndexType::UINT16 => (IndexType::U16, 2),
        _ => (IndexType::U32, 4),
    };
    let VertexBuffer { address, bytes } = VertexBuffer::new(buffer, offset, bytes);
    let indices = (bytes / u64::from(index_bytes)).try_into().unwrap_or(u32::MAX);
    cmd.graphics.index_buffer = IndexBuffer { address, indices, index_bytes, kind };
    cmd.graphics.dirty |= Dirty::INDEX_BUFFER;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_attributes_are_in_range() {
        let attribute = Attribute { offset: 4, bytes: 8, ..Attribute::default() };
        let records = |bytes, stride| VertexBuffer { address: 0, bytes }.describe(attribute, stride).num_records;
        assert_eq!([0, 11, 12, 27, 28].map(|bytes| records(bytes, 16)), [0, 0, 1, 1, 2]);
        assert_eq!([11, 12].map(|bytes| records(bytes, 0)), [0, 8]);
    }
}
