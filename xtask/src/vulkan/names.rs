//! Spells the registry's names and types as Rust and `ash` do.

use super::registry::{Declaration, Registry};

/// The last minor version whose core names `ash` knows. It has later core types under their extensions' names.
const ASH_MINOR: u32 = 3;
/// Extensions whose types `ash` has under the names of those that they were promoted from.
const PROMOTED_SINCE_ASH: [&str; 2] = ["VK_KHR_surface_maintenance1", "VK_KHR_swapchain_maintenance1"];

/// `pCreateInfo` becomes `p_create_info`, and `deviceLUIDValid` becomes `device_luid_valid`.
pub fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut words = String::new();
    for (i, letter) in letters.iter().enumerate() {
        if i > 0 && letter.is_uppercase() {
            let ends_word = letters[i - 1].is_lowercase();
            let next_is_lower = letters.get(i + 1).is_some_and(|next| next.is_lowercase());
            if ends_word || (next_is_lower && letters[i - 1] != '_') {
                words.push('_');
            }
        }
        words.push(letter.to_ascii_lowercase());
    }
    if words == "type" { "ty".to_owned() } else { words }
}

/// `VK_KHR_shader_clock` becomes `KhrShaderClock`, and `shaderInt8` becomes `ShaderInt8`.
pub fn variant(name: &str) -> String {
    let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
    match name.strip_prefix("VK_") {
        Some(extension) => extension.to_lowercase().split('_').map(capitalise).collect(),
        None => name.split('_').map(capitalise).collect(),
    }
}

/// The Rust spelling of a C type without pointers.
pub fn base_type(registry: &Registry, name: &str) -> String {
    let primitive = match name {
        "void" | "Display" | "xcb_connection_t" | "wl_display" => "c_void",
        "char" => "c_char",
        "float" => "f32",
        "double" => "f64",
        "size_t" => "usize",
        "int" | "int32_t" => "i32",
        "int64_t" => "i64",
        "uint8_t" => "u8",
        "uint16_t" => "u16",
        "uint32_t" | "xcb_visualid_t" => "u32",
        "uint64_t" => "u64",
        "VisualID" => "std::ffi::c_ulong",
        _ if name.starts_with("PFN_") => return format!("vk::{name}"),
        _ => return format!("vk::{}", ash_name(registry, name)[2..].replace("FlagBits", "Flags")),
    };
    primitive.to_owned()
}

fn ash_name<'a>(registry: &'a Registry, name: &'a str) -> &'a str {
    let name = registry.canonical(name);
    let later_versions = registry.versions.iter().filter(|version| version.minor > ASH_MINOR);
    let promoted = PROMOTED_SINCE_ASH.iter().flat_map(|&name| &registry.extensions[name].requirements);
    let later_blocks = later_versions.flat_map(|version| &version.requirements).chain(promoted);
    let mut later_types = later_blocks.flat_map(|block| &block.types);
    if !later_types.any(|later| later == name) {
        return name;
    }
    let mut aliases = registry.aliases.iter().filter(|(_, target)| *target == name);
    aliases.next_back().map_or(name, |(alias, _)| alias)
}

/// A type with the lifetime that `ash` gives to structures which hold pointers.
pub fn borrowed(registry: &Registry, name: &str) -> String {
    base_type(registry, name) + if has_lifetime(registry, name) { "<'a>" } else { "" }
}

/// Whether a type holds pointers.
pub fn has_lifetime(registry: &Registry, name: &str) -> bool {
    let borrows = |member: &Declaration| member.pointers > 0 || has_lifetime(registry, &member.base);
    registry.structure(name).is_some_and(|structure| structure.tag.is_some() || structure.members.iter().any(borrows))
}

/// The Rust spelling of a member's type.
pub fn member_type(registry: &Registry, member: &Declaration) -> String {
    spelled(member, &base_type(registry, &member.base))
}

/// A member's pointers and array bound around `base`.
pub fn spelled(member: &Declaration, base: &str) -> String {
    let pointer = if member.is_const { "*const " } else { "*mut " };
    let element = pointer.repeat(member.pointers) + base;
    match &member.bound {
        Some(bound) => format!("[{element}; {}]", bound.replace("VK_", "vk::")),
        None => element,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelled_as_in_ash() {
        assert_eq!(snake_case("pCreateInfo"), "p_create_info");
        assert_eq!(snake_case("deviceLUIDValid"), "device_luid_valid");
        assert_eq!(snake_case("integerDotProduct4x8BitPackedSigned"), "integer_dot_product4x8_bit_packed_signed");
        assert_eq!(snake_case("shaderRoundingModeRTEFloat16"), "shader_rounding_mode_rte_float16");
        assert_eq!(variant("VK_KHR_16bit_storage"), "Khr16bitStorage");
        assert_eq!(variant("textureCompressionASTC_LDR"), "TextureCompressionASTCLDR");
    }
}
