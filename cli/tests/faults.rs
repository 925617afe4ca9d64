//! `ochre selftest`, and the exit status of `ochre run --strict`.

mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use support::{OCHRE, User, expect};

/// Any shader at all is too much for this.
const HAIR_TRIGGER: &str = "watchdog=1";

#[track_caller]
fn report_with(user: &User, parts: &[&str]) -> String {
    let report = String::from_utf8(user.read("ochre-selftest.txt")).unwrap();
    parts.iter().for_each(|part| assert!(report.contains(part), "no `{part}` in\n{report}"));
    report
}

#[test]
fn every_step_passes_under_the_checker() {
    let user = User::new();
    user.expect(&["run", "--strict", "--", OCHRE, "selftest"], 0, "No real card is being tested");
    report_with(&user, &["Linux ", "PCI id 1002:744c", "amdgpu 3.", "MEC ", "16 of 16 steps passed"]);
    assert_eq!(user.belongings(), ["ochre-selftest.txt"]);
}

#[test]
fn the_ladder_goes_on_after_a_lost_device() {
    let user = User::new();
    let mut command = user.command(OCHRE, &["selftest", "Compute", "draw", "submit"]);
    expect(command.env("OCHRE_SIM", HAIR_TRIGGER), 1, "only 2 of 4 steps passed");
    report_with(&user, &["compute: FAILED", "running: vkCmdDispatch", "s_endpgm", "draw: FAILED"]);
}

#[test]
fn the_ladder_goes_on_after_a_time_out() {
    let user = User::new();
    user.expect(&["selftest", "task", "graph", "--time-limit", "1e-9"], 1, "HUNG");
    report_with(&user, &["task: HUNG", "graph: HUNG"]);
}

#[test]
fn bad_arguments_stop_the_ladder_before_it_starts() {
    let user = User::new();
    user.expect(&["selftest", "--time-limit", "0"], 2, "more than zero");
    user.expect(&["selftest", "tessellation"], 2, "ray-query");
    user.expect(&["selftest", "-o", "missing/report.txt"], 1, "cannot write missing/report.txt");
    assert!(user.belongings().is_empty());
}

#[test]
fn a_report_names_no_folder() {
    let user = User::new();
    let without_libraries = user.home.join("secret/bin/ochre");
    fs::create_dir_all(without_libraries.parent().unwrap()).unwrap();
    fs::hard_link(OCHRE, &without_libraries).unwrap();
    expect(&mut user.command(without_libraries, &["selftest", "device"]), 1, "FAILED");
    let report = report_with(&user, &["device: FAILED", "$PREFIX/bin"]);
    assert!(!report.contains("secret") && !report.contains("home of"), "{report}");
}

#[test]
fn a_fault_fails_the_run_even_if_the_program_ignores_it() {
    let user = User::new();
    let run = |ending| {
        let script = format!("\"$0\" selftest --in-process compute; {ending}");
        user.command(OCHRE, &["run", "--strict", "--", "sh", "-c", &script, OCHRE])
    };
    expect(run("exit 0").env("OCHRE_SIM", HAIR_TRIGGER), 1, "the checker found a fault: hang");
    expect(run("exit 7").env("OCHRE_SIM", HAIR_TRIGGER), 7, "the checker found a fault: hang");
    // A log that holds an earlier run's fault does not count against the next.
    expect(run("exit 0").envs([("OCHRE_SIM", HAIR_TRIGGER), ("OCHRE_SIM_LOG", "log")]), 1, "found a fault");
    expect(run("exit 0").env("OCHRE_SIM_LOG", "log"), 0, "");
    assert!(user.read("log").starts_with(b"ochre-sim: device lost"));
}

#[test]
fn messages_that_cannot_be_written_do_no_harm() {
    let user = User::new();
    user.write("file", "");
    let mut command = user.command(OCHRE, &["demo", "--width", "64"]);
    command.envs([("OCHRE_SIM", "stats,trace,seed=x,typo"), ("OCHRE_DUMP", "isa"), ("OCHRE_DUMP_DIR", "file/dumps")]);
    let messages = expect(&mut command, 0, "equal the CPU's");
    for part in ["typo", "not a whole number", "shader reaches", "cannot write"] {
        assert!(messages.contains(part), "no `{part}` in\n{messages}");
    }
    expect(command.stderr(fs::File::create("/dev/full").unwrap()), 0, "equal the CPU's");
}

#[test]
fn signals_pass_through_a_checked_run() {
    let user = User::new();
    let mut command = user.command(OCHRE, &["run", "--strict", "--", "sh", "-c", "echo ready; exec sleep 1000"]);
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(run.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: the process is this test's child, and has not been reaped.
    unsafe { libc::kill(run.id() as libc::pid_t, libc::SIGTERM) };
    assert_eq!(run.wait().unwrap().signal(), Some(libc::SIGTERM));
}
