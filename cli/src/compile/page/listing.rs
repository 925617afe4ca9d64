//! A program's text, reduced to what a pass can really change.
//!
//! The IR's printer numbers values and labels afresh after each pass, so `%12` and `@3` become references to the
//! line that defines them. The machine IR's temporaries, such as `%v12`, keep their names from pass to pass and stay
//! text, but without the notes on them that say where they live and die.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use hashbrown::HashMap;

/// The hash of something that is only ever compared.
pub type Key = u64;

pub fn key(value: impl Hash) -> Key {
    FixedState::default().hash_one(value)
}

/// Values are indexed in the order of their definitions.
#[derive(Clone, Copy)]
pub enum Role {
    Text,
    Defines(usize),
    Uses(usize),
}

pub struct Word {
    /// Without the value's number.
    pub text: Key,
    pub role: Role,
}

/// The keys run from the strictest to the loosest.
pub struct Line<'a> {
    pub text: &'a str,
    pub words: Vec<Word>,
    /// The shape of this line and of all that it depends on.
    pub ancestry: Key,
    /// The shape of this line and of those that define its operands.
    pub context: Key,
    /// The words, without regard to which values they name.
    pub shape: Key,
    pub opcode: Key,
}

#[derive(Default)]
pub struct Listing<'a> {
    pub lines: Vec<Line<'a>>,
    /// The comments, each with the index of the line after it.
    pub sources: Vec<(usize, &'a str)>,
    /// By value, the index of its line.
    pub definitions: Vec<usize>,
    values: HashMap<&'a str, usize>,
}

impl<'a> Listing<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut listing = Self::default();
        for line in text.lines() {
            match line.trim_start().strip_prefix("; ") {
                Some(source) => listing.sources.push((listing.lines.len(), source)),
                None => listing.push(line),
            }
        }
        listing
    }

    fn push(&mut self, text: &'a str) {
        let words = Vec::from_iter(text.split_ascii_whitespace().map(|word| self.word(word.trim_end_matches(','))));
        let shape = words.iter().fold(0, |shape, word| key((shape, word.text)));
        let (mut ancestry, mut context) = (shape, shape);
        for word in &words {
            if let Role::Uses(value) = word.role
                && let Some(parent) = self.lines.get(self.definitions[value])
            {
                (ancestry, context) = (key((ancestry, parent.ancestry)), key((context, parent.shape)));
            }
        }
        let operation = text.split_once(" = ").map_or(text, |(_, operation)| operation);
        let mnemonic = operation.split_ascii_whitespace().next().unwrap_or_default();
        let opcode = key(mnemonic.trim_end_matches("_e32").trim_end_matches("_e64"));
        self.lines.push(Line { text, words, ancestry, context, shape, opcode });
    }

    fn word(&mut self, word: &'a str) -> Word {
        let digits = word.strip_prefix(['%', '@']).map_or(0, |it| it.bytes().take_while(u8::is_ascii_digit).count());
        if digits == 0 {
            return Word { text: key(without_notes(word)), role: Role::Text };
        }
        let (name, next) = (&word[..=digits], self.definitions.len());
        let value = *self.values.entry(name).or_insert(next);
        if value == next {
            self.definitions.push(self.lines.len());
        }
        Word {
            text: key(&word[digits + 1..]),
            role: if value == next { Role::Defines(value) } else { Role::Uses(value) },
        }
    }
}

/// The name and the modifiers of a word such as `%v8:2@v4.neg!`.
fn without_notes(word: &str) -> (&str, &str) {
    let word = word.trim_end_matches('!');
    let (placed, modifiers) = word.split_once('.').unwrap_or((word, ""));
    (placed.split_once('@').map_or(placed, |(name, _)| name), modifiers)
}
