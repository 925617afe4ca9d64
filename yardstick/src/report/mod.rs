//! `yardstick report`: the ratios of a whole run beside their targets, as Markdown tables and a chart.

mod chart;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::Target::{AtLeast, AtMost};
use self::pairs::{Pairs, Ratios};
use crate::outputs::TRIAL_MARK;
use crate::table::{self, Row};

/// No pipeline should have more than this many times RADV's instructions.
const OVERSIZE: f64 = 1.3;
const OUTLIERS: usize = 5;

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

/// Starts a Markdown table.
fn heading(columns: &[&str]) {
    println!("\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}

/// Lists the rows in which Ochre does worst.
fn outliers(what: &str, ratios: &Ratios) {
    let worst = ratios.0.iter().rev().take(OUTLIERS).map(|(ratio, name)| format!("`{name}` {ratio:.2}"));
    println!("\nThe most {what}: {}.", Vec::from_iter(worst).join(", "));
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
        const WAVES: &str = "Subgroups per SIMD";
        let all = Pairs::of(self.folder, ["pipelines-radv", "pipelines-ochre"])?;
        heading(&[
            "Folder",
            "Kind",
            "Pipelines",
            "Times faster",
            "Slowest",
            "Instructions",
            "Largest",
            "Over 1.3",
            "Waves",
            "Spills",
        ]);
        for ((set, kind), pairs) in all.by(|row| (set_of(row), &row.kind)) {
            let [time, size, waves] = ["cpu_us", "Instructions", WAVES].map(|column| pairs.ratios(column));
            let (count, [baseline_spills, spills]) = (pairs.0.len(), pairs.totals("Spilled"));
            print!("| {set} | {kind} | {count} | {:.1} | {:.1} ", time.mean().recip(), time.greatest().recip());
            print!("| {:.2} | {:.2} | {} ", size.mean(), size.greatest(), size.count_over(OVERSIZE));
            println!("| {:.2} | {spills} against {baseline_spills} |", waves.mean());
        }
        let built = table::read(&self.folder.join("pipelines-radv.tsv"))?.iter().filter(|row| row.ok()).count();
        println!("\nOchre builds {} of the {built} pipelines that RADV builds.", all.0.len());
        outliers("instructions", &all.ratios("Instructions"));
        for (kind, pairs) in all.by(|row| &row.kind) {
            let [time, size, waves] = ["cpu_us", "Instructions", WAVES].map(|column| pairs.ratios(column).mean());
            self.add(format!("Creating {kind} pipelines, times faster"), time.recip(), AtLeast(5.0));
            self.add(format!("Instructions in {kind} pipelines"), size, AtMost(1.0));
            self.add(format!("Waves of {kind} pipelines"), waves, AtLeast(1.0));
        }
        self.add("Creating the slowest pipeline, times faster", all.ratios("cpu_us").greatest().recip(), AtLeast(2.0));
        self.add("Instructions in the worst pipeline", all.ratios("Instructions").greatest(), AtMost(OVERSIZE));
        let [baseline_spills, spills] = all.totals("Spilled");
        self.add("Spills", table::ratio(spills, baseline_spills), AtMost(1.0));
        let [baseline, own] =
            ["pipelines-radv.tsv", "pipelines-ochre.tsv"].map(|it| table::peak_memory(&self.folder.join(it)));
        self.add("Peak memory", own? / baseline?, AtMost(0.5));
        Ok(())
    }

    /// Where one driver has unrolled a loop and the other has not, the estimates are for different amounts of work.
    fn latency(&mut self) -> Result<()> {
        let all = Pairs::of(self.folder, ["latency-radv", "latency-ochre"])?;
        let have_same_loops = |[baseline, own]: &[Row; 2]| baseline.values.get("loops") == own.values.get("loops");
        heading(&["Kind", "Pipelines", "Cycles", "Busy", "With as many loops", "Cycles", "Busy", "Over 1.3"]);
        for (kind, pairs) in all.by(|row| &row.kind) {
            let alike = pairs.filter(have_same_loops);
            print!("| {kind} ");
            for pairs in [&pairs, &alike] {
                let [cycles, busy] = ["cycles", "busy_cycles"].map(|column| pairs.ratios(column).mean());
                print!("| {} | {cycles:.2} | {busy:.2} ", pairs.0.len());
            }
            println!("| {} |", alike.ratios("cycles").count_over(OVERSIZE));
            self.add(format!("Estimated cycles of {kind} pipelines"), pairs.ratios("cycles").mean(), AtMost(1.0));
        }
        outliers("cycles, with as many loops", &all.filter(have_same_loops).ratios("cycles"));
        Ok(())
    }

    fn executed(&mut self) -> Result<()> {
        let all = Pairs::of(self.folder, ["executed-radv", "executed-ochre"])?;
        heading(&["Kind", "Cases", "Instructions", "Memory requests", "LDS requests", "Waits", "Cycles", "Busy"]);
        for (kind, pairs) in all.by(|row| &row.kind) {
            let ratios @ [instructions, memory, _, waits, ..] =
                ["instructions", "memory_requests", "lds_requests", "waits", "cycles", "busy_cycles"]
                    .map(|column| pairs.ratios(column).mean());
            println!("| {kind} | {} | {} |", pairs.0.len(), ratios.map(|ratio| format!("{ratio:.2}")).join(" | "));
            self.add(format!("Executed in {kind} cases: instructions"), instructions, AtMost(0.95));
            self.add(format!("Executed in {kind} cases: memory requests"), memory, AtMost(1.0));
            self.add(format!("Executed in {kind} cases: waits"), waits, AtMost(1.0));
        }
        outliers("instructions executed", &all.ratios("instructions"));
        Ok(())
    }

    /// A trial counts only if RADV repeats its own outputs when its waves run in another order.
    fn outputs(&mut self) -> Result<()> {
        let [control, own] = ["outputs-control.tsv", "outputs-ochre.tsv"].map(|it| table::read(&self.folder.join(it)));
        let (control, own) = (control?, own?);
        let agrees = |row: &Row| row.values.get("wrong") == Some(&0.0);
        let stable = BTreeSet::from_iter(control.iter().filter(|row| agrees(row)).map(|row| &row.name));
        let mut pipelines = BTreeMap::<&str, BTreeMap<&str, bool>>::new();
        for row in own.iter().filter(|row| stable.contains(&row.name)) {
            let name = row.name.rsplit_once(TRIAL_MARK).map_or(&*row.name, |(name, _)| name);
            *pipelines.entry(&row.kind).or_default().entry(name).or_insert(true) &= agrees(row);
        }
        heading(&["Kind", "Pipelines run", "Match RADV", "The others"]);
        let mut matches = 0;
        for (kind, verdicts) in &pipelines {
            let others = Vec::from_iter(verdicts.iter().filter(|it| !it.1).map(|it| format!("`{}`", it.0)));
            println!("| {kind} | {} | {} | {} |", verdicts.len(), verdicts.len() - others.len(), others.join(", "));
            matches += verdicts.len() - others.len();
        }
        self.add("Pipelines whose outputs match", matches as f64, AtLeast(20.0));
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
        let all = Pairs::of(self.folder, ["overhead-radv", "overhead-ochre"])?;
        let commands = all.filter(|[row, _]| row.kind == "command");
        self.add("Recording, times faster", commands.ratios("cpu_ns").mean().recip(), AtLeast(2.0));
        self.add("Recording, the slowest command", commands.ratios("cpu_ns").greatest().recip(), AtLeast(1.0));
        for ((kind, name), pair) in all.filter(|[row, _]| row.kind != "command").by(|row| (&row.kind, &row.name)) {
            let least = if kind == "startup" { 5.0 } else { 1.0 };
            self.add(format!("{name}, times faster"), pair.ratios("cpu_ns").mean().recip(), AtLeast(least));
        }
        Ok(())
    }

    fn simulator(&mut self) -> Result<()> {
        let jobs = Pairs::of(self.folder, ["jobs-lavapipe", "jobs-ochre"])?;
        self.add("Simulator, cold jobs, times faster", jobs.ratios("wall_us").mean().recip(), AtLeast(2.0));
        let steady = Pairs::of(self.folder, ["workloads-lavapipe", "workloads-ochre"])?;
        let cores = Pairs::of(self.folder, ["workloads-one-core", "workloads-ochre"])?;
        for [Row { name, .. }, _] in &steady.0 {
            let [time, on_all_cores] =
                [&steady, &cores].map(|pairs| pairs.filter(|[row, _]| row.name == *name).ratios("wall_us").mean());
            self.add(format!("Simulator, {name}, times slower"), time, AtMost(4.0));
            self.add(format!("Simulator, {name}, gain from all cores"), on_all_cores.recip(), AtLeast(1.8));
        }
        Ok(())
    }
}

pub fn run(Args { folder }: Args) -> Result<()> {
    let mut report = Report { folder: &folder, figures: Vec::new() };
    report.pipelines()?;
    report.latency()?;
    report.executed()?;
    report.outputs()?;
    let sizes = ["steps1000.comp", "steps100.comp"];
    report.scaling("Time for ten times the shader", "growth.tsv", "cpu_us", sizes, AtMost(12.0))?;
    report.scaling("Memory for ten times the shader", "growth.tsv", "memory_kb", sizes, AtMost(12.0))?;
    for (what, name) in [("Gain from two threads", "two-threads"), ("Gain from one call", "one-call")] {
        report.scaling(what, "threads.tsv", "wall_us", ["one-thread", name], AtLeast(1.8))?;
    }
    report.calls()?;
    report.simulator()?;

    heading(&["Figure", "Ratio", "Target", ""]);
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
