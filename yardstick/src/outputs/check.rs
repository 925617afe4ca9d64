//! Compares the bytes that two runs of a pipeline have left.

use std::collections::HashSet;

use half::f16;

use super::inputs::Output;
use crate::reflect::{Field, Number};

/// Floats may differ by this share of the larger of them, or of their output's typical value if that is larger.
/// Vulkan lets compilers fuse and reorder, halves have 11 bits, and texture weights have 8.
const TOLERANCE: f32 = 1.0 / 128.0;

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// The numbers that either run has changed.
    pub written: usize,
    /// Those of them that have the same bits in both.
    pub identical: usize,
    /// Each that differs by too much, and each differing byte that belongs to no output.
    pub wrong: Vec<String>,
}

/// `None` for an integer.
fn float(field: &Field, bytes: &[u8]) -> Option<f32> {
    let bytes = &bytes[field.place()];
    match field.number {
        Number::Half => Some(f16::from_bits(bytemuck::pod_read_unaligned(bytes)).to_f32()),
        Number::Float => Some(bytemuck::pod_read_unaligned(bytes)),
        Number::Unorm => Some(f32::from(bytes[0]) / 255.0),
        Number::Integer(_) => None,
    }
}

fn differs(field: &Field, a: &[u8], b: &[u8]) -> bool {
    a[field.place()] != b[field.place()]
}

/// Whether each of two runs, given as the bytes before and after, has written a finite number that the other has not.
pub fn depends_on_inputs(outputs: &[Output], runs: [[&[u8]; 2]; 2]) -> bool {
    let fields = outputs.iter().filter(|output| !output.is_depth).flat_map(|output| &output.fields);
    let touched =
        Vec::from_iter(fields.filter(|field| runs.iter().any(|[before, after]| differs(field, before, after))));
    let values = runs.map(|[_, after]| HashSet::<_>::from_iter(touched.iter().map(|field| &after[field.place()])));
    runs.iter().zip(values.iter().rev()).all(|([before, after], others)| {
        let mut written = touched.iter().filter(|field| differs(field, before, after));
        written.any(|field| float(field, after).is_none_or(f32::is_finite) && !others.contains(&after[field.place()]))
    })
}

pub fn compare(outputs: &[Output], undefined: &[Field], before: &[u8], expected: &[u8], found: &[u8]) -> Verdict {
    let (mut verdict, mut rest) = (Verdict::default(), found.to_vec());
    for (index, output) in outputs.iter().enumerate() {
        let is_written = |field: &&Field| differs(field, before, expected) || differs(field, before, found);
        let written = Vec::from_iter(output.fields.iter().filter(is_written));
        let typical = median_size(written.iter().filter_map(|field| float(field, expected)));
        verdict.written += written.len();
        for field in written {
            // Rounding to a byte can turn any difference into a whole step.
            let step = if field.number == Number::Unorm { 1.0 / 255.0 } else { 0.0 };
            let agree = |a: f32, b: f32| match a.is_finite() && b.is_finite() {
                true => (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()).max(typical) + step,
                false => a.is_nan() && b.is_nan(),
            };
            let at = || format!("output {index}, byte {}", field.offset.saturating_sub(output.fields[0].offset));
            match float(field, expected).zip(float(field, found)) {
                _ if !differs(field, expected, found) => verdict.identical += 1,
                Some((a, b)) if agree(a, b) => {}
                Some((a, b)) => verdict.wrong.push(format!("{}: {b}, not {a}", at())),
                None => verdict.wrong.push(format!(
                    "{}: {:?}, not {:?}",
                    at(),
                    &found[field.place()],
                    &expected[field.place()]
                )),
            }
            rest[field.place()].copy_from_slice(&expected[field.place()]);
        }
    }
    undefined.iter().for_each(|field| rest[field.place()].copy_from_slice(&expected[field.place()]));
    if rest != expected {
        let strays = (0..rest.len()).filter(|&offset| rest[offset] != expected[offset]);
        verdict.wrong.extend(strays.map(|offset| format!("byte {offset}, which is in no output")));
    }
    verdict
}

fn median_size(values: impl Iterator<Item = f32>) -> f32 {
    let mut sizes = Vec::from_iter(values.filter(|value| value.is_finite()).map(f32::abs));
    sizes.sort_unstable_by(f32::total_cmp);
    sizes.get(sizes.len() / 2).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three floats, an integer, and a word that is in no output.
    fn outputs() -> [Output; 1] {
        let numbers = [Number::Float, Number::Float, Number::Float, Number::Integer(4)];
        let fields = (0..).step_by(4).zip(numbers).map(|(offset, number)| Field { offset, number, is_diagonal: None });
        [Output { fields: fields.collect(), is_depth: false }]
    }

    fn bytes(floats: [f32; 3], integers: [u32; 2]) -> Vec<u8> {
        [bytemuck::cast_slice::<_, u8>(&floats), bytemuck::cast_slice(&integers)].concat()
    }

    #[test]
    fn only_floats_may_differ_and_only_a_little() {
        let (before, expected) = (bytes([9.0; 3], [0; 2]), bytes([1.0, 100.0, 0.0], [1000, 0]));
        let wrong =
            |floats, integers| compare(&outputs(), &[], &before, &expected, &bytes(floats, integers)).wrong.len();
        assert_eq!(wrong([1.005, 100.5, 0.005], [1000, 0]), 0);
        assert_eq!(wrong([1.01, 101.0, 0.01], [1000, 0]), 3);
        assert_eq!(wrong([f32::NAN, f32::INFINITY, 9.0], [1000, 0]), 3);
        assert_eq!(wrong([1.0, 100.0, 0.0], [1001, 0]), 1);
        assert_eq!(wrong([1.0, 100.0, 0.0], [1000, 1]), 1);
    }

    #[test]
    fn constant_or_missing_outputs_do_not_count() {
        let before = [bytes([1.0; 3], [0; 2]), bytes([2.0; 3], [0; 2])];
        let depends = |first: f32, second: f32| {
            let after = [bytes([first, 1.0, 1.0], [0; 2]), bytes([second, 2.0, 2.0], [0; 2])];
            depends_on_inputs(&outputs(), [0, 1].map(|run| [&before[run][..], &after[run]]))
        };
        assert_eq!(
            [depends(3.0, 4.0), depends(3.0, 3.0), depends(1.0, 2.0), depends(f32::NAN, 4.0)],
            [true, false, false, false]
        );
    }
}
