//! `ochre compile`: the compiler on its own, for one shader or for a folder of them.

mod batch;
mod constants;
mod elf;
mod module;
mod page;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ochre_cli::text;
use ochre_hw::{Chip, WaveSize};
use ochre_ir::{Named, Stage};

use self::constants::Assignment;
use self::module::Module;
use crate::statistics::{self, Run};

#[derive(clap::Args)]
pub struct Options {
    /// A SPIR-V module, as binary or as text; `-` for standard input; or a folder to search for .spv and .spvasm.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    choices: Choices,
    /// What to produce. The default follows the output's extension, or else is isa, and stats for a folder.
    #[arg(long, value_enum, ignore_case = true)]
    emit: Option<Emit>,
    /// Lists the module's entry points and specialization constants, and compiles nothing.
    #[arg(short, long, conflicts_with = "emit")]
    list: bool,
    /// Writes to this file, not to standard output.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Which entry points to compile, and how.
#[derive(clap::Args)]
struct Choices {
    /// Takes only entry points of this stage.
    #[arg(short, long, ignore_case = true, value_parser = stages())]
    stage: Option<String>,
    /// Takes only entry points of this name.
    #[arg(short, long, value_name = "NAME")]
    entry: Option<String>,
    /// Sets specialization constants, by id or name: --spec 0=64,scale=0.5
    #[arg(long = "spec", value_name = "CONSTANT=VALUE", value_delimiter = ',')]
    constants: Vec<Assignment>,
    /// Requires this many lanes in a wave.
    #[arg(long, value_name = "LANES", value_parser = wave_sizes())]
    wave: Option<WaveSize>,
    /// Gives an OpenCL-style kernel its workgroup size, if it requires none.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = workgroup_size)]
    workgroup: Option<[u32; 3]>,
    /// The model: navi31, navi32 or navi33.
    #[arg(long, default_value = "navi31")]
    gpu: Chip,
}

fn stages() -> impl TypedValueParser<Value = String> {
    let names = Stage::NAMES.iter().map(|&(_, name)| name).chain([module::KERNEL]);
    PossibleValuesParser::new(names).map(|name| name.to_lowercase())
}

fn workgroup_size(text: &str) -> Result<[u32; 3]> {
    let sides = text.split([',', 'x', 'X']).map(|side| side.trim().parse()).collect::<Result<Vec<u32>, _>>();
    let sides = sides.ok().filter(|sides| sides.len() <= 3).context("give one to three numbers, as in 256 or 16,16")?;
    Ok(std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1)))
}

fn wave_sizes() -> impl TypedValueParser<Value = WaveSize> {
    PossibleValuesParser::new(["32", "64"]).map(|lanes| if lanes == "32" { WaveSize::Wave32 } else { WaveSize::Wave64 })
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The optimised IR.
    Ir,
    /// Machine code, as text that llvm-mc assembles, with source lines if the module has them.
    Isa,
    /// Machine code, as an object file that llvm-objdump reads.
    Elf,
    /// A page that steps through the passes, and shows what each changed.
    Html,
    /// Registers, instructions and occupancy.
    Stats,
    /// All statistics, with a row for each entry point, for `ochre compare` or a spreadsheet.
    Csv,
    /// Where an OpenCL-style kernel expects its arguments.
    Signature,
}

impl Emit {
    fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "ir" => Some(Self::Ir),
            "o" | "elf" => Some(Self::Elf),
            "html" | "htm" => Some(Self::Html),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let emit = options.emit.or_else(|| Emit::of_file(options.output.as_ref()?));
    let would_garble = emit == Some(Emit::Elf) && options.output.is_none() && io::stdout().is_terminal();
    ensure!(!would_garble, "an object file is not text: name a file with --output");
    if let Some(output) = &options.output {
        let is_output = |path: &PathBuf| path.canonicalize().ok() == output.canonicalize().ok();
        let overwrites_input = output.is_file() && options.paths.iter().any(is_output);
        ensure!(!overwrites_input, "the output would overwrite a module: name another file");
        ensure!(!batch::is_module(output), "the output is not SPIR-V, so its name cannot end in .spv or .spvasm");
    }
    match &options.paths[..] {
        [path] if !path.is_dir() && (emit != Some(Emit::Csv) || options.list) => {
            let bytes = one(path, emit.unwrap_or(Emit::Isa), options).with_context(|| module::name(path))?;
            options.write(bytes)
        }
        _ => many(emit.unwrap_or(Emit::Stats), options),
    }
}

fn one(path: &Path, emit: Emit, options: &Options) -> Result<Vec<u8>> {
    let (module, choices) = (Module::read(path)?, &options.choices);
    if options.list {
        return Ok(module.describe().into());
    }
    constants::ensure_known(&choices.constants, &module.constants)?;
    let (entry, values) = (module.only_entry(choices)?, module.specialize(choices)?);
    ensure!(entry.is_kernel || choices.workgroup.is_none(), "only an OpenCL-style kernel takes --workgroup");
    let request = module.request(entry, &values, choices)?;
    let binary = || ochre_compiler::compile(&request);
    Ok(match emit {
        Emit::Ir => ochre_compiler::optimised_ir(&request)?.to_string().into(),
        Emit::Isa => binary()?.disassemble().into(),
        Emit::Elf => elf::write(choices.gpu, &entry.name, &binary()?)?,
        Emit::Html => page::write(&module::name(path), &request)?.into(),
        Emit::Signature if !entry.is_kernel => bail!("only an OpenCL-style kernel has a signature"),
        Emit::Signature => ochre_compiler::kernel_signature(&request)?.to_string().into(),
        Emit::Stats | Emit::Csv => binary()?.statistics.to_string().into(),
    })
}

fn many(emit: Emit, options: &Options) -> Result<()> {
    let render: fn(&Run) -> Result<Vec<u8>> = match emit {
        Emit::Stats if !options.list => |run| Ok(run.table().into()),
        Emit::Csv if !options.list => statistics::csv::write,
        _ => bail!("several modules give only --emit stats or csv; for anything else, name one module"),
    };
    let run = batch::compile(&options.paths, &options.choices)?;
    options.write(render(&run)?)?;
    let mut failures = 0;
    for (shader, cause) in run.failures() {
        text::complain(&format!("{shader}: {cause}"));
        failures += 1;
    }
    ensure!(failures == 0, "{failures} of {} shaders did not compile", run.rows.len());
    Ok(())
}

impl Options {
    fn write(&self, bytes: Vec<u8>) -> Result<()> {
        match &self.output {
            Some(path) if path != "-" => {
                fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
            }
            _ => text::print(bytes),
        }
    }
}
