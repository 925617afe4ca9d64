//! Node shaders in a few lines of SPIR-V text.
//!
//! `%out` is a storage buffer of words, `%push` is the push constants as words, and `%_N` is the constant N. The body
//! finds its ids in `%lid`, `%gx`, `%gy` and `%gz`. `%mix` is [`mix`] as a function, and `%add` adds its second
//! argument to the word of `%out` that its first names.

use std::fmt::Write;

use anyhow::Result;

pub fn mix(a: u32, b: u32) -> u32 {
    let product = a.wrapping_mul(31).wrapping_add(b).wrapping_add(1).wrapping_mul(2654435761);
    product ^ product >> 15
}

#[derive(Clone, Default)]
pub struct Source {
    is_mesh: bool,
    pub modes: String,
    pub interface: String,
    pub decorations: String,
    pub declarations: String,
    pub variables: String,
    pub body: String,
}

impl Source {
    pub fn compute(invocations: u32) -> Self {
        Self { modes: format!("OpExecutionMode %main LocalSize {invocations} 1 1"), ..Self::default() }
    }

    /// Of one invocation and one point.
    pub fn mesh() -> Self {
        Self {
            is_mesh: true,
            ..Self::compute(1).mode("OutputPoints").mode("OutputVertices 1").mode("OutputPrimitivesEXT 1")
        }
    }

    /// Adds an execution mode. Its operands are all ids, or all numbers.
    pub fn mode(mut self, mode: &str) -> Self {
        write!(self.modes, " OpExecutionMode{} %main {mode}", if mode.contains('%') { "Id" } else { "" }).unwrap();
        self
    }

    /// Declares a struct, from its members' types and offsets.
    pub fn payload(mut self, name: &str, members: &[(&str, u32)]) -> Self {
        write!(self.declarations, " %{name} = OpTypeStruct").unwrap();
        for (index, (ty, offset)) in members.iter().enumerate() {
            write!(self.declarations, " %{ty}").unwrap();
            write!(self.decorations, " OpMemberDecorate %{name} {index} Offset {offset}").unwrap();
        }
        self
    }

    pub fn decorate(mut self, text: &str) -> Self {
        write!(self.decorations, " {text}").unwrap();
        self
    }

    /// Declares the array type `%NAME`, and a pointer to it, `%NAME_ptr`.
    fn array(mut self, name: &str, payload: &str, most: u32) -> Self {
        let pointer = format!("%{name}_ptr = OpTypePointer NodePayloadAMDX %{name}");
        write!(self.declarations, " %{name} = OpTypeNodePayloadArrayAMDX %{payload} {pointer}").unwrap();
        self.decorate(&format!("OpDecorateId %{name} NodeMaxPayloadsAMDX %_{most}"))
    }

    /// Declares the variable `%in`.
    pub fn input(self, payload: &str, most: u32) -> Self {
        let mut source = self.array("In", payload, most);
        source.declarations += " %in = OpVariable %In_ptr NodePayloadAMDX";
        source.interface += " %in";
        source
    }

    pub fn output(mut self, name: &str, target: &str, payload: &str, most: u32) -> Self {
        write!(self.declarations, " %{name}_target = OpConstantStringAMDX \"{target}\"").unwrap();
        self.array(name, payload, most).decorate(&format!("OpDecorateId %{name} PayloadNodeNameAMDX %{name}_target"))
    }

    pub fn then(mut self, text: &str) -> Self {
        write!(self.body, "\n{text}").unwrap();
        self
    }

    pub fn assemble(&self) -> Result<Vec<u32>> {
        let Self { is_mesh, modes, interface, decorations, declarations, variables, body } = self;
        let text = format!(
            include_str!("node.spvasm"),
            model = if *is_mesh { "MeshEXT" } else { "GLCompute" },
            modes = modes,
            interface = interface,
            decorations = decorations,
            declarations = declarations,
            variables = variables,
            body = body,
        );
        let mut numbers: Vec<_> = text.split_whitespace().filter_map(|word| word.strip_prefix("%_")).collect();
        numbers.sort();
        numbers.dedup();
        let constants: String = numbers.iter().map(|n| format!("%_{n} = OpConstant %u32 {n}\n")).collect();
        Ok(ochre_spirv_asm::assemble(&text.replace("; constants", &constants))?)
    }
}

/// Reads a member of one payload of an array into `%NAME`.
pub fn read(name: &str, array: &str, payload: &str, member: u32) -> String {
    format!("%{name}_at = OpAccessChain %payload_word {array} {payload} %_{member}  %{name} = OpLoad %u32 %{name}_at")
}

/// Writes `%NAME` to a member of one payload of an array.
pub fn write(name: &str, array: &str, payload: &str, member: u32) -> String {
    format!("%{name}_to = OpAccessChain %payload_word {array} {payload} %_{member}  OpStore %{name}_to %{name}")
}

/// Runs `body` if `%NAME` holds. A name can guard only once.
pub fn when(name: &str, body: &str) -> String {
    format!(
        "OpSelectionMerge %{name}_end None  OpBranchConditional %{name} %{name}_then %{name}_end
        %{name}_then = OpLabel {body} OpBranch %{name}_end  %{name}_end = OpLabel"
    )
}

/// Runs `body` with each `%NAME` of a range.
pub fn for_range(name: &str, [start, end, step]: [&str; 3], body: &str) -> String {
    format!(
        "OpBranch %{name}_before  %{name}_before = OpLabel  OpBranch %{name}_head  %{name}_head = OpLabel
        %{name} = OpPhi %u32 {start} %{name}_before %{name}_next %{name}_step  %{name}_more = OpULessThan %bool %{name} {end}
        OpLoopMerge %{name}_end %{name}_step None  OpBranchConditional %{name}_more %{name}_body %{name}_end
        %{name}_body = OpLabel {body} OpBranch %{name}_step
        %{name}_step = OpLabel  %{name}_next = OpIAdd %u32 %{name} {step}  OpBranch %{name}_head  %{name}_end = OpLabel"
    )
}
