//! Assembles the text that `spirv-dis` prints, so that shaders can be kept as source and built with Rust alone.
//!
//! Ids are `%names`, numbered as they first appear. Line breaks mean nothing, so short instructions can share a
//! line. A comment `; Version: 1.3` sets the module's version, which is otherwise 1.6. `!N` is the raw word `N`.
//! Only spelling is checked: tests need invalid modules too.

#![forbid(unsafe_code)]

mod literals;
mod tokens;

use std::collections::{HashMap, VecDeque};

use rspirv::grammar::{
    GLSL_STD_450_INSTRUCTION_TABLE, INSTRUCTION_TABLE, Instruction, OPENCL_STD_100_INSTRUCTION_TABLE, OperandKind,
    OperandQuantifier,
};
use rspirv::spirv::{MAGIC_NUMBER, Op};

use crate::literals::Number;
use crate::tokens::Token;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

pub fn assemble(text: &str) -> Result<Vec<u32>, Error> {
    let tokens = tokens::split(text)?;
    let mut assembler = Assembler { words: vec![MAGIC_NUMBER, version(text), 0, 0, 0], ..Assembler::default() };
    let mut rest = &tokens[..];
    while let [first, ..] = rest {
        let (result, statement) = match rest {
            [result, Token { text: "=", .. }, statement @ ..] => (Some(result.text), statement),
            _ => (None, rest),
        };
        let length = (1..statement.len()).find(|&i| starts_statement(&statement[i..])).unwrap_or(statement.len());
        assembler.instruction(result, &statement[..length]).map_err(|cause| Error { line: first.line, cause })?;
        rest = &statement[length..];
    }
    assembler.words[3] = assembler.ids.len() as u32 + 1;
    Ok(assembler.words)
}

fn version(text: &str) -> u32 {
    let stated =
        text.split(['\n', '\r']).find_map(|line| line.trim().strip_prefix("; Version: 1.")?.parse::<u8>().ok());
    1 << 16 | u32::from(stated.unwrap_or(6)) << 8
}

fn starts_statement(tokens: &[Token]) -> bool {
    let is_opcode = |text: &str| text.strip_prefix("Op").is_some_and(|name| name.starts_with(char::is_uppercase));
    is_opcode(tokens[0].text) || tokens.get(1).is_some_and(|token| token.text == "=")
}

fn grammar(name: &str) -> Result<&'static Instruction<'static>, String> {
    let named = |name| INSTRUCTION_TABLE.iter().find(|instruction| instruction.opname == name);
    named(name).or_else(|| named(name.strip_suffix("KHR")?)).ok_or_else(|| format!("there is no Op{name}"))
}

#[derive(Default)]
struct Assembler<'a> {
    words: Vec<u32>,
    ids: HashMap<&'a str, u32>,
    /// How to read a literal of each scalar type, or one that is compared with a value of such a type.
    numbers: HashMap<u32, Number>,
}

impl<'a> Assembler<'a> {
    fn id(&mut self, name: &'a str) -> u32 {
        let next = self.ids.len() as u32 + 1;
        *self.ids.entry(name).or_insert(next)
    }

