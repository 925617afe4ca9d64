//! Compiles every entry point of many modules, on all cores. A failure becomes a row, and stops nothing.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ochre_compiler::{EntryPoint, SpecConstant};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::module::{self, Module};
use super::{Choices, constants};
use crate::statistics::{Outcome, Run, Shader};

struct Input {
    /// Within the folder, if only one was given, so that runs over two folders can be compared.
    name: String,
    path: Result<PathBuf, String>,
}

pub fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("spv") || it.eq_ignore_ascii_case("spvasm"))
}

fn search(paths: &[PathBuf]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for root in paths {
        if !root.is_dir() {
            inputs.push(Input { name: module::name(root), path: Ok(root.clone()) });
            continue;
        }
        let base = if paths.len() == 1 { root } else { Path::new("") };
        let name = |path: &Path| path.strip_prefix(base).unwrap_or(path).display().to_string();
        inputs.extend(WalkDir::new(root).follow_links(true).into_iter().filter_map(|found| match found {
            Ok(file) if !file.file_type().is_file() || !is_module(file.path()) => None,
            Ok(file) => Some(Input { name: name(file.path()), path: Ok(file.into_path()) }),
            // A link back to a folder above hides nothing.
            Err(error) => Some(Input { name: name(error.path()?), path: Err(error.io_error()?.to_string()) }),
        }));
    }
    inputs
}

pub fn compile(paths: &[PathBuf], choices: &Choices) -> Result<Run> {
    let inputs = search(paths);
    ensure!(!inputs.is_empty(), "there is no .spv or .spvasm file in {}", paths[0].display());
    // It draws only on a terminal.
    let progress = ProgressBar::new(inputs.len() as u64);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} modules, {eta} left")?);
    // Modules differ a thousandfold in cost, so each is a task of its own.
    let tasks = inputs.par_iter().with_max_len(1).map(|input| compile_module(input, choices));
    let (rows, declared): (Vec<_>, Vec<_>) = tasks.inspect(|_| progress.inc(1)).unzip();
    progress.finish_and_clear();

    constants::ensure_known(&choices.constants, &declared.concat())?;
    let run = Run::new(rows.into_iter().flatten());
    ensure!(!run.rows.is_empty(), "no entry point of the {} modules matches", inputs.len());
    Ok(run)
}

fn compile_module(input: &Input, choices: &Choices) -> (Vec<(Shader, Outcome)>, Vec<SpecConstant>) {
    let shader =
        |entry: &str, stage: &str| Shader { file: input.name.clone(), entry: entry.into(), stage: stage.into() };
    match input.path.clone().and_then(|path| isolated(|| Module::read(&path))) {
        Err(cause) => (vec![(shader("", ""), Err(cause))], Vec::new()),
        Ok(module) => {
            let row = |entry: &EntryPoint| {
                (shader(&entry.name, &module::stage_name(entry)), isolated(|| measure(&module, entry, choices)))
            };
            (module.entries(choices).map(row).collect(), module.constants)
        }
    }
}

fn measure(module: &Module, entry: &EntryPoint, choices: &Choices) -> Result<Vec<u64>> {
    let binary = ochre_compiler::compile(&module.request(entry, &module.specialize(choices)?, choices)?)?;
    Ok(binary.statistics.iter().map(|statistic| statistic.value.into()).collect())
}

fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the compiler panicked")));
    outcome.map_err(|error| format!("{error:#}"))
}
