//! SPIR-V text whose statements may stand anywhere, and whose plain types and constants need no declaration.
//!
//! | Name | Is |
//! |---|---|
//! | `%u8`, `%i32`, `%f16x2` | That scalar or vector type |
//! | `%u32[4]` | An array without a stride |
//! | `%Workgroup*f32` | A pointer type |
//! | `%f32:1.5`, `%true` | A constant |
//! | `%binding2` | A variable that gets set 1 and that binding |

use std::collections::BTreeSet;

use anyhow::Result;

type Statement<'a> = &'a [&'a str];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Capabilities,
    Extensions,
    Imports,
    MemoryModel,
    EntryPoint,
    Modes,
    Strings,
    Decorations,
    Globals,
    Code,
}

fn section(statement: Statement) -> Section {
    match statement[if statement.get(1) == Some(&"=") { 2 } else { 0 }] {
        "OpCapability" => Section::Capabilities,
        "OpExtension" => Section::Extensions,
        "OpExtInstImport" => Section::Imports,
        "OpMemoryModel" => Section::MemoryModel,
        "OpEntryPoint" => Section::EntryPoint,
        "OpString" => Section::Strings,
        "OpVariable" if statement[4] != "Function" => Section::Globals,
        op if op.starts_with("OpExecutionMode") => Section::Modes,
        op if op.contains("Decorate") => Section::Decorations,
        op if ["OpType", "OpConstant", "OpSpecConstant"].iter().any(|it| op.starts_with(it)) => Section::Globals,
        _ => Section::Code,
    }
}

/// What follows `%name =` in the declaration that a name implies.
fn implied(name: &str) -> Option<String> {
    let name = name.strip_prefix('%')?;
    Some(if let Some((class, pointee)) = name.split_once('*') {
        format!("OpTypePointer {class} %{pointee}")
    } else if let Some((ty, value)) = name.split_once(':') {
        format!("OpConstant %{ty} {value}")
    } else if let Some((element, length)) = name.strip_suffix(']').and_then(|it| it.rsplit_once('[')) {
        format!("OpTypeArray %{element} %u32:{length}")
    } else if let Some((scalar, count)) = name.split_once('x') {
        format!("OpTypeVector %{scalar} {}", count.parse::<u32>().ok()?)
    } else {
        match name.split_at(1) {
            ("t", "rue") => "OpConstantTrue %bool".into(),
            (sign @ ("u" | "i"), bits) => format!("OpTypeInt {} {}", bits.parse::<u32>().ok()?, u32::from(sign == "i")),
            ("f", bits) => format!("OpTypeFloat {}", bits.parse::<u32>().ok()?),
            _ => return None,
        }
    })
}

/// Appends the declaration that a name implies, after those that it needs in turn.
fn declare(name: &str, declared: &mut BTreeSet<String>, text: &mut String) {
    if let Some(declaration) = implied(name).filter(|_| declared.insert(name.into())) {
        declaration.split(' ').for_each(|operand| declare(operand, declared, text));
        *text += &format!("{name} = {declaration}\n");
    }
}

/// Assembles a module of version 1.5 with one entry point. A later memory model or workgroup size replaces an earlier.
pub fn assemble(text: &str) -> Result<Vec<u32>> {
    let bindings = BTreeSet::from_iter(text.split_whitespace().filter_map(|word| word.strip_prefix("%binding")));
    let decorate = |n| format!(" OpDecorate %binding{n} DescriptorSet 1  OpDecorate %binding{n} Binding {n}");
    let text = text.replace("; Version: 1.5", "") + &String::from_iter(bindings.iter().map(decorate));
    let words = Vec::from_iter(text.split_whitespace());
    let starts =
        |&i: &usize| words.get(i + 1) == Some(&"=") || words[i].starts_with("Op") && (i == 0 || words[i - 1] != "=");
    let starts = Vec::from_iter((0..words.len()).filter(starts).chain([words.len()]));
    let mut statements = Vec::from_iter(starts.windows(2).map(|range| &words[range[0]..range[1]]));
    for singular in ["OpMemoryModel", "LocalSize"] {
        let is_one = |statement: &Statement| statement.iter().any(|word| word.starts_with(singular));
        if let Some(first) = statements.iter().position(is_one).filter(|&at| statements[at + 1..].iter().any(is_one)) {
            statements.remove(first);
        }
    }
    statements.sort_by_key(|statement| section(statement));

    let (header, rest) = statements.split_at(statements.partition_point(|it| section(it) < Section::Globals));
    let (globals, code) = rest.split_at(rest.partition_point(|it| section(it) < Section::Code));
    let is_used = |name: &&str| code.iter().any(|statement| statement.contains(name));
    let interface = Vec::from_iter(globals.iter().filter(|it| it[2] == "OpVariable").map(|it| it[0]).filter(is_used));
    let mut module = String::from("; Version: 1.5\n");
    for &statement in header {
        let is_entry = section(statement) == Section::EntryPoint;
        module +=
            &(if is_entry { [&statement[..4], &interface].concat() } else { statement.to_vec() }.join(" ") + "\n");
    }
    let mut declared = BTreeSet::from_iter(statements.iter().map(|statement| statement[0].to_owned()));
    for statement in globals {
        statement.iter().for_each(|name| declare(name, &mut declared, &mut module));
        module += &(statement.join(" ") + "\n");
    }
    header.iter().chain(code).copied().flatten().for_each(|name| declare(name, &mut declared, &mut module));
    module.extend(code.iter().map(|statement| statement.join(" ") + "\n"));
    Ok(ochre_spirv_asm::assemble(&module)?)
}
