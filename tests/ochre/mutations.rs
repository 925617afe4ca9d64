//! Shows that strict mode bites: the mutator removes one wait, hazard fix or flush at a time from Ochre's output.
//!
//! Each test takes a sample. `OCHRE_TEST_MUTATIONS=all` takes everything, and `--nocapture` shows the tables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use anyhow::{Result, ensure};
use ochre_client::{Driver, Family, Geometry, SIMULATOR_FILE, find_library};

use super::barriers::needs;
use super::graphs::cases::check_both_kinds_of_load;
use crate::suite::barriers::Op::*;
use crate::suite::barriers::{device, pairs, run};
use crate::support::{gpu, is_child, test_command, test_name};

/// Tells a child which pair to run.
const PAIR: &str = "OCHRE_TEST_PAIR";
const WAIT: &str = "dispatch wait";
const HOLD: &str = "prefetch hold";
const SCALAR: &str = "scalar cache";
const VECTOR: &str = "vector cache";
const L1: &str = "L1 cache";
/// A barrier before the first work of a submission or after its last, which the preamble or the kernel's fence repeats.
const UNUSED: &[&str] = &[];
/// Tests whose shaders are mutated, among them the driver's own kernels.
const WORKLOADS: &[&str] = &[
    "suite::draws::every_kind_of_draw_gives_its_vertices_the_same_numbers",
    "suite::barycentrics::vertices_come_in_the_order_of_their_topology_and_provoking_mode",
    "suite::samples::samples_are_shaded_and_interpolated_where_they_are_put",
    "suite::images::a_blit_scales_mirrors_and_converts",
    "suite::instructions::elementary_functions_are_as_precise_as_vulkan_asks",
    "suite::instructions::f64_division_and_roots_keep_their_precision",
    "suite::meshes::outputs_reach_their_vertices_whichever_invocation_writes_them",
    "suite::rays::an_update_follows_what_has_moved",
    "suite::features::atomics::shared_u64_add",
    "ochre::graphs::cases::each_lane_reaches_its_own_node_of_a_large_array",
];

fn is_thorough() -> bool {
    std::env::var("OCHRE_TEST_MUTATIONS").is_ok_and(|value| value.trim().eq_ignore_ascii_case("all"))
}

/// A test, run in a process of its own with the mutator between Ochre and the simulator.
struct Workload<'a> {
    test: &'a str,
    pair: usize,
}

