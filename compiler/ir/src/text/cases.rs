//! Tests of passes as text. A file holds shaders, each followed by `; expect` and what the pass makes of it.

use std::path::Path;

use super::parse;
use crate::Shader;

const CASE_BREAK: &str = "\n\n";
const EXPECT: &str = "; expect\n";

fn outcome(input: &str, pass: impl Fn(&Shader) -> Shader) -> String {
    let result = pass(&parse(input).unwrap_or_else(|error| panic!("{error}, in:\n{input}")));
    result.verify().unwrap_or_else(|error| panic!("{error}, in:\n{result}"));
    let printed = result.to_string();
    assert_eq!(parse(&printed).unwrap().to_string(), printed, "a dump must parse back");
    printed
}

/// Panics unless `pass` gives what each case expects. `OCHRE_BLESS=1` rewrites the expectations, to be reviewed.
pub fn check_cases(path: &Path, pass: impl Fn(&Shader) -> Shader) {
    let expected = std::fs::read_to_string(path).unwrap();
    let cases = expected.split(CASE_BREAK).map(|case| {
        let input = case.split(EXPECT).next().unwrap().trim_end();
        format!("{input}\n{EXPECT}{}", outcome(input, &pass).trim_end())
    });
    let actual = cases.collect::<Vec<_>>().join(CASE_BREAK) + "\n";
    if std::env::var_os("OCHRE_BLESS").is_some() {
        return std::fs::write(path, &actual).unwrap();
    }
    for (expected, actual) in expected.split(CASE_BREAK).zip(actual.split(CASE_BREAK)) {
        assert!(expected == actual, "{} gave:\n{actual}", path.display());
    }
}
