//! Makes the release build that this package carries. Stable Cargo has no other way to depend on a shared library's file.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let target = Path::new(&variable("OUT_DIR")).join("target");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--manifest-path", "../Cargo.toml", "--target-dir"])
        .arg(&target)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "Ochre did not build");
    println!("cargo::rustc-env=OCHRE_BUILD={}", target.join("release").display());
    // No such file exists, so this runs every time, and the inner Cargo decides what is stale.
    println!("cargo::rerun-if-changed=always");
}