impl Workload<'_> {
    fn messages(&self, action: &str) -> Result<String> {
        let (mutator, simulator) = (find_library("libochre_mutator.so")?, find_library(SIMULATOR_FILE)?);
        let (preload, pair) = (format!("{}:{}", mutator.display(), simulator.display()), self.pair.to_string());
        let variables = [("OCHRE_DEVICE", "drm"), ("LD_PRELOAD", &preload), ("OCHRE_MUTATE", action), (PAIR, &pair)];
        let output = test_command(self.test, Driver::Ochre, &variables)?.env("RUST_BACKTRACE", "0").output()?;
        Ok(String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// The kind and place of each.
    fn mutations(&self) -> Result<Vec<(String, String)>> {
        let messages = self.messages("list")?;
        ensure!(messages.contains("mutation: ") && !messages.contains("device lost"), "{}:\n{messages}", self.test);
        let found = messages.lines().filter_map(|line| line.strip_prefix("mutation: ")?.split_once("; "));
        Ok(found.map(|(kind, place)| (kind.into(), place.into())).collect())
    }

    fn is_caught(&self, number: usize) -> Result<bool> {
        Ok(self.messages(&format!("remove={number}"))?.contains("ochre-sim: device lost"))
    }

    fn is_reached(&self, number: usize) -> Result<bool> {
        Ok(self.messages(&format!("trap={number}"))?.contains("ochre-sim: device lost"))
    }
}

/// For each kind, how many were caught, and of how many.
#[derive(Default)]
struct Score(BTreeMap<String, [u32; 2]>);

impl Score {
    fn add(&mut self, kind: &str, is_caught: bool) {
        for row in [kind, "total"] {
            let [caught, all] = self.0.entry(row.into()).or_default();
            (*caught, *all) = (*caught + u32::from(is_caught), *all + 1);
        }
    }

    /// Returns the share that was caught.
    fn print(&self, title: &str) -> f64 {
        println!("{title}");
        self.0.iter().for_each(|(kind, [caught, all])| println!("  {kind:24} {caught:5} of {all:5}"));
        self.0.get("total").map_or(0.0, |&[caught, all]| f64::from(caught) / f64::from(all))
    }
}

/// The scores of parts whose need is known beforehand.
#[derive(Default)]
struct Verdicts {
    needed: Score,
    spare: Score,
}

impl Verdicts {
    fn add(&mut self, barrier: impl Debug, kind: &str, is_needed: bool, is_caught: bool) {
        if is_needed { &mut self.needed } else { &mut self.spare }.add(kind, is_caught);
        if is_needed != is_caught {
            println!("barrier {barrier:?}: {kind} is {}", if is_needed { "missed" } else { "not needed, but caught" });
        }
    }

    fn assert_exact(&self) {
        assert_eq!([self.needed.print("Needed"), self.spare.print("Not needed")], [1.0, 0.0]);
    }
}

fn is_packet(place: &str) -> bool {
    matches!(place, "preamble" | "commands")
}

/// Each workload has one dependency, so what it needs is known without asking the simulator.
#[test]
fn of_a_barrier_exactly_the_needed_parts_are_missed() -> Result<()> {
    if is_child() {
        return run(&device()?, pairs()[std::env::var(PAIR)?.parse::<usize>()?], true).map(drop);
    }
    let sample = [[Fill, UniformLoad], [ComputeStore, DrawArguments], [Render, CopyDepth]];
    let (mut verdicts, test) = (Verdicts::default(), test_name());
    for (number, pair) in pairs().into_iter().enumerate().filter(|(_, pair)| is_thorough() || sample.contains(pair)) {
        let Some(mut expected) = needs(pair) else { continue };
        // Ochre ends each DMA with its wait, and reads back its copy of a predicate.
        expected.extend(pair.iter().any(|op| matches!(op, Fill | Copy)).then_some("DMA wait"));
        expected.extend(pair.contains(&Predicate).then_some("prefetch hold"));
        // Before attachments are used it drains the whole pipe, which covers dispatches too.
        expected.retain(|&kind| (pair, kind) != ([ClearColor, Render], "dispatch wait"));
        let (workload, mut caught) = (Workload { test: &test, pair: number }, BTreeMap::<_, bool>::new());
        for (index, (kind, _)) in workload.mutations()?.into_iter().enumerate().filter(|(_, it)| it.1 == "commands") {
            let is_caught = caught.entry(kind).or_default();
            *is_caught = *is_caught || workload.is_caught(index)?;
        }
        for kind in BTreeSet::from_iter(caught.keys().map(String::as_str).chain(expected.iter().copied())) {
            verdicts.add(pair, kind, expected.contains(&kind), caught.get(kind) == Some(&true));
        }
    }
    verdicts.assert_exact();
    Ok(())
}

/// Whatever runs a shader that reads what the host wrote needs all these.
#[test]
fn each_invalidation_of_the_preamble_is_missed() -> Result<()> {
    let (workload, mut score) = (Workload { test: WORKLOADS[0], pair: 0 }, Score::default());
    let mutations = workload.mutations()?;
    for kind in ["instruction cache", "scalar cache", "vector cache", "L1 cache", "L2 invalidation"] {
        let mut is_caught = false;
        for (index, _) in mutations.iter().enumerate().filter(|(_, it)| (&*it.0, &*it.1) == (kind, "preamble")) {
            is_caught = is_caught || workload.is_caught(index)?;
        }
        score.add(kind, is_caught);
    }
    assert_eq!(score.print("The preamble"), 1.0);
    Ok(())
}

/// Each shader has one fence, and the rules of the chip say what that needs.
#[test]
fn a_fence_has_exactly_the_needed_parts_and_each_is_missed() -> Result<()> {
    let [lds, stores, l0, l1] = ["LDS or scalar wait", "store wait", "vector cache in a fence", "L1 cache in a fence"];
    let needs: [(&str, &[&str]); _] = [
        ("visible_words_reach_the_last_workgroup", &[stores, l1, l0]),
        ("coherent_words_reach_the_last_workgroup", &[stores]),
        ("buffer_words_cross_a_barrier_in_a_wide_workgroup", &[stores, l0]),
        ("buffer_words_cross_a_barrier", &[stores]),
        ("shared_words_cross_a_barrier_in_a_wide_workgroup", &[lds]),
        ("shared_words_cross_a_barrier", &[lds]),
    ];
    let mut score = Score::default();
    for (name, expected) in &needs[..if is_thorough() { needs.len() } else { 1 }] {
        let (workload, mut found) =
            (Workload { test: &format!("suite::features::fences::{name}"), pair: 0 }, Vec::new());
        for (index, (kind, place)) in workload.mutations()?.into_iter().enumerate() {
            if [stores, l0, l1].contains(&&*kind) || kind == lds && place.split(" / ").nth(1) == Some("s_barrier") {
                score.add(&kind, workload.is_caught(index)?);
                found.push(kind);
            }
        }
        assert_eq!(found, *expected, "{name}");
    }
    assert_eq!(score.print("Fences"), 1.0);
    Ok(())
}

#[test]
fn a_task_shader_s_wait_for_its_payload_is_missed() -> Result<()> {
    let workload = Workload { test: "suite::meshes::the_task_rings_wrap", pair: 0 };
    let mut blamed = 0;
    for (index, _) in workload.mutations()?.iter().enumerate().filter(|(_, it)| it.0 == "store wait") {
        blamed += usize::from(workload.messages(&format!("remove={index}"))?.contains("before it launched its meshes"));
    }
    assert_eq!(blamed, 1);
    Ok(())
}

/// Whatever a wave reaches counts as needed, though the compiler may have put it there for another path.
#[test]
fn the_waits_and_hazard_fixes_that_a_wave_reaches_are_missed() -> Result<()> {
    let (mut score, mut random, mut tried) = (Score::default(), fastrand::Rng::with_seed(1), BTreeSet::new());
    let (tests, most) = if is_thorough() { (WORKLOADS, 60) } else { (&WORKLOADS[..1], 8) };
    for test in tests {
        let workload = Workload { test, pair: 0 };
        let mut mutations = Vec::from_iter(workload.mutations()?.into_iter().enumerate());
        random.shuffle(&mut mutations);
        let fresh = mutations.into_iter().filter(|(_, it)| !is_packet(&it.1) && tried.insert(it.clone()));
        for (index, (kind, place)) in fresh.take(most) {
            if workload.is_caught(index)? {
                score.add(&kind, true);
            } else if workload.is_reached(index)? {
                println!("{test}: {kind} is not missed in: {place}");
                score.add(&kind, false);
            }
        }
    }
    assert!(score.print("Shaders") >= 0.9);
    Ok(())
}

/// Removes each part of each barrier in this test's child. `needs` lists those of each barrier, in the mutator's order.
fn check_barriers(needs: &[&[&str]]) -> Result<()> {
    let (mut verdicts, test) = (Verdicts::default(), test_name());
    let workload = Workload { test: &test, pair: 0 };
    let mutations = workload.mutations()?.into_iter().enumerate().filter(|(_, it)| it.1 == "commands");
    let parts = Vec::from_iter(mutations.map(|(index, (kind, _))| (index, kind)));
    let barriers = Vec::from_iter(parts.chunk_by(|_, (_, kind)| kind != WAIT));
    assert_eq!(barriers.len(), needs.len(), "{barriers:?}");
    let count = if is_thorough() { needs.len() } else { 5 };
    for (number, (parts, expected)) in barriers.iter().zip(needs).enumerate().take(count) {
        assert!(expected.iter().all(|kind| parts.iter().any(|part| part.1 == *kind)), "barrier {number}: {parts:?}");
        for (index, kind) in *parts {
            verdicts.add(number, kind, expected.contains(&kind.as_str()), workload.is_caught(*index)?);
        }
    }
    verdicts.assert_exact();
    Ok(())
}

/// The needs come from the kernels' sources: each step follows the last, and has these kinds of load of its results.
#[test]
fn within_a_build_exactly_the_needed_parts_are_missed() -> Result<()> {
    if is_child() {
        let gpu = gpu()?;
        let boxes = Vec::from_iter((0..100u8).map(|index| [[index.into(); 3], [200.0; 3]]));
        let build = gpu.prepare_build(&[Geometry::Boxes(&boxes)], Default::default(), None)?;
        return gpu.run(Family::Graphics, |commands| commands.build(&[build]));
    }
    let [no_load, vector, both]: [&[_]; _] = [&[WAIT], &[WAIT, VECTOR, L1], &[WAIT, SCALAR, VECTOR, L1]];
    // The leaves only overwrite and add to what the first step wrote. Keys and boxes also read a total.
    let (leaves, keys, sort, hierarchy, choice, boxes) = (no_load, both, [vector; 8], vector, vector, both);
    check_barriers(&[&[leaves, keys][..], &sort, &[hierarchy, choice, boxes, UNUSED]].concat())
}

/// The needs come from the sources of the planner and the nodes.
#[test]
fn within_a_graph_exactly_the_needed_parts_are_missed() -> Result<()> {
    if is_child() {
        return check_both_kinds_of_load(&gpu()?);
    }
    // The command processor reads each plan. The planner's own loads have GLC.
    let (before_root, before_planner, before_others) =
        (&[WAIT, HOLD, VECTOR, L1], &[WAIT], &[WAIT, HOLD, SCALAR, VECTOR, L1]);
    // The mutator follows the loop's exit before its body.
    check_barriers(&[UNUSED, before_root, UNUSED, before_planner, before_others])
}
