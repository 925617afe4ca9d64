//! `ochre compile`: the compiler on its own.

use std::fs;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ochre_compiler::{EntryPoint, Request};
use ochre_hw::Chip;
use ochre_ir::{Named, Stage};

#[derive(clap::Args)]
pub struct Options {
    /// A SPIR-V module, or its text if the name ends in .spvasm.
    file: PathBuf,
    /// The entry point's stage, where its name alone is not enough.
    #[arg(short, long, value_parser = parse_stage)]
    stage: Option<Stage>,
    /// The entry point's name, if the module has several.
    #[arg(short, long)]
    entry: Option<String>,
    /// The model: navi31, navi32 or navi33.
    #[arg(long, default_value = "navi31")]
    gpu: Chip,
    /// What to produce.
    #[arg(long, value_enum, ignore_case = true, default_value = "isa")]
    emit: Emit,
    /// Writes to this file, not to standard output.
    #[arg(short, long)]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The optimised IR.
    Ir,
    /// Machine code, as text that llvm-mc assembles.
    Isa,
    /// Machine code, as an object file that llvm-objdump reads.
    Elf,
    /// Registers, instructions and occupancy.
    Stats,
}

fn parse_stage(name: &str) -> Result<Stage> {
    let known = || Stage::NAMES.iter().map(|&(_, name)| name).collect::<Vec<_>>().join(", ");
    Stage::from_name(&name.trim().to_lowercase()).with_context(|| format!("the stages are: {}", known()))
}

pub fn run(options: &Options) -> Result<()> {
    let would_garble = options.emit == Emit::Elf && options.output.is_none() && io::stdout().is_terminal();
    ensure!(!would_garble, "an object file is not text: name a file with --output");
    let bytes = compile(options).with_context(|| options.file.display().to_string())?;
    match &options.output {
        Some(path) => fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display())),
        // A reader such as `head` may stop early.
        None => Ok(io::stdout()
            .write_all(&bytes)
            .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?),
    }
}

fn compile(options: &Options) -> Result<Vec<u8>> {
    let spirv = read_module(&options.file)?;
    let entry = choose_entry(ochre_compiler::entry_points(&spirv)?, options)?;
    let stage = entry.stage.with_context(|| format!("{} shaders are not supported", entry.model))?;
    let node = entry.is_node.then(Default::default);
    let request = Request { node, ..Request::new(options.gpu, &spirv, &entry.name, stage) };
    let binary = || ochre_compiler::compile(&request);
    Ok(match options.emit {
        Emit::Ir => ochre_compiler::optimised_ir(&request)?.to_string().into(),
        Emit::Isa => binary()?.disassemble().into(),
        Emit::Elf => crate::elf::write(options.gpu, &entry.name, &binary()?)?,
        Emit::Stats => binary()?.statistics.to_string().into(),
    })
}

fn read_module(path: &Path) -> Result<Vec<u32>> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("spvasm")) {
        return Ok(ochre_spirv_asm::assemble(&fs::read_to_string(path)?)?);
    }
    let bytes = fs::read(path)?;
    ensure!(bytes.len().is_multiple_of(4), "invalid SPIR-V: {} bytes are not a whole number of words", bytes.len());
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}

fn choose_entry(entries: Vec<EntryPoint>, options: &Options) -> Result<EntryPoint> {
    let list = entries.iter().map(|entry| format!("{} ({})", entry.name, entry.model)).collect::<Vec<_>>().join(", ");
    ensure!(!entries.is_empty(), "the module has no entry point");
    let mut matches = entries.into_iter().filter(|entry| {
        options.entry.as_ref().is_none_or(|name| *name == entry.name)
            && options.stage.is_none_or(|stage| entry.stage == Some(stage))
    });
    match (matches.next(), matches.next()) {
        (Some(entry), None) => Ok(entry),
        (None, _) => bail!("no entry point matches; the module has {list}"),
        _ => bail!("choose an entry point with --entry or --stage; the module has {list}"),
    }
}
