//! Copies, blits, clears and resolves of images. All are compute kernels, so they work on every queue.

use std::ops::Range;

use ash::vk::{self, ImageLayout};
use ochre_hw::Layout;
use ochre_hw::descriptor::{BoundsCheck, BufferDescriptor, Select};
use ochre_hw::surface::Dimensions;
use ochre_ir::Dim;

use super::CommandBuffer;
use super::flush::Flush;
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::format::Format;
use crate::image::region::{self, Corner, Rows};
use crate::image::view::range;
use crate::image::{Image, sampler};
use crate::kernels::Kernel;
use crate::kernels::image::{Arguments, ImageKernel, Read, Side};

/// A texel buffer's offsets have 32 bits.
const LARGEST_BUFFER_BYTES: u64 = 1 << 32;

/// What a kernel reads or writes, and in what format.
#[derive(Clone, Copy)]
enum Operand<'a> {
    Image(Corner<'a>, Format),
    /// An address, and the [parts](Format::parts) of texels from one row and one slice to the next.
    Buffer(u64, [u64; 2], Format),
}

impl<'a> Operand<'a> {
    /// Image instructions cannot store a texel of several parts, but its rows are linear.
    fn new(corner: Corner<'a>, format: Format) -> Self {
        let Corner { image, plane, level, at: [x, y, _] } = corner;
        if format.parts() == 1 {
            return Self::Image(corner, format);
        }
        let (row, part) = (plane.surface.row_bytes(level), u64::from(plane.surface.shape.element_bytes));
        let address = image.address(plane) + u64::from(y) * row + u64::from(x * format.bytes());
        Self::Buffer(address, [row, plane.surface.slab_bytes].map(|bytes| bytes / part), format)
    }

    fn raw(corner: Corner<'a>) -> Self {
        Self::new(corner, corner.plane.format.raw())
    }

    /// The two sides of a copy between rows at `address` and an image, in that order.
    fn of_rows(address: u64, &Rows { corner, pitches, .. }: &Rows<'a>) -> [Self; 2] {
        let format = corner.plane.format.raw();
        let pitches = pitches.map(|texels| texels * u64::from(format.parts()));
        [Self::Buffer(address, pitches, format), Self::raw(corner)]
    }

    fn dim(self) -> Dim {
        let Self::Image(corner, _) = self else { return Dim::Buffer };
        match corner.image.shape() {
            shape if shape.samples > 1 => Dim::D2SamplesArray,
            shape if shape.dimensions == Dimensions::One => Dim::D1Array,
            shape if shape.dimensions == Dimensions::Two => Dim::D2Array,
            _ => Dim::D3,
        }
    }

    /// Describes the region from its slice `z` on, and tells how many slices that description can reach.
    fn side(self, z: u32) -> (Side, u32) {
        match self {
            Self::Image(Corner { image, plane, level, at: [x, y, first] }, format) => {
                let (descriptor, described) = image.describe_level(plane, format, level, first + z);
                (
                    Side { descriptor: descriptor.pack(), place: [x, y, first + z - described.start] },
                    described.end - first - z,
                )
            }
            Self::Buffer(address, [row, slice], format) => {
                let stride = format.bytes() / format.parts();
                let slice_bytes = slice * u64::from(stride);
                let start = address + u64::from(z) * slice_bytes;
                let texels = BufferDescriptor::typed(start, stride, u32::MAX, format.data, format.select);
                // A texel may be wider than the stride.
                let texels = BufferDescriptor { bounds_check: BoundsCheck::STRUCTURED, ..texels };
                let mut side = Side { place: [format.parts(), row as u32, slice as u32], ..Side::default() };
                side.descriptor[..4].copy_from_slice(&texels.pack());
                (side, (LARGEST_BUFFER_BYTES / slice_bytes.max(2)).max(1) as u32)
            }
        }
    }
}

