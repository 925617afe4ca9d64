//! SPIR-V to machine code, through the three calls of the compiler that make every kind of pipeline.
//!
//! An input is a module. The last word of its header, which the compiler ignores, chooses the options and the state.

mod arithmetic;
mod mutate;

use std::sync::LazyLock;

use fastrand::Rng;
use ochre_compiler::stages::{ColorTarget, Rate};
use ochre_compiler::{Bounds, Error, RayRequest, Request, Robustness, Stages, State, Switches};
use ochre_hw::regs::ExportFormat;
use ochre_hw::{Chip, WaveSize};
use ochre_ir::{Stage, passes};
use ochre_rays::link::{HitGroup, Joining};

pub use self::arithmetic::arithmetic;
use crate::random::{bytes_of, words_of};
use crate::{Outcome, Target};

pub const SPIRV: Target = Target {
    name: "spirv",
    run,
    seeds: |samples| samples.modules.iter().map(|words| bytes_of(words)).collect(),
    mutate: |input, donor, rng| bytes_of(&mutate::mutant(&words_of(input), &words_of(donor), rng)),
};

const OPTIONS_WORD: usize = 4;

pub fn has_supported_stage(words: &[u32]) -> bool {
    ochre_compiler::entry_points(words).is_ok_and(|entries| entries.iter().any(|entry| entry.stage.is_some()))
}

/// Has `work` compile one of the module's entry points.
pub fn with_request<T>(words: &[u32], rng: &mut Rng, work: impl FnOnce(Request, &mut Rng) -> T) -> Option<T> {
    let entry = rng.choice(ochre_compiler::entry_points(words).ok()?)?;
    let switches = Switches {
        validate: true,
        no_optimisation: rng.u32(..8) == 0,
        guard: rng.u32(..8) == 0,
        force_spill: rng.u32(..8) == 0,
        preferred_wave: rng.choice([None, Some(WaveSize::Wave32), Some(WaveSize::Wave64)])?,
    };
    let bounds = [Bounds::Unchecked, Bounds::Contained, Bounds::Exact];
    let request = Request {
        switches,
        robustness: Robustness { uniform_buffers: rng.choice(bounds)?, storage_buffers: rng.choice(bounds)? },
        node: entry.is_node.then(Default::default),
        kernel: entry.is_kernel.then(Default::default),
        ..Request::new(Chip::NAVI31, words, &entry.name, entry.stage?)
    };
    Some(work(request, rng))
}

fn run(input: &[u8]) -> Outcome {
    let words = words_of(input);
    let mut rng = Rng::with_seed(words.get(OPTIONS_WORD).map_or(0, |&word| word.into()));
    match with_request(&words, &mut rng, compile) {
        Some(Err(
            error @ (Error::Ir(passes::Error::Invalid { .. }) | Error::BackEnd(ochre_amd::Error::Invalid { .. })),
        )) => panic!("{error}"),
        outcome => Outcome::of(matches!(outcome, Some(Ok(())))),
    }
}

fn partner(entry: &'static str, stage: Stage, switches: Switches) -> Request<'static> {
    static PARTNERS: LazyLock<Vec<u32>> =
        LazyLock::new(|| crate::samples::assemble(include_str!("partners.spvasm")).expect("the text is ours"));
    Request { switches, ..Request::new(Chip::NAVI31, &PARTNERS, entry, stage) }
}

fn compile(request: Request, rng: &mut Rng) -> Result<(), Error> {
    let partner = |entry, stage| partner(entry, stage, request.switches);
    let (geometry, fragment) = match request.stage {
        Stage::Vertex | Stage::Mesh if rng.bool() => (request, partner("fragment", Stage::Fragment)),
        Stage::Fragment if rng.bool() => (partner("vertex", Stage::Vertex), request),
        stage if stage.is_function() => {
            let mut stages = vec![request];
            // A traversal that is inlined takes longer to compile than most shaders do.
            let joining = (rng.u32(..8) == 0).then(|| {
                let if_stage = |wanted| (stage == wanted).then_some(0);
                let mut group =
                    HitGroup { any_hit: if_stage(Stage::AnyHit), intersection: if_stage(Stage::Intersection) };
                if stage == Stage::AnyHit && rng.bool() {
                    group.intersection = Some(stages.len());
                    stages.push(partner("intersect", Stage::Intersection));
                }
                stages.extend((stage != Stage::RayGeneration).then(|| partner("generate", Stage::RayGeneration)));
                Joining { groups: vec![group], skipped: 0 }
            });
            return ochre_compiler::compile_rays(&RayRequest { stages, joining }).map(drop);
        }
        _ => return ochre_compiler::compile(&request).map(drop),
    };
    ochre_compiler::compile_graphics(Stages { task: None, geometry, fragment: Some(fragment) }, &state(rng)).map(drop)
}

fn state(rng: &mut Rng) -> State {
    let target = |location| ColorTarget {
        format: ExportFormat(rng.u8(..=ExportFormat::ABGR32.0)),
        location: location as u8,
        is_opaque: rng.u32(..8) == 0,
        ..ColorTarget::default()
    };
    State {
        targets: std::array::from_fn(target),
        attribute_rates: [if rng.bool() { Rate::Vertex } else { Rate::Instance { divisor: rng.u32(..4) } }; _],
        split_attributes: rng.u32(..4),
        never_points: rng.bool(),
        multiview: rng.bool(),
        dual_source: rng.u32(..4) == 0,
        alpha_to_coverage: rng.bool(),
        sample_shading: rng.bool(),
        ..State::default()
    }
}
