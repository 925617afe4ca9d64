//! `OCHRE_SIM`, which is read each time a device is opened.

use ochre_hw::word_list::{WordList, Words};

use crate::order::Rigour;
use crate::watchdog::Limit;

const WORDS: WordList = WordList {
    variable: "OCHRE_SIM",
    words: &[
        ("strict", "lose the device on a missing barrier or wait, a hazard, or use of undeclared or unwritten state"),
        ("warm", "with strict: demand an invalidation even of a cache that has not read the line"),
        ("pedantic", "with strict: also demand waits that relaxed atomics, or other drivers, may leave out"),
        ("stats", "print what each submission executed"),
        ("trace", "print each packet as it executes, and the shader code that it reaches"),
        ("instructions", "print each shader instruction as it executes, with its result"),
        ("seed=N", "vary the order in which waves run and the error of approximate results, repeatably"),
        ("record", "save each submission with its memory in OCHRE_DUMP_DIR, as a seed for the fuzzer"),
        ("watchdog=N", "lose the device once a workgroup has done N units of work: 2e9 unless set, or \"off\""),
        ("fail=N", "refuse the Nth call for lack of memory, to test how a program copes"),
        ("interrupt", "fail each ioctl with EINTR and then with EAGAIN, before letting it through"),
    ],
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub strict: bool,
    pub warm: bool,
    pub pedantic: bool,
    pub stats: bool,
    pub trace: bool,
    pub instructions: bool,
    pub record: bool,
    pub seed: Option<u64>,
    pub watchdog: Limit,
    pub fail: Option<u64>,
    pub interrupt: bool,
}

impl Settings {
    pub fn from_env() -> Self {
        Self::from_words(&WORDS.from_env())
    }

    pub fn rigour(self) -> Rigour {
        Rigour { is_warm: self.warm, is_pedantic: self.pedantic }
    }

    fn from_words(words: &Words) -> Self {
        let number = |word| {
            let text = words.value(word)?;
            let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
            number.inspect_err(|_| ochre_hw::diagnose!("OCHRE_SIM: {word} \"{text}\" is not a whole number")).ok()
        };
        let limit = |text: &str| {
            text.parse().inspect_err(|why| ochre_hw::diagnose!("OCHRE_SIM: watchdog \"{text}\" {why}")).ok()
        };
        Self {
            strict: words.has("strict"),
            warm: words.has("warm"),
            pedantic: words.has("pedantic"),
            stats: words.has("stats"),
            trace: words.has("trace"),
            instructions: words.has("instructions"),
            record: words.has("record"),
            seed: number("seed"),
            watchdog: words.value("watchdog").and_then(limit).unwrap_or_default(),
            fail: number("fail"),
            interrupt: words.has("interrupt"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_set_fields() {
        let parse = |text| Settings::from_words(&WORDS.parse(text));
        assert_eq!(parse("Strict, seed=0x10"), Settings { strict: true, seed: Some(16), ..Settings::default() });
        assert_eq!(parse("trace,seed=x"), Settings { trace: true, ..Settings::default() });
        let limits = ["Watchdog = 5E9", "watchdog=OFF", "watchdog=0", "watchdog=-1"].map(|text| parse(text).watchdog);
        assert_eq!(limits, [Limit(5_000_000_000), Limit::OFF, Limit::OFF, Limit::default()]);
    }
}
