//! The statistics of many shaders: as a table, as CSV, and beside those of another run.

pub mod compare;
pub mod csv;

use std::collections::BTreeMap;
use std::fmt;

use ochre_cli::text;
use ochre_compiler::Statistics;

/// What fits across a terminal, with shorter headings.
const IN_TABLE: [(&str, &str); 7] = [
    ("Instructions", "Instructions"),
    ("Code size", "Bytes"),
    ("VGPRs", "VGPRs"),
    ("Spilled VGPRs", "Spilled"),
    ("LDS size", "LDS"),
    ("Scratch size", "Scratch"),
    ("Subgroups per SIMD", "Waves"),
];

/// The entry point and stage are empty if the file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shader {
    pub file: String,
    pub entry: String,
    pub stage: String,
}

impl fmt::Display for Shader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, entry, stage } = self;
        if stage.is_empty() { f.write_str(file) } else { write!(f, "{file}, {entry} ({stage})") }
    }
}

/// A value for each of the run's statistics, or why there are none.
pub type Outcome = Result<Vec<u64>, String>;

#[derive(Debug, PartialEq)]
pub struct Run {
    pub statistics: Vec<&'static str>,
    pub rows: BTreeMap<Shader, Outcome>,
}

fn all_statistics() -> impl Iterator<Item = &'static str> {
    Statistics::default().iter().map(|statistic| statistic.name)
}

impl Run {
    /// For rows that have every statistic of the compiler's.
    pub fn new(rows: impl IntoIterator<Item = (Shader, Outcome)>) -> Self {
        Self { statistics: all_statistics().collect(), rows: rows.into_iter().collect() }
    }

    fn column(&self, statistic: &str) -> Option<usize> {
        self.statistics.iter().position(|&name| name == statistic)
    }

    fn successes(&self) -> impl Iterator<Item = (&Shader, &Vec<u64>)> {
        self.rows.iter().filter_map(|(shader, outcome)| Some((shader, outcome.as_ref().ok()?)))
    }

    pub fn failures(&self) -> impl Iterator<Item = (&Shader, &String)> {
        self.rows.iter().filter_map(|(shader, outcome)| Some((shader, outcome.as_ref().err()?)))
    }

    pub fn table(&self) -> String {
        let (columns, headings): (Vec<_>, Vec<_>) =
            IN_TABLE.iter().filter_map(|&(name, heading)| Some((self.column(name)?, heading))).unzip();
        let row = |labels: [&str; 3], value: &dyn Fn(usize) -> u64| {
            labels.map(String::from).into_iter().chain(columns.iter().map(|&it| value(it).to_string())).collect()
        };
        let rows = self.successes().map(|(it, values)| row([&it.file, &it.entry, &it.stage], &|column| values[column]));
        let sum = |column: usize| self.successes().map(|(_, values)| values[column]).sum();
        let total = row([&format!("Total of {}", self.successes().count()), "", ""], &sum);
        text::table(3, &[&["File", "Entry", "Stage"], &headings[..]].concat(), rows.chain([total]))
    }
}
