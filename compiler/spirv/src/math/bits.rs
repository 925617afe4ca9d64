//! Bit fields and bit counts at every integer width. Offsets, counts and results are Words.

use ochre_ir::IntOp;

use super::Int;

pub fn count(x: Int, bits: u8) -> Int {
    let low = x.extend(bits, false).bottom().unary(IntOp::BitCount);
    if bits == 64 { low + x.top().unary(IntOp::BitCount) } else { low }
}

pub fn reverse(x: Int, bits: u8) -> Int {
    let low = x.bottom().unary(IntOp::BitReverse);
    if bits == 64 { x.top().unary(IntOp::BitReverse).with_top(low) } else { low >> i64::from(32 - bits) }
}

/// -1 for 0.
pub fn lowest_set(x: Int, bits: u8) -> Int {
    let low = x.extend(bits, false).bottom().unary(IntOp::TrailingZeros);
    if bits == 64 { low.apply(IntOp::MinU, x.top().unary(IntOp::TrailingZeros) | 32) } else { low }
}

/// The highest bit that differs from the sign, or -1.
pub fn highest_set(x: Int, bits: u8, signed: bool) -> Int {
    let x = x.extend(bits, signed);
    let x = if signed { x ^ x.sign_mask() } else { x };
    let top = x.top().unary(IntOp::LeadingZeros);
    let zeros = if bits == 64 { top.apply(IntOp::MinU, x.bottom().unary(IntOp::LeadingZeros) | 32) } else { top };
    (zeros ^ (i64::from(bits.max(32)) - 1)).when(zeros.differs(-1), -1)
}

/// `count` ones in the type of `like`. Shifts wrap, so a full width needs its own case.
pub fn low_mask<'e>(like: Int<'e>, count: Int<'e>) -> Int<'e> {
    ((like.like(1) << count) - 1).when(count.below(if like.is_pair() { 64 } else { 32 }), -1)
}

pub fn extract<'e>(x: Int<'e>, offset: Int<'e>, count: Int<'e>, bits: u8, signed: bool) -> Int<'e> {
    if bits < 64 {
        let field = x.emit(|b| b.field(x.value, offset.value, count.value, signed));
        return if bits < 32 { field } else { field.when(count.below(32), x) };
    }
    let raised = x << (count.like(64) - count - offset);
    raised.apply(if signed { IntOp::ShrS } else { IntOp::ShrU }, count.like(64) - count).when(count.differs(0), 0)
}

pub fn insert<'e>(x: Int<'e>, field: Int<'e>, offset: Int<'e>, count: Int<'e>) -> Int<'e> {
    select(low_mask(x, count) << offset, field << offset, x)
}

/// `a` where `mask` has ones, and `b` elsewhere.
pub fn select<'e>(mask: Int<'e>, a: Int<'e>, b: Int<'e>) -> Int<'e> {
    let word = |part: fn(Int<'e>) -> Int<'e>| {
        let operands = [mask, a, b].map(|x| part(x).value);
        a.emit(|builder| builder.int(IntOp::BitSelect, &operands))
    };
    if a.is_pair() { word(Int::bottom).with_top(word(Int::top)) } else { word(Int::bottom) }
}
