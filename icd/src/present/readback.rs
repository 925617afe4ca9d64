//! The copy of a presented image that the CPU can read, and the commands that make it.

use std::sync::Arc;

use ash::vk;
use ochre_winsys::{Engine, Placement};

use super::window::{Picture, Shape};
use crate::Result;
use crate::boundary::In;
use crate::buffer::{self, Buffer};
use crate::command::flush::Flush;
use crate::command::{self, CommandBuffer};
use crate::device::Device;
use crate::image::Image;
use crate::memory::DeviceMemory;
use crate::object::Owned;
use crate::physical::queues::FAMILIES;

pub struct Rows {
    memory: DeviceMemory,
    shape: Shape,
}

impl Rows {
    /// # Safety
    /// The GPU must not write the rows while the picture lives.
    pub unsafe fn picture(&self) -> Result<Picture<'_>> {
        // SAFETY: the memory is that large, stays mapped until it is freed, and is left alone by the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(self.memory.map()?, self.shape.bytes()) };
        Ok(Picture { shape: self.shape, bytes })
    }
}

pub struct Readback {
    pub rows: Arc<Rows>,
    /// Over the rows. It must outlive the commands, as it may have addresses of its own.
    target: Buffer,
    /// For each engine, recorded when it first presents the image. A queue expects each to have a handle.
    copies: [Option<Owned<vk::CommandBuffer>>; FAMILIES.len()],
}

impl Readback {
    pub fn new(device: &Device, shape: Shape) -> Result<Self> {
        let memory = super::allocate(device, shape.bytes() as u64, Placement::Cached)?;
        let info = vk::BufferCreateInfo::default().size(shape.bytes() as u64).usage(vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: it holds no pointers.
        let target = buffer::create(device, unsafe { In::new(&info) })?;
        buffer::bind(device, &target, &memory, 0)?;
        Ok(Self { rows: Arc::new(Rows { memory, shape }), target, copies: Default::default() })
    }

    /// Commands that copy `image`, which must be the same each time.
    pub fn commands(&mut self, device: &'static Device, engine: Engine, image: &Image) -> Result<&CommandBuffer> {
        match &mut self.copies[engine as usize] {
            Some(recorded) => Ok(recorded),
            missing => Ok(missing.insert(Owned::new(record(device, engine, image, &self.target, self.rows.shape)?)?)),
        }
    }
}

fn record(
    device: &'static Device,
    engine: Engine,
    image: &Image,
    target: &Buffer,
    shape: Shape,
) -> Result<CommandBuffer> {
    let Shape { size: [width, height], pixel_bytes, .. } = shape;
    let region = vk::BufferImageCopy::default()
        .buffer_row_length(shape.row_bytes() / pixel_bytes)
        .image_subresource(
            vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1),
        )
        .image_extent(vk::Extent3D { width, height, depth: 1 });

    let mut cmd = CommandBuffer::new(device, engine, false);
    command::image::download(&mut cmd, image, vk::ImageLayout::PRESENT_SRC_KHR, target, &[region]);
    cmd.pending |= Flush::after(vk::PipelineStageFlags2::COPY)
        | Flush::between(vk::AccessFlags2::TRANSFER_WRITE, vk::AccessFlags2::HOST_READ);
    command::end(&mut cmd)?;
    Ok(cmd)
}
