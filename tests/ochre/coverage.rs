//! Every extension and feature that Ochre reports is named by a test. The outside tests check that the test needs it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::support::gpu;

/// The words of each string literal that is given directly to `Uses`, outside comments.
fn named_in(source: &str) -> Vec<String> {
    let code = String::from_iter(
        source.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, " "]),
    );
    let literals =
        code.split("Uses(").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
    literals.flat_map(str::split_whitespace).map(Into::into).collect()
}

/// Follows `mod` lines into `folder` as the compiler does, so a file that is not compiled names nothing.
fn named_from(file: &Path, folder: &Path) -> Result<Vec<String>> {
    let source = fs::read_to_string(file)?;
    let mut names = named_in(&source);
    for line in source.lines() {
        if let Some(child) = line.trim_start_matches("pub ").strip_prefix("mod ").and_then(|it| it.strip_suffix(';')) {
            let (inner, alone) = (folder.join(child), folder.join(format!("{child}.rs")));
            names.extend(named_from(&if alone.exists() { alone } else { inner.join("mod.rs") }, &inner)?);
        }
    }
    Ok(names)
}

#[test]
fn everything_that_is_reported_has_a_test() -> Result<()> {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let [own, outside] = ["driver.rs", "outside.rs"].map(|root| named_from(&tests.join(root), tests));
    let named = BTreeSet::from_iter([own?, outside?].concat());
    let gpu = gpu()?;
    let untested = Vec::from_iter(gpu.enabled().difference(&named));
    assert!(untested.is_empty(), "no test opens its device with `Uses` of {untested:?}");
    Ok(())
}

#[test]
fn only_a_literal_in_code_names_anything() {
    let source = "// USES(\"a\")\nlet gpu = USES(\n\"b\nc\").and(USES(d)).and(USES(\"e\")); print(\"f\")"
        .replace("USES", "Uses");
    assert_eq!(named_in(&source), ["b", "c", "e"]);
}
