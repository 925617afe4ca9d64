//! Memory, laid out by `repr(C)` structs that the host shares.

use std::marker::PhantomData;

use ochre_ir::{Access, AccessFlags, AtomicOp, Space, Value};

use crate::{Data, Long, Real, Word, emit};

/// The most words in one access.
const WIDEST: usize = 16;

/// A host type, with the type that a shader reads it as.
pub trait Stored {
    type Loaded: Data;
}

impl Stored for u32 {
    type Loaded = Word;
}

impl Stored for u64 {
    type Loaded = Long;
}

impl Stored for f32 {
    type Loaded = Real;
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    type Loaded = [T::Loaded; N];
}

/// A field of type `T` in the struct `R`. [`record!`](crate::record) makes these.
pub struct Field<R, T> {
    pub offset: u32,
    types: PhantomData<(R, T)>,
}

impl<R, T> Field<R, T> {
    pub const fn new(offset: usize) -> Self {
        Self { offset: offset as u32, types: PhantomData }
    }
}

/// Declares structs without padding, each with a [`Field`] constant named after each of its fields.
#[macro_export]
macro_rules! record {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        $vis struct $name { $($(#[$doc])* pub $field: $ty,)* }

        #[allow(non_upper_case_globals, dead_code)]
        impl $name {
            $(pub const $field: $crate::Field<Self, $ty> = $crate::Field::new(std::mem::offset_of!(Self, $field));)*
        }
    )*};
}

/// A field of the push constants.
pub fn argument<R, T: Stored>(field: Field<R, T>) -> T::Loaded {
    let offsets = (field.offset..).step_by(4).take(size_of::<T>() / 4);
    Data::from_words(offsets.map(|offset| Word(emit(|b| b.push_constant(offset, 4)))))
}

/// Where a `T` lies. The offset from its base is a [`Word`].
pub struct Place<T> {
    space: Space,
    base: Value,
    offset: Word,
    /// A power of two that divides the address.
    align: u32,
    flags: AccessFlags,
    stored: PhantomData<T>,
}

impl<T> Clone for Place<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Place<T> {}

impl<T> Place<T> {
    const BYTES: u32 = size_of::<T>() as u32;

    fn new(space: Space, base: Value, align: u32) -> Self {
        Self { space, base, offset: 0.into(), align, flags: AccessFlags::empty(), stored: PhantomData }
    }

    /// In device memory, aligned to a word or to its size if that is less.
    pub fn at(address: Long) -> Self {
        Self::new(Space::Global, address.0, Self::BYTES.min(4))
    }

    /// Behind a 32-bit pointer to the driver's read-only data.
    pub fn constant(pointer: Word) -> Self {
        Self::new(Space::Constant, pointer.0, 4)
    }

    /// The first of `count` new elements in the workgroup's memory.
    pub fn shared(count: u32) -> Self {
        let start = emit(|b| b.info.shared_bytes.next_multiple_of(16));
        emit(|b| b.info_mut().shared_bytes = start + count * Self::BYTES);
        Self::new(Space::Shared, Word::from(0).0, 16).moved(start.into(), start)
    }

    /// The start of an array that [`Builder::local`](ochre_ir::Builder::local) declared.
    pub fn local(array: Value) -> Self {
        Self::new(Space::Local, array, 4)
    }

    /// Nothing writes it while the shader runs.
    pub fn read_only(self) -> Self {
        Self { flags: AccessFlags::READ_ONLY, ..self }
    }

    /// Other workgroups read or write it while the shader runs.
    pub fn coherent(self) -> Self {
        Self { flags: AccessFlags::COHERENT, ..self }
    }

    fn moved<U>(self, bytes: Word, multiple_of: u32) -> Place<U> {
        let (Self { space, base, flags, .. }, align) = (self, 1 << (self.align | multiple_of).trailing_zeros());
        Place { space, base, offset: self.offset + bytes, align, flags, stored: PhantomData }
    }

    /// Something else, a whole number of words further on.
    pub fn offset<U>(self, bytes: impl Into<Word>) -> Place<U> {
        self.moved(bytes.into(), 4)
    }

    /// An element of the array that starts here.
    pub fn nth(self, index: impl Into<Word>) -> Self {
        self.moved(index.into() * Self::BYTES, Self::BYTES)
    }

    pub fn field<U>(self, field: Field<T, U>) -> Place<U> {
        self.moved(field.offset.into(), field.offset)
    }

    pub fn get<U: Stored>(self, field: Field<T, U>) -> U::Loaded {
        self.field(field).load()
    }

    pub fn set<U: Stored>(self, field: Field<T, U>, value: impl Into<U::Loaded>) {
        self.field(field).store(value);
    }

    fn access(self, bytes: usize) -> Access {
        Access { align: self.align as u8, ..Access::new(self.space, bytes as u8).with(self.flags) }
    }
}

impl<T, const N: usize> Place<[T; N]> {
    pub fn element(self, index: impl Into<Word>) -> Place<T> {
        self.moved(0.into(), 0).nth(index)
    }
}

/// One or two bytes are read as a word, and zero-extended.
impl Stored for u16 {
    type Loaded = Word;
}

impl Stored for u8 {
    type Loaded = Word;
}

impl<T: Stored> Place<T> {
    pub fn load(self) -> T::Loaded {
        let mut words = Vec::new();
        for start in (0..size_of::<T>()).step_by(4 * WIDEST) {
            let (access, offset) = (self.access((size_of::<T>() - start).min(4 * WIDEST)), self.offset + start as u32);
            emit(|b| {
                let loaded = b.load(access, self.base, offset.0);
                words.extend((0..access.ty().words()).map(|index| Word(b.extract(loaded, index))));
            });
        }
        Data::from_words(words)
    }

    pub fn store(self, value: impl Into<T::Loaded>) {
        let words: Vec<Value> = value.into().to_words().iter().map(|word| word.0).collect();
        for (chunk, start) in words.chunks(WIDEST).zip((0..).step_by(4 * WIDEST)) {
            let (access, offset) = (self.access((4 * chunk.len()).min(size_of::<T>())), self.offset + start);
            emit(|b| {
                let data = b.tuple(chunk);
                b.store(access, self.base, offset.0, data);
            });
        }
    }
}

impl Place<u32> {
    /// A relaxed operation, which gives the old value.
    pub fn atomic(self, op: AtomicOp, operand: impl Into<Word>) -> Word {
        let operand = operand.into();
        Word(emit(|b| b.atomic(op, self.access(4), self.base, self.offset.0, &[operand.0])))
    }
}
