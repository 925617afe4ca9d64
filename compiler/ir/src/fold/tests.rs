//! Random expressions must mean the same with and without the rules.

use crate::abi::UserData;
use crate::eval::evaluate;
use crate::{Builder, Info, Input, IntCmp, IntOp, Named, Op, Shader, Type, Value};

const INPUTS: u8 = 3;

/// Numbers on which the rules turn.
fn edgy(rng: &mut fastrand::Rng) -> u32 {
    let power = 1u32 << rng.u32(..32);
    let options = [rng.u32(..4), 8 * rng.u32(..5), 0xff, 0xffff, power, power - 1, power.wrapping_neg(), rng.u32(..)];
    options[rng.usize(..options.len())]
}

/// The same seed makes the same choices, whatever the builder does with them.
fn build(seed: u64, mut b: Builder) -> (Shader, Vec<Value>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut words: Vec<Value> = (0..INPUTS).map(|i| b.user_data(UserData::PushWord(i))).collect();
    words.push(b.input(Input::LocalId(0)));
    for _ in 0..24 {
        let [x, y, z] = [20, 60, 70].map(|constant_share| match rng.u32(..100) < constant_share {
            true => b.word(edgy(&mut rng)),
            false => words[words.len() - 1 - rng.usize(..4)],
        });
        let op = IntOp::NAMES[rng.usize(..IntOp::NAMES.len())].0;
        let common =
            [IntOp::And, IntOp::Or, IntOp::Shl, IntOp::ShrU, IntOp::ShrS, IntOp::FieldU, IntOp::FieldS, IntOp::Add];
        let op = if rng.bool() { common[rng.usize(..common.len())] } else { op };
        let cmp = IntCmp::NAMES[rng.usize(..IntCmp::NAMES.len())].0;
        let made = match rng.u32(..12) {
            0 | 1 => {
                let (first, second) = (b.compare(cmp, &[x, y]), b.lt_u(z, x));
                let conditions = [first, b.not(first), b.and(first, second), b.select(second, first, second)];
                b.select(conditions[rng.usize(..4)], y, if rng.bool() { x } else { z })
            }
            2 => {
                let halves = [b.low(x), b.high(x), b.low(y), b.high(z)];
                b.pack(halves[rng.usize(..4)], halves[rng.usize(..4)])
            }
            3 => {
                let sign = b.shr_s(x, 31);
                let pairs = [b.pair(x, y), b.pair(x, 0), b.pair(z, 0), b.pair(x, sign)];
                let [p, q] = [(); 2].map(|()| pairs[rng.usize(..4)]);
                let less = b.compare(cmp, &[p, q]);
                [b.add(p, q), b.sub(p, q), b.mul(p, q), b.shl(p, z), b.shr_u(p, z), b.shr_s(p, z), b.select(less, q, p)]
                    [rng.usize(..7)]
            }
            _ => b.int(op, &[x, y, z][..op.operand_count()]),
        };
        let index = rng.u8(..b.ty(made).words());
        words.push(b.extract(made, index));
    }
    (b.finish(), words)
}

/// `None` for what depends on a division by zero.
fn run(shader: &Shader, inputs: [u32; INPUTS as usize], local_id: u32) -> Vec<Option<u64>> {
    let mut results: Vec<Option<u64>> = Vec::new();
    for (value, inst) in shader.iter() {
        let result = match inst.op {
            Op::Nop => None,
            Op::Const(bits) => Some(bits.into()),
            Op::Input(Input::Driver(UserData::PushWord(i))) => Some(inputs[usize::from(i)].into()),
            Op::Input(_) => Some(local_id.into()),
            _ if inst.operands().iter().any(|operand| results[operand.index()].is_none()) => None,
            _ => {
                let args = inst.args.map(|operand| results[operand.index()].unwrap_or(0));
                evaluate(inst, shader.ty(inst.args[0]), args, shader.info.float_mode)
            }
        };
        if let (Some(word), Type::WORD) = (result, inst.ty) {
            let (word, bits) = (word as u32, shader.bits(value));
            assert!(
                word & !bits.maybe == 0 && (bits.min..=bits.max).contains(&word),
                "{inst:?} is {word}, not {bits:?}"
            );
        }
        results.push(result);
    }
    results
}

#[test]
fn rules_and_known_bits_keep_every_value() {
    for seed in 0..20_000 {
        let builder = || Builder::new(Info::compute("test", [100, 1, 1], 64), 0);
        let (plain, plain_words) = build(seed, builder().without_simplifying());
        let (folded, folded_words) = build(seed, builder());
        folded.verify_types().unwrap();
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..4 {
            let (inputs, local_id) = (std::array::from_fn(|_| edgy(&mut rng) ^ edgy(&mut rng)), rng.u32(..100));
            let (expected, actual) = (run(&plain, inputs, local_id), run(&folded, inputs, local_id));
            for (before, after) in plain_words.iter().zip(&folded_words) {
                let expected = expected[before.index()];
                let (was, is) = (plain[*before], folded[*after]);
                assert!(expected.is_none() || expected == actual[after.index()], "seed {seed}: {was:?} became {is:?}");
            }
        }
    }
}

#[test]
fn a_rule_does_not_follow_a_long_chain_to_its_end() {
    let mut b = Builder::new(Info::compute("test", [64, 1, 1], 64), 0);
    let [start, other] = [0, 1].map(|word| b.user_data(UserData::PushWord(word)));
    let high = b.shl(other, 16);
    let chain = (0..200_000).fold(start, |chain, _| b.add(chain, high));
    let low = b.and(chain, 0xffff);
    assert_eq!(run(&b.finish(), [0x1234_5678, 3, 0], 0)[low.index()], Some(0x5678));
}
