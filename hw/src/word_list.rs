//! Comma lists in environment variables, such as `OCHRE_SIM=strict,seed=7`.
//!
//! Case and spaces do not matter. `help` and any unknown word print the valid words, once per call.

use std::fmt::Write;

/// The words that one variable accepts, each with a line of help.
///
/// A word written as `name=PLACEHOLDER` takes a value.
#[derive(Clone, Copy, Debug)]
pub struct WordList<'a> {
    pub variable: &'a str,
    pub words: &'a [(&'a str, &'a str)],
}

/// The valid words that a list held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    found: Vec<(String, Option<String>)>,
    /// What to tell the user: complaints, then the valid words. Empty if all is well and no help was asked for.
    pub message: String,
}

impl WordList<'_> {
    /// Parses the variable from the environment, and prints any message to stderr.
    pub fn from_env(&self) -> Words {
        let words = self.parse(&crate::environment::variable(self.variable).to_string_lossy());
        if !words.message.is_empty() {
            crate::diagnose!("{}", words.message.trim_end());
        }
        words
    }

    pub fn parse(&self, text: &str) -> Words {
        let mut words = Words::default();
        let mut wants_help = false;
        let joined = text.split('=').map(str::trim).collect::<Vec<_>>().join("=").to_ascii_lowercase();
        for item in joined.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()) {
            let (name, value) = split(item);
            let problem = match self.words.iter().map(|(word, _)| split(word)).find(|(known, _)| *known == name) {
                _ if item == "help" => None,
                None => Some("is unknown"),
                Some((_, Some(_))) if value.is_none_or(str::is_empty) => Some("needs a value"),
                Some((_, None)) if value.is_some() => Some("takes no value"),
                Some(_) => {
                    words.found.push((name.to_owned(), value.map(str::to_owned)));
                    continue;
                }
            };
            wants_help = true;
            if let Some(problem) = problem {
                let _ = writeln!(words.message, "{}: \"{name}\" {problem}", self.variable);
            }
        }
        if wants_help {
            words.message += &self.help();
        }
        words
    }

    pub fn help(&self) -> String {
        let rows = || self.words.iter().copied().chain([("help", "print this list")]);
        let width = rows().map(|(word, _)| word.len()).max().unwrap_or(0);
        let lines: String = rows().map(|(word, help)| format!("  {word:width$}  {help}\n")).collect();
        format!("{} is a comma list of:\n{lines}", self.variable)
    }
}

impl Words {
    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|name| name == word)
    }

    /// The last value given to `word`.
    pub fn value(&self, word: &str) -> Option<&str> {
        self.found.iter().rfind(|(name, _)| name == word)?.1.as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.found.iter().map(|(name, _)| name.as_str())
    }
}

fn split(item: &str) -> (&str, Option<&str>) {
    item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: WordList = WordList { variable: "VAR", words: &[("strict", "check"), ("seed=N", "shuffle")] };

    #[test]
    fn case_and_spaces_do_not_matter() {
        let words = LIST.parse(" Strict ,, SEED = 7 ");
        assert!(words.has("strict"));
        assert_eq!(words.value("seed"), Some("7"));
        assert_eq!(words.message, "");
        assert_eq!(LIST.parse("strict,\r\nseed=7\r\n"), words);
    }

    #[test]
    fn mistakes_are_named_and_the_rest_still_applies() {
        let words = LIST.parse("strcit,seed,strict=1,seed=2");
        assert_eq!(words.iter().collect::<Vec<_>>(), ["seed"]);
        for part in ["\"strcit\" is unknown", "\"seed\" needs a value", "\"strict\" takes no value", "seed=N  shuffle"]
        {
            assert!(words.message.contains(part), "{}", words.message);
        }
    }

    #[test]
    fn help_lists_the_words() {
        assert_eq!(LIST.parse("help").message, LIST.help());
    }
}
