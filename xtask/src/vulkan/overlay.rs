//! Generates the `vk` module: all of `ash`'s, under the types and constants that are newer than `ash`.
//!
//! Rust cannot add a constant to another crate's type, so a new enumerant is a free constant with its C name.

use super::names::{base_type, borrowed, has_lifetime, snake_case, spelled};
use super::registry::{Enumerant, Registry, Requirement, Structure};

/// Extensions that `ash` lacks, and whose types the driver uses for more than features and properties.
const NEW_EXTENSIONS: [&str; 1] = ["VK_KHR_pipeline_binary"];
/// Structures of which `ash` has an earlier revision.
const REVISED_STRUCTURES: [&str; 1] = ["VkExecutionGraphPipelineScratchSizeAMDX"];

pub fn generate(registry: &Registry) -> String {
    let mut code = String::from(
        "//! Vulkan's types: those of `ash`, and those that are newer than it.\n
        #![allow(dead_code, clippy::undocumented_unsafe_blocks)]\n
        use std::ffi::c_void;\nuse std::marker::PhantomData;\n
        pub use ash::vk::*;\n
        use super::vk;\n\n",
    );
    let blocks: Vec<&Requirement> =
        NEW_EXTENSIONS.iter().flat_map(|&name| &registry.extensions[name].requirements).collect();
    for name in blocks.iter().flat_map(|block| &block.enumerants) {
        code += &registry.enumerants.get(name).and_then(|it| constant(registry, name, it)).unwrap_or_default();
    }
    for name in blocks.iter().flat_map(|block| &block.types).map(String::as_str).chain(REVISED_STRUCTURES) {
        if let Some(object_type) = registry.handles.get(name) {
            code += &handle(&name[2..], registry.enumerants[object_type].value);
        } else if let Some(definition) = registry.structures.get(name) {
            code += &structure(registry, name, definition);
        }
    }
    code
}

/// Tags and object types get no constant: their types' traits give them.
fn constant(registry: &Registry, name: &str, Enumerant { extends, value }: &Enumerant) -> Option<String> {
    let name = name.strip_prefix("VK_")?;
    match extends.as_deref() {
        Some("VkStructureType" | "VkObjectType") => None,
        Some(extended) => {
            let ty = base_type(registry, extended);
            Some(format!("pub const {name}: {ty} = {ty}::from_raw({value});\n\n"))
        }
        None => (!name.ends_with("_SPEC_VERSION")).then(|| format!("pub const {name}: usize = {value};\n\n")),
    }
}

fn handle(name: &str, object_type: i64) -> String {
    format!(
        "#[repr(transparent)] #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)] pub struct {name}(u64);\n
        impl Handle for {name} {{
            const TYPE: ObjectType = ObjectType::from_raw({object_type});\n
            fn as_raw(self) -> u64 {{ self.0 }}\n
            fn from_raw(raw: u64) -> Self {{ Self(raw) }}
        }}\n\n"
    )
}

fn structure(registry: &Registry, name: &str, structure: &Structure) -> String {
    let ty = borrowed(registry, name).replace("vk::", "");
    let header = if structure.tag.is_some() { "pub s_type: StructureType, pub p_next: *mut c_void," } else { "" };
    let members: String = (structure.members.iter())
        .map(|it| format!("pub {}: {},", snake_case(&it.name), spelled(it, &borrowed(registry, &it.base))))
        .collect();
    let marker = if has_lifetime(registry, name) { "pub _marker: PhantomData<&'a ()>," } else { "" };
    let mut code = format!("#[repr(C)] #[derive(Clone, Copy)] pub struct {ty} {{ {header} {members} {marker} }}\n\n");
    if let Some(tag) = &structure.tag {
        code += &format!(
            "unsafe impl TaggedStructure for {} {{
                const STRUCTURE_TYPE: StructureType = StructureType::from_raw({});
            }}\n\n",
            ty.replace("'a", "'_"),
            registry.enumerants[tag].value,
        );
    }
    code
}
