//! Expands the instruction table, `src/isa/gfx11.txt`, into the `Opcode` enum and its `OpInfo` rows.
//! The table's header describes its syntax.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const TABLE: &str = "src/isa/gfx11.txt";
const NAMED_TYPES: &str = "b8 i8 u8 b16 i16 u16 f16 bf16 b32 i32 u32 f32 b64 i64 u64 f64 b96 b128 b256 b512";

fn main() {
    println!("cargo::rerun-if-changed={TABLE}");
    let table = fs::read_to_string(TABLE).expect("the instruction table is readable");
    let (mut variants, mut all, mut infos, mut count) = (String::new(), String::new(), String::new(), 0);
    let mut lists: Vec<(String, String)> = Vec::new();
    let mut section = String::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let substitute = |text: &str| lists.iter().fold(text.to_owned(), |text, (name, list)| text.replace(name, list));
        if let Some((name, list)) = line.split_once(" = ") {
            lists.push((name.to_owned(), substitute(list)));
        } else if line.starts_with('[') {
            section = substitute(line);
        } else {
            let line = substitute(line);
            let columns: Vec<&str> = line.split_whitespace().collect();
            let first: usize = columns[0].parse().expect("a row starts with an opcode number");
            for (index, mnemonic) in expand(columns[1]).iter().enumerate().filter(|(_, name)| !name.contains('-')) {
                let variant: String = mnemonic.split('_').map(capitalise).collect();
                writeln!(variants, "    /// `{mnemonic}`\n    {variant},").unwrap();
                writeln!(all, "    Opcode::{variant},").unwrap();
                writeln!(infos, "    {},", info(&section, first + index, mnemonic, columns[2], &columns[3..])).unwrap();
                count += 1;
            }
        }
    }
    let code = format!(
        "/// Every gfx1100 operation, whatever its encoding.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]\n#[repr(u16)]\n\
         pub enum Opcode {{\n{variants}}}\n\
         const COUNT: usize = {count};\n\
         static ALL: [Opcode; COUNT] = [\n{all}];\n\
         static INFO: [OpInfo; COUNT] = [\n{infos}];\n"
    );
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("opcodes.rs"), code).expect("OUT_DIR is writable");
}

/// Every mnemonic of a pattern, in opcode order.
fn expand(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, tail) = rest.split_once('}').expect("braces are balanced");
    let tails = expand(tail);
    choices.split(',').flat_map(|choice| tails.iter().map(move |tail| format!("{head}{choice}{tail}"))).collect()
}

fn capitalise(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// The `OpInfo` expression for one opcode.
fn info(section: &str, number: usize, mnemonic: &str, signature: &str, row_flags: &[&str]) -> String {
    let (encoding, section_flags) = section[1..].split_once(']').expect("rows follow a section header");
    let words: Vec<&str> = mnemonic.split('_').collect();
    let (mut flags, mut dual, mut atomic) = (Vec::new(), None, None);
    for item in section_flags.split_whitespace().chain(row_flags.iter().copied()) {
        match item.split_once('=') {
            None => flags.push(item),
            Some(("dual", number)) => dual = Some(number.parse::<u8>().expect("dual= takes a number")),
            Some((word, _)) if !words.contains(&word) => {}
            Some((_, flag)) => match flag.strip_prefix('@') {
                Some(operation) => atomic = Some(operation),
                None => flags.push(flag),
            },
        }
    }
    let atomic = match atomic {
        Some(operation) if flags.contains(&"ATOMIC") => format!("Some(AtomicOp::{operation})"),
        _ => "None".to_owned(),
    };
    let flags: String = flags.iter().map(|flag| format!(".union(Flags::{flag})")).collect();

    let named: Vec<&str> = words.iter().copied().filter(|word| NAMED_TYPES.split(' ').any(|ty| ty == *word)).collect();
    let ty = |name: &str| match name {
        "" => "Type::None".to_owned(),
        "T" => format!("Type::{}", capitalise(named[named.len() - 1])),
        "R" => format!("Type::{}", capitalise(named[0])),
        _ => match name.strip_prefix("pk") {
            Some(half) => format!("Type::Pk{}", capitalise(half)),
            None => format!("Type::{}", capitalise(name)),
        },
    };
    let (dst, sources) = signature.split_once('<').expect("a signature holds `<`");
    let src: Vec<String> = sources.split(',').chain(["", ""]).take(3).map(ty).collect();
    format!(
        "OpInfo {{ mnemonic: {mnemonic:?}, encoding: Encoding::{encoding}, number: {number}, dst: {}, src: [{}], \
         flags: Flags::empty(){flags}, dual: {dual:?}, atomic: {atomic} }}",
        ty(dst),
        src.join(", ")
    )
}
