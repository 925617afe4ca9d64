//! Kernels that copy and fill memory at addresses that are multiples of four.

use bytemuck::{Pod, Zeroable};
use ochre_ir::{Access, Builder, Shader, Space, Value};

use super::{argument, kernel};

pub const BYTES_PER_INVOCATION: u32 = 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arguments {
    /// An address, or the word to fill with.
    pub from: u64,
    pub to: u64,
    /// Of invocations that have work.
    pub count: u32,
    pub unused: u32,
}

fn transfer(name: &str, data: impl FnOnce(&mut Builder, Access, Value, Value) -> Value) -> Shader {
    kernel(name, [64, 1, 1], |b, [index, ..]| {
        let count = argument!(b, Arguments.count);
        let has_work = b.lt_u(index, count);
        b.if_then(has_work, |b| {
            let (from, to) = (argument!(b, Arguments.from), argument!(b, Arguments.to));
            let access = Access::new(Space::Global, BYTES_PER_INVOCATION as u8);
            let offset = b.mul(index, BYTES_PER_INVOCATION);
            let data = data(b, access, from, offset);
            b.store(access, to, offset, data);
        });
    })
}

pub fn copy() -> Shader {
    transfer("copy_buffer", |b, access, from, offset| b.load(access, from, offset))
}

pub fn fill() -> Shader {
    transfer("fill_buffer", |b, _, from, _| {
        let word = b.extract(from, 0);
        b.tuple(&[word; 4])
    })
}