    fn instruction(&mut self, mut result: Option<&'a str>, statement: &[Token<'a>]) -> Result<(), String> {
        let [name, operands @ ..] = statement else { return Err("an instruction should follow `=`".into()) };
        let opname = name.text.strip_prefix("Op").ok_or_else(|| format!("`{}` is not an instruction", name.text))?;
        let grammar = grammar(opname)?;
        let start = self.words.len();
        self.words.push(grammar.opcode as u32);

        let mut expected: VecDeque<_> = grammar.operands.iter().cloned().collect();
        let mut operands = operands.iter().map(|token| token.text);
        loop {
            let next = expected.pop_front();
            let kind = next.as_ref().map_or(OperandKind::LiteralInteger, |operand| operand.kind);
            let text = if kind == OperandKind::IdResult {
                result.take().ok_or_else(|| format!("{} needs a result id", name.text))?
            } else {
                let Some(text) = operands.next() else { break };
                text
            };
            if let Some(repeated) = next.filter(|operand| operand.quantifier == OperandQuantifier::ZeroOrMore) {
                expected.push_front(repeated);
            }
            self.operand(kind, text, start)?;
            if kind == OperandKind::Decoration {
                expected.extend(literals::decoration_operands(self.words[self.words.len() - 1]));
            } else if kind == OperandKind::MemoryAccess {
                // The mask's own operands come before a copy's second mask.
                while let Some(text) = operands.clone().next().filter(|text| !text.starts_with(char::is_alphabetic)) {
                    self.operand(OperandKind::LiteralInteger, text, start)?;
                    operands.next();
                }
            }
        }
        if let Some(result) = result {
            return Err(format!("{} does not define {result}", name.text));
        }
        let length = u16::try_from(self.words.len() - start).map_err(|_| format!("{} is too long", name.text))?;
        self.words[start] |= u32::from(length) << 16;
        self.note_number(grammar, start);
        Ok(())
    }

    /// `start` is where the instruction begins in `words`.
    fn operand(&mut self, kind: OperandKind, text: &'a str, start: usize) -> Result<(), String> {
        use OperandKind::*;
        let named = text.starts_with(char::is_alphabetic) || kind == Dim;
        let word = match kind {
            _ if text.starts_with('%') => self.id(text),
            _ if text.starts_with('"') => return literals::string(text, &mut self.words),
            _ if text.starts_with('!') => return Number::WORD.parse(&text[1..], &mut self.words),
            LiteralContextDependentNumber | PairLiteralIntegerIdRef => {
                let number = self.numbers.get(&self.words[start + 1]).unwrap_or(&Number::WORD);
                return number.parse(text, &mut self.words);
            }
            _ if !named => return Number::WORD.parse(text, &mut self.words),
            LiteralSpecConstantOpInteger => grammar(text)?.opcode as u32,
            LiteralExtInstInteger => {
                // OpenCL.std's names start in lower case, and GLSL.std.450's do not.
                let glsl = GLSL_STD_450_INSTRUCTION_TABLE.iter().map(|it| (it.opname, u32::from(it.opcode)));
                let opencl = OPENCL_STD_100_INSTRUCTION_TABLE.iter().map(|it| (it.opname, u32::from(it.opcode)));
                let found = glsl.chain(opencl).find(|&(name, _)| name == text);
                found.ok_or_else(|| format!("GLSL.std.450 has no `{text}`, and neither has OpenCL.std"))?.1
            }
            _ => literals::enumerant(kind, text).ok_or_else(|| format!("`{text}` is not a {kind:?}"))?,
        };
        self.words.push(word);
        Ok(())
    }

    fn note_number(&mut self, grammar: &Instruction, start: usize) {
        let has_type = grammar.operands.first().is_some_and(|operand| operand.kind == OperandKind::IdResultType);
        let (id, number) = match (grammar.opcode, &self.words[start + 1..]) {
            (Op::TypeInt, &[id, bits, signed]) => (id, Some(Number::Int { bits, signed: signed != 0 })),
            (Op::TypeFloat, &[id, bits, ..]) => (id, Some(Number::Float { bits })),
            (_, &[ty, id, ..]) if has_type => (id, self.numbers.get(&ty).copied()),
            _ => return,
        };
        self.numbers.extend(number.map(|number| (id, number)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(text: &str) -> Vec<u32> {
        assemble(text).unwrap()[5..].to_vec()
    }

    #[test]
    fn header_has_the_version_and_bound() {
        assert_eq!(
            assemble("; Version: 1.3\n%a = OpTypeVoid").unwrap(),
            [MAGIC_NUMBER, 0x1_0300, 0, 2, 0, 0x2_0013, 1]
        );
    }

    #[test]
    fn lines_may_end_in_any_way() {
        let text = "; A comment\n; Version: 1.3\n%a = OpTypeVoid\n";
        for text in [text.to_owned(), format!("{text}OpTypeVoid")] {
            for end in ["\r\n", "\r"] {
                assert_eq!(assemble(&text.replace('\n', end)), assemble(&text));
            }
        }
    }

    #[test]
    fn literals_follow_their_type() {
        assert_eq!(body("%t = OpTypeInt 16 1 %c = OpConstant %t -2")[7..], [0xffff_fffe]);
        assert_eq!(body("%t = OpTypeInt 64 0 %c = OpConstant %t 0x100000002")[7..], [2, 1]);
        assert_eq!(body("%t = OpTypeFloat 16 %c = OpConstant %t 1.5")[6..], [0x3e00]);
        assert_eq!(body("%t = OpTypeFloat 32 %c = OpConstant %t -0x1.8p+1")[6..], [(-3f32).to_bits()]);
        assert_eq!(body("%t = OpTypeFloat 64 %c = OpConstant %t 2")[6..], [0, 0x4000_0000]);
        assert_eq!(body("%t = OpTypeInt 64 0 %x = OpUndef %t OpSwitch %x %d 7 %e")[8..], [2, 3, 7, 0, 4]);
    }

    #[test]
    fn names_follow_their_operand() {
        assert_eq!(body("OpDecorate %v BuiltIn GlobalInvocationId"), [0x4_0047, 1, 11, 28]);
        assert_eq!(body("OpCopyMemory %a %b Volatile|Aligned 4 Nontemporal")[3..], [3, 4, 4]);
        assert_eq!(body("%r = OpExtInst %t %set Sqrt %x")[1..], [1, 2, 3, 31, 4]);
        assert_eq!(body("%r = OpSpecConstantOp %t IAdd %x %x")[3], 128);
        assert_eq!(body("%i = OpTypeImage %f 2D 0 0 0 2 Rgba8")[3..], [1, 0, 0, 0, 2, 4]);
        assert_eq!(body(r#"OpName %v "a;\"b" ; comment"#)[2..], [u32::from_le_bytes(*b"a;\"b"), 0]);
    }

    #[test]
    fn errors_name_the_line_and_cause() {
        let message = |text| assemble(text).unwrap_err().to_string();
        assert_eq!(message("\nOpCapability Shaderr"), "line 2: `Shaderr` is not a Capability");
        assert_eq!(message("OpTypeVoid"), "line 1: OpTypeVoid needs a result id");
        assert_eq!(message("%a = OpReturn"), "line 1: OpReturn does not define %a");
        assert_eq!(message("OpName %a \"b"), "line 1: a string has no end");
        assert_eq!(message("%t = OpTypeInt 8 0 %c = OpConstant %t 256"), "line 1: `256` is not a number of 8 bits");
    }
}
