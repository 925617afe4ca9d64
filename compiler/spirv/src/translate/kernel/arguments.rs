//! A kernel's arguments, which lie in one block of memory after a [`LaunchHeader`].

use ochre_ir::abi::UserData;
use ochre_ir::layout::{BUFFER_DESCRIPTOR_BYTES, IMAGE_DESCRIPTOR_BYTES, SAMPLER_DESCRIPTOR_BYTES};
use ochre_ir::{Access, AccessFlags, Space, Value};
use spirv::{Decoration, Dim, FunctionParameterAttribute as Attribute, StorageClass};

use super::pointers::{Address, SHARED_HIGH_WORD, origin};
use super::variables::MOST_ALIGN;
use crate::error::{Result, bail};
use crate::limits;
use crate::reader::Id;
use crate::signature::{Argument, ArgumentKind, LaunchHeader};
use crate::translate::Translator;
use crate::translate::values::Target;
use crate::types::Kind;

impl Translator<'_> {
    fn block_address(&mut self) -> Value {
        let [low, high] = [0, 1].map(|word| self.b.user_data(UserData::PushWord(word)));
        self.b.pair(low, high)
    }

    /// Loads whole words from the argument block.
    pub(super) fn header_field(&mut self, offset: usize, bytes: u32) -> Value {
        let block = self.block_address();
        self.b.load(Access::new(Space::Global, bytes as u8).with(AccessFlags::READ_ONLY), block, offset as u32)
    }

    fn has_attribute(&self, id: Id, attribute: Attribute) -> bool {
        self.module.decorations(id).any(|it| it.kind == Decoration::FuncParamAttr && it.value == attribute as u32)
    }

    /// Also returns the block's size.
    pub(super) fn lay_out_arguments(&mut self, function: Id) -> Result<(Vec<(Target, Argument)>, u32)> {
        let (mut arguments, mut end) = (Vec::new(), size_of::<LaunchHeader>() as u32);
        for target in self.parameters(self.module.function(function)?)? {
            let (c_type, descriptor) = (self.c_type(target.ty), |kind, bytes| (kind, bytes, SAMPLER_DESCRIPTOR_BYTES));
            let (kind, bytes, align) = match (self.types[target.ty].kind, c_type.class) {
                (Kind::Image(image), _) if image.dim == Dim::DimBuffer => {
                    descriptor(ArgumentKind::Image, BUFFER_DESCRIPTOR_BYTES)
                }
                (Kind::Image(_), _) => descriptor(ArgumentKind::Image, IMAGE_DESCRIPTOR_BYTES),
                (Kind::Sampler, _) => descriptor(ArgumentKind::Sampler, SAMPLER_DESCRIPTOR_BYTES),
                (_, None) => (ArgumentKind::Value, c_type.bytes, c_type.align),
                (_, Some(StorageClass::CrossWorkgroup | StorageClass::UniformConstant)) => {
                    (ArgumentKind::Address, 8, 8)
                }
                (_, Some(StorageClass::Workgroup)) => (ArgumentKind::Local, 4, 4),
                (_, Some(StorageClass::Function)) if self.has_attribute(target.id, Attribute::ByVal) => {
                    let pointee = self.pointer_type(target.ty)?.1;
                    (ArgumentKind::Value, self.c_type(pointee).bytes, self.alignment_of(target.id, pointee))
                }
                (_, Some(class)) => bail!(Invalid, "argument {} points to {class:?} storage", arguments.len()),
            };
            // Each starts a word, which the scalar unit can load.
            let offset = end.next_multiple_of(align.max(4));
            end = offset.saturating_add(bytes);
            if end > limits::ARGUMENT_BYTES {
                bail!(TooLarge, "its arguments take more than {} bytes", limits::ARGUMENT_BYTES);
            }
            arguments.push((target, Argument { kind, offset, bytes }));
        }
        Ok((arguments, end.next_multiple_of(4)))
    }

    /// Defines the entry point's parameters, and returns them.
    pub(super) fn load_arguments(&mut self, function: Id) -> Result<Vec<Id>> {
        let (arguments, _) = self.lay_out_arguments(function)?;
        let mut objects = origin::UNRESTRICTED + 1..origin::SHARED;
        for &(target, Argument { kind, offset, bytes }) in &arguments {
            let mut field = || self.header_field(offset as usize, bytes);
            let slots = match kind {
                ArgumentKind::Value => {
                    self.load_value_argument(target, offset)?;
                    continue;
                }
                ArgumentKind::Address => {
                    let (address, is_restricted) = (field(), self.has_attribute(target.id, Attribute::NoAlias));
                    let object = is_restricted.then(|| objects.next()).flatten();
                    [address, self.b.word(object.unwrap_or(origin::UNRESTRICTED))]
                }
                ArgumentKind::Local => {
                    let start = field();
                    [self.b.pair(start, SHARED_HIGH_WORD), self.b.word(origin::SHARED)]
                }
                ArgumentKind::Image | ArgumentKind::Sampler => {
                    [field(), self.b.word(AccessFlags::empty().bits().into())]
                }
            };
            self.define_slots(target, &slots)?;
        }
        Ok(arguments.into_iter().map(|(target, _)| target.id).collect())
    }

    fn load_value_argument(&mut self, target: Target, offset: u32) -> Result<()> {
        let block = self.block_address();
        let block = Address { flags: AccessFlags::READ_ONLY, ..self.fixed_address(block, origin::GLOBAL, MOST_ALIGN) };
        let (address, c_type) = (self.advanced(block, offset), self.c_type(target.ty));
        if c_type.class.is_some() {
            return self.define_address(target, address);
        }
        let value = match self.types[target.ty]
            .shape()
            .filter(|shape| shape.bytes() < 4 && shape.scalar != crate::types::Scalar::Bool)
        {
            Some(shape) => {
                let word = self.header_field(offset as usize, 4);
                let components = self.components_from_words(&[word], shape);
                self.vector_value(target.ty, &components)
            }
            None => self.read_value(address, target.ty)?,
        };
        self.define(target.id, value)
    }

    /// A struct that is passed by value comes as a pointer, and the callee makes the copy.
    pub(in crate::translate) fn pass_argument(&mut self, parameter: Target, argument: Id) -> Result<()> {
        if !self.has_attribute(parameter.id, Attribute::ByVal) {
            return self.copy_object(parameter, argument);
        }
        let ((mut source, _), ty) = (self.address(argument)?, self.pointer_type(parameter.ty)?.1);
        if self.flow.calls.is_empty() {
            source = Address { flags: AccessFlags::READ_ONLY, ..self.fixed_address(source.value, origin::GLOBAL, 4) };
        }
        let (copy, bytes) = (self.add_private(parameter, ty)?, self.c_type(ty).bytes);
        // The argument block has whole words.
        let bytes = self.b.pair(if self.flow.calls.is_empty() { bytes.next_multiple_of(4) } else { bytes }, 0);
        self.copy_bytes(copy, Some(source), bytes)
    }
}