impl CommandBuffer {
    /// Writes a region, in as few dispatches as its operands' descriptors allow.
    fn write_texels(
        &mut self,
        read: Read,
        from: Operand,
        to: Operand,
        [width, height, depth]: [u32; 3],
        arguments: Arguments,
    ) {
        let kernel = Kernel::Image(ImageKernel { read, from: from.dim(), to: to.dim() });
        let samples = |operand| if let Operand::Image(corner, _) = operand { corner.image.shape().samples } else { 1 };
        let samples_log2 = samples(if read.combines_samples() { from } else { to }).ilog2();
        let mut z = 0;
        while z < depth {
            let ((source, readable), (target, writable)) = (from.side(z), to.side(z));
            // A filter finds its own slices, in a descriptor of the whole level.
            let slices = if read == Read::Filter { writable } else { readable.min(writable) }.clamp(1, depth - z);
            let arguments = Arguments { size: [width, height], samples_log2, from: source, to: target, ..arguments };
            self.run_kernel(kernel, &arguments, [width, height, slices * samples(to)]);
            z += slices;
        }
    }

    /// Writes colours that are read from `from` as its own format.
    fn convert_texels(&mut self, read: Read, from: Corner, to: Corner, size: [u32; 3], arguments: Arguments) {
        let (source, target) = (from.plane.format, to.plane.format);
        // The source's descriptor puts the components in the order in which the target stores them.
        let select = target.stored_order().map(|component| component.map_or(Select::ZERO, |it| source.select[it]));
        let arguments = Arguments { encodes_srgb: target.is_srgb().into(), ..arguments };
        self.write_texels(
            read,
            Operand::new(from, Format { select, ..source }),
            Operand::new(to, target.for_stores()),
            size,
            arguments,
        );
    }

    /// Fills a region with red, green, blue and alpha, given as floats or integers to suit the format.
    pub fn clear_texels(&mut self, corner: Corner, size: [u32; 3], color: [u32; 4]) {
        let operand = corner.plane.format.stored_order().map(|component| component.map_or(0, |it| color[it]));
        self.convert_texels(Read::Constant, corner, corner, size, Arguments { operand, ..Arguments::default() });
    }

    fn clear_ranges(
        &mut self,
        image: &Image,
        ranges: &[vk::ImageSubresourceRange],
        color: impl Fn(vk::ImageAspectFlags) -> [u32; 4],
    ) {
        for part in ranges {
            for level in range(part.base_mip_level, part.level_count, image.shape().levels) {
                let [width, height, count] = image.size(level);
                let Range { start, end } =
                    if image.is_3d() { 0..count } else { range(part.base_array_layer, part.layer_count, count) };
                for plane in image.planes(part.aspect_mask) {
                    self.clear_texels(
                        Corner { image, plane, level, at: [0, 0, start] },
                        [width, height, end - start],
                        color(plane.aspect),
                    );
                }
            }
        }
    }

    fn copy_texels(&mut self, from: Operand, to: Operand, size: [u32; 3]) {
        self.write_texels(Read::Load, from, to, size, Arguments::default());
    }

    fn upload_rows(&mut self, buffer: &Buffer, image: &Image, region: vk::BufferImageCopy) {
        let rows = rows_of(image, region);
        let [from, to] = Operand::of_rows(buffer.address(region.buffer_offset), &rows);
        self.copy_texels(from, to, rows.size);
    }

    /// Regions that overlap in the buffer land in order, as a program cannot put a barrier between them.
    fn download(&mut self, image: &Image, buffer: &Buffer, regions: impl Iterator<Item = vk::BufferImageCopy>) {
        let (mut busy_start, mut busy_end) = (u64::MAX, 0);
        for region in regions {
            let rows = rows_of(image, region);
            let (start, end) = (region.buffer_offset, region.buffer_offset + rows.bytes());
            (busy_start, busy_end) = if start < busy_end && busy_start < end {
                self.pending |= Flush::WAIT_COMPUTE;
                (start, end)
            } else {
                (start.min(busy_start), end.max(busy_end))
            };
            let [to, from] = Operand::of_rows(buffer.address(start), &rows);
            self.copy_texels(from, to, rows.size);
        }
    }

    fn copy_image(&mut self, from: &Image, to: &Image, region: vk::ImageCopy) {
        for ([from, to], size) in region::between(from, to, region) {
            self.copy_texels(Operand::raw(from), Operand::raw(to), size);
        }
    }

