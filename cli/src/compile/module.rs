//! Reads a module in any of its forms, and turns the user's choices into requests for the compiler.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use heck::ToSnakeCase;
use ochre_cli::text;
use ochre_compiler::{EntryPoint, KernelRequest, Request, SpecConstant, Specialization, WaveRequest};
use ochre_ir::Named;

use super::{Choices, constants};

const STANDARD_INPUT: &str = "-";
/// The stage of an OpenCL-style kernel, which the compiler counts as compute.
pub const KERNEL: &str = "kernel";
const MAGIC: u32 = 0x0723_0203;

pub struct Module {
    words: Vec<u32>,
    entries: Vec<EntryPoint>,
    pub constants: Vec<SpecConstant>,
}

pub fn name(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() }
}

/// As `--stage` takes it, or else as SPIR-V calls it.
pub fn stage_name(entry: &EntryPoint) -> String {
    match entry.stage {
        _ if entry.is_kernel => KERNEL.into(),
        Some(stage) => stage.name().into(),
        None => entry.model.to_snake_case(),
    }
}

fn listed<'a>(entries: impl IntoIterator<Item = &'a EntryPoint>) -> String {
    Vec::from_iter(entries.into_iter().map(|entry| format!("{} ({})", entry.name, stage_name(entry)))).join(", ")
}

/// The contents decide the form, as standard input has no name.
fn words_of(bytes: &[u8]) -> Result<Vec<u32>> {
    let (words, rest) = bytes.as_chunks();
    for order in [u32::from_le_bytes, u32::from_be_bytes] {
        if words.first().map(|&word| order(word)) == Some(MAGIC) {
            ensure!(rest.is_empty(), "invalid SPIR-V: {} bytes are not a whole number of words", bytes.len());
            return Ok(words.iter().map(|&word| order(word)).collect());
        }
    }
    let text = text::decode(bytes);
    ensure!(!text.trim().is_empty(), "it is empty; see whether the command that made it failed");
    ensure!(!text.contains('\0'), "this is not SPIR-V, which starts with the number {MAGIC:#010x}");
    ensure!(
        text.split_whitespace().any(|word| ["OpCapability", "OpMemoryModel", "OpEntryPoint"].contains(&word)),
        "this is text, not SPIR-V; compile GLSL with `glslangValidator -V -g FILE -o shader.spv`, \
         HLSL with `dxc -spirv`, OpenCL C with clang and llvm-spirv, or Slang with `slangc -target spirv`"
    );
    Ok(ochre_spirv_asm::assemble(&text)?)
}

impl Module {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        match path == STANDARD_INPUT {
            true => io::stdin().read_to_end(&mut bytes)?,
            false => fs::File::open(path)?.read_to_end(&mut bytes)?,
        };
        let words = words_of(&bytes)?;
        let entries = ochre_compiler::entry_points(&words)?;
        ensure!(!entries.is_empty(), "the module has no entry point; a library must first be linked with spirv-link");
        Ok(Self { entries, constants: ochre_compiler::specialization_constants(&words)?, words })
    }

    pub fn describe(&self) -> String {
        let rows = self.entries.iter().map(|entry| vec![entry.name.clone(), stage_name(entry)]);
        let entries = text::table(2, &["Entry point", "Stage"], rows);
        if self.constants.is_empty() { entries } else { format!("{entries}\n{}", constants::table(&self.constants)) }
    }

    pub fn entries(&self, choices: &Choices) -> impl Iterator<Item = &EntryPoint> {
        self.entries.iter().filter(|entry| {
            choices.entry.as_ref().is_none_or(|name| *name == entry.name)
                && choices.stage.as_ref().is_none_or(|stage| *stage == stage_name(entry))
        })
    }

    pub fn only_entry(&self, choices: &Choices) -> Result<&EntryPoint> {
        match Vec::from_iter(self.entries(choices))[..] {
            [entry] => Ok(entry),
            [] => bail!("no entry point matches; the module has {}", listed(&self.entries)),
            ref several => bail!("choose with -e NAME or -s STAGE among {}", listed(several.iter().copied())),
        }
    }

    pub fn specialize(&self, choices: &Choices) -> Result<Vec<Specialization>> {
        constants::values(&choices.constants, &self.constants)
    }

    pub fn request<'a>(
        &'a self,
        entry: &'a EntryPoint,
        specialization: &'a [Specialization],
        choices: &Choices,
    ) -> Result<Request<'a>> {
        let stage = entry.stage.with_context(|| format!("{} shaders are not supported", stage_name(entry)))?;
        Ok(Request {
            specialization,
            node: entry.is_node.then(Default::default),
            kernel: entry.is_kernel.then_some(KernelRequest { workgroup_size: choices.workgroup }),
            wave: WaveRequest { required: choices.wave, ..WaveRequest::default() },
            ..Request::new(choices.gpu, &self.words, &entry.name, stage)
        })
    }
}
