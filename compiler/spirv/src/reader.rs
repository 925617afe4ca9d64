//! Reads instructions in place, without copying or allocating.

use std::ffi::CStr;

use spirv::{MAGIC_NUMBER, Op};

use crate::error::{Error, Result, bail, ensure, error};
use crate::limits;

pub type Id = u32;

const HEADER_WORDS: u32 = 5;
/// `OpFDot2MixAcc32VALVE` and `OpFDot2MixAcc16VALVE`, which the `spirv` crate lacks. They are read as an `OpDot` with
/// a third operand, the accumulator.
const MIXED_DOTS: [u32; 2] = [6916, 6917];

pub struct Header<'a> {
    pub version: (u8, u8),
    pub generator: u32,
    pub bound: u32,
    pub instructions: Reader<'a>,
}

impl<'a> Header<'a> {
    pub fn read(words: &'a [u32]) -> Result<Self> {
        let Some(&[magic, version, generator, bound, _]) = words.first_chunk() else {
            bail!(Invalid, "the module ends inside its header, after {} words", words.len());
        };
        ensure!(magic != MAGIC_NUMBER.swap_bytes(), "the module's bytes are not in this machine's order");
        ensure!(magic == MAGIC_NUMBER, "the first word is {magic:#010x}, not the magic number {MAGIC_NUMBER:#010x}");
        let [_, minor, major, _] = version.to_le_bytes();
        if major != 1 || minor > 6 {
            bail!(Unsupported, "version {major}.{minor}; 1.0 to 1.6 are supported");
        }
        if words.len() > limits::WORDS {
            bail!(TooLarge, "it is {} words long, and the limit is {}", words.len(), limits::WORDS);
        }
        if bound > limits::IDS {
            bail!(TooLarge, "the id bound is {bound}, and the limit is {}", limits::IDS);
        }
        Ok(Self { version: (major, minor), generator, bound, instructions: Reader { words, position: HEADER_WORDS } })
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    words: &'a [u32],
    pub position: u32,
}

impl<'a> Reader<'a> {
    pub fn at(self, position: u32) -> Self {
        Self { position, ..self }
    }

    pub fn word_count(self) -> usize {
        self.words.len()
    }

    /// `None` at the module's end.
    #[inline]
    pub fn next_inst(&mut self) -> Result<Option<Inst<'a>>> {
        let position = self.position;
        let Some(&first) = self.words.get(position as usize) else { return Ok(None) };
        let end = position + (first >> 16);
        match (Op::from_u32(first & 0xffff), self.words.get(position as usize + 1..end as usize)) {
            (Some(op), Some(operands)) => {
                self.position = end;
                Ok(Some(Inst { op, position, operands }))
            }
            (None, Some(operands)) if MIXED_DOTS.contains(&(first & 0xffff)) => {
                self.position = end;
                Ok(Some(Inst { op: Op::Dot, position, operands }))
            }
            (op, _) => Err(self.fault(op, first)),
        }
    }

    /// For places where the index has already seen an instruction.
    #[inline]
    pub fn inst(&mut self) -> Result<Inst<'a>> {
        self.next_inst()?.ok_or_else(|| error!(Invalid, "the module ends inside a function"))
    }

    #[cold]
    fn fault(&self, op: Option<Op>, first: u32) -> Error {
        match op {
            None => error!(Invalid, "unknown opcode {} at word {}", first & 0xffff, self.position),
            Some(op) if first >> 16 == 0 => error!(Invalid, "the word count is 0").at(op, self.position),
            Some(op) => error!(Invalid, "the module ends inside an instruction").at(op, self.position),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Inst<'a> {
    pub op: Op,
    pub position: u32,
    pub operands: &'a [u32],
}

impl<'a> Inst<'a> {
    /// The first `N` operands, and the rest.
    #[inline]
    pub fn split<const N: usize>(self) -> Result<([u32; N], &'a [u32])> {
        match self.operands.split_first_chunk() {
            Some((first, rest)) => Ok((*first, rest)),
            None => Err(self.blame(error!(Invalid, "an operand is missing"))),
        }
    }

    #[inline]
    pub fn first<const N: usize>(self) -> Result<[u32; N]> {
        Ok(self.split()?.0)
    }

    /// The same instruction without its first `count` operands.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { operands: self.operands.get(count..).unwrap_or_default(), ..self }
    }

    /// The string that the operands start with, and the operands after it.
    pub fn string(self) -> Result<(String, &'a [u32])> {
        let text = CStr::from_bytes_until_nul(bytemuck::cast_slice(self.operands));
        let text = text.map_err(|_| self.blame(error!(Invalid, "a string has no end")))?;
        Ok((text.to_string_lossy().into_owned(), &self.operands[text.count_bytes() / 4 + 1..]))
    }

    pub fn blame(self, error: Error) -> Error {
        error.at(self.op, self.position)
    }
}

/// Reads a word as one of the `spirv` crate's enums.
macro_rules! enumerant {
    ($kind:ident, $word:expr) => {{
        let word = $word;
        spirv::$kind::from_u32(word)
            .ok_or_else(|| $crate::error::error!(Invalid, "unknown {} {word}", stringify!($kind)))
    }};
}

pub(crate) use enumerant;
