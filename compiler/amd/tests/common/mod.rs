//! Shaders for the back end's tests: the text cases, and random ones.

use std::fmt::Write;
use std::path::PathBuf;

use fastrand::Rng;
use ochre_amd::{Binary, Options};
use ochre_hw::Chip;
use ochre_ir::{Shader, text};

pub const CASE_BREAK: &str = "\n\n";
pub const EXPECT: &str = "; expect\n";

/// Each file in `cases/`, with its text.
pub fn case_files() -> Vec<(PathBuf, String)> {
    let folder = std::fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    folder
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

pub fn input_of(case: &str) -> &str {
    case.split(EXPECT).next().unwrap().trim_end()
}

/// The text of every case, then of `count` random shaders.
pub fn all_shaders(count: u64) -> Vec<String> {
    let files = case_files();
    let cases = files.iter().flat_map(|(_, text)| text.split(CASE_BREAK)).map(|case| input_of(case).to_owned());
    cases.chain((0..count).map(random_shader)).collect()
}

pub fn parse(source: &str) -> Shader {
    text::parse(source).unwrap_or_else(|error| panic!("{error}, in:\n{source}"))
}

/// Compiles with every check on.
pub fn compile(shader: &Shader, optimise: bool, force_spill: bool) -> Binary {
    let options = Options { chip: Chip::NAVI31, optimise, force_spill, validate: true };
    ochre_amd::compile(shader, &options, &mut ())
        .unwrap_or_else(|error| panic!("{error}, with {options:?}, in:\n{shader}"))
}

/// The types of the values that the generator keeps, with something to start from.
const TYPES: [(&str, &[&str]); 5] = [
    ("w1", &["local_id.x", "user.2", "workgroup_id.x", "7", "0x12345", "0x3f800000"]),
    ("bool", &["true", "false"]),
    ("w2", &["%pair", "5:w2", "0x123456789:w2"]),
    ("w4", &["%quad"]),
    ("half", &["0x3c00:half", "0x1234:half"]),
];

/// Instructions as `result type | text`, where `$n` is any value of type `n`. Stores have no result type.
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "0|add $0, $0", "0|sub $0, $0", "0|mul $0, $0", "0|shl $0, $0", "0|and $0, $0", "0|or $0, $0", "0|min.u $0, $0",
    "0|field.u $0, $0, $0", "0|fadd f32 $0, $0", "0|fmul f32 $0, $0", "0|fma f32 $0, $0, $0", "0|fneg f32 $0",
    "0|rcp f32 $0", "0|fsat f32 $0", "0|fma f16x2 $0, $0, $0", "0|select $1, $0, $0", "0|extract 1 $2",
    "0|extract 2 $3", "0|pack $4, $4", "0|convert f32.f16 $4", "0|convert u32.f32 $0", "0|read_first $0",
    "0|shuffle $0, $0", "0|shuffle_xor 17 $0", "0|reduce add 32 $0", "0|inclusive_scan mul $0",
    "0|exclusive_scan fmax $0", "0|load shared 4 0, $0", "0|atomic add buffer 4 %quad, $0, $0",
    "0|atomic cmpxchg buffer 4 %quad, $0, $0, $0", "0|load buffer 4 read_only %quad, $0", "1|lt.u $0, $0",
    "1|eq $0, $0", "1|lt.s $2, $2", "1|fcmp lt f32 $0, $0", "1|and $1, $1", "1|or $1, $1", "1|not $1", "1|elect",
    "1|select $1, $1, $1", "2|tuple $0, $0", "2|add $2, $2", "2|shl $2, $0", "2|mulwide.u $0, $0",
    "2|fma f64 $2, $2, $2", "2|select $1, $2, $2", "2|reduce mul 8 $2", "2|exclusive_scan min.s $2",
    "2|load global 8 $2, $0", "2|extract 1 $3", "3|tuple $0, $0, $2", "3|load buffer 16 $3, $0",
    "3|load constant 16 read_only $0, $0", "3|select $1, $3, $3", "4|high $0", "4|low $0", "4|fadd f16 $4, $4",
    "4|convert f16.f32 $0", "|store buffer 16 %quad, $0, $3", "|store global 8 $2, $0, $2", "|store shared 4 0, $0, $0",
    "|store scratch 4 0, $0, $0",
];

struct Generator {
    rng: Rng,
    text: String,
    names: u32,
    /// The values in scope, and the blocks that can be left, with the types of their parameters.
    values: Vec<(String, usize)>,
    blocks: Vec<(String, Vec<usize>)>,
}

