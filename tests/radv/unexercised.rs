//! Finds what Ochre gives the hardware and RADV never does. The simulator has no witness for these.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::trace::{Fields, Trace};

const MANUAL: &str = include_str!("../../docs/hardware.md");
/// Name files with more of each driver's output: traces of other programs, and listings of their code.
const MORE: [&str; 2] = ["OCHRE_TEST_LOG", "OCHRE_TEST_RADV_LOG"];
/// A numeric field to which RADV gives more values than this holds data, such as a size or an address.
const SETTINGS: usize = 3;

type Seen<'a> = BTreeSet<(&'a str, Fields<'a>)>;

fn is_named(value: &str) -> bool {
    value.starts_with(char::is_alphabetic)
}

/// Where memory or a user register lies is up to each driver.
fn is_place(field: &str) -> bool {
    field.ends_with("address") || field.ends_with("_reg")
}

/// The names of the packets or registers, and each flag and named value that they had.
pub fn traits(seen: &Seen) -> BTreeSet<String> {
    let mut traits = BTreeSet::new();
    for (name, fields) in seen {
        let named = fields.iter().filter(|(_, value)| is_named(value));
        traits.extend(named.map(|(field, value)| format!("{name}.{field}={value}")).chain([name.to_string()]));
    }
    traits
}

/// The numbers that Ochre gives to fields in which RADV has only a few others.
fn numbers(ours: &Seen, theirs: &Seen) -> BTreeSet<String> {
    let fields =
        BTreeSet::from_iter(ours.union(theirs).flat_map(|(name, it)| it.keys().map(move |field| (*name, *field))));
    let [own, other] = [ours, theirs].map(|seen| {
        let mut values = BTreeMap::<_, BTreeSet<String>>::new();
        for (name, given) in seen {
            for &(_, field) in fields.range((*name, "")..).take_while(|it| it.0 == *name) {
                values.entry((*name, field)).or_default().insert(given.get(field).cloned().unwrap_or("0".into()));
            }
        }
        values
    });
    let mut found = BTreeSet::new();
    for (key @ (name, field), values) in &own {
        if let Some(known) = other.get(key).filter(|known| known.len() <= SETTINGS && !is_place(field)) {
            let new = Vec::from_iter(values.difference(known).filter(|it| !is_named(it)).map(String::as_str));
            found.extend((!new.is_empty()).then(|| format!("{name}.{field}={}", new[..new.len().min(4)].join("|"))));
        }
    }
    found
}

/// The mnemonics that start lines, without the suffixes that name their encodings.
fn opcodes(log: &str) -> BTreeSet<&str> {
    let kinds = ["s_", "v_", "ds_", "lds_", "buffer_", "tbuffer_", "global_", "scratch_", "flat_", "image_"];
    let words = log.lines().flat_map(|line| line.split(" :: ")).filter_map(|part| part.split_whitespace().next());
    let mnemonics = words.filter(|word| kinds.iter().any(|kind| word.starts_with(kind)));
    mnemonics.map(|word| word.trim_end_matches("_dpp").trim_end_matches("_e64").trim_end_matches("_e32")).collect()
}

#[test]
fn the_manual_lists_each_packet_and_register_that_radv_never_uses() -> Result<()> {
    let more = |variable| std::env::var_os(variable).map_or(Ok(String::new()), std::fs::read_to_string);
    let more = [more(MORE[0])?, more(MORE[1])?];
    let [ours, theirs] = [0, 1].map(|it| &Trace::read(&super::logs()[it]).seen | &Trace::read(&more[it]).seen);
    let new = &traits(&ours) - &traits(&theirs);
    println!("Packets, registers and flags: {new:#?}\nNumbers: {:#?}", numbers(&ours, &theirs));
    println!("Opcodes: {:?}", &opcodes(&more[0]) - &opcodes(&more[1]));
    let unlisted =
        Vec::from_iter(new.iter().filter(|name| !name.contains('.') && !MANUAL.contains(&format!("`{name}`"))));
    assert!(unlisted.is_empty(), "docs/hardware.md does not list {unlisted:?}");
    Ok(())
}
