//! The `ochre` command. Each subcommand has a module, with its `Options` and a function that runs it.
//!
//! The compiler is linked in. The driver and the simulator are not: they are the same libraries that other programs
//! load, and lie beside the command or in its prefix.

mod compile;
mod files;
mod install;
mod manifest;
mod run;
mod selftest;
mod statistics;
mod supervise;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use ochre_cli::{demo, text};

/// A Vulkan driver for AMD Radeon (RDNA3), with a simulated GPU.
#[derive(Parser)]
#[command(name = "ochre", version)]
enum Command {
    /// Runs a demo, checks it against the CPU and writes its picture.
    Demo(demo::Options),
    /// Runs a program on Ochre, or on another driver with the simulator as its GPU.
    Run(run::Options),
    /// Tests the GPU step by step, and writes a report to send to Ochre's developers.
    Selftest(selftest::Options),
    /// Compiles a shader, or a folder of them.
    Compile(compile::Options),
    /// Compares the statistics of two runs of `ochre compile --emit csv`.
    Compare(statistics::compare::Options),
    /// Copies this build into a prefix. No program gets another driver for it.
    Install(install::Options),
    /// Removes this installation, with your registration of it and your disk cache.
    Uninstall,
    /// Offers Ochre to all your Vulkan programs, beside their other drivers.
    Register,
    /// Undoes `ochre register`.
    Unregister,
    /// Prints a script that completes this command's arguments.
    Completions {
        /// The shell that will read it.
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "ochre", &mut script);
    script
}

fn report(error: &anyhow::Error) {
    text::complain(&format!("ochre: {error:#}"));
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(options) => demo::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Selftest(options) => selftest::run(&options),
        Command::Compile(options) => compile::run(&options),
        Command::Compare(options) => statistics::compare::run(&options),
        Command::Install(options) => install::install(&options),
        Command::Uninstall => install::uninstall(),
        Command::Register => manifest::register(),
        Command::Unregister => manifest::unregister(),
        Command::Completions { shell } => text::print(completions(shell)),
    };
    outcome.inspect_err(report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
