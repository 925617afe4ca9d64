//! Sampling with a Y'CbCr conversion. Each part of the view is sampled once, which is Vulkan's implicit reconstruction.
//!
//! Conversions belong to immutable samplers, which only constants may index. So a sampler's flags slot, which is a
//! constant, also names its conversion, and that follows the sampler through variables and calls.

use ochre_hw::Layout;
use ochre_hw::descriptor::{Filter, ImageDescriptor, SamplerDescriptor};
use ochre_ir::abi::UserData;
use ochre_ir::layout::IMAGE_DESCRIPTOR_BYTES;
use ochre_ir::ycbcr::{ChromaFilter, Component, Conversion, MAX_PARTS, PARTS_POINTER_WORD};
use ochre_ir::{Access, Convert, Float, FloatOp, Image, Space, Value};

use super::Translator;
use super::images::{Extra, Handle};
use super::pointers::Pointer;
use super::queries::field;
use super::sampling::Position;
use crate::error::{Result, ensure};
use crate::math::{self, Int, Real, color};

/// Where a sampler's flags slot holds its set, and one more than its place among that set's conversions.
const SET_SHIFT: u32 = 8;
const PLACE_SHIFT: u32 = 16;

impl Translator<'_> {
    /// What to add to the flags slot of the sampler that `pointer` points to.
    pub(super) fn conversion_tag(&self, array: UserData, pointer: &Pointer) -> u32 {
        let (UserData::Set(set), Some(layout), None) = (array, self.options.layout, pointer.variable) else { return 0 };
        let conversions = layout.sets[usize::from(set)].conversions;
        let place = conversions.binary_search_by_key(&pointer.constant, |&(offset, _)| offset);
        place.map_or(0, |place| u32::from(set) << SET_SHIFT | (place as u32 + 1) << PLACE_SHIFT)
    }

    /// The conversion that a sampler's flags slot names.
    pub(super) fn tagged_conversion(&self, slot: Value) -> Option<Conversion> {
        let tag = self.b.constant(slot)?;
        let place = (tag >> PLACE_SHIFT).checked_sub(1)?;
        let set = self.options.layout?.sets.get(usize::from((tag >> SET_SHIFT) as u8))?;
        Some(set.conversions.get(place as usize)?.1)
    }

    /// Four words of converted colour.
    pub(super) fn sample_converted(
        &mut self,
        conversion: Conversion,
        handle: Handle,
        image: Image,
        position: Position<Value>,
        extra: &Extra,
    ) -> Result<Value> {
        let is_plain = image.op == ochre_ir::ImageOp::Sample && position.reference.is_none() && extra.offset.is_none();
        ensure!(is_plain, "a sampler with a Y'CbCr conversion cannot gather, compare or take offsets");
        ensure!(handle.ty.dim == spirv::Dim::Dim2D, "a sampler with a Y'CbCr conversion needs a 2D image");
        let mut sampled =
            conversion.components.map(|it| self.b.float_constant(Float::F32, (it == Component::One).into()));
        for part in 0..MAX_PARTS as u8 {
            let wanted = conversion.components.map(|component| match component {
                Component::Stored { part: source, channel } if source == part => 1u8 << channel,
                _ => 0,
            });
            let mut image = Image { channels: wanted.into_iter().fold(0, |all, bit| all | bit), ..image };
            if image.channels == 0 {
                continue;
            }
            let (descriptor, sampler, position) = match (part, conversion.chroma_filter) {
                (0, _) => (handle.descriptor, handle.sampler, position),
                (_, None) => (self.load_part(handle, part), handle.sampler, position),
                (_, Some(filter)) => (
                    self.load_part(handle, part),
                    handle.sampler.map(|sampler| self.with_filter(sampler, filter)),
                    self.chroma_position(handle, filter, position),
                ),
            };
            let address = self.sampler_address(&mut image, position, extra)?;
            let texel = self.b.image(image, descriptor, &address, sampler);
            for (value, bit) in sampled.iter_mut().zip(wanted).filter(|&(_, bit)| bit != 0) {
                *value = self.b.extract(texel, (image.channels & (bit - 1)).count_ones() as u8);
            }
        }
        let color = math::with(&mut self.b, |e| {
            color::convert(&conversion, sampled.map(|x| Real::new(e, Float::F32, x))).map(|x| x.value)
        });
        Ok(self.b.tuple(&color))
    }

    fn load_part(&mut self, handle: Handle, part: u8) -> Value {
        let parts = self.b.extract(handle.descriptor, PARTS_POINTER_WORD as u8);
        let offset = self.b.word(u32::from(part - 1) * IMAGE_DESCRIPTOR_BYTES);
        self.b.load(Access::new(Space::Constant, IMAGE_DESCRIPTOR_BYTES as u8), parts, offset)
    }

    /// Such a sampler is never anisotropic, so one bit of each filter decides.
    fn with_filter(&mut self, sampler: Value, filter: ChromaFilter) -> Value {
        let linear = Filter::BILINEAR;
        let masks = SamplerDescriptor { min_filter: linear, mag_filter: linear, ..Default::default() }.pack();
        let words: [Value; 4] = std::array::from_fn(|index| {
            let word = self.b.extract(sampler, index as u8);
            match filter {
                ChromaFilter::Nearest => self.b.and(word, !masks[index]),
                ChromaFilter::Linear { .. } => self.b.or(word, masks[index]),
            }
        });
        self.b.tuple(&words)
    }

    /// The hardware puts a chroma texel midway between its luma texels. A cosited one is half a luma texel earlier.
    fn chroma_position(
        &mut self,
        luma: Handle,
        filter: ChromaFilter,
        mut position: Position<Value>,
    ) -> Position<Value> {
        let ChromaFilter::Linear { is_cosited } = filter else { return position };
        let extents = [ImageDescriptor::width(), ImageDescriptor::height()];
        for axis in (0..2).filter(|&axis| is_cosited[axis]) {
            position.coordinates[axis] = math::with(&mut self.b, |e| {
                let texels = field(Int::new(e, luma.descriptor), extents[axis]) + 1;
                let texels = texels.emit(|b| b.convert(Convert::U32ToF32, &[texels.value])).as_real(Float::F32);
                texels.unary(FloatOp::Rcp).fma(0.5, Real::new(e, Float::F32, position.coordinates[axis])).value
            });
        }
        position
    }
}
