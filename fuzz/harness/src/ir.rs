//! The IR's parser. What it accepts must have the right types, and must print as text that it accepts too.

use fastrand::Rng;
use ochre_ir::text::parse;

use crate::random::{changes, other_word, pick, pick_mut, rearrange};
use crate::{Outcome, Samples, Target};

pub const IR: Target = Target { name: "ir", run, seeds, mutate };

const MOST_SEED_BYTES: usize = 4096;

fn run(input: &[u8]) -> Outcome {
    let Ok(shader) = parse(&String::from_utf8_lossy(input)) else { return Outcome::Refused };
    shader.verify_types().unwrap_or_else(|error| panic!("{error}"));
    let printed = shader.to_string();
    let again = parse(&printed).unwrap_or_else(|error| panic!("{error}, in:\n{printed}"));
    assert_eq!(again.info, shader.info);
    Outcome::Accepted
}

fn seeds(samples: &Samples) -> Vec<Vec<u8>> {
    let compiled = samples.modules.iter().filter_map(|words| {
        crate::spirv::with_request(words, &mut Rng::with_seed(0), |request, _| ochre_compiler::optimised_ir(&request))?
            .ok()
    });
    let texts = samples.ir.iter().cloned().chain(compiled.map(|shader| shader.to_string()));
    texts.filter(|text| text.len() <= MOST_SEED_BYTES).map(String::into_bytes).collect()
}

/// Each line's words, with the separators after them.
fn lines(text: &str) -> Vec<Vec<String>> {
    text.lines().map(|line| line.trim().split_inclusive([' ', ',', ':', '=']).map(String::from).collect()).collect()
}

fn mutate(input: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let [mut own, donor] = [input, donor].map(|bytes| lines(&String::from_utf8_lossy(bytes)));
    for _ in 0..changes(rng) {
        let (Some(line), Some(given)) = (pick_mut(&mut own, rng), pick(&donor, rng)) else { continue };
        let position = rng.usize(..line.len().max(1));
        let new = match rng.u32(..6) {
            0 => format!("{}", other_word(0, rng)),
            1 => format!("%{}", rng.u32(..24)),
            2 => given.get(position).cloned().unwrap_or_default(),
            3 => {
                rearrange(line, given, rng);
                continue;
            }
            _ => {
                rearrange(&mut own, &donor, rng);
                continue;
            }
        };
        if let Some(word) = line.get_mut(position) {
            let is_separator = |c| " ,:=".contains(c);
            word.replace_range(..word.trim_end_matches(is_separator).len(), new.trim_end_matches(is_separator));
        }
    }
    Vec::from_iter(own.iter().map(|line| line.concat())).join("\n").into_bytes()
}
