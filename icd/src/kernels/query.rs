//! The kernel behind `vkCmdCopyQueryPoolResults`. An invocation's x is its query, and its y the value that it writes.

use ash::vk::QueryResultFlags as Flags;
use bytemuck::{Pod, Zeroable};
use ochre_ir::{Access, AccessFlags, Barrier, Builder, Hint, Modes, Scope, Semantics, Shader, Space, Type, Value};

use super::{argument, kernel};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arguments {
    pub availability: u64,
    pub slots: u64,
    pub to: u64,
    pub stride: u64,
    /// The counter behind each result, four bits each.
    pub counters: u64,
    pub half_slot_bytes: u32,
    pub queries: u32,
    /// For each query. The value after them is its availability.
    pub results: u32,
    pub flags: u32,
    /// A result sums this many differences, of every other counter.
    pub addends: u32,
    pub unused: u32,
}

fn has_flag(b: &mut Builder, flag: Flags) -> Value {
    let flags = argument!(b, Arguments.flags);
    let bit = b.and(flags, flag.as_raw());
    b.unequal(bit, 0)
}

/// Queries may be finishing while the kernel runs.
fn load(b: &mut Builder, bytes: u8, base: Value, offset: Value) -> Value {
    b.load(Access::new(Space::Global, bytes).with(AccessFlags::COHERENT), base, offset)
}

fn difference(b: &mut Builder, query: Value, column: Value) -> Value {
    let (slots, half) = (argument!(b, Arguments.slots), argument!(b, Arguments.half_slot_bytes));
    let counters = argument!(b, Arguments.counters);
    let shift = b.mul(column, 4);
    let shifted = b.shr_u(counters, shift);
    let low = b.extract(shifted, 0);
    let counter = b.and(low, 15);
    let (within, halves) = (b.mul(counter, 8), b.mul(query, 2));
    let slot = b.mul(halves, half);
    let (first, addends) = (b.add(slot, within), argument!(b, Arguments.addends));
    let (next, sum) = (b.declare(Type::WORD), b.declare(Type::PAIR));
    let (zero, wide_zero) = (b.word(0), b.pair(0, 0));
    b.set(next, zero);
    b.set(sum, wide_zero);
    b.repeat(|b, done| {
        let (addend, so_far) = (b.get(next), b.get(sum));
        let skipped = b.mul(addend, 16);
        let at_beginning = b.add(first, skipped);
        let at_end = b.add(at_beginning, half);
        let (beginning, end) = (load(b, 8, slots, at_beginning), load(b, 8, slots, at_end));
        let difference = b.sub(end, beginning);
        let (total, following) = (b.add(so_far, difference), b.add(addend, 1));
        b.set(sum, total);
        b.set(next, following);
        let is_last = b.equal(following, addends);
        b.exit_if(is_last, done);
    });
    b.get(sum)
}

fn write(b: &mut Builder, query: Value, column: Value, value: Value) {
    let (to, stride) = (argument!(b, Arguments.to), argument!(b, Arguments.stride));
    let wide_query = b.pair(query, 0);
    let skipped = b.mul(wide_query, stride);
    let row = b.add(to, skipped);
    let is_wide = has_flag(b, Flags::TYPE_64);
    b.begin_if(is_wide, Hint::None);
    let offset = b.mul(column, 8);
    b.store(Access::new(Space::Global, 8), row, offset, value);
    b.begin_else();
    let (offset, low) = (b.mul(column, 4), b.extract(value, 0));
    b.store(Access::new(Space::Global, 4), row, offset, low);
    b.end();
}

pub fn copy() -> Shader {
    kernel("copy_queries", [64, 1, 1], |b, [query, column, _]| {
        let queries = argument!(b, Arguments.queries);
        let has_work = b.lt_u(query, queries);
        b.if_then(has_work, |b| {
            let (words, offset) = (argument!(b, Arguments.availability), b.mul(query, 4));
            let availability = load(b, 4, words, offset);
            b.barrier(Barrier {
                execution: Scope::Invocation,
                memory: Scope::Device,
                semantics: Semantics::ACQUIRE,
                modes: Modes::BUFFER,
            });
            let available = b.unequal(availability, 0);
            let results = argument!(b, Arguments.results);
            let is_result = b.lt_u(column, results);

            // An unavailable query's partial result is zero, just as its availability is.
            let (result, otherwise) = (difference(b, query, column), b.pair(availability, 0));
            let has_result = b.and(is_result, available);
            let value = b.select(has_result, result, otherwise);
            let (is_availability, partial) = (b.not(is_result), has_flag(b, Flags::PARTIAL));
            let always = b.or(is_availability, partial);
            let is_written = b.or(always, available);
            b.if_then(is_written, |b| write(b, query, column, value));
        });
    })
}
