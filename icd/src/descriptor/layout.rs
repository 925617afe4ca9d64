//! Where each descriptor lies in its set, and each set in a pipeline.

use std::sync::Arc;

use ash::vk::{self, DescriptorType as Type};
use ochre_ir::layout::{self as ir, BUFFER_DESCRIPTOR_BYTES, Binding, BindingKind};
use ochre_ir::ycbcr::Conversion;
use ochre_winsys::Span;
use smallvec::SmallVec;

use crate::boundary::{In, Out};
use crate::device::Device;
use crate::{Error, Result, fallible};

pub const MAX_DYNAMIC_BUFFERS: usize = 32;
pub const MAX_PUSH_DESCRIPTORS: usize = 32;
pub const MAX_INLINE_BYTES: u32 = 1 << 16;
pub const MAX_SET_DESCRIPTORS: u32 = 1 << 23;
/// Leaves room in the 4 GiB window for everything else.
const MAX_SET_BYTES: u64 = 1 << 31;

/// Of every binding and every set.
pub const ALIGNMENT: u64 = 16;

/// The bytes that one descriptor takes in a set's memory. For an inline block, a descriptor is a byte.
pub fn descriptor_bytes(ty: Type, mutable_types: Option<&[Type]>) -> u32 {
    match ty {
        Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC => 0,
        Type::INLINE_UNIFORM_BLOCK => 1,
        Type::SAMPLER => ir::SAMPLER_DESCRIPTOR_BYTES,
        Type::SAMPLED_IMAGE | Type::STORAGE_IMAGE | Type::INPUT_ATTACHMENT => ir::IMAGE_DESCRIPTOR_BYTES,
        Type::COMBINED_IMAGE_SAMPLER => ir::COMBINED_DESCRIPTOR_BYTES,
        Type::MUTABLE_EXT => {
            let types = mutable_types.unwrap_or(&[Type::COMBINED_IMAGE_SAMPLER]);
            types.iter().map(|&ty| descriptor_bytes(ty, None)).max().unwrap_or(0)
        }
        _ => BUFFER_DESCRIPTOR_BYTES,
    }
}

/// Where in a descriptor its sampler is, if it has one.
#[inline]
pub fn sampler_offset(ty: Type) -> Option<usize> {
    match ty {
        Type::SAMPLER => Some(0),
        Type::COMBINED_IMAGE_SAMPLER => Some(ir::IMAGE_DESCRIPTOR_BYTES as usize),
        _ => None,
    }
}

/// The types that entry `index` of a layout or pool may take, if they are given.
pub fn mutable_types<'a>(
    info: Option<In<'a, vk::MutableDescriptorTypeCreateInfoEXT<'a>>>,
    index: usize,
) -> Option<&'a [Type]> {
    Some(info?.mutable_descriptor_type_lists().iter().nth(index)?.descriptor_types())
}

/// Shared, because sets and pipeline layouts may outlive the handle.
pub type DescriptorSetLayout = Arc<SetLayout>;

pub struct SetLayout {
    /// Sorted by number, and so by offset.
    pub bindings: Vec<Binding>,
    pub dynamic_buffers: usize,
    /// Whether a set chooses the count of the last binding.
    variable: bool,
    /// Descriptors that every set holds and no write changes, by their offsets in order.
    immutable_samplers: Vec<(usize, [u32; 4])>,
    /// Those of the immutable samplers, in the same way.
    conversions: Vec<(u32, Conversion)>,
}

