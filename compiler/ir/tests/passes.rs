//! Runs the text cases in `passes/`, where each file is named after its pass.

use std::path::Path;

use ochre_ir::{passes, text};

#[test]
fn passes_give_the_expected_text() {
    for pass in passes::NAMES {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/passes/{pass}.ir"));
        text::check_cases(&path, |shader| passes::run_one(pass, shader).expect("the file is named after a pass"));
    }
}

#[test]
fn bad_text_names_its_line_and_cause() {
    for (body, message) in [
        ("%a = add 1, %b", "line 2: %b is not defined"),
        ("%a = add true, 1", "line 2: `add` does not take [Bool, Words(1)]"),
        ("%a = frobnicate 1", "line 2: unknown operation `frobnicate`"),
        ("block @a\nexit @b", "line 3: no open block is called @b"),
        ("%a = load buffer 3 undef:w4, 0", "line 2: an access has 1 or 2 bytes, or up to 16 words"),
        ("%a = tuple 1:w3, 0", "line 2: a constant has at most two words"),
        ("%a = barrier device device", "line 2: this operation has no result"),
        ("return 0, 0, 0, 0, 0", "line 2: an operation has at most four operands"),
        ("loop", "line 2: a region has no end"),
    ] {
        let error = text::parse(&format!("shader \"bad\" compute\n{body}")).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn any_header_comes_back_the_same() {
    let mut shader = text::parse("shader \"\" compute topology=points").unwrap();
    shader.info.name = "a \"b\";\n%41\\\u{202e}".into();
    assert_eq!(text::parse(&shader.to_string()).unwrap().info, shader.info);
}
