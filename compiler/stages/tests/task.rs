//! Runs the text cases in `task.ir`: one for each rule of task lowering.

use std::path::Path;

use ochre_ir::{passes, text};

#[test]
fn each_rule_gives_the_expected_text() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/task.ir");
    text::check_cases(&path, |shader| {
        passes::run_one("simplify", &ochre_stages::lower_task(shader, &Default::default(), true).unwrap()).unwrap()
    });
}
