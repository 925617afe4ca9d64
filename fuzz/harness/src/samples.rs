//! The files from which seeds are made.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

use crate::random::words_of;

/// Where our own shaders and IR cases are.
const OWN_FOLDERS: [&str; 4] = ["cli", "compiler", "tests", "yardstick"];
/// What stands at the line `; prelude` in the translator's test modules.
const PRELUDE: &str = include_str!("../../../compiler/spirv/tests/translate/modules/prelude.spvasm");
/// A larger sample would slow the fuzzer more than it would teach it.
const MOST_BYTES: u64 = 64 << 10;

/// In a fixed order, and without repeats.
#[derive(Default)]
pub struct Samples {
    pub(crate) modules: BTreeSet<Vec<u32>>,
    pub(crate) ir: BTreeSet<String>,
    pub(crate) submissions: BTreeSet<Vec<u8>>,
}

impl Samples {
    /// Those in the repository.
    pub fn own() -> io::Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut samples = Self::under(&OWN_FOLDERS.map(|folder| root.join(folder)))?;
        samples.modules.extend([16, 32, 64].map(crate::spirv::arithmetic));
        Ok(samples)
    }

    /// Reads the `.spv`, `.spvasm`, `.ir` and `.submission` files. Text that is only part of a module is skipped.
    pub fn under(folders: &[impl AsRef<Path>]) -> io::Result<Self> {
        let mut samples = Self::default();
        for entry in folders.iter().flat_map(WalkDir::new) {
            let path = entry?.into_path();
            match path.extension().and_then(|extension| extension.to_str()) {
                _ if path.metadata()?.len() > MOST_BYTES => {}
                Some("spv") => samples.modules.extend([words_of(&fs::read(path)?)]),
                Some("spvasm") => samples.modules.extend(assemble(&fs::read_to_string(path)?).ok()),
                Some("ir") => {
                    let text = fs::read_to_string(path)?;
                    samples.ir.extend(text.split("\n\n").flat_map(|case| case.split("; expect\n")).map(String::from));
                }
                Some("submission") => samples.submissions.extend([fs::read(path)?]),
                _ => {}
            }
        }
        samples.modules.retain(|words| crate::spirv::has_supported_stage(words));
        Ok(samples)
    }
}

pub fn assemble(text: &str) -> Result<Vec<u32>, ochre_spirv_asm::Error> {
    ochre_spirv_asm::assemble(&text.replace("; prelude", PRELUDE))
}
