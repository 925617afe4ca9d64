//! Finds the source files that debug information names. Their text is read only when a line of it is asked for.

use spirv::Op;

use super::{Module, Role};
use crate::reader::{Id, Inst};
use crate::source::{Source, debug};

impl Module<'_> {
    /// Takes note of any non-semantic instruction outside a function.
    pub(super) fn index_debug(&mut self, inst: Inst) {
        match (inst.op, inst.operands) {
            (Op::String, &[id, ..]) => drop(self.assign(id, Role::Text(inst.position))),
            (Op::Source, &[_, _, file, _, ..]) => drop(self.sources.insert(file, inst.position)),
            (Op::ExtInst, &[_, id, set, debug::SOURCE, ..]) if self.role(set) == Role::DebugSet => {
                self.sources.insert(id, inst.position);
            }
            _ => {}
        }
    }

    fn text(&self, id: Id) -> Option<String> {
        let Role::Text(position) = self.role(id) else { return None };
        Some(self.reader.at(position).inst().ok()?.skip(1).string().ok()?.0)
    }

    /// The file that an `OpString` or a `DebugSource` stands for.
    pub fn source(&self, id: Id) -> Option<Source> {
        let (mut name, mut text) = (self.text(id), String::new());
        let mut reader = self.sources.get(&id).map(|&position| self.reader.at(position));
        let mut is_first = true;
        while let Some(inst) = reader.as_mut().and_then(|reader| reader.inst().ok()) {
            let literal = |skipped| Some(inst.skip(skipped).string().ok()?.0);
            text.extend(match (inst.op, inst.operands, std::mem::take(&mut is_first)) {
                (Op::Source, _, true) => literal(3),
                (Op::SourceContinued, _, false) => literal(0),
                (Op::ExtInst, &[_, _, _, debug::SOURCE, file, ref rest @ ..], true) => {
                    name = self.text(file);
                    rest.first().and_then(|&id| self.text(id))
                }
                // One string may be named any number of times, so the module's size bounds the sum.
                (Op::ExtInst, &[_, _, _, debug::SOURCE_CONTINUED, id], false) => self.text(id),
                _ => break,
            });
            if text.len() > 4 * self.reader.word_count() {
                break;
            }
        }
        Some(Source::new(&name?, text))
    }
}
