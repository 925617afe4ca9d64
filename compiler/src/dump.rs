//! Writes what `OCHRE_DUMP` asks for, to stderr or to files.

use std::fmt::{Display, Write as _};
use std::time::{Duration, Instant};

use ochre_amd::Binary;
use ochre_ir::Observer;
use rspirv::binary::Disassemble;

use crate::settings::settings;

/// Writes one dump. `name` must be safe as a file name.
pub fn dump(name: &str, text: &dyn Display) {
    let Some(dir) = &settings().dump_dir else {
        ochre_hw::diagnose!("; {name}\n{text}");
        return;
    };
    let path = dir.join(name);
    if let Err(error) = std::fs::create_dir_all(dir).and_then(|()| std::fs::write(&path, text.to_string())) {
        ochre_hw::diagnose!("ochre: cannot write {}: {error}", path.display());
    }
}

/// Dumps and times one compilation.
pub(crate) struct Dumper {
    stem: String,
    times: Vec<(&'static str, Duration)>,
    pass_start: Instant,
}

impl Dumper {
    /// `identity` tells apart shaders of the same name.
    pub fn new(name: &str, identity: &[&[u8]]) -> Self {
        let hash = identity.iter().fold(&mut blake3::Hasher::new(), |hasher, part| hasher.update(part)).finalize();
        let name: String = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        Self { stem: format!("{name}-{}", &hash.to_hex()[..8]), times: Vec::new(), pass_start: Instant::now() }
    }

    fn write(&mut self, suffix: &str, text: &dyn Display) {
        dump(&format!("{}.{suffix}", self.stem), text);
        self.resume();
    }

    pub fn spirv(&mut self, words: &[u32]) {
        if settings().dumps("spirv") {
            // rspirv panics on some malformed modules, and the front end will say what is wrong with them.
            match std::panic::catch_unwind(|| rspirv::dr::load_words(words).map(|module| module.disassemble())) {
                Ok(Ok(text)) => self.write("spvasm", &text),
                _ => self.write("spvasm", &"; the module cannot be disassembled"),
            }
        }
    }

    /// Leaves out of the timings what has happened since this shader's last pass.
    pub fn resume(&mut self) {
        self.pass_start = Instant::now();
    }

    pub fn finish(mut self, binary: &Binary) {
        if settings().dumps("isa") {
            self.write("s", &binary.disassemble());
        }
        if settings().dumps("stats") {
            self.write("stats", &binary.statistics);
        }
        if settings().dumps("time") {
            let total = self.times.iter().map(|time| time.1).sum();
            let mut table = String::new();
            for (pass, time) in self.times.iter().chain([&("total", total)]) {
                let _ = writeln!(table, "{pass:12} {:10.1} µs", time.as_secs_f64() * 1e6);
            }
            self.write("time", &table);
        }
    }
}

impl Observer for Dumper {
    fn after(&mut self, pass: &'static str, program: &dyn Display) {
        self.times.push((pass, self.pass_start.elapsed()));
        if settings().dumps("passes") || settings().dumps(pass) {
            self.write(&format!("{:02}-{pass}", self.times.len()), program);
        }
        self.resume();
    }
}
