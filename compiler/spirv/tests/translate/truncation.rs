//! Whole modules translate, and no part of one does. `fuzz/harness` damages them in other ways.

use crate::support::{module, optimised, translate};

#[test]
fn every_truncation_is_refused() {
    let texts = [
        include_str!("modules/control.spvasm"),
        include_str!("modules/memory.spvasm"),
        include_str!("modules/fragment.spvasm"),
        include_str!("modules/mesh.spvasm"),
        include_str!("modules/cooperative.spvasm"),
    ];
    for words in texts.map(module) {
        optimised(translate(&words).unwrap());
        assert_eq!((0..words.len()).find(|&length| translate(&words[..length]).is_ok()), None);
    }
}
