//! Runs the demos and `ochre run` as a user would.

mod support;

use std::fs;
use std::io::Cursor;
use std::path::PathBuf;

use support::User;

#[test]
fn the_demo_checks_and_writes_its_picture() {
    let user = User::new();
    user.expect(&["demo", "--width", "100"], 0, "all 6200 pixels equal");
    let reader = png::Decoder::new(Cursor::new(user.read("ochre-demo.png"))).read_info().unwrap();
    assert_eq!(reader.info().size(), (100, 62));
    user.expect(&["demo", "--width", "8", "-o", "missing/demo.png"], 1, "cannot write");
}

#[test]
fn the_mesh_demo_checks_its_picture() {
    User::new().expect(&["demo", "mesh", "--width", "100"], 0, "all 6200 pixels equal");
}

#[test]
fn the_graph_demo_draws_through_mesh_nodes() {
    User::new().expect(&["demo", "graph", "--width", "320"], 0, "all 64000 pixels equal");
}

#[test]
fn the_rays_demo_agrees_with_the_cpu() {
    User::new().expect(&["demo", "rays", "--width", "64"], 0, "of 2560 pixels are within");
}

#[test]
fn run_points_the_program_at_a_driver_and_keeps_its_status() {
    let user = User::new();
    let script = "echo $OCHRE_DEVICE:$VK_DRIVER_FILES; exit 7";
    let printed = user.expect(&["run", "--gpu", "navi33", "--", "sh", "-c", script], 7, "");
    let manifest = PathBuf::from(printed.trim().strip_prefix("sim:navi33:").unwrap());
    assert!(fs::read_to_string(&manifest).unwrap().contains("\"./libvulkan_ochre.so\""));
    assert!(manifest.with_file_name("libvulkan_ochre.so").exists());

    user.expect(&["run", "--", "sh", "-c", "echo allowed=$WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER"], 0, "allowed=1");

    let other = manifest.display().to_string();
    user.expect(&["run", "--driver", &other, "--", "sh", "-c", "echo /dev/dri/*"], 0, "renderD");
    user.expect(&["run", "--", "no-such-program"], 1, "cannot run no-such-program");
}
