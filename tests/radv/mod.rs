//! Compares what Ochre and RADV give the hardware for the same Vulkan calls.
//!
//! The simulator checks only what it models. Where Ochre agrees with a driver that is proven on silicon, the rest is
//! right too, so each difference needs a reason.

mod descriptors;
mod differences;
mod trace;
mod unexercised;

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use ochre_client::Driver;

use self::differences::Differences;
use self::trace::Trace;
use crate::support::tests_command;
use crate::{RADV_MANIFEST, SUITE, simulator};

/// The first draws what each driver allows. The rest run on several threads, or make long traces that add nothing.
const LEFT_OUT: [&str; 7] = [
    "barycentrics::vertices_come_in",
    "meshes::payloads",
    "threads::",
    "present::",
    "suite::rays::",
    "suite::images::",
    "ycbcr::",
];

/// Puts RADV on the simulator, with the optimisations off that Ochre lacks.
fn radv_settings(simulator: &str) -> [(&str, &str); 3] {
    [("VK_DRIVER_FILES", RADV_MANIFEST), ("LD_PRELOAD", simulator), ("RADV_DEBUG", "nodcc,nohiz,nobinning")]
}

/// What the simulator and the test harness print while the suite runs, in order.
fn log_of(driver: Driver) -> Result<String> {
    let mut command = tests_command(SUITE, driver, &[("OCHRE_SIM", "trace,stats")])?;
    if driver == Driver::Loader {
        command.envs(radv_settings(&simulator()?));
    }
    command.arg("--test-threads=1").args(LEFT_OUT.iter().flat_map(|filter| ["--skip", filter]));
    let ((mut reader, writer), mut log) = (std::io::pipe()?, String::new());
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    reader.read_to_string(&mut log)?;
    ensure!(child.wait()?.success(), "the suite fails on {driver:?}");
    Ok(log)
}

/// Ochre's and RADV's.
fn logs() -> &'static [String; 2] {
    static LOGS: OnceLock<[String; 2]> = OnceLock::new();
    LOGS.get_or_init(|| [Driver::Ochre, Driver::Loader].map(|driver| log_of(driver).unwrap()))
}

#[test]
fn registers_at_each_draw_and_dispatch_and_preambles_differ_only_as_explained() {
    let [ours, theirs] = logs().each_ref().map(|log| Trace::read(log));
    let (mut differences, mut pairs) = (Differences::default(), 0);
    for (test, launches) in &ours.launches {
        let mut rest = theirs.launches.get(test).map_or(&[][..], Vec::as_slice);
        for own in launches {
            // Each driver has launches of its own among those of the test.
            let Some(found) = rest.iter().position(|other| other.identity == own.identity) else { continue };
            let states = [&own.state, &rest[found].state];
            for name in BTreeSet::from_iter(states.iter().flat_map(|state| state.keys())) {
                differences.compare(name, states.map(|state| state.get(name)), test);
            }
            (rest, pairs) = (&rest[found + 1..], pairs + 1);
        }
    }
    let [own, other] = [&ours, &theirs].map(|trace| unexercised::traits(&trace.openings));
    for name in own.symmetric_difference(&other) {
        let sent = [&own, &other].map(|traits| if traits.contains(name) { "sent" } else { "unsent" });
        differences.add(&format!("preamble:{name}"), sent, "a preamble");
    }
    println!("{pairs} draws and dispatches of {} tests were compared", ours.launches.len());
    differences.assert_explained();
    assert!(pairs > 500);
}