    /// Integers cannot be averaged, so they take sample zero instead.
    pub fn resolve_texels(&mut self, from: Corner, to: Corner, size: [u32; 3], mode: vk::ResolveModeFlags) {
        let read = match mode {
            vk::ResolveModeFlags::AVERAGE if !from.plane.format.is_integer() => {
                return self.convert_texels(Read::Average, from, to, size, Arguments::default());
            }
            vk::ResolveModeFlags::MIN => Read::Least,
            vk::ResolveModeFlags::MAX => Read::Greatest,
            _ => Read::Load,
        };
        self.write_texels(read, Operand::raw(from), Operand::raw(to), size, Arguments::default());
    }

    fn resolve(&mut self, from: &Image, to: &Image, region: vk::ImageResolve) {
        let vk::ImageResolve { src_subresource, src_offset, dst_subresource, dst_offset, extent } = region;
        let source = Corner::new(from, src_subresource, src_offset);
        self.resolve_texels(
            source,
            Corner::new(to, dst_subresource, dst_offset),
            source.size(src_subresource, extent),
            vk::ResolveModeFlags::AVERAGE,
        );
    }

    fn blit(&mut self, from: &Image, to: &Image, region: vk::ImageBlit, filter: vk::Filter) {
        let bounds = |image: &Image, part: vk::ImageSubresourceLayers, offsets: [vk::Offset3D; 2]| {
            let layers = range(part.base_array_layer, part.layer_count, image.shape().size[2]);
            let z = if image.is_3d() { offsets.map(|it| it.z) } else { [layers.start as i32, layers.end as i32] };
            [offsets.map(|it| it.x), offsets.map(|it| it.y), z]
        };
        let source = bounds(from, region.src_subresource, region.src_offsets);
        let target = bounds(to, region.dst_subresource, region.dst_offsets);
        let (at, size) = (target.map(|[a, b]| a.min(b) as u32), target.map(|[a, b]| a.abs_diff(b)));

        let edge = vk::SamplerAddressMode::CLAMP_TO_EDGE;
        let info = vk::SamplerCreateInfo::default().mag_filter(filter).min_filter(filter);
        let operand = sampler::describe(&info.address_mode_u(edge).address_mode_v(edge).address_mode_w(edge)).pack();
        let mut arguments = Arguments { operand, ..Arguments::default() };
        for axis in 0..3 {
            let ([source_0, source_1], [target_0, target_1]) =
                (source[axis].map(f64::from), target[axis].map(f64::from));
            let step = (source_1 - source_0) / (target_1 - target_0);
            let start = source_0 + (f64::from(at[axis]) + 0.5 - target_0) * step;
            // A layer is not normalised, and has its centre at a whole number.
            let is_layer = axis == 2 && !from.is_3d();
            let (extent, shift) =
                if is_layer { (1.0, 0.5) } else { (from.size(region.src_subresource.mip_level)[axis].into(), 0.0) };
            (arguments.start[axis], arguments.step[axis]) = (((start - shift) / extent) as f32, (step / extent) as f32);
        }
        for (source, target) in
            from.planes(region.src_subresource.aspect_mask).zip(to.planes(region.dst_subresource.aspect_mask))
        {
            let source = Corner { image: from, plane: source, level: region.src_subresource.mip_level, at: [0; 3] };
            let target = Corner { image: to, plane: target, level: region.dst_subresource.mip_level, at };
            self.convert_texels(Read::Filter, source, target, size, arguments);
        }
    }
}

fn rows_of(image: &Image, region: vk::BufferImageCopy) -> Rows<'_> {
    let spacing = [region.buffer_row_length, region.buffer_image_height];
    Rows::new(image, region.image_subresource, region.image_offset, region.image_extent, spacing)
}

fn rows_from_version_2(region: &vk::BufferImageCopy2) -> vk::BufferImageCopy {
    let vk::BufferImageCopy2 {
        buffer_offset,
        buffer_row_length,
        buffer_image_height,
        image_subresource,
        image_offset,
        image_extent,
        ..
    } = *region;
    vk::BufferImageCopy {
        buffer_offset,
        buffer_row_length,
        buffer_image_height,
        image_subresource,
        image_offset,
        image_extent,
    }
}

/// `vkCmdCopyBufferToImage`
pub fn upload(
    cmd: &mut CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    _: ImageLayout,
    regions: &[vk::BufferImageCopy],
) {
    regions.iter().for_each(|&region| cmd.upload_rows(buffer, image, region));
}

