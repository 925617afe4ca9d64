//! A source file that a module embeds, with its lines numbered as its compiler numbered them.

use std::collections::BTreeMap;
use std::ops::Range;

/// Instructions of `NonSemantic.Shader.DebugInfo`.
pub mod debug {
    pub const SOURCE: u32 = 35;
    pub const SOURCE_CONTINUED: u32 = 102;
    pub const LINE: u32 = 103;
    pub const NO_LINE: u32 = 104;
}

/// Longer names and lines are cut, as each is copied into every binary that comes from it.
const MAX_CHARS: usize = 256;

pub struct Source {
    pub name: String,
    /// What was read for it.
    pub bytes: usize,
    text: String,
    lines: BTreeMap<u32, Range<usize>>,
}

impl Source {
    /// `#line` directives count. glslang puts one before the text itself, after a few comments of its own.
    pub fn new(name: &str, text: String) -> Self {
        let (mut lines, mut number, mut is_own, mut start) = (Vec::new(), 1u32, true, 0);
        for line in text.split_inclusive('\n') {
            let range = start..start + line.len();
            start = range.end;
            match directive(line) {
                Some((next, file)) => (number, is_own) = (next, file.map_or(is_own, |file| file == name)),
                None => {
                    lines.extend(is_own.then_some((number, range)));
                    number = number.saturating_add(1);
                }
            }
        }
        let bytes = name.len() + text.len();
        Self { bytes, name: name.chars().take(MAX_CHARS).collect(), lines: lines.into_iter().collect(), text }
    }

    pub fn line(&self, number: u32) -> Option<String> {
        let text = self.text[self.lines.get(&number)?.clone()].trim();
        Some(text.chars().take(MAX_CHARS).map(|c| if c == '\t' { ' ' } else { c }).collect())
    }
}

/// The number that a `#line` gives the next line, and the file that it names.
fn directive(line: &str) -> Option<(u32, Option<&str>)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("line")?;
    Some((rest.split_whitespace().next()?.parse().ok()?, rest.split('"').nth(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_renumber_lines_and_hide_other_files() {
        let text = "// preamble\n#line 1\none\r\n\ttwo\n# line 7 \"other\"\nforeign\n#line 40 \"own\"\nforty";
        let source = Source::new("own", text.into());
        let found = [1, 2, 3, 7, 40].map(|number| source.line(number));
        assert_eq!(found.each_ref().map(Option::as_deref), [Some("one"), Some("two"), None, None, Some("forty")]);
    }
}
