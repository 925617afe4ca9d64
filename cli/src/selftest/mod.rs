//! `ochre selftest`: climbs a ladder of ever more demanding work, and writes a report for Ochre's developers.
//!
//! Each step is this program run again, so one that crashes or hangs takes nothing else with it. A step that fails runs
//! a second time with `OCHRE_DEBUG=hang`. The first run goes without, as that setting would hide a missing barrier.

mod attempt;
mod report;
mod steps;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use ochre_cli::say;
use ochre_cli::text::printable;
use ochre_client::{Driver, Gpu};

use self::attempt::{Attempt, Outcome};
use self::report::Report;
use self::steps::{LADDER, Step};

#[derive(clap::Args)]
pub struct Options {
    /// The steps to run. Without any, all are.
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(LADDER.iter().map(|step| PossibleValue::new(step.name).help(step.about))))]
    steps: Vec<String>,
    /// Where to write the report.
    #[arg(short, long, default_value = "ochre-selftest.txt")]
    output: PathBuf,
    /// How long one step may take.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    time_limit: Duration,
    /// Runs the steps in this process, with no limit and no report: for a debugger.
    #[arg(long)]
    in_process: bool,
}

fn seconds(text: &str) -> Result<Duration> {
    let limit = Duration::try_from_secs_f64(text.trim().parse()?)?;
    ensure!(!limit.is_zero(), "it must be more than zero");
    Ok(limit)
}

pub fn run(options: &Options) -> Result<()> {
    let is_named = |step: &Step| options.steps.iter().any(|name| name.eq_ignore_ascii_case(step.name));
    let mut chosen = LADDER.iter().filter(|step| options.steps.is_empty() || is_named(step));
    if options.in_process {
        return chosen.try_for_each(|step| (step.run)(&Gpu::open(Driver::Ochre).context("cannot open the device")?));
    }

    let mut report = Report::create(&options.output)?;
    let (mut passed, mut all) = (0, 0);
    // The first step says what the device is, so it always runs and is always shown.
    for step in LADDER[..1].iter().chain(chosen.filter(|step| step.name != LADDER[0].name)) {
        report.begin(step.name)?;
        let first = Attempt::of(&mut command(step)?, options.time_limit)?;
        report.end(&first)?;
        say!("{:14}{first}", step.name)?;
        if all == 0 {
            first.output.lines().try_for_each(|line| say!("  {}", printable(line)))?;
        }
        (passed, all) = (passed + usize::from(first.outcome == Outcome::Passed), all + 1);
        if first.outcome != Outcome::Passed {
            report.begin(&format!("{}, again with OCHRE_DEBUG=hang", step.name))?;
            report.end(&Attempt::of(with_hang_report(&mut command(step)?), options.time_limit)?)?;
        }
    }
    let summary = format!("{passed} of {all} steps passed");
    report.write(&format!("\n{summary}.\n"))?;
    say!("Wrote {}", options.output.display())?;
    ensure!(passed == all, "only {summary}");
    say!("{summary}")
}

fn command(step: &Step) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["selftest", "--in-process", step.name]);
    // Every shader is to be compiled afresh, and a hang's machine code is to reach the report.
    command.env("OCHRE_CACHE_SIZE", "0").env_remove("OCHRE_DUMP_DIR").env("RUST_BACKTRACE", "0");
    Ok(command)
}

fn with_hang_report(command: &mut Command) -> &mut Command {
    crate::run::add_to_list(command, "OCHRE_DEBUG", "hang", ",");
    command
}