/// A shader with tangled control flow and values of every shape. It compiles, but is not meant to run.
pub fn random_shader(seed: u64) -> String {
    let (wave, size) = ([32, 64][seed as usize % 2], [64, 40][seed as usize / 2 % 2]);
    let text = format!(
        "shader \"random {seed}\" compute wave={wave} size={size},1,1 shared=256 scratch=16 user=set.0,push.0,push.1\n\
         %pair = tuple user.1, user.2\n%quad = load constant 16 read_only user.0, 0\n"
    );
    let values = TYPES.iter().enumerate().flat_map(|(ty, (_, names))| names.iter().map(move |&name| (name.into(), ty)));
    let mut generator =
        Generator { rng: Rng::with_seed(seed), text, names: 0, values: values.collect(), blocks: Vec::new() };
    generator.body(4, 40);
    for (name, ty) in generator.values.clone() {
        let word = ["not $0", "select $1, 1, 2", "extract 0 $2", "extract 3 $3", "widen $4"][ty];
        generator.instruction(&format!("0|{}", word.replace(&format!("${ty}"), &name)));
        generator.line(&[], &format!("store shared 4 0, 0, %{}", generator.names), &[]);
    }
    generator.text
}

impl Generator {
    /// Recent values are likelier.
    fn value(&mut self, ty: usize) -> String {
        let candidates: Vec<_> = self.values.iter().filter(|value| value.1 == ty).collect();
        candidates[self.rng.usize(..candidates.len()).max(self.rng.usize(..candidates.len()))].0.clone()
    }

    fn fresh(&mut self, ty: usize) -> (String, usize) {
        self.names += 1;
        (format!("%{}", self.names), ty)
    }

    fn line(&mut self, results: &[(String, usize)], head: &str, types: &[usize]) {
        let results: Vec<_> = results.iter().map(|(name, ty)| format!("{name}:{}", TYPES[*ty].0)).collect();
        let arguments: Vec<_> = types.iter().map(|&ty| self.value(ty)).collect();
        let equals = if results.is_empty() { "" } else { " = " };
        writeln!(self.text, "{}{equals}{head} {}", results.join(", "), arguments.join(", ")).unwrap();
    }

    fn instruction(&mut self, template: &str) {
        let (ty, text) = template.split_once('|').unwrap();
        let mut pieces = text.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        pieces.for_each(|piece| text += &(self.value(piece[..1].parse().unwrap()) + &piece[1..]));
        let result = ty.parse().ok().map(|ty| self.fresh(ty));
        self.line(result.as_slice(), &text, &[]);
        self.values.extend(result);
    }

    fn body(&mut self, depth: u32, length: u32) {
        for _ in 0..self.rng.u32(length / 2..=length) {
            match self.rng.u32(..12) {
                kind @ 0..3 if depth > 0 => self.region(kind, depth - 1),
                3 if !self.blocks.is_empty() => self.conditional_exit(),
                _ => {
                    let template = TEMPLATES[self.rng.usize(..TEMPLATES.len())];
                    self.instruction(template);
                }
            }
        }
    }

    /// Statements in a scope of their own, and then the marker that ends them.
    fn arm(&mut self, depth: u32, marker: &str, types: &[usize]) {
        let (outer, length) = (self.values.len(), self.rng.u32(..8));
        self.body(depth, length);
        self.line(&[], marker, types);
        self.values.truncate(outer);
    }

    fn conditional_exit(&mut self) {
        let (label, types) = self.blocks[self.rng.usize(..self.blocks.len())].clone();
        self.line(&[], "if", &[1]);
        let outer = self.values.len();
        if self.rng.u32(..3) == 0 {
            self.instruction("|store shared 4 0, $0, $0");
        }
        self.line(&[], &format!("exit {label}"), &types);
        self.values.truncate(outer);
        self.line(&[], "end", &[]);
    }

    fn region(&mut self, kind: u32, depth: u32) {
        let types: Vec<usize> = (0..self.rng.u32(..4)).map(|_| self.rng.usize(..TYPES.len())).collect();
        let results: Vec<_> = types.iter().map(|&ty| self.fresh(ty)).collect();
        if kind == 0 {
            self.line(&results, "if", &[1]);
            self.arm(depth, "else", &types);
            self.arm(depth, "end", &types);
        } else {
            let label = self.fresh(0).0.replace('%', "@");
            self.line(&results, &format!("block {label}"), &[]);
            self.blocks.push((label, types.clone()));
            if kind == 1 {
                self.arm(depth, "end", &types);
            } else {
                let carried: Vec<_> = types.iter().map(|&ty| self.fresh(ty)).collect();
                self.line(&carried, "loop", &types);
                let outer = self.values.len();
                self.values.extend(carried);
                self.instruction("1|lt.u $0, $0");
                self.conditional_exit();
                self.arm(depth, "end", &types);
                self.values.truncate(outer);
                self.line(&[], "end", &[]);
            }
            self.blocks.pop();
        }
        self.values.extend(results);
    }
}
