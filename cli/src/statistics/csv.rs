//! A run as CSV. What is written here is read back after a spreadsheet or a person has had it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Writer};

use super::{Run, Shader, all_statistics};

const LABELS: [&str; 3] = ["File", "Entry", "Stage"];
const ERROR: &str = "Error";

pub fn write(run: &Run) -> Result<Vec<u8>> {
    // Without the byte order mark, Excel takes names to be in a legacy code page.
    let needs_mark = run.rows.keys().any(|shader| !shader.file.is_ascii() || !shader.entry.is_ascii());
    let mut writer = Writer::from_writer(Vec::from(if needs_mark { "\u{feff}" } else { "" }));
    writer.write_record([&LABELS[..], &run.statistics, &[ERROR]].concat())?;
    for (shader, outcome) in &run.rows {
        let value = |index: usize| outcome.as_ref().map_or(String::new(), |values| values[index].to_string());
        let labels = [&shader.file, &shader.entry, &shader.stage].map(|label| as_text(label));
        let error = outcome.as_ref().err().map_or(String::new(), |cause| as_text(cause));
        writer.write_record(labels.into_iter().chain((0..run.statistics.len()).map(value)).chain([error]))?;
    }
    Ok(writer.into_inner()?)
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula.
fn as_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@', '\'']) { format!("'{text}") } else { text.into() }
}

/// Where each thing is in a record.
struct Columns {
    labels: [usize; 3],
    statistics: Vec<(&'static str, usize)>,
    error: Option<usize>,
}

impl Columns {
    /// `None` unless the record is the header. Case, spacing and punctuation do not matter.
    fn find(record: &StringRecord) -> Option<Self> {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let column = |name| record.iter().position(|cell| letters(cell) == letters(name));
        let [file, entry, stage] = LABELS.map(column);
        let labels = [file?, entry?, stage?];
        let statistics = all_statistics().filter_map(|name| Some((name, column(name)?))).collect();
        Some(Self { labels, statistics, error: column(ERROR) })
    }
}

pub fn read(text: &str) -> Result<Run> {
    for delimiter in *b",;\t|" {
        let reader =
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
        let mut records = reader.into_records().map_while(Result::ok);
        if let Some(columns) = records.find_map(|record| Columns::find(&record)) {
            return read_rows(&columns, records);
        }
    }
    bail!("no row has the headings {}; make the file with `ochre compile --emit csv`", LABELS.join(", "))
}

fn read_rows(columns: &Columns, records: impl Iterator<Item = StringRecord>) -> Result<Run> {
    ensure!(!columns.statistics.is_empty(), "no column holds a statistic");
    let mut rows = BTreeMap::new();
    for record in records {
        let line = record.position().map_or(0, |position| position.line());
        let cell = |index| record.get(index).unwrap_or_default().trim();
        let text = |index| cell(index).strip_prefix('\'').unwrap_or(cell(index)).to_owned();
        let ([file, entry, stage], error) = (columns.labels.map(text), columns.error.map(text).unwrap_or_default());
        // Blank rows, notes, totals and repeated headers.
        if (stage.is_empty() && error.is_empty()) || stage.eq_ignore_ascii_case(LABELS[2]) {
            continue;
        }
        let value = |&(name, index)| {
            count(cell(index)).with_context(|| format!("line {line}: {name} is {:?}, not a whole number", cell(index)))
        };
        let has_values = columns.statistics.iter().any(|&(_, index)| count(cell(index)).is_some());
        let outcome =
            if has_values { Ok(columns.statistics.iter().map(value).collect::<Result<_>>()?) } else { Err(error) };
        let shader = Shader { file, entry, stage: stage.to_lowercase() };
        ensure!(rows.insert(shader.clone(), outcome).is_none(), "line {line}: {shader} has an earlier row too");
    }
    Ok(Run { statistics: columns.statistics.iter().map(|&(name, _)| name).collect(), rows })
}

/// Every statistic is a whole number. So a mark before three digits groups thousands, and any other must start a
/// fraction of zero. With an exponent, every digit must be there, or the spreadsheet has rounded the number.
fn count(text: &str) -> Option<u64> {
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let digits = mantissa.replacen([',', '.'], "", 1);
        let (whole, fraction) = digits.split_at_checked(usize::from(exponent.parse::<u8>().ok()?) + 1)?;
        let is_normal = mantissa.find([',', '.']).unwrap_or(mantissa.len()) == 1;
        return whole.parse().ok().filter(|_| is_normal && fraction.bytes().all(|digit| digit == b'0'));
    }
    let groups = Vec::from_iter(text.split([',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}']));
    let (first, rest) = groups.split_first()?;
    let is_zero = |fraction: &str| fraction.len() != 3 && fraction.bytes().all(|digit| digit == b'0');
    let thousands = rest.split_last().filter(|(last, _)| is_zero(last)).map_or(rest, |(_, thousands)| thousands);
    let is_grouped = first.len() <= 3 && !first.starts_with('0') && thousands.iter().all(|group| group.len() == 3);
    (thousands.is_empty() || is_grouped).then(|| format!("{first}{}", thousands.concat()).parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shader(file: &str, entry: &str, stage: &str) -> Shader {
        Shader { file: file.into(), entry: entry.into(), stage: stage.into() }
    }

    #[test]
    fn awkward_names_come_back_and_are_no_formulas() {
        let values = Vec::from_iter(1000..1000 + all_statistics().count() as u64);
        let run = Run::new([
            (shader("=1+1,\"é\"\n.spv", "'main", "compute"), Ok(values)),
            (shader("-bad.spv", "", ""), Err("@cause".into())),
        ]);
        let bytes = write(&run).unwrap();
        let text = ochre_cli::text::decode(&bytes);
        assert!(["\"'=1+1", "\n'-bad", ",'@cause"].iter().all(|cell| text.contains(cell)), "{text}");
        assert_eq!(read(&text).unwrap(), run);
    }

    #[test]
    fn a_spreadsheet_may_rearrange_and_decorate() {
        let text = "sep=;\r\nMonday's run;;\r\n;;\r\nnote; code_size ;STAGE;entry;file\r\n\
                    slow;1.234,00;Compute;main; a.spv\r\n;;;;\r\n;1.234;;;Total\r\n";
        let rows = [(shader("a.spv", "main", "compute"), Ok(vec![1234]))].into();
        assert_eq!(read(text).unwrap(), Run { statistics: vec!["Code size"], rows });
    }

    #[test]
    fn only_whole_numbers_are_read() {
        for text in
            ["12000", "12,000", "12.000", "12 000", "12'000", "12000.0", "12,000.00", "12.000,00", "1.20000E+04"]
        {
            assert_eq!(count(text), Some(12000), "{text}");
        }
        for text in ["", "12.5", "0.000", "1200.000", "1,20,000", "-3", "1.2E+04", "1.25E+01", "n/a"] {
            assert_eq!(count(text), None, "{text}");
        }
        let error = read("File,Entry,Stage,VGPRs,VALU\na,main,compute,12,1.5").unwrap_err();
        assert_eq!(error.to_string(), "line 2: VALU is \"1.5\", not a whole number");
    }
}
