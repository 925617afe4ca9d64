//! Collects differences between the drivers, and holds them to those that `differences.txt` explains.

use std::collections::{BTreeMap, BTreeSet};

use super::trace::{Fields, without_index};

const EXPLAINED: &str = include_str!("differences.txt");

/// `NAME.field`, Ochre's value and RADV's, each with the first place where it was seen.
#[derive(Default)]
pub struct Differences(BTreeMap<[String; 3], String>);

impl Differences {
    pub fn add(&mut self, name: &str, [ours, theirs]: [&str; 2], place: &str) {
        self.0.entry([name, ours, theirs].map(Into::into)).or_insert_with(|| place.into());
    }

    pub fn compare(&mut self, name: &str, both: [Option<&Fields>; 2], place: &str) {
        let name = without_index(name);
        let [Some(ours), Some(theirs)] = both else {
            return self.add(name, both.map(|it| if it.is_some() { "set" } else { "unset" }), place);
        };
        for field in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let values = [ours, theirs].map(|it| it.get(field).map_or("0", String::as_str));
            if values[0] != values[1] {
                self.add(&format!("{name}.{field}"), values, place);
            }
        }
    }

    #[track_caller]
    pub fn assert_explained(&self) {
        let rows = EXPLAINED.lines().filter(|line| !line.starts_with('#'));
        let rows =
            Vec::from_iter(rows.filter_map(|line| <[_; 3]>::try_from(Vec::from_iter(line.split_whitespace())).ok()));
        let is_explained =
            |found: &[String; 3]| rows.iter().any(|row| row.iter().zip(found).all(|(a, b)| matches(a, b)));
        let new = self.0.iter().filter(|(found, _)| !is_explained(found));
        let new = String::from_iter(new.map(|(found, place)| format!("{}  (in {place})\n", found.join(" "))));
        assert!(new.is_empty(), "fix these differences from RADV, or explain them in differences.txt:\n{new}");
    }
}

/// A pattern has alternatives between `|`, each of which may end in `*`.
fn matches(pattern: &str, text: &str) -> bool {
    pattern.split('|').any(|it| it.strip_suffix('*').map_or(it == text, |start| text.starts_with(start)))
}

#[test]
#[should_panic(expected = "DB_DEPTH_CONTROL.z_enable true 0")]
fn a_new_difference_fails() {
    let mut differences = Differences::default();
    let [ours, theirs] = ["z_enable=true", "0"].map(super::trace::fields);
    differences.compare("DB_DEPTH_CONTROL", [Some(&ours), Some(&theirs)], "nothing");
    differences.assert_explained();
}
