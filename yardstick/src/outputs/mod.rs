//! `yardstick outputs`: runs pipelines on seeded inputs, to check one driver's results against another's.
//!
//! A run with `--save` keeps the outputs of each trial in which they depend on the inputs. A run with `--against`
//! repeats those trials, and counts the numbers that differ.

mod check;
mod inputs;
mod launch;
mod rays;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ash::vk::ShaderStageFlags as Stage;
use inputs::{Inputs, Trial};
use serde::{Deserialize, Serialize};

use crate::cases::{Case, Kind, Modules, Selection};
use crate::device::Missing;
use crate::pipeline::{Layout, Pipeline};
use crate::reflect::Shader;
use crate::rig::Rig;
use crate::supervise::{self, Options, Summary};
use crate::table::{self, Row, Values};
use crate::worker::Job;

/// Separates a pipeline's name from its trial's, in the name of a row.
pub const TRIAL_MARK: char = '#';
const SHOWN_DIFFERENCES: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long)]
    out: PathBuf,
    /// Keep the outputs in this folder
    #[arg(long, value_name = "FOLDER", required_unless_present = "against", conflicts_with = "against")]
    save: Option<PathBuf>,
    /// Compare with the outputs that were kept in this folder
    #[arg(long, value_name = "FOLDER")]
    against: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// One trial of one pipeline.
#[derive(Serialize, Deserialize)]
pub struct Run {
    modules: Modules,
    trial: Trial,
    file: PathBuf,
    /// Whether the outputs go to the file, or are compared with it.
    saves: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (saves, folder) = (args.save.is_some(), args.save.or(args.against).expect("one of the two is required"));
    let (mut jobs, mut rows) = (Vec::new(), Vec::new());
    for Case { row, modules } in args.selection.cases()? {
        let Some(modules) = modules else { continue };
        // The second trial is for kernels that take the sizes of their data.
        for trial in [Trial::Small].into_iter().chain((modules.kind == Kind::Compute).then_some(Trial::Sized)) {
            let name = format!("{}{TRIAL_MARK}{trial:?}", row.name);
            let file = folder.join(&name);
            if saves && file.exists() {
                std::fs::remove_file(&file)?;
            }
            if saves || file.exists() {
                jobs.push(Job::Outputs(Run { modules: modules.clone(), trial, file, saves }));
                rows.push(Row::new(&name, &row.kind));
            }
        }
    }
    ensure!(!rows.is_empty(), "{} holds no outputs of these pipelines", folder.display());
    let mut summary = Summary::default();
    supervise::pass(jobs.into_iter().zip(&mut rows), &args.options, &mut summary)?;
    table::write(&args.out, &summary.to_string(), &rows)
}

pub unsafe fn measure(rig: &Rig, &Run { ref modules, trial, ref file, saves }: &Run) -> Result<Values> {
    let mut shaders = modules.load()?;
    shaders.iter_mut().filter(|shader| shader.stage == Stage::FRAGMENT).try_for_each(Shader::zero_outputs)?;
    let layout = Layout::new(rig.gpu, &shaders)?;
    let pipeline = Pipeline::new(&layout, &shaders, Default::default())?;
    let run = |seed| {
        let inputs = Inputs::new(&pipeline, &shaders, trial, seed)?;
        launch::run(rig, &pipeline, &inputs).map(|bytes| (inputs, bytes))
    };
    let (inputs, found) = run(1)?;
    if saves {
        let (others, other_found) = run(2)?;
        let runs = [[&inputs.bytes[..], &found], [&others.bytes, &other_found]];
        ensure!(check::depends_on_inputs(&inputs.outputs, runs), Missing("outputs that depend on the inputs".into()));
        return save(file, &inputs.bytes, &found).map(|()| Values::new());
    }
    let expected = load(file, &inputs.bytes)?;
    let verdict = check::compare(&inputs.outputs, &inputs.undefined, &inputs.bytes, &expected, &found);
    verdict.wrong.iter().take(SHOWN_DIFFERENCES).for_each(|wrong| eprintln!("{}: {wrong}", file.display()));
    let counts = [("written", verdict.written), ("identical", verdict.identical), ("wrong", verdict.wrong.len())];
    Ok(counts.into_iter().map(|(column, count)| (column.into(), count as f64)).collect())
}

/// Keeps only the words that have changed, each after its index.
fn save(file: &Path, before: &[u8], after: &[u8]) -> Result<()> {
    let words = (0u32..).zip(before.as_chunks::<4>().0.iter().zip(after.as_chunks().0));
    let changes = words.filter(|(_, (old, new))| old != new).map(|(index, (_, new))| [index.to_le_bytes(), *new]);
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    std::fs::write(file, bytemuck::cast_slice(&Vec::from_iter(changes))).with_context(|| file.display().to_string())
}

fn load(file: &Path, before: &[u8]) -> Result<Vec<u8>> {
    let (mut after, changes) = (before.to_vec(), std::fs::read(file).with_context(|| file.display().to_string())?);
    for &[index, word] in changes.as_chunks::<4>().0.as_chunks().0 {
        let place = after.as_chunks_mut().0.get_mut(u32::from_le_bytes(index) as usize);
        *place.with_context(|| format!("{} is for other shaders", file.display()))? = word;
    }
    Ok(after)
}
