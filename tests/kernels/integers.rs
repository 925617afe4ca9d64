//! Each integer function of `OpenCL.std`, at each width, against arithmetic in 128 bits.

use anyhow::{Result, ensure};

use crate::launch::Device;
use crate::numbers::{Integer, random_rows};
use crate::source::{Map, Source};

/// A `?` in the name stands for `s` or `u`.
type Case = (&'static str, &'static str, fn([i128; 3], Integer) -> i128);

fn high_half(a: i128, b: i128, ty: Integer) -> i128 {
    if ty.signed { (a * b) >> ty.bits } else { ((a as u128 * b as u128) >> ty.bits) as i128 }
}

const CASES: &[Case] = &[
    ("?_abs", "%a", |[a, ..], _| a.abs()),
    ("?_abs_diff", "%a %b", |[a, b, _], _| (a - b).abs()),
    ("?_add_sat", "%a %b", |[a, b, _], ty| ty.saturate(a + b)),
    ("?_sub_sat", "%a %b", |[a, b, _], ty| ty.saturate(a - b)),
    ("?_mad_sat", "%a %b %c", |[a, b, c], ty| ty.saturate(a.saturating_mul(b).saturating_add(c))),
    ("?_hadd", "%a %b", |[a, b, _], _| (a + b) >> 1),
    ("?_rhadd", "%a %b", |[a, b, _], _| (a + b + 1) >> 1),
    ("?_min", "%a %b", |[a, b, _], _| a.min(b)),
    ("?_max", "%a %b", |[a, b, _], _| a.max(b)),
    ("?_clamp", "%a %b %c", |[a, b, c], _| a.max(b).min(c)),
    ("?_mul_hi", "%a %b", |[a, b, _], ty| high_half(a, b, ty)),
    ("?_mad_hi", "%a %b %c", |[a, b, c], ty| high_half(a, b, ty) + c),
    ("?_mul24", "%a %b", |[a, b, _], _| a.wrapping_mul(b)),
    ("?_mad24", "%a %b %c", |[a, b, c], _| a.wrapping_mul(b).wrapping_add(c)),
    ("clz", "%a", |[a, ..], ty| (ty.encode(a).leading_zeros() + ty.bits - 64).into()),
    ("ctz", "%a", |[a, ..], ty| ty.encode(a).trailing_zeros().min(ty.bits).into()),
    ("popcount", "%a", |[a, ..], ty| ty.encode(a).count_ones().into()),
    ("rotate", "%a %b", |[a, b, _], ty| {
        let shifted = i128::from(ty.encode(a)) << b.rem_euclid(ty.bits.into());
        shifted | shifted >> ty.bits
    }),
    ("bitselect", "%a %b %c", |[a, b, c], _| a & !c | b & c),
    ("select", "%a %b %c", |[a, b, c], _| if c == 0 { a } else { b }),
    ("?_upsample", "%a %b", |[a, b, _], ty| a << ty.bits | i128::from(ty.encode(b))),
];

#[test]
fn each_function_at_each_width() -> Result<()> {
    let (mut device, mut random) = (Device::open()?, fastrand::Rng::with_seed(4));
    for ty in Integer::all() {
        let result = |name: &str| Integer { bits: ty.bits << u32::from(name.ends_with("upsample")), ..ty };
        let cases = Vec::from_iter(CASES.iter().filter(|case| result(case.0).bits <= 64));
        let results = Vec::from_iter(cases.iter().map(|case| result(case.0).name()));
        // Going through a wider type leaves stray bits above a narrow number.
        let mut body =
            String::from_iter(["a", "b", "c"].map(|id| format!("%{id}n = OpUConvert %{} %{id}\n", ty.name())));
        for (index, (name, operands, _)) in cases.iter().enumerate() {
            let name = name.replace('?', if ty.signed { "s" } else { "u" });
            body += &format!("%r{index} = OpExtInst %{} %cl {name} {}n\n", results[index], operands.replace(' ', "n "));
        }
        let mut draw = || ty.draw(&mut random) | random.u64(..) & !ty.encode(-1);
        let rows = Vec::from_iter((0..random_rows()).map(|_| [draw(), draw(), draw()]));
        let source = Source { body: &body, ..Source::default() };
        let columns = Map { operands: &["i64"; 3], results: &results, source }.run(&mut device, &rows)?;
        for (&(name, _, reference), column) in cases.into_iter().zip(columns) {
            for (row, found) in rows.iter().zip(column) {
                let operands = row.map(|bits| ty.decode(bits));
                let expected = result(name).encode(reference(operands, ty));
                ensure!(found == expected, "{name} of {operands:?} as {ty:?} is {found:#x}, not {expected:#x}");
            }
        }
    }
    Ok(())
}
