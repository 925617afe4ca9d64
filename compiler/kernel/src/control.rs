//! Variables, branches and loops.

use std::marker::PhantomData;

use ochre_ir::{Builder, Hint, Label, Variable};

use crate::{Bool, Data, Word, emit};

/// A variable in registers.
#[derive(Clone, Copy)]
pub struct Var<T> {
    first: Variable,
    data: PhantomData<T>,
}

impl<T: Data> Var<T> {
    pub fn new(value: impl Into<T>) -> Self {
        let mut first = None;
        value.into().visit(&mut |value| {
            emit(|b| {
                let variable = b.declare(b.ty(value));
                b.set(variable, value);
                first.get_or_insert(variable);
            });
        });
        Self { first: first.expect("a variable holds something"), data: PhantomData }
    }

    pub fn undefined() -> Self {
        Self::new(T::undefined())
    }

    fn variables(self) -> impl FnMut() -> Variable {
        let mut next = self.first;
        move || {
            let after = next.offset(1);
            std::mem::replace(&mut next, after)
        }
    }

    pub fn get(self) -> T {
        let mut next = self.variables();
        T::build(&mut |_| emit(|b| b.get(next())))
    }

    pub fn set(self, value: impl Into<T>) {
        let mut next = self.variables();
        value.into().visit(&mut |value| emit(|b| b.set(next(), value)));
    }

    pub fn update(self, change: impl FnOnce(T) -> T) {
        self.set(change(self.get()));
    }
}

/// The way out of a [`block`] or loop.
#[derive(Clone, Copy)]
pub struct Exit(pub Label);

impl Exit {
    pub fn take(self) {
        emit(|b| b.exit(self.0));
    }

    pub fn take_if(self, condition: Bool) {
        when(condition, || self.take());
    }
}

pub fn when(condition: Bool, body: impl FnOnce()) {
    when_else(condition, body, || ());
}

/// A [`when`] that stays a branch, however little it holds.
pub fn rarely(condition: Bool, body: impl FnOnce()) {
    emit(|b| b.begin_if(condition.0, Hint::Never));
    body();
    emit(Builder::end);
}

pub fn when_else(condition: Bool, if_true: impl FnOnce(), if_false: impl FnOnce()) {
    emit(|b| b.begin_if(condition.0, Hint::None));
    if_true();
    emit(Builder::begin_else);
    if_false();
    emit(Builder::end);
}

/// Evaluates one of two expressions.
pub fn choose<T: Data>(condition: Bool, if_true: impl FnOnce() -> T, if_false: impl FnOnce() -> T) -> T {
    let result = Var::<T>::undefined();
    when_else(condition, || result.set(if_true()), || result.set(if_false()));
    result.get()
}

/// Runs `body` once.
pub fn block(body: impl FnOnce(Exit)) {
    body(Exit(emit(Builder::begin_block)));
    emit(Builder::end);
}

/// Runs `body` until it takes the exit.
pub fn repeat(body: impl FnOnce(Exit)) {
    block(|done| {
        emit(|b| b.begin_loop(Hint::Never));
        body(done);
        emit(Builder::end);
    });
}

/// Runs `body` for each `step` from `start` that is below `end`.
pub fn for_range(start: impl Into<Word>, end: impl Into<Word>, step: impl Into<Word>, body: impl FnOnce(Word)) {
    let (index, end, step) = (Var::<Word>::new(start), end.into(), step.into());
    repeat(|done| {
        done.take_if(index.get().ge(end));
        body(index.get());
        index.update(|index| index + step);
    });
}
