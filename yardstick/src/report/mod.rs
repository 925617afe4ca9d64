//! `yardstick report`: the ratios of a whole run beside their targets, as a Markdown table and a chart.

mod chart;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::Target::{AtLeast, AtMost};
use crate::table::{self, Row, geomean};

#[derive(clap::Args)]
pub struct Args {
    /// Holds the results, and gets `chart.svg`
    folder: PathBuf,
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

struct Figure {
    what: String,
    value: f64,
    target: Target,
}

impl Figure {
    /// Above 1 by as many times as the target is beaten.
    fn margin(&self) -> f64 {
        match self.target {
            AtLeast(least) => self.value / least,
            AtMost(most) => most / self.value,
        }
    }
}

/// Rows of the same name, from the baseline and from Ochre, that both managed.
struct Pairs(Vec<[Row; 2]>);

impl Pairs {
    fn of(folder: &Path, names: [&str; 2]) -> Result<Self> {
        let [baseline, own] = names.map(|name| table::read(&folder.join(name).with_extension("tsv")));
        Ok(Self::new(baseline?, own?))
    }

    fn new(baseline: Vec<Row>, own: Vec<Row>) -> Self {
        let mut own: HashMap<_, _> = own.into_iter().map(|row| (row.name.clone(), row)).collect();
        let pairs = baseline.into_iter().filter_map(|row| own.remove(&row.name).map(|own| [row, own]));
        Self(pairs.filter(|pair| pair.iter().all(Row::ok)).collect())
    }

    /// The baseline's value over Ochre's.
    fn ratios(&self, column: &str, is_wanted: impl Fn(&Row) -> bool) -> Vec<f64> {
        let ratio = |[baseline, own]: &[Row; 2]| Some(baseline.values.get(column)? / own.values.get(column)?);
        self.0.iter().filter(|pair| is_wanted(&pair[0])).filter_map(ratio).collect()
    }
}

fn least(ratios: &[f64]) -> f64 {
    ratios.iter().copied().fold(f64::NAN, f64::min)
}

/// The folder that a pipeline was found under.
fn set_of(row: &Row) -> &str {
    row.name.split('/').next().unwrap_or_default()
}

struct Report<'a> {
    folder: &'a Path,
    figures: Vec<Figure>,
}

