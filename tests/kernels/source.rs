//! Writes kernels as SPIR-V text.

use std::fmt::Write;

use anyhow::Result;

use crate::launch::{Argument, Device, Grid, Kernel, contents};

const SCALARS: [&str; 7] = ["i8", "i16", "i32", "i64", "f16", "f32", "f64"];

/// A kernel `main`, in which `%id` is the global id along x.
///
/// Each scalar has a type such as `%i32`, vectors such as `%i32x4`, and pointers such as `%global_i32`, which are
/// declared if they are used. So are constants such as `%i32_7`.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// Modes and decorations.
    pub annotations: &'a str,
    pub declarations: &'a str,
    /// As `name:type`, between spaces.
    pub parameters: &'a str,
    pub body: &'a str,
    pub functions: &'a str,
}

/// Declares a name of one of the forms that [`Source`] lists, after what it needs.
fn declare(name: &str, text: &mut String) {
    const CLASSES: [(&str, &str); 6] = [
        ("global", "CrossWorkgroup"),
        ("constant", "UniformConstant"),
        ("local", "Workgroup"),
        ("private", "Function"),
        ("generic", "Generic"),
        ("input", "Input"),
    ];
    let class = |prefix| CLASSES.iter().find(|class| class.0 == prefix).map(|class| class.1);
    let (needed, definition) = match (name.split_once('_'), name.split_once('x')) {
        _ if text.contains(&format!("%{name} =")) => return,
        (Some((prefix, pointee)), _) if let Some(class) = class(prefix) => {
            (pointee, format!("OpTypePointer {class} %{pointee}"))
        }
        (Some((ty, number)), _) if SCALARS.contains(&ty) => (ty, format!("OpConstant %{ty} {number}")),
        (_, Some((ty, count))) if SCALARS.contains(&ty) || ty == "bool" => (ty, format!("OpTypeVector %{ty} {count}")),
        _ if !SCALARS.contains(&name) => return,
        _ if name.starts_with('i') => ("", format!("OpTypeInt {} 0", &name[1..])),
        _ => ("", format!("OpTypeFloat {}", &name[1..])),
    };
    declare(needed, text);
    *text += &format!("%{name} = {definition}\n");
}

fn declare_all(uses: &str, text: &mut String) {
    uses.split_whitespace().filter_map(|word| word.strip_prefix('%')).for_each(|name| declare(name, text));
}

impl Source<'_> {
    pub fn assemble(self) -> Result<Vec<u32>> {
        let Self { annotations, declarations, parameters, body, functions } = self;
        let (mut types, mut code) = (String::new(), String::new());
        for (name, ty) in parameters.split_whitespace().filter_map(|parameter| parameter.split_once(':')) {
            write!(types, " %{ty}")?;
            writeln!(code, "%{name} = OpFunctionParameter %{ty}")?;
        }
        code += "%start = OpLabel %ids = OpLoad %i64x3 %ids_in %id = OpCompositeExtract %i64 %ids 0\n";
        code += &format!("{body}\nOpReturn OpFunctionEnd\n{functions}");
        let mut text = format!(
            "OpCapability Kernel OpCapability Addresses OpCapability GenericPointer OpCapability Linkage
            %cl = OpExtInstImport \"OpenCL.std\" OpMemoryModel Physical64 OpenCL OpEntryPoint Kernel %main \"main\"
            {annotations} OpDecorate %ids_in BuiltIn GlobalInvocationId
            %void = OpTypeVoid %bool = OpTypeBool\n"
        );
        for line in declarations.lines().chain(["%ids_in = OpVariable %input_i64x3 Input"]) {
            declare_all(line, &mut text);
            writeln!(text, "{line}")?;
        }
        declare_all(&code, &mut text);
        writeln!(text, "%main_type = OpTypeFunction %void{types} %main = OpFunction %void None %main_type\n{code}")?;
        Ok(ochre_spirv_asm::assemble(&text)?)
    }

    pub fn compile(self) -> Result<Kernel> {
        Kernel::compile(&self.assemble()?, "main", None)
    }
}

/// A kernel that computes some results from each row of operands.
#[derive(Clone, Copy, Default)]
pub struct Map<'a> {
    /// The types of `%a`, `%b` and `%c`.
    pub operands: &'a [&'a str],
    /// Those of `%r0`, `%r1` and so on.
    pub results: &'a [&'a str],
    /// Its parameters are this one's own. Its body ends in the block that stores the results.
    pub source: Source<'a>,
}

impl Map<'_> {
    /// Each number lies in the low end of 64 bits. Returns each result for all rows.
    pub fn run(self, device: &mut Device, rows: &[[u64; 3]]) -> Result<Vec<Vec<u64>>> {
        let count = rows.len().next_multiple_of(64);
        let mut body = String::from("%row = OpPtrAccessChain %global_triple %in %id\n");
        for (index, (name, ty)) in ["a", "b", "c"].iter().zip(self.operands).enumerate() {
            writeln!(body, "%{name}_at = OpAccessChain %global_i64 %row %i32_{index}")?;
            writeln!(body, "%{name}_as = OpBitcast %global_{ty} %{name}_at %{name} = OpLoad %{ty} %{name}_as")?;
        }
        writeln!(body, "{}\n%own = OpPtrAccessChain %global_i64 %out %id", self.source.body)?;
        for (index, ty) in self.results.iter().enumerate() {
            writeln!(body, "%at{index} = OpPtrAccessChain %global_i64 %own %i64_{}", index * count)?;
            writeln!(body, "%as{index} = OpBitcast %global_{ty} %at{index} OpStore %as{index} %r{index}")?;
        }
        let declarations = format!("%triple = OpTypeArray %i64 %i32_3\n{}", self.source.declarations);
        let parameters = "in:global_triple out:global_i64";
        let kernel = Source { declarations: &declarations, parameters, body: &body, ..self.source }.compile()?;

        let input = device.upload(&Vec::from_iter(rows.iter().copied().cycle().take(count)))?;
        let output = device.upload(&vec![0u64; count * self.results.len()])?;
        device.run(&kernel, Grid::of(count as u32 / 64), &[Argument::Buffer(&input), Argument::Buffer(&output)])?;
        let results = contents::<u64>(&output, count * self.results.len());
        Ok(results.chunks(count).map(|column| column[..rows.len()].to_vec()).collect())
    }
}