impl SetLayout {
    fn new(info: In<vk::DescriptorSetLayoutCreateInfo>) -> Result<Self> {
        const TOO_LARGE: Error = Error::OUT_OF_DEVICE_MEMORY;
        let mut order = fallible::collect(info.bindings().iter().enumerate())?;
        order.sort_unstable_by_key(|(_, binding)| binding.binding);
        let flags =
            info.next::<vk::DescriptorSetLayoutBindingFlagsCreateInfo>().map_or(&[][..], |it| it.binding_flags());
        let variable = flags.iter().any(|flags| flags.contains(vk::DescriptorBindingFlags::VARIABLE_DESCRIPTOR_COUNT));
        let mut layout = Self {
            bindings: fallible::room_for(order.len())?,
            dynamic_buffers: 0,
            variable,
            immutable_samplers: Vec::new(),
            conversions: Vec::new(),
        };
        let is_in_buffer = info.flags.contains(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT);
        let mut end = 0;
        for (index, source) in order {
            let (number, count) = (source.binding, source.descriptor_count);
            let stride = descriptor_bytes(source.descriptor_type, mutable_types(info.next(), index));
            let is_partly_bound =
                flags.get(index).is_some_and(|it| it.contains(vk::DescriptorBindingFlags::PARTIALLY_BOUND));
            let is_always_valid = !(is_partly_bound || is_in_buffer || source.descriptor_type == Type::MUTABLE_EXT);
            let in_set = Binding { number, kind: BindingKind::InSet, offset: end, stride, count, is_always_valid };
            let binding = match source.descriptor_type {
                Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC => {
                    let offset = layout.dynamic_buffers * BUFFER_DESCRIPTOR_BYTES as usize;
                    let offset = u32::try_from(offset).map_err(|_| TOO_LARGE)?;
                    layout.dynamic_buffers += count as usize;
                    Binding { kind: BindingKind::Dynamic, offset, stride: BUFFER_DESCRIPTOR_BYTES, ..in_set }
                }
                Type::INLINE_UNIFORM_BLOCK => Binding { kind: BindingKind::InlineBlock, ..in_set },
                _ => in_set,
            };
            let bytes = (u64::from(end) + u64::from(stride) * u64::from(count)).next_multiple_of(ALIGNMENT);
            end = (bytes <= MAX_SET_BYTES).then_some(bytes as u32).ok_or(TOO_LARGE)?;
            layout.bindings.push(binding);
            if let Some(within) = sampler_offset(source.descriptor_type) {
                // SAFETY: the type has a sampler, so the array is null or valid.
                let samplers = (0..).zip(unsafe { source.immutable_samplers() }.objects().flatten());
                for (i, sampler) in samplers {
                    let offset = (binding.offset + i * stride) as usize + within;
                    fallible::push(&mut layout.immutable_samplers, (offset, sampler.descriptor))?;
                    if let Some(conversion) = sampler.conversion {
                        fallible::push(&mut layout.conversions, (offset as u32, conversion))?;
                    }
                }
            }
        }
        Ok(layout)
    }

    /// The size of a set, which may have chosen a count for the last binding.
    pub fn bytes(&self, chosen_count: Option<u32>) -> u64 {
        let Some(last) = self.bindings.iter().rfind(|binding| binding.kind != BindingKind::Dynamic) else { return 0 };
        let count = chosen_count.filter(|_| self.variable).unwrap_or(last.count);
        (u64::from(last.offset) + u64::from(last.stride) * u64::from(count)).next_multiple_of(ALIGNMENT)
    }

    /// The bindings from `number` on.
    #[inline]
    pub fn from(&self, number: u32) -> &[Binding] {
        let is_dense = self.bindings.get(number as usize).is_some_and(|binding| binding.number == number);
        &self.bindings
            [if is_dense { number as usize } else { self.bindings.partition_point(|it| it.number < number) }..]
    }

    pub fn write_immutable_samplers(&self, set: Span) {
        // A set may have chosen fewer than the layout has.
        let present = self.immutable_samplers.iter().take_while(|(offset, _)| *offset < set.bytes());
        present.for_each(|(offset, sampler)| set.write(*offset, sampler));
    }

    #[inline]
    pub fn has_immutable_sampler_at(&self, offset: usize) -> bool {
        self.immutable_samplers.binary_search_by_key(&offset, |&(offset, _)| offset).is_ok()
    }
}

/// `vkCreateDescriptorSetLayout`
pub fn create_set_layout(_: &Device, info: In<vk::DescriptorSetLayoutCreateInfo>) -> Result<DescriptorSetLayout> {
    SetLayout::new(info).map(Arc::new)
}

