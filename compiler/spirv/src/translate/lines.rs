//! Follows `OpLine` and `DebugLine`, so that machine code can be traced to its source.
//!
//! Debug information that makes no sense is passed over: it must never be why a shader does not compile.

use hashbrown::HashMap;
use ochre_ir::{FileId, LineId};
use spirv::Op;

use super::Translator;
use crate::module::Role;
use crate::reader::{Id, Inst};
use crate::source::{Source, debug};

#[derive(Default)]
pub struct Files {
    /// By the id of an `OpString` or a `DebugSource`.
    opened: HashMap<Id, Option<(FileId, Source)>>,
    lines: HashMap<(Id, u32), LineId>,
    /// Of all that are open.
    bytes: usize,
}

impl Translator<'_> {
    /// Takes note of any non-semantic instruction.
    pub(super) fn follow_line(&mut self, inst: Inst) {
        let place = match (inst.op, inst.operands) {
            (Op::Line, &[file, line, ..]) => Some((file, line)),
            (Op::NoLine, _) => None,
            (Op::ExtInst, &[_, _, set, op, ref operands @ ..]) if self.module.role(set) == Role::DebugSet => {
                match (op, operands) {
                    (debug::LINE, &[file, line, ..]) => self.literal(line).ok().map(|line| (file, line)),
                    (debug::NO_LINE, _) => None,
                    _ => return,
                }
            }
            _ => return,
        };
        let line = place.and_then(|(file, line)| self.line(file, line));
        self.b.set_line(line.unwrap_or_default());
    }

    fn line(&mut self, file: Id, line: u32) -> Option<LineId> {
        let (Files { opened, lines, bytes }, known) = (&mut self.files, self.b.lines_mut());
        if let Some(&id) = lines.get(&(file, line)) {
            return Some(id);
        }
        // Any number of files can share their text, so the module's size does not bound the sum by itself.
        let has_room = *bytes < 16 * self.module.reader.word_count();
        let open = || {
            let source = has_room.then(|| self.module.source(file))??;
            *bytes += source.bytes;
            Some((known.add_file(&source.name), source))
        };
        let (file_id, source) = opened.entry(file).or_insert_with(open).as_ref().filter(|_| line > 0)?;
        let id = known.add_line(*file_id, line, source.line(line).as_deref());
        lines.insert((file, line), id);
        Some(id)
    }
}
