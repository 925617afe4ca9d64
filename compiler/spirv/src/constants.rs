//! Lists a module's specialization constants, for tools that take their values as text.

use hashbrown::HashMap;
use spirv::{Decoration, Op};

use crate::error::Error;
use crate::reader::Header;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstantType {
    Bool,
    Int { bits: u32, signed: bool },
    Float { bits: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecConstant {
    /// Its `SpecId`.
    pub id: u32,
    /// Empty if the module gives none.
    pub name: String,
    pub ty: ConstantType,
    /// As in [`Specialization::bits`](crate::Specialization::bits).
    pub default: u64,
}

/// In the order of their ids. Those of a type that cannot be translated are left out.
pub fn specialization_constants(words: &[u32]) -> Result<Vec<SpecConstant>, Error> {
    let (mut names, mut ids, mut types) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut reader, mut found) = (Header::read(words)?.instructions, Vec::new());
    while let Some(inst) = reader.next_inst()? {
        match (inst.op, inst.operands) {
            (Op::Name, &[target, ..]) => _ = names.insert(target, inst.skip(1)),
            (Op::Decorate, &[target, kind, id]) if kind == Decoration::SpecId as u32 => _ = ids.insert(target, id),
            (Op::TypeBool, &[ty]) => _ = types.insert(ty, ConstantType::Bool),
            (Op::TypeInt, &[ty, bits @ (8 | 16 | 32 | 64), signed]) => {
                types.insert(ty, ConstantType::Int { bits, signed: signed != 0 });
            }
            (Op::TypeFloat, &[ty, bits @ (16 | 32 | 64)]) => _ = types.insert(ty, ConstantType::Float { bits }),
            (Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse, [ty, result, literal @ ..]) => {
                let (Some(&id), Some(&ty)) = (ids.get(result), types.get(ty)) else { continue };
                let name = names.remove(result).map(|name| name.string()).transpose()?.unwrap_or_default().0;
                let number = literal.iter().rfold(0, |high, &word| high << 32 | u64::from(word));
                found.push(SpecConstant { id, name, ty, default: number | u64::from(inst.op == Op::SpecConstantTrue) });
            }
            (Op::Function, _) => break,
            _ => {}
        }
    }
    found.sort_by_key(|constant| constant.id);
    Ok(found)
}
