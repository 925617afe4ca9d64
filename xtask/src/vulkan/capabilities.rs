//! Generates the tables of extensions, features and properties.
//!
//! A feature or property has one name here, however many structures report it.

use std::collections::BTreeMap;

use super::names::{base_type, member_type, snake_case, variant};
use super::registry::{Declaration, Structure};
use super::scope::Scope;

pub fn extensions(scope: &Scope) -> String {
    let variants: String = scope.extensions.keys().map(|name| variant(name) + ",").collect();
    let list = |for_instance| -> String {
        let extensions = scope.extensions.iter().filter(|(_, extension)| extension.for_instance == for_instance);
        extensions.map(|(name, it)| format!("(Extension::{}, c\"{name}\", {}),", variant(name), it.revision)).collect()
    };
    format!(
        "//! The version and extensions that the driver reports.\n
        use std::ffi::CStr;\n
        pub const API_MINOR: u32 = {};\n
        #[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Extension {{ {variants} }}\n
        pub const EXTENSION_COUNT: usize = {};\n
        /// Extensions with their names and revisions.
        pub type ExtensionList = &'static [(Extension, &'static CStr, u32)];\n
        pub const INSTANCE_EXTENSIONS: ExtensionList = &[{}];\n
        pub const DEVICE_EXTENSIONS: ExtensionList = &[{}];",
        scope.minor,
        scope.extensions.len(),
        list(true),
        list(false),
    )
}

pub fn features(scope: &Scope) -> String {
    let core = &scope.registry.structures["VkPhysicalDeviceFeatures"];
    let chained = extending(scope, "VkPhysicalDeviceFeatures2");
    let all = std::iter::once(core).chain(chained.iter().map(|(_, _, structure)| *structure));
    let mut names: Vec<_> = all.flat_map(|structure| &structure.members).map(|it| variant(&it.name)).collect();
    names.sort();
    names.dedup();
    let list =
        |structure: &Structure| -> String { structure.members.iter().map(|it| variant(&it.name) + ",").collect() };
    let arms: String =
        chained.iter().map(|(name, tag, it)| format!("// {name}\n{tag} => &[{}],\n", list(it))).collect();
    format!(
        "//! Every feature of the reported version and extensions, and the structures that hold them.\n
        use ash::vk;\n
        use Feature::*;\n
        #[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Feature {{ {} }}\n
        pub const FEATURE_COUNT: usize = {};\n
        /// The members of `VkPhysicalDeviceFeatures`.
        pub const CORE_FEATURES: &[Feature] = &[{}];\n
        /// The members of a chained structure, or none if it is not a feature structure that the driver knows.
        pub fn chained_features(tag: vk::StructureType) -> &'static [Feature] {{
            match tag.as_raw() {{ {arms} _ => &[] }}
        }}",
        names.join(","),
        names.len(),
        list(core),
    )
}

pub fn properties(scope: &Scope) -> String {
    let chained = extending(scope, "VkPhysicalDeviceProperties2");
    let members = || chained.iter().flat_map(|(_, _, structure)| &structure.members);
    let renamed: BTreeMap<_, _> = members().filter_map(|it| Some((it.repeats.as_deref()?, it.name.as_str()))).collect();
    let field = |structure: &str, member: &Declaration| {
        snake_case(renamed.get(format!("{structure}::{}", member.name).as_str()).unwrap_or(&member.name.as_str()))
    };
    let mut fields = BTreeMap::new();
    let mut arms = String::new();
    for (name, tag, structure) in &chained {
        arms += &format!("// {name}\n{tag} => {{");
        for member in &structure.members {
            // A list's count is written with the list.
            if structure.members.iter().any(|list| list.length.as_ref() == Some(&member.name)) {
                continue;
            }
            let field = field(name, member);
            let (ty, statement) = if member.pointers > 0 {
                (format!("&'static [{}]", base_type(scope.registry, &member.base)), format!("put_list(self.{field})"))
            } else if member.base == "VkBool32" {
                ("bool".to_owned(), format!("put(u32::from(self.{field}))"))
            } else {
                (member_type(scope.registry, member), format!("put(self.{field})"))
            };
            arms += &format!("out.{statement};");
            fields.insert(field, ty);
        }
        arms += "}\n";
    }
    let empty =
        |(name, ty): (&String, &String)| format!("{name}: {},", if ty.starts_with('&') { "&[]" } else { "zeroed()" });
    let none: String = fields.iter().map(empty).collect();
    let fields: String = fields.iter().map(|(name, ty)| format!("pub {name}: {ty},")).collect();
    format!(
        "//! Every property that is reported through a chained structure.\n
        use std::ffi::c_char;
        use std::mem::zeroed;\n
        use ash::vk;\n
        use crate::boundary::Members;\n
        pub struct Properties {{ {fields} }}\n
        impl Properties {{
            /// Every property false, zero or empty.
            // SAFETY: each field that is zeroed is a number, a flag or an array of them.
            pub const NONE: Self = unsafe {{ Self {{ {none} }} }};\n
            /// Fills a chained structure, unless it is not a property structure that the driver knows.
            pub fn write(&self, mut out: Members) {{
                // SAFETY: each arm writes the members that the registry gives for its structure type, in order.
                unsafe {{ match out.tag().as_raw() {{ {arms} _ => {{}} }} }}
            }}
        }}"
    )
}

/// The structures in scope that may be chained to `base`, with their names and tags.
fn extending<'a>(scope: &Scope<'a>, base: &str) -> Vec<(&'a str, i64, &'a Structure)> {
    let describe = |&name: &&'a str| {
        let structure =
            scope.registry.structures.get(name).filter(|it| it.extends.iter().any(|other| other == base))?;
        Some((name, scope.registry.enumerants[structure.tag.as_ref()?].value, structure))
    };
    scope.types.iter().filter_map(describe).collect()
}
