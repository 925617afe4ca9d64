//! `OCHRE_DEBUG`, `OCHRE_DUMP` and `OCHRE_DUMP_DIR`, read once.

use std::path::PathBuf;
use std::sync::LazyLock;

use ochre_hw::environment;
use ochre_hw::word_list::{WordList, Words};

const DEBUG: WordList = WordList {
    variable: "OCHRE_DEBUG",
    words: &[
        ("validate", "verify the IR after every pass, and prove each register allocation"),
        ("noopt", "do not optimise"),
        ("spill", "leave so few registers that most shaders spill"),
        ("wave32", "use wave32 wherever the application allows it"),
        ("wave64", "use wave64 wherever the application allows it"),
        ("nocache", "compile every pipeline afresh, and keep none in any cache"),
        ("guard", "keep buffers apart, never reuse freed addresses, and trap on a missing NonUniform"),
        ("hang", "run one command at a time, and name the one that loses the device"),
        ("sync", "wait for each dispatch, and flush every cache after it"),
    ],
};

const DUMP_WORDS: &[(&str, &str)] = &[
    ("spirv", "each module, disassembled"),
    ("passes", "the program after every pass"),
    ("isa", "machine code, as llvm-mc assembles it"),
    ("stats", "registers, instructions and occupancy"),
    ("time", "the time that each pass takes"),
    ("pm4", "each submission's packets"),
    ("graph", "each linked execution graph, for Graphviz"),
];

/// The name under which the front end is dumped and timed.
pub(crate) const TRANSLATE: &str = "translate";

/// The settings that change the code. A cache key must include them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Switches {
    pub validate: bool,
    pub no_optimisation: bool,
    pub force_spill: bool,
    /// The driver reads this too, to place buffers.
    pub guard: bool,
    pub preferred_wave: Option<ochre_hw::WaveSize>,
}

#[derive(Debug)]
pub struct Settings {
    pub switches: Switches,
    pub no_cache: bool,
    pub hang: bool,
    pub sync: bool,
    dumps: Words,
    /// Where dumps go, if not to stderr.
    pub(crate) dump_dir: Option<PathBuf>,
}

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_env);
    &SETTINGS
}

impl Settings {
    fn from_env() -> Self {
        use ochre_hw::WaveSize;
        let passes =
            [TRANSLATE, ochre_rays::link::PASS, ochre_nodes::PASS, ochre_stages::PASS, ochre_ir::passes::guard::PASS]
                .iter()
                .chain(ochre_ir::passes::NAMES)
                .chain(ochre_amd::PASSES);
        let words: Vec<_> =
            DUMP_WORDS.iter().copied().chain(passes.map(|&pass| (pass, "the program after this pass"))).collect();
        let debug = DEBUG.from_env();
        let preferred_wave = debug.iter().fold(None, |chosen, word| match word {
            "wave32" => Some(WaveSize::Wave32),
            "wave64" => Some(WaveSize::Wave64),
            _ => chosen,
        });
        Self {
            switches: Switches {
                validate: debug.has("validate"),
                no_optimisation: debug.has("noopt"),
                force_spill: debug.has("spill"),
                guard: debug.has("guard"),
                preferred_wave,
            },
            no_cache: debug.has("nocache"),
            hang: debug.has("hang"),
            sync: debug.has("sync"),
            dumps: WordList { variable: "OCHRE_DUMP", words: &words }.from_env(),
            dump_dir: Some(environment::variable("OCHRE_DUMP_DIR")).filter(|dir| !dir.is_empty()).map(PathBuf::from),
        }
    }

    /// Whether `OCHRE_DUMP` holds this word.
    pub fn dumps(&self, word: &str) -> bool {
        self.dumps.has(word)
    }

    /// Whether a cached shader would hide a dump that was asked for.
    pub fn dumps_shaders(&self) -> bool {
        self.dumps.iter().any(|word| !["pm4", "graph"].contains(&word))
    }
}
