//! Runs the `ochre` command as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const FRACTAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/demo/fractal.spvasm");

/// The exit status, and all that was printed.
fn ochre(arguments: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ochre"));
    let settings = [("OCHRE_DEVICE", "sim"), ("OCHRE_SIM", "strict"), ("OCHRE_CACHE_SIZE", "0")];
    let output = command.args(arguments).envs(settings).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn expect(arguments: &[&str], status: i32, text: &str) {
    let (actual, printed) = ochre(arguments);
    assert!(actual == Some(status) && printed.contains(text), "{actual:?}\n{printed}");
}

fn temporary(name: &str) -> String {
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).display().to_string()
}

#[test]
fn the_rays_demo_agrees_with_the_cpu() {
    expect(&["demo", "rays", "--width", "64", "-o", &temporary("rays.png")], 0, "of 2560 pixels are within");
}

#[test]
fn the_demo_checks_and_writes_its_picture() {
    let path = temporary("demo.png");
    expect(&["demo", "--width", "100", "-o", &path], 0, "all 6200 pixels equal");
    let reader = png::Decoder::new(std::io::Cursor::new(fs::read(path).unwrap())).read_info().unwrap();
    assert_eq!(reader.info().size(), (100, 62));
    expect(&["demo", "--width", "8", "-o", &temporary("missing/demo.png")], 1, "cannot write");
}

#[test]
fn the_mesh_demo_checks_its_picture() {
    expect(&["demo", "mesh", "--width", "100", "-o", &temporary("mesh.png")], 0, "all 6200 pixels equal");
}

#[test]
fn the_graph_demo_draws_through_mesh_nodes() {
    expect(&["demo", "graph", "--width", "320", "-o", &temporary("graph.png")], 0, "all 64000 pixels equal");
}

#[test]
fn compile_gives_each_form() {
    expect(&["compile", FRACTAL, "-e", "escape"], 0, "s_endpgm");
    expect(&["compile", FRACTAL, "-e", "palette", "--emit", "IR", "-s", "Compute"], 0, "barrier");
    expect(&["compile", FRACTAL, "-e", "palette", "--emit", "stats", "--gpu", "gfx1102"], 0, "LDS size: 1024");
    let path = temporary("paint.o");
    expect(&["compile", FRACTAL, "-e", "paint", "--emit", "elf", "-o", &path], 0, "");
    assert!(fs::read(path).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn compile_says_what_is_wrong() {
    expect(&["compile", FRACTAL], 1, "escape (GLCompute), palette (GLCompute)");
    expect(&["compile", FRACTAL, "-e", "main"], 1, "no entry point matches");
    expect(&["compile", FRACTAL, "--gpu", "navi10"], 2, "navi33");
    expect(&["compile", "missing.spv"], 1, "missing.spv: No such file");
    let path = temporary("short.spv");
    fs::write(&path, [3, 2, 0x23, 7, 0]).unwrap();
    expect(&["compile", &path], 1, "not a whole number of words");
}

#[test]
fn run_points_the_program_at_a_driver_and_keeps_its_status() {
    let (status, printed) =
        ochre(&["run", "--gpu", "navi33", "--", "sh", "-c", "echo $OCHRE_DEVICE:$VK_DRIVER_FILES; exit 7"]);
    assert_eq!(status, Some(7));
    let manifest = PathBuf::from(printed.trim().strip_prefix("sim:navi33:").unwrap());
    assert!(fs::read_to_string(&manifest).unwrap().contains("\"./libvulkan_ochre.so\""));
    assert!(manifest.with_file_name("libvulkan_ochre.so").exists());

    expect(&["run", "--", "sh", "-c", "echo allowed=$WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER"], 0, "allowed=1");

    let other = manifest.display().to_string();
    expect(&["run", "--driver", &other, "--", "sh", "-c", "echo /dev/dri/*"], 0, "renderD");
    expect(&["run", "--", "no-such-program"], 1, "cannot run no-such-program");
}
