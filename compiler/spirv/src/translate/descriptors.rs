//! Finds descriptors in the pipeline layout, and loads those of images and samplers.

use hashbrown::HashMap;
use ochre_ir::abi::{MAX_SETS, UserData};
use ochre_ir::layout::{
    BUFFER_DESCRIPTOR_BYTES, Binding, BindingKind, COMBINED_DESCRIPTOR_BYTES, IMAGE_DESCRIPTOR_BYTES,
    SAMPLER_DESCRIPTOR_BYTES,
};
use ochre_ir::{Access, AccessFlags, FragmentModes, Space, Value};
use spirv::{Decoration, Dim, StorageClass};

use super::Translator;
use super::pointers::{BUFFER_ALIGN, Index, Place, Pointer};
use super::variables::Declaration;
use crate::error::{Result, bail, ensure, error};
use crate::reader::Id;
use crate::types::{ImageType, Kind, Layout, TypeId};

/// What stands in for a pipeline layout when none is given.
#[derive(Default)]
pub struct DerivedLayout {
    /// By set and binding.
    offsets: HashMap<(u32, u32), u32>,
    sizes: [u32; MAX_SETS],
}

impl DerivedLayout {
    fn binding(&mut self, set: u32, number: u32, count: u32, stride: u32) -> Binding {
        let size = &mut self.sizes[set as usize];
        let reserve = || std::mem::replace(size, size.wrapping_add(count.wrapping_mul(stride)));
        let offset = *self.offsets.entry((set, number)).or_insert_with(reserve);
        Binding { number, kind: BindingKind::InSet, offset, stride, count, is_always_valid: true }
    }
}

fn image_bytes(image: ImageType) -> u32 {
    if image.dim == Dim::DimBuffer { BUFFER_DESCRIPTOR_BYTES } else { IMAGE_DESCRIPTOR_BYTES }
}

/// `None` for a type that is no image or sampler.
fn handle_bytes(kind: Kind) -> Option<u32> {
    match kind {
        Kind::Image(image) | Kind::SampledImage(image @ ImageType { dim: Dim::DimBuffer, .. }) => {
            Some(image_bytes(image))
        }
        Kind::SampledImage(_) => Some(COMBINED_DESCRIPTOR_BYTES),
        Kind::Sampler => Some(SAMPLER_DESCRIPTOR_BYTES),
        Kind::AccelerationStructure => Some(BUFFER_DESCRIPTOR_BYTES),
        _ => None,
    }
}

