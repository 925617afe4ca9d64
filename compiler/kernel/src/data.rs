//! Whatever is made of IR values: numbers, and arrays and structs of them.

use ochre_ir::{Type, Value};
use smallvec::SmallVec;

use crate::{Bool, Word, emit};

pub trait Data: Copy {
    /// Asks for each value in turn, by its type.
    fn build(next: &mut impl FnMut(Type) -> Value) -> Self;

    /// Gives each value, in the same order.
    fn visit(self, each: &mut impl FnMut(Value));

    fn undefined() -> Self {
        Self::build(&mut |ty| emit(|b| b.undef(ty)))
    }

    /// This if `condition` holds, else `other`.
    fn or_else(self, condition: Bool, other: Self) -> Self {
        let mut pairs = values(self).into_iter().zip(values(other));
        Self::build(&mut |_| {
            let (if_true, if_false) = pairs.next().expect("both are of one type");
            emit(|b| b.select(condition.0, if_true, if_false))
        })
    }

    /// The bits, with a word for each [`Bool`].
    fn to_words(self) -> Vec<Word> {
        let mut words = Vec::new();
        self.visit(&mut |value| match emit(|b| b.ty(value)) {
            Type::Bool => words.push(Bool(value).word()),
            Type::WORD => words.push(Word(value)),
            ty => words.extend((0..ty.words()).map(|index| Word(emit(|b| b.extract(value, index))))),
        });
        words
    }

    /// The reverse of [`Data::to_words`]. Missing words are undefined.
    fn from_words(words: impl IntoIterator<Item = Word>) -> Self {
        let mut words = words.into_iter().chain(std::iter::repeat_with(Word::undefined));
        Self::build(&mut |ty| {
            let parts: SmallVec<[Value; 4]> = words.by_ref().take(ty.words().into()).map(|word| word.0).collect();
            if ty == Type::Bool { Word(parts[0]).ne(0).0 } else { emit(|b| b.tuple(&parts)) }
        })
    }

    /// The same bits as another type.
    fn cast<T: Data>(self) -> T {
        T::from_words(self.to_words())
    }
}

fn values(data: impl Data) -> SmallVec<[Value; 16]> {
    let mut values = SmallVec::new();
    data.visit(&mut |value| values.push(value));
    values
}

impl<T: Data, const N: usize> Data for [T; N] {
    fn build(next: &mut impl FnMut(Type) -> Value) -> Self {
        std::array::from_fn(|_| T::build(next))
    }

    fn visit(self, each: &mut impl FnMut(Value)) {
        self.into_iter().for_each(|element| element.visit(each));
    }
}

impl<A: Data, B: Data> Data for (A, B) {
    fn build(next: &mut impl FnMut(Type) -> Value) -> Self {
        (A::build(next), B::build(next))
    }

    fn visit(self, each: &mut impl FnMut(Value)) {
        self.0.visit(each);
        self.1.visit(each);
    }
}

/// Words that stay in consecutive registers, for an instruction that needs them so.
#[derive(Clone, Copy)]
pub struct Tuple<const WORDS: u8>(pub Value);

impl<const WORDS: u8> Data for Tuple<WORDS> {
    fn build(next: &mut impl FnMut(Type) -> Value) -> Self {
        Self(next(Type::Words(WORDS)))
    }

    fn visit(self, each: &mut impl FnMut(Value)) {
        each(self.0);
    }
}

/// Declares structs that are [`Data`].
#[macro_export]
macro_rules! data {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy)]
        $vis struct $name { $($(#[$doc])* pub $field: $ty,)* }

        impl $crate::Data for $name {
            fn build(next: &mut impl FnMut(ochre_ir::Type) -> ochre_ir::Value) -> Self {
                Self { $($field: $crate::Data::build(next),)* }
            }

            fn visit(self, each: &mut impl FnMut(ochre_ir::Value)) {
                $($crate::Data::visit(self.$field, each);)*
            }
        }
    )*};
}
