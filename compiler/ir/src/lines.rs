//! Which source line each part of a shader came from.
//!
//! Lines lie beside the instructions, not in them. So they never change the code, and a shader without debug
//! information pays nothing for them.

use std::fmt::{self, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One of the lines that a [`Lines`] knows, or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineId(u32);

impl LineId {
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    pub file: &'a str,
    /// From 1.
    pub line: u32,
    /// Only if the module holds its source.
    pub text: Option<&'a str>,
}

/// `file:line: text`, on one line whatever the module holds.
impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plain = |f: &mut fmt::Formatter, text: &str| {
            text.chars()
                .try_for_each(|c| if c.is_control() { write!(f, "{}", c.escape_debug()) } else { f.write_char(c) })
        };
        plain(f, self.file)?;
        write!(f, ":{}", self.line)?;
        self.text.map_or(Ok(()), |text| f.write_str(": ").and_then(|()| plain(f, text)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Known {
    file: u32,
    line: u32,
    text: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Table {
    files: Vec<Box<str>>,
    lines: Vec<Known>,
}

/// A map from positions to source lines. A position is an instruction's index in the IR, or its byte offset in a binary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lines {
    table: Option<Arc<Table>>,
    /// Where each run of positions on one line begins, in rising order.
    runs: Vec<(u32, LineId)>,
}

/// A file that a [`Lines`] knows.
#[derive(Clone, Copy, Debug)]
pub struct FileId(u32);

/// Renumbers the lines of one map for another that has adopted them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Adopted(u32);

impl Adopted {
    pub fn translate(self, id: LineId) -> LineId {
        if id == LineId::NONE { id } else { LineId(id.0 + self.0) }
    }
}

impl Lines {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// A map that knows the same lines, and has no positions yet.
    pub fn without_positions(&self) -> Self {
        Self { table: self.table.clone(), runs: Vec::new() }
    }

    fn table_mut(&mut self) -> &mut Table {
        Arc::make_mut(self.table.get_or_insert_default())
    }

    pub fn add_file(&mut self, name: &str) -> FileId {
        let files = &mut self.table_mut().files;
        files.push(name.into());
        FileId(files.len() as u32 - 1)
    }

    pub fn add_line(&mut self, file: FileId, line: u32, text: Option<&str>) -> LineId {
        let lines = &mut self.table_mut().lines;
        lines.push(Known { file: file.0, line, text: text.map(Box::from) });
        LineId(lines.len() as u32)
    }

    /// Comes to know the lines of `other` too.
    pub(crate) fn adopt(&mut self, other: &Self) -> Adopted {
        let (Some(ours), Some(theirs)) = (&mut self.table, &other.table) else {
            self.table = self.table.take().or_else(|| other.table.clone());
            return Adopted(0);
        };
        let ours = Arc::make_mut(ours);
        let (first_file, first_line) = (ours.files.len() as u32, ours.lines.len() as u32);
        ours.files.extend_from_slice(&theirs.files);
        ours.lines.extend(theirs.lines.iter().map(|known| Known { file: first_file + known.file, ..known.clone() }));
        Adopted(first_line)
    }

    /// The line of the highest position.
    #[inline]
    pub fn latest(&self) -> LineId {
        self.runs.last().map_or(LineId::NONE, |run| run.1)
    }

    /// Puts `position`, which is not below any that was marked before, and all after it on a line.
    #[inline]
    pub fn mark(&mut self, position: u32, id: LineId) {
        if self.latest() != id {
            self.runs.pop_if(|run| run.0 == position);
            if self.latest() != id {
                self.runs.push((position, id));
            }
        }
    }

    #[inline]
    pub fn id_at(&self, position: u32) -> LineId {
        self.runs[..self.runs.partition_point(|run| run.0 <= position)].last().map_or(LineId::NONE, |run| run.1)
    }

    pub fn at(&self, position: u32) -> Option<SourceLine<'_>> {
        let table = self.table.as_deref()?;
        let known = table.lines.get(self.id_at(position).0.checked_sub(1)? as usize)?;
        Some(SourceLine { file: table.files.get(known.file as usize)?, line: known.line, text: known.text.as_deref() })
    }
}