impl Translator<'_> {
    /// A descriptor array's element type and length. Anything else is an array of one.
    fn descriptor_array(&self, ty: TypeId) -> (TypeId, u32) {
        match self.types[ty].kind {
            Kind::Array { element, length } => (element, length.unwrap_or(1)),
            _ => (ty, 1),
        }
    }

    pub(super) fn holds_handles(&self, ty: TypeId) -> bool {
        handle_bytes(self.types[self.descriptor_array(ty).0].kind).is_some()
    }

    pub(super) fn place_descriptors(&mut self, variable: &Declaration) -> Result<Pointer> {
        let (id, (element, count)) = (variable.target.id, self.descriptor_array(variable.ty));
        let element = self.types[element];
        let is_buffer = variable.class != StorageClass::UniformConstant;
        let bytes = match (element.kind, handle_bytes(element.kind)) {
            (Kind::Struct { .. }, _) if is_buffer => BUFFER_DESCRIPTOR_BYTES,
            (_, Some(bytes)) if !is_buffer => bytes,
            _ => bail!(Invalid, "no descriptor suits the type of %{id} in {:?} storage", variable.class),
        };
        if matches!(element.kind, Kind::Image(ImageType { dim: Dim::DimSubpassData, .. }))
            && !self.module.has(id, Decoration::InputAttachmentIndex)
        {
            self.b.info_mut().fragment |= FragmentModes::READS_DEPTH;
        }
        let (set, binding) = self.binding(id, count, bytes)?;
        if !is_buffer && binding.kind != BindingKind::InSet {
            bail!(Mismatch, "set {set}, binding {} is a buffer in the layout, but not in the shader", binding.number);
        }
        let array = if binding.kind == BindingKind::Dynamic { UserData::DynamicBuffers } else { UserData::Set(set) };
        let place = match binding.kind {
            BindingKind::InlineBlock => Place::Memory(Space::Constant, self.b.user_data(array)),
            _ => Place::Descriptors { array, stride: binding.stride, is_valid: binding.is_always_valid },
        };
        let mut pointer = Pointer::new(place, Layout::Explicit, variable.ty, BUFFER_ALIGN).advanced(binding.offset);
        // Any other may lie past the end of a set of variable size.
        pointer.flags.set(AccessFlags::ALWAYS_THERE, binding.count == 1 && binding.kind != BindingKind::InlineBlock);
        if is_buffer {
            let is_storage = variable.class == StorageClass::StorageBuffer || element.traits.buffer_block;
            let robustness = self.options.robustness;
            pointer.flags.set(AccessFlags::READ_ONLY, !is_storage);
            pointer.flags |= if is_storage { robustness.storage_buffers } else { robustness.uniform_buffers }.flags();
            // Variables at one binding are views of one buffer. Bindings that share a number only miss an optimisation.
            if !self.module.has(id, Decoration::Aliased) {
                pointer.object = (binding.number.wrapping_add(u32::from(set) * 23) % 255) as u8 + 1;
            }
        }
        Ok(pointer)
    }

    /// The set of a variable with `count` descriptors of this size, and its place there.
    fn binding(&mut self, id: Id, count: u32, bytes: u32) -> Result<(u8, Binding)> {
        let [Some(set), Some(number)] =
            [Decoration::DescriptorSet, Decoration::Binding].map(|kind| self.module.decoration(id, kind))
        else {
            bail!(Invalid, "%{id} has no DescriptorSet or no Binding");
        };
        if set as usize >= MAX_SETS {
            bail!(TooLarge, "%{id} is in set {set}, and there are only {MAX_SETS}");
        }
        let binding = match self.options.layout {
            Some(layout) => layout.binding(set, number),
            None => Some(self.storage.derived.binding(set, number, count, bytes)),
        };
        let missing = || error!(Mismatch, "it uses set {set}, binding {number}, which the pipeline layout lacks");
        Ok((set as u8, binding.ok_or_else(missing)?))
    }

    #[inline]
    pub(super) fn load_descriptor(&mut self, array: UserData, pointer: Pointer, bytes: u32) -> Value {
        let (array, offset) = (self.b.user_data(array), self.offset(&pointer));
        self.b.load(
            Access::new(Space::Constant, bytes as u8).with(pointer.flags & AccessFlags::ALWAYS_THERE),
            array,
            offset,
        )
    }

    /// Pushes the slots of an image or sampler, or of an array of them.
    pub(super) fn load_handles(&mut self, pointer: Pointer, array: UserData, stride: u32) -> Result<()> {
        let push = |this: &mut Self, pointer: Pointer, bytes| {
            let texel_flags = pointer.flags - AccessFlags::ALWAYS_THERE;
            let flags = u32::from(texel_flags.bits()) | this.conversion_tag(array, &pointer);
            let slots = [this.load_descriptor(array, pointer, bytes), this.b.word(flags)];
            this.slots.extend(slots);
        };
        // A sampler variable may name the sampler of a combined descriptor.
        let sampler = pointer.advanced(if stride == COMBINED_DESCRIPTOR_BYTES { IMAGE_DESCRIPTOR_BYTES } else { 0 });
        match self.types[pointer.pointee].kind {
            Kind::Image(image) => push(self, pointer, image_bytes(image)),
            Kind::Sampler => push(self, sampler, SAMPLER_DESCRIPTOR_BYTES),
            Kind::AccelerationStructure => {
                let address = self.load_descriptor(array, pointer, size_of::<u64>() as u32);
                self.slots.push(address);
            }
            Kind::SampledImage(image) => {
                push(self, pointer, image_bytes(image));
                push(self, sampler, SAMPLER_DESCRIPTOR_BYTES);
            }
            _ => {
                ensure!(self.types.part_count(pointer.pointee) > 0, "a runtime array is loaded whole");
                for index in 0..self.types.part_count(pointer.pointee) {
                    let mut element = pointer;
                    self.step(&mut element, Index::Constant(index))?;
                    self.load_handles(element, array, stride)?;
                }
            }
        }
        Ok(())
    }
}
