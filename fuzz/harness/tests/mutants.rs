//! A short run of each fuzz target, on seeded mutants of our own samples.

use ochre_fuzz::{Outcome, Samples, Target};

#[global_allocator]
static ALLOCATOR: ochre_fuzz::FencingAllocator = ochre_fuzz::FencingAllocator;

/// Some mutants must go all the way and some must not, or the target has rotted.
fn survives(target: &Target, count: u64) {
    let seeds = (target.seeds)(&Samples::own().unwrap());
    let run = |number| target.try_run(&target.nth_mutant(&seeds, number)).unwrap_or_else(|| panic!("mutant {number}"));
    let outcomes = Vec::from_iter((0..count).map(run));
    for kind in [Outcome::Accepted, Outcome::Refused] {
        let share = outcomes.iter().filter(|&&outcome| outcome == kind).count();
        assert!(share > outcomes.len() / 20, "{share} of {count} are {kind:?}");
    }
}

#[test]
fn spirv() {
    survives(&ochre_fuzz::SPIRV, 3000);
}

#[test]
fn ir() {
    survives(&ochre_fuzz::IR, 5000);
}

#[test]
fn cache() {
    survives(&ochre_fuzz::CACHE, 2000);
}

#[test]
fn packets() {
    survives(&ochre_fuzz::PACKETS, 500);
}

#[test]
fn instructions() {
    survives(&ochre_fuzz::INSTRUCTIONS, 2000);
}