impl Report<'_> {
    fn add(&mut self, what: impl Into<String>, value: f64, target: Target) {
        self.figures.push(Figure { what: what.into(), value, target });
    }

    /// Prints a table of its own, with a row for each folder and kind.
    fn pipelines(&mut self) -> Result<()> {
        let pairs = Pairs::of(self.folder, ["pipelines-radv", "pipelines-ochre"])?;
        println!(
            "| Folder | Kind | Pipelines | Times faster | Slowest | Instructions | Largest | Over 1.3 | Waves | Spills |"
        );
        println!("{}|", "|---".repeat(10));
        for (set, kind) in BTreeSet::from_iter(pairs.0.iter().map(|[row, _]| (set_of(row), &row.kind))) {
            let is_wanted = |row: &Row| (set_of(row), &row.kind) == (set, kind);
            let [speed, size, waves] =
                ["cpu_us", "Instructions", "Subgroups per SIMD"].map(|it| pairs.ratios(it, is_wanted));
            let [baseline_spills, spills] = [0, 1].map(|side| {
                let rows = pairs.0.iter().map(|pair| &pair[side]).filter(|row| is_wanted(row));
                rows.flat_map(|row| &row.values).filter(|it| it.0.starts_with("Spilled")).map(|it| it.1).sum::<f64>()
            });
            let (slowest, largest) = (least(&speed), least(&size).recip());
            let (count, oversized) = (speed.len(), size.iter().filter(|ratio| ratio.recip() > 1.3).count());
            let [speed, size, waves] = [speed, size, waves].map(geomean);
            println!(
                "| {set} | {kind} | {count} | {speed:.1} | {slowest:.1} | {:.2} | {largest:.2} | {oversized} | {:.2} | \
                 {spills} against {baseline_spills} |",
                size.recip(),
                waves.recip(),
            );
        }
        for kind in BTreeSet::from_iter(pairs.0.iter().map(|[row, _]| &row.kind)) {
            let [speed, size] = ["cpu_us", "Instructions"].map(|it| geomean(pairs.ratios(it, |row| row.kind == *kind)));
            self.add(format!("Creating {kind} pipelines, times faster"), speed, AtLeast(5.0));
            self.add(format!("Instructions in {kind} pipelines"), size.recip(), AtMost(1.0));
        }
        let [baseline, own] =
            ["pipelines-radv.tsv", "pipelines-ochre.tsv"].map(|it| table::peak_memory(&self.folder.join(it)));
        self.add("Peak memory", own? / baseline?, AtMost(0.5));
        Ok(())
    }

    /// The ratio of two of Ochre's own rows.
    fn scaling(&mut self, what: &str, file: &str, column: &str, names: [&str; 2], target: Target) -> Result<()> {
        let rows = table::read(&self.folder.join(file))?;
        let [first, second] = names.map(|name| {
            let value = rows.iter().find(|row| row.name.ends_with(name)).and_then(|row| row.values.get(column));
            value.with_context(|| format!("{file} has no result for {name}"))
        });
        self.add(what, first? / second?, target);
        Ok(())
    }

    fn calls(&mut self) -> Result<()> {
        let pairs = Pairs::of(self.folder, ["overhead-radv", "overhead-ochre"])?;
        let commands = pairs.ratios("cpu_ns", |row| row.kind == "command");
        self.add("Recording, times faster", geomean(commands.iter().copied()), AtLeast(2.0));
        self.add("Recording, the slowest command", least(&commands), AtLeast(1.0));
        for [row, _] in pairs.0.iter().filter(|[row, _]| row.kind != "command") {
            let speed = geomean(pairs.ratios("cpu_ns", |other| other.name == row.name));
            self.add(
                format!("{}, times faster", row.name),
                speed,
                AtLeast(if row.kind == "startup" { 5.0 } else { 1.0 }),
            );
        }
        Ok(())
    }

    fn simulator(&mut self) -> Result<()> {
        let jobs = Pairs::of(self.folder, ["jobs-lavapipe", "jobs-ochre"])?;
        self.add("Simulator, cold jobs, times faster", geomean(jobs.ratios("wall_us", |_| true)), AtLeast(2.0));
        let steady = Pairs::of(self.folder, ["workloads-lavapipe", "workloads-ochre"])?;
        let cores = Pairs::of(self.folder, ["workloads-one-core", "workloads-ochre"])?;
        for [row, _] in &steady.0 {
            let [speed, gain] =
                [&steady, &cores].map(|pairs| geomean(pairs.ratios("wall_us", |it| it.name == row.name)));
            self.add(format!("Simulator, {}, times slower", row.name), speed.recip(), AtMost(4.0));
            self.add(format!("Simulator, {}, gain from all cores", row.name), gain, AtLeast(1.8));
        }
        Ok(())
    }
}

pub fn run(Args { folder }: Args) -> Result<()> {
    let mut report = Report { folder: &folder, figures: Vec::new() };
    report.pipelines()?;
    let sizes = ["steps1000.comp", "steps100.comp"];
    report.scaling("Time for ten times the shader", "growth.tsv", "cpu_us", sizes, AtMost(12.0))?;
    for (what, name) in [("Gain from two threads", "two-threads"), ("Gain from one call", "one-call")] {
        report.scaling(what, "threads.tsv", "wall_us", ["one-thread", name], AtLeast(1.8))?;
    }
    report.calls()?;
    report.simulator()?;

    println!("\n| Figure | Ratio | Target | |\n|---|---|---|---|");
    for figure in &report.figures {
        let target = match figure.target {
            AtLeast(least) => format!("at least {least}"),
            AtMost(most) => format!("at most {most}"),
        };
        println!(
            "| {} | {:.2} | {target} | {} |",
            figure.what,
            figure.value,
            if figure.margin() >= 1.0 { "" } else { "missed" }
        );
    }
    chart::draw(&report.figures, &folder.join("chart.svg"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_that_both_drivers_managed_are_compared() {
        let row = |name, time| Row { values: [("cpu_us".into(), time)].into(), ..Row::new(name, "compute") };
        let baseline = vec![row("a", 80.0), row("b", 10.0), row("c", 20.0), row("d", 5.0)];
        let own = vec![row("c", 10.0), Row { status: "failed".into(), ..row("b", 100.0) }, row("a", 10.0)];
        assert_eq!(Pairs::new(baseline, own).ratios("cpu_us", |_| true), [8.0, 2.0]);
    }
}
