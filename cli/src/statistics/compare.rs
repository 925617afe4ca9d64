//! `ochre compare`: what changed between two runs. Sums cover only the shaders that compiled in both.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use ochre_cli::text;

use super::{Run, Shader, all_statistics, csv};

#[derive(clap::Args)]
pub struct Options {
    /// The CSV of the first run.
    before: PathBuf,
    /// The CSV of the second.
    after: PathBuf,
    /// The statistic by which to rank shaders.
    #[arg(long, value_name = "STATISTIC", default_value = "Instructions", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(all_statistics()))]
    by: String,
    /// The most shaders to name in each list.
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

/// One statistic of one shader.
struct Change<'a> {
    shader: &'a Shader,
    before: u64,
    after: u64,
}

fn load(path: &Path) -> Result<Run> {
    let read = || csv::read(&text::decode(&fs::read(path)?));
    read().with_context(|| path.display().to_string())
}

pub fn run(options: &Options) -> Result<()> {
    let (before, after) = (load(&options.before)?, load(&options.after)?);
    let statistics = Vec::from_iter(all_statistics().filter_map(|name| Some((name, changes(&before, &after, name)?))));
    let ranked = statistics.iter().find(|(name, _)| name.eq_ignore_ascii_case(&options.by));
    let (name, ranked) =
        ranked.with_context(|| format!("the files do not both have {}; rank --by another statistic", options.by))?;
    ensure!(!ranked.is_empty(), "no shader compiled in both runs under the same file, entry point and stage");

    let totals = statistics.iter().filter_map(|(name, changes)| total(name, changes));
    let mut report = format!("Shaders that compiled in both runs: {}.", ranked.len());
    report += &match Vec::from_iter(totals) {
        rows if rows.is_empty() => " No statistic changed.\n".into(),
        rows => format!("\n\n{}", text::table(1, &["Total", "Before", "After", "Change", "Fell in", "Rose in"], rows)),
    };
    report += &largest(name, ranked, options.top);
    for (title, ours, theirs) in [("first", &before, &after), ("second", &after, &before)] {
        let missing =
            ours.successes().filter_map(|(shader, _)| Some(format!("{shader}: {}", absence(shader, theirs)?)));
        report += &list(&format!("Compiled only in the {title} run"), missing.collect(), options.top);
    }
    text::print(report)
}

/// `None` unless both runs have the statistic.
fn changes<'a>(before: &'a Run, after: &Run, statistic: &str) -> Option<Vec<Change<'a>>> {
    let (old_column, new_column) = (before.column(statistic)?, after.column(statistic)?);
    let change = |(shader, values): (_, &Vec<u64>)| {
        Some(Change { shader, before: values[old_column], after: after.rows.get(shader)?.as_ref().ok()?[new_column] })
    };
    Some(before.successes().filter_map(change).collect())
}

fn figures(label: String, before: u128, after: u128) -> Vec<String> {
    let percent = (after as f64 / before as f64 - 1.0) * 100.0;
    let change = if before == 0 { "new".into() } else { format!("{percent:+.2}%") };
    vec![label, before.to_string(), after.to_string(), change]
}

/// `None` if the statistic changed in no shader.
fn total(name: &str, changes: &[Change]) -> Option<Vec<String>> {
    let sum = |value: fn(&Change) -> u64| changes.iter().map(|change| u128::from(value(change))).sum();
    let (fell, rose): (u128, u128) = (sum(|it| (it.after < it.before).into()), sum(|it| (it.after > it.before).into()));
    let row = figures(name.into(), sum(|it| it.before), sum(|it| it.after));
    (fell + rose > 0).then(|| [row, vec![fell.to_string(), rose.to_string()]].concat())
}

fn largest(name: &str, changes: &[Change], top: usize) -> String {
    let mut changed = Vec::from_iter(changes.iter().filter(|change| change.before != change.after));
    changed.sort_by_key(|change| Reverse(change.before.abs_diff(change.after)));
    changed.truncate(top);
    let rows = changed.iter().map(|it| figures(it.shader.to_string(), it.before.into(), it.after.into()));
    let header = [&format!("Largest changes in {name}"), "Before", "After", "Change"];
    if changed.is_empty() { String::new() } else { format!("\n{}", text::table(1, &header, rows)) }
}

/// Why a run has no figures for a shader, if it has none.
fn absence<'a>(shader: &Shader, run: &'a Run) -> Option<&'a str> {
    let whole_file = Shader { file: shader.file.clone(), entry: String::new(), stage: String::new() };
    match run.rows.get(shader).or_else(|| run.rows.get(&whole_file)) {
        Some(outcome) => outcome.as_ref().err().map(String::as_str),
        None => Some("not in the other run"),
    }
}

fn list(title: &str, items: Vec<String>, top: usize) -> String {
    let lines = String::from_iter(items.iter().take(top).map(|item| format!("  {}\n", text::printable(item))));
    if items.is_empty() { lines } else { format!("\n{title} ({}):\n{lines}", items.len()) }
}
