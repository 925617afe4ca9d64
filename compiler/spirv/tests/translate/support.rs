use ochre_ir::{Shader, passes};
use ochre_spirv::{Error, Options, entry_points};

/// Common types and constants, `%out` with words at binding 0, and `%id`, the global invocation id.
const PRELUDE: &str = include_str!("modules/prelude.spvasm");

/// A compute shader, as the parts that differ from one test to the next.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// Capabilities, modes and decorations: the translator does not mind their order.
    pub header: &'a str,
    pub declarations: &'a str,
    /// Finds its global x in `%x` and a pointer to `%out[%x]` in `%slot`. An `OpReturn` follows.
    pub body: &'a str,
    pub functions: &'a str,
}

impl Source<'_> {
    pub fn words(&self) -> Vec<u32> {
        let Self { header, declarations, body, functions } = self;
        assemble(&format!(
            "OpEntryPoint GLCompute %main \"main\" %id %out  OpExecutionMode %main LocalSize 64 1 1 {header}
            {PRELUDE} {declarations}
            %main = OpFunction %void None %signature  %entry = OpLabel
            %xyz = OpLoad %u32x3 %id  %x = OpCompositeExtract %u32 %xyz 0  %slot = OpAccessChain %word_ptr %out %0 %x
            {body} OpReturn OpFunctionEnd {functions}"
        ))
    }
}

pub fn body(body: &str) -> Source<'_> {
    Source { body, ..Source::default() }
}

pub fn assemble(text: &str) -> Vec<u32> {
    ochre_spirv_asm::assemble(text).unwrap()
}

/// A whole module that takes its types from the prelude, at the line `; prelude`.
pub fn module(text: &str) -> Vec<u32> {
    assemble(&text.replace("; prelude", PRELUDE))
}

/// Translates the first entry point.
pub fn translate(words: &[u32]) -> Result<Shader, Error> {
    let entry = entry_points(words)?.into_iter().next();
    let (name, stage) = entry.map_or((String::new(), None), |entry| (entry.name, entry.stage));
    ochre_spirv::translate(words, &Options::new(&name, stage.unwrap_or(ochre_ir::Stage::Compute)))
}

/// Runs the middle passes, verifying the shader before and after each.
pub fn optimised(shader: Shader) -> Shader {
    shader.verify_types().unwrap();
    passes::run(shader, passes::Options { optimise: true, validate: true }, &mut ()).unwrap()
}
