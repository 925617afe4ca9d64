//! Makes seeds for `cargo fuzz`, and runs repeatable mutations without it.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ochre_fuzz::{Outcome, Samples, TARGETS, Target};

#[global_allocator]
static ALLOCATOR: ochre_fuzz::FencingAllocator = ochre_fuzz::FencingAllocator;

#[derive(Parser)]
enum Command {
    /// Writes a target's seeds into its corpus.
    Seed(Seeds),
    /// Runs mutants of the seeds, and saves each one that panics among the target's artifacts.
    Mutate {
        #[command(flatten)]
        seeds: Seeds,
        #[arg(long, default_value_t = 100_000)]
        count: u64,
        /// The number of the first mutant. The same number and samples always give the same one.
        #[arg(long, default_value_t = 0)]
        first: u64,
    },
    /// Runs inputs that were saved.
    Run {
        #[arg(value_parser = target)]
        target: &'static Target,
        inputs: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Seeds {
    /// spirv, ir, cache, packets or instructions.
    #[arg(value_parser = target)]
    target: &'static Target,
    /// Folders of .spv, .spvasm, .ir and .submission files. Without any, the repository's own are used.
    folders: Vec<PathBuf>,
}

fn target(name: &str) -> Result<&'static Target> {
    let known = || TARGETS.map(|target| target.name).join(", ");
    TARGETS.into_iter().find(|target| target.name == name).with_context(|| format!("the targets are: {}", known()))
}

impl Seeds {
    fn read(&self) -> Result<Vec<Vec<u8>>> {
        let samples = if self.folders.is_empty() { Samples::own() } else { Samples::under(&self.folders) };
        let seeds = (self.target.seeds)(&samples?);
        ensure!(!seeds.is_empty(), "the folders hold nothing for this target");
        Ok(seeds)
    }

    /// Into one of the folders that `cargo fuzz` uses. Names are hashes, so that nothing is replaced.
    fn save(&self, kind: &str, input: &[u8]) -> Result<PathBuf> {
        let fuzz = PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(kind).join(self.target.name);
        let path = fuzz.join(&blake3::hash(input).to_hex()[..16]);
        let written = fs::create_dir_all(&fuzz).and_then(|()| fs::write(&path, input));
        written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
    }
}

fn main() -> Result<ExitCode> {
    let mut panics = 0;
    match Command::parse() {
        Command::Seed(seeds) => {
            let inputs = seeds.read()?;
            inputs.iter().try_for_each(|input| seeds.save("corpus", input).map(drop))?;
            println!("{} seeds", inputs.len());
        }
        Command::Mutate { seeds, count, first } => {
            let (inputs, mut outcomes) = (seeds.read()?, Vec::new());
            for number in (first..).take(count as usize) {
                let mutant = seeds.target.nth_mutant(&inputs, number);
                let outcome = seeds.target.try_run(&mutant);
                if outcome.is_none() {
                    println!("mutant {number} panics: {}", seeds.save("artifacts", &mutant)?.display());
                    panics += 1;
                }
                outcomes.extend(outcome);
            }
            let [accepted, refused, stopped] = [Outcome::Accepted, Outcome::Refused, Outcome::Stopped]
                .map(|kind| outcomes.iter().filter(|&&outcome| outcome == kind).count());
            let seeds = inputs.len();
            println!(
                "mutants of {seeds} seeds: {accepted} accepted, {refused} refused, {stopped} stopped, {panics} panics"
            );
        }
        Command::Run { target, inputs } => {
            for path in inputs {
                let outcome = target.try_run(&fs::read(&path).with_context(|| path.display().to_string())?);
                println!("{}: {}", path.display(), outcome.map_or("Panicked".into(), |outcome| format!("{outcome:?}")));
                panics += usize::from(outcome.is_none());
            }
        }
    }
    Ok(if panics == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