/// `vkCmdCopyBufferToImage2`
pub fn upload2(cmd: &mut CommandBuffer, info: In<vk::CopyBufferToImageInfo2>) {
    info.regions()
        .iter()
        .for_each(|region| cmd.upload_rows(info.src_buffer(), info.dst_image(), rows_from_version_2(&region)));
}

/// `vkCmdCopyImageToBuffer`
pub fn download(
    cmd: &mut CommandBuffer,
    image: &Image,
    _: ImageLayout,
    buffer: &Buffer,
    regions: &[vk::BufferImageCopy],
) {
    cmd.download(image, buffer, regions.iter().copied());
}

/// `vkCmdCopyImageToBuffer2`
pub fn download2(cmd: &mut CommandBuffer, info: In<vk::CopyImageToBufferInfo2>) {
    cmd.download(info.src_image(), info.dst_buffer(), info.regions().iter().map(|region| rows_from_version_2(&region)));
}

/// `vkCmdCopyImage`
pub fn copy(
    cmd: &mut CommandBuffer,
    from: &Image,
    _: ImageLayout,
    to: &Image,
    _: ImageLayout,
    regions: &[vk::ImageCopy],
) {
    regions.iter().for_each(|&region| cmd.copy_image(from, to, region));
}

/// `vkCmdCopyImage2`
pub fn copy2(cmd: &mut CommandBuffer, info: In<vk::CopyImageInfo2>) {
    info.regions()
        .iter()
        .for_each(|region| cmd.copy_image(info.src_image(), info.dst_image(), region::from_version_2(&region)));
}

/// `vkCmdBlitImage`
pub fn blit(
    cmd: &mut CommandBuffer,
    from: &Image,
    _: ImageLayout,
    to: &Image,
    _: ImageLayout,
    regions: &[vk::ImageBlit],
    filter: vk::Filter,
) {
    regions.iter().for_each(|&region| cmd.blit(from, to, region, filter));
}

/// `vkCmdBlitImage2`
pub fn blit2(cmd: &mut CommandBuffer, info: In<vk::BlitImageInfo2>) {
    for &vk::ImageBlit2 { src_subresource, src_offsets, dst_subresource, dst_offsets, .. } in info.regions().get() {
        cmd.blit(
            info.src_image(),
            info.dst_image(),
            vk::ImageBlit { src_subresource, src_offsets, dst_subresource, dst_offsets },
            info.filter,
        );
    }
}

/// `vkCmdResolveImage`
pub fn resolve(
    cmd: &mut CommandBuffer,
    from: &Image,
    _: ImageLayout,
    to: &Image,
    _: ImageLayout,
    regions: &[vk::ImageResolve],
) {
    regions.iter().for_each(|&region| cmd.resolve(from, to, region));
}

/// `vkCmdResolveImage2`
pub fn resolve2(cmd: &mut CommandBuffer, info: In<vk::ResolveImageInfo2>) {
    for &vk::ImageResolve2 { src_subresource, src_offset, dst_subresource, dst_offset, extent, .. } in
        info.regions().get()
    {
        cmd.resolve(
            info.src_image(),
            info.dst_image(),
            vk::ImageResolve { src_subresource, src_offset, dst_subresource, dst_offset, extent },
        );
    }
}

/// `vkCmdClearColorImage`
pub fn clear_color(
    cmd: &mut CommandBuffer,
    image: &Image,
    _: ImageLayout,
    color: In<vk::ClearColorValue>,
    ranges: &[vk::ImageSubresourceRange],
) {
    // SAFETY: each member of the union is four words.
    cmd.clear_ranges(image, ranges, |_| unsafe { color.uint32 });
}

/// `vkCmdClearDepthStencilImage`
pub fn clear_depth_stencil(
    cmd: &mut CommandBuffer,
    image: &Image,
    _: ImageLayout,
    value: In<vk::ClearDepthStencilValue>,
    ranges: &[vk::ImageSubresourceRange],
) {
    cmd.clear_ranges(image, ranges, |aspect| {
        [if aspect == vk::ImageAspectFlags::DEPTH { value.depth.to_bits() } else { value.stencil & 0xff }; 4]
    });
}
