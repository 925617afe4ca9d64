//! Installs, registers and removes Ochre as a user would.

mod support;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use ochre_client::{DRIVER_FILE, SIMULATOR_FILE, find_library};
use support::{OCHRE, User, expect};

const REGISTRATION: &str = ".local/share/vulkan/icd.d/ochre_icd.json";

#[test]
fn an_installation_works_where_it_is_moved_and_leaves_nothing_behind() {
    let user = User::new();
    user.write("first/share/doc/mine", "");
    fs::create_dir(user.home.join("first/bin")).unwrap();
    for _ in 0..2 {
        user.expect(&["install", "--prefix", "first"], 0, "Installed first/bin/ochre");
    }
    assert!(!user.belongings().iter().any(|path| path.contains("icd.d")));
    assert!(String::from_utf8(user.read("first/share/zsh/site-functions/_ochre")).unwrap().contains("closest_hit"));

    fs::rename(user.home.join("first"), user.home.join("my tools")).unwrap();
    let installed =
        |arguments: &[&str], text| expect(&mut user.command(user.home.join("my tools/bin/ochre"), arguments), 0, text);
    installed(&["demo", "--width", "8", "-o", "/dev/null"], "Checked");
    let manifest = installed(&["run", "printenv", "VK_DRIVER_FILES"], "my tools/lib/ochre/ochre_icd.json");
    installed(&["run", "--driver", manifest.trim(), "--", "sh", "-c", "echo /dev/dri/*"], "renderD");
    installed(&["register"], REGISTRATION);
    installed(&["uninstall"], "Removed Ochre");
    let left = user.belongings();
    let ours = ["my tools", "my tools/bin", "my tools/share", "my tools/share/doc", "my tools/share/doc/mine"];
    assert_eq!(left, [&[".cache", ".local", ".local/share"][..], &ours].concat());
}

#[test]
fn registering_names_the_driver_and_spares_other_drivers() {
    let user = User::new();
    user.write(".local/share/vulkan/icd.d/other.json", "");
    let before = user.belongings();
    user.expect(&["register"], 0, REGISTRATION);
    let manifest: serde_json::Value = serde_json::from_slice(&user.read(REGISTRATION)).unwrap();
    assert_eq!(manifest["ICD"]["library_path"].as_str(), find_library(DRIVER_FILE).unwrap().to_str());
    user.expect(&["uninstall"], 1, "did not make");
    user.expect(&["unregister"], 0, "Removed");
    user.expect(&["unregister"], 0, "not registered");
    assert_eq!(user.belongings(), before);
}

/// Builds the program of `install/` around this build, as its build script would around a release build.
#[test]
fn what_cargo_installs_becomes_a_whole_installation() {
    let (user, package) = (User::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../install"));
    let version = format!("version = \"{}\"", env!("CARGO_PKG_VERSION"));
    assert!(fs::read_to_string(package.join("Cargo.toml")).unwrap().contains(&version));
    let (build, program) = (user.home.join("build"), user.home.join("prefix/bin/ochre"));
    for folder in [&build, &user.home.join("prefix/bin")] {
        fs::create_dir_all(folder).unwrap();
    }
    symlink(OCHRE, build.join("ochre")).unwrap();
    for name in [DRIVER_FILE, SIMULATOR_FILE] {
        symlink(find_library(name).unwrap(), build.join(name)).unwrap();
    }
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "-Dwarnings", "-o"]).arg(&program).arg(package.join("src/main.rs"));
    expect(rustc.env("OCHRE_BUILD", &build), 0, "");
    fs::remove_dir_all(build).unwrap();

    let printed = expect(&mut user.command(&program, &["demo", "--width", "8", "-o", "/dev/null"]), 0, "Checked");
    assert!(printed.starts_with("Device:"));
    expect(&mut user.command(&program, &["uninstall"]), 0, "Removed");
    assert_eq!(user.belongings(), [".cache", "prefix", "prefix/bin"]);
}

/// `nm` comes with the linker.
#[test]
fn the_driver_exports_only_what_the_loader_needs() {
    let mut nm = Command::new("nm");
    let symbols = expect(nm.args(["--dynamic", "--defined-only"]).arg(find_library(DRIVER_FILE).unwrap()), 0, "");
    let names = Vec::from_iter(symbols.lines().filter_map(|line| line.rsplit(' ').next()));
    let entries =
        ["vk_icdGetInstanceProcAddr", "vk_icdGetPhysicalDeviceProcAddr", "vk_icdNegotiateLoaderICDInterfaceVersion"];
    assert_eq!(names, entries);
}