/// `vkGetDescriptorSetLayoutSupport`
pub fn set_layout_support(
    _: &Device,
    info: In<vk::DescriptorSetLayoutCreateInfo>,
    mut out: Out<vk::DescriptorSetLayoutSupport>,
) {
    let is_for_buffers = info.flags.contains(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT);
    let fits_in_place = |index| {
        let types = mutable_types(info.next(), index).unwrap_or_default();
        // Shaders would look for a lone sampler after the image, which is not where the application puts it.
        let has_two_samplers = [Type::SAMPLER, Type::COMBINED_IMAGE_SAMPLER].iter().all(|ty| types.contains(ty));
        types.iter().all(|&ty| descriptor_bytes(ty, None) > 1) && !(is_for_buffers && has_two_samplers)
    };
    let inline_fits = |binding: &Binding| binding.kind != BindingKind::InlineBlock || binding.count <= MAX_INLINE_BYTES;
    let layout = SetLayout::new(info)
        .ok()
        .filter(|layout| layout.bindings.iter().all(inline_fits) && (0..layout.bindings.len()).all(fits_in_place));
    out.supported = layout.is_some().into();
    if let Some(variable) = out.next::<vk::DescriptorSetVariableDescriptorCountLayoutSupport>() {
        let last = layout.filter(|layout| layout.variable).and_then(|layout| layout.bindings.last().copied());
        variable.max_variable_descriptor_count = last.map_or(0, |last| match last.kind {
            BindingKind::InlineBlock => MAX_INLINE_BYTES,
            _ => (MAX_SET_BYTES as u32 - last.offset) / last.stride.max(1),
        });
    }
}

#[derive(Clone, Default)]
pub struct PipelineLayout {
    pub sets: Vec<PipelineSet>,
    pub sizes: LayoutSizes,
    /// Any set may be bound with a layout that leaves the others out, so each has a fixed place for its dynamic buffers.
    is_independent: bool,
}

#[derive(Clone)]
pub struct PipelineSet {
    pub layout: Option<DescriptorSetLayout>,
    /// The index of the set's first dynamic buffer among all of the pipeline's.
    pub first_dynamic: u32,
}

/// How much of the bound tables a pipeline can read.
#[derive(Clone, Copy, Default)]
pub struct LayoutSizes {
    pub push_constant_words: usize,
    pub dynamic_buffers: usize,
}

impl PipelineLayout {
    fn new<'a>(
        sets: impl Iterator<Item = Option<&'a DescriptorSetLayout>>,
        push_constant_words: usize,
        is_independent: bool,
    ) -> Self {
        let mut dynamic_buffers = 0;
        let place = |(number, layout): (usize, Option<&DescriptorSetLayout>)| {
            let first = if is_independent { number * MAX_DYNAMIC_BUFFERS } else { dynamic_buffers };
            if let Some(layout) = layout.filter(|layout| layout.dynamic_buffers > 0) {
                dynamic_buffers = first + layout.dynamic_buffers;
            }
            PipelineSet { layout: layout.cloned(), first_dynamic: first as u32 }
        };
        let sets = sets.enumerate().map(place).collect();
        Self { sets, sizes: LayoutSizes { push_constant_words, dynamic_buffers }, is_independent }
    }

    /// Takes the sets that this layout leaves out or empty. The last layout to be merged is the one that sets are bound with.
    pub fn merge(&mut self, other: &Self) {
        let layouts = [&*self, other];
        let given = |set: usize| layouts.iter().filter_map(move |it| it.sets.get(set)?.layout.as_ref());
        let sets = (0..self.sets.len().max(other.sets.len())).map(|set| given(set).max_by_key(|it| it.bindings.len()));
        *self =
            Self::new(sets, self.sizes.push_constant_words.max(other.sizes.push_constant_words), other.is_independent);
    }

    pub fn for_compiler(&self) -> SmallVec<[ir::SetLayout<'_>; 8]> {
        let sets = self.sets.iter().map(|PipelineSet { layout, first_dynamic }| ir::SetLayout {
            bindings: layout.as_ref().map_or(&[], |it| &it.bindings),
            first_dynamic: *first_dynamic,
            conversions: layout.as_ref().map_or(&[], |it| &it.conversions),
        });
        sets.collect()
    }
}

/// `vkCreatePipelineLayout`
pub fn create_pipeline_layout(_: &Device, info: In<vk::PipelineLayoutCreateInfo>) -> Result<PipelineLayout> {
    let push_bytes = info.push_constant_ranges().iter().map(|range| range.offset + range.size).max().unwrap_or(0);
    let is_independent = info.flags.contains(vk::PipelineLayoutCreateFlags::INDEPENDENT_SETS_EXT);
    Ok(PipelineLayout::new(info.set_layouts().objects(), push_bytes.div_ceil(4) as usize, is_independent))
}
