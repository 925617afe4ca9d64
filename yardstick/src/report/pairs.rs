//! The baseline's results beside Ochre's.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;

use crate::table::{self, Row};

/// Rows of the same name, from the baseline and from Ochre, that both managed.
pub struct Pairs(pub Vec<[Row; 2]>);

/// Ochre's values over the baseline's, each with the name of its row, in ascending order.
pub struct Ratios<'a>(pub Vec<(f64, &'a str)>);

impl Pairs {
    pub fn of(folder: &Path, names: [&str; 2]) -> Result<Self> {
        let [baseline, own] = names.map(|name| table::read(&folder.join(name).with_extension("tsv")));
        Ok(Self::new(baseline?, own?))
    }

    fn new(baseline: Vec<Row>, own: Vec<Row>) -> Self {
        let mut own: HashMap<_, _> = own.into_iter().map(|row| (row.name.clone(), row)).collect();
        let pairs = baseline.into_iter().filter_map(|row| own.remove(&row.name).map(|own| [row, own]));
        Self(pairs.filter(|pair| pair.iter().all(Row::ok)).collect())
    }

    pub fn filter(&self, is_wanted: impl Fn(&[Row; 2]) -> bool) -> Self {
        Self(self.0.iter().filter(|pair| is_wanted(pair)).cloned().collect())
    }

    /// The pairs that have each value of `key`.
    pub fn by<'a, K: Ord>(&'a self, key: impl Fn(&'a Row) -> K) -> Vec<(K, Self)> {
        let keys = BTreeSet::from_iter(self.0.iter().map(|[row, _]| key(row)));
        let with = |wanted: &K| Self(self.0.iter().filter(|[row, _]| key(row) == *wanted).cloned().collect());
        keys.into_iter().map(|key| (with(&key), key)).map(|(pairs, key)| (key, pairs)).collect()
    }

    pub fn ratios(&self, column: &str) -> Ratios<'_> {
        let ratios = self.0.iter().filter_map(|[baseline, own]| {
            Some((table::ratio(*own.values.get(column)?, *baseline.values.get(column)?), own.name.as_str()))
        });
        let mut ratios = Vec::from_iter(ratios);
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ratios(ratios)
    }

    /// The baseline's and Ochre's sums over the columns whose names start so.
    pub fn totals(&self, prefix: &str) -> [f64; 2] {
        [0, 1].map(|side| {
            let values = self.0.iter().flat_map(|pair| &pair[side].values);
            values.filter(|(column, _)| column.starts_with(prefix)).fold(0.0, |sum, (_, value)| sum + value)
        })
    }
}

impl Ratios<'_> {
    /// The geometric mean.
    pub fn mean(&self) -> f64 {
        table::geomean(self.0.iter().map(|entry| entry.0))
    }

    pub fn greatest(&self) -> f64 {
        self.0.last().map_or(f64::NAN, |entry| entry.0)
    }

    pub fn count_over(&self, limit: f64) -> usize {
        self.0.iter().filter(|entry| entry.0 > limit).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_that_both_drivers_managed_are_compared() {
        let row = |name, time| Row { values: [("cpu_us".into(), time)].into(), ..Row::new(name, "compute") };
        let baseline = vec![row("a", 80.0), row("b", 10.0), row("c", 20.0), row("d", 5.0)];
        let own = vec![row("c", 10.0), Row { status: "failed".into(), ..row("b", 100.0) }, row("a", 10.0)];
        assert_eq!(Pairs::new(baseline, own).ratios("cpu_us").0, [(0.125, "a"), (0.5, "c")]);
    }
}
