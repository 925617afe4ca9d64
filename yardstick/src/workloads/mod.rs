//! `yardstick workloads`: how fast a device executes, once everything is compiled and built.
//!
//! Each workload runs once to warm up, and is then timed from submission to idle. A time counts only if the result is right.

mod matrix;
mod scene;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use ochre_cli::demo::rays;
use ochre_client::{Commands, Driver, Family, Gpu};

use crate::clock::{self, Seconds};
use crate::table::{self, Row, Values};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    out: PathBuf,
    /// The workloads to run, if not all
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    only: Vec<Workload>,
    /// How many runs to take the fastest of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    /// The product of two 1024 by 1024 matrices of floats
    Matrix,
    /// Three layers of textured, depth-tested squares at 1920 by 1080
    Scene,
    /// The path tracer of `ochre demo rays` at 512 by 320
    Paths,
}

/// Returns whether every workload gave the right result.
pub fn run(args: Args) -> Result<bool> {
    let gpu = Gpu::open(Driver::Loader)?;
    let chosen = Workload::value_variants().iter().filter(|kind| args.only.is_empty() || args.only.contains(kind));
    let rows = Vec::from_iter(chosen.map(|&workload| {
        let mut row = Row::new(&format!("{workload:?}").to_lowercase(), "workload");
        let mut timer = Timer { gpu: &gpu, repeats: args.repeats, fastest: Seconds::ENDLESS };
        let outcome = match workload {
            Workload::Matrix => matrix::run(&mut timer, 1024),
            Workload::Scene => scene::run(&mut timer, [1920, 1080]),
            Workload::Paths => paths(&mut timer, [512, 320]),
        };
        let Seconds { wall, cpu } = timer.fastest;
        row.values = Values::from([("wall_us".into(), wall * 1e6), ("cpu_us".into(), cpu * 1e6)]);
        match outcome {
            Ok(()) => println!("{}: {:.1} ms, {:.1} ms of CPU time", row.name, wall * 1e3, cpu * 1e3),
            Err(error) => {
                row.status = format!("failed {error:#}");
                println!("{}: {}", row.name, row.status);
            }
        }
        row
    }));
    table::write(&args.out, &gpu.name(), &rows)?;
    Ok(rows.iter().all(Row::ok))
}

struct Timer<'a> {
    gpu: &'a Gpu,
    repeats: u32,
    fastest: Seconds,
}

impl Timer<'_> {
    fn measure(&mut self, record: impl Fn(&Commands)) -> Result<()> {
        let run = || self.gpu.run(Family::Graphics, &record);
        run()?;
        self.fastest = clock::fastest(self.repeats, run)?;
        Ok(())
    }
}

fn paths(timer: &mut Timer, size: [u32; 2]) -> Result<()> {
    let (trace, picture) = rays::prepare(timer.gpu, size)?;
    timer.measure(trace)?;
    rays::check(&picture.read(), &rays::on_cpu(size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_workloads_are_right_on_ochre() -> Result<()> {
        let gpu = Gpu::open(Driver::Ochre)?;
        let mut timer = Timer { gpu: &gpu, repeats: 1, fastest: Seconds::ENDLESS };
        matrix::run(&mut timer, 64)?;
        scene::run(&mut timer, [160, 120])?;
        paths(&mut timer, [32, 20])
    }
}
