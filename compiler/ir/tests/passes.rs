//! Runs the text cases in `passes/`. A file is named after its pass, and holds shaders, each followed by `; expect`
//! and what the pass makes of it. `OCHRE_BLESS=1` rewrites the expectations, to be reviewed.

use std::path::Path;

use ochre_ir::{passes, text};

const CASE_BREAK: &str = "\n\n";
const EXPECT: &str = "; expect\n";

fn outcome(pass: &str, input: &str) -> String {
    let shader = text::parse(input).unwrap_or_else(|error| panic!("{error}, in:\n{input}"));
    let result = passes::run_one(pass, &shader).expect("the file is named after a pass");
    result.verify().unwrap_or_else(|error| panic!("{error}, in:\n{result}"));
    let printed = result.to_string();
    assert_eq!(text::parse(&printed).unwrap().to_string(), printed, "a dump must parse back");
    printed
}

#[test]
fn passes_give_the_expected_text() {
    for pass in passes::NAMES {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/passes/{pass}.ir"));
        let expected = std::fs::read_to_string(&path).unwrap();
        let cases = expected.split(CASE_BREAK).map(|case| {
            let input = case.split(EXPECT).next().unwrap().trim_end();
            format!("{input}\n{EXPECT}{}", outcome(pass, input).trim_end())
        });
        let actual = cases.collect::<Vec<_>>().join(CASE_BREAK) + "\n";
        if std::env::var_os("OCHRE_BLESS").is_some() {
            std::fs::write(&path, &actual).unwrap();
        } else {
            expected
                .split(CASE_BREAK)
                .zip(actual.split(CASE_BREAK))
                .for_each(|(a, b)| assert!(a == b, "{pass} gave:\n{b}"));
        }
    }
}

#[test]
fn bad_text_names_its_line_and_cause() {
    for (body, message) in [
        ("%a = add 1, %b", "line 2: %b is not defined"),
        ("%a = add true, 1", "line 2: `add` does not take [Bool, Words(1)]"),
        ("%a = frobnicate 1", "line 2: unknown operation `frobnicate`"),
        ("block @a\nexit @b", "line 3: no open block is called @b"),
        ("loop", "line 2: a region has no end"),
    ] {
        let error = text::parse(&format!("shader \"bad\" compute\n{body}")).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}
