//! The `ochre` command.

mod compile;
mod elf;
mod run;

use std::process::ExitCode;

use clap::Parser;
use ochre_cli::demo;

/// A Vulkan driver for AMD Radeon (RDNA3), with a simulated GPU.
#[derive(Parser)]
#[command(name = "ochre", version)]
enum Command {
    /// Runs a demo, checks it against the CPU and writes its picture.
    Demo(demo::Options),
    /// Runs a program on Ochre, or on another driver with the simulator as its GPU.
    Run(run::Options),
    /// Compiles a shader.
    Compile(compile::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(options) => demo::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Compile(options) => compile::run(&options),
    };
    if let Err(error) = outcome {
        eprintln!("ochre: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
