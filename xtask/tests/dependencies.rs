//! Enforces the dependency rules of docs/architecture.md.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use walkdir::WalkDir;

/// The folders whose code ends up in the driver's library.
const DRIVER: [&str; 5] = ["hw", "compiler", "winsys", "cache", "icd"];
/// Packages whose libraries are loaded at run time. Depending on one makes Cargo build it.
const LOADED: [&str; 3] = ["ochre-icd", "ochre-sim", "ochre-mutator"];
/// Dependencies that only the expansion of a macro names.
const IN_MACROS: [&str; 1] = ["bytemuck in ochre-rays"];

struct Crate {
    name: String,
    folder: String,
    /// The text of all its Rust files.
    source: String,
    dependencies: Vec<Dependency>,
}

struct Dependency {
    name: String,
    /// `None` for one from a registry.
    folder: Option<String>,
    is_for_tests: bool,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn top_folder(path: &Path) -> String {
    path.strip_prefix(root()).unwrap().iter().next().unwrap().display().to_string()
}

fn source_under(folder: &Path) -> String {
    let is_ours = |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.path().join("Cargo.toml").exists();
    let files = WalkDir::new(folder).into_iter().filter_entry(is_ours).map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.extension() == Some("rs".as_ref())).map(|path| fs::read_to_string(path).unwrap()).collect()
}

static CRATES: LazyLock<Vec<Crate>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(root()).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let dependency = |it: &Value| Dependency {
        name: text(&it["name"]),
        folder: it["path"].as_str().map(|path| top_folder(Path::new(path))),
        is_for_tests: it["kind"] == "dev",
    };
    let package = |it: &Value| {
        let folder = PathBuf::from(text(&it["manifest_path"])).with_file_name("");
        let dependencies = it["dependencies"].as_array().unwrap().iter().map(dependency).collect();
        Crate { name: text(&it["name"]), folder: top_folder(&folder), source: source_under(&folder), dependencies }
    };
    metadata["packages"].as_array().unwrap().iter().map(package).collect()
});

impl Crate {
    fn needs(&self) -> impl Iterator<Item = &Dependency> {
        self.dependencies.iter().filter(|dependency| !dependency.is_for_tests)
    }

    fn mentions(&self, library: &str) -> bool {
        let library = library.replace('-', "_");
        self.source.contains(&format!("{library}::")) || self.source.contains(&format!("use {library} as"))
    }
}

/// For each folder, those that it may depend on.
fn allowed() -> BTreeMap<String, Vec<String>> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.contains("May depend on")).take_while(|line| !line.is_empty());
    let names = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2).map(String::from));
    let cells = rows.filter_map(|row| row.split_once(" | "));
    cells.flat_map(|(from, to)| names(from).into_iter().map(move |folder| (folder, names(to)))).collect()
}

#[test]
fn crates_depend_only_on_what_the_table_allows() {
    let allowed = allowed();
    for it in CRATES.iter() {
        let allowed = allowed.get(&it.folder).unwrap_or_else(|| panic!("the table has no row for {}", it.folder));
        for folder in it.needs().filter_map(|dependency| dependency.folder.as_ref()) {
            assert!(*folder == it.folder || allowed.contains(folder), "{} may not depend on {folder}", it.name);
        }
    }
}

#[test]
fn the_driver_and_the_simulator_are_loaded_and_not_linked() {
    for it in CRATES.iter() {
        assert!(it.folder == "icd" || !it.mentions("vulkan_ochre"), "{} links the driver", it.name);
        assert!(["sim", "fuzz"].contains(&&*it.folder) || !it.mentions("ochre_sim"), "{} links the simulator", it.name);
    }
}

#[test]
fn the_simulator_lays_surfaces_out_by_itself() {
    let source = source_under(&root().join("sim/src"));
    let mut paths = source.split("ochre_hw::").skip(1).filter_map(|rest| rest.split(';').next());
    assert!(!paths.any(|path| path.starts_with("surface") || path.starts_with('{') && path.contains("surface")));
}

#[test]
fn outside_crates_keep_to_their_places() {
    for it in CRATES.iter() {
        for dependency in it.needs() {
            let is_barred = match dependency.name.as_str() {
                "rayon" | "libm" | "bcdec_rs" => DRIVER.contains(&it.folder.as_str()),
                "ash" => ["hw", "compiler", "winsys", "cache", "sim"].contains(&it.folder.as_str()),
                _ => false,
            };
            assert!(!is_barred, "{} may not depend on {}", it.name, dependency.name);
        }
    }
}

#[test]
fn the_tables_and_the_compiler_forbid_unsafe_code() {
    for it in CRATES.iter().filter(|it| it.folder == "hw" || it.folder == "compiler") {
        assert!(it.source.contains("#![forbid(unsafe_code)]"), "{}", it.name);
    }
}

#[test]
fn every_dependency_is_used() {
    let mut unused = Vec::new();
    for it in CRATES.iter() {
        let names = it.dependencies.iter().map(|dependency| dependency.name.as_str());
        let linked = names.filter(|name| !LOADED.contains(name));
        unused.extend(linked.filter(|name| !it.mentions(name)).map(|name| format!("{name} in {}", it.name)));
    }
    let manifest = fs::read_to_string(root().join("Cargo.toml")).unwrap();
    let shared = manifest.lines().skip_while(|&line| line != "[workspace.dependencies]").skip(1);
    let shared = shared.take_while(|line| !line.starts_with('[')).filter_map(|line| Some(line.split_once(" = ")?.0));
    let is_declared = |name: &&str| CRATES.iter().flat_map(|it| &it.dependencies).any(|it| it.name == *name);
    unused.extend(shared.filter(|name| !is_declared(name)).map(|name| format!("{name} in the workspace")));
    unused.retain(|it| !IN_MACROS.contains(&it.as_str()));
    assert!(unused.is_empty(), "{unused:?}");
}
